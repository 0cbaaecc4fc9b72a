/* Dissecting a RoCEv2 packet. */
#include "core/wire/roce.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "core/wire/mad.h"
#include "dissect.h"

static const char *syndrome_meaning(unsigned syndrome)
{
    static const char *const naks[] = {"NAK: sequence error", "NAK: invalid request",
                                       "NAK: access error", "NAK: operational error"};
    const unsigned kind = syndrome & SYNDROME_KIND_BITS, code = syndrome & ~SYNDROME_KIND_BITS;

    return kind == SYNDROME_ACK               ? "ACK"
           : kind == SYNDROME_RNR             ? "receiver not ready"
           : kind == SYNDROME_NAK && code < 4 ? naks[code]
                                              : NULL;
}

static void show_bth(const struct output *out, const struct roce_packet *packet)
{
    out->group("bth");
    out->number("opcode", packet->opcode, NULL);
    out->flag("solicited", packet->solicited);
    out->number("pad", packet->pad, NULL);
    out->code("pkey", packet->pkey);
    out->number("qpn", packet->qpn, NULL);
    out->flag("ack_request", packet->wants_ack);
    out->number("psn", packet->psn, NULL);
    out->close();
}

static void show_extended(const struct output *out, const struct roce_packet *packet)
{
    const unsigned traits = packet->traits;

    if (traits & ROCE_HAS_DETH) {
        out->group("deth");
        out->number("qkey", packet->qkey, NULL);
        out->number("src_qpn", packet->source_qpn, NULL);
        out->close();
    }
    if (traits & (ROCE_HAS_RETH | ROCE_HAS_ATOMIC)) {
        out->group(traits & ROCE_HAS_RETH ? "reth" : "atomic");
        out->word("address", packet->address);
        out->number("rkey", packet->key, NULL);
        if (traits & ROCE_HAS_RETH) {
            out->number("length", packet->dma_length, NULL);
        } else {
            out->word("swap_or_add", packet->operand);
            out->word("compare", packet->compare);
        }
        out->close();
    }
    if (traits & ROCE_HAS_AETH) {
        out->group("aeth");
        out->number("syndrome", packet->syndrome, syndrome_meaning(packet->syndrome));
        out->number("msn", packet->msn, NULL);
        out->close();
    }
    if (traits & ROCE_HAS_ORIGINAL)
        out->word("original", packet->operand);
    if (traits & ROCE_HAS_IMMEDIATE)
        out->number("immediate", ntohl(packet->immediate), NULL);
    if (traits & ROCE_HAS_IETH)
        out->number("invalidate_rkey", packet->key, NULL);
}

void dissect_roce(const struct output *out, const uint8_t *ip, size_t size, size_t sent)
{
    static const char *const services[8] = {"RC ", "UC ", "RD ", "UD ", "", "XRC ", "", ""};
    struct roce_packet packet = {0};
    const char *problem = roce_parse(&packet, ip, size);
    const char *operation = packet.ip ? roce_operation_name(packet.opcode) : NULL;
    char name[64];

    snprintf(name, sizeof name, "RoCEv2%s%s%s", operation ? " " : "",
             operation ? services[packet.opcode >> 5] : "", operation ? operation : "");
    out->type(name);
    if (packet.ip)
        show_bth(out, &packet);
    if (packet.payload)
        show_extended(out, &packet);
    if (size < sent)
        return; /* the snap length cut off its end */
    if (problem || !operation)
        out->problem("%s", problem ? problem : "its opcode is not known");
    if (packet.payload && packet.traits & ROCE_HAS_DETH &&
        (packet.qpn == MAD_QPN || packet.source_qpn == MAD_QPN) && packet.length == MAD_BYTES)
        dissect_mad(out, packet.payload);
    else if (packet.payload && packet.length)
        out->bytes("payload", packet.payload, packet.length);
    out->flag("icrc_ok", packet.ip && roce_icrc_is_right(ip, size));
    if (packet.ip && !roce_icrc_is_right(ip, size))
        out->problem("its ICRC is wrong");
}
