/* Doorbells, timers, and getting each packet to its queue pair. */
#include "verbs/roce/engine.h"

#include <errno.h>

#include "core/base/error.h"
#include "core/wire/mad.h"

enum {
    PACKETS_PER_TURN = 32, /* requests, and as many responses, from one queue pair */
    PACKETS_PER_RUN = 128,
    PKEY_BITS = 0x7FFF, /* all but the bit for full membership */
};

void engine_init(struct engine *engine)
{
    engine->due = NEVER;
    commands_init(engine);
}

void engine_free(struct engine *engine)
{
    free(engine->mrs);
}

/* Addresses. */

uint32_t gid_address(const union ibv_gid *gid)
{
    struct in6_addr address;

    memcpy(&address, gid, sizeof address);
    return IN6_IS_ADDR_V4MAPPED(&address) ? address.s6_addr32[3] : 0;
}

union ibv_gid gid_of(uint32_t address)
{
    union ibv_gid gid;

    memcpy(&gid, (uint32_t[]){0, 0, address ? htonl(UINT16_MAX) : 0, address}, sizeof gid);
    return gid;
}

static inline int find_gid(const struct engine *engine, uint32_t address)
{
    for (int i = 0; i < ROCE_GIDS; i++) {
        if (engine->port.gids[i].address == address)
            return i;
    }
    return -1;
}

int engine_gid_index(const struct engine *engine, uint32_t address)
{
    return find_gid(engine, address_in_gid(address));
}

bool engine_is_local(const struct engine *engine, uint32_t address)
{
    return find_gid(engine, address) >= 0 || address_is_loopback(address);
}

int engine_find_path(struct engine *engine, const struct ibv_ah_attr *attr, struct qp_path *path)
{
    if (!attr->is_global)
        return fail(EINVAL, "RoCE needs a global route: give the program a GID index, such as 0");
    if (attr->port_num != 1 || attr->grh.sgid_index >= ROCE_GIDS ||
        !engine->port.gids[attr->grh.sgid_index].address)
        return fail(EINVAL, "port %u has no GID %u", attr->port_num, attr->grh.sgid_index);
    path->from = engine->port.gids[attr->grh.sgid_index].address;
    path->to = address_in_gid(gid_address(&attr->grh.dgid));
    path->traffic_class = attr->grh.traffic_class;
    if (!path->to)
        return fail(EINVAL, "the far GID is not an IPv4 address");
    return engine_is_local(engine, path->to) ? 0 : engine->ops->listen(engine->owner, false);
}

/* Sending. */

uint8_t *packet_begin(struct qp *qp, const struct qp_path *path, struct roce_packet *packet)
{
    uint8_t *ip = qp->engine->ops->tx_buffer(qp->engine->owner, path);

    packet->ip = ip;
    packet->from = path->from;
    packet->to = path->to;
    packet->qpn = path->qpn;
    packet->traffic_class = path->traffic_class;
    return ip ? roce_begin(ip, packet) : NULL;
}

void packet_send(struct qp *qp, const struct qp_path *path, const struct roce_packet *packet,
                 uint8_t *payload)
{
    struct engine *engine = qp->engine;
    const size_t size = roce_end(packet->ip, payload, packet->length);

    if (likely(engine->port.is_up))
        engine->ops->send(engine->owner, qp->number, path, size);
    else
        engine_count_unsent(engine, qp->number, packet->ip);
}

void engine_count_unsent(struct engine *engine, uint32_t source_qpn, const uint8_t *ip)
{
    struct qp *qp = engine_qp(engine, source_qpn);

    if (!qp)
        return;
    uint64_t *sent = roce_traits(ip[ROCE_OUTER_BYTES]) & ROCE_IS_RESPONSE ? &qp->counters.tx_acks
                                                                          : &qp->counters.tx_sends;

    *sent -= *sent > 0; /* a command may have cleared the counter meanwhile */
    qp->counters.unsent++;
}

void engine_ring_doorbell(struct qp *qp)
{
    struct doorbells *bells = &qp->engine->doorbells;
    const uint32_t index = qp->number % ROCE_QPS;

    if (bells->is_rung[index])
        return;
    bells->is_rung[index] = true;
    bells->indices[bells->issued % ROCE_QPS] = index;
    bells->issued = (bells->issued + 1) % (1U << DOORBELL_POINTER_BITS);
    bells->push_back |= engine_doorbells(qp->engine) >= DOORBELL_FULL_MARK;
}

/*
 * Gives a queue pair one turn, and returns how many packets it sent. Responses go first, because
 * the remote side is waiting for them.
 */
static unsigned take_turn(struct qp *qp)
{
    enum sending last = SENT_ONE;
    unsigned sent = 0;

    while (sent < PACKETS_PER_TURN && (last = responder_send(qp)) == SENT_ONE)
        sent++;
    const bool has_more_responses = last != NOTHING_TO_SEND;

    for (unsigned end = sent + PACKETS_PER_TURN;
         sent < end && (last = requester_send(qp)) == SENT_ONE;)
        sent++;
    if (has_more_responses || last != NOTHING_TO_SEND)
        engine_ring_doorbell(qp);
    return sent;
}

/* Gives turns round-robin, until PACKETS_PER_RUN have gone or no waiting queue pair can send. */
static bool serve_doorbells(struct engine *engine)
{
    struct doorbells *bells = &engine->doorbells;
    unsigned sent = 0;

    for (uint32_t idle_turns = 0;
         idle_turns < engine_doorbells(engine) && sent < PACKETS_PER_RUN;) {
        const uint32_t index = bells->indices[bells->served % ROCE_QPS];

        bells->served = (bells->served + 1) % (1U << DOORBELL_POINTER_BITS);
        bells->is_rung[index] = false;
        const unsigned more = engine->qps[index] ? take_turn(engine->qps[index]) : 0;

        sent += more;
        idle_turns = more ? 0 : idle_turns + bells->is_rung[index];
    }
    bells->push_back &= engine_doorbells(engine) > DOORBELL_EMPTY_MARK;
    return sent;
}

/*
 * Timers. Postponing one costs nothing: engine->due stays early, and the list is scanned again
 * then.
 */

void qp_set_timer(struct qp *qp, uint64_t due)
{
    if (qp->due == NEVER && due != NEVER)
        LIST_INSERT_HEAD(&qp->engine->timed, qp, entry);
    else if (qp->due != NEVER && due == NEVER)
        LIST_REMOVE(qp, entry);
    qp->due = due;
    qp->engine->due = RTE_MIN(qp->engine->due, due);
}

static void run_timers(struct engine *engine)
{
    engine->due = NEVER;
    for (struct qp *qp = LIST_FIRST(&engine->timed), *next; qp; qp = next) {
        next = LIST_NEXT(qp, entry);
        if (qp->due <= engine->now)
            requester_timer_expired(qp);
        engine->due = RTE_MIN(engine->due, qp->due);
    }
    const uint64_t due = engine_end_moderation(engine);

    engine->due = RTE_MIN(engine->due, due);
}

bool engine_step(struct engine *engine)
{
    if (unlikely(engine->now >= engine->due))
        run_timers(engine);
    if (unlikely(!LIST_EMPTY(&engine->fpga_qps)))
        fpga_echo(engine);
    return serve_doorbells(engine);
}

/* Receiving. */

static void deliver_to_qp(struct qp *qp, const struct roce_packet *packet)
{
    const unsigned service = qp_service(qp);

    if (unlikely(qp->state < IBV_QPS_RTR || qp->state == IBV_QPS_ERR ||
                 (packet->opcode & ROCE_SERVICE_BITS) != service ||
                 (service != ROCE_UD && packet->from != qp->path.to))) {
        qp->counters.drops++;
    } else if (packet->traits & ROCE_IS_RESPONSE) {
        qp->counters.rx_acks++;
        requester_input(qp, packet);
    } else {
        qp->counters.rx_sends++;
        responder_input(qp, packet);
    }
}

static void deliver_to_group(struct engine *engine, const struct roce_packet *packet)
{
    for (const struct mcast_group *group = engine->groups; group < engine->groups + ROCE_GROUPS;
         group++) {
        for (unsigned i = 0; group->address == packet->to && i < group->count; i++)
            deliver_to_qp(group->qps[i], packet);
    }
}

/*
 * Congestion notification packets (CNPs) are ignored. The only congestion control is the
 * requester's window, which shrinks after a loss.
 */
void engine_input(struct engine *engine, const uint8_t *ip, size_t size)
{
    struct roce_packet packet;
    const bool is_valid = size >= ROCE_IP_BYTES && !roce_parse(&packet, ip, size) &&
                          (packet.pkey & PKEY_BITS) == PKEY_BITS;
    struct qp *qp = is_valid ? engine_qp(engine, packet.qpn) : NULL;

    if (unlikely(!engine->port.is_up || (is_valid && packet.opcode == ROCE_CNP)))
        return;
    if (likely(qp))
        deliver_to_qp(qp, &packet);
    else if (is_valid && packet.qpn == ROCE_MULTICAST_QPN)
        deliver_to_group(engine, &packet);
    else if (is_valid && packet.qpn == MAD_QPN)
        engine->ops->qp1_input(engine->owner, &packet);
    else
        engine->port.bad_packets++;
}
