/* Zero-copy, where frames go as descriptors that point into the sender's mbufs. */
#include "ether/rig.h"

DRIVER_SUITE(zero_copy);

static uint8_t bytes[9000];

static struct rte_mbuf *text_frame(struct rte_mempool *from, uint64_t number, size_t length)
{
    text_fill(bytes, number, 0, length);
    return frame_of(from, bytes, length, MBUF_BYTES);
}

static void expect_text(uint16_t port, uint64_t number, size_t length)
{
    text_fill(bytes, number, 0, length);
    assert_frame(receive_frame(port, 0), bytes, length);
}

/*
 * Sends frames until one goes by zero-copy. A pool's first frames are copied, until it is mapped.
 */
static void await_descriptors(uint16_t from, uint16_t to, struct rte_mempool *source)
{
    const uint64_t before = xstat(to, "rx_zero_copy_packets");

    UNTIL (xstat(to, "rx_zero_copy_packets") > before) {
        send_frame(from, 0, text_frame(source, 0, 1000));
        expect_text(to, 0, 1000);
    }
    rte_eth_tx_done_cleanup(from, 0, 0);
}

Test(zero_copy, frames_of_any_length_and_shape_cross_in_order)
{
    uint16_t from = open_port("win=1,peer=2,zero-copy=1"),
             to = open_port("win=2,peer=1,zero-copy=1");

    await_descriptors(from, to, pool);
    transfer_numbered(from, to, 10000);
    cr_assert_gt(xstat(from, "tx_zero_copy_packets"), 3000);
    cr_assert_eq(xstat(from, "tx_zero_copy_packets"), xstat(to, "rx_zero_copy_packets"));
    cr_assert_eq(stats_of(from).obytes, stats_of(to).ibytes);
}

static void assert_copied(uint16_t from, uint16_t to)
{
    transfer_numbered(from, to, 2000);
    cr_assert_eq(xstat(from, "tx_zero_copy_packets"), 0);
}

Test(zero_copy, frames_are_copied_unless_both_ends_ask_and_are_on_one_host)
{
    uint16_t asks = open_port("win=1,peer=2,zero-copy=1"), other = open_port("win=2,peer=1");
    uint16_t far = open_port("win=1,peer=2:1,zero-copy=1,%s", on_host(1));

    assert_copied(asks, other);
    assert_copied(other, asks);
    assert_copied(far, open_port("win=1,peer=1:1,zero-copy=1,%s", on_host(2)));
}

static void overwrite(struct rte_mempool *whose, void *unused, void *mbuf, unsigned index)
{
    memset(((struct rte_mbuf *)mbuf)->buf_addr, 0xEE, ((struct rte_mbuf *)mbuf)->buf_len);
}

Test(zero_copy, unread_frames_outlive_a_stop_a_freed_pool_and_a_close)
{
    uint16_t from = open_port("win=1,peer=2,zero-copy=1"),
             to = open_port("win=2,peer=1,zero-copy=1");

    for (int round = 0; round < 12; round++) {
        struct rte_mempool *source = numbered_pool("source");

        await_descriptors(from, to, source);
        for (int number = 0; number < 40; number++)
            send_frame(from, 0, text_frame(source, number, 800 + number * 200));
        expect_text(to, 0, 800);
        cr_assert_lt(rte_mempool_avail_count(source), MBUFS - 40);
        if (round == 11)
            remove_port(from);
        else if (round % 2)
            cr_assert(rte_eth_dev_stop(from) == 0 && rte_eth_dev_start(from) == 0);
        cr_assert(round % 2 == 0 || rte_mempool_avail_count(source) == MBUFS);
        if (round % 2)
            rte_mempool_obj_iter(source, overwrite, NULL);
        rte_mempool_free(source);
        for (int number = 1; number < 40; number++)
            expect_text(to, number, 800 + number * 200);
    }
    cr_assert_eq(stats_of(to).ierrors, 0);
}

Test(zero_copy, a_sender_gets_its_mbufs_back_when_the_receiver_leaves)
{
    uint16_t from = open_port("win=1,peer=2,zero-copy=1"),
             to = open_port("win=2,peer=1,zero-copy=1");

    await_descriptors(from, to, pool);
    send_frame(from, 0, text_frame(pool, 1, 5000));
    cr_assert_eq(rte_mempool_avail_count(pool), MBUFS - 3);
    remove_port(to);
    AWAIT(rte_mempool_avail_count(pool) == MBUFS);
}

Test(zero_copy, a_clone_is_copied_and_a_shared_mbuf_keeps_its_other_reference)
{
    uint16_t from = open_port("win=1,peer=2,zero-copy=1"),
             to = open_port("win=2,peer=1,zero-copy=1");

    await_descriptors(from, to, pool);
    struct rte_mbuf *frame = text_frame(pool, 1, 1500);
    uint64_t before = xstat(from, "tx_zero_copy_packets");

    send_frame(from, 0, rte_pktmbuf_clone(frame, pool));
    rte_mbuf_refcnt_update(frame, 1);
    send_frame(from, 0, frame);
    expect_text(to, 1, 1500);
    expect_text(to, 1, 1500);
    cr_assert(rte_eth_tx_done_cleanup(from, 0, 0) == 1 && rte_mbuf_refcnt_read(frame) == 1);
    cr_assert_eq(xstat(from, "tx_zero_copy_packets"), before + 1);
}

Test(zero_copy, a_peer_can_read_the_pool_but_not_write_to_it)
{
    uint16_t to = open_port("win=2,peer=1,zero-copy=1");
    pid_t sender = spawn_sender("", "win=1,peer=2,zero-copy=1");
    uint64_t received = 0;

    UNTIL (xstat(to, "rx_zero_copy_packets"))
        received += receive_numbered(to, received, 32);
    struct outcome outcome =
        sh("awk -v ours=$(grep -m1 'rw-s.*memfd:nohuge' /proc/%d/maps | awk '{print $5}') "
           "'$5 == ours {print $2}' /proc/%d/maps | sort -u",
           sender, getpid());

    cr_assert_str_eq(outcome.out, "r--s\n");
    kill(sender, SIGKILL);
}
