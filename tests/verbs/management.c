/* Device Management: the agent by itself, and shfi dm. */
#include "lab.h"
#include "pairs.h"
#include "verbs/mad/agent.h"

SUITE(dm);

Test(dm, shfi_dm_lists_the_servers_of_this_host_and_of_another_but_not_a_dead_one)
{
    for (int hosts = 1; hosts <= 2; hosts++) {
        struct outcome outcome = pair(hosts, "rping -s -C 1 -p 7000",
                                      "bash -c \"shfi dm $SERVER && shfi dm --test 1 $SERVER && "
                                      "rping -c -C 1 -p 7000 -a $SERVER\"");

        assert_lines(outcome, "1  tcp:7000", 1);
        assert_lines(outcome, hosts == 1 ? "  rping\n" : " -  -\n", 1);
        assert_lines(outcome, "Slot 1 passed.", 1);
    }
    assert_lines(sh("for port in 1 2 3 4 5 6; do shfi verbs rping -s -a 127.0.0.1 -p $port & done; "
                    "until [ $(shfi dm --json | wc -l) = 6 ]; do sleep 0.02; done; "
                    "kill -9 $!; wait $!; shfi dm --json | jq -sc 'map(.port) | sort'"),
                 "[1,2,3,4,5]", 1);
}

/* Three programs listen: on the loopback, everywhere, and everywhere with --show-name. */
Test(dm, another_host_learns_no_name_or_process_id_unless_the_user_allows_it)
{
    need_namespaces();
    assert_lines(
        sh("hosts 2 bash -ec 'trap \"kill \\$(jobs -p)\" EXIT; "
           "ip -n h0 address add 10.9.0.1/24 dev eth0; ip -n h1 address add 10.9.0.2/24 dev eth0; "
           "serve() { nsenter --net=/run/netns/h0 shfi verbs \"$@\" & }; "
           "serve rping -s -a 127.0.0.1 -p 1; serve rping -s -p 2; serve --show-name rping -s -p "
           "3; "
           "until [ $(on 0 shfi dm --json | wc -l) = 3 ]; do sleep 0.02; done; "
           "for host in 0 1; do on $host shfi dm --json 10.9.0.1 | "
           "jq -sc \"map([.port, .program, (.pid | type)]) | sort\"; done' | tr -d '\"'"),
        "[[1,rping,number],[2,rping,number],[3,rping,number]]\n"
        "[[2,null,null],[3,rping,number]]\n",
        1);
}

/* A unit with one controller, which is `near` and has six services. */

static struct unit_state unit;
static uint8_t sent[MAD_BYTES];
static unsigned sends;
static struct agent agent;
static bool shows_name = true;

static unsigned list_controllers(void *owner, uint16_t windows[DM_SLOTS])
{
    windows[0] = near.engine.window;
    return 1;
}

static void describe_controller(void *owner, unsigned window, bool for_this_host,
                                struct controller *controller)
{
    *controller = (struct controller){
        window,   shows_name, 99,
        "server", 6,          {0x1060001, 0x1060002, 0x1060003, 0x1060004, 0x1060005, 0x1110006}};
}

static void load_unit_state(void *owner, struct unit_state *state)
{
    *state = unit;
}

static void store_unit_state(void *owner, const struct unit_state *state)
{
    unit = *state;
}

static void record_sent_mad(void *owner, const struct mad_route *route, const uint8_t *mad)
{
    cr_assert_eq(route->path.to, far.address);
    memcpy(sent, mad, MAD_BYTES);
    sends++;
}

static void open_agent(void)
{
    static const struct agent_ops ops = {list_controllers, describe_controller, load_unit_state,
                                         store_unit_state};

    lab_open();
    agent = (struct agent){&near.engine, record_sent_mad, &ops, .due = NEVER};
}

static unsigned input_mad(const uint8_t *mad)
{
    agent_input(&agent, &(struct mad_route){{near.address, far.address, MAD_QPN, 0}, MAD_QKEY},
                mad);
    return mad_status(sent);
}

static unsigned send_request(unsigned method, enum mad_attribute attribute, uint32_t modifier)
{
    uint8_t mad[MAD_BYTES];

    mad_begin(mad, CLASS_DM, method, attribute, 77);
    set_mad_modifier(mad, modifier);
    input_mad(mad);
    cr_assert(mad_transaction(sent) == 77 && mad_method(sent) & METHOD_RESPONSE_BIT);
    return mad_status(sent);
}

static void pass_periods(int count)
{
    while (count-- && agent.due != NEVER) {
        near.engine.now = agent.due;
        agent_run_timers(&agent);
    }
}

TestSuite(dm_agent, .init = open_agent, .fini = lab_close);

Test(dm_agent, the_unit_its_controller_and_their_services_are_where_the_document_has_them)
{
    cr_assert(!send_request(METHOD_GET, DM_UNIT_INFO, 0) && sent[66] == DM_SLOTS &&
              sent[68] == 0x10 && sent[195] == 0x0F);
    cr_assert(!send_request(METHOD_GET, DM_PROFILE, 1) && sent[64 + 54] == 6 &&
              !strcmp((char *)sent + 128, "server"));
    cr_assert(!send_request(METHOD_GET, DM_SERVICE_ENTRIES, 1 << 16 | 5 << 8 | 4));
    cr_assert(!strcmp((char *)sent + 64, "tcp:5") && !strcmp((char *)sent + 112, "udp:6") &&
              sent[111] == 5);
    cr_assert(!send_request(METHOD_GET, DM_DIAGNOSTIC_TIMEOUT, 1) && sent[67] == 100);
}

Test(dm_agent, a_profile_for_another_host_has_no_byte_of_the_name_or_process_id)
{
    static const uint8_t zeros[profile_name_bytes];

    cr_assert(!send_request(METHOD_GET, DM_PROFILE, 1) && profile_subsystem_id(sent) == 99);
    shows_name = false;
    cr_assert(!send_request(METHOD_GET, DM_PROFILE, 1) && !profile_subsystem_id(sent));
    cr_assert_arr_eq(sent + profile_name_at, zeros, sizeof zeros);
}

Test(dm_agent, each_kind_of_bad_request_has_its_own_status)
{
    uint8_t mad[MAD_BYTES];

    cr_assert_eq(send_request(0x10, DM_UNIT_INFO, 0), 0x0008);
    cr_assert_eq(send_request(METHOD_SET, DM_UNIT_INFO, 0), 0x000C);
    cr_assert_eq(send_request(METHOD_GET, DM_PROFILE, 0), 0x001C);
    cr_assert_eq(send_request(METHOD_GET, DM_PROFILE, 256), 0x001C);
    cr_assert_eq(send_request(METHOD_GET, DM_PROFILE, 2), 0x0100);
    cr_assert_eq(send_request(METHOD_GET, DM_SERVICE_ENTRIES, 1 << 16 | 4 << 8), 0x001C);
    cr_assert_eq(send_request(METHOD_GET, DM_SERVICE_ENTRIES, 1 << 16 | 6 << 8 | 6), 0x0200);
    mad_begin(mad, CLASS_DM, METHOD_GET, DM_UNIT_INFO, 1);
    set_mad_class_version(mad, 2);
    cr_assert_eq(input_mad(mad), 0x0004);
}

Test(dm_agent, a_looping_test_that_fails_traps_until_it_is_repressed)
{
    uint8_t mad[MAD_BYTES];
    union ibv_gid gid = gid_of(far.address + 1);

    mad_begin(mad, CLASS_DM, METHOD_SET, ATTRIBUTE_CLASS_PORT_INFO, 1);
    memcpy(mad + port_info_trap_gid_at, &gid, sizeof gid);
    cr_assert_eq(input_mad(mad), STATUS_BAD_VALUE, "traps go only to whoever asks");
    gid = gid_of(far.address);
    memcpy(mad + port_info_trap_gid_at, &gid, sizeof gid);
    cr_assert(!input_mad(mad) && !send_request(METHOD_SET, DM_PREPARE_TO_TEST, 1) &&
              !send_request(METHOD_SET, DM_TEST_LOOP, 1));
    pass_periods(20);
    cr_assert(mad_method(sent) == METHOD_TRAP && notice_cause(sent) == NOTICE_READY_TO_TEST);
    near.engine.port.bad_icrcs++;
    sends = 0;
    pass_periods(2);
    cr_assert(sends == 2 && notice_cause(sent) == NOTICE_TEST_FAILED);
    set_mad_method(memcpy(mad, sent, MAD_BYTES), METHOD_TRAP_REPRESS);
    input_mad(mad);
    pass_periods(20);
    cr_assert_eq(sends, 2);
    cr_assert(!send_request(METHOD_GET, DM_DIAG_CODE, 1) && diag_code(sent) == DIAG_BAD_ICRC);
    cr_assert(!send_request(METHOD_GET, ATTRIBUTE_NOTICE, 0) && notice_count(sent) == 1);
    cr_assert(!send_request(METHOD_SET, ATTRIBUTE_NOTICE, 0) && notice_count(sent) == 0);
}
