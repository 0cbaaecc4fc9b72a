/*
 * QP1, which a host's processes share. Whichever of them a management datagram comes to passes it
 * on to the one that it is for. Datagrams wait in one queue, coming and going, so no handler runs
 * inside another.
 */
#include <errno.h>
#include <unistd.h>

#include "core/base/error.h"
#include "verbs/device/device.h"

#define LONGEST_WAIT SECOND /* for room in the socket, or in a stopped process's FIFO */

enum {
    MOST_WAITING = 4096,
    RESERVED_MADS = 64, /* so that connections can be made and ended while memory is short */
    ASKING_POLL_US = 100,
    POLLS_PER_TRY = 256,
};

struct waiting_mad {
    TAILQ_ENTRY(waiting_mad) entry;
    struct mad_route route;
    uint32_t source_qpn;
    bool is_ours; /* and has not been sent yet */
    uint64_t came_at;
    int ended; /* a window, if this only stands for the end of its process; or -1 */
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

static struct waiting_mad *add(struct device *device, const struct mad_route *route,
                               uint32_t source_qpn, bool is_ours, const uint8_t *mad)
{
    struct waiting_mad *waiting = device->mad_count < RESERVED_MADS  ? take_spare(device)
                                  : device->mad_count < MOST_WAITING ? malloc(sizeof *waiting)
                                                                     : NULL;

    if (!waiting)
        return NULL; /* it is lost, and will be sent again */
    *waiting = (struct waiting_mad){.route = *route, source_qpn, is_ours, device->engine.now, -1};
    memcpy(waiting->mad, mad, MAD_BYTES);
    TAILQ_INSERT_TAIL(&device->mads, waiting, entry);
    device->mad_count++;
    return waiting;
}

void qp1_forget_window(struct device *device, unsigned window)
{
    struct waiting_mad *mark =
        add(device, &(struct mad_route){0}, 0, false, (uint8_t[MAD_BYTES]){0});

    if (mark)
        mark->ended = window;
    else
        cm_forget_window(&device->cm, window);
}

void qp1_send(void *owner, const struct mad_route *route, const uint8_t *mad)
{
    add(owner, route, MAD_QPN, true, mad);
}

void qp1_take(void *owner, const struct roce_packet *packet)
{
    struct device *device = owner;

    if (!(packet->traits & ROCE_HAS_DETH) || packet->length != MAD_BYTES ||
        packet->payload[0] != MAD_BASE_VERSION)
        device->engine.port.bad_packets++;
    else if (packet->qkey != MAD_QKEY)
        device->engine.port.bad_qkeys++;
    else
        add(device, &(struct mad_route){{packet->from, packet->to, MAD_QPN, 0}, MAD_QKEY},
            packet->source_qpn, false, packet->payload);
}

/* The window that is to have it, or -1 if any may. */
static int addressee(struct device *device, const uint8_t *mad, uint32_t to)
{
    const enum mad_attribute attribute = mad_attribute(mad);

    if (mad_class(mad) != CLASS_CM)
        return agent_addressee(&device->agent, mad);
    if (attribute == CM_REQ || attribute == CM_SIDR_REQ)
        return services_listener(device, req_service(mad), to);
    const uint32_t id = attribute == CM_SIDR_REP ? sidr_rep_id(mad) : cm_remote_id(mad);

    return id ? (int)(id >> ID_WINDOW_SHIFT) : -1;
}

static void handle(struct device *device, const struct waiting_mad *waiting)
{
    const struct mad_route back = {
        {waiting->route.path.to, waiting->route.path.from, waiting->source_qpn, 0}, MAD_QKEY};

    if (mad_class(waiting->mad) == CLASS_CM)
        cm_input(&device->cm, &back, waiting->mad);
    else if (device->answer && mad_method(waiting->mad) == METHOD_GET_RESPONSE &&
             mad_transaction(waiting->mad) == mad_transaction(device->answer))
        memcpy(device->answer, waiting->mad, MAD_BYTES);
    else
        agent_input(&device->agent, &back, waiting->mad);
}

static size_t build(uint8_t *ip, const struct waiting_mad *waiting)
{
    const struct qp_path *path = &waiting->route.path;
    uint8_t *payload = roce_begin(
        ip, &(struct roce_packet){path->from, path->to, .opcode = ROCE_UD + ROCE_SEND_ONLY,
                                  .qpn = path->qpn, .qkey = waiting->route.qkey,
                                  .source_qpn = waiting->source_qpn, .length = MAD_BYTES});

    memcpy(payload, waiting->mad, MAD_BYTES);
    return roce_end(ip, payload, MAD_BYTES);
}

/* False if it has to wait. We answer for a process that has gone, once its window has been called
 * again, since another may have taken it. */
static bool pass_on(struct device *device, const struct waiting_mad *waiting)
{
    const struct qp_path *path = &waiting->route.path;
    const bool is_remote = waiting->is_ours && !engine_is_local(&device->engine, path->to);
    const int window = is_remote ? -1
                       : path->qpn == MAD_QPN
                           ? addressee(device, waiting->mad, path->to)
                           : (int)(path->qpn >> ROCE_QPN_SHIFT) % WINDOWS_PER_ISR;
    const bool is_for_another =
        window >= 0 && (path->qpn != MAD_QPN || (unsigned)window != device->engine.window);

    if (is_for_another &&
        (!local_has_room(device, window) ||
         (!local_is_open(device, window) && device->engine.now < waiting->came_at + 2 * ABSENCE)))
        return false;
    if (is_remote ? udp_listen(device, false) : is_for_another && local_is_stalled(device, window))
        return true; /* it is lost, and its sender will try again or time out */
    uint8_t *ip = is_remote ? udp_room(device) : device->packet;

    if (!ip)
        return false;
    const size_t size = build(ip, waiting);

    if (waiting->is_ours && (!device->engine.port.is_up || tap_loses(&device->tap)))
        return true;
    if (is_remote) {
        udp_send(device, MAD_QPN, &(struct qp_path){path->from, path->to, 0, 0}, size);
        return true;
    }
    if (waiting->is_ours)
        tap_see(&device->tap, ip, size);
    if ((!is_for_another || !local_send(device, window, ip, size)) && path->qpn == MAD_QPN)
        handle(device, waiting);
    return true;
}

static void drop(struct device *device, struct waiting_mad *waiting)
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
        if (waiting->ended >= 0)
            cm_forget_window(&device->cm, waiting->ended);
        const bool is_done = waiting->ended >= 0 || now >= waiting->came_at + LONGEST_WAIT ||
                             pass_on(device, waiting);

        next = TAILQ_NEXT(waiting, entry);
        if (is_done)
            drop(device, waiting);
    }
}

int qp1_ask(struct device *device, uint32_t address, uint8_t *mad)
{
    const struct mad_route route = {{gids_source_for(address), address, MAD_QPN, 0}, MAD_QKEY};
    const uint64_t end = now_ns() + device->cm.connect_timeout;

    set_mad_transaction(mad, (uint64_t)device->engine.window << TRANSACTION_WINDOW_SHIFT |
                                 random_word() >> (64 - TRANSACTION_WINDOW_SHIFT));
    device_lock(device);
    int error = !route.path.from ? fail(ENETUNREACH, "there is no route to it")
                : engine_is_local(&device->engine, address) ? 0
                                                            : udp_listen(device, false);

    device->answer = mad;
    for (unsigned polls = 0; !error && mad_method(mad) != METHOD_GET_RESPONSE; polls++) {
        if (polls % POLLS_PER_TRY == 0)
            qp1_send(device, &route, mad);
        device_poll(device);
        device_unlock(device);
        usleep(ASKING_POLL_US);
        device_lock(device);
        error = device->engine.now < end || mad_method(mad) == METHOD_GET_RESPONSE
                    ? 0
                    : fail(ETIMEDOUT, "no agent answers: no program listens or connects there "
                                      "under shfi verbs, or it is cut off");
    }
    device->answer = NULL;
    device_unlock(device);
    return error;
}

void qp1_close(struct device *device)
{
    for (struct waiting_mad *waiting = TAILQ_FIRST(&device->mads), *next; waiting; waiting = next) {
        next = TAILQ_NEXT(waiting, entry);
        drop(device, waiting);
    }
    for (struct waiting_mad *spare; (spare = take_spare(device));)
        free(spare);
    cm_free(&device->cm);
    services_close(device);
}
