#include "net/port/arp.h"

#include "core/base/machine.h"

#define ASK_EVERY (20 * MILLISECOND)
#define TRUST_FOR SECOND /* so that a host that returns with a new MAC address is found in time */

struct arp_entry {
    uint32_t address; /* first, since it is the key for sorting and searching */
    bool known;
    struct rte_ether_addr mac;
    uint64_t ask_at;
};

static int by_address(const void *one, const void *other)
{
    return memcmp(one, other, sizeof(uint32_t));
}

static struct arp_entry *entry_for(struct arp *arp, uint32_t address)
{
    return arp->count
               ? bsearch(&address, arp->entries, arp->count, sizeof *arp->entries, by_address)
               : NULL;
}

/* Only addresses that we send to are kept, so other hosts cannot make the table grow. */
static struct arp_entry *add_entry(struct arp *arp, uint32_t address)
{
    struct arp_entry *grown = reallocarray(arp->entries, arp->count + 1, sizeof *grown);

    if (!grown)
        return NULL;
    arp->entries = grown;
    arp->entries[arp->count++] = (struct arp_entry){.address = address};
    qsort(arp->entries, arp->count, sizeof *arp->entries, by_address);
    return entry_for(arp, address);
}

const struct rte_ether_addr *arp_find(struct arp *arp, uint32_t address, uint64_t now, bool *ask)
{
    struct arp_entry *entry = entry_for(arp, address);

    entry = likely(entry) ? entry : add_entry(arp, address);
    *ask = entry && now >= entry->ask_at;
    if (*ask)
        entry->ask_at = now + (entry->known ? TRUST_FOR : ASK_EVERY);
    return entry && entry->known ? &entry->mac : NULL;
}

bool arp_receive(struct arp *arp, const struct rte_arp_hdr *packet, uint64_t now)
{
    if (packet->arp_hardware != RTE_BE16(RTE_ARP_HRD_ETHER) ||
        packet->arp_protocol != RTE_BE16(RTE_ETHER_TYPE_IPV4))
        return false;
    struct arp_entry *entry = entry_for(arp, packet->arp_data.arp_sip);

    if (entry)
        *entry =
            (struct arp_entry){entry->address, true, packet->arp_data.arp_sha, now + TRUST_FOR};
    return packet->arp_opcode == RTE_BE16(RTE_ARP_OP_REQUEST) &&
           packet->arp_data.arp_tip == arp->address;
}

struct rte_arp_hdr arp_packet(const struct arp *arp, uint32_t address,
                              const struct rte_ether_addr *requester)
{
    return (struct rte_arp_hdr){
        .arp_hardware = RTE_BE16(RTE_ARP_HRD_ETHER),
        .arp_protocol = RTE_BE16(RTE_ETHER_TYPE_IPV4),
        .arp_hlen = RTE_ETHER_ADDR_LEN,
        .arp_plen = sizeof address,
        .arp_opcode = rte_cpu_to_be_16(requester ? RTE_ARP_OP_REPLY : RTE_ARP_OP_REQUEST),
        .arp_data = {arp->mac, arp->address, requester ? *requester : (struct rte_ether_addr){{0}},
                     address},
    };
}

void arp_free(struct arp *arp)
{
    free(arp->entries);
}
