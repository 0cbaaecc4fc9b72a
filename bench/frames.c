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
    MOST_BYTES = RTE_MBUF_DEFAULT_DATAROOM,
};

#define GIVE_UP_AFTER (10 * SECOND)

struct rig {
    struct rte_mempool *pool;
    uint16_t out; /* ports */
    uint16_t in;
    enum {
        SOURCE,
        FORWARDER,
        IDLE
    } part;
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

/* Called on every pass of a loop: gives way to others while it is idle, and ends a run that is
 * stuck. */
static inline void pace(struct rig *rig, bool moved)
{
    if (moved) {
        rig->backoff = (struct backoff){0};
        rig->idle_since = 0;
    } else if (backoff_is_over(&rig->backoff, &rig->crowded)) {
        rig->backoff = (struct backoff){0};
        rig->idle_since = rig->idle_since ? rig->idle_since : now_ns();
        if (now_ns() - rig->idle_since > GIVE_UP_AFTER)
            errx(EXIT_FAILURE, "frames have stopped moving; %" PRIu64 " are missing",
                 rig->sent - rig->received);
    }
}

/* Even a timed frame carries its number, so that a lost or late one is seen. */
static unsigned send_frames(struct trial *trial, struct rig *rig, unsigned count)
{
    struct rte_mbuf *frames[BURST];

    if (!count || rte_pktmbuf_alloc_bulk(rig->pool, frames, count))
        return 0;
    for (unsigned i = 0; i < count; i++) {
        uint64_t number = rig->sent + i;
        uint64_t *bytes = rte_pktmbuf_mtod(frames[i], uint64_t *);

        frames[i]->pkt_len = frames[i]->data_len = frame_bytes(trial, number);
        bytes[0] = number;
        if (unlikely(trial->checking))
            pattern_fill(bytes + 1, frames[i]->data_len - sizeof number, number);
    }
    unsigned sent = rte_eth_tx_burst(rig->out, 0, frames, count);

    rte_pktmbuf_free_bulk(frames + sent, count - sent);
    rig->sent += sent;
    return sent;
}

static unsigned receive_frames(struct trial *trial, struct rig *rig)
{
    struct rte_mbuf *frames[BURST];
    unsigned count = rte_eth_rx_burst(rig->in, 0, frames, BURST);

    for (unsigned i = 0; i < count; i++) {
        const uint64_t *bytes = rte_pktmbuf_mtod(frames[i], const uint64_t *);

        if (unlikely(bytes[0] > rig->received + i && bytes[0] < rig->sent)) {
            trial->lost += bytes[0] - (rig->received + i);
            rig->received = bytes[0] - i;
        }
        uint64_t number = rig->received + i;

        if (unlikely(bytes[0] != number || frames[i]->pkt_len != frame_bytes(trial, number) ||
                     (trial->checking &&
                      !pattern_holds(bytes + 1, frames[i]->data_len - sizeof number, number))))
            trial->errors++;
    }
    rte_pktmbuf_free_bulk(frames, count);
    rig->received += count;
    return count;
}

static void forward(struct rig *rig, uint64_t count)
{
    struct rte_mbuf *frames[BURST];

    while (count) {
        unsigned received = rte_eth_rx_burst(rig->in, 0, frames, RTE_MIN(count, (uint64_t)BURST));

        pace(rig, received);
        for (unsigned sent = 0, more; sent < received; sent += more) {
            more = rte_eth_tx_burst(rig->out, 0, frames + sent, received - sent);
            pace(rig, more);
        }
        count -= received;
    }
}

static uint64_t circulate(struct trial *trial, uint64_t rounds)
{
    struct rig *rig = trial->state;
    uint64_t count = rounds * IN_FLIGHT;
    uint64_t end = rig->sent + count;

    if (rig->part != SOURCE) {
        forward(rig, rig->part == FORWARDER ? count : 0);
        return 0;
    }
    while (rig->received < end) {
        uint64_t allowed = RTE_MIN(end, rig->received + IN_FLIGHT) - rig->sent;
        unsigned sent = send_frames(trial, rig, RTE_MIN(allowed, (uint64_t)BURST));

        pace(rig, receive_frames(trial, rig) || sent);
    }
    return count;
}

/* A host of NULL is the rank's own. */
static uint16_t open_port(struct rig *rig, unsigned window, uint64_t peer, const char *host)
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
        rte_eth_rx_queue_setup(port, 0, 0, SOCKET_ID_ANY, NULL, rig->pool) ||
        rte_eth_tx_queue_setup(port, 0, 0, SOCKET_ID_ANY, NULL) || rte_eth_dev_start(port))
        errx(EXIT_FAILURE, "cannot start %s: %s", name, eal_complaint());
    return port;
}

static struct rig *new_rig(struct trial *trial)
{
    struct rig *rig = trial->state = must_allocate(sizeof *rig);

    must(eal_start(&(struct ports_plan){0}));
    rte_thread_register(); /* for the mempool's cache */
    rig->pool = rte_pktmbuf_pool_create("bench", MBUFS, MBUF_CACHE, 0, RTE_MBUF_DEFAULT_BUF_SIZE,
                                        SOCKET_ID_ANY);
    if (!rig->pool)
        errx(EXIT_FAILURE, "cannot make mbufs: %s", eal_complaint());
    return rig;
}

/* A rank's port. The job's windows take numbers from the top down, so its mirror image is free. */
static uint64_t port_of(const struct trial *trial, int rank)
{
    uint64_t window = trial->job->addresses[rank];

    return address_of(address_isr(window), WINDOWS_PER_ISR - 1 - address_window(window));
}

/* On a wire of our own, a loopback is a plug: this rank is the host at each end. */
static void open_loopback(struct trial *trial)
{
    struct rig *rig = new_rig(trial);
    uint64_t own = port_of(trial, trial->rank);

    if (trial->settings->link == BENCH_SHM || trial->settings->launched) {
        rig->in = rig->out = open_port(rig, address_window(own), own, NULL);
        return;
    }
    must(shfi_window_open(&(struct shfi_window_options){.host = "h1"}, &trial->other_host));
    uint64_t other =
        address_of(address_isr(shfi_window_address(trial->other_host)), address_window(own) + 1);

    rig->out = open_port(rig, address_window(own), other, NULL);
    rig->in = open_port(rig, address_window(other), own, "h1");
}

static void open_forwarding(struct trial *trial)
{
    struct rig *rig = new_rig(trial);
    int partner = bench_partner(trial);

    rig->part = partner < 0 ? IDLE : partner > trial->rank ? SOURCE : FORWARDER;
    if (partner >= 0)
        rig->in = rig->out = open_port(rig, address_window(port_of(trial, trial->rank)),
                                       port_of(trial, partner), NULL);
}

static void close_rig(struct trial *trial)
{
    struct rig *rig = trial->state;
    uint16_t port;

    RTE_ETH_FOREACH_DEV (port) {
        rte_eth_dev_stop(port);
        rte_eth_dev_close(port);
    }
    if (trial->other_host)
        fabric_context_stop(
            window_fabric(trial->other_host)); /* before shfi_leave() takes its memif away */
    free(rig);
}

#define FRAMES                                                                                     \
    .least_size = RTE_ETHER_HDR_LEN, .most_size = MOST_BYTES, .frames = true, .run = circulate,    \
    .close = close_rig

const struct benchmark bench_loopback = {"loopback",
                                         "Frames through a port to itself",
                                         UNIT_MOPS,
                                         .least_ranks = 1,
                                         .most_ranks = 1,
                                         FRAMES,
                                         .open = open_loopback};
const struct benchmark bench_fwd = {"fwd",
                                    "Frames through a second process and back",
                                    UNIT_MOPS,
                                    .least_ranks = 2,
                                    .most_ranks = WINDOWS_PER_ISR / 2,
                                    FRAMES,
                                    .open = open_forwarding};
