/*
 * RoCEv2 between hosts, on the kernel's UDP sockets.
 *
 * The ICRC covers the IP identification, which the kernel chooses. On an unconnected socket with
 * "don't fragment", Linux sets it to 0, or to the segment's index in a GSO datagram. So the ICRC
 * can be computed without seeing the real header.
 *
 * All of a user's processes share the UDP port. The kernel gives each flow to one of them, which
 * forwards through a FIFO the packets that are for another.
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

static struct msghdr *prepare_msghdr(struct mmsg_batch *batch, unsigned index, struct iovec *part)
{
    struct datagram_info *info = &batch->infos[index];

    batch->messages[index].msg_hdr = (struct msghdr){&info->address, sizeof info->address, part, 1,
                                                     info->control,  sizeof info->control, 0};
    return &batch->messages[index].msg_hdr;
}

/* Sending. */

uint8_t *udp_tx_buffer(struct device *device)
{
    struct udp_tx *tx = &device->udp_tx;

    return unlikely(tx->is_blocked) ? NULL : tx->packets[tx->packet_count];
}

static void add_control(struct msghdr *message, int level, int type, const void *data, size_t bytes)
{
    struct cmsghdr *control = (void *)((uint8_t *)message->msg_control + message->msg_controllen);

    *control = (struct cmsghdr){CMSG_LEN(bytes), level, type};
    memcpy(CMSG_DATA(control), data, bytes);
    message->msg_controllen += CMSG_SPACE(bytes);
}

static void begin_datagram(struct udp_tx *tx, const struct qp_path *path, struct iovec *part)
{
    struct msghdr *message = prepare_msghdr(&tx->batch, tx->batch.count++, part);
    const struct in_pktinfo source = {.ipi_spec_dst = {path->from}};

    *(struct sockaddr_in *)message->msg_name =
        (struct sockaddr_in){AF_INET, htons(ROCE_UDP_PORT), {path->to}, {0}};
    message->msg_controllen = 0;
    add_control(message, IPPROTO_IP, IP_PKTINFO, &source, sizeof source);
    add_control(message, IPPROTO_IP, IP_TOS, &(int){path->traffic_class}, sizeof(int));
}

/*
 * Returns the batch's last datagram if the packet can join it as a GSO segment, or else NULL. All
 * of a datagram's segments must have one length, except that the last may be shorter.
 */
static struct msghdr *gso_datagram_for(struct udp_tx *tx, unsigned index)
{
    if (!tx->uses_gso || !index)
        return NULL;
    const struct qp_path *path = &tx->routes[index].path, *last = &tx->routes[index - 1].path;
    const struct iovec *part = &tx->batch.parts[index];
    struct msghdr *gso_datagram = &tx->batch.messages[tx->batch.count - 1].msg_hdr;
    const size_t length = gso_datagram->msg_iov[0].iov_len;

    return path->to == last->to && path->from == last->from &&
                   path->traffic_class == last->traffic_class && part[-1].iov_len == length &&
                   part->iov_len <= length &&
                   ROCE_OUTER_BYTES + (gso_datagram->msg_iovlen + 1) * length <= UINT16_MAX
               ? gso_datagram
               : NULL;
}

/* Starts a datagram with the packet, or appends it to the last one. Then computes its ICRC. */
static void add_to_batch(struct udp_tx *tx, unsigned index)
{
    struct iovec *part = &tx->batch.parts[index];
    struct msghdr *gso_datagram = gso_datagram_for(tx, index);

    if (!gso_datagram)
        begin_datagram(tx, &tx->routes[index].path, part);
    else if (gso_datagram->msg_iovlen++ == 1)
        add_control(gso_datagram, SOL_UDP, UDP_SEGMENT, &(uint16_t){gso_datagram->msg_iov->iov_len},
                    sizeof(uint16_t));
    roce_set_segment_index(tx->packets[index], gso_datagram ? gso_datagram->msg_iovlen - 1 : 0);
    roce_seal(tx->packets[index], ROCE_OUTER_BYTES + part->iov_len);
}

void udp_send(struct device *device, uint32_t source_qpn, const struct qp_path *path, size_t size)
{
    struct udp_tx *tx = &device->udp_tx;
    const unsigned index = tx->packet_count++;

    tx->routes[index] = (struct tx_route){*path, source_qpn};
    tx->batch.parts[index] =
        (struct iovec){tx->packets[index] + ROCE_OUTER_BYTES, size - ROCE_OUTER_BYTES};
    add_to_batch(tx, index);
    if (tx->packet_count == DEVICE_BATCH)
        udp_flush(device);
}

/* The index of the first packet that the kernel has not been given. */
static unsigned first_waiting(const struct udp_tx *tx)
{
    return tx->datagrams_done == tx->batch.count
               ? tx->packet_count
               : tx->batch.messages[tx->datagrams_done].msg_hdr.msg_iov - tx->batch.parts;
}

static void note_sent(struct device *device, unsigned datagrams)
{
    struct udp_tx *tx = &device->udp_tx;
    const unsigned first = first_waiting(tx);

    tx->datagrams_done += datagrams;
    tx->stall = (struct stall){0};
    device->traffic.sent[TRAFFIC_FRAMES] += first_waiting(tx) - first;
    for (unsigned i = first; unlikely(device->tap.file >= 0) && i < first_waiting(tx); i++) {
        roce_set_segment_index(tx->packets[i], 0); /* to match the recorded IP checksum */
        tap_record(&device->tap, tx->packets[i], ROCE_OUTER_BYTES + tx->batch.parts[i].iov_len);
    }
}

/* Skips the next datagram of the batch, and counts its packets as unsent. */
static void drop_datagram(struct device *device)
{
    struct udp_tx *tx = &device->udp_tx;
    const unsigned first = first_waiting(tx);

    tx->datagrams_done++;
    for (unsigned i = first; i < first_waiting(tx); i++)
        engine_count_unsent(&device->engine, tx->routes[i].source_qpn, tx->packets[i]);
}

/* Turns GSO off for good, and rebuilds the rest of the batch with one packet in each datagram. */
static void disable_gso(struct udp_tx *tx)
{
    const unsigned first = first_waiting(tx);

    tx->uses_gso = false;
    tx->batch.count = tx->datagrams_done;
    for (unsigned i = first; i < tx->packet_count; i++)
        add_to_batch(tx, i);
}

/*
 * Watches for room in the socket while it is full. If epoll_ctl() fails, the progress thread still
 * tries the socket again after LONGEST_SLEEP.
 */
static void set_blocked(struct device *device, bool is_blocked)
{
    if (is_blocked != device->udp_tx.is_blocked)
        epoll_ctl(device->events, EPOLL_CTL_MOD, device->socket,
                  &(struct epoll_event){.events = EPOLLIN | (is_blocked ? EPOLLOUT : 0)});
    device->udp_tx.is_blocked = is_blocked;
}

/*
 * A full socket holds up the queue pairs, as a busy link holds up a NIC. Packets that the kernel
 * refuses, for lack of a route or because of a firewall rule, are dropped and counted.
 */
void udp_flush(struct device *device)
{
    struct udp_tx *tx = &device->udp_tx;
    struct mmsg_batch *batch = &tx->batch;

    while (tx->datagrams_done < batch->count) {
        const int sent = sendmmsg(device->socket, batch->messages + tx->datagrams_done,
                                  batch->count - tx->datagrams_done, 0);

        if (likely(sent > 0)) {
            note_sent(device, sent);
        } else if (errno == EAGAIN && !device_stall_times_out(device, &tx->stall)) {
            set_blocked(device, true);
            return;
        } else if (errno == EIO && tx->uses_gso) { /* the route cannot segment */
            disable_gso(tx);
        } else {
            drop_datagram(device);
        }
    }
    set_blocked(device, false);
    batch->count = tx->packet_count = tx->datagrams_done = 0;
}

void udp_drain(struct device *device, uint64_t deadline)
{
    while (device->udp_tx.is_blocked && (device->engine.now = now_ns()) < deadline) {
        poll(&(struct pollfd){device->socket, POLLOUT, 0}, 1,
             (int)((deadline - device->engine.now) / MILLISECOND) + 1);
        udp_flush(device);
    }
}

/* Receiving. */

static void receive_packet(struct device *device, uint8_t *ip, size_t size)
{
    struct roce_packet packet;

    device->traffic.received++;
    if (size > ROCE_MOST_BYTES || roce_parse(&packet, ip, size))
        device->engine.port.bad_packets++;
    else if (!icrc_check(&device->udp_rx.checker, ip, size, device->engine.now))
        device->engine.port.bad_icrcs++;
    else if (packet.qpn >> ROCE_QPN_SHIFT == device->engine.window ||
             packet.qpn == ROCE_MULTICAST_QPN || packet.qpn == MAD_QPN)
        device_input(device, ip, size);
    else
        local_forward(device, packet.qpn >> ROCE_QPN_SHIFT, ip, size);
}

/*
 * Splits a datagram, which GRO may have coalesced, into its packets. Each packet's IP and UDP
 * headers are rebuilt over the end of the packet before it, which has been handled by then.
 */
static void receive_datagram(struct device *device, struct msghdr *message, size_t length)
{
    const struct sockaddr_in *source = message->msg_name;
    struct in_pktinfo destination = {0};
    uint8_t traffic_class = 0;
    int segment_bytes = length;
    size_t at = 0;

    for (struct cmsghdr *control = CMSG_FIRSTHDR(message); control;
         control = CMSG_NXTHDR(message, control)) {
        if (control->cmsg_level == SOL_UDP)
            memcpy(&segment_bytes, CMSG_DATA(control), sizeof segment_bytes);
        else if (control->cmsg_type == IP_PKTINFO)
            memcpy(&destination, CMSG_DATA(control), sizeof destination);
        else if (control->cmsg_type == IP_TOS)
            traffic_class = *CMSG_DATA(control);
    }
    do {
        uint8_t *ip = (uint8_t *)message->msg_iov->iov_base + at - ROCE_OUTER_BYTES;
        const size_t size = ROCE_OUTER_BYTES + RTE_MIN((size_t)segment_bytes, length - at);

        roce_write_outer(ip, source->sin_addr.s_addr, destination.ipi_addr.s_addr,
                         ntohs(source->sin_port), traffic_class, size);
        receive_packet(device, ip, size);
    } while ((at += segment_bytes) < length);
}

unsigned udp_receive(struct device *device)
{
    struct udp_rx *rx = &device->udp_rx;
    struct mmsg_batch *batch = &rx->batch;
    const uint64_t before = device->traffic.received;

    while (batch->count < DEVICE_BATCH) {
        const unsigned index = DEVICE_BATCH - ++batch->count;

        batch->parts[index] = (struct iovec){rx->datagrams[index] + ROCE_OUTER_BYTES, UINT16_MAX};
        prepare_msghdr(batch, index, &batch->parts[index]);
    }
    const int count = recvmmsg(device->socket, batch->messages, DEVICE_BATCH, 0, NULL);

    for (int i = 0; i < count; i++, batch->count--)
        receive_datagram(device, &batch->messages[i].msg_hdr, batch->messages[i].msg_len);
    return device->traffic.received - before;
}
