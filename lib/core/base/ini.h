/* An INI file as people save them, with mistakes reported by file and line. */
#pragma once

#include <stdio.h>

enum {
    INI_LINE_BYTES = 200 /* inih's own limit, and so room for any part of a line */
};

struct ini {
    const char *path;
    FILE *file;
    int line;
    int section_line; /* where the current section began */
    int error;
    int error_line;
};

/* Returns false after ini_mistake(). */
typedef bool ini_taker(struct ini *ini, const char *section, const char *key, const char *value);

/* Returns `error`. The taker may take `ini` for the start of a larger struct. */
int ini_read(struct ini *ini, const char *path, ini_taker *take);

/* Returns false. Only the first mistake is kept. */
bool ini_mistake(struct ini *ini, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
