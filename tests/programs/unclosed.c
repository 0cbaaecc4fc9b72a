/* A DPDK program that starts its ports and then cleans up without closing them, as many do. */
#include <rte_eal.h>
#include <rte_ethdev.h>

int main(int argc, char **argv)
{
    uint16_t port;

    if (rte_eal_init(argc, argv) < 0)
        return 1;
    RTE_ETH_FOREACH_DEV (port) {
        if (rte_eth_dev_configure(port, 0, 0, &(struct rte_eth_conf){0}) || rte_eth_dev_start(port))
            return 1;
        puts("started");
    }
    rte_delay_us_sleep(20000);
    rte_eal_cleanup();
    rte_delay_us_sleep(20000); /* for any thread that is still using what was freed */
    return 0;
}
