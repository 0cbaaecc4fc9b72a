/*
 * Collectives, for both levels of the SoftHFI API. Include <shfi.h> or <shfi/window.h>, which make
 * the groups.
 *
 * Every member makes the same calls on a group, in the same order. Different groups go on
 * independently. No member finishes a collective before all have begun it, so a failure reaches
 * all:
 *
 *   -EINVAL      the members' calls differ, or one makes no sense; no buffer has changed
 *   -ENOMEM      a member had no memory to stage a long vector; no buffer has changed
 *   -ECONNRESET  a member has gone, or has closed the group; the output may hold anything
 *
 * After the last, the group is of no more use: the survivors close it and make another.
 */
#ifndef SHFI_GROUP_H
#define SHFI_GROUP_H

#include "shfi/common.h"

typedef struct shfi_group shfi_group;
typedef struct shfi_request shfi_request;

/* The elements of a reduction, which need not be aligned. */
typedef enum shfi_type {
    SHFI_INT32 = 0,
    SHFI_FLOAT = 1,
    SHFI_INT64 = 2,
    SHFI_DOUBLE = 3,
    SHFI_UINT32 = 4,
    SHFI_UINT64 = 6
} shfi_type;

/*
 * How a reduction combines them. Every member gets the same bits, and so does every run with the
 * same call and placement.
 *
 * Integer sums wrap around. Floating sums round to nearest and overflow to infinity, whatever modes
 * the program has set. A minimum or maximum takes -0 as less than +0. Combining a NaN with
 * anything, or adding opposite infinities, gives C's NAN. The bitwise functions are for integers
 * only.
 */
typedef enum shfi_function {
    SHFI_NO_OP = 0x00, /* only waits for the members, and leaves the output as it is */
    SHFI_SUM = 0x01,
    SHFI_MIN = 0x02,
    SHFI_MAX = 0x03,
    SHFI_BIT_AND = 0x11,
    SHFI_BIT_XOR = 0x16,
    SHFI_BIT_OR = 0x17
} shfi_function;

/* How many members it has, and this one's place in their list. A `root` is such a place. */
SHFI_API int shfi_group_members(const shfi_group *group);
SHFI_API int shfi_group_member(const shfi_group *group);

/* Frees the group and its requests. What has not finished fails on the other members. */
SHFI_API void shfi_group_close(shfi_group *group);

/*
 * Blocking calls. In a job they run handlers meanwhile; otherwise they leave messages unread.
 *
 * To work in place, make `input` and `output` the same, or the shorter of them one of the longer's
 * blocks. They may not overlap in any other way.
 */

SHFI_API int shfi_group_barrier(shfi_group *group);
SHFI_API int shfi_group_bcast(shfi_group *group, void *data, size_t length, int root);

/* Only the root's `output` is used. */
SHFI_API int shfi_group_reduce(shfi_group *group, const void *input, void *output, size_t count,
                               shfi_type type, shfi_function function, int root);
SHFI_API int shfi_group_allreduce(shfi_group *group, const void *input, void *output, size_t count,
                                  shfi_type type, shfi_function function);

/* `input` has a block of `count` elements for each member, who gets all those blocks combined. */
SHFI_API int shfi_group_reduce_scatter(shfi_group *group, const void *input, void *output,
                                       size_t count, shfi_type type, shfi_function function);

/* `output` gets a block of `length` bytes from each member. */
SHFI_API int shfi_group_allgather(shfi_group *group, const void *input, void *output,
                                  size_t length);

/* Block j of member i's input becomes block i of member j's output. Each has `length` bytes. */
SHFI_API int shfi_group_alltoall(shfi_group *group, const void *input, void *output, size_t length);

/* Calls that do not block. */

enum shfi_collective_kind {
    SHFI_BARRIER,
    SHFI_BCAST,
    SHFI_REDUCE,
    SHFI_ALLREDUCE,
    SHFI_REDUCE_SCATTER,
    SHFI_ALLGATHER,
    SHFI_ALLTOALL
};

/* The arguments of one of the calls above. Those that it does not take are ignored. */
struct shfi_collective {
    enum shfi_collective_kind kind;
    const void *input;
    void *output; /* or `data` */
    size_t count; /* or `length` */
    shfi_type type;
    shfi_function function;
    int root;
    uint64_t cookie;
};

/*
 * Queues a collective, which goes on even while the program computes. Leave its buffers alone until
 * it has finished. Any number may be queued, and other members may use the blocking call.
 *
 * *request is for one of the next two calls. Outside a job `request` may be NULL: the window then
 * gets SHFI_EVENT_COLLECTED, with the cookie and the status.
 */
SHFI_API int shfi_group_start(shfi_group *group, const struct shfi_collective *collective,
                              shfi_request **request);

/* Each returns the collective's status and frees the request; or the first, -EAGAIN. */
SHFI_API int shfi_request_test(shfi_request *request);
SHFI_API int shfi_request_wait(shfi_request *request);

#endif
