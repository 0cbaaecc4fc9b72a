/*
 * SoftHFI: messages, remote memory and collectives among the ranks of a job. As in MPI, a job is a
 * set of processes that were started together, and each is known by its rank, from 0.
 *
 * Calls block until they are done, and make progress meanwhile. They return 0, or a negative errno
 * whose cause shfi_why() gives. If a rank that a call needs has gone, the call fails and does not
 * hang. Only one thread at a time may use a job, and a forked child may not use it at all. A call
 * that is marked "Collective" must be made by every rank, in the same order.
 *
 * <shfi/window.h> is the level below, for programs that want more control.
 */
#ifndef SHFI_H
#define SHFI_H

#include "shfi/group.h"

typedef struct shfi_job shfi_job;
typedef struct shfi_array shfi_array;

/*
 * Collective. Joins the ranks that `shfi run`, mpirun or srun started, and sets *job. A process
 * that was started in any other way gets a job of one rank. The ranks may join again after they
 * have left.
 */
SHFI_API int shfi_join(shfi_job **job);

/* Collective. Does shfi_sync(), and frees the job and its arrays even if that fails. */
SHFI_API int shfi_leave(shfi_job *job);

/* Returns this process's rank, from 0 to shfi_ranks() - 1. */
SHFI_API int shfi_rank(const shfi_job *job);

/* Returns the number of ranks in the job. */
SHFI_API int shfi_ranks(const shfi_job *job);

/* Copies this rank's counters to *counters. */
SHFI_API void shfi_job_counters(shfi_job *job, struct shfi_counters *counters);

/* Messages. Those from one rank to another arrive once, in order and intact. */

/*
 * Sends a message of any length to any rank, including this one. The buffer may be reused as soon
 * as the call returns.
 */
SHFI_API int shfi_send(shfi_job *job, int rank, const void *message, size_t length);

/*
 * Allocates zeroed memory, on this thread's NUMA node and on hugepages where that is possible. A
 * long message that is sent from this memory, or from an array, to a rank on the same host is not
 * copied: the receiver reads it in place. shfi_free() or shfi_leave() frees the memory.
 */
SHFI_API int shfi_alloc(shfi_job *job, size_t bytes, void **memory);

/* Frees memory from shfi_alloc(). NULL is ignored, and any other pointer gives -EINVAL. */
SHFI_API int shfi_free(shfi_job *job, void *memory);

/*
 * A function that receives messages. `rank` is the sender. `message` is aligned to 8 bytes, and is
 * valid until the handler returns.
 *
 * A handler may send messages and use arrays. Calls that would wait for other ranks' programs fail
 * in it with -EDEADLK. If a handler sends while the FIFO to that rank is full, the message is
 * copied, and the call that ran the handler then waits for room, whatever its timeout. So does
 * exit(), if the handler calls that.
 */
typedef void shfi_handler(void *context, int rank, const void *message, size_t length);

/*
 * Sets the job's handler, and the context that is passed to it. The handler runs only inside the
 * program's own calls, never on a background thread. While no handler is set, messages are kept.
 */
SHFI_API int shfi_on_message(shfi_job *job, shfi_handler *handler, void *context);

/*
 * Runs the handler for the messages that have arrived, and returns how many there were. If there
 * are none, it waits for up to timeout_ms (-1: for ever). If it would have to wait after a rank has
 * gone, it returns an error instead.
 */
SHFI_API int shfi_poll(shfi_job *job, int timeout_ms);

/*
 * Arrays. Every rank holds one part of an array, and other ranks can read and change that part even
 * while its owner computes. One rank's operations on another rank's part take effect in the order
 * of the calls. A rank or an index that does not exist gives -ERANGE.
 */

/*
 * Collective. Creates an array in which every rank has `count` zeroed elements, on hugepages where
 * that is possible.
 */
SHFI_API int shfi_array_new(shfi_job *job, size_t count, size_t element_size, shfi_array **array);

/* Collective. Does shfi_sync(), and then frees the array. */
SHFI_API int shfi_array_free(shfi_array *array);

/* Returns this rank's elements. Use them directly only when no other rank can be changing them. */
SHFI_API void *shfi_local(shfi_array *array);

/*
 * Copies `count` elements from `from` to that rank's part, starting at `index`. `from` may be
 * reused as soon as the call returns, but the elements are sure to have arrived only after the next
 * shfi_flush().
 */
SHFI_API int shfi_put(shfi_array *array, int rank, size_t index, const void *from, size_t count);

/* Copies `count` elements of that rank's part, starting at `index`, to `to`, and waits for them. */
SHFI_API int shfi_get(shfi_array *array, int rank, size_t index, void *to, size_t count);

/*
 * Atomic operations on an element of 1, 2, 4 or 8 bytes, which is taken as an unsigned integer.
 * shfi_fetch() applies `op` with `value`. shfi_compare_swap() takes SHFI_SWAP_IF_EQUAL or
 * SHFI_SWAP_IF_UNEQUAL, and stores `value` if the element compares so with `compare`.
 *
 * *old gets the element's previous value. If `old` is NULL, the call does not wait, and the
 * operation has been applied by the end of the next shfi_flush(). These operations are atomic with
 * each other and with updates, but not with puts.
 */
SHFI_API int shfi_fetch(shfi_array *array, int rank, size_t index, shfi_op op, uint64_t value,
                        uint64_t *old);
SHFI_API int shfi_compare_swap(shfi_array *array, int rank, size_t index, shfi_op op,
                               uint64_t compare, uint64_t value, uint64_t *old);

/*
 * An update, as in the GUPS (RandomAccess) benchmark. It is like shfi_fetch() with a NULL `old`,
 * but is only for 8-byte elements, and is several times faster.
 */
SHFI_API int shfi_update(shfi_array *array, int rank, size_t index, shfi_op op, uint64_t value);

/*
 * One update for shfi_update_many(). Its index counts through all the ranks' parts in turn: element
 * i of rank r is r * count + i, where `count` is the one that shfi_array_new() was given.
 */
struct shfi_update {
    size_t index;
    uint64_t value;
};

/*
 * Issues `count` updates, which is faster than calling shfi_update() for each. If it fails, the
 * updates before the one at fault have been issued.
 */
SHFI_API int shfi_update_many(shfi_array *array, shfi_op op, const struct shfi_update *updates,
                              size_t count);

/*
 * Waits until this rank's puts, atomics and updates have been applied. So the receiver of a message
 * that is sent afterwards sees their effects.
 */
SHFI_API int shfi_flush(shfi_job *job);

/*
 * Collective. Waits until every rank's operations on arrays have been applied, and every message
 * has been handled (or kept, where there is no handler). That includes messages that handlers sent.
 * A message that is sent after this call is handled only after the receiver's own call.
 */
SHFI_API int shfi_sync(shfi_job *job);

/* Groups. <shfi/group.h> has every collective, blocking or not. */

/* The group of all the ranks, in their order. It lasts as long as the job. */
SHFI_API shfi_group *shfi_everyone(shfi_job *job);

/*
 * Makes a group of the listed ranks, in that order. Those ranks, and no others, call this with the
 * same list, so it works even after another rank has gone. The group takes one of 62 ids, and fails
 * unless some id is free on every member.
 */
SHFI_API int shfi_group_new(shfi_job *job, const int *ranks, int count, shfi_group **group);

/*
 * Shorthands for the collectives of shfi_everyone(), which work in place on `data`. Each may run
 * the handler for messages that faster ranks sent after they finished the same collective.
 */
SHFI_API int shfi_barrier(shfi_job *job);
SHFI_API int shfi_bcast(shfi_job *job, void *data, size_t length, int root);
SHFI_API int shfi_allreduce(shfi_job *job, void *data, size_t count, shfi_type type,
                            shfi_function function);

#endif
