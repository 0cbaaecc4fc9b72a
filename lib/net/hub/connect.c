/* Mirrors' lives: the calls, answers and hang-ups between two relays. */
#include "net/hub/internal.h"

/* An honest hub cannot make us owe more than an answer and a hang-up for each of its mirrors. */
enum {
    MOST_NOTICES = 4 * RELAY_MIRRORS
};

/* Notices. */

static struct notice *new_notice(struct neighbour *neighbour)
{
    if (neighbour->notice_count == neighbour->notice_room) {
        unsigned room = 2 * neighbour->notice_room + 8;
        struct notice *grown =
            room < 2 * MOST_NOTICES ? reallocarray(neighbour->notices, room, sizeof *grown) : NULL;

        if (!grown)
            return NULL;
        neighbour->notices = grown;
        neighbour->notice_room = room;
    }
    return &neighbour->notices[neighbour->notice_count++];
}

static void notify(struct neighbour *neighbour, enum parcel_kind kind, unsigned far_id, unsigned id,
                   const struct connect_request *request, enum conn_status status)
{
    struct notice *notice = new_notice(neighbour);

    touch(neighbour);
    if (!notice) {
        neighbour->overwhelmed = true;
        return;
    }
    *notice = (struct notice){{parcel_header(kind, far_id, WIRE_END_call)}};
    void *body = &notice->bytes[1];

    /* A mirror's channel runs from the far window to ours; the notice speaks for ours. */
    set_call_from(body, request->to);
    set_call_to(body, request->from);
    set_call_job_id(body, request->job);
    set_call_mirror(body, id);
    set_call_verdict(body, status);
    set_call_log2_messages(body, request->log2_lines[FIFO_MESSAGES]);
    set_call_log2_requests(body, request->log2_lines[FIFO_REQUESTS]);
    set_call_log2_replies(body, request->log2_lines[FIFO_REPLIES]);
    set_call_has_lanes(body, request->has_lanes != 0);
}

static void notify_for(struct mirror *mirror, enum parcel_kind kind, enum conn_status status)
{
    notify(mirror->neighbour, kind, mirror->far_id, mirror->id, &mirror->channel.conn, status);
}

void calls_send_notices(struct neighbour *neighbour)
{
    unsigned sent = 0;
    size_t room;

    for (uint8_t *at;
         sent < neighbour->notice_count &&
         (at = link_room(&neighbour->link, sizeof(struct notice), &room, neighbour->relay->now));) {
        memcpy(at, &neighbour->notices[sent++], sizeof(struct notice));
        link_wrote(&neighbour->link, sizeof(struct notice));
    }
    neighbour->notice_count -= sent;
    memmove(neighbour->notices, neighbour->notices + sent,
            neighbour->notice_count * sizeof(struct notice));
}

/* Mirrors. An id is free again only when both hubs have hung up, so no parcel finds a stranger. */

static struct mirror *new_mirror(struct neighbour *neighbour, const struct connect_request *request,
                                 enum mirror_state state)
{
    struct relay *relay = neighbour->relay;
    struct mirror *mirror = relay->mirror_count < RELAY_MIRRORS ? calloc(1, sizeof *mirror) : NULL;

    if (!mirror || (request->has_lanes && !lanes_init(mirror))) {
        free(mirror);
        return NULL;
    }
    channel_init(&mirror->channel, request);
    mirror->neighbour = neighbour;
    mirror->state = state;
    while (relay->by_id[mirror->id])
        mirror->id++;
    relay->by_id[mirror->id] = mirror;
    relay->mirror_count++;
    LIST_INSERT_HEAD(&neighbour->mirrors, mirror, entry);
    neighbour->link.needed = true;
    return mirror;
}

static void report(const struct mirror *mirror, enum hub_event_kind kind, enum conn_status status)
{
    const struct relay *relay = mirror->neighbour->relay;
    const struct connect_request *request = &mirror->channel.conn;

    relay->ops->report(relay->owner, (struct hub_event){kind, status, mirror->neighbour->link.id,
                                                        HUB_NONE, request->to, request->from});
}

static void free_mirror(struct mirror *mirror, enum conn_status status)
{
    struct relay *relay = mirror->neighbour->relay;

    if (mirror->state == MIRROR_CALLING_FAR)
        relay->ops->answer(relay->owner, mirror, status);
    if (mirror->state >= MIRROR_OPEN)
        report(mirror, EVENT_PEER_ENDED, status);
    relay->ops->release(relay->owner, mirror, status);
    relay->by_id[mirror->id] = NULL;
    relay->mirror_count--;
    LIST_REMOVE(mirror, entry);
    mirror->neighbour->link.needed = !LIST_EMPTY(&mirror->neighbour->mirrors);
    if (mirror->lanes)
        lanes_free(mirror);
    free(mirror);
}

static void hang_up(struct mirror *mirror, enum conn_status status)
{
    notify_for(mirror, PARCEL_HANG_UP, status);
    mirror->state = MIRROR_HUNG_UP;
}

enum conn_status relay_call(struct relay *relay, const struct connect_request *request,
                            struct mirror **mirror)
{
    struct neighbour *neighbour =
        relay_neighbour(relay, config_hub_for(relay->config, request->to));
    struct connect_request mirrored = *request;

    if (!neighbour || address_isr(request->from) != config_isr(relay->config))
        return CONN_NO_ROUTE;
    mirrored.from = request->to;
    mirrored.to = request->from;
    *mirror = new_mirror(neighbour, &mirrored, MIRROR_CALLING_FAR);
    if (!*mirror)
        return CONN_NO_ROOM;
    (*mirror)->called_at = relay->now;
    if (neighbour->link.state == LINK_DOWN)
        relay_hail(neighbour);
    notify_for(*mirror, PARCEL_CALL, CONN_OK);
    return CONN_OK;
}

void relay_opened(struct mirror *mirror)
{
    if (mirror->state == MIRROR_CALLING_NEAR)
        notify_for(mirror, PARCEL_ANSWER, CONN_OK);
    mirror->state = MIRROR_OPEN;
    report(mirror, EVENT_PEER_OPENED, CONN_OK);
}

void relay_ended(struct mirror *mirror)
{
    mirror->has_backlog = true; /* relay_pump() hangs up, once the FIFOs are empty */
    if (mirror->state != MIRROR_CALLING_NEAR)
        return;
    notify_for(mirror, PARCEL_ANSWER, mirror->channel.status);
    free_mirror(mirror, mirror->channel.status);
}

bool relay_pump(struct mirror *mirror)
{
    struct neighbour *neighbour = mirror->neighbour;

    /* Packets must not overtake the answer that opens their mirror. */
    if (unlikely(mirror->state != MIRROR_OPEN || neighbour->notice_count)) {
        mirror->has_backlog = true;
        return false;
    }
    unsigned pumped = mirror_pump(mirror, neighbour->relay->now);

    mirror->has_backlog = pumped & PUMPED_NOT_ALL;
    if (pumped)
        touch(neighbour);
    neighbour->relay->traffic += pumped & PUMPED_SOME;
    if (unlikely(mirror->channel.state == CHANNEL_ENDED) && !(pumped & PUMPED_NOT_ALL))
        hang_up(mirror, mirror->channel.status);
    return pumped & PUMPED_SOME;
}

/* What the far hub sends. */

static enum conn_status status_in(const uint8_t *body)
{
    return conn_status_name(call_verdict(body)) ? call_verdict(body) : CONN_FAULTY;
}

static void take_call(struct neighbour *neighbour, const uint8_t *body)
{
    struct relay *relay = neighbour->relay;
    struct connect_request request = {
        call_from(body),
        call_to(body),
        call_job_id(body),
        {call_log2_messages(body), call_log2_requests(body), call_log2_replies(body)},
        call_has_lanes(body)};
    bool sound = connect_request_is_valid(&request) &&
                 address_isr(request.from) == hub_isr(neighbour->link.id) &&
                 address_isr(request.to) == config_isr(relay->config);
    struct mirror *mirror = sound ? new_mirror(neighbour, &request, MIRROR_CALLING_NEAR) : NULL;

    if (!mirror) {
        notify(neighbour, PARCEL_ANSWER, call_mirror(body), 0, &request,
               sound ? CONN_NO_ROOM : CONN_MISMATCH);
        return;
    }
    mirror->far_id = call_mirror(body);
    relay->ops->connect(relay->owner, mirror);
}

static void take_answer(struct mirror *mirror, const uint8_t *body)
{
    struct relay *relay = mirror->neighbour->relay;

    mirror->far_id = call_mirror(body);
    mirror->channel.conn.from = call_from(body);
    if (status_in(body)) {
        free_mirror(mirror, status_in(body));
    } else if (mirror->channel.state == CHANNEL_ENDED) {
        hang_up(mirror, CONN_CLOSED);
    } else {
        mirror->state = MIRROR_OPEN;
        relay->ops->answer(relay->owner, mirror, CONN_OK);
    }
}

static void take_hang_up(struct mirror *mirror, enum conn_status status)
{
    if (mirror->state == MIRROR_OPEN)
        hang_up(mirror, status);
    free_mirror(mirror, status);
}

static struct mirror *addressee(struct neighbour *neighbour, uint64_t parcel)
{
    unsigned id = parcel_mirror(&parcel);
    struct mirror *mirror = id < RELAY_MIRRORS ? neighbour->relay->by_id[id] : NULL;

    return mirror && mirror->neighbour == neighbour ? mirror : NULL;
}

static bool take_notice(struct neighbour *neighbour, uint64_t parcel, const uint8_t *body)
{
    struct mirror *mirror = addressee(neighbour, parcel);
    unsigned kind = parcel_kind(&parcel);

    if (parcel_length(&parcel) != WIRE_END_call)
        return false;
    if (kind == PARCEL_CALL)
        take_call(neighbour, body);
    else if (kind == PARCEL_ANSWER && mirror && mirror->state == MIRROR_CALLING_FAR)
        take_answer(mirror, body);
    else if (kind == PARCEL_HANG_UP && mirror && mirror->state >= MIRROR_OPEN)
        take_hang_up(mirror, status_in(body) ? status_in(body) : CONN_FAULTY);
    else
        return false;
    return true;
}

/* A fault may be the far window's, which its hub passes on, so it ends only that mirror. */
static bool take_data(struct mirror *mirror, uint64_t parcel, const uint8_t *body)
{
    if (likely(mirror->state == MIRROR_OPEN) && likely(mirror_take(mirror, parcel, body)))
        return true;
    if (mirror->state == MIRROR_HUNG_UP)
        return true;
    if (mirror->state == MIRROR_OPEN)
        hang_up(mirror, CONN_FAULTY);
    return false;
}

void calls_deliver(struct link *link, const uint8_t *payload, size_t length)
{
    struct neighbour *neighbour = (struct neighbour *)link;
    const uint8_t *end = payload + length;
    struct mirror *unpublished = NULL;
    bool sound = true;

    while (end - payload >= WIRE_END_parcel) {
        uint64_t parcel = wire_word(payload, 0);
        const uint8_t *body = payload + WIRE_END_parcel;

        if (parcel_length(&parcel) > (size_t)(end - body))
            break;
        payload = body + parcel_length(&parcel);
        struct mirror *mirror =
            parcel_kind(&parcel) <= PARCEL_CREDIT ? addressee(neighbour, parcel) : NULL;

        if (unpublished && mirror != unpublished)
            mirror_publish(unpublished);
        unpublished = mirror;
        sound &= mirror ? take_data(mirror, parcel, body) : take_notice(neighbour, parcel, body);
    }
    if (unpublished)
        mirror_publish(unpublished);
    neighbour->relay->traffic++;
    link->host->counters->frames_damaged += !sound || payload != end;
}

/*
 * A call gets a whole time-out of its own. It may have been made on a session whose far hub had
 * been replaced already, or just before the link gave up on an earlier call.
 */
static bool is_worth_calling_again(const struct mirror *mirror)
{
    const struct relay *relay = mirror->neighbour->relay;

    return mirror->state == MIRROR_CALLING_FAR && mirror->channel.state != CHANNEL_ENDED &&
           relay->now < mirror->called_at + relay->host.dead_after;
}

void calls_lose(struct neighbour *neighbour, enum conn_status status, bool may_return)
{
    uint64_t oldest_call = NEVER;

    neighbour->notice_count = 0;
    neighbour->overwhelmed = false;
    for (struct mirror *mirror = LIST_FIRST(&neighbour->mirrors), *next; mirror; mirror = next) {
        next = LIST_NEXT(mirror, entry);
        if (may_return && is_worth_calling_again(mirror)) {
            oldest_call = RTE_MIN(oldest_call, mirror->called_at);
            notify_for(mirror, PARCEL_CALL, CONN_OK);
        } else {
            free_mirror(mirror, mirror->state == MIRROR_CALLING_FAR && status == CONN_DIED
                                    ? CONN_UNREACHABLE
                                    : status);
        }
    }
    if (oldest_call != NEVER)
        link_call_since(&neighbour->link, oldest_call, neighbour->relay->now);
}
