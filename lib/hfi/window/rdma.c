/* Regions, and the calls that start one-sided operations. */
#include <errno.h>

#include "core/base/error.h"
#include "hfi/rdma/atomic.h"
#include "hfi/window/internal.h"

/* Regions. */

int shfi_region_register(shfi_window *window, void *base, size_t bytes, unsigned rights,
                         shfi_key *key)
{
    window_enter(window);
    int error = region_register(&window->regions, base, bytes, rights, key);

    window_leave(window);
    return error;
}

int shfi_region_alloc(shfi_window *window, size_t bytes, unsigned rights, void **base,
                      shfi_key *key)
{
    struct region region;
    int error = region_allocate(&region, bytes, rights); /* unlocked, so the engine runs on */

    if (error)
        return error;
    window_enter(window);
    error = region_adopt(&window->regions, &region, key);
    window_leave(window);
    if (!error)
        *base = region.base;
    return error;
}

int shfi_region_deregister(shfi_window *window, shfi_key key)
{
    struct channel *channel;

    window_enter(window);
    struct region *region = region_of(&window->regions, key);

    if (region && region->file >= 0) {
        LIST_FOREACH (channel, &window->endpoint.channels, entry)
            share_withdraw(channel, region);
    }
    if (region) {
        gups_forget_regions(&window->target);
        region_deregister(&window->regions, region);
    }
    window_leave(window);
    return region ? 0 : -ENOENT;
}

/* Only the owner changes the regions, so it can read them without the lock. */
shfi_key window_find_region(const shfi_window *window, const void *base, unsigned rights)
{
    const struct region *region = region_holding(&window->regions, base, 1);

    return region && region->base == base && region->rights == rights ? region->key : 0;
}

enum pages window_pages_at(const shfi_window *window, const void *address)
{
    return region_holding(&window->regions, address, 1)->memory.pages;
}

/* Operations. */

/*
 * The first few requests after a poll are published at once. If more follow, the program is
 * streaming, and they are published together: when there are enough, or at the engine's next run.
 */
void peer_start_submitted(struct shfi_peer *peer, bool is_quiet)
{
    enum {
        SENT_ALONE = 4,
        BATCH_LINES = 16
    };
    const struct producer *fifo = &peer->channel.out[FIFO_REQUESTS];

    peer_mark_unfenced(peer, is_quiet);
    if (peer->engine_flags & ENGINE_ISSUING)
        return;
    peer_add_pending(peer, ENGINE_ISSUING, 0);
    engine_issue(peer);
    if (unlikely(peer->engine_flags & ENGINE_ISSUING))
        window_send_batch_soon(peer->window);
    if (fifo->head == fifo->published && likely(!peer->channel.relayed))
        return;
    if (peer_extend_streak(peer) >= SENT_ALONE && fifo->head - fifo->published < BATCH_LINES &&
        fifo->head != fifo->published) {
        peer->engine_flags |= ENGINE_UNPUBLISHED;
        window_defer(peer->window);
        return;
    }
    channel_publish(&peer->channel, FIFO_REQUESTS);
    if (unlikely(peer->channel.relayed))
        peer_push_to_hub(peer, FIFO_REQUESTS, false);
}

static __rte_always_inline int start_operation(struct shfi_peer *peer, struct rdma_op op,
                                               unsigned flags)
{
    if (unlikely(flags & ~(SHFI_QUIET | SHFI_TELL_SENT | SHFI_TELL_TARGET)))
        return fail(EINVAL, "%#x is not a set of enum shfi_flags", flags);
    window_enter(peer->window);
    int error = peer_submit(peer, op);

    if (unlikely(error == -EAGAIN))
        error = peer_refuse(peer, FIFO_REQUESTS);
    window_leave(peer->window);
    return error;
}

int shfi_peer_put(shfi_peer *peer, shfi_key to, const void *from, size_t length, unsigned flags,
                  uint64_t cookie)
{
    return start_operation(peer,
                           (struct rdma_op){.kind = RDMA_PUT,
                                            .flags = flags,
                                            .local = (uint8_t *)from,
                                            .remote = to,
                                            .length = length,
                                            .cookie = cookie},
                           flags);
}

int shfi_peer_get(shfi_peer *peer, shfi_key from, void *to, size_t length, unsigned flags,
                  uint64_t cookie)
{
    return start_operation(peer,
                           (struct rdma_op){.kind = RDMA_GET,
                                            .flags = flags,
                                            .local = to,
                                            .remote = from,
                                            .length = length,
                                            .cookie = cookie},
                           flags);
}

int window_check_atomic(shfi_op op, size_t bytes)
{
    if (likely(atomic_is_valid(op, bytes)))
        return 0;
    return atomic_is_valid(op, 1)
               ? fail(EINVAL, "an atomic works on 1, 2, 4 or 8 bytes, not %zu", bytes)
               : fail(EINVAL, "%d is not an shfi_op", op);
}

int shfi_peer_atomic(shfi_peer *peer, const struct shfi_atomic *atomic, unsigned flags,
                     uint64_t cookie)
{
    int error = window_check_atomic(atomic->op, atomic->bytes);

    return error ? error
                 : start_operation(peer,
                                   (struct rdma_op){.kind = RDMA_ATOMIC,
                                                    .flags = flags,
                                                    .opcode = atomic->op,
                                                    .local = (uint8_t *)atomic->old,
                                                    .remote = atomic->word,
                                                    .length = atomic->bytes,
                                                    .value = atomic->value,
                                                    .compare = atomic->compare,
                                                    .cookie = cookie},
                                   flags);
}

int shfi_peer_prefence(shfi_peer *peer, uint64_t cookie)
{
    return start_operation(peer,
                           (struct rdma_op){.kind = RDMA_PREFENCE,
                                            .flags = SHFI_QUIET | SHFI_TELL_SENT,
                                            .cookie = cookie},
                           0);
}
