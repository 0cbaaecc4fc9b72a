/* What both levels of the SoftHFI API share. Include <shfi.h> or <shfi/window.h> instead. */
#ifndef SHFI_COMMON_H
#define SHFI_COMMON_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define SHFI_API extern "C" __attribute__((visibility("default")))
#else
#define SHFI_API __attribute__((visibility("default")))
#endif

/* What an atomic or an update does to a word. */
typedef enum shfi_op {
    SHFI_ADD = 0, /* wraps around */
    SHFI_AND = 1,
    SHFI_OR = 2,
    SHFI_XOR = 3,
    /* The next two compare the word with a second operand. Updates cannot use them. */
    SHFI_SWAP_IF_UNEQUAL = 5,
    SHFI_SWAP_IF_EQUAL = 6,
    SHFI_SWAP = 7 /* stores the value */
} shfi_op;

/* One window's statistics. In a job, each rank has one window. */
struct shfi_counters {
    uint64_t packets_sent; /* by this window; each may hold several messages or updates */
    uint64_t packets_received;
    uint64_t updates; /* applied to this window's regions */

    /* What this window refused, by reason. None of it changed any memory. */
    uint64_t wrong_job;     /* connect requests, packets and updates of another job */
    uint64_t stale_region;  /* operations on a region that is not registered */
    uint64_t out_of_bounds; /* operations past the end of a region */
    uint64_t forbidden;     /* operations on a region that does not allow them */
    uint64_t malformed;     /* connect requests, packets and updates that were invalid */

    /* The counters of the hub, which carries traffic to other hosts, if it runs in this process. */
    uint64_t frames_sent;
    uint64_t frames_received;
    uint64_t frames_resent;
    uint64_t frames_forwarded; /* passed on from one other hub to another */
    uint64_t frames_damaged;   /* with a bad CRC or format */
    uint64_t frames_stray;     /* for another host or session */
    uint64_t frames_dropped;   /* by a full port, or on purpose by the fabric file's faults */
    uint64_t wrong_keys;       /* handshakes made with another key */
    uint64_t old_handshakes;   /* replayed, or of a session that is over */
};

/*
 * Returns a message that gives the cause of this thread's last failed call, and its remedy. A call
 * that returns -EAGAIN leaves no message.
 */
SHFI_API const char *shfi_why(void);

#endif
