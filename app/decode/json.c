/* JSON: one object a line, built and freed for each frame or packet. */
#include <errno.h>
#include <error.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "hex.h"
#include "output.h"

static struct {
    json_t *open[OUTPUT_MAX_DEPTH];
    const char *keys[OUTPUT_MAX_DEPTH];
    unsigned depth;
    json_t *problems;
} tree;

static void need_memory(bool allocated)
{
    if (!allocated)
        error(EXIT_FAILURE, ENOMEM, "cannot build JSON");
}

static void add_value(const char *key, json_t *value)
{
    json_t *parent = tree.open[tree.depth - 1];

    if (json_is_array(parent))
        need_memory(json_array_append_new(parent, value) == 0);
    else
        need_memory(json_object_set_new_nocheck(parent, key, value) == 0);
}

static void descend(const char *key, json_t *container)
{
    if (tree.depth == 0)
        tree.problems = json_array();
    else
        add_value(key, container);
    tree.keys[tree.depth] = key;
    tree.open[tree.depth++] = container;
}

static void add_group(const char *key)
{
    descend(key, json_object());
}

static void add_list(const char *key)
{
    descend(key, json_array());
}

static int write_piece(const char *piece, size_t size, void *stream)
{
    return fwrite_unlocked(piece, 1, size, stream) == size ? 0 : -1;
}

static void ascend(void)
{
    if (tree.depth == 1) {
        add_value("problems", tree.problems);
        json_dump_callback(tree.open[0], write_piece, stdout, 0);
        putchar('\n');
        json_decref(tree.open[0]);
    }
    tree.depth--;
}

static void add_string(const char *key, const char *value)
{
    add_value(key, json_string_nocheck(value));
}

static void add_type(const char *name)
{
    add_string("type", name);
}

static void add_number(const char *key, uint64_t value, const char *meaning)
{
    add_value(key, json_integer((json_int_t)value));
}

static void add_code(const char *key, uint16_t value)
{
    add_value(key, json_integer(value));
}

static void add_word(const char *key, uint64_t value)
{
    add_value(key, json_sprintf("0x%016" PRIx64, value));
}

static void add_flag(const char *key, bool value)
{
    add_value(key, json_boolean(value));
}

static void add_bytes(const char *key, const uint8_t *bytes, size_t size)
{
    char *text = malloc(2 * size + 1);

    need_memory(text != NULL);
    add_value(key, json_stringn_nocheck(text, hex_format(text, bytes, size) - text));
    free(text);
}

/* Problems are gathered at the top, so each names the list items it is in: "parcels[1]: ...". */
__attribute__((format(printf, 1, 2))) static void add_problem(const char *format, ...)
{
    char text[512];
    size_t length = 0;
    va_list arguments;

    for (unsigned i = 0; i + 1 < tree.depth; i++)
        if (json_is_array(tree.open[i]))
            length += snprintf(text + length, sizeof text - length, "%s[%zu]: ", tree.keys[i],
                               json_array_size(tree.open[i]) - 1);
    va_start(arguments, format);
    vsnprintf(text + length, sizeof text - length, format, arguments);
    va_end(arguments);
    need_memory(json_array_append_new(tree.problems, json_string(text)) == 0);
}

const struct output json_output = {
    .group = add_group,
    .list = add_list,
    .close = ascend,
    .type = add_type,
    .number = add_number,
    .code = add_code,
    .word = add_word,
    .flag = add_flag,
    .string = add_string,
    .bytes = add_bytes,
    .problem = add_problem,
};
