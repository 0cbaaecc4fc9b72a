#include "pcapng.h"

#include <pcap/dlt.h>
#include <rte_common.h>
#include <string.h>

enum {
    BLOCK_SECTION = 0x0A0D0D0A,
    BLOCK_INTERFACE = 1,
    BLOCK_PACKET = 6,
    BYTE_ORDER_MAGIC = 0x1A2B3C4D,
    OPTION_END = 0,
    OPTION_INTERFACE_NAME = 2,
    OPTION_PACKET_FLAGS = 2,
    OPTION_APPLICATION = 4,
    OPTION_TIME_RESOLUTION = 9,
    FLAG_INBOUND = 1,
    FLAG_OUTBOUND = 2,
};

struct pcapng_block {
    size_t used;
    uint8_t body[CAPTURE_MOST_BYTES + 256];
};

static void add_padded(struct pcapng_block *block, const void *data, size_t bytes)
{
    size_t padded = RTE_ALIGN_CEIL(bytes, sizeof(uint32_t));

    memcpy(block->body + block->used, data, bytes);
    memset(block->body + block->used + bytes, 0, padded - bytes);
    block->used += padded;
}

static void add_option(struct pcapng_block *block, uint16_t code, const void *value, uint16_t bytes)
{
    const uint16_t head[] = {code, bytes};

    add_padded(block, head, sizeof head);
    add_padded(block, value, bytes);
}

static void write_block(struct pcapng_block *block, uint32_t type, FILE *file)
{
    add_option(block, OPTION_END, "", 0);
    const uint32_t head[] = {type, block->used + 3 * sizeof(uint32_t)};

    add_padded(block, &head[1], sizeof head[1]);
    fwrite(head, sizeof head, 1, file);
    fwrite(block->body, block->used, 1, file);
}

void pcapng_begin(FILE *file)
{
    static const char application[] = "shfi " SHFI_VERSION;
    const struct {
        uint32_t magic;
        uint16_t major;
        uint16_t minor;
        int64_t length;
    } section = {BYTE_ORDER_MAGIC, 1, 0, -1};
    struct pcapng_block block = {0};

    add_padded(&block, &section, sizeof section);
    add_option(&block, OPTION_APPLICATION, application, strlen(application));
    write_block(&block, BLOCK_SECTION, file);
}

void pcapng_add_interface(FILE *file, const char *name)
{
    const uint8_t nanoseconds = 9;
    const struct {
        uint16_t link_type;
        uint16_t reserved;
        uint32_t snap_length;
    } interface = {DLT_EN10MB, 0, CAPTURE_MOST_BYTES};
    struct pcapng_block block = {0};

    add_padded(&block, &interface, sizeof interface);
    add_option(&block, OPTION_INTERFACE_NAME, name, strnlen(name, REPORT_TEXT_BYTES));
    add_option(&block, OPTION_TIME_RESOLUTION, &nanoseconds, sizeof nanoseconds);
    write_block(&block, BLOCK_INTERFACE, file);
}

void pcapng_add_frame(FILE *file, const struct captured_frame *head, const void *bytes)
{
    const uint32_t fields[] = {head->port, head->time_ns >> 32, head->time_ns, head->kept,
                               head->length};
    const uint32_t flags = head->outgoing ? FLAG_OUTBOUND : FLAG_INBOUND;
    struct pcapng_block block;

    block.used = 0;
    add_padded(&block, fields, sizeof fields);
    add_padded(&block, bytes, head->kept);
    add_option(&block, OPTION_PACKET_FLAGS, &flags, sizeof flags);
    write_block(&block, BLOCK_PACKET, file);
}
