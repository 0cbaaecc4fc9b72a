/* Text: an indented line of key=value for each group. It allocates nothing. */
#include <endian.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "hex.h"
#include "output.h"

enum {
    COLUMNS = 100,
    INDENT = 2,
    HANGING_INDENT = 4,
    PREVIEW_BYTES = 24,
    VALUE_BYTES = 256, /* the longest is a status with every bit named */
};

static struct {
    char line[COLUMNS + 2 * VALUE_BYTES];
    size_t column;
    unsigned depth;
    unsigned groups;
    bool is_group[OUTPUT_MAX_DEPTH];
    const char *last_key;
} page;

static void end_line(void)
{
    if (page.column == 0)
        return;
    page.line[page.column++] = '\n';
    fwrite_unlocked(page.line, 1, page.column, stdout);
    page.column = 0;
}

static void start_line(size_t indent)
{
    end_line();
    memset(page.line, ' ', indent);
    page.column = indent;
}

static void append(const char *text, size_t length)
{
    memcpy(page.line + page.column, text, length);
    page.column += length;
}

/* Items of a list share a key, which is printed once. */
static void put_pair(const char *key, const char *value, size_t length)
{
    bool repeated = key == page.last_key && !page.is_group[page.depth - 1];
    size_t key_length = repeated ? 0 : strlen(key);

    if (page.column == 0)
        start_line(page.groups * INDENT);
    else if (page.column + key_length + length + 2 > COLUMNS)
        start_line((page.groups - 1) * INDENT + HANGING_INDENT);
    else
        append(repeated ? "," : " ", 1);
    if (key_length) {
        append(key, key_length);
        append("=", 1);
    }
    append(value, length);
    page.last_key = key;
}

static void text_group(const char *key)
{
    start_line(page.groups++ * INDENT);
    append(key, strlen(key));
    append(":", 1);
    page.is_group[page.depth++] = true;
}

static void text_list(const char *key)
{
    page.is_group[page.depth++] = false;
    page.last_key = NULL;
}

static void text_close(void)
{
    if (page.is_group[--page.depth]) {
        page.groups--;
        end_line();
    }
}

static void text_string(const char *key, const char *value)
{
    put_pair(key, value, MIN(strlen(value), VALUE_BYTES));
}

static void text_type(const char *name)
{
    text_string("", name);
}

/* Digits are made here because printf would take most of the time on a large capture. */
static void text_number(const char *key, uint64_t value, const char *meaning)
{
    char text[VALUE_BYTES];
    char *end = text + sizeof "18446744073709551615";
    char *start = end;

    do {
        *--start = '0' + value % 10;
        value /= 10;
    } while (value);
    if (meaning) {
        end = stpcpy(end, " (");
        end = mempcpy(end, meaning, strnlen(meaning, text + sizeof text - end - 1));
        *end++ = ')';
    }
    put_pair(key, start, end - start);
}

static void put_hex(const char *key, uint64_t value, size_t size)
{
    uint64_t big = htobe64(value);
    char text[2 + 2 * sizeof big] = "0x";

    put_pair(key, text, hex_format(text + 2, (uint8_t *)&big + sizeof big - size, size) - text);
}

static void text_code(const char *key, uint16_t value)
{
    put_hex(key, value, sizeof value);
}

static void text_word(const char *key, uint64_t value)
{
    put_hex(key, value, sizeof value);
}

static void text_flag(const char *key, bool value)
{
    text_string(key, value ? "yes" : "no");
}

static void text_bytes(const char *key, const uint8_t *bytes, size_t size)
{
    char text[VALUE_BYTES];
    char *end = hex_format(text, bytes, size < PREVIEW_BYTES ? size : PREVIEW_BYTES);

    if (size > PREVIEW_BYTES)
        end = stpcpy(end, "...");
    put_pair(key, text, end - text);
}

__attribute__((format(printf, 1, 2))) static void text_problem(const char *format, ...)
{
    va_list arguments;

    end_line();
    printf("%*sproblem: ", (int)(page.groups * INDENT), "");
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
}

const struct output text_output = {
    .group = text_group,
    .list = text_list,
    .close = text_close,
    .type = text_type,
    .number = text_number,
    .code = text_code,
    .word = text_word,
    .flag = text_flag,
    .string = text_string,
    .bytes = text_bytes,
    .problem = text_problem,
};
