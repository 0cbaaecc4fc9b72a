/*
 * Where decoded values go. Dissectors describe a tree, and text.c or json.c prints it: closing the
 * outermost group finishes one frame or packet. Keys must outlive their group.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    OUTPUT_MAX_DEPTH = 8,
};

struct output {
    /* Open a group or a list, or close the innermost. In a list, only text shows the keys. */
    void (*group)(const char *key);
    void (*list)(const char *key);
    void (*close)(void);

    /* Names the kind of thing that the open group is, such as a packet type. */
    void (*type)(const char *name);
    /* `meaning` is for text alone, and may be NULL. */
    void (*number)(const char *key, uint64_t value, const char *meaning);
    /* A number that people know in hex, such as an EtherType. */
    void (*code)(const char *key, uint16_t value);
    /* A value too wide for a JSON number. */
    void (*word)(const char *key, uint64_t value);
    void (*flag)(const char *key, bool value);
    void (*string)(const char *key, const char *value);
    void (*bytes)(const char *key, const uint8_t *bytes, size_t size);
    void (*problem)(const char *format, ...) __attribute__((format(printf, 1, 2)));
};

extern const struct output text_output;
extern const struct output json_output;
