/* ARP, for a port that has no kernel behind it. It does no I/O. Addresses are in network order. */
#pragma once

#include <rte_arp.h>

struct arp {
    struct arp_entry *entries; /* sorted by address */
    unsigned count;
    struct rte_ether_addr mac; /* ours */
    uint32_t address;
};

/* Returns NULL if the address is not known yet. Sets *ask if it is time to send a request. */
const struct rte_ether_addr *arp_find(struct arp *arp, uint32_t address, uint64_t now, bool *ask);

/* Learns from a packet. True if it asks for our address. */
bool arp_receive(struct arp *arp, const struct rte_arp_hdr *packet, uint64_t now);

/* A request for `address`, or if `asker` is not NULL, a reply to it. */
struct rte_arp_hdr arp_packet(const struct arp *arp, uint32_t address,
                              const struct rte_ether_addr *requester);

void arp_free(struct arp *arp);
