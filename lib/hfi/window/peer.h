/*
 * A peer: a window's end of its channel to one other window, and all that is under way on it.
 *
 * Its `state` follows the connection, and only ever moves to the right:
 *
 *              accepted       the socket      the engine has had         the program has had
 *                             closes          its last request           SHFI_EVENT_GONE
 *   CONNECTING --------> OPEN --------> ENDED -----------------> DRAINED ----------------> GONE
 *        |                                ^
 *        +--------------------------------+
 *               refused, or timed out
 *
 * Its `use` follows the program:
 *
 *            shfi_peer_close(), while groups              those have finished
 *            still await the peer's FINs                  with the channel
 *   IN_USE ---------------------------------> LINGERING -----------------------> CLOSED
 *      |   <---------------------------------                                      ^
 *      |             opened again                                                  |
 *      +---------------------------------------------------------------------------+
 *                  shfi_peer_close() of the last reference; this disconnects
 *
 * While a group still holds the peer, the program's last close leaves it IN_USE. But if operations
 * on the program's memory are unfinished, that close disconnects at once, whatever groups there
 * are.
 *
 * A peer is freed once it is DRAINED or GONE and nobody can name it: see window_reap_peers().
 */
#pragma once

#include <errno.h>

#include "core/fifo/record.h"
#include "hfi/cau/edge.h"
#include "hfi/gups/gups.h"
#include "hfi/rdma/source.h"
#include "hfi/rdma/target.h"

enum peer_state : uint8_t {
    PEER_OPEN, /* 0, as is PEER_IN_USE, so that the fast paths can test several fields at once */
    PEER_CONNECTING,
    PEER_ENDED,   /* nothing more can be sent, but its FIFOs may still hold packets */
    PEER_DRAINED, /* every operation has completed or failed; messages may be unread */
    PEER_GONE,
};

enum peer_use : uint8_t {
    PEER_IN_USE,
    PEER_LINGERING, /* the program gets no more events for it */
    PEER_CLOSED,
};

/* Work for the engine, which does it in the owner's polls or on the progress thread. */
enum : uint8_t {
    ENGINE_UNPUBLISHED = 1 << 0,    /* updates or requests are written, but not published */
    ENGINE_ISSUING = 1 << 1,        /* one-sided operations are not wholly issued */
    ENGINE_POSTING = 1 << 2,        /* posts are not wholly in the FIFO */
    ENGINE_FENCING = 1 << 3,        /* a fence has no reply yet */
    ENGINE_FENCE_UNSENT = 1 << 4,   /* and it is not even in the FIFO */
    ENGINE_GROUP_FINS = 1 << 5,     /* groups have ended, and the peer is still to be told */
    ENGINE_STALE_MAPPINGS = 1 << 6, /* regions that it has withdrawn are still mapped */
};

/* Work for the owner's next poll for events. The progress thread leaves it alone. */
enum : uint8_t {
    OWNER_POSTS = 1 << 0,    /* SHFI_EVENT_SENT is owed, now or later */
    OWNER_FENCED = 1 << 1,   /* SHFI_EVENT_FENCED is owed */
    OWNER_BLOCKED = 1 << 2,  /* SHFI_EVENT_WRITABLE is owed, once there is room */
    OWNER_REPORTS = 1 << 3,  /* events are owed about one-sided operations, ours or the peer's */
    OWNER_BORROWED = 1 << 4, /* the last poll gave out messages that are in the peer's memory */
    OWNER_QUEUED = 1 << 5, /* its messages wait for those of an earlier channel from that window */
};

/* A message from shfi_peer_post(), until the program has had its SHFI_EVENT_SENT. */
struct post {
    const uint8_t *data;
    size_t length;
    size_t sent; /* bytes that are in the FIFO */
    uint64_t cookie;
    uint32_t tag;
    bool done;          /* all of it is, or a reference to it */
    bool by_reference;  /* it is lent: the peer reads it in place */
    uint32_t reference; /* it is then complete once the peer has read this many */
    STAILQ_ENTRY(post) entry;
};

STAILQ_HEAD(posts, post);

struct shfi_peer {
    struct channel channel; /* first, so that a window's channel is its peer */
    struct shfi_window *window;
    enum peer_state state;
    enum peer_use use;
    uint8_t engine_flags;
    uint8_t owner_flags;

    /* What keeps it from being freed. */
    unsigned opens;       /* by the program, and not yet closed */
    unsigned group_holds; /* by groups */
    bool is_known;        /* the program has seen it in an event that is not a message */
    void *context;        /* the program's */

    /* Messages. */
    struct record_writer writer;
    struct record_reader reader;
    struct posts posts;
    struct post *unsent;       /* the first of them that is not done */
    size_t unsent_bytes;       /* the lengths of that one and the rest */
    uint32_t references_sent;  /* messages that we have lent to the peer */
    uint32_t references_taken; /* messages that it has lent, and a poll has given to the program */
    uint32_t references_returned; /* those of them that the program has finished with */
    unsigned blocked_fifos;       /* a bit for each role whose FIFO has refused the program */

    /* Updates, one-sided operations and fences. */
    struct gups_writer gups;
    struct rdma_wire wire;
    struct rdma_source source;
    struct rdma_target target;
    bool unfenced;       /* we have sent operations since our last fence */
    bool was_quiet;      /* and some of them will have no reply */
    bool fence_is_users; /* from shfi_peer_fence(), rather than from a flush */
    bool flush_waits;    /* a flush is waiting for the user's fence too */
    int fence_status;
    uint64_t fence_cookie;

    /* Batching. */
    uint32_t pushed_at[CHANNEL_FIFOS]; /* the FIFO's head when a send last ran the hub */
    uint64_t pushed_when;              /* when the last lone send had left */
    unsigned pushed_polls;             /* the window's count of polls at that time */
    bool is_batching;                  /* other sends have followed it closely */
    unsigned streak;                   /* operations since the poll that has the number below */
    unsigned streak_polls;

    /* Collectives have their own source and target, so the program's fences do not touch them. */
    struct rdma_source cau_source;
    struct rdma_target cau_target;
    struct cau_neighbour cau;
};

static inline bool peer_has_ended(const struct shfi_peer *peer)
{
    return peer->state >= PEER_ENDED;
}

/* True if it is open, and has none of those engine flags. */
static inline bool peer_is_open_without(const struct shfi_peer *peer, uint8_t engine_flags)
{
    return !(peer->state | (peer->engine_flags & engine_flags));
}

/* Nothing may pass a fence, and each FIFO keeps its order. */
static inline bool peer_takes_messages(const struct shfi_peer *peer)
{
    return peer_is_open_without(peer, ENGINE_FENCING | ENGINE_POSTING);
}

static inline bool peer_takes_updates(const struct shfi_peer *peer)
{
    return peer_is_open_without(peer, ENGINE_FENCING | ENGINE_ISSUING);
}

/*
 * Each is false in the common case: the peer is open and in use, and has none of the engine's
 * flags, or none of the owner's. The engine, or a poll for events, then has only its FIFOs to look
 * at.
 */
static inline bool peer_needs_engine(const struct shfi_peer *peer)
{
    return (unsigned)peer->state | (unsigned)peer->use | peer->engine_flags;
}

static inline bool peer_needs_owner(const struct shfi_peer *peer)
{
    return (unsigned)peer->state | (unsigned)peer->use | peer->owner_flags;
}

/* Makes all that is written in the FIFO of requests visible to the peer. */
static inline void peer_publish_requests(struct shfi_peer *peer)
{
    rdma_end_run(&peer->wire);
    channel_publish(&peer->channel, FIFO_REQUESTS);
    peer->engine_flags &= ~ENGINE_UNPUBLISHED;
}

/* All below are in peer.c, and need the window's lock. */

extern const struct endpoint_ops peer_endpoint_ops;

/* Finds the peer at that address, or starts to connect to it. It counts no reference. */
int peer_open(struct shfi_window *window, uint64_t address, bool even_if_ended,
              struct shfi_peer **result);

/* True once no group needs the channel to tell the peer that it has ended. */
bool peer_is_clear_of_groups(const struct shfi_peer *peer);

/* Makes it CLOSED, and drops whatever is under way that has not been sent. */
void peer_disconnect(struct shfi_peer *peer);

/* Frees the peer and its channel. */
void peer_free(struct shfi_peer *peer);

/*
 * Frees peers that have ended, and that neither the program nor a group holds. At the start of a
 * poll (at_poll), those are the ones that have had their last event: the program may use an event's
 * peer until then. At any other time, they are only those that the program has never been told of.
 */
void window_reap_peers(struct shfi_window *window, bool at_poll);

/* True while an earlier channel from the same window has messages to be read. */
bool peer_has_predecessor(const struct shfi_peer *peer);

/* Why that FIFO takes nothing now: the peer's failure, or -EAGAIN with SHFI_EVENT_WRITABLE owed. */
[[gnu::cold]] int peer_refuse(struct shfi_peer *peer, enum fifo_role role);

/* Leaves the message for a status that has an rdma_reason(), and returns that status. */
[[gnu::cold]] int peer_explain_refusal(uint64_t address, int status);
