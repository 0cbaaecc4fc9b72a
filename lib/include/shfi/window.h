/*
 * SoftHFI's lower level: windows, for programs that want control. <shfi.h> is simpler.
 *
 * One thread at a time may use a window and all that belongs to it; a forked child may not. Calls
 * return a negative errno on failure, and shfi_why() then gives the cause. Only those that say so
 * block. A peer that has gone gives the same error from every call:
 *
 *   -EPIPE         it closed                    -ECONNREFUSED  there is no such window
 *   -ECONNRESET    it ended without closing     -EACCES        it belongs to another job
 *   -EHOSTUNREACH  its host does not answer     -EPROTO        it broke the protocol
 *   -EMSGSIZE      the path's MTU is too small  -ETIMEDOUT     it never answered our call
 *   -ENOBUFS       memory or descriptors ran out at either end
 */
#ifndef SHFI_WINDOW_H
#define SHFI_WINDOW_H

#include "shfi/group.h"

typedef struct shfi_window shfi_window;
typedef struct shfi_peer shfi_peer;

/*
 * shfi_window_address() names one opening of a window, and can be sent to other processes.
 * SHFI_ADDRESS() names whichever window has that number, now or once it opens.
 */
typedef uint64_t shfi_address;
#define SHFI_ADDRESS(isr, number) ((shfi_address)(isr) << 9 | (number))

/* Windows. */

/* Zero or NULL gives each default. */
struct shfi_window_options {
    uint32_t job; /* only windows with the same job id can meet; 1 by default */
    int fixed;    /* take `number`, from 0 to 511, rather than any that is free */
    unsigned number;
    unsigned peers;       /* about how many there will be; FIFOs are smaller when there are many */
    unsigned patience_ms; /* how long to keep calling a window that is not open yet; 30 s */
    int borrows; /* take long messages in place, in a sender's memory: see shfi_peer_post() */
    const char *fabric; /* SHFI_FABRIC */
    const char *dir;    /* SHFI_DIR */
    const char *config; /* SHFI_CONFIG, the fabric file */
    const char *host;   /* SHFI_HOST, this host's name in that file */
};

/*
 * For a library that uses windows under a PMIx launcher. If the ranks are on several hosts, it
 * joins them in one fabric, for every window that this process opens afterwards. Its first call is
 * then collective. Returns the number of ranks, which is 1 with no such launcher.
 */
SHFI_API int shfi_join_fabric(void);

/* `options` may be NULL. Fails with -EADDRINUSE if the number is taken. */
SHFI_API int shfi_window_open(const struct shfi_window_options *options, shfi_window **window);

/*
 * Frees the window with its peers, regions and groups. Blocks until all that was accepted has
 * reached its peer's host, and returns an error if some may not have. exit() delivers it too.
 * Posts, puts, gets and atomics that have not completed may be dropped: flush first.
 */
SHFI_API int shfi_window_close(shfi_window *window);

SHFI_API shfi_address shfi_window_address(const shfi_window *window);
SHFI_API void shfi_window_counters(shfi_window *window, struct shfi_counters *counters);

/* Peers. */

/*
 * A reference to the peer at that address, which may be the window's own. It connects in the
 * background; until it has, sends return -EAGAIN. A peer that has gone stays so: open it again.
 */
SHFI_API int shfi_peer_open(shfi_window *window, shfi_address address, shfi_peer **peer);

/*
 * Gives back a reference. The last one ends the connection: what was accepted is still delivered,
 * but messages from the peer that were not read are dropped, and so may be posts, puts, gets and
 * atomics that have not completed. No later flush covers them or its updates, so flush first.
 *
 * A connection that a group uses stays open, unless such calls have not completed: then it ends,
 * and the group may fail.
 */
SHFI_API void shfi_peer_close(shfi_peer *peer);

SHFI_API shfi_address shfi_peer_address(const shfi_peer *peer);

/* A pointer of the program's own, which starts as NULL. */
SHFI_API void **shfi_peer_context(shfi_peer *peer);

/*
 * Sending. Messages to one peer arrive once, in order and intact. A message is accepted when its
 * call succeeds. After -EAGAIN, or a burst that was cut short, SHFI_EVENT_WRITABLE says when to try
 * again.
 */

enum {
    SHFI_SHORT_MAX = 2024 /* bytes, for all but shfi_peer_post(); more gives -EMSGSIZE */
};

struct shfi_message {
    const void *data;
    uint32_t length;
    uint32_t tag; /* any value; the receiver gets it */
};

/*
 * Immediate send: copies one message, which the peer can see at once. Only those that closely
 * follow another to a peer on another host wait to share a frame: until the next poll, or for 2 ms
 * at most.
 */
SHFI_API int shfi_peer_send(shfi_peer *peer, uint32_t tag, const void *data, size_t length);

/* Copies as many as fit, which is several times faster. Returns how many, or an error if none. */
SHFI_API int shfi_peer_send_burst(shfi_peer *peer, const struct shfi_message *messages, int count);

/*
 * Sends in place: reserve one or more messages, write them at *room (aligned to 8), and commit.
 * Make no other call on the window meanwhile, and commit before waiting for room.
 */
SHFI_API int shfi_peer_reserve(shfi_peer *peer, uint32_t tag, size_t length, void **room);
SHFI_API int shfi_peer_commit(shfi_peer *peer);

/*
 * Queues a message of any length, and never returns -EAGAIN. It moves even while the program
 * computes, and is accepted when SHFI_EVENT_SENT returns the cookie. Until then, leave `data` as it
 * is.
 *
 * A long one is not copied at all if it is aligned to 8 in readable memory from
 * shfi_region_alloc(), and the peer is on this host and `borrows`. The peer then gets it in one
 * event, and it completes when the peer calls shfi_peer_give_back() or polls again. If you close
 * the peer or the window before then, it may still be reading: free that memory, but do not change
 * it.
 */
SHFI_API int shfi_peer_post(shfi_peer *peer, uint32_t tag, const void *data, size_t length,
                            uint64_t cookie);

/* Receiving. */

enum shfi_event_kind {
    SHFI_EVENT_MESSAGE, /* a message, or the next piece of one that is longer than SHFI_SHORT_MAX */
    SHFI_EVENT_SENT,    /* a post has completed, or a put's memory is the program's again */
    SHFI_EVENT_DONE,    /* a put, get or atomic has been applied, or has failed */
    SHFI_EVENT_WRITTEN, /* the peer's put or atomic with SHFI_TELL_TARGET has been applied to `data`
                         */
    SHFI_EVENT_READ,    /* the same for its get */
    SHFI_EVENT_FENCED,  /* a fence has completed */
    SHFI_EVENT_WRITABLE, /* a send that was refused is worth trying again */
    SHFI_EVENT_GONE,     /* the peer's last event, after all that it sent */
    SHFI_EVENT_COLLECTED /* a collective has finished; it has no peer */
};

struct shfi_event {
    /* For a peer that the program never opened, good until the poll after its SHFI_EVENT_GONE. */
    shfi_peer *peer;
    uint16_t kind;
    int16_t status; /* 0, or a negative errno */
    uint32_t tag;

    /*
     * A message's bytes [offset, offset + length) of `total`, in place and aligned to 8, until the
     * next poll. For SHFI_EVENT_WRITTEN and SHFI_EVENT_READ, `offset` is the key that the peer
     * used; if that region has since been deregistered, the status is -EFAULT and `data` is NULL.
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
 * Makes progress, and returns up to `most` events. If there are none it blocks for up to timeout_ms
 * (-1: for ever), spinning, then yielding, then asleep; 0 means that the time ran out.
 */
SHFI_API int shfi_window_poll(shfi_window *window, struct shfi_event *events, int most,
                              int timeout_ms);

/* Has finished with the oldest of the peer's messages that are longer than SHFI_SHORT_MAX in one
 * event. */
SHFI_API void shfi_peer_give_back(shfi_peer *peer);

/*
 * To sleep in an event loop of your own: poll until that returns 0, call shfi_window_arm(), and
 * unless it returns -EAGAIN wait for the descriptor to be readable. Never read it or close it.
 */
SHFI_API int shfi_window_descriptor(const shfi_window *window);
SHFI_API int shfi_window_arm(shfi_window *window);

/* A flush or a collective that has to wait then keeps calling `busy`, and never sleeps. That may
 * use the window. */
SHFI_API void shfi_window_on_wait(shfi_window *window, void (*busy)(void *context), void *context);

/* Regions. */

/* The address of a region's first byte, as its window's peers use it: add an offset in bytes. */
typedef uint64_t shfi_key;

enum shfi_rights {
    SHFI_ALLOW_READ = 1,
    SHFI_ALLOW_WRITE = 2,
    SHFI_ALLOW_ATOMIC = 4, /* and updates; the memory must be aligned to 8 */
    SHFI_ALLOW_ALL = 7
};

/* Up to 4096 regions of less than 1 TiB each. The memory stays the program's. */
SHFI_API int shfi_region_register(shfi_window *window, void *base, size_t bytes, unsigned rights,
                                  shfi_key *key);

/*
 * A region of new, zeroed memory, on this thread's NUMA node and on hugepages where that is
 * possible. If it may be read, peers on this host map it, and their puts and gets are one copy that
 * they make themselves. A forked child does not inherit it.
 */
SHFI_API int shfi_region_alloc(shfi_window *window, size_t bytes, unsigned rights, void **base,
                               shfi_key *key);

/* Once this returns, the key is refused and nothing touches the memory. What was allocated is
 * freed. */
SHFI_API int shfi_region_deregister(shfi_window *window, shfi_key key);

/*
 * One-sided operations. They need nothing of the peer's program: it may be computing, or have
 * messages that it has not read. Those to one peer take effect once each, in the order of their
 * calls.
 *
 * Each call returns at once, or with -EAGAIN if 256 are incomplete or unreported, or during a
 * fence. SHFI_EVENT_DONE then gives the cookie and a status. An operation that is refused changes
 * nothing:
 *
 *   -EFAULT   no region has that key                -EPERM    its rights do not allow it
 *   -ERANGE   it goes past the region's end         -EINVAL   the word is not aligned to its size
 *
 * With -ENOMEM it took effect, but the target had no memory for the event of SHFI_TELL_TARGET.
 *
 * Until then, leave a put's memory as it is, and do not use that of a get or of an old value.
 */

enum shfi_flags {
    SHFI_QUIET = 1, /* no SHFI_EVENT_DONE: the next fence or flush stands for it */
    SHFI_TELL_SENT =
        2, /* SHFI_EVENT_SENT too, which for a put comes as soon as its memory is free */
    SHFI_TELL_TARGET =
        4 /* the peer gets an event with the cookie; if it has 1024 unread, this may wait */
};

/* Any length and alignment. */
SHFI_API int shfi_peer_put(shfi_peer *peer, shfi_key to, const void *from, size_t length,
                           unsigned flags, uint64_t cookie);
SHFI_API int shfi_peer_get(shfi_peer *peer, shfi_key from, void *to, size_t length, unsigned flags,
                           uint64_t cookie);

/* The word is an unsigned integer, and the operands are cut to its size. */
struct shfi_atomic {
    shfi_key word;
    unsigned bytes; /* 1, 2, 4 or 8 */
    shfi_op op;
    uint64_t value;
    uint64_t compare;
    uint64_t *old; /* gets what the word held; or NULL */
};

/* Atomics and updates through one window are atomic with each other, but not with puts. */
SHFI_API int shfi_peer_atomic(shfi_peer *peer, const struct shfi_atomic *atomic, unsigned flags,
                              uint64_t cookie);

/* SHFI_EVENT_SENT returns the cookie once the memory of every earlier put to the peer is free. */
SHFI_API int shfi_peer_prefence(shfi_peer *peer, uint64_t cookie);

struct shfi_word_update {
    shfi_key word; /* a key plus a multiple of 8 */
    uint64_t value;
};

/*
 * GUPS updates: quiet atomics on 8-byte words, several times faster. Returns how many were
 * accepted, or an error if none was. -EAGAIN also while an earlier put or get is still leaving.
 */
SHFI_API int shfi_peer_update(shfi_peer *peer, shfi_op op, const struct shfi_word_update *updates,
                              int count);

/*
 * Holds back later messages and operations to the peer until all earlier operations have been
 * applied. SHFI_EVENT_FENCED then returns the cookie, with the status of an update or quiet
 * operation if any was refused since the last fence. Returns -EAGAIN while another fence is under
 * way.
 */
SHFI_API int shfi_peer_fence(shfi_peer *peer, uint64_t cookie);

/* Blocks until every peer has applied all operations so far, and returns a status as a fence does.
 */
SHFI_API int shfi_window_flush(shfi_window *window);

/* Groups. */

enum {
    SHFI_GROUP_IDS = 64
};

/*
 * Every member opens the group with the same id and the same list, which includes itself; members
 * whose lists differ get -EINVAL if they meet, but may wait for ever. It does not block. An id is
 * for one group at a time in each window. <shfi/group.h> has the collectives.
 */
SHFI_API int shfi_group_open(shfi_window *window, unsigned id, const shfi_address *members,
                             size_t count, shfi_group **group);

#endif
