/*
 * An array: a region on every rank of a job, whose indices count through the ranks' elements in
 * turn. The job makes the ranks agree on it (hfi/job/array.c). Its accesses and updates are here
 * because they run with the window's lock, and use its engine directly.
 */
#pragma once

#include "hfi/window/internal.h"

/* One rank's part. */
struct array_part {
    struct gups_writer *writer; /* one with no room, until the first update to that rank */
    uint64_t origin;            /* the address that the array's index 0 would have on that rank */
    size_t end;                 /* the index after the part's last */
    shfi_key key;
    shfi_peer *peer; /* NULL until the first access to that rank */
};

struct shfi_array {
    shfi_window *window;
    int rank;
    int ranks;
    size_t count;        /* of elements on each rank */
    size_t first;        /* the index of this rank's first */
    size_t words;        /* what updates may index: all the elements, if they are 8 bytes long */
    uint64_t reciprocal; /* 2^64 over `count`, rounded down */
    unsigned poll_lines; /* a little more than the lines that come in during a turn of updates */
    int until_poll;      /* updates to issue before the next partial poll */
    unsigned accesses;   /* counts puts, gets and atomics, so that every so many can poll */
    shfi_key key;
    uint8_t *base;
    size_t element_size;
    struct gups_writer no_room; /* the writer of each part that has had no update */
    LIST_ENTRY(shfi_array) entry;
    struct array_part parts[];
};

/* Without the lock. Makes sure that the part has its peer. */
static inline int array_open_part(shfi_array *array, struct array_part *part)
{
    struct wait_hooks *hooks = array->window->hooks;

    return likely(part->peer) ? 0 : hooks->peer_of_rank(hooks, part - array->parts, &part->peer);
}

/* Without the lock. Calls attempt() until it returns anything but -EAGAIN, handling messages. */
static inline int array_wait(shfi_array *array, int (*attempt)(void *), void *argument)
{
    struct wait_hooks *hooks = array->window->hooks;
    const int status = attempt(argument);

    return likely(status != -EAGAIN) ? status : hooks->wait(hooks, status, attempt, argument);
}
