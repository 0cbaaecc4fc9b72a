/*
 * The operations that choose which frames a port accepts, and on which queue: MAC addresses,
 * filters and RSS.
 */
#include <errno.h>

#include "core/base/error.h"
#include "device.h"

/* Filters. */

static int set_promiscuous(struct rte_eth_dev *dev, bool on)
{
    struct nic *nic = nic_of(dev);

    if (device_of(dev)->is_switch) {
        nic->filter.promiscuous = on;
        return 0;
    }
    /*
     * A secondary process may not change a cable's mode. dpdk-dumpcap turns promiscuous mode off as
     * it exits, which would stop the traffic on a working cable.
     */
    if (rte_eal_process_type() != RTE_PROC_PRIMARY)
        return -ENOTSUP;
    nic_begin_change(nic);
    nic->filter.promiscuous = on;
    nic_end_change(nic);
    return 0;
}

static int pmd_promiscuous_enable(struct rte_eth_dev *dev)
{
    return set_promiscuous(dev, true);
}

static int pmd_promiscuous_disable(struct rte_eth_dev *dev)
{
    return set_promiscuous(dev, false);
}

static int pmd_allmulticast_enable(struct rte_eth_dev *dev)
{
    nic_of(dev)->filter.all_multicast = true;
    return 0;
}

static int pmd_allmulticast_disable(struct rte_eth_dev *dev)
{
    nic_of(dev)->filter.all_multicast = false;
    return 0;
}

static int pmd_mac_addr_add(struct rte_eth_dev *dev, struct rte_ether_addr *address, uint32_t index,
                            uint32_t pool)
{
    nic_begin_change(nic_of(dev));
    nic_of(dev)->attributes.addresses[index] = *address;
    nic_end_change(nic_of(dev));
    return 0;
}

static void pmd_mac_addr_remove(struct rte_eth_dev *dev, uint32_t index)
{
    pmd_mac_addr_add(dev, &(struct rte_ether_addr){0}, index, 0);
}

static int pmd_mac_addr_set(struct rte_eth_dev *dev, struct rte_ether_addr *address)
{
    return pmd_mac_addr_add(dev, address, 0, 0);
}

static int pmd_set_mc_addr_list(struct rte_eth_dev *dev, struct rte_ether_addr *groups,
                                uint32_t count)
{
    struct nic *nic = nic_of(dev);

    if (count > NIC_MULTICAST_ADDRESSES)
        return log_failure(dev->data->name,
                           fail(ENOSPC,
                                "a port has room for %d multicast addresses: take them all instead",
                                NIC_MULTICAST_ADDRESSES));
    for (uint32_t i = 0; i < count; i++) {
        if (!rte_is_multicast_ether_addr(&groups[i]))
            return log_failure(dev->data->name,
                               fail(EINVAL, RTE_ETHER_ADDR_PRT_FMT " is not a multicast address",
                                    RTE_ETHER_ADDR_BYTES(&groups[i])));
    }
    nic_begin_change(nic);
    for (uint32_t i = 0; i < count; i++)
        nic->filter.multicast[i] = mac_number(&groups[i]);
    nic->filter.multicast_count = count;
    nic_end_change(nic);
    return 0;
}

static int pmd_vlan_filter_set(struct rte_eth_dev *dev, uint16_t vlan, int on)
{
    uint64_t *word = &nic_of(dev)->filter.vlans[vlan / 64];

    nic_begin_change(nic_of(dev));
    *word = on ? *word | RTE_BIT64(vlan % 64) : *word & ~RTE_BIT64(vlan % 64);
    nic_end_change(nic_of(dev));
    return 0;
}

/* RSS. */

static int apply_rss_conf(struct port_attributes *attributes, const struct rte_eth_rss_conf *conf)
{
    /* Many programs give a key of the usual length, but leave rss_key_len as 0. */
    if (conf->rss_key && conf->rss_key_len && conf->rss_key_len != RSS_KEY_BYTES)
        return fail(EINVAL, "the RSS key has %u bytes, and must have %d", conf->rss_key_len,
                    RSS_KEY_BYTES);
    if (conf->rss_key)
        memcpy(attributes->rss_key, conf->rss_key, RSS_KEY_BYTES);
    attributes->rss_types = rte_cpu_to_be_32(conf->rss_hf);
    return 0;
}

int steering_configure(struct rte_eth_dev *dev)
{
    const struct rte_eth_conf *conf = &dev->data->dev_conf;
    const unsigned queues = dev->data->nb_rx_queues;
    struct port_attributes *attributes = &nic_of(dev)->attributes;

    if (conf->rxmode.mq_mode & ~RTE_ETH_MQ_RX_RSS_FLAG)
        return fail(EINVAL, "receive queues can be chosen by RSS, but not by VMDq or DCB");
    if (conf->txmode.mq_mode != RTE_ETH_MQ_TX_NONE)
        return fail(EINVAL, "transmit queues cannot be grouped by VMDq or DCB");
    if (conf->lpbk_mode)
        return fail(EINVAL,
                    "there is no lpbk_mode: for a loopback, give 'peer' the value of 'win'");
    int error = apply_rss_conf(attributes, conf->rxmode.mq_mode ? &conf->rx_adv_conf.rss_conf
                                                                : &(struct rte_eth_rss_conf){0});

    if (error)
        return error;
    for (unsigned i = 0; queues && queues != attributes->rx_queues && i < RSS_TABLE_ENTRIES; i++)
        attributes->rss_table[i] = i % queues;
    attributes->rx_queues = queues;
    return 0;
}

static int pmd_rss_hash_update(struct rte_eth_dev *dev, struct rte_eth_rss_conf *conf)
{
    nic_begin_change(nic_of(dev));
    int error = apply_rss_conf(&nic_of(dev)->attributes, conf);

    nic_end_change(nic_of(dev));
    return log_failure(dev->data->name, error);
}

static int pmd_rss_hash_conf_get(struct rte_eth_dev *dev, struct rte_eth_rss_conf *conf)
{
    const struct port_attributes *attributes = &nic_of(dev)->attributes;

    if (conf->rss_key && conf->rss_key_len && conf->rss_key_len < RSS_KEY_BYTES)
        return -EINVAL;
    if (conf->rss_key)
        memcpy(conf->rss_key, attributes->rss_key, RSS_KEY_BYTES);
    conf->rss_key_len = RSS_KEY_BYTES;
    conf->rss_hf = rte_be_to_cpu_32(attributes->rss_types);
    return 0;
}

static int check_reta_size(const struct rte_eth_dev *dev, uint16_t size)
{
    return size == RSS_TABLE_ENTRIES
               ? 0
               : log_failure(dev->data->name, fail(EINVAL, "the RSS table has %d entries, not %u",
                                                   RSS_TABLE_ENTRIES, size));
}

/* Entry `index` of the caller's redirection table, or NULL if its mask leaves that entry out. */
static uint16_t *reta_entry(struct rte_eth_rss_reta_entry64 *groups, unsigned index)
{
    struct rte_eth_rss_reta_entry64 *group = &groups[index / RTE_ETH_RETA_GROUP_SIZE];

    index %= RTE_ETH_RETA_GROUP_SIZE;
    return group->mask & RTE_BIT64(index) ? &group->reta[index] : NULL;
}

static int pmd_reta_update(struct rte_eth_dev *dev, struct rte_eth_rss_reta_entry64 *groups,
                           uint16_t size)
{
    struct nic *nic = nic_of(dev);

    if (check_reta_size(dev, size))
        return -EINVAL;
    nic_begin_change(nic);
    for (unsigned i = 0; i < size; i++) {
        if (reta_entry(groups, i))
            nic->attributes.rss_table[i] = *reta_entry(groups, i);
    }
    nic_end_change(nic);
    return 0;
}

static int pmd_reta_query(struct rte_eth_dev *dev, struct rte_eth_rss_reta_entry64 *groups,
                          uint16_t size)
{
    if (check_reta_size(dev, size))
        return -EINVAL;
    for (unsigned i = 0; i < size; i++) {
        if (reta_entry(groups, i))
            *reta_entry(groups, i) = nic_of(dev)->attributes.rss_table[i];
    }
    return 0;
}

void steering_set_ops(struct eth_dev_ops *ops, bool primary)
{
    ops->promiscuous_enable = pmd_promiscuous_enable;
    ops->promiscuous_disable = pmd_promiscuous_disable;
    ops->allmulticast_enable = pmd_allmulticast_enable;
    ops->allmulticast_disable = pmd_allmulticast_disable;
    ops->rss_hash_conf_get = pmd_rss_hash_conf_get;
    ops->reta_query = pmd_reta_query;
    if (!primary)
        return;
    ops->mac_addr_set = pmd_mac_addr_set;
    ops->mac_addr_add = pmd_mac_addr_add;
    ops->mac_addr_remove = pmd_mac_addr_remove;
    ops->set_mc_addr_list = pmd_set_mc_addr_list;
    ops->vlan_filter_set = pmd_vlan_filter_set;
    ops->rss_hash_update = pmd_rss_hash_update;
    ops->reta_update = pmd_reta_update;
}
