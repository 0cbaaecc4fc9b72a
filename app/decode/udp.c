/* Telling link frames and RoCEv2 in UDP/IPv4 from other IP traffic. */
#include <arpa/inet.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <sys/param.h>

#include "core/wire/roce.h"
#include "core/wire/wire.h"
#include "dissect.h"

struct captured_datagram {
    struct iphdr ip;
    struct udphdr udp;
    const uint8_t *payload;
    size_t size; /* of the payload, as captured */
    size_t sent;
};

static bool find_datagram(struct captured_datagram *datagram, const uint8_t *bytes, size_t size,
                          size_t sent)
{
    struct iphdr *ip = &datagram->ip;
    struct udphdr *udp = &datagram->udp;

    if (size < sizeof *ip)
        return false;
    memcpy(ip, bytes, sizeof *ip);
    size_t udp_at = ip->ihl * sizeof(uint32_t);
    size_t payload_at = udp_at + sizeof *udp;

    if (ip->version != IPVERSION || ip->protocol != IPPROTO_UDP ||
        ntohs(ip->frag_off) & IP_OFFMASK || udp_at < sizeof *ip || size < payload_at)
        return false;
    memcpy(udp, bytes + udp_at, sizeof *udp);
    size_t end = MIN(ntohs(ip->tot_len), udp_at + ntohs(udp->len));

    if (end < payload_at)
        return false;
    datagram->payload = bytes + payload_at;
    datagram->size = MIN(size, end) - payload_at;
    datagram->sent = MIN(sent, end) - payload_at;
    return true;
}

static bool is_ours(const struct captured_datagram *datagram)
{
    return ntohs(datagram->udp.source) == LINK_UDP_PORT ||
           ntohs(datagram->udp.dest) == LINK_UDP_PORT ||
           is_link_frame(datagram->payload, datagram->size);
}

static void show_endpoints(const struct output *out, const struct captured_datagram *datagram)
{
    char text[INET_ADDRSTRLEN];

    out->group("udp");
    out->string("src", inet_ntop(AF_INET, &datagram->ip.saddr, text, sizeof text));
    out->number("src_port", ntohs(datagram->udp.source), NULL);
    out->string("dst", inet_ntop(AF_INET, &datagram->ip.daddr, text, sizeof text));
    out->number("dst_port", ntohs(datagram->udp.dest), NULL);
    out->close();
}

bool dissect_ipv4(const struct output *out, const uint8_t *bytes, size_t size, size_t sent)
{
    struct captured_datagram datagram;

    if (!find_datagram(&datagram, bytes, size, sent))
        return false;
    if (ntohs(datagram.udp.dest) == ROCE_UDP_PORT &&
        !is_link_frame(datagram.payload, datagram.size)) {
        dissect_roce(out, bytes, datagram.payload - bytes + datagram.size,
                     datagram.payload - bytes + datagram.sent);
        show_endpoints(out, &datagram);
        return true;
    }
    if (!is_ours(&datagram))
        return false;
    size_t after = dissect_link(out, datagram.payload, datagram.size, datagram.sent);

    show_endpoints(out, &datagram);
    if (after)
        out->number("bytes_after", after, "padding, or more frames before segmentation");
    return true;
}
