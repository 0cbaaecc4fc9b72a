#include "checks.h"

#include "core/wire/wire.h"

enum {
    HALF_RDMA_MAX_BYTES = 2048,
    OPERAND_MAX_BYTES = 8,
};

static bool compares(unsigned opcode)
{
    return opcode == OPCODE_SWAP_IF_EQUAL || opcode == OPCODE_SWAP_IF_UNEQUAL;
}

/* Fences order a FIFO rather than belong to a stream, so they have no RCxt. */
static bool uses_rcxt(unsigned type)
{
    return (type >= PACKET_FULL_WRITE && type <= PACKET_FULL_COMPLETION) ||
           type == PACKET_FULL_WRITE_ALIAS;
}

static bool is_half_rdma(unsigned type)
{
    return type >= PACKET_HALF_WRITE && type <= PACKET_HALF_READ_ALIAS;
}

static bool is_small_size(unsigned length, unsigned opcode)
{
    return __builtin_popcount(length) == 1 &&
           length <= (compares(opcode) ? 2 : 1) * OPERAND_MAX_BYTES;
}

void check_base(const struct output *out, const uint8_t *packet)
{
    if (base_job_id(packet) == 0)
        out->problem("job id 0 belongs to no job");
}

void check_rdma(const struct output *out, const uint8_t *packet)
{
    unsigned type = base_header_type(packet);
    unsigned length = rdma_msg_len(packet);
    /* A completion need not repeat the size. */
    bool has_small_size = type == PACKET_SMALL_WRITE || (type > PACKET_SMALL_WRITE && length);

    if (uses_rcxt(type) && rdma_rcxt_index(packet) == 0)
        out->problem("rcxt_index is 0, but full RDMA needs 1 to 31");
    if (is_half_rdma(type) && length > HALF_RDMA_MAX_BYTES)
        out->problem("half RDMA of %u bytes: the limit is %d", length, HALF_RDMA_MAX_BYTES);
    if (has_small_size && !is_small_size(length, rdma_opcode(packet)))
        out->problem("small RDMA of %u bytes: it takes 1, 2, 4 or 8, or 16 to compare and swap",
                     length);
}

void check_cau(const struct output *out, const uint8_t *packet)
{
    unsigned function = cau_function(packet);

    if (!cau_op_attr_float(packet))
        return;
    if (function == CAU_AND || function == CAU_OR || function == CAU_XOR)
        out->problem("CAU function '%s' does not apply to floats", cau_function_name(function));
    if (cau_op_attr_unsigned(packet))
        out->problem("CAU operands cannot be both float and unsigned");
}

void check_gups(const struct output *out, const uint8_t *element, unsigned packet_type)
{
    unsigned type = gups_header_type(element);

    check_base(out, element); /* the job id is in the same place */
    if (type != packet_type)
        out->problem("GUPS elements disagree on type: %u here, %u in the first", type, packet_type);
    if (compares(gups_opcode(element)))
        out->problem("a GUPS element has one operand, so it cannot compare");
}

void check_record(const struct output *out, const uint8_t *record, size_t at, size_t end)
{
    size_t length = record_length(record);
    size_t data_end = at + record_bytes(record);

    if (at != WIRE_END_base && record_packet_bytes(record))
        out->problem("bad record: packet_bytes is set, but this is not the first record");
    if (record_kind(record) == RECORD_FIRST && length < RECORD_TOTAL_BYTES)
        out->problem("bad record: a first piece of %zu bytes cannot hold the total", length);
    if (record_kind(record) == RECORD_REFERENCE && length != RECORD_REFERENCE_BYTES)
        out->problem("bad record: a reference has %d bytes, not %zu", RECORD_REFERENCE_BYTES,
                     length);
    if (record_kind(record) != RECORD_WHOLE && record_repeats(record))
        out->problem("bad record: a piece cannot repeat");
    /* Either this is the last record, or the header of another fits after it. */
    if (data_end != end && data_end + WIRE_END_record > end)
        out->problem("bad record: it ends at byte %zu, but packet_bytes is %zu", data_end, end);
}
