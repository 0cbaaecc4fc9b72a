/*
 * SoftHFI: messages, remote memory and collectives among the ranks of a job.
 *
 * Calls block until they are done, and make progress meanwhile. They return 0, or a negative errno
 * whose cause shfi_why() gives. A rank that has gone is an error, never a hang. One thread at a
 * time may use a job; a forked child may not. "Collective" calls are made by every rank, in the
 * same order. <shfi/window.h> is the level below, for programs that want control.
 */
#ifndef SHFI_H
#define SHFI_H

#include "shfi/group.h"

typedef struct shfi_job shfi_job;
typedef struct shfi_array shfi_array;

/* Collective. Joins the ranks that `shfi run`, mpirun or srun started, or else makes a job of one.
 * The ranks may join again after they have left. */
SHFI_API int shfi_join(shfi_job **job);

/* Collective. Does shfi_sync(), and frees the job and its arrays even if that fails. */
SHFI_API int shfi_leave(shfi_job *job);

SHFI_API int shfi_rank(const shfi_job *job);
SHFI_API int shfi_ranks(const shfi_job *job);
SHFI_API void shfi_job_counters(shfi_job *job, struct shfi_counters *counters);

/* Messages. Those from one rank to another arrive once, in order and intact. */

/* Sends any number of bytes, to any rank including this one. The buffer is free on return. */
SHFI_API int shfi_send(shfi_job *job, int rank, const void *message, size_t length);

/*
 * Zeroed memory, on this thread's NUMA node and on hugepages where that is possible. A rank on this
 * host reads a long message that is sent from it in place, as it does one from an array. It is
 * freed by shfi_free() or shfi_leave().
 */
SHFI_API int shfi_alloc(shfi_job *job, size_t bytes, void **memory);
SHFI_API int shfi_free(shfi_job *job, void *memory);

/*
 * `message` is aligned to 8, and good until the handler returns. A handler may send and use arrays;
 * calls that wait for other ranks' programs give it -EDEADLK. What it sends to a full FIFO is
 * copied, and the call that ran the handler waits for room, whatever its time-out. So does
 * exit(), if the handler calls that.
 */
typedef void shfi_handler(void *context, int rank, const void *message, size_t length);

/* The handler runs only inside this thread's calls. While there is none, messages are kept. */
SHFI_API int shfi_on_message(shfi_job *job, shfi_handler *handler, void *context);

/*
 * Handles the messages that have come, waiting up to timeout_ms (-1: for ever) if there are none.
 * Returns how many. Rather than wait when a rank has gone, it returns an error.
 */
SHFI_API int shfi_poll(shfi_job *job, int timeout_ms);

/*
 * Arrays. A rank's elements can be read and changed while it computes. What one rank does to
 * another's takes effect in the order of its calls. A rank or an index that does not exist gives
 * -ERANGE.
 */

/* Collective. Every rank gets `count` zeroed elements, on hugepages where that is possible. */
SHFI_API int shfi_array_new(shfi_job *job, size_t count, size_t element_size, shfi_array **array);

/* Collective. Does shfi_sync() first. */
SHFI_API int shfi_array_free(shfi_array *array);

/* This rank's elements. Use them directly only when no other rank can be changing them. */
SHFI_API void *shfi_local(shfi_array *array);

/* Copies `count` elements to that rank's. They are there after the next flush; `from` is free on
 * return. */
SHFI_API int shfi_put(shfi_array *array, int rank, size_t index, const void *from, size_t count);
SHFI_API int shfi_get(shfi_array *array, int rank, size_t index, void *to, size_t count);

/*
 * Atomics on an element of 1, 2, 4 or 8 bytes, taken as an unsigned integer. *old gets what it
 * held. If `old` is NULL they do not wait, and are applied by the next flush. They are atomic with
 * each other and with updates, but not with puts. The second takes SHFI_SWAP_IF_EQUAL or
 * SHFI_SWAP_IF_UNEQUAL.
 */
SHFI_API int shfi_fetch(shfi_array *array, int rank, size_t index, shfi_op op, uint64_t value,
                        uint64_t *old);
SHFI_API int shfi_compare_swap(shfi_array *array, int rank, size_t index, shfi_op op,
                               uint64_t compare, uint64_t value, uint64_t *old);

/* A GUPS update: like shfi_fetch() with no `old`, for 8-byte elements only, and several times
 * faster. */
SHFI_API int shfi_update(shfi_array *array, int rank, size_t index, shfi_op op, uint64_t value);

/*
 * The same in bulk, which is faster. Here an index counts through the ranks' elements in turn:
 * element i of rank r is r * count + i. On an error, those before the one at fault were issued.
 */
struct shfi_update {
    size_t index;
    uint64_t value;
};

SHFI_API int shfi_update_many(shfi_array *array, shfi_op op, const struct shfi_update *updates,
                              size_t count);

/* Waits until this rank's puts, atomics and updates have been applied. A message sent afterwards
 * comes after them. */
SHFI_API int shfi_flush(shfi_job *job);

/*
 * Collective. Waits until all that any rank has done to arrays is applied, and every message has
 * been handled or kept, including those that handlers sent. Messages sent after it are handled
 * after it.
 */
SHFI_API int shfi_sync(shfi_job *job);

/* Groups. <shfi/group.h> has every collective, blocking or not. */

/* The group of all the ranks, in their order. It lasts as long as the job. */
SHFI_API shfi_group *shfi_everyone(shfi_job *job);

/*
 * Makes a group of those ranks, in that order. They, and only they, call it with the same list, so
 * it works after another rank has gone. It takes one of 62 ids, which must be free on every member.
 */
SHFI_API int shfi_group_new(shfi_job *job, const int *ranks, int count, shfi_group **group);

/* Shorthands for shfi_everyone(). Each may handle messages that faster ranks sent after it. */
SHFI_API int shfi_barrier(shfi_job *job);
SHFI_API int shfi_bcast(shfi_job *job, void *data, size_t length, int root);
SHFI_API int shfi_allreduce(shfi_job *job, void *data, size_t count, shfi_type type,
                            shfi_function function);

#endif
