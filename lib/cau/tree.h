/*
 * A member's place in a CAU tree, as the steps that it takes in each operation.
 *
 * Each host's members form a tree under its first, and those leaders form the tree between hosts.
 * There are two roots, which exchange their halves and both finish: that saves a hop.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    CAU_RADIX = 4,
    CAU_MOST_EDGES = 2 * CAU_RADIX + 1,
};

enum cau_action {
    CAU_SEND_REDUCE,
    CAU_SEND_MULTICAST,
    CAU_COMBINE_AFTER,  /* ours = ours op theirs */
    CAU_COMBINE_BEFORE, /* ours = theirs op ours */
    CAU_TAKE_RESULT,
};

/* Each edge carries one packet each way. */
struct cau_plan {
    unsigned edge_count;
    unsigned step_count;
    size_t neighbours[CAU_MOST_EDGES]; /* the member at the far end of each edge */
    struct cau_step {
        uint8_t action;
        uint8_t edge;
    } steps[2 * CAU_MOST_EDGES];
};

/* `hosts` has a number for each member's host. Returns 0 or -ENOMEM. */
int cau_plan(struct cau_plan *plan, const uint32_t *hosts, size_t count, size_t me);
