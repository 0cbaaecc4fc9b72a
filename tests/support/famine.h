/*
 * Fault injection: makes memory, threads or descriptors run out. Such a shortage is called a famine
 * here. The program must be linked with --wrap for each function that famine.c wraps.
 */
#pragma once

enum famine {
    FAMINE_ONCE,        /* one allocation, mapping or new thread fails */
    FAMINE_FOR_GOOD,    /* that one fails, and so does every later one */
    FAMINE_DESCRIPTORS, /* RLIMIT_NOFILE is lowered */
};

/*
 * Starts a shortage. `plenty` is how many allocations succeed first, or the limit on descriptors.
 */
void famine_begin(enum famine famine, unsigned plenty);

/* Ends the shortage. True if it may have made something fail. */
bool famine_end(void);

/*
 * The resources that the process holds, for finding leaks. The heap's count is right only with
 * glibc's thread cache off.
 */
struct holdings {
    unsigned long heap_bytes;
    unsigned descriptors;
    unsigned shared_mappings;
    unsigned threads;
};

struct holdings holdings_now(void);
