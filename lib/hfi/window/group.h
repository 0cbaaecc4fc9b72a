/* A group's private structure: its CAU, the peers that it uses, and its queue of collectives. */
#pragma once

#include "hfi/cau/unit.h"
#include "hfi/window/internal.h"

enum {
    GROUP_READS = 64 /* the most reads of other members' stages that can be under way */
};

/* One collective, from its call until the program has had its result. */
struct shfi_request {
    const struct shfi_collective *collective; /* shfi_group_start()'s copy follows the request */
    struct shfi_group *group;
    bool is_valid; /* its arguments passed cau_check() */
    bool is_over;
    bool wants_event;  /* it is reported by SHFI_EVENT_COLLECTED, rather than through the request */
    unsigned failures; /* the bits of a CAU packet's status */
    TAILQ_ENTRY(shfi_request) entry;
};

struct group_member {
    shfi_address address;
    struct shfi_peer *peer; /* for reading its stage; NULL until the first read */
};

struct shfi_group {
    struct shfi_window *window;
    TAILQ_HEAD(, shfi_request) requests; /* in order, until the program has had their results */
    struct shfi_request *running;        /* the first that is not over */
    bool has_ended;      /* a member has closed it or has gone, so every collective fails */
    bool belongs_to_job; /* it is a job's group of all ranks, which the program cannot close */
    struct cau_end_reason end_reason;
    struct shfi_peer *peers[CAU_MOST_EDGES]; /* by edge */
    struct cau_unit unit;
    struct placement placement;
    struct group_member *members; /* by position */

    /* Reads of other members' stages. The counts run freely, and index the ring of statuses. */
    uint32_t reads_started;
    uint32_t reads_seen; /* have finished, and are included in worst_read */
    enum cau_reads worst_read;
    int read_statuses[GROUP_READS]; /* -EAGAIN while the read is under way */
};

/* The group's bit in the window's masks of groups. */
static inline uint64_t group_bit(const struct shfi_group *group)
{
    return UINT64_C(1) << group->unit.id;
}

/* group.c */

/* Opens a peer, and keeps it from being closed or freed until group_release(). */
int group_hold(struct shfi_group *group, shfi_address address, struct shfi_peer **peer);

/* Undoes group_hold(). `peer` may be NULL. */
void group_release(struct shfi_group *group, struct shfi_peer *peer);

/* Ends the group if a member has gone. */
void group_check_edges(struct shfi_group *group);

/* stage.c */

extern const struct cau_reader stage_reader;

/*
 * Without the lock. Allocates the group's stage. If that fails, the next long collective fails on
 * every member with CAU_NO_MEMORY.
 */
void stage_open(struct shfi_group *group);

/* Without the lock. Frees the stage's region, if there is one. */
void stage_close(struct shfi_group *group);

/* Collects the statuses of finished reads. True while any read may still write to memory. */
bool stage_is_reading(struct shfi_group *group);
