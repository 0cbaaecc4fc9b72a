/* Many queues, and RSS. */
#include <rte_thash.h>

#include "ether/sample.h"

DRIVER_SUITE(queues);

enum {
    KEY_BYTES = 40,
    TABLE = 512
};

static const struct rte_eth_conf with_rss = {.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS,
                                             .rx_adv_conf.rss_conf.rss_hf =
                                                 RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP};

static struct sample sample;

/* The hash of `sample` under `with_rss`, which covers the ports only for UDP. */
static uint32_t expected_hash(const uint8_t *key)
{
    const size_t addresses = sample.is_ipv6 ? 32 : 8;
    const size_t words = addresses / 4 + (sample.protocol == IPPROTO_UDP);
    uint32_t tuple[9];

    memcpy(tuple, sample.bytes + sample.addresses, addresses);
    memcpy(tuple + addresses / 4, sample.bytes + sample.l4, 4);
    for (size_t i = 0; i < words; i++)
        tuple[i] = rte_be_to_cpu_32(tuple[i]);
    return rte_softrss(tuple, words, key);
}

/* Sends samples, each of which must arrive on the queue that the receiver's key and table give. */
static void assert_rss_queues(uint16_t from, unsigned tx_queues, uint16_t to, unsigned frames)
{
    alignas(4) uint8_t key[KEY_BYTES];
    struct rte_eth_rss_conf conf = {.rss_key = key, .rss_key_len = sizeof key};
    struct rte_eth_rss_reta_entry64 table[TABLE / 64];

    memset(table, 0xFF, sizeof table);
    cr_assert(rte_eth_dev_rss_hash_conf_get(to, &conf) == 0 &&
              rte_eth_dev_rss_reta_query(to, table, TABLE) == 0);
    for (unsigned name = 0; name < frames; name++) {
        sample_choose(&sample, name);
        uint32_t hash = expected_hash(key);

        send_frame(from, name % tx_queues, sample_frame(&sample, name % 4 ? MBUF_BYTES : 25));
        struct rte_mbuf *frame = receive_frame(to, table[hash % TABLE / 64].reta[hash % 64]);

        cr_assert(frame->ol_flags & RTE_MBUF_F_RX_RSS_HASH && frame->hash.rss == hash);
        assert_frame(frame, sample.bytes, sample.length);
    }
}

Test(queues, the_default_key_gives_the_hash_in_microsofts_specification)
{
    static const uint8_t addresses[] = {66, 9, 149, 187, 161, 142, 100, 80};
    static const uint8_t ports[] = {2794 >> 8, 2794 & 255, 1766 >> 8, 1766 & 255};
    uint16_t port = probe_port("win=1,peer=1");

    start_port(port, 1, 1, &with_rss);
    for (int is_udp = 0; is_udp < 2; is_udp++) {
        sample_make(&sample, 1, false, is_udp ? IPPROTO_UDP : IPPROTO_TCP, 0, 10);
        memcpy(sample.bytes + sample.addresses, addresses, sizeof addresses);
        memcpy(sample.bytes + sample.l4, ports, sizeof ports);
        send_frame(port, 0, sample_frame(&sample, MBUF_BYTES));
        cr_assert_eq(receive_frame(port, 0)->hash.rss, is_udp ? 0x51ccc178 : 0x323e8fc2);
    }
}

static void assert_rss_follows_updates(uint16_t from, uint16_t to)
{
    uint8_t key[KEY_BYTES];
    struct rte_eth_rss_conf conf = with_rss.rx_adv_conf.rss_conf;
    struct rte_eth_rss_reta_entry64 table[TABLE / 64];
    uint64_t seed = 1;

    start_port(from, 1, 3, NULL);
    start_port(to, 5, 1, &with_rss);
    assert_rss_queues(from, 3, to, 200);
    for (int queue = 0; queue < 5; queue++)
        cr_assert_gt(stats_of(to).q_ipackets[queue], 10);

    text_fill(conf.rss_key = key, 2, 0, conf.rss_key_len = sizeof key);
    for (int i = 0; i < TABLE; i++) {
        table[i / 64].mask = UINT64_MAX;
        table[i / 64].reta[i % 64] = 1 + random_below(&seed, 4);
    }
    cr_assert(rte_eth_dev_rss_hash_update(to, &conf) == 0 &&
              rte_eth_dev_rss_reta_update(to, table, TABLE) == 0);

    /* Once the sender has seen the link go down and up, it must have the new key and table. */
    cr_assert_eq(rte_eth_dev_set_link_down(to), 0);
    AWAIT(!is_up(from));
    cr_assert(rte_eth_dev_set_link_up(to) == 0 && rte_eth_stats_reset(to) == 0);
    assert_rss_queues(from, 3, to, 200);
    cr_assert(stats_of(to).q_ipackets[0] == 0 && stats_of(to).ipackets == 200);
}

Test(queues, rss_follows_the_receivers_key_and_table)
{
    assert_rss_follows_updates(probe_port("win=1,peer=2"), probe_port("win=2,peer=1"));
}

Test(queues, rss_follows_the_receivers_key_and_table_between_hosts)
{
    uint16_t from = probe_port("win=1,peer=2:1,%s", on_host(1));

    assert_rss_follows_updates(from, probe_port("win=1,peer=1:1,%s", on_host(2)));
}

Test(queues, a_frame_that_is_not_ip_has_no_hash_and_a_wrong_key_or_table_is_refused)
{
    uint16_t port = probe_port("win=1,peer=1");
    struct rte_eth_rss_reta_entry64 table = {.mask = 1};
    uint8_t bytes[60] = {0};

    start_port(port, 4, 1, &with_rss);
    send_frame(port, 0, frame_of(pool, bytes, sizeof bytes, MBUF_BYTES));
    cr_assert_eq(receive_frame(port, 0)->ol_flags, 0);
    cr_assert_eq(rte_eth_dev_rss_hash_update(
                     port, &(struct rte_eth_rss_conf){.rss_key = bytes, .rss_key_len = 52}),
                 -EINVAL);
    cr_assert_eq(rte_eth_dev_rss_reta_update(port, &table, 64), -EINVAL);
}

Test(queues, sixty_four_each_way_reach_every_queue)
{
    uint16_t one = probe_port("win=1,peer=2"), other = probe_port("win=2,peer=1");
    char name[32];

    start_port(one, 64, 64, &with_rss);
    start_port(other, 64, 64, &with_rss);
    assert_rss_queues(one, 64, other, 1000);
    assert_rss_queues(other, 64, one, 1000);
    for (int queue = 0; queue < 64; queue++) {
        snprintf(name, sizeof name, "rx_q%d_packets", queue);
        cr_assert(xstat(one, name) > 0 && xstat(one, name) == xstat(other, name));
    }
    cr_assert(rte_eth_dev_stop(one) == 0 &&
              rte_eth_dev_configure(one, 65, 1, &with_rss) == -EINVAL);
}

static void send_number(uint16_t port, unsigned queue, uint64_t number)
{
    send_frame(port, queue, frame_of(pool, &number, sizeof number, MBUF_BYTES));
}

static void expect_number(uint16_t port, unsigned queue, uint64_t number)
{
    assert_frame(receive_frame(port, queue), &number, sizeof number);
}

Test(queues, without_rss_the_tx_queue_chooses_the_rx_queue_however_long_it_was_idle)
{
    uint16_t from = probe_port("win=1,peer=2"), to = probe_port("win=2,peer=1");
    struct rte_mbuf *none;

    start_port(from, 0, 64, NULL);
    start_port(to, 3, 0, NULL);
    for (int round = 0; round < 3; round++) {
        for (unsigned queue = 0; queue < 64; queue++) {
            send_number(from, queue, queue);
            expect_number(to, queue % 3, queue);
        }
        for (int poll = 0; poll < 30000; poll++) {
            if (rte_eth_rx_burst(to, poll % 3, &none, 1))
                cr_assert_fail("a frame came twice");
        }
    }
}

Test(queues, frames_for_a_queue_that_is_configured_away_come_on_another)
{
    uint16_t from = probe_port("win=1,peer=2"), to = probe_port("win=2,peer=1");

    start_port(from, 1, 4, NULL);
    start_port(to, 4, 1, NULL);
    send_number(from, 3, 33);
    cr_assert_eq(rte_eth_dev_stop(to), 0);
    start_port(to, 2, 1, NULL);
    expect_number(to, 1, 33);
}

Test(queues, a_stopped_queue_keeps_its_frames_and_holds_up_no_other)
{
    uint16_t from = probe_port("win=1,peer=2"), to = probe_port("win=2,peer=1");
    struct rte_mbuf *frame;

    start_port(from, 1, 2, NULL);
    start_port(to, 2, 1, NULL);
    cr_assert_eq(rte_eth_dev_rx_queue_stop(to, 1), 0);
    send_number(from, 1, 11);
    transfer_numbered(from, to, 1000);
    cr_assert_eq(rte_eth_rx_queue_setup(to, 1, 0, SOCKET_ID_ANY, NULL, pool), 0);
    cr_assert(rte_eth_rx_burst(to, 1, &frame, 1) == 0 && rte_eth_dev_rx_queue_start(to, 1) == 0);
    expect_number(to, 1, 11);

    cr_assert_eq(rte_eth_dev_tx_queue_stop(from, 0), 0);
    cr_assert(numbered_send(pool, from, 0, 1) == 0 && rte_eth_dev_tx_queue_start(from, 0) == 0);
    transfer_numbered(from, to, 10);
}

enum {
    THREADS = 3,
    EACH = 30000
};

struct queue_user {
    pthread_t thread;
    uint16_t port;
    unsigned queue;
    uint64_t wrong;
};

static atomic_uint workers_done;

/* Sends numbers through its own pair of queues, and takes them back in order. */
static void *run_queue_pair(void *argument)
{
    struct queue_user *worker = argument;

    for (uint64_t sent = 0, received = 0; received < EACH;) {
        struct rte_mbuf *frames[8];

        frames[0] = frame_of(pool, &sent, sizeof sent, MBUF_BYTES);
        if (sent < EACH && rte_eth_tx_burst(worker->port, worker->queue, frames, 1))
            sent++;
        else
            rte_pktmbuf_free(frames[0]);
        unsigned count = rte_eth_rx_burst(worker->port, worker->queue, frames, RTE_DIM(frames));

        for (unsigned i = 0; i < count; i++)
            worker->wrong += *rte_pktmbuf_mtod(frames[i], uint64_t *) != received++;
        rte_pktmbuf_free_bulk(frames, count);
    }
    workers_done++;
    return NULL;
}

Test(queues, each_runs_on_its_own_thread_while_the_link_flaps)
{
    uint16_t port = probe_port("win=1,peer=1");
    struct queue_user workers[THREADS];

    start_port(port, THREADS, THREADS, NULL);
    for (unsigned i = 0; i < THREADS; i++) {
        workers[i] = (struct queue_user){.port = port, .queue = i};
        cr_assert_eq(pthread_create(&workers[i].thread, NULL, run_queue_pair, &workers[i]), 0);
    }
    UNTIL (workers_done == THREADS) {
        cr_assert(rte_eth_dev_set_link_down(port) == 0 && rte_eth_dev_set_link_up(port) == 0);
        usleep(500);
    }
    for (unsigned i = 0; i < THREADS; i++)
        cr_assert(pthread_join(workers[i].thread, NULL) == 0 && workers[i].wrong == 0);
    cr_assert_eq(stats_of(port).ipackets, THREADS * EACH);
}
