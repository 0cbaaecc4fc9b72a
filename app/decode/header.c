#include "header.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "codings.h"

enum {
    WORD_BITS = 64,
    WORD_BYTES = 8,
    LONGEST_HEADER = WIRE_END_rdma,
    NAMES_BYTES = 160,
};

enum style {
    STYLE_NUMBER,
    STYLE_HEX,
    STYLE_WORD_ADDRESS,
};

#define FIELD_ENUMERATOR(header, name, bit, width, style) FIELD_##header##_##name,
#define HEADER_FIELD_ENUMERATORS(header, rows, end) rows(FIELD_ENUMERATOR)
enum field_id {
    WIRE_HEADERS(HEADER_FIELD_ENUMERATORS) FIELD_COUNT
};

struct header_field {
    const char *name;
    enum field_id id;
    unsigned bit;
    unsigned width;
    enum style style;
};

#define FIELD_ROW(header, name, bit, width, style)                                                 \
    {#name, FIELD_##header##_##name, bit, width, STYLE_##style},
#define HEADER_ROWS(header, rows, end)                                                             \
    static_assert((end) <= LONGEST_HEADER, "show_fields() has room to copy any header");           \
    static const struct header_field header##_fields[] = {rows(FIELD_ROW){0}};
WIRE_HEADERS(HEADER_ROWS)

#define LAYOUT_ROW(header, rows, end) {#header, header##_fields, end},
static const struct header_layout {
    const char *name;
    const struct header_field *fields;
    unsigned end;
} layouts[] = {WIRE_HEADERS(LAYOUT_ROW)};

#define CODING_ROW(header, field, list, complaint, is_mask)                                        \
    [FIELD_##header##_##field] = {list##_name, complaint, is_mask},
static const struct coding {
    const char *(*name)(unsigned value);
    const char *complaint;
    bool is_mask;
} codings[FIELD_COUNT] = {CODED_FIELDS(CODING_ROW)};

static const char *or_unknown(const char *name)
{
    return name ? name : "unknown";
}

static const char *meaning(const struct coding *coding, unsigned value, char names[NAMES_BYTES])
{
    size_t length = 0;

    if (!coding->name)
        return NULL;
    if (!coding->is_mask || value == 0)
        return or_unknown(coding->name(value));
    for (unsigned rest = value; rest && length < NAMES_BYTES; rest &= rest - 1)
        length += snprintf(names + length, NAMES_BYTES - length, "%s%s", length ? ", " : "",
                           or_unknown(coding->name(rest & -rest)));
    return names;
}

static void show_field(const struct output *out, const struct header_field *field, uint64_t value)
{
    char names[NAMES_BYTES];

    if (field->style == STYLE_NUMBER)
        out->number(field->name, value, meaning(&codings[field->id], value, names));
    else
        out->word(field->name, field->style == STYLE_WORD_ADDRESS ? value * WORD_BYTES : value);
}

static void check_code(const struct output *out, const struct coding *coding, unsigned value)
{
    unsigned unknown = 0;

    if (!coding->is_mask) {
        if (!coding->name(value))
            out->problem("%s %u", coding->complaint, value);
        return;
    }
    for (unsigned rest = value; rest; rest &= rest - 1)
        if (!coding->name(rest & -rest))
            unknown |= rest & -rest;
    if (unknown)
        out->problem("%s 0x%02x", coding->complaint, unknown);
}

size_t header_bytes(enum header_id id)
{
    return layouts[id].end;
}

static uint64_t claimed_bits(enum header_id id, unsigned word)
{
    uint64_t bits = 0;

    for (const struct header_field *field = layouts[id].fields; field->name; field++)
        if (field->bit / WORD_BITS == word)
            bits |= wire_bits(field->bit, field->width, UINT64_MAX);
    return be64toh(bits);
}

uint64_t reserved_bits(enum header_id id, unsigned word)
{
    bool starts_packet = id == HEADER_base || id == HEADER_gups;
    unsigned bytes = layouts[id].end - word * WORD_BYTES;
    uint64_t within = bytes < WORD_BYTES ? ~(UINT64_MAX >> bytes * 8) : UINT64_MAX;

    return within & ~claimed_bits(id, word) &
           ~(starts_packet ? claimed_bits(HEADER_fifo, word) : 0);
}

static void check_reserved(const struct output *out, enum header_id id, const uint8_t *bytes)
{
    const struct header_layout *layout = &layouts[id];

    /* The FIFO's fields lie inside another header, whose own check covers these words. */
    if (id == HEADER_fifo)
        return;
    for (unsigned word = layout->fields->bit / WORD_BITS; word * WORD_BYTES < layout->end; word++) {
        uint64_t set = wire_get(bytes, word * WORD_BITS, WORD_BITS) & reserved_bits(id, word);

        if (set)
            out->problem("reserved bits are set in the %s header: 0x%016" PRIx64 " at byte %u",
                         layout->name, set, word * WORD_BYTES);
    }
}

bool show_fields(const struct output *out, enum header_id id, const uint8_t *bytes, size_t size)
{
    const struct header_layout *layout = &layouts[id];
    const struct header_field *end = layout->fields;
    uint8_t copy[LONGEST_HEADER] = {0}; /* fields are read as whole words, which may be cut */

    memcpy(copy, bytes, MIN(size, layout->end));
    for (; end->name && end->bit + end->width <= size * 8; end++)
        show_field(out, end, wire_get(copy, end->bit, end->width));
    for (const struct header_field *field = layout->fields; field < end; field++)
        if (codings[field->id].name)
            check_code(out, &codings[field->id], wire_get(copy, field->bit, field->width));
    check_reserved(out, id, copy);
    return size >= layout->end;
}

bool show_header(const struct output *out, enum header_id id, const uint8_t *bytes, size_t size)
{
    out->group(layouts[id].name);
    bool whole = show_fields(out, id, bytes, size);

    out->close();
    return whole;
}

void show_type(const struct output *out, const char *name)
{
    out->type(or_unknown(name));
}
