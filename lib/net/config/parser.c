/* Reading the fabric file: which section a line belongs to, and the file as a whole. */
#include "net/config/config.h"

#include <errno.h>
#include <limits.h>
#include <search.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/settings.h"
#include "core/channel/timeout.h"
#include "net/config/parser.h"

static int by_name(const void *one, const void *other)
{
    return strcasecmp(one, other);
}

bool claim_once(struct reading *reading, void **tree, int line, const char *kind, const char *word)
{
    char *copy = strdup(word);
    char **kept = copy ? tsearch(copy, tree, by_name) : NULL;

    if (kept && *kept == copy)
        return true;
    free(copy);
    if (!kept)
        return ini_mistake(HERE(reading), "out of memory");
    return ini_mistake(&reading->ini, line, "%s '%s' is given twice: remove one", kind, word);
}

static bool take(struct ini *ini, const char *section, const char *key, const char *value)
{
    struct reading *reading = (struct reading *)ini;
    char kind[INI_LINE_BYTES] = "";
    char name[INI_LINE_BYTES];
    char more;
    int words = sscanf(section, "%199s %199s %c", kind, name, &more);

    if (words == 2 && is(kind, "host"))
        return take_host(reading, name, key, value);
    if (words == 1 && is(kind, "routes"))
        return take_rule(reading, key, value);
    if (words == 1 && (is(kind, "fabric") || is(kind, "faults")))
        return claim_once(reading, &reading->settings, ini->line, "the setting", key) &&
               (is(kind, "fabric") ? take_fabric : take_fault)(reading, key, value);
    return ini_mistake(
        ini, ini->line,
        "'%s' is under [%s], but the sections are [fabric], [host NAME], [routes] and [faults]",
        key, section);
}

static int settle(struct reading *reading)
{
    struct config *config = reading->config;

    if (!end_host(reading))
        return reading->ini.error;
    if (!reading->own_line)
        return fail(
            EINVAL,
            "%s has no section [host %s]: add one, or set SHFI_HOST to this host's name there",
            reading->ini.path, reading->wanted);
    config_sort(config);
    for (struct hub_config *station = config->hubs; station < config->hubs + config->hub_count;
         station++) {
        station->route = reading->route;
        station->udp_port = reading->udp_port;
    }
    settle_ports(reading);
    for (unsigned i = 0; i < reading->rule_count; i++)
        settle_rule(reading, &reading->rules[i]);
    if (!config->key_path)
        ini_mistake(
            &reading->ini, 1,
            "[fabric] needs 'key = FILE', a secret of 16 bytes or more that every host has");
    return reading->ini.error;
}

int config_read(const char *path, const char *host, struct config **result)
{
    char machine[HOST_NAME_MAX + 1] = "";
    struct reading *reading = calloc(1, sizeof *reading);
    struct config *config = config_new();
    int error = reading && config ? 0 : fail_no_memory();

    if (reading && config) {
        gethostname(machine, sizeof machine - 1);
        host = setting_text_unless(SETTING_HOST, host);
        reading->config = config;
        reading->wanted = host ? host : machine;
        reading->udp_port = LINK_UDP_PORT;
        reading->route = ROUTE_INDIRECT_STRIPED;
        error = timeout_from_environment(&config->dead_after); /* the file's own wins */
        error = error ? error : ini_read(&reading->ini, path, take);
        error = error ? error : settle(reading);
        tdestroy(reading->names, free);
        tdestroy(reading->settings, free);
    }
    free(reading);
    if (error)
        config_free(config);
    *result = error ? NULL : config;
    return error;
}
