/* Makes memory, threads or descriptors run out. The program is linked with --wrap for famine.c. */
#pragma once

enum famine {
    FAMINE_ONCE,        /* one allocation, mapping or new thread fails */
    FAMINE_FOR_GOOD,    /* and so does every later one */
    FAMINE_DESCRIPTORS, /* the real limit */
};

/* It strikes once that many have been had. */
void famine_begin(enum famine famine, unsigned plenty);

/* True if it may have struck. */
bool famine_end(void);

/* What the process holds. The heap's count is right only with glibc's thread cache off. */
struct holdings {
    unsigned long heap_bytes;
    unsigned descriptors;
    unsigned shared_mappings;
    unsigned threads;
};

struct holdings holdings_now(void);
