#include "json.h"

#include <ctype.h>
#include <string.h>

#include "core/command/command.h"

json_t *printable(const char *text, size_t max_bytes)
{
    char copy[COMMAND_BOX_BYTES];
    size_t length = strnlen(text, max_bytes);

    for (size_t i = 0; i < length; i++)
        copy[i] = isprint((unsigned char)text[i]) ? text[i] : '?';
    return json_stringn(copy, length);
}

json_t *report_to_json(const struct report_field *fields, const void *report)
{
    json_t *object = json_object();

    for (const struct report_field *field = fields; field->name; field++)
        json_object_set_new(object, field->name,
                            field->text_bytes
                                ? printable(report_text(field, report), field->text_bytes)
                                : json_integer(report_number(field, report)));
    return object;
}

void print_json_line(const json_t *value)
{
    json_dumpf(value, stdout, JSON_COMPACT);
    putchar('\n');
}
