/*
 * Usage: sender DEVICE-ARGUMENTS
 *
 * Sends numbered frames until SIGTERM, and then closes its port and frees its pool.
 */
#include <err.h>
#include <rte_bus_vdev.h>
#include <sched.h>
#include <signal.h>

#include "ether/numbered.h"
#include "net/port/eal.h"

static volatile sig_atomic_t stopping;

static void request_stop(int number)
{
    stopping = true;
}

int main(int argc, char **argv)
{
    struct rte_mempool *pool = NULL;
    uint16_t port;

    signal(SIGTERM, request_stop);
    if (argc != 2 || eal_start(&(struct ports_plan){0}) || !(pool = numbered_pool("sender")) ||
        rte_vdev_init("net_shfi0", argv[1]) || rte_eth_dev_get_port_by_name("net_shfi0", &port) ||
        rte_eth_dev_configure(port, 0, 1, &(struct rte_eth_conf){0}) ||
        rte_eth_tx_queue_setup(port, 0, 0, SOCKET_ID_ANY, NULL) || rte_eth_dev_start(port))
        errx(EXIT_FAILURE, "%s", eal_last_message());
    for (uint64_t sent = 0, more; !stopping; sent += more) {
        more = numbered_send(pool, port, sent, 32);
        if (!more)
            sched_yield();
    }
    rte_eth_dev_stop(port);
    rte_eth_dev_close(port);
    rte_mempool_free(pool); /* this wipes the mbufs, so unread frames must not need them */
    return EXIT_SUCCESS;
}
