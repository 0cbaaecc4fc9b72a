/* net_shfi through the ethdev calls, with both ends of the cable in the test's own process. */
#include <rte_bus_vdev.h>
#include <rte_ethdev.h>

#include "port/eal.h"
#include "support/windows.h"

enum {
    MBUFS = 2047,
    SEGMENT = 1000,
};

static struct rte_mempool *pool;

static void set_up(void)
{
    scratch_enter();
    assert_ok(eal_start(&(struct ports_plan){0}));
    pool = rte_pktmbuf_pool_create("test", MBUFS, 0, 0, RTE_PKTMBUF_HEADROOM + SEGMENT * 2,
                                   SOCKET_ID_ANY);
    cr_assert_not_null(pool);
}

TestSuite(driver, .init = set_up, .fini = scratch_leave);

static uint16_t open_port(unsigned window, unsigned peer)
{
    char name[32], arguments[32];
    uint16_t port;

    snprintf(name, sizeof name, "net_shfi%u", window);
    snprintf(arguments, sizeof arguments, "win=%u,peer=%u", window, peer);
    cr_assert_eq(rte_vdev_init(name, arguments), 0, "%s", eal_complaint());
    cr_assert_eq(rte_eth_dev_get_port_by_name(name, &port), 0);
    cr_assert_eq(rte_eth_dev_configure(port, 1, 1, &(struct rte_eth_conf){0}), 0);
    cr_assert_eq(rte_eth_rx_queue_setup(port, 0, 0, SOCKET_ID_ANY, NULL, pool), 0);
    cr_assert_eq(rte_eth_tx_queue_setup(port, 0, 0, SOCKET_ID_ANY, NULL), 0);
    cr_assert_eq(rte_eth_dev_start(port), 0);
    return port;
}

static void await_link(uint16_t port, bool up)
{
    struct rte_eth_link link;

    for (int tries = 0; rte_eth_link_get_nowait(port, &link) || link.link_status != up;
         usleep(1000))
        cr_assert_lt(tries++, WAIT_MS, "the link did not change");
}

/* Frames of one length come in runs. Every third run is in short segments. */
static size_t frame_length(uint64_t number)
{
    return number == 999 ? 65535 : 1 + text_length(number / 20);
}

static struct rte_mbuf *make_frame(uint64_t number)
{
    size_t segment = number / 20 % 3 ? 2 * SEGMENT : SEGMENT / 3;
    struct rte_mbuf *head = NULL;

    for (size_t offset = 0, length; offset < frame_length(number); offset += length) {
        struct rte_mbuf *mbuf = rte_pktmbuf_alloc(pool);

        cr_assert_not_null(mbuf);
        length = RTE_MIN(frame_length(number) - offset, segment);
        text_fill(rte_pktmbuf_append(mbuf, length), number, offset, length);
        cr_assert(!head || rte_pktmbuf_chain(head, mbuf) == 0);
        head = head ? head : mbuf;
    }
    return head;
}

static unsigned send_frames(uint16_t port, uint64_t first, unsigned count)
{
    struct rte_mbuf *frames[512];
    unsigned made = 0;

    for (; made < count && rte_mempool_avail_count(pool) > 300; made++)
        frames[made] = make_frame(first + made);
    unsigned sent = rte_eth_tx_burst(port, 0, frames, made);

    rte_pktmbuf_free_bulk(frames + sent, made - sent);
    return sent;
}

static unsigned receive_frames(uint16_t port, uint64_t first, unsigned most)
{
    static uint8_t whole[65535];
    struct rte_mbuf *frames[512];
    unsigned count = rte_eth_rx_burst(port, 0, frames, most);

    for (unsigned i = 0; i < count; i++) {
        const char *fault = "";

        cr_assert_eq(rte_mbuf_check(frames[i], 1, &fault), 0, "%s", fault);
        cr_assert(frames[i]->port == port && frames[i]->pkt_len == frame_length(first + i));
        cr_assert(text_matches(rte_pktmbuf_read(frames[i], 0, frames[i]->pkt_len, whole), first + i,
                               0, frames[i]->pkt_len));
    }
    rte_pktmbuf_free_bulk(frames, count);
    return count;
}

static void carry(uint16_t from, uint16_t to, uint64_t count)
{
    static const unsigned bursts[] = {1, 2, 33, 256, 257, 512};
    uint64_t sent = 0, received = 0, seed = count;

    await_link(from, true);
    for (uint64_t end = now_ns() + WAIT_MS * MILLISECOND; received < count;) {
        sent += send_frames(from, sent,
                            RTE_MIN((uint64_t)bursts[random_below(&seed, 6)], count - sent));
        received += receive_frames(to, received, bursts[random_below(&seed, 6)]);
        cr_assert_lt(now_ns(), end);
    }
    cr_assert_eq(rte_mempool_avail_count(pool), MBUFS);
}

Test(driver, frames_of_any_length_and_shape_cross_a_cable_and_are_counted)
{
    uint16_t from = open_port(1, 2), to = open_port(2, 1);
    struct rte_eth_stats out, in;

    carry(from, to, 10000);
    cr_assert(rte_eth_stats_get(from, &out) == 0 && rte_eth_stats_get(to, &in) == 0);
    cr_assert(out.opackets == 10000 && in.ipackets == 10000 && in.ibytes == out.obytes &&
              !in.ierrors && !out.oerrors);
    cr_assert(rte_eth_stats_reset(to) == 0 && rte_eth_stats_get(to, &in) == 0 && in.ipackets == 0);
}

Test(driver, a_loopback_returns_what_it_is_given)
{
    uint16_t port = open_port(1, 1);

    carry(port, port, 2000);
}

Test(driver, a_cable_pushes_back_until_its_peer_comes_and_delivers_after_it_has_left)
{
    uint16_t port = open_port(1, 2);

    for (int round = 0; round < 3; round++) {
        cr_assert_eq(send_frames(port, 0, 1), 0);
        uint16_t peer = open_port(2, 1);

        carry(port, peer, 100);
        await_link(peer, true);
        cr_assert_eq(send_frames(peer, 0, 10), 10);
        cr_assert_eq(rte_vdev_uninit("net_shfi2"), 0);
        await_link(port, false);
        cr_assert_eq(receive_frames(port, 0, 32), 10);
    }
}

Test(driver, frames_wait_while_the_receiver_is_stopped_or_out_of_mbufs)
{
    static struct rte_mbuf *hoard[MBUFS];
    uint16_t from = open_port(1, 2), to = open_port(2, 1);
    struct rte_eth_stats stats;
    unsigned received = 0;

    await_link(from, true);
    await_link(to, true);
    cr_assert_eq(rte_eth_dev_stop(to), 0);
    unsigned sent = send_frames(from, 0, 200);

    cr_assert(sent > 20 && rte_eth_dev_start(to) == 0 &&
              rte_pktmbuf_alloc_bulk(pool, hoard, MBUFS) == 0);
    for (unsigned freed = 0; received < sent; received += receive_frames(to, received, 32)) {
        cr_assert_lt(freed, MBUFS);
        rte_pktmbuf_free(hoard[freed++]);
    }
    cr_assert(rte_eth_stats_get(to, &stats) == 0 && stats.rx_nombuf > 0 && !stats.ierrors);
}

Test(driver, a_shared_mbuf_keeps_its_other_reference_and_an_empty_one_is_counted)
{
    uint16_t port = open_port(1, 1);
    struct rte_mbuf *frames[] = {rte_pktmbuf_alloc(pool), rte_pktmbuf_alloc(pool)};
    struct rte_mbuf *shared = frames[1];
    struct rte_eth_stats stats;

    rte_pktmbuf_append(shared, 60);
    rte_mbuf_refcnt_update(shared, 1);
    cr_assert_eq(rte_eth_tx_burst(port, 0, frames, 2), 2);
    cr_assert(rte_mbuf_refcnt_read(shared) == 1 && rte_mempool_avail_count(pool) == MBUFS - 1);
    cr_assert(rte_eth_stats_get(port, &stats) == 0 && stats.opackets == 1 && stats.oerrors == 1);
}

Test(driver, a_wrong_argument_names_itself)
{
    static const char *const cases[][2] = {
        {"win=1", "as in win=1,peer=2"},
        {"win=512,peer=1", "'win=512'"},
        {"win=1,peer=2:", "'peer=2:'"},
        {"win=1,peer=2,speed=9", "'speed=9'"},
        {"win=1,peer=2,mac=ff:ff:ff:ff:ff:ff", "'mac=ff"},
        {"win=1,peer=3:2", "config=FILE"},
        {"win=7,peer=1", "window 0:7 of fabric 'default' is in use"}};

    open_port(7, 7);
    for (size_t i = 0; i < RTE_DIM(cases); i++) {
        cr_assert_neq(rte_vdev_init("net_shfi0", cases[i][0]), 0);
        assert_contains(shfi_why(), cases[i][1]);
    }
    cr_assert_eq(rte_eth_dev_count_avail(), 1);
}
