/* ARP, for a port that has no kernel behind it. It does no I/O. Addresses are in network order. */
#pragma once

#include <rte_arp.h>

/* One port's ARP cache, and its own addresses. */
struct arp {
    struct arp_entry *entries; /* sorted by address */
    unsigned count;
    struct rte_ether_addr mac; /* ours */
    uint32_t address;
};

/*
 * Looks up the MAC address for an IPv4 address, and returns NULL if it is not known yet. Sets *ask
 * if it is time to send a request.
 */
const struct rte_ether_addr *arp_find(struct arp *arp, uint32_t address, uint64_t now, bool *ask);

/* Updates the cache from an ARP packet. True if the packet is a request for our address. */
bool arp_receive(struct arp *arp, const struct rte_arp_hdr *packet, uint64_t now);

/* Makes a request for `address` or, if `requester` is not NULL, a reply to the host that has it. */
struct rte_arp_hdr arp_packet(const struct arp *arp, uint32_t address,
                              const struct rte_ether_addr *requester);

/* Frees the cache. */
void arp_free(struct arp *arp);
