#include "core/base/ini.h"

#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <stdarg.h>
#include <string.h>

#include "core/base/error.h"

struct ini_context {
    struct ini *ini;
    ini_entry_handler *handle;
};

bool ini_report_error(struct ini *ini, int line, const char *format, ...)
{
    char text[256];
    va_list arguments;

    if (ini->error)
        return false;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    ini->error = fail(EINVAL, "%s:%d: %s", ini->path, line, text);
    ini->error_line = line;
    return false;
}

/* Editors add byte order marks, and text that is copied from a web page has no-break spaces. */
static void blank_out(char *line, const char *unseen)
{
    while ((line = strstr(line, unseen)))
        memset(line, ' ', strlen(unseen));
}

/*
 * Gives inih a line without its indentation, which inih would take for a continuation, and without
 * a trailing comment. inih has switches for these, but they are global, and the program may be
 * using inih too.
 */
static char *next_line(char *line, int size, void *argument)
{
    struct ini *ini = argument;

    if (ini->error || !fgets(line, size, ini->file))
        return NULL;
    ini->line++;
    bool cut = !strchr(line, '\n') && !feof(ini->file);
    const char *carriage_return = strchr(line, '\r');

    if (carriage_return && carriage_return[strspn(carriage_return, "\r\n \t")])
        ini_report_error(ini, ini->line, "lines end in CR alone: save the file with LF or CR LF");
    blank_out(line, "\xEF\xBB\xBF");
    blank_out(line, "\xC2\xA0");
    size_t indent = strspn(line, " \t");

    memmove(line, line + indent, strlen(line + indent) + 1);
    for (char *mark = line; (mark = strpbrk(mark, "#;")); mark++) {
        if (mark > line && !isspace((unsigned char)mark[-1]))
            continue;
        *mark = '\0';
        for (int rest = 0; cut && rest != '\n' && rest != EOF;)
            rest = getc(ini->file);
        cut = false;
        break;
    }
    if (cut)
        ini_report_error(ini, ini->line, "this is not a line of UTF-8 text of at most %d bytes",
                         size - 2);
    if (line[0] == '[')
        ini->section_line = ini->line;
    return ini->error ? NULL : line;
}

static int handle_entry(void *argument, const char *section, const char *key, const char *value)
{
    const struct ini_context *context = argument;
    int length = strlen(value);
    bool quoted = length >= 2 && strchr("\"'", *value) && value[length - 1] == *value;
    char bare[INI_LINE_BYTES];

    snprintf(bare, sizeof bare, "%.*s", length - 2 * quoted, value + quoted);
    return context->handle(context->ini, section, key, bare);
}

int ini_read(struct ini *ini, const char *path, ini_entry_handler *handle)
{
    *ini = (struct ini){.path = path, .file = fopen(path, "re")};
    if (!ini->file)
        return ini->error = fail_errno("cannot open %s", path);
    int first_bad_line =
        ini_parse_stream(next_line, ini, handle_entry, &(struct ini_context){ini, handle});

    if (ferror(ini->file))
        ini->error = fail_errno("cannot read %s", path);
    fclose(ini->file);
    if (first_bad_line > 0 && (!ini->error || first_bad_line < ini->error_line)) {
        ini->error = 0;
        ini_report_error(ini, first_bad_line, "expected '[section]' or 'name = value'");
    }
    return ini->error;
}
