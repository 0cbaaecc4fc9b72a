/*
 * RoCEv2 between hosts, on the kernel's UDP sockets. With "don't fragment" and no connection, Linux
 * gives every packet the identification 0, so the ICRC can be made without the real header.
 *
 * A user's processes share the port. The kernel gives each flow to one of them, which passes on by
 * FIFO what is for another.
 */
#include <errno.h>
#include <sys/epoll.h>

#include "base/error.h"
#include "device/device.h"

enum {
    SOCKET_BYTES = 8 << 20
};

static bool set_option(int socket, int level, int name, int value)
{
    return setsockopt(socket, level, name, &value, sizeof value) == 0;
}

int udp_listen(void *owner)
{
    struct device *device = owner;
    const struct sockaddr_in any = {AF_INET, htons(ROCE_UDP_PORT), {INADDR_ANY}, {0}};

    if (device->socket >= 0)
        return 0;
    int descriptor = PRIVATE(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));

    if (descriptor < 0 || !set_option(descriptor, SOL_SOCKET, SO_REUSEPORT, 1) ||
        !set_option(descriptor, SOL_SOCKET, SO_NO_CHECK, 1) ||
        !set_option(descriptor, SOL_SOCKET, SO_RCVBUF, SOCKET_BYTES) ||
        !set_option(descriptor, SOL_SOCKET, SO_SNDBUF, SOCKET_BYTES) ||
        !set_option(descriptor, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO) ||
        !set_option(descriptor, IPPROTO_IP, IP_PKTINFO, 1) ||
        !set_option(descriptor, IPPROTO_IP, IP_RECVTOS, 1) ||
        !set_option(descriptor, IPPROTO_IP, IP_MULTICAST_ALL, 0) ||
        bind(descriptor, (const struct sockaddr *)&any, sizeof any) ||
        epoll_ctl(device->events, EPOLL_CTL_ADD, descriptor,
                  &(struct epoll_event){.events = EPOLLIN})) {
        int error = fail_errno(
            "cannot take UDP port %d, which another user's process or Soft-RoCE may have",
            ROCE_UDP_PORT);

        close_private(&descriptor);
        return error;
    }
    device->socket = descriptor;
    return 0;
}

int udp_set_membership(void *owner, uint32_t group, bool is_member)
{
    struct device *device = owner;
    const struct ip_mreq request = {{group}, {device->engine.port.gids[0].address}};
    int error = udp_listen(device);

    if (!error &&
        setsockopt(device->socket, IPPROTO_IP, is_member ? IP_ADD_MEMBERSHIP : IP_DROP_MEMBERSHIP,
                   &request, sizeof request))
        error = fail_errno("cannot join or leave the multicast group");
    return error;
}

static struct msghdr *prepare(struct batch *batch, unsigned index, size_t size)
{
    struct datagram *datagram = &batch->datagrams[index];

    datagram->data = (struct iovec){datagram->packet + ROCE_OUTER_BYTES, size - ROCE_OUTER_BYTES};
    batch->messages[index].msg_hdr = (struct msghdr){&datagram->address,
                                                     sizeof datagram->address,
                                                     &datagram->data,
                                                     1,
                                                     datagram->control,
                                                     sizeof datagram->control,
                                                     0};
    return &batch->messages[index].msg_hdr;
}

/* Sending. */

uint8_t *udp_room(struct device *device)
{
    return device->leaving.datagrams[device->leaving.count].packet;
}

static void set_control(struct cmsghdr *control, int type, const void *data, size_t bytes)
{
    control->cmsg_level = IPPROTO_IP;
    control->cmsg_type = type;
    control->cmsg_len = CMSG_LEN(bytes);
    memcpy(CMSG_DATA(control), data, bytes);
}

void udp_send(struct device *device, const struct qp_path *path, size_t size)
{
    struct batch *batch = &device->leaving;
    struct datagram *datagram = &batch->datagrams[batch->count];
    const struct in_pktinfo source = {.ipi_spec_dst = {path->from}};

    roce_seal(datagram->packet, size);
    prepare(batch, batch->count, size);
    datagram->address = (struct sockaddr_in){AF_INET, htons(ROCE_UDP_PORT), {path->to}, {0}};
    set_control((struct cmsghdr *)datagram->control, IP_PKTINFO, &source, sizeof source);
    set_control((struct cmsghdr *)(datagram->control + CMSG_SPACE(sizeof source)), IP_TOS,
                &(int){path->traffic_class}, sizeof(int));
    if (++batch->count == DEVICE_BATCH)
        udp_flush(device);
}

/* What the kernel refuses is lost, as on a wire. */
void udp_flush(struct device *device)
{
    struct batch *batch = &device->leaving;

    for (unsigned done = 0; done < batch->count;) {
        const int sent = sendmmsg(device->socket, batch->messages + done, batch->count - done, 0);

        device->traffic.sent[TRAFFIC_FRAMES] += RTE_MAX(sent, 0);
        done += RTE_MAX(sent, 1);
    }
    batch->count = 0;
}

/* Receiving. */

static void take(struct device *device, struct datagram *datagram, struct msghdr *message,
                 size_t size)
{
    struct in_pktinfo destination = {0};
    uint8_t traffic_class = 0;
    struct roce_packet packet;

    for (struct cmsghdr *control = CMSG_FIRSTHDR(message); control;
         control = CMSG_NXTHDR(message, control)) {
        if (control->cmsg_type == IP_PKTINFO)
            memcpy(&destination, CMSG_DATA(control), sizeof destination);
        else if (control->cmsg_type == IP_TOS)
            traffic_class = *CMSG_DATA(control);
    }
    roce_write_outer(datagram->packet, datagram->address.sin_addr.s_addr,
                     destination.ipi_addr.s_addr, ntohs(datagram->address.sin_port), traffic_class,
                     size);
    if (message->msg_flags & MSG_TRUNC || roce_parse(&packet, datagram->packet, size))
        device->engine.port.bad_packets++;
    else if (!roce_recover_identification(datagram->packet, size))
        device->engine.port.bad_icrcs++;
    else if (packet.qpn >> ROCE_QPN_SHIFT == device->engine.window ||
             packet.qpn == ROCE_MULTICAST_QPN || packet.qpn == MAD_QPN)
        device_input(device, datagram->packet, size);
    else
        local_pass_on(device, packet.qpn >> ROCE_QPN_SHIFT, datagram->packet, size);
}

unsigned udp_receive(struct device *device)
{
    struct batch *batch = &device->arriving;

    for (; batch->count < DEVICE_BATCH;
         batch->count++) /* the rest are still as they were prepared */
        prepare(batch, DEVICE_BATCH - 1 - batch->count, ROCE_MOST_BYTES);
    const int result = recvmmsg(device->socket, batch->messages, DEVICE_BATCH, 0, NULL),
              count = RTE_MAX(result, 0);

    for (int i = 0; i < count; i++)
        take(device, &batch->datagrams[i], &batch->messages[i].msg_hdr,
             ROCE_OUTER_BYTES + batch->messages[i].msg_len);
    batch->count -= count;
    device->traffic.received += count;
    return count;
}
