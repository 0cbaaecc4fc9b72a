/*
 * Reads an INI file with inih. It accepts what editors add, such as indentation and byte order
 * marks, and reports errors by file and line.
 */
#pragma once

#include <stdio.h>

enum {
    INI_LINE_BYTES = 200 /* inih's limit on a line, and so enough for any name or value */
};

struct ini {
    const char *path;
    FILE *file;
    int line;         /* the number of the line that is being read */
    int section_line; /* where the current section began */
    int error;        /* 0, or the negative errno of the first error */
    int error_line;
};

/* Called for each `key = value` line. To refuse the line, it returns ini_report_error(). */
typedef bool ini_entry_handler(struct ini *ini, const char *section, const char *key,
                               const char *value);

/*
 * Reads the file, and calls `handle` for each entry. Returns ini->error. `ini` may be the first
 * member of a larger struct, in which the handler keeps its own state.
 */
int ini_read(struct ini *ini, const char *path, ini_entry_handler *handle);

/* Records an error at that line, unless one is recorded already. Returns false. */
bool ini_report_error(struct ini *ini, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
