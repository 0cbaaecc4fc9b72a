/* Issuing GUPS updates, and learning that they have been applied. */
#include <errno.h>
#include <inttypes.h>

#include "core/base/error.h"
#include "hfi/window/internal.h"

int peer_open_run(struct shfi_peer *peer)
{
    if (peer_has_ended(peer))
        return channel_failure(&peer->channel);
    peer_publish_requests(peer);
    if (!peer_takes_updates(peer) || !gups_open_run(&peer->gups))
        return -EAGAIN;
    peer_mark_unfenced(peer, true);
    peer_add_pending(peer, ENGINE_UNPUBLISHED, 0);
    window_defer(peer->window);
    return 0;
}

int window_check_op(shfi_op op)
{
    return gups_op_is_known(op)
               ? 0
               : fail(EINVAL, "%d is not an shfi_op for an update, which cannot compare", op);
}

static int write_update(struct shfi_peer *peer, shfi_op op, struct shfi_word_update update)
{
    if (unlikely(update.word % sizeof(uint64_t)))
        return fail(EINVAL, "the word at %#" PRIx64 " is not aligned to 8 bytes", update.word);
    while (!gups_write(&peer->gups, update.word | op, update.value)) {
        if (peer_open_run(peer))
            return peer_refuse(peer, FIFO_REQUESTS);
    }
    return 0;
}

int shfi_peer_update(shfi_peer *peer, shfi_op op, const struct shfi_word_update *updates, int count)
{
    int error = window_check_op(op);
    int taken = 0;

    window_enter(peer->window);
    while (!error && taken < count && !(error = write_update(peer, op, updates[taken])))
        taken++;
    peer_publish_requests(peer);
    if (peer->channel.relayed)
        window_push_hub(peer->window);
    window_leave(peer->window);
    return taken ? taken : error;
}

static void start_fence(struct shfi_peer *peer, bool is_users, uint64_t cookie)
{
    struct shfi_window *window = peer->window;

    peer_clear_unfenced(peer);
    window->fencing_peers++;
    peer->fence_is_users = is_users;
    if (is_users)
        peer->fence_cookie = cookie;
    peer_add_pending(peer, ENGINE_FENCING | (peer_has_ended(peer) ? 0 : ENGINE_FENCE_UNSENT), 0);
}

int shfi_peer_fence(shfi_peer *peer, uint64_t cookie)
{
    struct shfi_window *window = peer->window;
    int error = 0;

    window_enter(window);
    if (!peer_is_open_without(peer, ENGINE_FENCING) || peer->owner_flags & OWNER_FENCED) {
        error = peer_refuse(peer, FIFO_REQUESTS);
    } else {
        start_fence(peer, true, cookie);
        engine_run(window);
        window_push_hub(window);
    }
    window_leave(window);
    return error;
}

void window_flush_start(shfi_window *window, bool is_collective)
{
    struct channel *channel;

    window_enter(window);
    window->flush_is_collective = is_collective;
    if (window->unfenced_peers || window->fencing_peers) {
        LIST_FOREACH (channel, &window->endpoint.channels, entry) {
            struct shfi_peer *peer = (struct shfi_peer *)channel;

            if (peer_clear_unfenced(peer))
                start_fence(peer, false, 0);
            peer->flush_waits = peer->engine_flags & ENGINE_FENCING;
        }
    }
    window_leave(window);
}

int window_flush_test(void *argument)
{
    struct shfi_window *window = argument;

    window_enter(window);
    int status = window->fencing_peers ? -EAGAIN : window->flush_status;
    uint64_t culprit = window->flush_culprit;

    if (status != -EAGAIN)
        window->flush_status = 0;
    window_leave(window);
    if (!status || status == -EAGAIN)
        return status;
    if (rdma_reason(status))
        return peer_explain_refusal(culprit, status);
    return fail(-status,
                "window %u:%u went away before it was known to have applied every operation",
                address_isr(culprit), address_window(culprit));
}

int shfi_window_flush(shfi_window *window)
{
    window_flush_start(window, false);
    return window_wait(window, window_flush_test, window);
}
