/* A group's insides: a CAU, the peers that it uses, and the collectives that wait for it. */
#pragma once

#include "hfi/cau/unit.h"
#include "hfi/window/internal.h"

enum {
    GROUP_READS = 64
};

struct shfi_request {
    const struct shfi_collective *collective; /* a started one's follows it in memory */
    struct shfi_group *group;
    bool is_sound;
    bool is_over;
    bool wants_event;
    unsigned failures; /* as a CAU packet's status */
    TAILQ_ENTRY(shfi_request) entry;
};

struct group_member {
    shfi_address address;
    struct shfi_peer *peer; /* whose stage we read; NULL until we do */
};

struct shfi_group {
    struct shfi_window *window;
    TAILQ_HEAD(, shfi_request) requests; /* in their order, until the program has heard of them */
    struct shfi_request *running;        /* the first that is not over */
    bool has_ended;
    bool is_kept; /* by a job, so that the program cannot close it */
    struct cau_ending ending;
    struct shfi_peer *peers[CAU_MOST_EDGES];
    struct cau_unit unit;
    struct placement placement;
    struct group_member *members; /* by position */

    /* Of other members' stages. Each count runs freely. */
    uint32_t reads_started;
    uint32_t reads_seen;
    enum cau_reads worst_read;
    int read_statuses[GROUP_READS];
};

static inline uint64_t group_bit(const struct shfi_group *group)
{
    return UINT64_C(1) << group->unit.id;
}

/* group.c */

/* Opens a peer, and keeps it from being closed until group_let_go(). */
int group_hold(struct shfi_group *group, shfi_address address, struct shfi_peer **peer);
void group_let_go(struct shfi_group *group, struct shfi_peer *peer);

/* Ends the group if a member has gone. */
void group_check_edges(struct shfi_group *group);

/* stage.c */

extern const struct cau_reader stage_reader;

/* From outside. If it fails, the unit tells every member. */
void stage_open(struct shfi_group *group);

/* From outside. */
void stage_close(struct shfi_group *group);

/* False once no read can write to memory any more. */
bool stage_is_reading(struct shfi_group *group);
