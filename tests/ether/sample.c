#include "ether/sample.h"

static size_t put_be16(struct sample *sample, size_t at, uint16_t value)
{
    sample->bytes[at] = value >> 8;
    sample->bytes[at + 1] = value;
    return at + sizeof value;
}

/* Fills in the IP header and the checksums. It works on an aligned copy, as DPDK's calls need. */
static void make_ip(struct sample *sample)
{
    static alignas(8) uint8_t packet[sizeof sample->bytes];
    struct rte_ipv4_hdr *ipv4 = (void *)packet;
    struct rte_ipv6_hdr *ipv6 = (void *)packet;
    uint8_t *transport = packet + sample->l4 - sample->l3;
    uint8_t *field = packet + sample->checksum - sample->l3;
    uint16_t checksum = 0;

    memcpy(packet, sample->bytes + sample->l3, sample->length - sample->l3);
    memcpy(field, &checksum, sizeof checksum);
    if (sample->is_ipv6) {
        ipv6->vtc_flow = RTE_BE32(6U << 28);
        ipv6->payload_len = rte_cpu_to_be_16(sample->length - sample->l4);
        ipv6->proto = sample->protocol;
        checksum = rte_ipv6_udptcp_cksum(ipv6, transport);
    } else {
        ipv4->version_ihl = 0x40 | (sample->l4 - sample->l3) / 4;
        ipv4->total_length = rte_cpu_to_be_16(sample->length - sample->l3);
        ipv4->fragment_offset = ipv4->hdr_checksum = 0;
        ipv4->next_proto_id = sample->protocol;
        ipv4->hdr_checksum = rte_ipv4_cksum(ipv4);
        checksum = rte_ipv4_udptcp_cksum(ipv4, transport);
    }
    memcpy(field, &checksum, sizeof checksum);
    memcpy(sample->bytes + sample->l3, packet, sample->length - sample->l3);
}

void sample_make(struct sample *sample, uint64_t seed, bool is_ipv6, uint8_t protocol,
                 unsigned tags, size_t payload)
{
    const bool is_udp = protocol == IPPROTO_UDP;
    const size_t options = seed % 5 ? 0 : 8;
    size_t at = 2 * RTE_ETHER_ADDR_LEN;

    sample->is_ipv6 = is_ipv6;
    sample->protocol = protocol;
    sample->tags = tags;
    sample->l3 = RTE_ETHER_HDR_LEN + tags * RTE_VLAN_HLEN;
    sample->l4 = sample->l3 +
                 (is_ipv6 ? sizeof(struct rte_ipv6_hdr) : sizeof(struct rte_ipv4_hdr) + options);
    sample->addresses = sample->l3 + (is_ipv6 ? offsetof(struct rte_ipv6_hdr, src_addr)
                                              : offsetof(struct rte_ipv4_hdr, src_addr));
    sample->checksum = sample->l4 + (is_udp ? offsetof(struct rte_udp_hdr, dgram_cksum)
                                            : offsetof(struct rte_tcp_hdr, cksum));
    sample->length =
        sample->l4 + (is_udp ? sizeof(struct rte_udp_hdr) : sizeof(struct rte_tcp_hdr)) + payload;
    text_fill(sample->bytes, seed, 0, sample->length);
    for (unsigned tag = 0; tag < tags; tag++) {
        at = put_be16(sample, at, tag + 1 < tags ? RTE_ETHER_TYPE_QINQ : RTE_ETHER_TYPE_VLAN);
        at = put_be16(sample, at, 100 + tag);
    }
    put_be16(sample, at, is_ipv6 ? RTE_ETHER_TYPE_IPV6 : RTE_ETHER_TYPE_IPV4);
    make_ip(sample);
}

void sample_choose(struct sample *sample, uint64_t seed)
{
    uint64_t choice = scramble(seed + 7);

    sample_make(sample, seed, choice & 1, choice & 2 ? IPPROTO_UDP : IPPROTO_TCP, choice / 4 % 3,
                choice / 16 % (choice & 64 ? 9000 : 200));
}
