/*
 * A window's insides. Its owner brackets all use of them with window_enter() and window_leave(),
 * and between those the stand-in may take its place.
 */
#pragma once

#include <errno.h>

#include "core/base/backoff.h"
#include "core/base/biased_lock.h"
#include "core/base/process.h"
#include "core/base/worker.h"
#include "core/channel/endpoint.h"
#include "core/fifo/record.h"
#include "hfi/cau/edge.h"
#include "hfi/gups/gups.h"
#include "hfi/rdma/source.h"
#include "hfi/rdma/target.h"
#include "net/context/context.h"

/* A peer's flags, in its channel's `duties`. */
enum {
    /* The engine's. */
    PEER_STAGED = 1 << 0,     /* has updates or requests that are not yet published */
    PEER_FENCE_OWED = 1 << 1, /* has a fence that is not yet in the FIFO */
    PEER_FENCING = 1 << 2,    /* has a fence with no reply yet */
    PEER_ENDED = 1 << 3,
    PEER_UNSENT = 1 << 7,     /* has posts that are not wholly in the FIFO */
    PEER_DRAINED = 1 << 4,    /* has ended, and the engine has had all that it sent */
    PEER_ISSUING = 1 << 12,   /* has one-sided operations that are not wholly issued */
    PEER_UNWANTED = 1 << 17,  /* is to be hung up on once it is clear of groups */
    PEER_FAREWELLS = 1 << 16, /* is owed some, by groups that have ended */

    /* The owner's. */
    PEER_OPENING = 1 << 5,
    PEER_POSTED = 1 << 6,   /* is owed SHFI_EVENT_SENT, now or later */
    PEER_FENCED = 1 << 8,   /* is owed SHFI_EVENT_FENCED */
    PEER_BLOCKED = 1 << 9,  /* is owed SHFI_EVENT_WRITABLE */
    PEER_QUEUED = 1 << 11,  /* its messages wait for those of an earlier channel from that window */
    PEER_CLOSED = 1 << 10,  /* by the program, which hears no more of it */
    PEER_REPORTS = 1 << 13, /* is owed events about one-sided operations, its own or ours */
    PEER_LENDS = 1 << 14,   /* the last poll gave out messages that are in its memory */
    PEER_STALE_MAPPINGS = 1 << 15,

    ENGINE_DUTIES = PEER_STAGED | PEER_ISSUING | PEER_FENCE_OWED | PEER_ENDED |
                    PEER_STALE_MAPPINGS | PEER_FAREWELLS | PEER_UNWANTED | PEER_UNSENT,
    PEER_HOLDS_ALL = PEER_OPENING | PEER_FENCING | PEER_ENDED,
    PEER_HOLDS_UPDATES = PEER_HOLDS_ALL | PEER_ISSUING,
    PEER_HOLDS_MESSAGES = PEER_HOLDS_ALL | PEER_UNSENT,
};

struct post {
    const uint8_t *data;
    size_t length;
    size_t sent;
    uint64_t cookie;
    uint32_t tag;
    bool done;
    bool by_reference;
    uint32_t reference; /* it is complete once the peer has read this many */
    STAILQ_ENTRY(post) entry;
};

STAILQ_HEAD(posts, post);

struct shfi_peer {
    struct channel channel; /* first, so that a window's channel is its peer */
    struct shfi_window *window;
    struct record_writer writer;
    struct record_reader reader;
    struct gups_writer gups;
    struct rdma_wire wire;
    struct rdma_source source;
    struct rdma_target target;
    struct posts posts;
    struct post *unsent; /* the first of them that is not done */
    size_t unsent_bytes; /* the lengths of that one and the rest */
    void *context;
    unsigned references; /* the program's */
    unsigned edges;      /* groups' references */
    bool is_known;       /* to the program, from an event that is not a message */
    bool reported_gone;

    bool unfenced;       /* we have sent operations since our last fence */
    bool was_quiet;      /* and some of them will have no reply */
    bool fence_is_users; /* rather than a flush's */
    bool flush_waits;    /* for the user's fence too */
    int fence_status;
    uint64_t fence_cookie;
    unsigned blocked_fifos;            /* a bit for each role */
    uint32_t pushed_at[CHANNEL_FIFOS]; /* the FIFO's head when a send last ran the hub */
    uint64_t pushed_when;              /* the last lone send had left by then */
    unsigned pushed_polls;             /* and the window had been polled so many times */
    bool is_batching;                  /* others have followed it closely */
    unsigned streak;                   /* of operations since the poll with this number */
    unsigned streak_polls;
    uint32_t references_sent;
    uint32_t references_taken;
    uint32_t references_returned;

    struct rdma_source cau_source;
    struct rdma_target cau_target;
    struct cau_neighbour cau;
};

/* A job, which must handle messages while its window waits for a collective. */
struct wait_hooks {
    bool in_handler;
    void (*step)(struct wait_hooks *hooks);
    int (*wait)(struct wait_hooks *hooks, int (*attempt)(void *),
                void *argument); /* as window_wait() */
};

struct shfi_window {
    struct biased_lock lock;
    uint8_t crowded;
    bool parked; /* the stand-in sleeps with no time limit */
    bool armed;  /* the program sleeps on `wakeup` */
    bool standing_in;
    unsigned blocked_calls; /* which take no events */
    bool borrows;
    bool has_dead;             /* some peers wait to be freed */
    atomic_bool ticked;        /* the stand-in has had a turn since the engine last sipped */
    atomic_bool handed_over;   /* the stand-in is to take over without waiting to see */
    _Atomic uint64_t flush_at; /* when the stand-in is to send what calls have left; or 0 */
    unsigned deferrals;
    unsigned work;           /* changes when the engine or the hub has done any */
    uint64_t busy_groups;    /* a bit for each that has a collective, or news of a neighbour */
    uint64_t telling_groups; /* or is owed events */
    unsigned next_turn;
    unsigned next_partial;
    struct shfi_peer *talker; /* the last that had a message for us */
    unsigned unfenced_peers;
    unsigned fencing_peers;
    int flush_status;
    uint64_t flush_culprit;
    int close_status;
    struct posts spare_posts;
    struct gups_target target;
    struct shfi_counters counters;
    struct traffic traffic; /* but for the messages of peers that are still here */

    struct connect_request conn; /* as we make them */
    uint64_t connect_timeout;
    size_t most_copied_bytes; /* of a post that could be lent */
    struct shfi_group *groups[CHANNEL_TREES];
    void (*busy)(void *context); /* or NULL */
    void *busy_context;
    struct wait_hooks *hooks; /* or NULL */
    int wakeup;
    unsigned polls_seen; /* by the stand-in */
    struct worker worker;
    struct exit_hook exit_hook;
    struct fabric_context fabric;
    struct endpoint endpoint;
    struct regions regions;
    uint8_t stage[PACKET_MAX_BYTES]; /* for messages to a distant core */
};

/* One wait, in a loop that tries, makes progress and calls window_idle(). Starts as zeros. */
struct waiter {
    struct backoff backoff;
    uint64_t deadline;    /* 0 for none */
    int longest_sleep_ms; /* 0 for no limit */
    bool slept_long;      /* a sleep lasted that long */
    unsigned work;
    unsigned wakings;
    bool armed;
};

/* False once timeout_ms (-1: for ever) have passed since the first call. */
static inline bool waiter_has_time(struct waiter *waiter, int timeout_ms)
{
    if (timeout_ms <= 0)
        return timeout_ms;
    if (!waiter->deadline)
        waiter->deadline = now_ns() + timeout_ms * MILLISECOND;
    return now_ns() < waiter->deadline;
}

/* window.c */

void window_resume(struct shfi_window *window) __attribute__((cold));

static inline void window_enter(struct shfi_window *window)
{
    if (biased_lock_enter(&window->lock))
        window_resume(window);
}

static inline void window_leave(struct shfi_window *window)
{
    biased_lock_leave(&window->lock);
}

/* Hangs up on every peer, and waits as shfi_window_close() does. */
int window_disconnect(struct shfi_window *window);

/* waiting.c */

worker_turn window_standin_turn;

/*
 * Says that a call could not send all that it accepted. Unless more such calls follow, the stand-in
 * sends the rest within 2 ms.
 */
void window_flush_soon(struct shfi_window *window);

/* The same for what a call holds back to send with the next, where each look at the clock counts.
 */
static inline void window_defer(struct shfi_window *window)
{
    if (unlikely(++window->deferrals % 32 == 0 ||
                 !atomic_load_explicit(&window->flush_at, memory_order_relaxed)))
        window_flush_soon(window);
}

/* From outside. Passes a little time: longer, the longer nothing has happened. */
void window_idle(struct shfi_window *window, struct waiter *waiter);

/* From outside. Runs the hub and the engine once. */
void window_progress(struct shfi_window *window);

/* From outside. Makes progress until attempt() returns anything but -EAGAIN. */
int window_wait(struct shfi_window *window, int (*attempt)(void *), void *argument);

/* engine.c */

void engine_run(struct shfi_window *window);

/* Serves a few requests of one peer, and leaves their updates in the pipeline. False if none came.
 */
bool engine_poll_partial(struct shfi_window *window, unsigned packets);

/* Gives a turn to the one-sided operations of a peer that is PEER_ISSUING. The caller publishes. */
void engine_issue(struct shfi_peer *peer);

/* Sends the updates that wait in the peer's open run, and any requests before them. */
void engine_publish_updates(struct shfi_peer *peer);

static inline void window_run_hub(struct shfi_window *window)
{
    if (window->fabric.hub)
        window->work += hub_poll(window->fabric.hub);
}

/* Like window_run_hub(), for a call that has sent something and may be the program's last for long.
 */
static inline void window_push_hub(struct shfi_window *window)
{
    bool has_backlog = false;

    if (window->fabric.hub)
        window->work += hub_push(window->fabric.hub, &has_backlog);
    if (has_backlog && !window->standing_in)
        window_flush_soon(window);
}

/* Waits a moment for frames, if the hub is ours. True if any came. */
static inline bool window_listen(struct shfi_window *window)
{
    bool heard = window->fabric.hub && hub_listen(window->fabric.hub);

    window->work += heard;
    return heard;
}

/* peer.c */

extern const struct endpoint_ops peer_endpoint_ops;

struct traffic window_traffic(const struct shfi_window *window);

int peer_open(struct shfi_window *window, uint64_t address, bool even_if_ended,
              struct shfi_peer **result);
bool peer_is_clear_of_groups(const struct shfi_peer *peer);
void peer_disconnect(struct shfi_peer *peer);
void peer_free(struct shfi_peer *peer);
void window_free_dead_peers(struct shfi_window *window);

/* Frees those that came, sent only requests and went, while the program was not polling. */
void window_free_strangers(struct shfi_window *window);

/* True while an earlier channel from the same window has messages to be read. */
bool peer_has_forerunner(const struct shfi_peer *peer);

/* Why that FIFO takes nothing now: the peer's failure, or -EAGAIN with SHFI_EVENT_WRITABLE owed. */
int peer_refuse(struct shfi_peer *peer, enum fifo_role role) __attribute__((cold));

/* Leaves the message for a status that has an rdma_reason(), and returns it. */
int peer_explain_refusal(uint64_t address, int status) __attribute__((cold));

static inline void peer_add_duty(struct shfi_peer *peer, unsigned duty)
{
    peer->channel.duties |= duty;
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

static inline void peer_mark_unfenced(struct shfi_peer *peer, bool is_quiet)
{
    peer->window->unfenced_peers += !peer->unfenced;
    peer->unfenced = true;
    peer->was_quiet |= is_quiet;
}

/* Returns whether any operation was in doubt: one that has had its own reply needs no fence. */
static inline bool peer_clear_unfenced(struct shfi_peer *peer)
{
    const bool was_in_doubt =
        peer->unfenced && (peer->was_quiet || peer->source.completed != peer->source.submitted);

    peer->window->unfenced_peers -= peer->unfenced;
    peer->unfenced = peer->was_quiet = false;
    return was_in_doubt;
}

/* receive.c */

/* Lets the peer have back the memory of that many more of the messages that it lent. */
void peer_return_references(struct shfi_peer *peer, uint32_t count);

/* From outside. One poll, which may take a moment longer if the caller would only poll again. */
int window_poll(struct shfi_window *window, struct shfi_event *into, int most, bool will_wait);

/* True if a poll would return an event for this peer. */
bool peer_has_events(struct shfi_peer *peer);

/* send.c */

/* From outside. shfi_peer_post(), which sets no alarm if the caller will poll until it completes.
 */
int peer_post(struct shfi_peer *peer, struct post post, bool will_poll);
void peer_advance_posts(struct shfi_peer *peer);

/* From outside. True if a post to a peer that has not gone is not wholly in its FIFO. */
bool window_has_unsent_posts(struct shfi_window *window);

/* For a relayed peer, after publishing. */
void peer_push_to_hub(struct shfi_peer *peer, enum fifo_role role, bool in_any_case);

/* rdma.c */

void peer_start_submitted(struct shfi_peer *peer, bool is_quiet);

/* 0, -EAGAIN or an error. */
static __rte_always_inline int peer_submit(struct shfi_peer *peer, struct rdma_op op)
{
    if (unlikely(peer->channel.duties & (PEER_FENCING | PEER_ENDED) || rdma_is_full(&peer->source)))
        return peer->channel.duties & PEER_ENDED ? channel_failure(&peer->channel) : -EAGAIN;
    int error = rdma_submit(&peer->source, op);

    if (likely(!error))
        peer_start_submitted(peer, op.flags & SHFI_QUIET && op.kind != RDMA_PREFENCE);
    return error;
}

int window_check_atomic(shfi_op op, size_t bytes);

/* update.c */

/* Publishes the full run and opens another, for gups_write(). 0, -EAGAIN or the peer's failure. */
int peer_open_run(struct shfi_peer *peer);
int window_check_op(shfi_op op);

/* A flush in two halves, from outside. The test returns -EAGAIN until it is done. */
void window_flush_start(struct shfi_window *window);
int window_flush_test(void *argument);

/* group.c */

/* Only its memory. */
void group_free(struct shfi_group *group);

/* collective.c */

void groups_advance(struct shfi_window *window);

/* Gives the SHFI_EVENT_COLLECTED that are owed, and returns how many. */
int groups_tell(struct shfi_window *window, struct shfi_event *events, int most);
