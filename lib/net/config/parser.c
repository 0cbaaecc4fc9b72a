/* Reading the fabric file: dispatching each line by its section, and checking the whole file. */
#include "net/config/config.h"

#include <errno.h>
#include <limits.h>
#include <search.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/settings.h"
#include "core/channel/timeout.h"
#include "net/config/parser.h"

static int compare_names(const void *one, const void *other)
{
    return strcasecmp(one, other);
}

bool claim_once(struct config_parser *parser, void **tree, int line, const char *kind,
                const char *word)
{
    char *copy = strdup(word);
    char **kept = copy ? tsearch(copy, tree, compare_names) : NULL;

    if (kept && *kept == copy)
        return true;
    free(copy);
    if (!kept)
        return ini_report_error(HERE(parser), "out of memory");
    return ini_report_error(&parser->ini, line, "%s '%s' is given twice: remove one", kind, word);
}

static bool parse_line(struct ini *ini, const char *section, const char *key, const char *value)
{
    struct config_parser *parser = (struct config_parser *)ini;
    char kind[INI_LINE_BYTES] = "";
    char name[INI_LINE_BYTES];
    char more;
    int words = sscanf(section, "%199s %199s %c", kind, name, &more);

    if (words == 2 && is_word(kind, "host"))
        return parse_host(parser, name, key, value);
    if (words == 1 && is_word(kind, "routes"))
        return parse_rule(parser, key, value);
    if (words == 1 && (is_word(kind, "fabric") || is_word(kind, "faults")))
        return claim_once(parser, &parser->settings, ini->line, "the setting", key) &&
               (is_word(kind, "fabric") ? parse_fabric : parse_fault)(parser, key, value);
    return ini_report_error(
        ini, ini->line,
        "'%s' is under [%s], but the sections are [fabric], [host NAME], [routes] and [faults]",
        key, section);
}

static int resolve_config(struct config_parser *parser)
{
    struct config *config = parser->config;

    if (!end_host(parser))
        return parser->ini.error;
    if (!parser->own_line)
        return fail(
            EINVAL,
            "%s has no section [host %s]: add one, or set SHFI_HOST to this host's name there",
            parser->ini.path, parser->own_name);
    config_sort(config);
    for (struct hub_config *hub_config = config->hubs;
         hub_config < config->hubs + config->hub_count; hub_config++) {
        hub_config->route = parser->route;
        hub_config->udp_port = parser->udp_port;
    }
    resolve_ports(parser);
    for (unsigned i = 0; i < parser->rule_count; i++)
        resolve_rule(parser, &parser->rules[i]);
    if (!config->key_path)
        ini_report_error(
            &parser->ini, 1,
            "[fabric] needs 'key = FILE', a secret of 16 bytes or more that every host has");
    return parser->ini.error;
}

int config_read(const char *path, const char *host, struct config **result)
{
    char machine[HOST_NAME_MAX + 1] = "";
    struct config_parser *parser = calloc(1, sizeof *parser);
    struct config *config = config_new();
    int error = parser && config ? 0 : fail_no_memory();

    if (parser && config) {
        gethostname(machine, sizeof machine - 1);
        host = setting_text_unless(SETTING_HOST, host);
        parser->config = config;
        parser->own_name = host ? host : machine;
        parser->udp_port = LINK_UDP_PORT;
        parser->route = ROUTE_INDIRECT_STRIPED;
        error = timeout_from_environment(&config->dead_after); /* the file overrides this */
        error = error ? error : ini_read(&parser->ini, path, parse_line);
        error = error ? error : resolve_config(parser);
        tdestroy(parser->names, free);
        tdestroy(parser->settings, free);
    }
    free(parser);
    if (error)
        config_free(config);
    *result = error ? NULL : config;
    return error;
}
