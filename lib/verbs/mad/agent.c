#include "verbs/mad/agent.h"
#include "core/base/crc.h"

#include <rdma/rdma_cma.h>
#include <stdio.h>

/* Between the runs of a looping test, and between the sends of a trap that is not repressed. */
#define PERIOD (100 * MILLISECOND)

enum {
    SENDS_TRAPS = 1 << 0,
    KEEPS_NOTICES = 1 << 1,
    RESPONSE_TIME = 18, /* 4.096 us times two to this power */
    TRAP_TRIES = 10,
    TYPE_URGENT = 1,
    TYPE_INFO = 4,
    TYPE_EMPTY = 0x7F,
    VENDOR_SPECIFIC = 0xFFFF,
    ALL_OPERATIONS = 0xFF,
};

/* A request that is being handled, and its response. */
struct dm_exchange {
    struct agent *agent;
    const struct mad_route *back;
    const uint8_t *in;
    bool sets;      /* the method is Set */
    unsigned slot;  /* that the request names, counted from 1 */
    unsigned count; /* of the controllers in `windows` */
    uint16_t windows[DM_SLOTS];
    struct unit_state unit;
    uint8_t out[MAD_BYTES];
};

const char *port_space_name(uint64_t service)
{
    const uint64_t space = service >> 16;

    return space == RDMA_PS_TCP     ? "tcp"
           : space == RDMA_PS_UDP   ? "udp"
           : space == RDMA_PS_IB    ? "ib"
           : space == RDMA_PS_IPOIB ? "ipoib"
                                    : NULL;
}

/* The I/O unit's attributes. Each handler returns the response's status. */

/* ClassPortInfo. A host can direct traps only to itself. */
static unsigned handle_class_port_info(struct dm_exchange *exchange)
{
    struct mad_route *traps = &exchange->unit.traps;
    union ibv_gid gid;

    memcpy(&gid, exchange->in + port_info_trap_gid_at, sizeof gid);
    if (exchange->sets && gid_address(&gid) && gid_address(&gid) != exchange->back->path.to)
        return STATUS_BAD_VALUE;
    if (exchange->sets)
        *traps = (struct mad_route){
            {exchange->back->path.from, gid_address(&gid), port_info_trap_qpn(exchange->in), 0},
            port_info_trap_qkey(exchange->in)};
    gid = gid_of(traps->path.to);
    memcpy(exchange->out + port_info_trap_gid_at, &gid, sizeof gid);
    set_port_info_base_version(exchange->out, MAD_BASE_VERSION);
    set_port_info_class_version(exchange->out, DM_VERSION);
    set_port_info_capabilities(exchange->out, SENDS_TRAPS | KEEPS_NOTICES);
    set_port_info_response_time(exchange->out, RESPONSE_TIME);
    set_port_info_trap_qpn(exchange->out, traps->path.qpn);
    set_port_info_trap_qkey(exchange->out, traps->qkey);
    return 0;
}

static void write_notice(uint8_t *mad, const struct unit_state *unit)
{
    set_notice_type(mad, !unit->cause                        ? TYPE_EMPTY
                         : unit->cause == NOTICE_TEST_FAILED ? TYPE_URGENT
                                                             : TYPE_INFO);
    set_notice_count(mad, unit->cause != 0);
    set_notice_cause(mad, unit->cause);
    set_notice_slot(mad, unit->slot);
    set_notice_code(mad, unit->code);
}

/* The Notice queue holds only the newest Notice, and a Set empties it. */
static unsigned handle_notice(struct dm_exchange *exchange)
{
    if (exchange->sets)
        exchange->unit.cause = exchange->unit.slot = exchange->unit.code = 0;
    write_notice(exchange->out, &exchange->unit);
    return 0;
}

static unsigned handle_unit_info(struct dm_exchange *exchange)
{
    const uint32_t checksum =
        checksum_crc32(0, exchange->windows, exchange->count * sizeof *exchange->windows);

    exchange->unit.change_id += checksum != exchange->unit.checksum;
    exchange->unit.checksum = checksum;
    set_unit_change_id(exchange->out, exchange->unit.change_id);
    set_unit_slots(exchange->out, DM_SLOTS);
    for (unsigned i = 0; i <= DM_SLOTS; i++)
        bits_set(exchange->out + unit_controllers_at, 4 * i, 4,
                 i == DM_SLOTS ? UINT8_MAX : i < exchange->count);
    return 0;
}

/* The controllers' attributes. */

/* Other hosts get no name and a process id of 0, unless the program's user has allowed it. */
static void describe_controller(const struct dm_exchange *exchange, struct controller *controller)
{
    const struct agent *agent = exchange->agent;
    const bool for_this_host = engine_is_local(agent->engine, exchange->back->path.to);

    agent->ops->describe(agent->engine->owner, exchange->windows[exchange->slot - 1], for_this_host,
                         controller);
    if (!for_this_host && !controller->shows_name) {
        controller->pid = 0;
        memset(controller->name, 0, sizeof controller->name);
    }
}

static unsigned handle_profile(struct dm_exchange *exchange)
{
    uint8_t *out = exchange->out;
    struct controller controller;

    describe_controller(exchange, &controller);
    set_profile_guid(out, guid_of(exchange->back->path.from) ^ (uint64_t)controller.window << 32);
    set_profile_vendor_id(out, ROCE_VENDOR_ID);
    set_profile_device_id(out, controller.window);
    set_profile_subsystem_id(out, controller.pid);
    set_profile_io_class(out, VENDOR_SPECIFIC);
    set_profile_io_subclass(out, VENDOR_SPECIFIC);
    set_profile_send_depth(out, ROCE_MOST_WRS);
    set_profile_read_depth(out, ROCE_MOST_READS);
    set_profile_send_size(out, ROCE_MOST_MESSAGE);
    set_profile_rdma_size(out, ROCE_MOST_MESSAGE);
    set_profile_operations(out, ALL_OPERATIONS);
    set_profile_services(out, controller.service_count);
    memcpy(out + profile_name_at, controller.name, sizeof controller.name);
    return 0;
}

static unsigned handle_service_entries(struct dm_exchange *exchange)
{
    const unsigned first = mad_modifier(exchange->in) & UINT8_MAX,
                   last = mad_modifier(exchange->in) >> 8 & UINT8_MAX;
    struct controller controller;

    describe_controller(exchange, &controller);
    if (last - first >= DM_SERVICES_PER_MAD)
        return STATUS_BAD_VALUE;
    for (unsigned i = first; i <= last && i < controller.service_count; i++) {
        uint8_t *entry = exchange->out + DM_DATA + (size_t)(i - first) * DM_SERVICE_BYTES;
        const char *space = port_space_name(controller.services[i]);

        snprintf((char *)entry + service_name_at, service_name_bytes, "%s:%u", space ? space : "?",
                 controller.services[i] & UINT16_MAX);
        set_service_id(entry, controller.services[i]);
    }
    return first < controller.service_count ? 0 : STATUS_NO_SERVICES;
}

/* Diagnostic tests. */

/* Records a Notice, and starts sending it as a trap. */
static void make_notice(struct agent *agent, struct unit_state *unit, unsigned cause)
{
    unit->cause = cause;
    unit->slot = agent->slot;
    unit->code = agent->code;
    mad_begin(agent->trap, CLASS_DM, METHOD_TRAP, ATTRIBUTE_NOTICE,
              (uint64_t)agent->engine->window << TRANSACTION_WINDOW_SHIFT | ++agent->traps);
    write_notice(agent->trap, unit);
    agent->traps_left = TRAP_TRIES;
    agent->due = agent->engine->now;
}

static void run_test(struct agent *agent, struct unit_state *unit)
{
    const struct engine *engine = agent->engine;

    agent->code = (engine->port.bad_icrcs != agent->bad_icrcs ? DIAG_BAD_ICRC : 0) |
                  (engine->port.bad_packets != agent->bad_packets ? DIAG_BAD_PACKET : 0);
    for (unsigned i = 0; i < ROCE_QPS; i++)
        agent->code |=
            engine->qps[i] && engine->qps[i]->state >= IBV_QPS_SQE ? DIAG_QP_IN_ERROR : 0;
    agent->loops &= !agent->code;
    if (agent->code)
        make_notice(agent, unit, NOTICE_TEST_FAILED);
}

void agent_run_timers(struct agent *agent)
{
    struct unit_state unit;

    agent->ops->load(agent->engine->owner, &unit);
    if (agent->loops) {
        run_test(agent, &unit);
        if (agent->code)
            agent->ops->store(agent->engine->owner, &unit);
    }
    agent->traps_left = unit.traps.path.to ? agent->traps_left : 0;
    if (agent->traps_left && agent->traps_left--)
        agent->send(agent->engine->owner, &unit.traps, agent->trap);
    agent->due = agent->loops || agent->traps_left ? agent->engine->now + PERIOD : NEVER;
}

static unsigned handle_diagnostic_timeout(struct dm_exchange *exchange)
{
    set_diagnostic_timeout_ms(exchange->out, PERIOD / MILLISECOND);
    return 0;
}

/* A controller is always ready. A Set clears the errors seen so far, and ends a looping test. */
static unsigned handle_prepare_to_test(struct dm_exchange *exchange)
{
    struct agent *agent = exchange->agent;

    if (exchange->sets) {
        agent->slot = exchange->slot;
        agent->code = agent->loops = false;
        agent->bad_icrcs = agent->engine->port.bad_icrcs;
        agent->bad_packets = agent->engine->port.bad_packets;
        make_notice(agent, &exchange->unit, NOTICE_READY_TO_TEST);
    }
    return 0;
}

static unsigned handle_test(struct dm_exchange *exchange)
{
    struct agent *agent = exchange->agent;

    agent->slot = exchange->slot;
    agent->loops = mad_attribute(exchange->in) == DM_TEST_LOOP;
    agent->due = agent->engine->now;
    run_test(agent, &exchange->unit);
    return 0;
}

static unsigned handle_diag_code(struct dm_exchange *exchange)
{
    set_diag_code(exchange->out, exchange->agent->code);
    return 0;
}

/* Dispatch. */

static const struct attribute_row {
    enum mad_attribute attribute;
    bool gets;
    bool sets;
    unsigned (*handler)(struct dm_exchange *exchange);
} rows[] = {
    {ATTRIBUTE_CLASS_PORT_INFO, true, true, handle_class_port_info},
    {ATTRIBUTE_NOTICE, true, true, handle_notice},
    {DM_UNIT_INFO, true, false, handle_unit_info},
    {DM_PROFILE, true, false, handle_profile},
    {DM_SERVICE_ENTRIES, true, false, handle_service_entries},
    {DM_DIAGNOSTIC_TIMEOUT, true, false, handle_diagnostic_timeout},
    {DM_PREPARE_TO_TEST, true, true, handle_prepare_to_test},
    {DM_TEST_ONCE, false, true, handle_test},
    {DM_TEST_LOOP, false, true, handle_test},
    {DM_DIAG_CODE, true, false, handle_diag_code},
};

static uint32_t slot_of(const uint8_t *mad)
{
    return mad_modifier(mad) >> (mad_attribute(mad) == DM_SERVICE_ENTRIES ? 16 : 0);
}

static bool is_request(const uint8_t *mad)
{
    return !(mad_method(mad) & METHOD_RESPONSE_BIT) && mad_method(mad) != METHOD_TRAP_REPRESS &&
           mad_method(mad) != METHOD_TRAP && mad_method(mad) != METHOD_SEND;
}

int agent_destination_window(struct agent *agent, const uint8_t *mad)
{
    uint16_t windows[DM_SLOTS];

    if (!is_request(mad))
        return mad_transaction(mad) >> TRANSACTION_WINDOW_SHIFT;
    return mad_attribute(mad) >= DM_PREPARE_TO_TEST &&
                   slot_of(mad) - 1 < agent->ops->list(agent->engine->owner, windows)
               ? windows[slot_of(mad) - 1]
               : -1;
}

/* Checks the request and runs its attribute's handler. Returns the response's status. */
static unsigned dispatch_request(struct dm_exchange *exchange)
{
    const uint8_t *in = exchange->in;
    const struct attribute_row *row = rows;
    struct agent *agent = exchange->agent;

    if (mad_class(in) != CLASS_DM)
        return STATUS_BAD_ATTRIBUTE;
    if (mad_class_version(in) != DM_VERSION)
        return STATUS_BAD_VERSION;
    if (mad_method(in) != METHOD_GET && !exchange->sets)
        return STATUS_BAD_METHOD;
    while (row->attribute != mad_attribute(in) || !(exchange->sets ? row->sets : row->gets)) {
        if (++row == rows + RTE_DIM(rows))
            return STATUS_BAD_ATTRIBUTE;
    }
    exchange->count = agent->ops->list(agent->engine->owner, exchange->windows);
    if (row->attribute >= DM_PROFILE && exchange->slot - 1 >= exchange->count)
        return exchange->slot - 1 < DM_SLOTS ? STATUS_EMPTY_SLOT : STATUS_BAD_VALUE;
    if (row->attribute >= DM_PREPARE_TO_TEST &&
        exchange->windows[exchange->slot - 1] != agent->engine->window)
        return STATUS_FAILURE; /* the slots have just changed */
    agent->ops->load(agent->engine->owner, &exchange->unit);
    const unsigned status = row->handler(exchange);

    if (exchange->sets || row->attribute == DM_UNIT_INFO)
        agent->ops->store(agent->engine->owner, &exchange->unit);
    return status;
}

void agent_input(struct agent *agent, const struct mad_route *back, const uint8_t *mad)
{
    struct dm_exchange exchange = {agent, back, mad, mad_method(mad) == METHOD_SET,
                                   .slot = slot_of(mad)};

    if (mad_method(mad) == METHOD_TRAP_REPRESS &&
        mad_transaction(mad) == mad_transaction(agent->trap))
        agent->traps_left = 0;
    if (!is_request(mad))
        return;
    mad_begin(exchange.out, mad_class(mad),
              exchange.sets ? METHOD_GET_RESPONSE : METHOD_RESPONSE_BIT | mad_method(mad),
              mad_attribute(mad), mad_transaction(mad));
    set_mad_modifier(exchange.out, mad_modifier(mad));
    set_mad_status(exchange.out, dispatch_request(&exchange));
    agent->send(agent->engine->owner, back, exchange.out);
}
