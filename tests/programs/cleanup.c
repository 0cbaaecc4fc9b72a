/*
 * Usage: cleanup EAL-OPTION... -- STEP...
 *
 * A DPDK program that runs the named steps in the order given, so that tests/ether/cleanup.c can
 * put rte_eal_cleanup() anywhere. It runs on host 1 of $SHFI_CONFIG. Its peers are on host 2: a
 * port with window number 1, and window 2.
 */
#include <errno.h>
#include <rte_bus_vdev.h>
#include <shfi.h>
#include <shfi/window.h>
#include <unistd.h>

#include "ether/numbered.h"
#include "programs/must.h"

enum {
    SENT = 500, /* frames or messages */
    AFTER_CLEANUP_US = 30000,
};

static shfi_window *window;
static shfi_peer *peer;
static shfi_job *job;
static uint16_t port;

/* Adds a port that only serves to start the hub before the port under test exists. */
static void plug_spare(void)
{
    MUST(rte_vdev_init("net_shfi8", "win=8,peer=2:8") == 0);
}

static struct rte_mempool *start_port(const char *arguments)
{
    struct rte_mempool *pool = numbered_pool("cleanup");

    MUST(pool && rte_vdev_init("net_shfi1", arguments) == 0 &&
         rte_eth_dev_get_port_by_name("net_shfi1", &port) == 0 &&
         rte_eth_dev_configure(
             port, 1, 1, &(struct rte_eth_conf){.rxmode.offloads = RTE_ETH_RX_OFFLOAD_SCATTER}) ==
             0 &&
         rte_eth_rx_queue_setup(port, 0, 0, SOCKET_ID_ANY, NULL, pool) == 0 &&
         rte_eth_tx_queue_setup(port, 0, 0, SOCKET_ID_ANY, NULL) == 0 &&
         rte_eth_dev_start(port) == 0);
    return pool;
}

/* This is the only step that runs on host 2. */
static void receive_frames(void)
{
    struct rte_mbuf *frame;

    start_port("win=1,peer=1:1");
    for (unsigned received = 0; received < SENT; received++) {
        while (!rte_eth_rx_burst(port, 0, &frame, 1))
            usleep(1000);
        MUST(frame->pkt_len == numbered_length(received));
        rte_pktmbuf_free(frame);
    }
}

static void send_frames(void)
{
    struct rte_mempool *pool = start_port("win=1,peer=2:1");

    /*
     * With the spare port gone, the hub's own port is the first device that DPDK removes, as a
     * hardware NIC would be.
     */
    rte_vdev_uninit("net_shfi8");
    for (unsigned sent = 0; (sent += numbered_send(pool, port, sent, SENT - sent)) < SENT;)
        usleep(1000);
}

static void close_port_late(void)
{
    MUST(rte_eth_dev_stop(port) == -ENODEV && rte_eth_dev_close(port) == -ENODEV);
}

static void open_window(void)
{
    MUST(shfi_window_open(NULL, &window) == 0);
}

static void send_messages(void)
{
    struct shfi_event event;

    MUST(shfi_peer_open(window, SHFI_ADDRESS(2, 2), &peer) == 0);
    for (uint32_t sent = 0; sent < SENT;) {
        if (shfi_peer_send(peer, sent, "x", 1) >= 0)
            sent++;
        else
            MUST(shfi_window_poll(window, &event, 1, 1) >= 0);
    }
}

static void await_peer_gone(void)
{
    struct shfi_event event = {0};
    struct shfi_counters counters;

    while (event.kind != SHFI_EVENT_GONE)
        MUST(shfi_window_poll(window, &event, 1, 10) >= 0);
    shfi_window_counters(window, &counters);
    MUST(counters.frames_sent > 0);
}

static void close_window(void)
{
    shfi_window_close(window);
}

static void try_window(void)
{
    puts(shfi_window_open(NULL, &window) ? shfi_why() : "opened");
}

static void join_job(void)
{
    MUST(shfi_join(&job) == 0);
}

static void leave_job(void)
{
    MUST(shfi_leave(job) == 0);
}

static void run_shfi_stat(void)
{
    MUST(system("shfi stat >/dev/null") != -1); // NOLINT(cert-env33-c)
}

static void clean_up(void)
{
    MUST(rte_eal_cleanup() == 0);
    usleep(AFTER_CLEANUP_US); /* for any thread that is still using what was freed */
}

static void run_step(const char *name)
{
    static const struct {
        const char *name;
        void (*function)(void);
    } steps[] = {{"spare", plug_spare},       {"frames", send_frames},
                 {"receive", receive_frames}, {"close-port", close_port_late},
                 {"window", open_window},     {"messages", send_messages},
                 {"gone", await_peer_gone},   {"close-window", close_window},
                 {"try-window", try_window},  {"join", join_job},
                 {"leave", leave_job},        {"stat", run_shfi_stat},
                 {"cleanup", clean_up}};

    for (size_t i = 0; i < RTE_DIM(steps); i++) {
        if (strcmp(name, steps[i].name) == 0) {
            steps[i].function();
            return;
        }
    }
    errx(EXIT_FAILURE, "there is no step '%s'", name);
}

int main(int argc, char **argv)
{
    const int taken = rte_eal_init(argc, argv);

    MUST(taken >= 0);
    for (int i = taken + 1; i < argc; i++)
        run_step(argv[i]);
    return EXIT_SUCCESS;
}
