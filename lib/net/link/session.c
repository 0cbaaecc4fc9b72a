/*
 * A link's sessions: the handshake, the timeout, and dispatching the frames that arrive.
 *
 * The handshake has three steps, as TCP's does. Each frame carries a keyed hash that proves that
 * its sender has the fabric's key.
 *
 *   initiator                                responder
 *      | ---- hello: nonce A ------------------> |
 *      | <--- welcome: nonce B, naming A ------- |    the initiator begins the session
 *      | ---- welcome: nonce A, naming B ------> |    the responder begins the session
 *
 * A hub begins a session only on a welcome that names its own unused nonce, so replaying an old
 * handshake begins none. The session numbers, one for each direction, are derived from the nonces
 * and the key. Hellos may be broadcast, but session numbers never are.
 */
#include <sodium.h>

#include "net/link/internal.h"

enum {
    MOST_PORTS = 64,
    INTERVALS_PER_EXPLORATION = 16, /* retry intervals between the hellos of a stable link */
};

struct digest {
    uint64_t left;
    uint64_t right;
};

enum digest_purpose {
    FOR_HELLO = LINK_HELLO,
    FOR_WELCOME = LINK_WELCOME,
    FOR_SESSION,
};

/* Hashes both hubs' ids and nonces with the key. `purpose` keeps the hash's three uses apart. */
static struct digest keyed_digest(const struct link_host *host, enum digest_purpose purpose,
                                  uint32_t from, uint32_t to, uint64_t from_nonce,
                                  uint64_t to_nonce)
{
    uint64_t text[] = {htobe64(purpose), htobe64((uint64_t)from << 32 | to), htobe64(from_nonce),
                       htobe64(to_nonce)};
    struct digest result;

    crypto_generichash((uint8_t *)&result, sizeof result, (uint8_t *)text, sizeof text, host->key,
                       sizeof host->key);
    return result;
}

bool link_handshake_is_authentic(const struct link_host *host, const uint8_t *frame)
{
    const uint8_t *body = frame + WIRE_END_link;

    if (link_kind(frame) > LINK_WELCOME || link_length(frame) != WIRE_END_handshake)
        return false;
    struct digest proof =
        keyed_digest(host, link_kind(frame), hub_id(link_src_isr(frame), link_src_hub(frame)),
                     host->id, handshake_nonce(body), link_session(frame));

    return crypto_verify_16((uint8_t *)&proof, body + sizeof(uint64_t)) == 0;
}

/* Sends a hello or a welcome. `ours` and `theirs` are the nonces; a hello has 0 for `theirs`. */
static void send_handshake(struct link *link, enum link_kind kind, const struct path *path,
                           uint64_t ours, uint64_t theirs)
{
    struct digest proof =
        keyed_digest(link->host, (enum digest_purpose)kind, link->host->id, link->id, ours, theirs);
    uint64_t body[] = {bits_handshake_nonce(ours), proof.left, proof.right};

    frame_transmit_once(link, (struct frame_params){.kind = kind, .path = path, .session = theirs},
                        body, sizeof body, 0);
}

/* Beginning and ending. */

void link_init(struct link *link, struct link_host *host, uint32_t id, enum route route,
               uint32_t via)
{
    *link = (struct link){
        .host = host, .id = id, .route = route, .next_nonce = host->wire_ops->random(host->wire)};
    link->paths[LINK_INDIRECT_PATH].via = via;
    paths_forget(link);
}

static void forget_session(struct link *link)
{
    stream_end(link);
    paths_forget(link);
    link->state = LINK_DOWN;
    link->short_pongs_since = 0;
    link->has_bounced = false;
}

static void fail_session(struct link *link, enum conn_status status)
{
    forget_session(link);
    link->host->ops->lost(link, status);
}

/*
 * Ends the session because the remote hub has restarted. If that hub may have missed any frames,
 * the windows must be told that the link failed, and not only that their peers ended.
 */
static void fail_on_restart(struct link *link)
{
    fail_session(link, link_is_idle(link) ? CONN_DIED : CONN_UNREACHABLE);
}

/*
 * True if the path's MTU seems too small. Either short pings have been answered for a good while
 * and full ones have not, or the link is stuck in LINK_PROVING. The second case counts because a
 * handshake is made of short frames too, and a port may be stuck for good once it has been given a
 * frame that is too long.
 */
static bool only_short_frames_pass(const struct link *link, uint64_t now)
{
    return (link->state == LINK_PROVING && now > link->proved_at + link->host->dead_after / 2) ||
           (link->short_pongs_since &&
            link->short_pong_at > link->proved_at + timer_base(link) / 2 &&
            link->short_pong_at > link->short_pongs_since + timer_base(link) / 4);
}

void link_close(struct link *link)
{
    struct frame_params goodbye = {.kind = LINK_GOODBYE,
                                   .path = &link->paths[link->active_path],
                                   .session = link->remote_session};

    /* A goodbye is not acknowledged. If all three are lost, the remote hub has to time out. */
    for (int i = 0; link->state >= LINK_PROVING && goodbye.path->known && i < 3; i++)
        frame_transmit_once(link, goodbye, NULL, 0, 0);
    forget_session(link);
}

void link_connect_since(struct link *link, uint64_t since, uint64_t now)
{
    link->state = LINK_CONNECTING;
    link->began_at = link->hello_at = now;
    link->proved_at = since;
}

void link_connect(struct link *link, uint64_t now)
{
    if (link->state == LINK_UP)
        paths_ping_soon(link, now);
    if (link->state == LINK_DOWN)
        link_connect_since(link, now, now);
}

static void begin_session(struct link *link, uint64_t remote_nonce, uint64_t now)
{
    struct link_host *host = link->host;

    if (link->state >= LINK_PROVING)
        fail_on_restart(link);
    link->state = LINK_PROVING;
    link->nonce = link->next_nonce;
    link->remote_nonce = remote_nonce;
    link->next_nonce = host->wire_ops->random(host->wire);
    link->session = be64toh(
        keyed_digest(host, FOR_SESSION, link->id, host->id, remote_nonce, link->nonce).left);
    link->remote_session = be64toh(
        keyed_digest(host, FOR_SESSION, host->id, link->id, link->nonce, remote_nonce).left);
    link->began_at = link->hello_at = link->proved_at = now;
    stream_begin(link);
}

/* Input. */

static void receive_handshake(struct link *link, const uint8_t *frame,
                              const struct path *reply_path, uint64_t now)
{
    uint64_t theirs = handshake_nonce(frame + WIRE_END_link);
    bool current = link->state >= LINK_PROVING && theirs == link->remote_nonce;

    if (link_kind(frame) == LINK_HELLO) {
        send_handshake(link, LINK_WELCOME, reply_path, current ? link->nonce : link->next_nonce,
                       theirs);
        return;
    }
    if (link_session(frame) == link->next_nonce) {
        begin_session(link, theirs, now);
    } else if (link->state == LINK_UP && !current && link_session(frame) == link->nonce &&
               !paths_any_works(link)) {
        fail_on_restart(link); /* it answered our hello with a new nonce */
        return;
    } else if (!current || link_session(frame) != link->nonce) {
        link->host->counters->old_handshakes++;
        return;
    }
    paths_learn(link, reply_path, now);
}

/* Handles every kind of frame but data and acks, out of line. */
static __rte_noinline void receive_control_frame(struct link *link, const uint8_t *frame,
                                                 struct next_hop source, uint64_t now)
{
    struct path reply_path = path_for_reply(link, frame, source);

    if (link_kind(frame) <= LINK_WELCOME) {
        receive_handshake(link, frame, &reply_path, now);
    } else if (link_kind(frame) == LINK_GOODBYE) {
        stream_input(link, frame, now);
        fail_session(link, only_short_frames_pass(link, now) ? CONN_SMALL_MTU : CONN_DIED);
    } else if (link_length(frame) < WIRE_END_ping) {
        link->host->counters->frames_damaged++;
    } else if (link_kind(frame) == LINK_PING) {
        paths_learn(link, &reply_path, now);
        paths_receive_ping(link, frame, &reply_path);
    } else {
        paths_receive_pong(link, frame, now);
        if (link->state == LINK_PROVING && path_works(&link->paths[link->active_path])) {
            link->state = LINK_UP;
            link->host->ops->ready(link);
        }
    }
}

void link_input(struct link *link, const uint8_t *frame, struct next_hop source, uint64_t now)
{
    unsigned kind = link_kind(frame);

    if (unlikely(link->state < LINK_PROVING || link_session(frame) != link->session) &&
        kind > LINK_WELCOME) {
        link->host->counters->frames_stray++;
        return;
    }
    link->counters.received++;
    if (likely(kind == LINK_DATA || kind == LINK_ACK))
        stream_input(link, frame, now);
    else
        receive_control_frame(link, frame, source, now);
}

/* Only someone who has seen our frames can quote their session number or nonce. */
void link_bounced(struct link *link, const uint8_t *frame, uint64_t now)
{
    const bool is_ours =
        link->state == LINK_CONNECTING
            ? link_kind(frame) == LINK_HELLO &&
                  handshake_nonce(frame + WIRE_END_link) == link->next_nonce
            : link->state != LINK_DOWN && link_session(frame) == link->remote_session;

    if (!is_ours || link_ticket(frame) || link->has_bounced)
        return;
    link->has_bounced = true;
    paths_ping_soon(link, now);
}

/* Timers. */

/*
 * Sends hellos, or welcomes while the link is proving, with a growing interval. Hellos continue
 * after the link is up, to find the remote hub on other ports or at a new address.
 */
static void send_hellos(struct link *link, uint64_t now)
{
    struct path paths[MOST_PORTS + 1];
    unsigned count = link->state == LINK_PROVING ? 0 : paths_to_explore(link, paths, now);
    bool is_stable =
        link->state == LINK_UP && now - link->began_at > timer_base(link) && paths_any_works(link);

    for (unsigned i = 0; i < count; i++)
        send_handshake(link, LINK_HELLO, &paths[i],
                       link->state == LINK_CONNECTING ? link->next_nonce : link->nonce, 0);
    for (unsigned i = 0; link->state == LINK_PROVING && i <= LINK_INDIRECT_PATH; i++) {
        if (link->paths[i].known) /* the remote hub may not have begun the session yet */
            send_handshake(link, LINK_WELCOME, &link->paths[i], link->nonce, link->remote_nonce);
    }
    link->hello_at =
        now + RTE_MIN(MILLISECOND + (now - link->began_at) / 2,
                      max_retry_interval(link) * (is_stable ? INTERVALS_PER_EXPLORATION : 1));
}

/*
 * Returns when the link times out. While data goes unacknowledged, pongs do not postpone that. A
 * link on which only short pings have been answered for a long time has timed out already: its MTU
 * is too small, and waiting longer will not cure that.
 */
static uint64_t dead_at(const struct link *link)
{
    const struct link_sender *tx = &link->tx;

    if (unlikely(link->short_pongs_since) &&
        link->short_pong_at > link->short_pongs_since + timer_base(link))
        return 0;
    return (tx->oldest != tx->next ? RTE_MIN(link->proved_at, tx->progress_at) : link->proved_at) +
           link->host->dead_after;
}

uint64_t link_flush(struct link *link, uint64_t now)
{
    if (unlikely(link->has_bounced) && !paths_any_works(link))
        fail_session(link, CONN_UNREACHABLE);
    if (unlikely(link->state != LINK_DOWN && now >= dead_at(link))) {
        enum conn_status status =
            only_short_frames_pass(link, now) ? CONN_SMALL_MTU : CONN_UNREACHABLE;

        link_close(link);
        link->host->ops->lost(link, status);
    }
    if (link->state == LINK_DOWN)
        return NEVER;
    if (unlikely(now >= link->hello_at))
        send_hellos(link, now);
    if (link->state == LINK_CONNECTING)
        return RTE_MIN(link->hello_at, dead_at(link));
    if (unlikely(now >= link->paths_due))
        paths_flush(link, now);
    uint64_t due = stream_flush(link, now);
    uint64_t rare = RTE_MIN(link->hello_at, link->paths_due);

    due = RTE_MIN(due, dead_at(link));
    return RTE_MIN(due, rare);
}
