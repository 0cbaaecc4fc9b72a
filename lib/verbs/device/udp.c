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
#include <poll.h>
#include <sys/epoll.h>

#include "core/base/error.h"
#include "verbs/device/device.h"

#define LISTEN_AGAIN_AFTER (250 * MILLISECOND)

enum {
    SOCKET_BYTES = 8 << 20
};

static_assert(+DEVICE_BATCH <= +ROCE_MOST_SEGMENTS, "a segment's index must fit in its BTH");

static bool set_option(int socket, int level, int name, int value)
{
    return setsockopt(socket, level, name, &value, sizeof value) == 0;
}

int udp_listen(void *owner, bool may_wait)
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
        if (!may_wait || error != -EADDRINUSE)
            return error;
    }
    device->socket = descriptor;
    device->listen_again_at = descriptor < 0 ? device->engine.now + LISTEN_AGAIN_AFTER : 0;
    return 0;
}

int udp_set_membership(void *owner, uint32_t group, bool is_member)
{
    struct device *device = owner;
    const struct ip_mreq request = {{group}, {device->engine.port.gids[0].address}};
    int error = udp_listen(device, false);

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
    struct outbox *outbox = &device->leaving;

    return unlikely(outbox->is_blocked) ? NULL : outbox->packets[outbox->packet_count];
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

    *(struct sockaddr_in *)message->msg_name =
        (struct sockaddr_in){AF_INET, htons(ROCE_UDP_PORT), {path->to}, {0}};
    message->msg_controllen = 0;
    add_control(message, IPPROTO_IP, IP_PKTINFO, &source, sizeof source);
    add_control(message, IPPROTO_IP, IP_TOS, &(int){path->traffic_class}, sizeof(int));
}

/* The last datagram, if the packet can join it: all of a train but its last are of one length. */
static struct msghdr *train_for(struct outbox *outbox, unsigned index)
{
    if (!outbox->offloads || !index)
        return NULL;
    const struct qp_path *path = &outbox->outgoing[index].path,
                         *last = &outbox->outgoing[index - 1].path;
    const struct iovec *part = &outbox->batch.parts[index];
    struct msghdr *train = &outbox->batch.messages[outbox->batch.count - 1].msg_hdr;
    const size_t length = train->msg_iov[0].iov_len;

    return path->to == last->to && path->from == last->from &&
                   path->traffic_class == last->traffic_class && part[-1].iov_len == length &&
                   part->iov_len <= length &&
                   ROCE_OUTER_BYTES + (train->msg_iovlen + 1) * length <= UINT16_MAX
               ? train
               : NULL;
}

/* Makes a datagram of the packet, or adds it to the last, and gives it its ICRC. */
static void add_to_batch(struct outbox *outbox, unsigned index)
{
    struct iovec *part = &outbox->batch.parts[index];
    struct msghdr *train = train_for(outbox, index);

    if (!train)
        begin_datagram(outbox, &outbox->outgoing[index].path, part);
    else if (train->msg_iovlen++ == 1)
        add_control(train, SOL_UDP, UDP_SEGMENT, &(uint16_t){train->msg_iov->iov_len},
                    sizeof(uint16_t));
    roce_set_segment_index(outbox->packets[index], train ? train->msg_iovlen - 1 : 0);
    roce_seal(outbox->packets[index], ROCE_OUTER_BYTES + part->iov_len);
}

void udp_send(struct device *device, uint32_t source_qpn, const struct qp_path *path, size_t size)
{
    struct outbox *outbox = &device->leaving;
    const unsigned index = outbox->packet_count++;

    outbox->outgoing[index] = (struct outgoing){*path, source_qpn};
    outbox->batch.parts[index] =
        (struct iovec){outbox->packets[index] + ROCE_OUTER_BYTES, size - ROCE_OUTER_BYTES};
    add_to_batch(outbox, index);
    if (outbox->packet_count == DEVICE_BATCH)
        udp_flush(device);
}

/* The index of the first packet that the kernel has not been given. */
static unsigned first_waiting(const struct outbox *outbox)
{
    return outbox->done == outbox->batch.count
               ? outbox->packet_count
               : outbox->batch.messages[outbox->done].msg_hdr.msg_iov - outbox->batch.parts;
}

static void note_sent(struct device *device, unsigned datagrams)
{
    struct outbox *outbox = &device->leaving;
    const unsigned first = first_waiting(outbox);

    outbox->done += datagrams;
    outbox->stall = (struct stall){0};
    device->traffic.sent[TRAFFIC_FRAMES] += first_waiting(outbox) - first;
    for (unsigned i = first; unlikely(device->tap.file >= 0) && i < first_waiting(outbox); i++) {
        roce_set_segment_index(outbox->packets[i], 0); /* as its IP checksum has it */
        tap_record(&device->tap, outbox->packets[i],
                   ROCE_OUTER_BYTES + outbox->batch.parts[i].iov_len);
    }
}

static void drop_datagram(struct device *device)
{
    struct outbox *outbox = &device->leaving;
    const unsigned first = first_waiting(outbox);

    outbox->done++;
    for (unsigned i = first; i < first_waiting(outbox); i++)
        engine_count_unsent(&device->engine, outbox->outgoing[i].source_qpn, outbox->packets[i]);
}

/* The packets that wait become a datagram each, and so do all later ones. */
static void stop_offloading(struct outbox *outbox)
{
    const unsigned first = first_waiting(outbox);

    outbox->offloads = false;
    outbox->batch.count = outbox->done;
    for (unsigned i = first; i < outbox->packet_count; i++)
        add_to_batch(outbox, i);
}

/* If the kernel cannot change what is watched, the thread still looks after its longest sleep. */
static void set_blocked(struct device *device, bool is_blocked)
{
    if (is_blocked != device->leaving.is_blocked)
        epoll_ctl(device->events, EPOLL_CTL_MOD, device->socket,
                  &(struct epoll_event){.events = EPOLLIN | (is_blocked ? EPOLLOUT : 0)});
    device->leaving.is_blocked = is_blocked;
}

/*
 * A full socket holds up the queue pairs, as a busy wire holds up a card. What the kernel refuses,
 * for want of a route or by a firewall's rule, is dropped and counted.
 */
void udp_flush(struct device *device)
{
    struct outbox *outbox = &device->leaving;
    struct batch *batch = &outbox->batch;

    while (outbox->done < batch->count) {
        const int sent = sendmmsg(device->socket, batch->messages + outbox->done,
                                  batch->count - outbox->done, 0);

        if (likely(sent > 0)) {
            note_sent(device, sent);
        } else if (errno == EAGAIN && !device_stall_times_out(device, &outbox->stall)) {
            set_blocked(device, true);
            return;
        } else if (errno == EIO && outbox->offloads) { /* the route cannot segment */
            stop_offloading(outbox);
        } else {
            drop_datagram(device);
        }
    }
    set_blocked(device, false);
    batch->count = outbox->packet_count = outbox->done = 0;
}

void udp_drain(struct device *device, uint64_t deadline)
{
    while (device->leaving.is_blocked && (device->engine.now = now_ns()) < deadline) {
        poll(&(struct pollfd){device->socket, POLLOUT, 0}, 1,
             (int)((deadline - device->engine.now) / MILLISECOND) + 1);
        udp_flush(device);
    }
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
