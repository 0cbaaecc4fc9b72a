#include "ether/rig.h"

#include <spawn.h>
#include <stdarg.h>

#include "net/port/eal.h"

struct rte_mempool *pool;

void rig_set_up(void)
{
    scratch_enter();
    assert_ok(eal_start(&(struct ports_plan){0}));
    pool = numbered_pool("test");
    cr_assert_not_null(pool);
}

bool has_time(uint64_t *end, const char *condition)
{
    *end = *end ? *end : now_ns() + WAIT_MS * MILLISECOND;
    if (now_ns() > *end)
        cr_assert_fail("it never came true that %s", condition);
    return true;
}

const char *on_host(unsigned isr)
{
    static char arguments[64];
    unsigned own = getpid(); /* so that tests which run at once have different addresses */

    if (access("fabric.ini", F_OK))
        cr_assert_eq(sh("umask 077; head -c 32 /dev/urandom | base64 >key; { "
                        "printf '[faults]\\ndrop=0.02\\n[fabric]\\nkey=key\\ntransport=udp\\n'; "
                        "for n in 1 2 3; do "
                        "printf '[host h%%d]\\nisr=%%d\\naddress=127.%u.%u.%%d\\n' $n $n $n; done; "
                        "} >fabric.ini",
                        1 + own / 256 % 254, own % 256)
                         .status,
                     0);
    snprintf(arguments, sizeof arguments, "config=fabric.ini,host=h%u", isr);
    return arguments;
}

uint16_t probe_port(const char *format, ...)
{
    static unsigned made;
    char name[32], arguments[256];
    va_list list;
    uint16_t port;

    va_start(list, format);
    vsnprintf(arguments, sizeof arguments, format, list);
    va_end(list);
    snprintf(name, sizeof name, "net_shfi%u", ++made);
    cr_assert_eq(rte_vdev_init(name, arguments), 0, "%s", shfi_why());
    cr_assert_eq(rte_eth_dev_get_port_by_name(name, &port), 0);
    return port;
}

void remove_port(uint16_t port)
{
    char name[RTE_ETH_NAME_MAX_LEN];

    cr_assert(rte_eth_dev_get_name_by_port(port, name) == 0 && rte_vdev_uninit(name) == 0);
}

void start_port_exactly(uint16_t port, unsigned rx_queues, unsigned tx_queues,
                        const struct rte_eth_conf *conf)
{
    cr_assert_eq(rte_eth_dev_configure(port, rx_queues, tx_queues, conf), 0, "%s",
                 eal_last_message());
    for (unsigned queue = 0; queue < rx_queues; queue++)
        cr_assert_eq(rte_eth_rx_queue_setup(port, queue, 0, SOCKET_ID_ANY, NULL, pool), 0);
    for (unsigned queue = 0; queue < tx_queues; queue++)
        cr_assert_eq(rte_eth_tx_queue_setup(port, queue, 0, SOCKET_ID_ANY, NULL), 0);
    cr_assert_eq(rte_eth_dev_start(port), 0);
}

void start_port(uint16_t port, unsigned rx_queues, unsigned tx_queues,
                const struct rte_eth_conf *conf)
{
    struct rte_eth_conf scattering = conf ? *conf : (struct rte_eth_conf){0};

    scattering.rxmode.offloads |= RTE_ETH_RX_OFFLOAD_SCATTER;
    start_port_exactly(port, rx_queues, tx_queues, &scattering);
}

uint16_t start_one_queue(uint16_t port)
{
    start_port(port, 1, 1, NULL);
    return port;
}

bool is_up(uint16_t port)
{
    struct rte_eth_link link;

    return rte_eth_link_get_nowait(port, &link) == 0 && link.link_status == RTE_ETH_LINK_UP;
}

struct rte_eth_stats stats_of(uint16_t port)
{
    struct rte_eth_stats stats;

    if (rte_eth_stats_get(port, &stats))
        cr_assert_fail("port %u has no statistics", port);
    return stats;
}

uint64_t xstat(uint16_t port, const char *name)
{
    uint64_t id, value = 0;

    if (rte_eth_xstats_get_id_by_name(port, name, &id) ||
        rte_eth_xstats_get_by_id(port, &id, &value, 1) != 1)
        cr_assert_fail("port %u has no %s", port, name);
    return value;
}

void send_frame(uint16_t port, unsigned queue, struct rte_mbuf *frame)
{
    AWAIT(rte_eth_tx_burst(port, queue, &frame, 1));
}

struct rte_mbuf *receive_frame(uint16_t port, unsigned queue)
{
    struct rte_mbuf *frame = NULL;

    AWAIT(rte_eth_rx_burst(port, queue, &frame, 1));
    return frame;
}

/* This uses `if`, because even a passing Criterion assertion is too slow to run for each frame. */
void assert_frame(struct rte_mbuf *frame, const void *bytes, size_t length)
{
    static thread_local uint8_t whole[LONGEST_FRAME];
    const char *fault = "wrong length or bytes";

    if (rte_mbuf_check(frame, 1, &fault) || frame->pkt_len != length ||
        memcmp(rte_pktmbuf_read(frame, 0, length, whole), bytes, length) != 0)
        cr_assert_fail("a frame of %u bytes, for one of %zu: %s", frame->pkt_len, length, fault);
    rte_pktmbuf_free(frame);
}

unsigned receive_numbered(uint16_t port, uint64_t first, unsigned most)
{
    static uint8_t bytes[LONGEST_FRAME];
    struct rte_mbuf *frames[512];
    unsigned count = rte_eth_rx_burst(port, 0, frames, most);

    for (unsigned i = 0; i < count; i++) {
        if (frames[i]->port != port)
            cr_assert_fail("a frame names port %u", frames[i]->port);
        text_fill(bytes, first + i, 0, numbered_length(first + i));
        assert_frame(frames[i], bytes, numbered_length(first + i));
    }
    return count;
}

void transfer_numbered(uint16_t from, uint16_t to, uint64_t count)
{
    static const unsigned bursts[] = {1, 2, 33, 256, 257, 512};
    uint64_t sent = 0, received = 0, seed = count;

    UNTIL (received == count) {
        uint64_t burst = bursts[random_below(&seed, RTE_DIM(bursts))];

        sent += numbered_send(pool, from, sent, RTE_MIN(burst, count - sent));
        received += receive_numbered(to, received, bursts[random_below(&seed, RTE_DIM(bursts))]);
        rte_eth_tx_done_cleanup(from, 0, 0);
    }
    cr_assert_eq(rte_mempool_avail_count(pool), MBUFS);
}

pid_t spawn_sender(const char *prefix, const char *arguments)
{
    char command[512];
    const char *argv[] = {"sh", "-c", command, NULL};
    pid_t child;

    snprintf(command, sizeof command, "exec setpriv --pdeathsig KILL %s sender %s", prefix,
             arguments);
    cr_assert_eq(posix_spawnp(&child, argv[0], NULL, NULL, (char **)argv, environ), 0);
    return child;
}
