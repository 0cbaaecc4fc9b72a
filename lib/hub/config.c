#include "hub/config.h"

#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "base/error.h"
#include "base/number.h"

enum {
    HOST_NAME_BYTES = 44 /* what inih leaves of a section's name */
};

struct reading {
    struct config *config;
    const char *path;
    const char *wanted;
    FILE *file;
    int line;
    int error;
    int error_line;
    bool found;

    /* The host whose section is being read. */
    char host[HOST_NAME_BYTES];
    int host_line;
    bool has_isr;
    bool is_ours;
};

/* Returns false, which is how inih's handlers fail. Only the first mistake is reported. */
__attribute__((format(printf, 3, 4))) static bool mistake(struct reading *reading, int line,
                                                          const char *format, ...)
{
    char text[256];
    va_list arguments;

    if (reading->error)
        return false;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    reading->error = fail(EINVAL, "%s:%d: %s", reading->path, line, text);
    reading->error_line = line;
    return false;
}

static bool bad_value(struct reading *reading, const char *key, const char *value,
                      const char *wanted)
{
    return mistake(reading, reading->line, "%s is '%s', but must be %s", key, value, wanted);
}

static bool bad_key(struct reading *reading, const char *key, const char *known)
{
    return mistake(reading, reading->line, "'%s' is not a setting of this section; it has %s", key,
                   known);
}

static bool end_host(struct reading *reading)
{
    if (!reading->host[0])
        return true;
    if (!reading->has_isr)
        return mistake(reading, reading->host_line, "host %s needs a line such as 'isr = 1'",
                       reading->host);
    if (reading->is_ours && !reading->config->port_count)
        return mistake(reading, reading->host_line,
                       "host %s needs a line such as 'port = net_af_packet,iface=eth0'",
                       reading->host);
    reading->host[0] = '\0';
    return true;
}

/*
 * Gives inih a line without its indentation, which inih would take for a continuation, and without
 * a trailing # comment. Its own switches for these are global, and the program may use it too.
 */
static char *next_line(char *line, int size, void *argument)
{
    struct reading *reading = argument;

    if (reading->error || !fgets(line, size, reading->file))
        return NULL;
    reading->line++;
    bool cut = !strchr(line, '\n') && !feof(reading->file);
    size_t indent = strspn(line, " \t");

    memmove(line, line + indent, strlen(line + indent) + 1);
    for (char *mark = line; (mark = strpbrk(mark, "#;")); mark++) {
        if (mark > line && !isspace((unsigned char)mark[-1]))
            continue;
        *mark = '\0';
        for (int rest = 0; cut && rest != '\n' && rest != EOF;)
            rest = getc(reading->file);
        cut = false;
        break;
    }
    if (cut)
        mistake(reading, reading->line, "this is not a line of UTF-8 text of at most %d bytes",
                size - 2);
    if (line[0] == '[')
        end_host(reading);
    return reading->error ? NULL : line;
}

static bool take_fabric(struct reading *reading, const char *key, const char *value)
{
    uint64_t mtu;
    double seconds;

    if (strcasecmp(key, "mtu") == 0) {
        if (!parse_whole(value, LINK_MIN_MTU, LINK_MAX_MTU, &mtu))
            return bad_value(reading, key, value, "a number of bytes from 256 to 9000");
        reading->config->mtu = mtu;
    } else if (strcasecmp(key, "timeout") == 0) {
        if (!parse_real(value, 0.1, 86400, &seconds))
            return bad_value(reading, key, value, "a number of seconds from 0.1 to 86400");
        reading->config->dead_after = seconds * SECOND;
    } else {
        return bad_key(reading, key, "mtu and timeout");
    }
    return true;
}

static bool take_fault(struct reading *reading, const char *key, const char *value)
{
    struct fault_rates *rates = &reading->config->faults;
    const struct {
        const char *key;
        double *rate;
    } faults[] = {{"drop", &rates->drop},
                  {"duplicate", &rates->duplicate},
                  {"reorder", &rates->reorder},
                  {"corrupt", &rates->corrupt}};

    for (size_t i = 0; i < RTE_DIM(faults); i++) {
        if (strcasecmp(key, faults[i].key) == 0)
            return parse_real(value, 0, 1, faults[i].rate) ||
                   bad_value(reading, key, value, "a share from 0 to 1, such as 0.05");
    }
    if (strcasecmp(key, "seed") != 0)
        return bad_key(reading, key, "drop, duplicate, reorder, corrupt and seed");
    return parse_whole(value, 0, UINT64_MAX, &reading->config->fault_seed) ||
           bad_value(reading, key, value, "a whole number");
}

/* "alpha" names the machine alpha.example.org too. */
static bool names_us(const char *name, const char *us)
{
    size_t length = strlen(name);

    return strncasecmp(name, us, length) == 0 && (!us[length] || us[length] == '.');
}

static bool begin_host(struct reading *reading, const char *name)
{
    snprintf(reading->host, sizeof reading->host, "%s", name);
    reading->host_line = reading->line;
    reading->has_isr = false;
    reading->is_ours = names_us(name, reading->wanted);
    if (reading->is_ours && reading->found)
        return mistake(reading, reading->line, "host %s has a section already", name);
    reading->found |= reading->is_ours;
    return true;
}

static bool take_isr(struct reading *reading, const char *key, const char *value)
{
    struct config *config = reading->config;
    uint64_t isr;

    if (!parse_whole(value, 0, ISR_BROADCAST - 1, &isr))
        return bad_value(reading, key, value, "a number from 0 to 16382");
    if (reading->has_isr)
        return mistake(reading, reading->line, "host %s has an isr already", reading->host);
    if (config->listed[isr])
        return mistake(reading, reading->line, "another host has isr %s: give each its own", value);
    reading->has_isr = config->listed[isr] = true;
    if (reading->is_ours)
        config->isr = isr;
    return true;
}

static bool take_port(struct reading *reading, const char *key, const char *value)
{
    struct config *config = reading->config;

    if (!*value)
        return bad_value(reading, key, value, "a DPDK device, such as net_af_packet,iface=eth0");
    if (!reading->is_ours)
        return true;
    if (config->port_count == PORTS_MAX)
        return mistake(reading, reading->line, "a host can have at most %d ports", PORTS_MAX);
    char *port = config->ports[config->port_count] = calloc(1, strlen(value) + 1);

    if (!port)
        return mistake(reading, reading->line, "out of memory");
    config->port_count++;
    for (; *value; value++) { /* DPDK takes no spaces after the commas */
        if (!isspace((unsigned char)*value))
            *port++ = *value;
    }
    return true;
}

static int take(void *argument, const char *section, const char *key, const char *value)
{
    struct reading *reading = argument;
    char kind[8] = "";
    char name[HOST_NAME_BYTES];
    char more;
    int words = sscanf(section, "%7s %43s %c", kind, name, &more);

    if (words == 1 && strcasecmp(kind, "fabric") == 0)
        return take_fabric(reading, key, value);
    if (words == 1 && strcasecmp(kind, "faults") == 0)
        return take_fault(reading, key, value);
    if (words != 2 || strcasecmp(kind, "host") != 0)
        return mistake(
            reading, reading->line,
            "'%s' is under [%s], but the sections are [fabric], [host NAME] and [faults]", key,
            section);
    if (!reading->host[0] && !begin_host(reading, name))
        return false;
    if (strcasecmp(key, "isr") == 0)
        return take_isr(reading, key, value);
    return strcasecmp(key, "port") == 0 ? take_port(reading, key, value)
                                        : bad_key(reading, key, "isr and port");
}

int config_read(struct config *config, const char *path, const char *host)
{
    char machine[HOST_NAME_MAX + 1] = "";
    struct reading reading = {
        .config = config, .path = path, .wanted = host ? host : secure_getenv("SHFI_HOST")};

    *config = (struct config){.mtu = RTE_ETHER_MTU, .dead_after = 4 * SECOND};
    if (!reading.wanted || !*reading.wanted) {
        gethostname(machine, sizeof machine - 1);
        reading.wanted = machine;
    }
    reading.file = fopen(path, "re");
    if (!reading.file)
        return fail_errno("cannot open the fabric file %s", path);
    int first_bad_line = ini_parse_stream(next_line, &reading, take, &reading);

    if (ferror(reading.file))
        reading.error = fail_errno("cannot read the fabric file %s", path);
    fclose(reading.file);
    if (first_bad_line > 0 && (!reading.error || first_bad_line < reading.error_line)) {
        reading.error = 0;
        mistake(&reading, first_bad_line, "expected '[section]' or 'name = value'");
    }
    if (!reading.error && end_host(&reading) && !reading.found)
        reading.error =
            fail(EINVAL,
                 "%s has no section [host %s]: add one, or set SHFI_HOST to this host's name there",
                 path, reading.wanted);
    if (reading.error)
        config_free(config);
    return reading.error;
}

void config_free(struct config *config)
{
    while (config->port_count)
        free(config->ports[--config->port_count]);
}
