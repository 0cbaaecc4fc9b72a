/* Reading and writing another rank's part of an array, and atomics on it. */
#include "core/base/error.h"
#include "hfi/rdma/atomic.h"
#include "hfi/window/array.h"

/*
 * Direct copies do not run our engine, so every so many accesses poll it, to serve the other ranks.
 */
enum {
    ACCESSES_PER_TURN = 64
};

struct array_access {
    shfi_peer *peer;
    struct rdma_op op;
    int status;
};

static int try_submit(void *argument)
{
    struct array_access *access = argument;

    window_enter(access->peer->window);
    int status = peer_submit(access->peer, access->op);

    window_leave(access->peer->window);
    return status;
}

/* Takes the lock, because the progress thread may be the one that writes the status. */
static int test_status(void *argument)
{
    const struct array_access *access = argument;

    window_enter(access->peer->window);
    int status = access->status;

    window_leave(access->peer->window);
    return status;
}

static __rte_noinline int explain_access_failure(const struct array_access *access)
{
    return rdma_reason(access->status)
               ? fail(-access->status, "the other rank refused it: %s", rdma_reason(access->status))
               : channel_failure(&access->peer->channel);
}

/* Submits an operation, and waits until it no longer needs the caller's memory. */
static int perform_access(shfi_array *array, int rank, struct rdma_op op)
{
    struct array_access access = {.op = op, .status = -EAGAIN};
    int error = array_open_part(array, &array->parts[rank]);

    access.peer = array->parts[rank].peer;
    access.op.flags = SHFI_QUIET;
    access.op.result = &access.status;
    if (!error)
        error = array_wait(array, try_submit, &access);
    if (error)
        return error;
    return array_wait(array, test_status, &access) ? explain_access_failure(&access) : 0;
}

static inline int check_range(const shfi_array *array, int rank, size_t index, size_t count)
{
    if (likely((unsigned)rank < (unsigned)array->ranks && index <= array->count &&
               count <= array->count - index))
        return 0;
    return fail(
        ERANGE,
        "there are not %zu elements at index %zu of rank %d: the array has %zu on each of %d ranks",
        count, index, rank, array->count, array->ranks);
}

static inline void count_access(shfi_array *array)
{
    if (unlikely(++array->accesses % ACCESSES_PER_TURN == 0))
        window_progress(array->window);
}

/*
 * With the lock. The local address of those bytes if we may copy them directly and at once,
 * overtaking no earlier operation or update. Otherwise NULL, and rdma/source.c chooses a path.
 */
static inline uint8_t *direct_address(shfi_array *array, int rank, size_t offset, size_t length,
                                      unsigned right)
{
    const shfi_peer *peer = array->parts[rank].peer;

    if (rank == array->rank) {
        if (!gups_is_drained(&array->window->target))
            gups_drain(&array->window->target);
        return array->base + offset;
    }
    return likely(peer && length <= RDMA_TURN_BYTES && peer_takes_updates(peer) &&
                  rdma_target_has_caught_up(&peer->source))
               ? rdma_direct_address(&peer->source, array->parts[rank].key + offset, length, right)
               : NULL;
}

static __rte_always_inline int transfer_elements(shfi_array *array, enum rdma_kind kind, int rank,
                                                 size_t index, void *local, size_t count)
{
    const size_t offset = index * array->element_size, length = count * array->element_size;
    int error = check_range(array, rank, index, count);

    if (unlikely(error))
        return error;
    count_access(array);
    window_enter(array->window);
    uint8_t *remote = direct_address(array, rank, offset, length,
                                     kind == RDMA_PUT ? SHFI_ALLOW_WRITE : SHFI_ALLOW_READ);

    if (remote && length)
        rdma_copy(kind == RDMA_PUT ? remote : local, kind == RDMA_PUT ? local : remote, length);
    window_leave(array->window);
    return remote ? 0
                  : perform_access(array, rank,
                                   (struct rdma_op){.kind = kind,
                                                    .local = local,
                                                    .remote = array->parts[rank].key + offset,
                                                    .length = length});
}

int shfi_put(shfi_array *array, int rank, size_t index, const void *from, size_t count)
{
    return transfer_elements(array, RDMA_PUT, rank, index, (void *)from, count);
}

int shfi_get(shfi_array *array, int rank, size_t index, void *to, size_t count)
{
    return transfer_elements(array, RDMA_GET, rank, index, to, count);
}

static int apply_atomic(shfi_array *array, int rank, size_t index, shfi_op op, uint64_t compare,
                        uint64_t value, uint64_t *old)
{
    const size_t size = array->element_size;
    int error = check_range(array, rank, index, 1);

    if (unlikely(error || (error = window_check_atomic(op, size))))
        return error;
    count_access(array);
    if (rank != array->rank)
        return perform_access(array, rank,
                              (struct rdma_op){.kind = RDMA_ATOMIC,
                                               .opcode = op,
                                               .local = (uint8_t *)old,
                                               .remote = array->parts[rank].key + index * size,
                                               .length = size,
                                               .value = value,
                                               .compare = compare});
    window_enter(array->window); /* with the lock, this thread is the engine */
    uint64_t was = atomic_apply(direct_address(array, rank, index * size, size, SHFI_ALLOW_ATOMIC),
                                size, op, value, compare);

    window_leave(array->window);
    if (old)
        *old = was;
    return 0;
}

int shfi_fetch(shfi_array *array, int rank, size_t index, shfi_op op, uint64_t value, uint64_t *old)
{
    return atomic_compares(op) ? fail(EINVAL, "to compare, use shfi_compare_swap()")
                               : apply_atomic(array, rank, index, op, 0, value, old);
}

int shfi_compare_swap(shfi_array *array, int rank, size_t index, shfi_op op, uint64_t compare,
                      uint64_t value, uint64_t *old)
{
    return atomic_compares(op)
               ? apply_atomic(array, rank, index, op, compare, value, old)
               : fail(EINVAL,
                      "shfi_compare_swap() takes SHFI_SWAP_IF_EQUAL or SHFI_SWAP_IF_UNEQUAL");
}
