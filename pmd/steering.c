/* Which frames a port takes, and on which queue: addresses, filters and RSS. */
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
    /* dpdk-dumpcap turns the mode off as it leaves, which would cut a working cable. */
    if (rte_eal_process_type() != RTE_PROC_PRIMARY)
        return -ENOTSUP;
    nic_begin_change(nic);
    nic->filter.promiscuous = on;
    nic_end_change(nic);
    return 0;
}

static int enable_promiscuous(struct rte_eth_dev *dev)
{
    return set_promiscuous(dev, true);
}

static int disable_promiscuous(struct rte_eth_dev *dev)
{
    return set_promiscuous(dev, false);
}

static int enable_all_multicast(struct rte_eth_dev *dev)
{
    nic_of(dev)->filter.all_multicast = true;
    return 0;
}

static int disable_all_multicast(struct rte_eth_dev *dev)
{
    nic_of(dev)->filter.all_multicast = false;
    return 0;
}

static int add_address(struct rte_eth_dev *dev, struct rte_ether_addr *address, uint32_t index,
                       uint32_t pool)
{
    nic_begin_change(nic_of(dev));
    nic_of(dev)->attributes.addresses[index] = *address;
    nic_end_change(nic_of(dev));
    return 0;
}

static void remove_address(struct rte_eth_dev *dev, uint32_t index)
{
    add_address(dev, &(struct rte_ether_addr){0}, index, 0);
}

static int set_address(struct rte_eth_dev *dev, struct rte_ether_addr *address)
{
    return add_address(dev, address, 0, 0);
}

static int set_groups(struct rte_eth_dev *dev, struct rte_ether_addr *groups, uint32_t count)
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

static int set_vlan(struct rte_eth_dev *dev, uint16_t vlan, int on)
{
    uint64_t *word = &nic_of(dev)->filter.vlans[vlan / 64];

    nic_begin_change(nic_of(dev));
    *word = on ? *word | RTE_BIT64(vlan % 64) : *word & ~RTE_BIT64(vlan % 64);
    nic_end_change(nic_of(dev));
    return 0;
}

/* RSS. */

static int take_hash(struct port_attributes *attributes, const struct rte_eth_rss_conf *conf)
{
    /* Many programs give a key of the usual length without saying so. */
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
    int error = take_hash(attributes, conf->rxmode.mq_mode ? &conf->rx_adv_conf.rss_conf
                                                           : &(struct rte_eth_rss_conf){0});

    if (error)
        return error;
    for (unsigned i = 0; queues && queues != attributes->rx_queues && i < RSS_TABLE_ENTRIES; i++)
        attributes->rss_table[i] = i % queues;
    attributes->rx_queues = queues;
    return 0;
}

static int update_hash(struct rte_eth_dev *dev, struct rte_eth_rss_conf *conf)
{
    nic_begin_change(nic_of(dev));
    int error = take_hash(&nic_of(dev)->attributes, conf);

    nic_end_change(nic_of(dev));
    return log_failure(dev->data->name, error);
}

static int get_hash(struct rte_eth_dev *dev, struct rte_eth_rss_conf *conf)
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

static int check_table(const struct rte_eth_dev *dev, uint16_t size)
{
    return size == RSS_TABLE_ENTRIES
               ? 0
               : log_failure(dev->data->name, fail(EINVAL, "the RSS table has %d entries, not %u",
                                                   RSS_TABLE_ENTRIES, size));
}

/* NULL unless the caller's mask has that entry. */
static uint16_t *entry_of(struct rte_eth_rss_reta_entry64 *groups, unsigned index)
{
    struct rte_eth_rss_reta_entry64 *group = &groups[index / RTE_ETH_RETA_GROUP_SIZE];

    index %= RTE_ETH_RETA_GROUP_SIZE;
    return group->mask & RTE_BIT64(index) ? &group->reta[index] : NULL;
}

static int update_table(struct rte_eth_dev *dev, struct rte_eth_rss_reta_entry64 *groups,
                        uint16_t size)
{
    struct nic *nic = nic_of(dev);

    if (check_table(dev, size))
        return -EINVAL;
    nic_begin_change(nic);
    for (unsigned i = 0; i < size; i++) {
        if (entry_of(groups, i))
            nic->attributes.rss_table[i] = *entry_of(groups, i);
    }
    nic_end_change(nic);
    return 0;
}

static int get_table(struct rte_eth_dev *dev, struct rte_eth_rss_reta_entry64 *groups,
                     uint16_t size)
{
    if (check_table(dev, size))
        return -EINVAL;
    for (unsigned i = 0; i < size; i++) {
        if (entry_of(groups, i))
            *entry_of(groups, i) = nic_of(dev)->attributes.rss_table[i];
    }
    return 0;
}

void steering_provide(struct eth_dev_ops *ops, bool primary)
{
    ops->promiscuous_enable = enable_promiscuous;
    ops->promiscuous_disable = disable_promiscuous;
    ops->allmulticast_enable = enable_all_multicast;
    ops->allmulticast_disable = disable_all_multicast;
    ops->rss_hash_conf_get = get_hash;
    ops->reta_query = get_table;
    if (!primary)
        return;
    ops->mac_addr_set = set_address;
    ops->mac_addr_add = add_address;
    ops->mac_addr_remove = remove_address;
    ops->set_mc_addr_list = set_groups;
    ops->vlan_filter_set = set_vlan;
    ops->rss_hash_update = update_hash;
    ops->reta_update = update_table;
}
