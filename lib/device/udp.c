/*
 * RoCEv2 between hosts, on the kernel's UDP sockets. With "don't fragment" and no connection, Linux
 * gives every packet the identification 0, or its place in a train, so the ICRC can be made without
 * the real header.
 *
 * A user's processes share the port. The kernel gives each flow to one of them, which passes on by
 * FIFO what is for another.
 */
#include <errno.h>
#include <netinet/udp.h>
#include <sys/epoll.h>

#include "base/error.h"
#include "device/device.h"

enum {
    SOCKET_BYTES = 8 << 20
};

_Static_assert((int)DEVICE_BATCH <= ROCE_MOST_SEGMENTS, "a segment's index must fit in its BTH");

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
        !set_option(descriptor, SOL_UDP, UDP_GRO, 1) ||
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

static struct msghdr *prepare(struct batch *batch, unsigned index, struct iovec *part)
{
    struct envelope *envelope = &batch->envelopes[index];

    batch->messages[index].msg_hdr =
        (struct msghdr){&envelope->address, sizeof envelope->address, part, 1,
                        envelope->control,  sizeof envelope->control, 0};
    return &batch->messages[index].msg_hdr;
}

/* Sending. */

uint8_t *udp_room(struct device *device)
{
    return device->leaving.packets[device->leaving.packet_count];
}

static void add_control(struct msghdr *message, int level, int type, const void *data, size_t bytes)
{
    struct cmsghdr *control = (void *)((uint8_t *)message->msg_control + message->msg_controllen);

    *control = (struct cmsghdr){CMSG_LEN(bytes), level, type};
    memcpy(CMSG_DATA(control), data, bytes);
    message->msg_controllen += CMSG_SPACE(bytes);
}

static void begin_datagram(struct outbox *outbox, const struct qp_path *path, struct iovec *part)
{
    struct msghdr *message = prepare(&outbox->batch, outbox->batch.count++, part);
    const struct in_pktinfo source = {.ipi_spec_dst = {path->from}};

    outbox->path = *path;
    *(struct sockaddr_in *)message->msg_name =
        (struct sockaddr_in){AF_INET, htons(ROCE_UDP_PORT), {path->to}, {0}};
    message->msg_controllen = 0;
    add_control(message, IPPROTO_IP, IP_PKTINFO, &source, sizeof source);
    add_control(message, IPPROTO_IP, IP_TOS, &(int){path->traffic_class}, sizeof(int));
}

/* The last datagram, if the packet can join it: all of a train but its last are of one length. */
static struct msghdr *train_for(struct outbox *outbox, const struct qp_path *path,
                                const struct iovec *part)
{
    if (!outbox->offloads || !outbox->batch.count || path->to != outbox->path.to ||
        path->from != outbox->path.from || path->traffic_class != outbox->path.traffic_class)
        return NULL;
    struct msghdr *train = &outbox->batch.messages[outbox->batch.count - 1].msg_hdr;
    const size_t length = train->msg_iov[0].iov_len;

    return part[-1].iov_len == length && part->iov_len <= length &&
                   ROCE_OUTER_BYTES + (train->msg_iovlen + 1) * length <= UINT16_MAX
               ? train
               : NULL;
}

void udp_send(struct device *device, const struct qp_path *path, size_t size)
{
    struct outbox *outbox = &device->leaving;
    uint8_t *packet = udp_room(device);
    struct iovec *part = &outbox->batch.parts[outbox->packet_count];

    *part = (struct iovec){packet + ROCE_OUTER_BYTES, size - ROCE_OUTER_BYTES};
    struct msghdr *train = train_for(outbox, path, part);

    if (!train)
        begin_datagram(outbox, path, part);
    else if (train->msg_iovlen++ == 1)
        add_control(train, SOL_UDP, UDP_SEGMENT, &(uint16_t){train->msg_iov->iov_len},
                    sizeof(uint16_t));
    roce_set_segment_index(packet, train ? train->msg_iovlen - 1 : 0);
    roce_seal(packet, size);
    if (++outbox->packet_count == DEVICE_BATCH)
        udp_flush(device);
}

/* What the kernel refuses is lost, as on a wire. */
void udp_flush(struct device *device)
{
    struct outbox *outbox = &device->leaving;
    struct batch *batch = &outbox->batch;

    for (unsigned done = 0; done < batch->count;) {
        const int sent = sendmmsg(device->socket, batch->messages + done, batch->count - done, 0);

        if (sent < 0 && errno == EIO) /* an interface with no checksum offload cannot segment */
            outbox->offloads = false;
        for (int i = 0; i < sent; i++)
            device->traffic.sent[TRAFFIC_FRAMES] += batch->messages[done + i].msg_hdr.msg_iovlen;
        done += RTE_MAX(sent, 1);
    }
    batch->count = outbox->packet_count = 0;
}

/* Receiving. */

static void take_packet(struct device *device, uint8_t *ip, size_t size)
{
    struct roce_packet packet;

    device->traffic.received++;
    if (size > ROCE_MOST_BYTES || roce_parse(&packet, ip, size))
        device->engine.port.bad_packets++;
    else if (!icrc_check(&device->arriving.checker, ip, size, device->engine.now))
        device->engine.port.bad_icrcs++;
    else if (packet.qpn >> ROCE_QPN_SHIFT == device->engine.window ||
             packet.qpn == ROCE_MULTICAST_QPN || packet.qpn == MAD_QPN)
        device_input(device, ip, size);
    else
        local_pass_on(device, packet.qpn >> ROCE_QPN_SHIFT, ip, size);
}

/* Each packet's headers are written over the end of the one before it. */
static void take_datagram(struct device *device, struct msghdr *message, size_t length)
{
    const struct sockaddr_in *source = message->msg_name;
    struct in_pktinfo destination = {0};
    uint8_t traffic_class = 0;
    int each = length;
    size_t at = 0;

    for (struct cmsghdr *control = CMSG_FIRSTHDR(message); control;
         control = CMSG_NXTHDR(message, control)) {
        if (control->cmsg_level == SOL_UDP)
            memcpy(&each, CMSG_DATA(control), sizeof each);
        else if (control->cmsg_type == IP_PKTINFO)
            memcpy(&destination, CMSG_DATA(control), sizeof destination);
        else if (control->cmsg_type == IP_TOS)
            traffic_class = *CMSG_DATA(control);
    }
    do {
        uint8_t *ip = (uint8_t *)message->msg_iov->iov_base + at - ROCE_OUTER_BYTES;
        const size_t size = ROCE_OUTER_BYTES + RTE_MIN((size_t)each, length - at);

        roce_write_outer(ip, source->sin_addr.s_addr, destination.ipi_addr.s_addr,
                         ntohs(source->sin_port), traffic_class, size);
        take_packet(device, ip, size);
    } while ((at += each) < length);
}

unsigned udp_receive(struct device *device)
{
    struct inbox *inbox = &device->arriving;
    struct batch *batch = &inbox->batch;
    const uint64_t before = device->traffic.received;

    while (batch->count < DEVICE_BATCH) {
        const unsigned index = DEVICE_BATCH - ++batch->count;

        batch->parts[index] =
            (struct iovec){inbox->datagrams[index] + ROCE_OUTER_BYTES, UINT16_MAX};
        prepare(batch, index, &batch->parts[index]);
    }
    const int count = recvmmsg(device->socket, batch->messages, DEVICE_BATCH, 0, NULL);

    for (int i = 0; i < count; i++, batch->count--)
        take_datagram(device, &batch->messages[i].msg_hdr, batch->messages[i].msg_len);
    return device->traffic.received - before;
}
