/* Frames through net_shfi ports, by the ordinary ethdev calls. */
#include <err.h>
#include <rte_bus_vdev.h>
#include <rte_ethdev.h>

#include "bench/bench.h"
#include "core/base/backoff.h"
#include "hfi/job/job.h"
#include "net/port/eal.h"

enum {
    BURST = 64,
    IN_FLIGHT = 512,
    MBUFS = 8191,
    MBUF_CACHE = 512,
    MAX_BYTES = RTE_MBUF_DEFAULT_DATAROOM,
};

#define GIVE_UP_AFTER (10 * SECOND)

struct frame_bench {
    struct rte_mempool *pool;
    uint16_t out; /* ports */
    uint16_t in;
    enum {
        SOURCE,
        FORWARDER,
        IDLE
    } role;
    uint64_t sent;
    uint64_t received;
    struct backoff backoff;
    uint64_t idle_since;
    uint8_t crowded;
};

static uint32_t frame_bytes(const struct trial *trial, uint64_t number)
{
    static const uint16_t imix[] = {64, 594, 64, 64, 594, 64, 1518, 64, 594, 64, 64, 594};

    return trial->size == SIZE_IMIX ? imix[number % RTE_DIM(imix)] : trial->size;
}

/* Called on every pass of a loop. It backs off while no frames move, and ends a stuck run. */
static inline void back_off_if_idle(struct frame_bench *bench, bool moved)
{
    if (moved) {
        bench->backoff = (struct backoff){0};
        bench->idle_since = 0;
    } else if (backoff_is_over(&bench->backoff, &bench->crowded)) {
        bench->backoff = (struct backoff){0};
        bench->idle_since = bench->idle_since ? bench->idle_since : now_ns();
        if (now_ns() - bench->idle_since > GIVE_UP_AFTER)
            errx(EXIT_FAILURE, "frames have stopped moving; %" PRIu64 " are missing",
                 bench->sent - bench->received);
    }
}

/* Even a timed frame carries its number, so that a lost or late one is seen. */
static unsigned send_frames(struct trial *trial, struct frame_bench *bench, unsigned count)
{
    struct rte_mbuf *frames[BURST];

    if (!count || rte_pktmbuf_alloc_bulk(bench->pool, frames, count))
        return 0;
    for (unsigned i = 0; i < count; i++) {
        uint64_t number = bench->sent + i;
        uint64_t *bytes = rte_pktmbuf_mtod(frames[i], uint64_t *);

        frames[i]->pkt_len = frames[i]->data_len = frame_bytes(trial, number);
        bytes[0] = number;
        if (unlikely(trial->checking))
            pattern_fill(bytes + 1, frames[i]->data_len - sizeof number, number);
    }
    unsigned sent = rte_eth_tx_burst(bench->out, 0, frames, count);

    rte_pktmbuf_free_bulk(frames + sent, count - sent);
    bench->sent += sent;
    return sent;
}

static unsigned receive_frames(struct trial *trial, struct frame_bench *bench)
{
    struct rte_mbuf *frames[BURST];
    unsigned count = rte_eth_rx_burst(bench->in, 0, frames, BURST);

    for (unsigned i = 0; i < count; i++) {
        const uint64_t *bytes = rte_pktmbuf_mtod(frames[i], const uint64_t *);

        if (unlikely(bytes[0] > bench->received + i && bytes[0] < bench->sent)) {
            trial->lost += bytes[0] - (bench->received + i);
            bench->received = bytes[0] - i;
        }
        uint64_t number = bench->received + i;

        if (unlikely(bytes[0] != number || frames[i]->pkt_len != frame_bytes(trial, number) ||
                     (trial->checking &&
                      !pattern_holds(bytes + 1, frames[i]->data_len - sizeof number, number))))
            trial->errors++;
    }
    rte_pktmbuf_free_bulk(frames, count);
    bench->received += count;
    return count;
}

static void forward_frames(struct frame_bench *bench, uint64_t count)
{
    struct rte_mbuf *frames[BURST];

    while (count) {
        unsigned received = rte_eth_rx_burst(bench->in, 0, frames, RTE_MIN(count, (uint64_t)BURST));

        back_off_if_idle(bench, received);
        for (unsigned sent = 0, more; sent < received; sent += more) {
            more = rte_eth_tx_burst(bench->out, 0, frames + sent, received - sent);
            back_off_if_idle(bench, more);
        }
        count -= received;
    }
}

static uint64_t run_frames(struct trial *trial, uint64_t rounds)
{
    struct frame_bench *bench = trial->state;
    uint64_t count = rounds * IN_FLIGHT;
    uint64_t end = bench->sent + count;

    if (bench->role != SOURCE) {
        forward_frames(bench, bench->role == FORWARDER ? count : 0);
        return 0;
    }
    while (bench->received < end) {
        uint64_t allowed = RTE_MIN(end, bench->received + IN_FLIGHT) - bench->sent;
        unsigned sent = send_frames(trial, bench, RTE_MIN(allowed, (uint64_t)BURST));

        back_off_if_idle(bench, receive_frames(trial, bench) || sent);
    }
    return count;
}

/* A host of NULL is the rank's own. */
static uint16_t open_port(struct frame_bench *bench, unsigned window, uint64_t peer,
                          const char *host)
{
    const struct rte_eth_conf conf = {0};
    char name[16];
    char arguments[64];
    uint16_t port;

    snprintf(name, sizeof name, "net_shfi%u", window);
    snprintf(arguments, sizeof arguments, "win=%u,peer=%u:%u%s%s", window, address_isr(peer),
             address_window(peer), host ? ",host=" : "", host ? host : "");
    if (rte_vdev_init(name, arguments) || rte_eth_dev_get_port_by_name(name, &port) ||
        rte_eth_dev_configure(port, 1, 1, &conf) ||
        rte_eth_rx_queue_setup(port, 0, 0, SOCKET_ID_ANY, NULL, bench->pool) ||
        rte_eth_tx_queue_setup(port, 0, 0, SOCKET_ID_ANY, NULL) || rte_eth_dev_start(port))
        errx(EXIT_FAILURE, "cannot start %s: %s", name, eal_last_message());
    return port;
}

static struct frame_bench *new_frame_bench(struct trial *trial)
{
    struct frame_bench *bench = trial->state = must_allocate(sizeof *bench);

    must(eal_start(&(struct ports_plan){0}));
    rte_thread_register(); /* for the mempool's cache */
    bench->pool = rte_pktmbuf_pool_create("bench", MBUFS, MBUF_CACHE, 0, RTE_MBUF_DEFAULT_BUF_SIZE,
                                          SOCKET_ID_ANY);
    if (!bench->pool)
        errx(EXIT_FAILURE, "cannot make mbufs: %s", eal_last_message());
    return bench;
}

/*
 * The address of a rank's port. The job's windows take numbers from the top down, so the number
 * that is as far from the bottom is free.
 */
static uint64_t port_of(const struct trial *trial, int rank)
{
    uint64_t window = trial->job->addresses[rank];

    return address_of(address_isr(window), WINDOWS_PER_ISR - 1 - address_window(window));
}

/* If the benchmark has built a wire, this rank acts as the host at each end of it. */
static void open_loopback(struct trial *trial)
{
    struct frame_bench *bench = new_frame_bench(trial);
    uint64_t own = port_of(trial, trial->rank);

    if (trial->settings->link == BENCH_SHM || trial->settings->launched) {
        bench->in = bench->out = open_port(bench, address_window(own), own, NULL);
        return;
    }
    must(shfi_window_open(&(struct shfi_window_options){.host = "h1"}, &trial->other_host));
    uint64_t other =
        address_of(address_isr(shfi_window_address(trial->other_host)), address_window(own) + 1);

    bench->out = open_port(bench, address_window(own), other, NULL);
    bench->in = open_port(bench, address_window(other), own, "h1");
}

static void open_forwarding(struct trial *trial)
{
    struct frame_bench *bench = new_frame_bench(trial);
    int partner = bench_partner(trial);

    bench->role = partner < 0 ? IDLE : partner > trial->rank ? SOURCE : FORWARDER;
    if (partner >= 0)
        bench->in = bench->out = open_port(bench, address_window(port_of(trial, trial->rank)),
                                           port_of(trial, partner), NULL);
}

static void close_frame_bench(struct trial *trial)
{
    struct frame_bench *bench = trial->state;
    uint16_t port;

    RTE_ETH_FOREACH_DEV (port) {
        rte_eth_dev_stop(port);
        rte_eth_dev_close(port);
    }
    if (trial->other_host)
        fabric_context_stop(
            window_fabric(trial->other_host)); /* before shfi_leave() takes its memif away */
    free(bench);
}

#define FRAMES                                                                                     \
    .min_size = RTE_ETHER_HDR_LEN, .max_size = MAX_BYTES, .frames = true, .run = run_frames,       \
    .close = close_frame_bench

const struct bench_spec bench_loopback = {"loopback",
                                          "Frames through a port to itself",
                                          UNIT_MOPS,
                                          .min_ranks = 1,
                                          .max_ranks = 1,
                                          FRAMES,
                                          .open = open_loopback};
const struct bench_spec bench_fwd = {"fwd",
                                     "Frames through a second process and back",
                                     UNIT_MOPS,
                                     .min_ranks = 2,
                                     .max_ranks = WINDOWS_PER_ISR / 2,
                                     FRAMES,
                                     .open = open_forwarding};
