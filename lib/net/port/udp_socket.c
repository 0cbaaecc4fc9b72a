#include "net/port/udp_socket.h"

#include <arpa/inet.h>
#include <bus_vdev_driver.h>
#include <ethdev_driver.h>
#include <ethdev_vdev.h>
#include <fcntl.h>
#include <netinet/udp.h>
#include <rte_ip.h>
#include <rte_udp.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/number.h"
#include "core/base/process.h"

enum {
    FLOWS = 16, /* sending sockets, each with a source port of its own */
    DATAGRAMS = 8,
    DATAGRAM_BYTES = 65536,
    MOST_SEGMENTS = 64,
    MOST_SEGMENTED_BYTES = UINT16_MAX - sizeof(struct rte_ipv4_hdr) - sizeof(struct rte_udp_hdr),
    /* Added to make the frames of a run equally long, so that UDP GSO can send them. */
    MOST_PADDING = 128,
};

struct frame_headers {
    struct rte_ether_hdr ether;
    struct rte_ipv4_hdr ip;
    struct rte_udp_hdr udp;
} __rte_packed __rte_aligned(2);

struct cmsg_buffer {
    alignas(struct cmsghdr) char bytes[CMSG_SPACE(sizeof(int))];
};

/* A socket stays connected to its first destination, which spares the kernel a route look-up. */
struct tx_flow {
    int socket;
    struct sockaddr_in connected;
};

struct udp_port {
    int socket;
    struct sockaddr_in bound;
    struct rte_mempool *pool;
    bool can_segment; /* true until the kernel refuses UDP GSO */
    unsigned refused; /* frames of the last burst that the kernel refused */
    struct tx_flow flows[FLOWS];
    struct bounces bounces;

    unsigned received; /* datagrams in `messages` */
    unsigned taken;    /* how many of them have been wholly made into frames */
    size_t offset;     /* of the next frame in the next of them */
    struct mmsghdr messages[DATAGRAMS];
    struct iovec vectors[DATAGRAMS];
    struct sockaddr_in sources[DATAGRAMS];
    struct cmsg_buffer controls[DATAGRAMS];
    uint8_t datagrams[DATAGRAMS][DATAGRAM_BYTES];
};

static void set_option(int socket, int level, int name, int value)
{
    setsockopt(socket, level, name, &value, sizeof value);
}

static int open_socket(struct sockaddr_in *address)
{
    int opened = PRIVATE(socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    socklen_t size = sizeof *address;

    if (opened < 0 || bind(opened, (struct sockaddr *)address, size) ||
        getsockname(opened, (struct sockaddr *)address, &size)) {
        int error = errno;

        close_private(&opened);
        return -error;
    }
    set_option(opened, SOL_SOCKET, SO_RCVBUF, SOCKET_BUFFER_BYTES);
    set_option(opened, SOL_SOCKET, SO_SNDBUF, SOCKET_BUFFER_BYTES);
    set_option(opened, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO);
    set_option(opened, IPPROTO_IP, IP_RECVERR, 1);
    return opened;
}

int udp_socket_bind(uint32_t address, uint16_t *udp_port)
{
    struct sockaddr_in bound = {
        .sin_family = AF_INET, .sin_port = htons(*udp_port), .sin_addr = {address}};
    char text[INET_ADDRSTRLEN];
    int opened = open_socket(&bound);

    if (opened < 0)
        return fail(-opened, "cannot listen on UDP %s:%u: %s",
                    inet_ntop(AF_INET, &address, text, sizeof text), *udp_port, strerror(-opened));
    *udp_port = ntohs(bound.sin_port);
    return opened;
}

/* Sending. */

static const struct frame_headers *headers_of(const struct rte_mbuf *frame)
{
    return rte_pktmbuf_mtod(frame, const struct frame_headers *);
}

static struct sockaddr_in destination(const struct rte_mbuf *frame)
{
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = headers_of(frame)->udp.dst_port,
                                .sin_addr = {headers_of(frame)->ip.dst_addr}};
}

static bool goes_to(const struct rte_mbuf *frame, struct sockaddr_in address)
{
    return headers_of(frame)->ip.dst_addr == address.sin_addr.s_addr &&
           headers_of(frame)->udp.dst_port == address.sin_port;
}

static struct tx_flow *flow_for(struct udp_port *port, const struct rte_mbuf *frame)
{
    struct tx_flow *flow = &port->flows[ntohs(headers_of(frame)->udp.src_port) % FLOWS];
    struct sockaddr_in source = {.sin_family = AF_INET, .sin_addr = port->bound.sin_addr};
    struct sockaddr_in to = destination(frame);

    if (unlikely(flow->socket < 0))
        flow->socket = open_socket(&source);
    if (unlikely(!flow->connected.sin_port) &&
        connect(flow->socket, (struct sockaddr *)&to, sizeof to) == 0)
        flow->connected = to;
    return flow;
}

/* How many of the frames can go as one segmented datagram, and the length of its segments. */
static unsigned run_length(const struct udp_port *port, struct rte_mbuf **frames, unsigned count,
                           size_t *segment)
{
    unsigned run = 1;

    *segment = frames[0]->data_len;
    for (size_t shortest = *segment;
         port->can_segment && run < count && goes_to(frames[run], destination(frames[0])); run++) {
        size_t longest = RTE_MAX(*segment, (size_t)frames[run]->data_len);

        shortest = RTE_MIN(shortest, (size_t)frames[run - 1]->data_len);
        if (longest - shortest > MOST_PADDING ||
            (run + 1) * (longest - sizeof(struct frame_headers)) > MOST_SEGMENTED_BYTES ||
            run == MOST_SEGMENTS)
            break;
        *segment = longest;
    }
    *segment -= sizeof(struct frame_headers);
    return run;
}

/*
 * Returns errno, or 0. An ICMP error about an earlier datagram, to any host, fails a socket's next
 * call. This datagram is not at fault then, so it is sent again.
 */
static int send_datagram(struct udp_port *port, int socket, const struct msghdr *message)
{
    int error;

    do {
        const ssize_t sent =
            message->msg_control
                ? sendmsg(socket, message, 0)
                : sendto(socket, message->msg_iov->iov_base, message->msg_iov->iov_len, 0,
                         (struct sockaddr *)message->msg_name, message->msg_namelen);

        error = sent < 0 ? errno : 0;
    } while (unlikely(error) && error != EAGAIN && bounces_collect(&port->bounces, socket));
    return error;
}

/* Sends a run of frames as one datagram, segmented if there are several. Returns errno, or 0. */
static int send_run(struct udp_port *port, struct rte_mbuf **frames, unsigned count, size_t segment)
{
    static const uint8_t zeros[MOST_PADDING];
    struct tx_flow *flow = flow_for(port, frames[0]);
    struct sockaddr_in to = destination(frames[0]);
    struct iovec vectors[2 * MOST_SEGMENTS];
    struct cmsg_buffer control = {{0}};
    bool connected = goes_to(frames[0], flow->connected);
    struct msghdr message = {.msg_name = connected ? NULL : &to,
                             .msg_namelen = connected ? 0 : sizeof to,
                             .msg_iov = vectors};
    int socket = connected ? flow->socket : port->socket;

    for (unsigned i = 0; i < count; i++) {
        size_t length = frames[i]->data_len - sizeof(struct frame_headers);

        vectors[message.msg_iovlen++] = (struct iovec){(void *)(headers_of(frames[i]) + 1), length};
        if (length < segment && i + 1 < count)
            vectors[message.msg_iovlen++] = (struct iovec){(void *)zeros, segment - length};
    }
    if (count > 1) {
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(sizeof(uint16_t));
        *CMSG_FIRSTHDR(&message) =
            (struct cmsghdr){CMSG_LEN(sizeof(uint16_t)), SOL_UDP, UDP_SEGMENT};
        memcpy(control.bytes + CMSG_LEN(0), &(uint16_t){segment}, sizeof(uint16_t));
    }
    return send_datagram(port, socket, &message);
}

/* A frame that the kernel refuses is lost, as on a wire. Only a full socket pushes back. */
static uint16_t udp_socket_tx_burst(void *queue, struct rte_mbuf **frames, uint16_t count)
{
    struct udp_port *port = queue;
    unsigned sent = 0;

    port->refused = 0;
    while (sent < count) {
        size_t segment;
        unsigned run = run_length(port, frames + sent, count - sent, &segment);
        int error = send_run(port, frames + sent, run, segment);

        if (error == EAGAIN)
            break;
        if (error == EIO && run > 1) { /* an interface with no checksum offload cannot segment */
            port->can_segment = false;
            continue;
        }
        port->refused += error ? run : 0;
        sent += run;
    }
    rte_pktmbuf_free_bulk(frames, sent);
    return sent;
}

unsigned udp_socket_refused(uint16_t port_id)
{
    return ((const struct udp_port *)rte_eth_devices[port_id].process_private)->refused;
}

struct bounces *udp_socket_bounces(uint16_t port_id)
{
    return &((struct udp_port *)rte_eth_devices[port_id].process_private)->bounces;
}

/* Receiving. */

/* Resets one entry of `messages`, ready to receive. */
static void await_datagram(struct udp_port *port, unsigned i)
{
    port->vectors[i] = (struct iovec){port->datagrams[i], DATAGRAM_BYTES};
    port->messages[i].msg_hdr = (struct msghdr){&port->sources[i],
                                                sizeof port->sources[i],
                                                &port->vectors[i],
                                                1,
                                                &port->controls[i],
                                                sizeof port->controls[i],
                                                0};
}

/*
 * Reads one datagram, or a batch if the last was long. After a short datagram, somebody is probably
 * waiting for the next, and asking the kernel for a second would only delay it.
 */
static bool read_datagrams(struct udp_port *port)
{
    unsigned wanted =
        port->received && port->messages[0].msg_len >= RTE_ETHER_MTU / 2 ? DATAGRAMS : 1;

    while (port->received)
        await_datagram(port, --port->received);
    port->taken = 0;
    if (wanted > 1) {
        port->received = RTE_MAX(recvmmsg(port->socket, port->messages, wanted, 0, NULL), 0);
    } else {
        ssize_t length = recvmsg(port->socket, &port->messages[0].msg_hdr, 0);

        port->messages[0].msg_len = length;
        port->received = length >= 0;
    }
    if (!port->received && unlikely(errno != EAGAIN))
        bounces_collect(&port->bounces, port->socket);
    return port->received;
}

/* The length of each frame in a datagram. With UDP GRO, the kernel may have joined several. */
static size_t segment_length(struct mmsghdr *message)
{
    struct cmsghdr *joined = CMSG_FIRSTHDR(&message->msg_hdr);
    int length = 0;

    if (joined && joined->cmsg_level == SOL_UDP && joined->cmsg_type == UDP_GRO)
        memcpy(&length, CMSG_DATA(joined), sizeof length);
    return length > 0 ? (size_t)length : message->msg_len;
}

static struct rte_mbuf *make_frame(struct udp_port *port, const struct sockaddr_in *from,
                                   const uint8_t *payload, size_t length)
{
    struct rte_mbuf *frame = rte_pktmbuf_alloc(port->pool);
    struct frame_headers *headers =
        frame && length < UINT16_MAX / 2
            ? (void *)rte_pktmbuf_append(frame, sizeof *headers + length)
            : NULL;

    if (!headers) {
        rte_pktmbuf_free(frame);
        return NULL;
    }
    *headers = (struct frame_headers){
        .ether.ether_type = RTE_BE16(RTE_ETHER_TYPE_IPV4),
        .ip = {.version_ihl = RTE_IPV4_VHL_DEF,
               .total_length = htons(sizeof headers->ip + sizeof headers->udp + length),
               .time_to_live = IPDEFTTL,
               .next_proto_id = IPPROTO_UDP,
               .src_addr = from->sin_addr.s_addr,
               .dst_addr = port->bound.sin_addr.s_addr},
        .udp = {from->sin_port, port->bound.sin_port, htons(sizeof headers->udp + length), 0},
    };
    memcpy(headers + 1, payload, length);
    return frame;
}

static uint16_t udp_socket_rx_burst(void *queue, struct rte_mbuf **frames, uint16_t most)
{
    struct udp_port *port = queue;
    unsigned count = 0;

    if (port->taken == port->received && !read_datagrams(port))
        return 0;
    while (count < most && port->taken < port->received) {
        struct mmsghdr *message = &port->messages[port->taken];
        size_t length = RTE_MIN(segment_length(message), message->msg_len - port->offset);

        frames[count] = make_frame(port, &port->sources[port->taken],
                                   port->datagrams[port->taken] + port->offset, length);
        count += frames[count] != NULL;
        port->offset = port->offset + length < message->msg_len ? port->offset + length : 0;
        port->taken += port->offset == 0;
    }
    return count;
}

/* The device. */

static int get_info(struct rte_eth_dev *dev, struct rte_eth_dev_info *info)
{
    info->max_mac_addrs = info->max_rx_queues = info->max_tx_queues = 1;
    info->max_rx_pktlen = RTE_ETHER_MAX_JUMBO_FRAME_LEN;
    return 0;
}

static int nothing_to_do(struct rte_eth_dev *dev)
{
    return 0;
}

static int set_up_rx(struct rte_eth_dev *dev, uint16_t queue, uint16_t descriptors, unsigned socket,
                     const struct rte_eth_rxconf *conf, struct rte_mempool *pool)
{
    ((struct udp_port *)dev->process_private)->pool = pool;
    dev->data->rx_queues[queue] = dev->process_private;
    return 0;
}

static int set_up_tx(struct rte_eth_dev *dev, uint16_t queue, uint16_t descriptors, unsigned socket,
                     const struct rte_eth_txconf *conf)
{
    dev->data->tx_queues[queue] = dev->process_private;
    return 0;
}

static int update_link(struct rte_eth_dev *dev, int wait)
{
    return rte_eth_linkstatus_set(dev, &(struct rte_eth_link){.link_status = RTE_ETH_LINK_UP});
}

static int close_port(struct rte_eth_dev *dev)
{
    struct udp_port *port = dev->process_private;

    for (int i = 0; i < FLOWS; i++)
        close_private(&port->flows[i].socket);
    close_private(&port->socket);
    free(port);
    return 0;
}

static int udp_socket_probe(struct rte_vdev_device *vdev)
{
    static const struct eth_dev_ops operations = {.dev_infos_get = get_info,
                                                  .dev_configure = nothing_to_do,
                                                  .dev_start = nothing_to_do,
                                                  .dev_stop = nothing_to_do,
                                                  .rx_queue_setup = set_up_rx,
                                                  .tx_queue_setup = set_up_tx,
                                                  .link_update = update_link,
                                                  .dev_close = close_port};
    const char *argument = rte_vdev_device_args(vdev);
    socklen_t size = sizeof(struct sockaddr_in);
    uint64_t descriptor;

    if (strncmp(argument, "fd=", 3) != 0 || !parse_whole(argument + 3, 0, INT_MAX, &descriptor))
        return -EINVAL;
    struct udp_port *port = calloc(1, sizeof *port);
    struct rte_eth_dev *dev = port ? rte_eth_vdev_allocate(vdev, 0) : NULL;

    if (!dev || !(dev->data->mac_addrs = rte_zmalloc(NULL, sizeof *dev->data->mac_addrs, 0)) ||
        (port->socket = PRIVATE(fcntl(descriptor, F_DUPFD_CLOEXEC, 0))) < 0) {
        rte_eth_dev_release_port(dev);
        free(port);
        return -ENOMEM;
    }
    getsockname(port->socket, (struct sockaddr *)&port->bound, &size);
    set_option(port->socket, SOL_UDP, UDP_GRO, 1);
    port->can_segment = true;
    for (int i = 0; i < FLOWS; i++)
        port->flows[i].socket = -1;
    for (int i = 0; i < DATAGRAMS; i++)
        await_datagram(port, i);
    dev->process_private = port;
    dev->dev_ops = &operations;
    dev->rx_pkt_burst = udp_socket_rx_burst;
    dev->tx_pkt_burst = udp_socket_tx_burst;
    rte_eth_dev_probing_finish(dev);
    return 0;
}

static int remove_port(struct rte_vdev_device *vdev)
{
    struct rte_eth_dev *dev = rte_eth_dev_allocated(rte_vdev_device_name(vdev));

    return dev ? rte_eth_dev_close(dev->data->port_id) : 0;
}

static struct rte_vdev_driver driver = {.probe = udp_socket_probe, .remove = remove_port};

RTE_PMD_REGISTER_VDEV(net_udp_socket, driver);
