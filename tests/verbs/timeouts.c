/* How long the connection manager waits for a reply, on the lab's clock. */
#include "lab.h"
#include "verbs/mad/cm.h"

#define TIMEOUT (4 * SECOND)

static struct cm client, server;
static bool server_is_reachable;
static uint8_t last_reply[MAD_BYTES];
static unsigned unreachables;

static struct mad_route route_from(const struct side *side, const struct side *to)
{
    return (struct mad_route){{side->address, to->address, MAD_QPN, 0}, MAD_QKEY};
}

static void send_mad(void *owner, const struct mad_route *route, const uint8_t *mad)
{
    const struct mad_route back = route_from(&far, &near);

    if (owner == &far)
        memcpy(last_reply, mad, MAD_BYTES);
    else if (server_is_reachable)
        cm_input(&server, &back, mad);
}

static int on_request_defer(struct connection *connection, struct cm_data data)
{
    return -1;
}

static void on_event(struct connection *connection, enum rdma_cm_event_type event, int status,
                     struct cm_data data)
{
    cr_assert_eq(event, RDMA_CM_EVENT_UNREACHABLE);
    unreachables++;
}

static void begin_connecting(void)
{
    static const struct cm_user user = {on_request_defer, on_event};

    lab_open();
    client = (struct cm){&near.engine, send_mad, &user, TIMEOUT, .due = NEVER};
    server = (struct cm){&far.engine, send_mad, &user, TIMEOUT, .due = NEVER};
    struct connection *connection = cm_open(&client, &client);

    connection->type = IBV_QPT_RC;
    connection->route = route_from(&near, &far);
    connection->mtu = IBV_MTU_1024;
    cr_assert_eq(cm_connect(connection, (struct cm_data){0}), 0);
}

static void end_connecting(void)
{
    cm_free(&client);
    cm_free(&server);
    lab_close();
}

/* Returns whether the client has given up. */
static bool run_for(uint64_t ns)
{
    const struct mad_route back = route_from(&near, &far);

    for (const uint64_t end = near.engine.now + ns; client.due < end;) {
        near.engine.now = RTE_MAX(near.engine.now, client.due);
        cm_run_timers(&client);
        if (server_is_reachable && !unreachables)
            cm_input(&client, &back, last_reply);
    }
    return unreachables;
}

TestSuite(cm_timeouts, .init = begin_connecting, .fini = end_connecting);

Test(cm_timeouts, a_server_that_only_sends_mras_times_out_after_a_quarter_of_an_hour)
{
    server_is_reachable = true;
    cr_assert_not(run_for(890 * SECOND));
    cr_assert(run_for(20 * SECOND));
}

Test(cm_timeouts, time_in_which_the_process_was_stopped_is_not_counted_as_silence)
{
    near.engine.now += 100 * TIMEOUT;
    cr_assert_not(run_for(TIMEOUT - SECOND));
    cr_assert(run_for(2 * SECOND));
}
