/*
 * The kernel's own traffic over net_shfi. In each network namespace, a testpmd bridges a tap port
 * to a net_shfi port.
 */
#include <unistd.h>

#include "pmd/testpmd.h"

enum {
    HOSTS = 3,
    PINGS = 5,
    STREAM_BYTES = 2 << 20
};

PROGRAM_SUITE(kernel);

static const char *network;

/* Each host's eth0 has no address, so only a hub can use it. */
static void make_hosts(void)
{
    need_namespaces();
    if (access("/dev/net/tun", R_OK | W_OK))
        cr_skip_test("tap ports need /dev/net/tun");
    network = namespaces_open(text("hosts %d", HOSTS));
}

static const char *on_host(int host)
{
    return text("%s nsenter --net=/run/netns/h%d", network, host);
}

/*
 * Starts the host's testpmd, and gives its tap interface the address 192.0.2.HOST+1. The tap
 * interface has the same MAC address as the net_shfi port.
 */
static struct program *start_bridge(int host, const char *device, const char *mac)
{
    struct program *bridge = testpmd_start((struct testpmd_plan){
        .prefix = on_host(host),
        .devices = text("%s --vdev net_tap0,iface=tap0,mac=%s", device, mac)});
    /* ARP would otherwise give up after three seconds, and ping with it. */
    struct outcome outcome = sh("%s ip address add 192.0.2.%d/24 dev tap0 && "
                                "%s ip ntable change name arp_cache dev tap0 mcast_probes %d",
                                on_host(host), host + 1, on_host(host), TIMEOUT_SECONDS);

    assert_succeeds(outcome);
    return bridge;
}

/* With a deadline, ping goes on until that many replies have come. */
static void assert_pings(int from, int to, int bytes)
{
    struct outcome outcome = sh("%s ping -n -i 0.01 -c %d -w %d -s %d -p c3a5 192.0.2.%d",
                                on_host(from), PINGS, TIMEOUT_SECONDS, bytes, to + 1);

    assert_succeeds(outcome);
    cr_assert_geq(number_after(outcome.out, "transmitted,"), PINGS, "%s", outcome.out);
    cr_assert(!strstr(outcome.out, "wrong data") && !strstr(outcome.out, "DUP!") &&
                  !strstr(outcome.out, "BAD CHECKSUM"),
              "%s", outcome.out);
}

/* Runs iperf3 with --reverse, so that the client counts bytes that arrived, not bytes queued. */
static void assert_streams(int from, int to)
{
    struct program *server = program_start(
        text("%s iperf3 --server --one-off --forceflush", on_host(from)), "listening");
    struct outcome outcome = sh("%s iperf3 --client 192.0.2.%d --reverse --bytes %d --json | "
                                "jq -e '.end.sum_received.bytes >= %d'",
                                on_host(to), from + 1, STREAM_BYTES, STREAM_BYTES);

    assert_succeeds(outcome);
    program_end(server, 0);
}

Test(kernel, icmpecho_answers_arp_and_ping)
{
    make_hosts();
    struct program *bridge = start_bridge(0, cable(1, 2, ""), "02:53:00:00:00:01");
    struct program *answerer = testpmd_start((struct testpmd_plan){.devices = cable(2, 1, "")});

    testpmd_forward(answerer, "icmpecho");
    testpmd_forward(bridge, "io");
    assert_pings(0, 1, 56);
    assert_pings(0, 1, 1472);
    assert_counters_add_up(bridge, answerer, 0);
    cr_assert_gt(testpmd_counters(answerer, 0).tx_frames, 2 * PINGS);
    program_end(bridge, 0);
    program_end(answerer, 0);
}

Test(kernel, ping_and_iperf3_cross_a_cable)
{
    struct program *bridges[2];

    make_hosts();
    for (int host = 0; host < 2; host++)
        bridges[host] =
            start_bridge(host, cable(host, !host, ""), text("02:53:00:00:00:0%d", host));
    for (int host = 0; host < 2; host++)
        testpmd_forward(bridges[host], "io");
    for (int host = 0; host < 2; host++) {
        assert_pings(host, !host, host ? 1 : 8000);
        assert_streams(host, !host);
    }
    assert_counters_add_up(bridges[0], bridges[1], 0);
    for (int host = 0; host < 2; host++)
        program_end(bridges[host], 0);
}

static void check_switch(bool across)
{
    struct program *bridges[HOSTS];

    make_hosts();
    for (int host = 0; host < HOSTS; host++) {
        const char *fabric = across ? text(",config=fabric.ini,host=h%d,dir=h%d", host, host) : "";

        bridges[host] = start_bridge(host, text("--vdev net_shfi0,win=%d,switch=1%s", host, fabric),
                                     text("02:53:00:0%d:00:0%d", across ? host + 1 : 0, host));
        testpmd_do(bridges[host], "set promisc 0 off");
        testpmd_forward(bridges[host], "io");
    }
    for (int host = 0; host < HOSTS; host++)
        assert_pings(host, (host + 1) % HOSTS, 2000);

    for (int from = 0; from < HOSTS; from++) {
        int to = (from + 1) % HOSTS, bystander = (from + 2) % HOSTS;

        /* Promiscuous, so that only the switch, and not the port's filter, keeps frames away. */
        testpmd_do(bridges[bystander], "set promisc 0 on");
        testpmd_do(bridges[bystander], "clear port stats 0");
        testpmd_do(bridges[to], "clear port stats 0");
        assert_streams(from, to);
        cr_assert_geq(testpmd_counters(bridges[to], 0).rx_bytes, STREAM_BYTES);
        cr_assert_lt(testpmd_counters(bridges[bystander], 0).rx_bytes, STREAM_BYTES / 10);
        testpmd_do(bridges[bystander], "set promisc 0 off");
    }
    for (int host = 0; host < HOSTS; host++)
        program_end(bridges[host], 0);
}

Test(kernel, ping_and_iperf3_run_among_three_namespaces_through_the_switch)
{
    check_switch(false);
}

Test(kernel, ping_and_iperf3_run_among_three_hosts_through_the_switch)
{
    check_switch(true);
}
