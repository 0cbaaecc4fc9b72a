/* The field table, against itself and against packets laid out by a compiler for POWER. */
#include "vectors.h"

SUITE(wire_table);

typedef void field_visitor(const struct field *field, uint8_t *at, uint64_t value);

static void each_field_of(const char *header, json_t *values, uint8_t *at, field_visitor *visit)
{
    size_t visited = 0;

    for (const struct field *field = fields; field->name; field++) {
        if (strcmp(field->header, header) != 0)
            continue;
        json_t *value = json_object_get(values, field->name);

        cr_assert_not_null(value, "%s.%s is not in the vector", header, field->name);
        uint64_t number = json_is_string(value) ? strtoull(json_string_value(value), NULL, 16)
                                                : (uint64_t)json_integer_value(value);

        visit(field, at, strcmp(field->style, "WORD_ADDRESS") == 0 ? number >> 3 : number);
        visited++;
    }
    cr_assert_eq(visited, json_object_size(values), "the table lacks a field of %s", header);
}

static void each_field(json_t *vector, uint8_t *packet, field_visitor *visit)
{
    const char *header;
    json_t *values;

    json_object_foreach (vector, header, values) {
        if (json_is_object(values))
            each_field_of(header, values, packet, visit);
        for (size_t i = 0; i < json_array_size(values); i++)
            each_field_of(header, json_array_get(values, i), packet + i * WIRE_END_gups, visit);
    }
}

static void compare_field(const struct field *field, uint8_t *at, uint64_t value)
{
    cr_assert_eq(field->get(at), value, "%s.%s", field->header, field->name);
}

static void check_accessors(json_t *vector, const struct sample *packet)
{
    struct sample copy = *packet;

    each_field(vector, copy.bytes, compare_field);
}

Test(wire_table, every_vector_decodes_to_its_fields_through_the_accessors)
{
    each_vector(check_accessors);
}

static void store_field(const struct field *field, uint8_t *at, uint64_t value)
{
    field->set(at, value);
}

static void check_encoding(json_t *vector, const struct sample *packet)
{
    struct sample built = {0};

    each_field(vector, built.bytes, store_field);
    cr_assert_arr_eq(built.bytes, packet->bytes, packet->size);
}

Test(wire_table, every_vector_encodes_to_its_bytes)
{
    each_vector(check_encoding);
}

static void check_command(json_t *vector, const struct sample *packet)
{
    static const char *const keys[] = {"hex", "base", "rdma", "cau", "gups"};
    const char *line = decode_packet(packet, "--json");
    json_t *decoded = json_loads(line, 0, NULL);

    cr_assert_eq(strchr(line, '\n'), line + strlen(line) - 1, "not one line: %s", line);
    for (size_t i = 0; i < sizeof keys / sizeof keys[0]; i++) {
        json_t *wanted = json_object_get(vector, keys[i]);
        json_t *got = json_object_get(decoded, keys[i]);

        cr_assert(wanted ? json_equal(wanted, got) : !got, "%s differs in %s", keys[i], line);
    }
    json_decref(decoded);
}

Test(wire_table, every_vector_decodes_to_its_fields_through_the_command)
{
    each_vector(check_command);
}

/* The decoder relies on the order to stop at the first field that is cut. */
Test(wire_table, fields_of_a_header_ascend_and_never_overlap)
{
    for (const struct field *field = fields; field->name; field++) {
        const struct field *next = field + 1;
        bool is_last = !next->name || strcmp(next->header, field->header) != 0;

        cr_assert_leq(field->bit + field->width, is_last ? field->header_end * 8 : next->bit,
                      "%s.%s", field->header, field->name);
    }
}

Test(wire_table, setting_a_field_changes_only_its_own_bits)
{
    for (const struct field *field = fields; field->name; field++) {
        uint8_t bytes[WIRE_END_rdma] = {0};

        field->set(bytes, UINT64_MAX);
        for (unsigned bit = 0; bit < sizeof bytes * 8; bit++)
            cr_assert_eq(bytes[bit / 8] >> (7 - bit % 8) & 1, bit - field->bit < field->width,
                         "%s.%s, bit %u", field->header, field->name, bit);
    }
}
