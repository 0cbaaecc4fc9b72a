/* Ports on two hosts, and the hubs between them. */
#include <spawn.h>

#include "ether/sample.h"
#include "support/registers.h"

DRIVER_SUITE(hubs);

/* Starts `shfi hub` for that host, and waits until it is ready. The hub dies with the test. */
static pid_t start_daemon(unsigned host)
{
    char command[128];
    const char *argv[] = {"sh", "-c", command, NULL};
    pid_t child;

    on_host(host);
    unlink("hub.log");
    snprintf(command, sizeof command,
             "exec setpriv --pdeathsig KILL shfi hub --config fabric.ini --host h%u 2>hub.log",
             host);
    cr_assert_eq(posix_spawnp(&child, argv[0], NULL, NULL, (char **)argv, environ), 0);
    AWAIT(sh("sleep 0.02; grep -s 'is ready' hub.log").status == 0);
    return child;
}

/* Sends broadcasts until one with this mark has arrived. */
static void await_crossing(uint16_t from, uint16_t to, uint8_t mark)
{
    uint8_t bytes[RTE_ETHER_MIN_LEN], seen = 0;

    memset(bytes, 0xFF, sizeof bytes);
    bytes[RTE_ETHER_HDR_LEN] = mark;
    UNTIL (seen == mark) {
        struct rte_mbuf *frame = frame_of(pool, bytes, sizeof bytes, MBUF_BYTES);

        if (!rte_eth_tx_burst(from, 0, &frame, 1))
            rte_pktmbuf_free(frame);
        usleep(2000);
        for (; seen != mark && rte_eth_rx_burst(to, 0, &frame, 1); rte_pktmbuf_free(frame))
            seen = rte_pktmbuf_mtod(frame, uint8_t *)[RTE_ETHER_HDR_LEN];
    }
}

/* A cable and the switch, each with a port on the replaced hub's host and one on the other. */
Test(hubs, ports_reconnect_by_themselves_when_a_hub_is_replaced)
{
    static const int signals[] = {SIGTERM, SIGKILL, SIGKILL, SIGTERM};
    pid_t daemons[] = {start_daemon(1), start_daemon(2)};
    uint16_t ports[4];

    ports[0] = open_port("win=1,peer=2:1,%s", on_host(1));
    ports[1] = open_port("win=1,peer=1:1,%s", on_host(2));
    ports[2] = open_port("win=2,switch=1,%s", on_host(1));
    ports[3] = open_port("win=2,switch=1,%s", on_host(2));
    for (size_t round = 0; round <= RTE_DIM(signals); round++) {
        pid_t *daemon = &daemons[round % 2];

        for (size_t i = 0; i < RTE_DIM(ports); i++) {
            await_crossing(ports[i], ports[i ^ 1], 1 + round);
            cr_assert(is_up(ports[i]) && xstat(ports[i], "peer_departures") >= round);
        }
        if (round == RTE_DIM(signals))
            break;
        cr_assert(kill(*daemon, signals[round]) == 0 && waitpid(*daemon, NULL, 0) == *daemon);
        *daemon = start_daemon(1 + round % 2);
    }
}

Test(hubs, a_port_closes_while_its_hub_is_stopped_and_its_frames_arrive_later, .timeout = 60)
{
    const pid_t daemon = start_daemon(1);
    uint16_t from = open_port("win=1,peer=2:1,%s", on_host(1));
    uint16_t to = open_port("win=1,peer=1:1,%s", on_host(2));
    unsigned received = 0;

    transfer_numbered(from, to, 10);
    cr_assert(kill(daemon, SIGSTOP) == 0 && waitpid(daemon, NULL, WUNTRACED) == daemon);
    cr_assert_eq(numbered_send(pool, from, 0, 10), 10);
    remove_port(from);
    cr_assert_eq(kill(daemon, SIGCONT), 0);
    UNTIL (received == 10)
        received += receive_numbered(to, received, 32);
}

static void assert_clean_registers(const char *request)
{
    if (vector_registers_are_dirty())
        cr_assert_fail("%s left the vector registers dirty", request);
}

static void transfer_checking_registers(uint16_t from, uint16_t to)
{
    static struct sample sample;

    for (uint64_t number = 0; number < 300; number++) {
        sample_choose(&sample, number);
        cr_assert_eq(rte_eth_macaddr_get(to, (struct rte_ether_addr *)sample.bytes), 0);
        struct rte_mbuf *frame = sample_frame(&sample, MBUF_BYTES);
        unsigned count = 0;

        frame->ol_flags = number % 3 ? 0 : RTE_MBUF_F_TX_VLAN;
        UNTIL (count) {
            clean_vector_registers();
            count = rte_eth_tx_burst(from, 0, &frame, 1);
            assert_clean_registers("rte_eth_tx_burst()");
        }
        UNTIL (!count) {
            clean_vector_registers();
            count -= rte_eth_rx_burst(to, 0, &frame, 1);
            assert_clean_registers("rte_eth_rx_burst()");
        }
        rte_pktmbuf_free(frame);
    }
}

Test(hubs, no_burst_leaves_the_vector_registers_dirty_on_one_host_or_between_two)
{
    const struct rte_eth_conf busy = {
        .rxmode = {.mq_mode = RTE_ETH_MQ_RX_RSS,
                   .offloads = RTE_ETH_RX_OFFLOAD_CHECKSUM | RTE_ETH_RX_OFFLOAD_VLAN_STRIP},
        .rx_adv_conf.rss_conf.rss_hf = RTE_ETH_RSS_IP};
    uint16_t ports[8];

    if (!can_see_vector_state())
        cr_skip_test("this processor cannot say which registers are in use");
    ports[0] = probe_port("win=1,peer=2");
    ports[1] = probe_port("win=2,peer=1");
    ports[2] = probe_port("win=3,peer=4,zero-copy=1");
    ports[3] = probe_port("win=4,peer=3,zero-copy=1");
    ports[4] = probe_port("win=5,switch=1");
    ports[5] = probe_port("win=6,switch=1");
    ports[6] = probe_port("win=1,peer=2:1,%s", on_host(1));
    ports[7] = probe_port("win=1,peer=1:1,%s", on_host(2));
    for (size_t i = 0; i < RTE_DIM(ports); i++)
        start_port(ports[i], 1, 1, i % 2 ? &busy : NULL);
    for (size_t i = 0; i < RTE_DIM(ports); i++) {
        await_crossing(ports[i], ports[i ^ 1], 1);
        transfer_checking_registers(ports[i], ports[i ^ 1]);
    }
}
