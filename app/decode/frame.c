/* One captured frame: its time, addresses and VLAN tags, as far as the EtherType. */
#include <net/ethernet.h>
#include <pcap/sll.h>
#include <stdio.h>
#include <sys/param.h>

#include "core/wire/wire.h"
#include "dissect.h"
#include "hex.h"

enum {
    ETHERTYPE_SERVICE_VLAN = 0x88A8,
    ETHERTYPE_OLD_SERVICE_VLAN = 0x9100,
    VLAN_TAG_BYTES = 4,
    VLAN_PRIORITY_SHIFT = 13,
    VLAN_ID_MASK = 0xFFF,
};

/* A cooked header keeps only the source address, and gives its length. */
static const struct framing {
    int link_type;
    size_t size;
    size_t ethertype_at;
    size_t source_at;
    size_t source_length_at;
} framings[] = {
    {DLT_EN10MB, ETHER_HDR_LEN, offsetof(struct ether_header, ether_type),
     offsetof(struct ether_header, ether_shost), 0},
    {DLT_LINUX_SLL, SLL_HDR_LEN, offsetof(struct sll_header, sll_protocol),
     offsetof(struct sll_header, sll_addr), offsetof(struct sll_header, sll_halen) + 1},
    {DLT_LINUX_SLL2, SLL2_HDR_LEN, offsetof(struct sll2_header, sll2_protocol),
     offsetof(struct sll2_header, sll2_addr), offsetof(struct sll2_header, sll2_halen)},
};

const struct framing *framing_for(int link_type)
{
    for (size_t i = 0; i < sizeof framings / sizeof framings[0]; i++)
        if (framings[i].link_type == link_type)
            return &framings[i];
    return NULL;
}

static uint16_t read16(const uint8_t *bytes)
{
    return bytes[0] << 8 | bytes[1];
}

static bool is_vlan(unsigned ethertype)
{
    return ethertype == ETHERTYPE_VLAN || ethertype == ETHERTYPE_SERVICE_VLAN ||
           ethertype == ETHERTYPE_OLD_SERVICE_VLAN;
}

static void show_address(const struct output *out, const char *key, const uint8_t *address)
{
    char text[3 * ETHER_ADDR_LEN];

    for (int i = 0; i < ETHER_ADDR_LEN; i++)
        *hex_format(text + 3 * i, address + i, 1) = i + 1 < ETHER_ADDR_LEN ? ':' : '\0';
    out->string(key, text);
}

/* Returns the EtherType after the tags, and moves *at past them. */
static uint16_t show_vlans(const struct output *out, uint16_t ethertype, const uint8_t *bytes,
                           size_t size, size_t *at)
{
    out->list("vlans");
    for (; is_vlan(ethertype) && *at + VLAN_TAG_BYTES <= size; *at += VLAN_TAG_BYTES) {
        uint16_t control = read16(bytes + *at);

        out->group("vlan");
        out->code("tpid", ethertype);
        out->number("priority", control >> VLAN_PRIORITY_SHIFT, NULL);
        out->number("id", control & VLAN_ID_MASK, NULL);
        out->close();
        ethertype = read16(bytes + *at + sizeof control);
    }
    out->close();
    return ethertype;
}

static void show_capture_header(const struct output *out, const struct pcap_pkthdr *captured)
{
    char time[48];

    snprintf(time, sizeof time, "%lld.%09ld", (long long)captured->ts.tv_sec,
             (long)captured->ts.tv_usec);
    out->string("time", time);
    out->number("length", captured->len, NULL);
    if (captured->caplen < captured->len)
        out->number("snapped_to", captured->caplen, "cut by the snap length");
}

void dissect_frame(const struct output *out, const struct framing *framing,
                   const struct pcap_pkthdr *captured, const uint8_t *bytes)
{
    size_t size = captured->caplen;
    size_t sent = MAX(captured->len, size);
    size_t at = framing->size;

    show_capture_header(out, captured);
    if (size < at) {
        out->type("unknown");
        if (sent < at)
            out->problem("truncated: the frame has %zu bytes of a %zu-byte header", sent, at);
        return;
    }
    if (framing->link_type == DLT_EN10MB)
        show_address(out, "dst", bytes);
    if (framing->link_type == DLT_EN10MB || bytes[framing->source_length_at] == ETHER_ADDR_LEN)
        show_address(out, "src", bytes + framing->source_at);
    uint16_t ethertype = show_vlans(out, read16(bytes + framing->ethertype_at), bytes, size, &at);

    out->code("ethertype", ethertype);
    if (ethertype == LINK_ETHERTYPE)
        dissect_link(out, bytes + at, size - at, sent - at);
    else if (ethertype != ETHERTYPE_IP || !dissect_ipv4(out, bytes + at, size - at, sent - at))
        out->type(is_vlan(ethertype) ? "unknown" : "not SoftHFI");
}
