/* An array's insides. Its indices count through the ranks' elements in turn. */
#pragma once

#include "hfi/job/job.h"

struct target {
    struct gups_writer *writer; /* one with no room, until the peer has been opened */
    uint64_t origin;            /* the address that index 0 would have on this rank */
    size_t end;                 /* the index after its last */
    shfi_key key;
};

struct shfi_array {
    shfi_job *job;
    shfi_window *window;
    size_t count;        /* on each rank */
    size_t first;        /* of this rank */
    size_t words;        /* what updates may index: all the elements, if they are words */
    uint64_t reciprocal; /* of `count`, rounded down */
    unsigned poll_lines; /* a little more than the lines that come in for each turn's updates */
    int until_poll;      /* updates to issue first */
    shfi_key key;
    uint8_t *base;
    size_t element_size;
    struct gups_writer no_room;
    LIST_ENTRY(shfi_array) entry;
    struct target targets[];
};

void array_destroy(shfi_array *array);
