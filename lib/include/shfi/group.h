/*
 * Collectives, for both levels of the SoftHFI API. Include <shfi.h> or <shfi/window.h>, which have
 * the calls that make groups.
 *
 * Every member of a group must make the same calls on it, in the same order. Different groups are
 * independent. No member finishes a collective before all have begun it, so every member learns of
 * a failure:
 *
 *   -EINVAL      the members' calls differ, or one is invalid; no buffer has changed
 *   -ENOMEM      a member had no memory for a staging buffer; no buffer has changed
 *   -ECONNRESET  a member has gone, or has closed the group; the output may hold anything
 *
 * After -ECONNRESET the group cannot be used again. The remaining members close it, and may make
 * another.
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
 * How a reduction combines its elements. Every member gets exactly the same bits, and so does every
 * run with the same call and the same placement of members on hosts.
 *
 * Integer sums wrap around. Floating-point sums round to nearest and overflow to infinity, whatever
 * modes the program has set. A minimum or maximum takes -0 as less than +0. Combining a NaN with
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

/* Returns the number of members. */
SHFI_API int shfi_group_members(const shfi_group *group);

/* Returns the caller's index in the list of members. A `root` below is such an index. */
SHFI_API int shfi_group_member(const shfi_group *group);

/*
 * Frees the group and its requests. Collectives that have not finished fail on the other members.
 */
SHFI_API void shfi_group_close(shfi_group *group);

/*
 * Blocking calls. On a job's group, they run the message handler while they wait. On a group from
 * shfi_group_open(), they leave messages unread.
 *
 * To work in place, make `input` and `output` the same. If one of them has a block for each member
 * and the other is a single block, make the single block any one of those. They may not overlap in
 * any other way.
 */

/* Waits until every member has called it. */
SHFI_API int shfi_group_barrier(shfi_group *group);

/* Copies `length` bytes from the root's `data` to every other member's. */
SHFI_API int shfi_group_bcast(shfi_group *group, void *data, size_t length, int root);

/*
 * Combines the members' inputs of `count` elements, element by element, into the root's `output`.
 * The other members' `output` is not used.
 */
SHFI_API int shfi_group_reduce(shfi_group *group, const void *input, void *output, size_t count,
                               shfi_type type, shfi_function function, int root);

/* Like shfi_group_reduce(), but every member gets the result. */
SHFI_API int shfi_group_allreduce(shfi_group *group, const void *input, void *output, size_t count,
                                  shfi_type type, shfi_function function);

/*
 * `input` has a block of `count` elements for each member. Member i's `output` gets block i of all
 * the inputs, combined.
 */
SHFI_API int shfi_group_reduce_scatter(shfi_group *group, const void *input, void *output,
                                       size_t count, shfi_type type, shfi_function function);

/*
 * Each member's `input` of `length` bytes becomes a block of every `output`, in the members' order.
 */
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

/* The arguments of one of the blocking calls. Fields that the call does not take are ignored. */
struct shfi_collective {
    enum shfi_collective_kind kind;
    const void *input;
    void *output; /* or a broadcast's `data` */
    size_t count; /* or `length`, for the calls that count bytes */
    shfi_type type;
    shfi_function function;
    int root;
    uint64_t cookie; /* any value; SHFI_EVENT_COLLECTED returns it */
};

/*
 * Queues a collective, which makes progress even while the program computes. Do not touch its
 * buffers until it has finished. Any number may be queued, and other members may make the matching
 * blocking call instead.
 *
 * Pass *request to shfi_request_test() or shfi_request_wait(). On a group from shfi_group_open(),
 * `request` may be NULL: the window then gets SHFI_EVENT_COLLECTED, with the cookie and the status.
 */
SHFI_API int shfi_group_start(shfi_group *group, const struct shfi_collective *collective,
                              shfi_request **request);

/*
 * Returns -EAGAIN if the collective has not finished. If it has, frees the request and returns the
 * collective's status.
 */
SHFI_API int shfi_request_test(shfi_request *request);

/*
 * Blocks until the collective has finished, frees the request and returns the collective's status.
 */
SHFI_API int shfi_request_wait(shfi_request *request);

#endif
