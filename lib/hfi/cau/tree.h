/*
 * A member's place in a CAU tree, as the steps that it takes in each round.
 *
 * Each host's members form a tree under the first of them, and those leaders form the tree between
 * hosts. The whole tree has two roots. They exchange their partial results and both compute the
 * final one, which saves a hop.
 */
#pragma once

#include "hfi/cau/placement.h"

enum {
    CAU_RADIX = 4,
    CAU_MOST_EDGES = 2 * CAU_RADIX + 1,
};

enum cau_action {
    CAU_SEND_UP,
    CAU_SEND_DOWN,
    CAU_COMBINE_AFTER,  /* ours = ours op theirs */
    CAU_COMBINE_BEFORE, /* ours = theirs op ours */
    CAU_TAKE_RESULT,    /* ours = theirs, from the parent */
};

/*
 * Each edge has one step that sends and one that receives. The last edge leads to the parent, or to
 * the other root.
 */
struct cau_plan {
    unsigned edge_count;
    unsigned step_count;
    uint32_t neighbours[CAU_MOST_EDGES]; /* the position at the far end of each edge */
    struct cau_step {
        uint8_t action;
        uint8_t edge;
    } steps[2 * CAU_MOST_EDGES];
};

/* Works out the edges and steps of the member at that position. */
void cau_plan(struct cau_plan *plan, const struct placement *placement, uint32_t position);
