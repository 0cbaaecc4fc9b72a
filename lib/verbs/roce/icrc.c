#include "verbs/roce/icrc.h"

#include <netinet/in.h>
#include <rte_ip.h>
#include <rte_udp.h>

#include "core/base/machine.h"
#include "core/wire/roce.h"

/* After this long with no good packet, the address and port may be another program's. */
#define FORGET_AFTER (60 * SECOND)

enum {
    PACKETS_TO_LEARN = 4,
    RISES_TO_UNLEARN = 2,
    LONGEST_RISE = 256 << 16,
};

static struct icrc_sender *find_sender(struct icrc_checker *checker, uint32_t address,
                                       uint16_t port, uint64_t now)
{
    struct icrc_sender *sender =
        &checker->senders[scatter((uint64_t)port << 32 | address) >> (64 - ICRC_LOG2_SENDERS)];

    if (sender->address != address || sender->port != port || now >= sender->forget_at)
        *sender = (struct icrc_sender){
            address, port, .state = port == ROCE_UDP_PORT ? SENDER_KNOWN : SENDER_LEARNING,
            .known_id = RTE_IPV4_HDR_DF_FLAG, .forget_at = now + FORGET_AFTER};
    return sender;
}

static void learn_id(struct icrc_sender *sender, uint32_t id)
{
    if (sender->packets && id != sender->known_id)
        sender->state = SENDER_VARIES;
    else if (++sender->packets == PACKETS_TO_LEARN)
        sender->state = SENDER_KNOWN;
    sender->known_id = id;
}

/*
 * Whether a packet with this id counts as undamaged. A faulty link can damage every packet in the
 * same way, so a wrong id is never accepted just for being repeated. But damage does not count
 * upwards. A rising id comes from a NIC that was mistaken for a sender with a fixed id.
 */
static bool accept_id(struct icrc_sender *sender, uint32_t id)
{
    const bool has_risen = id != sender->last_id && id - sender->last_id <= LONGEST_RISE;

    sender->last_id = id;
    if (sender->state == SENDER_LEARNING)
        learn_id(sender, id);
    else if (id == sender->known_id)
        sender->rises = 0;
    else if (has_risen && ++sender->rises == RISES_TO_UNLEARN)
        sender->state = SENDER_VARIES;
    return sender->state != SENDER_KNOWN || id == sender->known_id;
}

bool icrc_check(struct icrc_checker *checker, uint8_t *ip, size_t size, uint64_t now)
{
    const struct rte_ipv4_hdr *header = (const struct rte_ipv4_hdr *)ip;
    const uint16_t port = ntohs(((const struct rte_udp_hdr *)(header + 1))->src_port);

    if (!roce_recover_identification(ip, size))
        return false;
    struct icrc_sender *sender = find_sender(checker, header->src_addr, port, now);
    const uint32_t identification =
        ntohs(header->packet_id) - (port == ROCE_UDP_PORT ? roce_segment_index(ip) : 0);

    if (!accept_id(sender, identification << 16 | ntohs(header->fragment_offset)))
        return false;
    sender->forget_at = now + FORGET_AFTER;
    return true;
}
