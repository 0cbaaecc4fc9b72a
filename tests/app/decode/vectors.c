#include "vectors.h"

#include <stdio.h>

enum {
    VECTORS = 40
};

#define FIELD_ROW(header, name, bit, width, style)                                                 \
    {#header, #name, #style, bit, width, WIRE_END_##header, header##_##name, set_##header##_##name},
#define HEADER_ROWS(header, rows, end) rows(FIELD_ROW)
const struct field fields[] = {WIRE_HEADERS(HEADER_ROWS){0}};

void each_vector(void (*check)(json_t *vector, const struct sample *packet))
{
    FILE *file = fopen(TEST_SOURCE "/tests/data/hfi-headers.jsonl", "r");
    unsigned count = 0;

    cr_assert_not_null(file);
    for (json_t *vector; (vector = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL)); count++) {
        struct sample packet = {0};

        for (const char *hex = json_string_value(json_object_get(vector, "hex")); *hex; hex += 2)
            packet.bytes[packet.size++] = strtoul((char[]){hex[0], hex[1], 0}, NULL, 16);
        check(vector, &packet);
        json_decref(vector);
    }
    fclose(file);
    cr_assert_eq(count, VECTORS);
}
