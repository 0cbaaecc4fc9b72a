/*
 * QP1, the queue pair for management datagrams (MADs), which all of a host's processes share.
 * Whichever process receives a MAD forwards it to the process that it is for. Incoming and outgoing
 * MADs wait in one queue, so no handler ever runs inside another.
 */
#include <errno.h>
#include <unistd.h>

#include "core/base/error.h"
#include "verbs/device/device.h"

#define LONGEST_WAIT SECOND /* for room in the socket, or in a stopped process's FIFO */

enum {
    MOST_WAITING = 4096,
    RESERVED_MADS = 64, /* so that connections can be made and ended while memory is short */
    QUERY_POLL_US = 100,
    POLLS_PER_TRY = 256, /* between retransmissions of a query */
};

struct waiting_mad {
    TAILQ_ENTRY(waiting_mad) entry;
    struct mad_route route;
    uint32_t source_qpn;
    bool is_outgoing;   /* this process made it, and has not sent it yet */
    uint64_t queued_at; /* when it joined the queue */
    int ended_window;   /* -1 for a MAD; else a marker that this window's process has ended */
    uint8_t mad[MAD_BYTES];
};

int qp1_reserve(struct device *device)
{
    for (int i = 0; i < RESERVED_MADS; i++) {
        struct waiting_mad *spare = malloc(sizeof *spare);

        if (!spare)
            return fail_no_memory();
        TAILQ_INSERT_HEAD(&device->spare_mads, spare, entry);
    }
    return 0;
}

static struct waiting_mad *take_spare(struct device *device)
{
    struct waiting_mad *spare = TAILQ_FIRST(&device->spare_mads);

    if (spare)
        TAILQ_REMOVE(&device->spare_mads, spare, entry);
    return spare;
}

static struct waiting_mad *queue_mad(struct device *device, const struct mad_route *route,
                                     uint32_t source_qpn, bool is_outgoing, const uint8_t *mad)
{
    struct waiting_mad *waiting = device->mad_count < RESERVED_MADS  ? take_spare(device)
                                  : device->mad_count < MOST_WAITING ? malloc(sizeof *waiting)
                                                                     : NULL;

    if (!waiting)
        return NULL; /* the MAD is lost, and its sender will retransmit it */
    *waiting =
        (struct waiting_mad){.route = *route, source_qpn, is_outgoing, device->engine.now, -1};
    memcpy(waiting->mad, mad, MAD_BYTES);
    TAILQ_INSERT_TAIL(&device->mads, waiting, entry);
    device->mad_count++;
    return waiting;
}

void qp1_forget_window(struct device *device, unsigned window)
{
    struct waiting_mad *mark =
        queue_mad(device, &(struct mad_route){0}, 0, false, (uint8_t[MAD_BYTES]){0});

    if (mark)
        mark->ended_window = window;
    else
        cm_forget_window(&device->cm, window);
}

void qp1_send(void *owner, const struct mad_route *route, const uint8_t *mad)
{
    queue_mad(owner, route, MAD_QPN, true, mad);
}

void qp1_input(void *owner, const struct roce_packet *packet)
{
    struct device *device = owner;

    if (!(packet->traits & ROCE_HAS_DETH) || packet->length != MAD_BYTES ||
        packet->payload[0] != MAD_BASE_VERSION)
        device->engine.port.bad_packets++;
    else if (packet->qkey != MAD_QKEY)
        device->engine.port.bad_qkeys++;
    else
        queue_mad(device, &(struct mad_route){{packet->from, packet->to, MAD_QPN, 0}, MAD_QKEY},
                  packet->source_qpn, false, packet->payload);
}

/* The window that must handle the MAD, or -1 if any may. */
static int destination_window(struct device *device, const uint8_t *mad, uint32_t to)
{
    const enum mad_attribute attribute = mad_attribute(mad);

    if (mad_class(mad) != CLASS_CM)
        return agent_destination_window(&device->agent, mad);
    if (attribute == CM_REQ || attribute == CM_SIDR_REQ)
        return services_listener(device, req_service(mad), to);
    const uint32_t id = attribute == CM_SIDR_REP ? sidr_rep_id(mad) : cm_remote_id(mad);

    return id ? (int)(id >> ID_WINDOW_SHIFT) : -1;
}

/* Gives a MAD for this process to the CM, to the query that awaits it, or to the DM agent. */
static void handle_mad(struct device *device, const struct waiting_mad *waiting)
{
    const struct mad_route back = {
        {waiting->route.path.to, waiting->route.path.from, waiting->source_qpn, 0}, MAD_QKEY};

    if (mad_class(waiting->mad) == CLASS_CM)
        cm_input(&device->cm, &back, waiting->mad);
    else if (device->pending_query && mad_method(waiting->mad) == METHOD_GET_RESPONSE &&
             mad_transaction(waiting->mad) == mad_transaction(device->pending_query))
        memcpy(device->pending_query, waiting->mad, MAD_BYTES);
    else
        agent_input(&device->agent, &back, waiting->mad);
}

/* Builds the MAD's UD packet at `ip`, and returns its size. */
static size_t build_mad_packet(uint8_t *ip, const struct waiting_mad *waiting)
{
    const struct qp_path *path = &waiting->route.path;
    uint8_t *payload = roce_begin(
        ip, &(struct roce_packet){path->from, path->to, .opcode = ROCE_UD + ROCE_SEND_ONLY,
                                  .qpn = path->qpn, .qkey = waiting->route.qkey,
                                  .source_qpn = waiting->source_qpn, .length = MAD_BYTES});

    memcpy(payload, waiting->mad, MAD_BYTES);
    return roce_end(ip, payload, MAD_BYTES);
}

/*
 * Sends the MAD to another host, forwards it to a local peer, or handles it here. False if it has
 * to stay in the queue.
 *
 * This process replies on behalf of one that has gone, but only after trying once more to connect
 * to its window, since a new process may have taken the window.
 */
static bool route_mad(struct device *device, const struct waiting_mad *waiting)
{
    const struct qp_path *path = &waiting->route.path;
    const bool is_remote = waiting->is_outgoing && !engine_is_local(&device->engine, path->to);
    const int window = is_remote ? -1
                       : path->qpn == MAD_QPN
                           ? destination_window(device, waiting->mad, path->to)
                           : (int)(path->qpn >> ROCE_QPN_SHIFT) % WINDOWS_PER_ISR;
    const bool is_for_another =
        window >= 0 && (path->qpn != MAD_QPN || (unsigned)window != device->engine.window);

    if (is_for_another && (!local_has_room(device, window) ||
                           (!local_is_open(device, window) &&
                            device->engine.now < waiting->queued_at + 2 * RECONNECT_DELAY)))
        return false;
    if (is_remote ? udp_listen(device, false) : is_for_another && local_is_stalled(device, window))
        return true; /* the MAD is lost, and its sender will retransmit it or time out */
    uint8_t *ip = is_remote ? udp_tx_buffer(device) : device->packet;

    if (!ip)
        return false;
    const size_t size = build_mad_packet(ip, waiting);

    if (waiting->is_outgoing && (!device->engine.port.is_up || tap_should_drop(&device->tap)))
        return true;
    if (is_remote) {
        udp_send(device, MAD_QPN, &(struct qp_path){path->from, path->to, 0, 0}, size);
        return true;
    }
    if (waiting->is_outgoing)
        tap_capture(&device->tap, ip, size);
    if ((!is_for_another || !local_send(device, window, ip, size)) && path->qpn == MAD_QPN)
        handle_mad(device, waiting);
    return true;
}

static void dequeue_mad(struct device *device, struct waiting_mad *waiting)
{
    TAILQ_REMOVE(&device->mads, waiting, entry);
    if (--device->mad_count < RESERVED_MADS)
        TAILQ_INSERT_HEAD(&device->spare_mads, waiting, entry);
    else
        free(waiting);
}

void qp1_run(struct device *device)
{
    const uint64_t now = device->engine.now;

    if (now >= device->cm.due)
        cm_run_timers(&device->cm);
    if (now >= device->agent.due)
        agent_run_timers(&device->agent);
    for (struct waiting_mad *waiting = TAILQ_FIRST(&device->mads), *next; waiting; waiting = next) {
        if (waiting->ended_window >= 0)
            cm_forget_window(&device->cm, waiting->ended_window);
        const bool is_done = waiting->ended_window >= 0 ||
                             now >= waiting->queued_at + LONGEST_WAIT || route_mad(device, waiting);

        next = TAILQ_NEXT(waiting, entry);
        if (is_done)
            dequeue_mad(device, waiting);
    }
}

int qp1_query(struct device *device, uint32_t address, uint8_t *mad)
{
    const struct mad_route route = {{gids_source_for(address), address, MAD_QPN, 0}, MAD_QKEY};
    const uint64_t end = now_ns() + device->cm.connect_timeout;

    set_mad_transaction(mad, (uint64_t)device->engine.window << TRANSACTION_WINDOW_SHIFT |
                                 random_word() >> (64 - TRANSACTION_WINDOW_SHIFT));
    device_lock(device);
    int error = !route.path.from ? fail(ENETUNREACH, "there is no route to it")
                : engine_is_local(&device->engine, address) ? 0
                                                            : udp_listen(device, false);

    device->pending_query = mad;
    for (unsigned polls = 0; !error && mad_method(mad) != METHOD_GET_RESPONSE; polls++) {
        if (polls % POLLS_PER_TRY == 0)
            qp1_send(device, &route, mad);
        device_poll(device);
        device_unlock(device);
        usleep(QUERY_POLL_US);
        device_lock(device);
        error = device->engine.now < end || mad_method(mad) == METHOD_GET_RESPONSE
                    ? 0
                    : fail(ETIMEDOUT, "no agent answers: no program listens or connects there "
                                      "under shfi verbs, or it is cut off");
    }
    device->pending_query = NULL;
    device_unlock(device);
    return error;
}

void qp1_close(struct device *device)
{
    for (struct waiting_mad *waiting = TAILQ_FIRST(&device->mads), *next; waiting; waiting = next) {
        next = TAILQ_NEXT(waiting, entry);
        dequeue_mad(device, waiting);
    }
    for (struct waiting_mad *spare; (spare = take_spare(device));)
        free(spare);
    cm_free(&device->cm);
    services_close(device);
}
