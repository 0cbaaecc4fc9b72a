/* The decoder's dissectors, with an output that reads all that it is given and prints nothing. */
#include <stdarg.h>
#include <stdio.h>

#include "decode/dissect.h"
#include "fuzz/fuzz.h"

static int depth;

static void read_text(const char *text)
{
    touch_bytes(text, strlen(text));
}

static void open_group(const char *key)
{
    REQUIRE(++depth < OUTPUT_MAX_DEPTH);
}

static void close_group(void)
{
    REQUIRE(--depth >= 0);
}

static void number(const char *key, uint64_t value, const char *meaning)
{
    read_text(meaning ? meaning : key);
}

static void code(const char *key, uint16_t value)
{
}

static void word(const char *key, uint64_t value)
{
}

static void flag(const char *key, bool value)
{
}

static void string(const char *key, const char *value)
{
    read_text(value);
}

static void bytes(const char *key, const uint8_t *data, size_t size)
{
    touch_bytes(data, size);
}

__attribute__((format(printf, 1, 2))) static void problem(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(NULL, 0, format, arguments); // NOLINT(clang-analyzer-valist.Uninitialized)
    va_end(arguments);
}

static const struct output silence = {open_group, open_group, close_group, read_text, number, code,
                                      word,       flag,       string,      bytes,     problem};

void decode_link_frame(const uint8_t *frame, size_t size)
{
    dissect_link(&silence, frame, size, size);
    REQUIRE(depth == 0);
}

void decode_packet_at(const uint8_t *packet, size_t size)
{
    dissect_packet(&silence, packet, size, EXTENT_PADDED);
    REQUIRE(depth == 0);
}

void decode_ip(const uint8_t *ip, size_t size)
{
    dissect_ipv4(&silence, ip, size, size);
    REQUIRE(depth == 0);
}

void decode_mad(const uint8_t *mad)
{
    dissect_mad(&silence, mad);
    REQUIRE(depth == 0);
}
