/* The sections of the fabric file that are about all hosts: [fabric], [faults] and [routes]. */
#include <libgen.h>
#include <limits.h>

#include "core/base/settings.h"
#include "core/channel/timeout.h"
#include "net/config/parser.h"

static bool parse_route(const char *text, enum route *route)
{
    *route = is_word(text, "direct")    ? ROUTE_DIRECT
             : is_word(text, "striped") ? ROUTE_DIRECT_STRIPED
                                        : ROUTE_INDIRECT_STRIPED;
    return *route != ROUTE_INDIRECT_STRIPED || is_word(text, "auto");
}

static bool parse_key(struct config_parser *parser, const char *value)
{
    char file[PATH_MAX];
    char **path = &parser->config->key_path;

    if (!*value || *value == '~')
        return bad_value(parser, "key", value, "a file's path, from / or from this file's folder");
    snprintf(file, sizeof file, "%s", parser->ini.path);
    if (asprintf(path, "%s%s%s", *value == '/' ? "" : dirname(file), *value == '/' ? "" : "/",
                 value) >= 0)
        return true;
    *path = NULL;
    return ini_report_error(HERE(parser), "out of memory");
}

bool parse_fabric(struct config_parser *parser, const char *key, const char *value)
{
    struct config *config = parser->config;
    uint64_t number = 0;

    if (is_word(key, "key"))
        return parse_key(parser, value);
    if (is_word(key, "route"))
        return parse_route(value, &parser->route) ||
               bad_value(parser, key, value, "auto, direct or striped");
    if (is_word(key, "transport"))
        return (parser->udp = is_word(value, "udp")) || is_word(value, "raw") ||
               bad_value(parser, key, value, "raw or udp");
    if (is_word(key, "mtu") &&
        parse_whole_setting(parser, key, value, SMALLEST_MTU, LINK_MAX_MTU, &number))
        config->ports.mtu = number;
    else if (is_word(key, "vlan") &&
             parse_whole_setting(parser, key, value, 1, RTE_ETHER_MAX_VLAN_ID - 1, &number))
        config->ports.vlan = number;
    else if (is_word(key, "udp_port") &&
             parse_whole_setting(parser, key, value, 1, UINT16_MAX, &number))
        parser->udp_port = number;
    else if (is_word(key, "timeout"))
        return parse_timeout(value, &config->dead_after) ||
               bad_value(parser, key, value, setting_specs[SETTING_TIMEOUT].values);
    else
        return bad_key(parser, key, "key, transport, mtu, vlan, udp_port, route and timeout");
    return true;
}

bool parse_fault(struct config_parser *parser, const char *key, const char *value)
{
    struct fault_rates *rates = &parser->config->faults;
    double *rate = is_word(key, "drop")        ? &rates->drop
                   : is_word(key, "duplicate") ? &rates->duplicate
                   : is_word(key, "reorder")   ? &rates->reorder
                   : is_word(key, "corrupt")   ? &rates->corrupt
                                               : NULL;

    if (rate)
        return parse_real(value, 0, 1, rate) ||
               bad_value(parser, key, value, "a share from 0 to 1, such as 0.05");
    if (!is_word(key, "seed"))
        return bad_key(parser, key, "drop, duplicate, reorder, corrupt and seed");
    return parse_whole_setting(parser, key, value, 0, UINT32_MAX, &parser->config->fault_seed);
}

bool parse_rule(struct config_parser *parser, const char *key, const char *value)
{
    struct route_rule *rule = &parser->rules[parser->rule_count];
    char word[8];
    char more;

    if (parser->rule_count == MOST_ROUTES)
        return ini_report_error(HERE(parser), "there can be at most %d routes", MOST_ROUTES);
    parser->rule_count++;
    rule->line = parser->ini.line;
    if (sscanf(key, "%43s %43s %c", rule->names[0], rule->names[1], &more) != 2)
        return ini_report_error(HERE(parser),
                                "a route is for two hosts, as in 'alpha beta = via gamma'");
    int first = strcasecmp(rule->names[0], rule->names[1]) > 0;
    char pair[sizeof rule->names];

    snprintf(pair, sizeof pair, "%s %s", rule->names[first], rule->names[!first]);
    if (!claim_once(parser, &parser->settings, rule->line, "the route", pair))
        return false;
    rule->route = ROUTE_INDIRECT;
    return (sscanf(value, "%7s %43s %c", word, rule->names[2], &more) == 2 &&
            is_word(word, "via")) ||
           parse_route(value, &rule->route) ||
           bad_value(parser, "the route", value, "auto, direct, striped or 'via HOST'");
}

bool resolve_rule(struct config_parser *parser, const struct route_rule *rule)
{
    struct config *config = parser->config;
    const struct hub_config *hosts[3] = {0};

    for (int i = 0; i < (rule->route == ROUTE_INDIRECT ? 3 : 2); i++) {
        if (!(hosts[i] = config_host(config, rule->names[i])))
            return ini_report_error(&parser->ini, rule->line,
                                    "there is no section [host %s]: add one, or correct the name",
                                    rule->names[i]);
    }
    if (hosts[0] == hosts[1] || hosts[0] == hosts[2] || hosts[1] == hosts[2])
        return ini_report_error(&parser->ini, rule->line, "a route's hosts must all differ");
    const struct hub_config *far = hosts[0]->id == config->id   ? hosts[1]
                                   : hosts[1]->id == config->id ? hosts[0]
                                                                : NULL;

    for (unsigned hub = 0; far && hub < far->hubs; hub++) {
        config->hubs[far - config->hubs + hub].route = rule->route;
        config->hubs[far - config->hubs + hub].via = hosts[2] ? hosts[2]->id : HUB_NONE;
    }
    return true;
}
