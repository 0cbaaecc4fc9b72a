#include "system.h"

#include <limits.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool read_line(const char *path, char *line, int size)
{
    FILE *file = fopen(path, "re");
    bool was_read = file && fgets(line, size, file);

    if (file)
        fclose(file);
    return was_read;
}

long read_number(const char *path_format, ...)
{
    char path[PATH_MAX];
    char line[32];
    va_list arguments;

    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);
    return read_line(path, line, sizeof line) ? strtol(line, NULL, 0) : -1;
}
