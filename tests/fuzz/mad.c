/* Two connection managers and a DM agent, which get damaged MADs among those that they exchange. */
#include "core/wire/wire.h"
#include "fuzz/fuzz.h"
#include "verbs/lab.h"
#include "verbs/mad/agent.h"
#include "verbs/mad/cm.h"

enum {
    MOST_STEPS = 64,
    MOST_USERS = 8,
    MOST_QUEUED = 256,
    SERVICE_PORT = 7000,
};

static struct tape *choices;
static struct cm managers[2];
static struct agent agent;
static struct unit_state unit;
static struct connection *users[MOST_USERS];
static unsigned events[MOST_USERS];
static unsigned queued;
static struct queued_mad {
    struct side *to;
    uint8_t mad[MAD_BYTES];
} queue[MOST_QUEUED];

static void send_mad(void *owner, const struct mad_route *route, const uint8_t *mad)
{
    if (queued == MOST_QUEUED)
        return;
    queue[queued].to = owner == &near ? &far : &near;
    memcpy(queue[queued++].mad, mad, MAD_BYTES);
}

static struct mad_route route_from(const struct side *side)
{
    return (struct mad_route){{side->address, (side == &near ? &far : &near)->address, MAD_QPN, 0},
                              MAD_QKEY};
}

static void deliver(struct side *to, const uint8_t *original, bool damages)
{
    const struct mad_route back = route_from(to);
    uint8_t mad[MAD_BYTES];

    memcpy(mad, original, sizeof mad);
    if (damages)
        tape_damage(choices, mad, sizeof mad);
    decode_mad(mad);
    REQUIRE(agent_destination_window(&agent, mad) < WINDOWS_PER_ISR);
    if (mad_class(mad) == CLASS_CM)
        cm_input(&managers[to == &far], &back, mad);
    else if (to == &near)
        agent_input(&agent, &back, mad);
}

static void deliver_queued(void)
{
    for (unsigned i = 0; i < queued; i++) {
        const size_t choice = tape_below(choices, 4);

        if (choice == 1 || choice == 2)
            deliver(queue[i].to, queue[i].mad, true);
        if (choice != 1)
            deliver(queue[i].to, queue[i].mad, false);
    }
    queued = 0;
}

/* The managers' users. */

static int on_request(struct connection *connection, struct cm_data data)
{
    struct connection **user = &users[tape_below(choices, MOST_USERS)];

    touch_bytes(data.bytes, data.length);
    if (*user)
        return tape_below(choices, 2) ? REJECT_BAD_SERVICE : -1;
    connection->user = user;
    *user = connection;
    events[user - users] = 0;
    return 0;
}

static void on_event(struct connection *connection, enum rdma_cm_event_type event, int status,
                     struct cm_data data)
{
    REQUIRE(connection->user && *(struct connection **)connection->user == connection);
    REQUIRE(++events[(struct connection **)connection->user - users] <= CM_MOST_EVENTS);
    touch_bytes(data.bytes, data.length);
}

static void connect_from(struct side *side, struct connection **user, struct cm_data data)
{
    struct connection *connection = *user = cm_open(&managers[side == &far], user);
    const bool is_lookup = tape_below(choices, 4) == 1;

    REQUIRE(connection);
    events[user - users] = 0;
    connection->type = is_lookup ? IBV_QPT_UD : IBV_QPT_RC;
    connection->service = (is_lookup ? RDMA_PS_UDP : RDMA_PS_TCP) << 16 | SERVICE_PORT;
    connection->route = route_from(side);
    connection->mtu = IBV_MTU_1024;
    cm_connect(connection, data);
}

static void act_as_user(struct connection **user)
{
    static const uint8_t private[MAD_BYTES];
    const struct cm_data data = {private, tape_length(choices, sizeof private)};
    const size_t choice = tape_below(choices, 8);

    if (!*user) {
        connect_from(choice % 2 ? &far : &near, user, data);
    } else if (choice < 2) {
        cm_accept(*user, data);
    } else if (choice < 4) {
        cm_establish(*user);
    } else if (choice == 4) {
        cm_reject(*user, REJECT_BY_CONSUMER, data);
    } else if (choice == 5) {
        cm_disconnect(*user);
    } else if (choice == 6) {
        cm_note_traffic(*user);
    } else {
        cm_release(*user);
        *user = NULL;
    }
}

/* The agent's unit, of two controllers. */

static unsigned list_controllers(void *owner, uint16_t windows[DM_SLOTS])
{
    windows[0] = near.engine.window;
    windows[1] = far.engine.window;
    return 2;
}

static void describe_controller(void *owner, unsigned window, bool for_this_host,
                                struct controller *controller)
{
    *controller = (struct controller){
        window, false, 99, "server", window == near.engine.window ? DM_MOST_SERVICES : 0, {0}};
}

static void load_unit_state(void *owner, struct unit_state *state)
{
    *state = unit;
}

static void store_unit_state(void *owner, const struct unit_state *state)
{
    unit = *state;
}

static void query_agent(void)
{
    uint8_t mad[MAD_BYTES] = {MAD_BASE_VERSION, CLASS_DM, DM_VERSION};

    set_mad_method(mad, tape_below(choices, METHOD_TRAP_REPRESS + 1));
    set_mad_attribute(mad, tape_below(choices, DM_DIAG_CODE + 1));
    set_mad_modifier(mad, tape_take(choices, 4) & 0x3FFFF);
    deliver(&near, mad, true);
}

static void pass_time(uint64_t ns)
{
    far.engine.now = near.engine.now += ns;
    for (int i = 0; i < 2; i++) {
        if (near.engine.now >= managers[i].due)
            cm_run_timers(&managers[i]);
    }
    if (near.engine.now >= agent.due)
        agent_run_timers(&agent);
}

void fuzz_mad(struct tape *tape)
{
    static const struct cm_user user = {on_request, on_event};
    static const struct agent_ops ops = {list_controllers, describe_controller, load_unit_state,
                                         store_unit_state};

    lab_reset();
    choices = tape;
    unit = (struct unit_state){0};
    agent = (struct agent){&near.engine, send_mad, &ops, .due = NEVER};
    managers[0] = (struct cm){&near.engine, send_mad, &user, 4 * SECOND, .due = NEVER};
    managers[1] = (struct cm){&far.engine, send_mad, &user, 4 * SECOND, .due = NEVER};
    for (int step = 0; tape->left && step < MOST_STEPS; step++) {
        const size_t choice = tape_below(tape, 8);

        if (choice == 0)
            pass_time(tape_length(tape, 1 << 16) * MILLISECOND);
        else if (choice < 3)
            query_agent();
        else
            act_as_user(&users[tape_below(tape, MOST_USERS)]);
        deliver_queued();
    }
    for (int i = 0; i < MOST_USERS; users[i++] = NULL) {
        if (users[i])
            cm_release(users[i]);
    }
    cm_free(&managers[0]);
    cm_free(&managers[1]);
    queued = 0;
}
