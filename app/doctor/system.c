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

/* Only the first user namespace maps every id. A kernel without namespaces has no map. */
bool is_real_root(void)
{
    char map[64];

    return geteuid() == 0 &&
           (!read_line("/proc/self/uid_map", map, sizeof map) || strstr(map, " 4294967295"));
}
