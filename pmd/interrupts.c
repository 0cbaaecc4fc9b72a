/* Link events and receive interrupts. */
#include <errno.h>
#include <rte_alarm.h>
#include <rte_interrupts.h>
#include <sys/eventfd.h>

#include "core/base/error.h"
#include "device.h"

/*
 * Runs as an EAL alarm, because programs expect their callbacks on DPDK's interrupt thread, where
 * they may even close the port.
 */
static void raise_link_event(void *dev)
{
    rte_eth_dev_callback_process(dev, RTE_ETH_EVENT_INTR_LSC, NULL);
}

void interrupts_link_changed(void *argument, bool up)
{
    struct rte_eth_dev *dev = argument;
    struct rte_eth_link link = {.link_speed = up ? RTE_ETH_SPEED_NUM_100G : RTE_ETH_SPEED_NUM_NONE,
                                .link_duplex = RTE_ETH_LINK_FULL_DUPLEX,
                                .link_status = up ? RTE_ETH_LINK_UP : RTE_ETH_LINK_DOWN};

    rte_eth_linkstatus_set(dev, &link);
    if (device_of(dev)->started && dev->data->dev_conf.intr_conf.lsc)
        rte_eal_alarm_set(1, raise_link_event, dev);
}

void interrupts_cancel_events(struct rte_eth_dev *dev)
{
    rte_eal_alarm_cancel(raise_link_event, dev);
}

void interrupts_close(struct rte_eth_dev *dev)
{
    struct rte_intr_handle *handle = dev->intr_handle;

    for (int queue = 0; queue < NIC_QUEUES; queue++)
        nic_of(dev)->rx[queue].wake_descriptor = -1;
    if (!handle)
        return;
    dev->intr_handle = NULL;
    rte_intr_efd_disable(handle); /* closes the descriptors */
    rte_intr_vec_list_free(handle);
    rte_intr_instance_free(handle);
}

static int add_descriptor(struct rte_eth_dev *dev, int queue)
{
    int descriptor = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);

    if (descriptor < 0)
        return fail_errno("cannot make a descriptor for receive interrupts");
    nic_of(dev)->rx[queue].wake_descriptor = descriptor;
    rte_intr_efds_index_set(dev->intr_handle, queue, descriptor);
    rte_intr_vec_list_index_set(dev->intr_handle, queue, RTE_INTR_VEC_RXTX_OFFSET + queue);
    rte_intr_nb_efd_set(dev->intr_handle, queue + 1);
    rte_intr_max_intr_set(dev->intr_handle, RTE_INTR_VEC_RXTX_OFFSET + queue + 1);
    return 0;
}

int interrupts_open(struct rte_eth_dev *dev)
{
    const int queues = dev->data->nb_rx_queues;
    int error = 0;

    if (!dev->data->dev_conf.intr_conf.rxq || !queues)
        return 0;
    dev->intr_handle = rte_intr_instance_alloc(RTE_INTR_INSTANCE_F_PRIVATE);
    if (!dev->intr_handle || rte_intr_vec_list_alloc(dev->intr_handle, "net_shfi", queues) ||
        rte_intr_type_set(dev->intr_handle, RTE_INTR_HANDLE_VDEV) ||
        rte_intr_fd_set(dev->intr_handle, -1) ||
        rte_intr_efd_counter_size_set(dev->intr_handle, sizeof(eventfd_t)))
        error = fail_no_memory();
    for (int queue = 0; !error && queue < queues; queue++)
        error = add_descriptor(dev, queue);
    if (error)
        interrupts_close(dev);
    return error;
}

int interrupts_enable(struct rte_eth_dev *dev, uint16_t queue)
{
    struct pmd_device *device = device_of(dev);

    if (!dev->intr_handle)
        return log_failure(
            dev->data->name,
            fail(ENOTSUP, "receive interrupts need intr_conf.rxq, and a started port"));
    nic_arm(&device->nic.rx[queue]);
    if (device->fabric.hub)
        hub_hand_over(device->fabric.hub);
    return 0;
}

int interrupts_disable(struct rte_eth_dev *dev, uint16_t queue)
{
    nic_disarm(&nic_of(dev)->rx[queue]);
    return 0;
}
