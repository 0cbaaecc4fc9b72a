/*
 * A window's private structure, and what the files of this folder ask of each other.
 *
 * The owner is the program's thread. It brackets all use of the window with window_enter() and
 * window_leave(), and between its calls the progress thread may take the lock. Every function here
 * needs the lock, unless its comment says otherwise.
 */
#pragma once

#include "core/base/biased_lock.h"
#include "core/base/process.h"
#include "core/progress/progress.h"
#include "hfi/window/peer.h"
#include "hfi/window/window.h"

struct shfi_window {
    struct biased_lock lock;
    uint8_t crowded;               /* see backoff.h */
    bool descriptor_armed;         /* the program sleeps on `wakeup` */
    bool on_progress_thread;       /* that thread is the one that is running the engine */
    unsigned blocked_calls;        /* that are waiting, and take no events meanwhile */
    bool borrows;                  /* it reads long messages in their senders' memory */
    bool may_reap;                 /* window_reap_peers() may find something */
    atomic_bool ticked;            /* the progress thread has woken since the last partial poll */
    _Atomic uint64_t batch_due_at; /* when that thread is to send what calls have held back; or 0 */
    unsigned deferrals;            /* counts the calls of window_defer() */
    unsigned work;                 /* changes whenever the engine or the hub has done any */
    uint64_t busy_groups;      /* a bit for each group with a collective, or news of a neighbour */
    uint64_t reporting_groups; /* a bit for each group that has events for the program */
    unsigned next_turn;        /* the hot channel at which the next poll for messages starts */
    unsigned next_partial;     /* the same for partial polls */
    struct shfi_peer *last_sender; /* the last peer that had a message for us */
    unsigned unfenced_peers;       /* how many peers have `unfenced` set */
    unsigned fencing_peers;        /* how many have ENGINE_FENCING */
    bool flush_is_collective;      /* see window_flush_start() */
    int flush_status;              /* the error that the next flush will return, or 0 */
    uint64_t flush_culprit;        /* the address of the peer that flush_status is about */
    int close_status; /* the error of a link that failed while a peer was closing, or 0 */
    struct posts spare_posts;
    struct gups_target target;
    struct shfi_counters counters;
    struct traffic traffic; /* except the messages of peers that have not been freed */

    struct connect_request conn; /* the template for our connect requests, without `to` */
    uint64_t connect_timeout;
    size_t most_copied_bytes; /* a longer post is lent, if the peer can read it in place */
    struct shfi_group *groups[CHANNEL_TREES];
    LIST_HEAD(, shfi_array) arrays;
    void (*busy)(void *context); /* from shfi_window_on_wait(); or NULL */
    void *busy_context;
    struct wait_hooks *hooks; /* NULL unless the window is a job's */
    int wakeup;               /* the eventfd that shfi_window_descriptor() returns */
    struct progress progress;
    struct exit_hook exit_hook;
    struct fabric_context fabric;
    struct endpoint endpoint;
    struct regions regions;
    uint8_t scratch[PACKET_MAX_BYTES]; /* where a packet for a distant core is built: see copy.h */
};

/* progress.c */

/* Without the lock. Returns 0 or a negative errno. */
int window_start_progress_thread(struct shfi_window *window);

/* For an owner that enters after the progress thread has had the lock, or has tried to. */
[[gnu::cold]] void window_resume(struct shfi_window *window);

static inline void window_enter(struct shfi_window *window)
{
    if (biased_lock_enter(&window->lock))
        window_resume(window);
}

static inline void window_leave(struct shfi_window *window)
{
    biased_lock_leave(&window->lock);
}

/*
 * Says that a call has not sent all that it accepted. Unless more such calls follow, the progress
 * thread sends the rest within 2 ms.
 */
void window_send_batch_soon(struct shfi_window *window);

/* Sends it now instead. */
[[gnu::cold]] void window_send_batch_now(struct shfi_window *window);

/*
 * window_send_batch_soon() for a call that holds a packet back for a batch. It seldom reads the
 * clock.
 */
static inline void window_defer(struct shfi_window *window)
{
    if (unlikely(++window->deferrals % 32 == 0 ||
                 !atomic_load_explicit(&window->batch_due_at, memory_order_relaxed)))
        window_send_batch_soon(window);
}

/* wait.c */

/* Without the lock. Makes progress until attempt() returns anything but -EAGAIN. */
int window_wait(struct shfi_window *window, int (*attempt)(void *), void *argument);

/* engine.c */

/* Serves the peers' requests, takes their replies, and sends what is pending. */
void engine_run(struct shfi_window *window);

/*
 * Serves up to that many lines of one peer's requests, and leaves their updates in the pipeline. It
 * is for calls that issue updates in a loop. False if no request had come.
 */
bool engine_poll_partial(struct shfi_window *window, unsigned lines);

/* Gives a turn to the operations of a peer that has ENGINE_ISSUING. The caller publishes. */
void engine_issue(struct shfi_peer *peer);

/* The embedded hub, if this process has one. */

static inline void window_run_hub(struct shfi_window *window)
{
    if (window->fabric.hub)
        window->work += hub_poll(window->fabric.hub);
}

/* Runs the hub for a call that has sent something, and may be the program's last for a while. */
static inline void window_push_hub(struct shfi_window *window)
{
    bool has_backlog = false;

    if (window->fabric.hub)
        window->work += hub_push(window->fabric.hub, &has_backlog);
    if (has_backlog && !window->on_progress_thread)
        window_send_batch_soon(window);
}

/* Waits a moment for frames. True if any came. */
static inline bool window_listen(struct shfi_window *window)
{
    bool has_frames = window->fabric.hub && hub_poll_ports(window->fabric.hub);

    window->work += has_frames;
    return has_frames;
}

/* Peers. */

/* The window's packet counts, including the messages of its present peers. */
struct traffic window_traffic(const struct shfi_window *window);

/* Sets flags, and makes sure that the next poll looks at the peer. */
static inline void peer_add_pending(struct shfi_peer *peer, uint8_t engine_flags,
                                    uint8_t owner_flags)
{
    peer->engine_flags |= engine_flags;
    peer->owner_flags |= owner_flags;
    poller_heat(&peer->window->endpoint.poller, &peer->channel);
}

/* Counts a post or an operation, and returns how many came before it since the last poll. */
static inline unsigned peer_extend_streak(struct shfi_peer *peer)
{
    const unsigned polls = poller_polls(&peer->window->endpoint.poller);

    peer->streak = peer->streak_polls == polls ? peer->streak + 1 : 0;
    peer->streak_polls = polls;
    return peer->streak;
}

/* Notes an operation that the next flush must cover. A quiet one will have no reply of its own. */
static inline void peer_mark_unfenced(struct shfi_peer *peer, bool is_quiet)
{
    peer->window->unfenced_peers += !peer->unfenced;
    peer->unfenced = true;
    peer->was_quiet |= is_quiet;
}

/*
 * Undoes peer_mark_unfenced(). True if some operation needs a fence: it has not had its reply, or
 * will have none.
 */
static inline bool peer_clear_unfenced(struct shfi_peer *peer)
{
    const bool was_in_doubt =
        peer->unfenced && (peer->was_quiet || peer->source.completed != peer->source.submitted);

    peer->window->unfenced_peers -= peer->unfenced;
    peer->unfenced = peer->was_quiet = false;
    return was_in_doubt;
}

/* receive.c */

/* Tells the peer that we have finished with that many more of the messages that it lent. */
void peer_return_references(struct shfi_peer *peer, uint32_t count);

/* True if a poll would return an event for this peer. */
bool peer_has_events(struct shfi_peer *peer);

/* send.c */

/* Puts as much of the peer's posts into its FIFO as fits. */
void peer_advance_posts(struct shfi_peer *peer);

/*
 * For a peer on another host, after publishing: runs the hub, unless this send is part of a batch
 * and in_any_case is false.
 */
void peer_push_to_hub(struct shfi_peer *peer, enum fifo_role role, bool in_any_case);

/* rdma.c */

/* The rest of peer_submit(): issues the operation, unless earlier ones are still waiting. */
void peer_start_submitted(struct shfi_peer *peer, bool is_quiet);

/* Starts a one-sided operation. Returns 0, -EAGAIN or an error. */
static __rte_always_inline int peer_submit(struct shfi_peer *peer, struct rdma_op op)
{
    if (unlikely(peer_has_ended(peer)))
        return channel_failure(&peer->channel);
    if (unlikely(peer->engine_flags & ENGINE_FENCING || rdma_is_full(&peer->source)))
        return -EAGAIN;
    int error = rdma_submit(&peer->source, op);

    if (likely(!error))
        peer_start_submitted(peer, op.flags & SHFI_QUIET && op.kind != RDMA_PREFENCE);
    return error;
}

/* 0, or -EINVAL with a message. Neither this nor window_check_op() needs the lock. */
int window_check_atomic(shfi_op op, size_t bytes);

/* update.c */

/* Publishes the full run and opens another, for gups_write(). 0, -EAGAIN or the peer's failure. */
int peer_open_run(struct shfi_peer *peer);

/* 0 if an update can carry the operation; or -EINVAL with a message. */
int window_check_op(shfi_op op);

/* group.c */

/* Frees only its memory, for a window that is closing. */
void group_free(struct shfi_group *group);

/* collective.c */

/* Takes the steps that are possible in each busy group's collectives. */
void groups_advance(struct shfi_window *window);

/* Gives the SHFI_EVENT_COLLECTED that are owed, and returns how many. */
int groups_report(struct shfi_window *window, struct shfi_event *events, int most);
