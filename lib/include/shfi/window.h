/*
 * SoftHFI's lower level: windows, for programs that want control. <shfi.h> is simpler.
 *
 * A window is a process's endpoint on the fabric, with one queue of events. A peer is a reliable
 * connection from it to another window, much like an RC queue pair. A region is memory that peers
 * can read and write by its key, like a verbs memory region. A cookie is any 64-bit value, which an
 * operation's event gives back, like a wr_id.
 *
 * Only one thread at a time may use a window and all that belongs to it, and a forked child may not
 * use it at all. Calls return a negative errno on failure, and shfi_why() then gives the cause.
 * Only the calls that say so block. Once a peer has gone, every call on it gives the same error:
 *
 *   -EPIPE         it closed                    -ECONNREFUSED  there is no such window
 *   -ECONNRESET    it ended without closing     -EACCES        it belongs to another job
 *   -EHOSTUNREACH  its host does not answer     -EPROTO        it broke the protocol
 *   -EMSGSIZE      the path's MTU is too small  -ETIMEDOUT     it never replied to our connect
 *   -ENOBUFS       memory or descriptors ran out at either end
 */
#ifndef SHFI_WINDOW_H
#define SHFI_WINDOW_H

#include "shfi/group.h"

typedef struct shfi_window shfi_window;
typedef struct shfi_peer shfi_peer;

/*
 * A window's address. One from shfi_window_address() names only that opening of the window, and can
 * be sent to other processes. One from SHFI_ADDRESS() names whichever window has that number, now
 * or once it opens. `isr` is the host's number in the fabric file, or 0 on a host by itself.
 */
typedef uint64_t shfi_address;
#define SHFI_ADDRESS(isr, number) ((shfi_address)(isr) << 9 | (number))

/* Windows. */

/* A field that is zero or NULL gets its default. */
struct shfi_window_options {
    uint32_t job; /* only windows with the same job id can connect; 1 by default */
    int fixed;    /* if not 0, take `number`, from 0 to 511, rather than any free one */
    unsigned number;
    unsigned peers; /* about how many peers there will be; with many, each gets smaller FIFOs */

    /* The connect timeout: how long to retry a peer that is not open yet. 30 s by default. */
    unsigned patience_ms;

    int borrows; /* if not 0, read long messages in the sender's memory: see shfi_peer_post() */

    /* Each of these overrides the environment variable that is named beside it. */
    const char *fabric; /* SHFI_FABRIC */
    const char *dir;    /* SHFI_DIR */
    const char *config; /* SHFI_CONFIG, the fabric file */
    const char *host;   /* SHFI_HOST, this host's name in that file */
};

/*
 * For a library that uses windows under a PMIx launcher, such as mpirun. If the ranks are on
 * several hosts, this connects the hosts in one fabric, which every window that this process opens
 * afterwards uses. The first call is then collective. Returns the number of ranks, which is 1 with
 * no such launcher.
 */
SHFI_API int shfi_join_fabric(void);

/* Opens a window. `options` may be NULL. Fails with -EADDRINUSE if the number is taken. */
SHFI_API int shfi_window_open(const struct shfi_window_options *options, shfi_window **window);

/*
 * Frees the window with its peers, regions and groups. Blocks until every message that was accepted
 * for sending has reached its peer's host, and returns an error if some may not have. exit()
 * delivers those messages too. Posts, puts, gets and atomics that have not completed may be
 * dropped, so flush first.
 */
SHFI_API int shfi_window_close(shfi_window *window);

/* Returns the address of this opening of the window. */
SHFI_API shfi_address shfi_window_address(const shfi_window *window);

/* Copies the window's counters to *counters. */
SHFI_API void shfi_window_counters(shfi_window *window, struct shfi_counters *counters);

/* Peers. */

/*
 * Gets a counted reference to the peer at that address, which may be the window's own. The
 * connection is made in the background, and until it is, sends return -EAGAIN. A peer that has gone
 * never reconnects: open its address again to get a new one.
 */
SHFI_API int shfi_peer_open(shfi_window *window, shfi_address address, shfi_peer **peer);

/*
 * Releases a reference. Releasing the last one ends the connection. Messages that were accepted for
 * sending are still delivered, but unread messages from the peer are dropped. Posts, puts, gets and
 * atomics that have not completed may be dropped too. No later flush covers those operations, or
 * the updates that were sent to this peer, so flush first.
 *
 * A connection that a group uses stays open, unless such operations have not completed. In that
 * case it ends, and the group may fail.
 */
SHFI_API void shfi_peer_close(shfi_peer *peer);

/* Returns the address of the peer's window. */
SHFI_API shfi_address shfi_peer_address(const shfi_peer *peer);

/* Returns where the program may keep a pointer of its own for this peer. It starts as NULL. */
SHFI_API void **shfi_peer_context(shfi_peer *peer);

/*
 * Sending. Messages to one peer arrive once, in order and intact. A message is "accepted" when the
 * call that sends it succeeds. After -EAGAIN, or a burst that was cut short, SHFI_EVENT_WRITABLE
 * says when to try again.
 */

enum {
    SHFI_SHORT_MAX = 2024 /* the longest message, except for a post; more gives -EMSGSIZE */
};

struct shfi_message {
    const void *data;
    uint32_t length;
    uint32_t tag; /* any value; the receiver gets it */
};

/*
 * Copies and sends one message, which the peer can see at once. There is one exception: a message
 * that closely follows another to a peer on another host waits to share a frame, until the next
 * poll or for 2 ms at most.
 */
SHFI_API int shfi_peer_send(shfi_peer *peer, uint32_t tag, const void *data, size_t length);

/*
 * Copies and sends as many of the messages as fit, which is several times faster than sending each
 * by itself. Returns how many were accepted, or an error if none was.
 */
SHFI_API int shfi_peer_send_burst(shfi_peer *peer, const struct shfi_message *messages, int count);

/*
 * These send without a copy. Reserve one or more messages, write each at its *room (aligned to 8
 * bytes), and then commit them all. Make no other call on the window meanwhile. If a reserve
 * returns -EAGAIN, commit before waiting for room.
 */
SHFI_API int shfi_peer_reserve(shfi_peer *peer, uint32_t tag, size_t length, void **room);
SHFI_API int shfi_peer_commit(shfi_peer *peer);

/*
 * Queues a message of any length, and never returns -EAGAIN. The message is sent even while the
 * program computes. It has been accepted when SHFI_EVENT_SENT returns the cookie, and until then
 * `data` must not change.
 *
 * A message longer than SHFI_SHORT_MAX is not copied at all if it is aligned to 8 bytes in a
 * readable region from shfi_region_alloc(), and the peer is on this host and has set `borrows`. The
 * peer then gets it in one event, and the post completes when the peer calls shfi_peer_give_back()
 * or polls again. If you close the peer or the window before then, the peer may still be reading:
 * you may free that memory, but must not change it.
 */
SHFI_API int shfi_peer_post(shfi_peer *peer, uint32_t tag, const void *data, size_t length,
                            uint64_t cookie);

/* Receiving. */

enum shfi_event_kind {
    SHFI_EVENT_MESSAGE, /* a message, or the next piece of one that is longer than SHFI_SHORT_MAX */
    SHFI_EVENT_SENT,    /* a post has completed, or a put's source buffer may be reused */
    SHFI_EVENT_DONE,    /* a put, get or atomic has been applied, or has failed */
    SHFI_EVENT_WRITTEN, /* a peer's put or atomic with SHFI_TELL_TARGET has changed `data` */
    SHFI_EVENT_READ,    /* a peer's get with SHFI_TELL_TARGET has read `data` */
    SHFI_EVENT_FENCED,  /* a fence has completed */
    SHFI_EVENT_WRITABLE, /* a send that was refused is worth trying again */
    SHFI_EVENT_GONE,     /* the peer has gone; this comes after all that it sent */
    SHFI_EVENT_COLLECTED /* a collective has finished; it has no peer */
};

struct shfi_event {
    /*
     * If the program never opened this peer, it is valid until the poll after its SHFI_EVENT_GONE.
     */
    shfi_peer *peer;
    uint16_t kind;  /* an enum shfi_event_kind */
    int16_t status; /* 0, or a negative errno */
    uint32_t tag;   /* a message's tag */

    /*
     * For a message, `data` is its bytes [offset, offset + length) of `total`. They are aligned to
     * 8 bytes, and are valid until the next poll.
     *
     * For SHFI_EVENT_WRITTEN and SHFI_EVENT_READ, `offset` is the key that the peer used. If that
     * region has since been deregistered, the status is -EFAULT and `data` is NULL.
     */
    const void *data;
    size_t length;
    uint64_t offset;
    union {
        uint64_t total;
        uint64_t cookie;
    };
};

/*
 * Makes progress, writes up to `most` events and returns how many. If there are none, it blocks for
 * up to timeout_ms (-1: for ever): it spins, then yields, and then sleeps. It returns 0 if the time
 * runs out.
 */
SHFI_API int shfi_window_poll(shfi_window *window, struct shfi_event *events, int most,
                              int timeout_ms);

/*
 * Says that the program has finished with the oldest message that it has borrowed from this peer,
 * so that the sender's post can complete before the next poll. A borrowed message is one that is
 * longer than SHFI_SHORT_MAX and came in a single event: see shfi_peer_post().
 */
SHFI_API void shfi_peer_give_back(shfi_peer *peer);

/*
 * These are for sleeping in an event loop of your own. Call shfi_window_poll() until it returns 0,
 * and then shfi_window_arm(). If that returns -EAGAIN, poll again. If not, wait for the descriptor
 * to be readable. Never read or close the descriptor.
 */
SHFI_API int shfi_window_descriptor(const shfi_window *window);
SHFI_API int shfi_window_arm(shfi_window *window);

/*
 * Sets a function for a flush or a collective to call over and over while it waits, in place of
 * sleeping. `busy` may use the window. NULL removes it.
 */
SHFI_API void shfi_window_on_wait(shfi_window *window, void (*busy)(void *context), void *context);

/* Regions. */

/*
 * The address by which peers reach a region's first byte. Add an offset in bytes to reach the
 * others. It does the work of both a remote address and an rkey in verbs.
 */
typedef uint64_t shfi_key;

enum shfi_rights {
    SHFI_ALLOW_READ = 1,
    SHFI_ALLOW_WRITE = 2,
    SHFI_ALLOW_ATOMIC = 4, /* atomics and updates; the memory must be aligned to 8 bytes */
    SHFI_ALLOW_ALL = 7
};

/*
 * Makes the program's own memory a region, and sets *key. `rights` is a mask of enum shfi_rights. A
 * window can have up to 4096 regions, of less than 1 TiB each. The program still owns the memory.
 */
SHFI_API int shfi_region_register(shfi_window *window, void *base, size_t bytes, unsigned rights,
                                  shfi_key *key);

/*
 * Allocates zeroed memory as a region, on this thread's NUMA node and on hugepages where that is
 * possible. If `rights` allow reading, peers on this host map the region, and each of their puts
 * and gets is one copy that they make themselves. A forked child does not inherit the memory.
 */
SHFI_API int shfi_region_alloc(shfi_window *window, size_t bytes, unsigned rights, void **base,
                               shfi_key *key);

/*
 * Removes a region. Once this returns, the key is refused and nothing touches the memory. Memory
 * from shfi_region_alloc() is freed.
 */
SHFI_API int shfi_region_deregister(shfi_window *window, shfi_key key);

/*
 * One-sided operations. They need nothing of the peer's program, which may be computing, or have
 * messages that it has not read. The operations to one peer take effect once each, in the order of
 * their calls.
 *
 * Each call returns at once. It returns -EAGAIN during a fence, or if 256 operations are incomplete
 * or have events that were not yet polled. SHFI_EVENT_DONE later gives the cookie and a status.
 * Until that event, do not change a put's source, or use the buffer of a get or of an atomic's old
 * value. An operation that is refused changes nothing:
 *
 *   -EFAULT   no region has that key                -EPERM    its rights do not allow it
 *   -ERANGE   it goes past the region's end         -EINVAL   the word is not aligned to its size
 *
 * A status of -ENOMEM means that the operation took effect, but that the target had no memory for
 * the event that SHFI_TELL_TARGET asked for.
 */

enum shfi_flags {
    /* Give no SHFI_EVENT_DONE. The next fence or flush reports the completion, or the failure. */
    SHFI_QUIET = 1,

    /* Also give SHFI_EVENT_SENT, which for a put comes as soon as its source may be reused. */
    SHFI_TELL_SENT = 2,

    /*
     * Give the peer SHFI_EVENT_WRITTEN or SHFI_EVENT_READ, with the cookie. If the peer has 1024
     * such events unread, the operation may be delayed.
     */
    SHFI_TELL_TARGET = 4
};

/*
 * An RDMA write to the peer's region, and an RDMA read from it, of any length and alignment.
 * `flags` is a mask of enum shfi_flags.
 */
SHFI_API int shfi_peer_put(shfi_peer *peer, shfi_key to, const void *from, size_t length,
                           unsigned flags, uint64_t cookie);
SHFI_API int shfi_peer_get(shfi_peer *peer, shfi_key from, void *to, size_t length, unsigned flags,
                           uint64_t cookie);

/*
 * An atomic operation on a peer's word. The word is an unsigned integer, and the operands are
 * truncated to its size.
 */
struct shfi_atomic {
    shfi_key word;
    unsigned bytes; /* 1, 2, 4 or 8 */
    shfi_op op;
    uint64_t value;
    uint64_t compare; /* only for SHFI_SWAP_IF_EQUAL and SHFI_SWAP_IF_UNEQUAL */
    uint64_t *old;    /* gets what the word held; or NULL */
};

/*
 * Starts an atomic operation. The atomics and updates that reach one window are atomic with each
 * other, but not with puts.
 */
SHFI_API int shfi_peer_atomic(shfi_peer *peer, const struct shfi_atomic *atomic, unsigned flags,
                              uint64_t cookie);

/*
 * Asks for an SHFI_EVENT_SENT with this cookie, once the source buffer of every earlier put to the
 * peer may be reused.
 */
SHFI_API int shfi_peer_prefence(shfi_peer *peer, uint64_t cookie);

struct shfi_word_update {
    shfi_key word; /* a key plus a multiple of 8 */
    uint64_t value;
};

/*
 * Sends updates, as in the GUPS (RandomAccess) benchmark. They are like atomics with SHFI_QUIET on
 * 8-byte words, but several times faster. Returns how many were accepted, or an error if none was.
 * It also returns -EAGAIN while an earlier put or get is still being sent.
 */
SHFI_API int shfi_peer_update(shfi_peer *peer, shfi_op op, const struct shfi_word_update *updates,
                              int count);

/*
 * Holds back later messages and operations to the peer until all earlier operations have been
 * applied. SHFI_EVENT_FENCED then returns the cookie. If an update or an operation with SHFI_QUIET
 * was refused since the last fence, the event has its status. Returns -EAGAIN while another fence
 * is under way.
 */
SHFI_API int shfi_peer_fence(shfi_peer *peer, uint64_t cookie);

/*
 * Blocks until every peer has applied all the operations so far. Returns 0, or the status of a
 * refused operation as a fence does.
 */
SHFI_API int shfi_window_flush(shfi_window *window);

/* Groups. */

enum {
    SHFI_GROUP_IDS = 64
};

/*
 * Opens a group of windows, for the collectives in <shfi/group.h>. It does not block. Every member
 * must use the same id, below SHFI_GROUP_IDS, and the same list, which includes itself. Members
 * whose lists differ get -EINVAL if they exchange packets, but may wait for ever if they do not. A
 * window can use an id for only one group at a time.
 */
SHFI_API int shfi_group_open(shfi_window *window, unsigned id, const shfi_address *members,
                             size_t count, shfi_group **group);

#endif
