#include "hex.h"

#include <ctype.h>
#include <error.h>
#include <string.h>

static const char digits[] = "0123456789abcdef";
static const char separators[] = " \t\r\n:,";

static unsigned digit_value(char digit)
{
    return strchr(digits, tolower((unsigned char)digit)) - digits;
}

/* Each group must be whole bytes, or "1 2" would pass for 0x12. */
static bool group_is_valid(const char *text, const char *group, size_t length)
{
    size_t good = strspn(group, "0123456789abcdefABCDEF");
    size_t position = group - text + 1;
    unsigned char bad = group[good];

    if (good < length && isprint(bad))
        error(0, 0, "--hex: '%c' at position %zu is not a hex digit", bad, position + good);
    else if (good < length)
        error(0, 0, "--hex: byte 0x%02x at position %zu is not a hex digit", bad, position + good);
    else if (length % 2)
        error(0, 0, "--hex: odd number of digits: the one at position %zu has no partner",
              position + length - 1);
    return good == length && length % 2 == 0;
}

size_t hex_parse(const char *text, uint8_t *bytes)
{
    size_t size = 0;

    for (const char *at = text + strspn(text, separators); *at; at += strspn(at, separators)) {
        if (at[0] == '0' && (at[1] == 'x' || at[1] == 'X'))
            at += 2;
        const char *end = at + strcspn(at, separators);

        if (!group_is_valid(text, at, end - at))
            return 0;
        for (; at < end; at += 2)
            bytes[size++] = digit_value(at[0]) << 4 | digit_value(at[1]);
    }
    if (size == 0)
        error(0, 0, "--hex: there are no bytes to decode");
    return size;
}

char *hex_format(char *text, const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        *text++ = digits[bytes[i] >> 4];
        *text++ = digits[bytes[i] & 0xF];
    }
    return text;
}
