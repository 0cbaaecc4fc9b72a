/* The sections of the fabric file that are about all hosts: [fabric], [faults] and [routes]. */
#include <libgen.h>
#include <limits.h>

#include "core/base/settings.h"
#include "core/channel/timeout.h"
#include "net/config/parser.h"

static bool parse_route(const char *text, enum route *route)
{
    *route = is(text, "direct")    ? ROUTE_DIRECT
             : is(text, "striped") ? ROUTE_DIRECT_STRIPED
                                   : ROUTE_INDIRECT_STRIPED;
    return *route != ROUTE_INDIRECT_STRIPED || is(text, "auto");
}

static bool take_key(struct reading *reading, const char *value)
{
    char file[PATH_MAX];
    char **path = &reading->config->key_path;

    if (!*value || *value == '~')
        return bad_value(reading, "key", value, "a file's path, from / or from this file's folder");
    snprintf(file, sizeof file, "%s", reading->ini.path);
    if (asprintf(path, "%s%s%s", *value == '/' ? "" : dirname(file), *value == '/' ? "" : "/",
                 value) >= 0)
        return true;
    *path = NULL;
    return ini_mistake(HERE(reading), "out of memory");
}

bool take_fabric(struct reading *reading, const char *key, const char *value)
{
    struct config *config = reading->config;
    uint64_t number = 0;

    if (is(key, "key"))
        return take_key(reading, value);
    if (is(key, "route"))
        return parse_route(value, &reading->route) ||
               bad_value(reading, key, value, "auto, direct or striped");
    if (is(key, "transport"))
        return (reading->udp = is(value, "udp")) || is(value, "raw") ||
               bad_value(reading, key, value, "raw or udp");
    if (is(key, "mtu") && whole(reading, key, value, SMALLEST_MTU, LINK_MAX_MTU, &number))
        config->ports.mtu = number;
    else if (is(key, "vlan") && whole(reading, key, value, 1, RTE_ETHER_MAX_VLAN_ID - 1, &number))
        config->ports.vlan = number;
    else if (is(key, "udp_port") && whole(reading, key, value, 1, UINT16_MAX, &number))
        reading->udp_port = number;
    else if (is(key, "timeout"))
        return parse_timeout(value, &config->dead_after) ||
               bad_value(reading, key, value, setting_specs[SETTING_TIMEOUT].values);
    else
        return bad_key(reading, key, "key, transport, mtu, vlan, udp_port, route and timeout");
    return true;
}

bool take_fault(struct reading *reading, const char *key, const char *value)
{
    struct fault_rates *rates = &reading->config->faults;
    double *rate = is(key, "drop")        ? &rates->drop
                   : is(key, "duplicate") ? &rates->duplicate
                   : is(key, "reorder")   ? &rates->reorder
                   : is(key, "corrupt")   ? &rates->corrupt
                                          : NULL;

    if (rate)
        return parse_real(value, 0, 1, rate) ||
               bad_value(reading, key, value, "a share from 0 to 1, such as 0.05");
    if (!is(key, "seed"))
        return bad_key(reading, key, "drop, duplicate, reorder, corrupt and seed");
    return whole(reading, key, value, 0, UINT32_MAX, &reading->config->fault_seed);
}

bool take_rule(struct reading *reading, const char *key, const char *value)
{
    struct rule *rule = &reading->rules[reading->rule_count];
    char word[8];
    char more;

    if (reading->rule_count == MOST_ROUTES)
        return ini_mistake(HERE(reading), "there can be at most %d routes", MOST_ROUTES);
    reading->rule_count++;
    rule->line = reading->ini.line;
    if (sscanf(key, "%43s %43s %c", rule->names[0], rule->names[1], &more) != 2)
        return ini_mistake(HERE(reading),
                           "a route is for two hosts, as in 'alpha beta = via gamma'");
    int first = strcasecmp(rule->names[0], rule->names[1]) > 0;
    char pair[sizeof rule->names];

    snprintf(pair, sizeof pair, "%s %s", rule->names[first], rule->names[!first]);
    if (!claim_once(reading, &reading->settings, rule->line, "the route", pair))
        return false;
    rule->route = ROUTE_INDIRECT;
    return (sscanf(value, "%7s %43s %c", word, rule->names[2], &more) == 2 && is(word, "via")) ||
           parse_route(value, &rule->route) ||
           bad_value(reading, "the route", value, "auto, direct, striped or 'via HOST'");
}

bool settle_rule(struct reading *reading, const struct rule *rule)
{
    struct config *config = reading->config;
    const struct hub_config *hosts[3] = {0};

    for (int i = 0; i < (rule->route == ROUTE_INDIRECT ? 3 : 2); i++) {
        if (!(hosts[i] = config_host(config, rule->names[i])))
            return ini_mistake(&reading->ini, rule->line,
                               "there is no section [host %s]: add one, or correct the name",
                               rule->names[i]);
    }
    if (hosts[0] == hosts[1] || hosts[0] == hosts[2] || hosts[1] == hosts[2])
        return ini_mistake(&reading->ini, rule->line, "a route's hosts must all differ");
    const struct hub_config *far = hosts[0]->id == config->id   ? hosts[1]
                                   : hosts[1]->id == config->id ? hosts[0]
                                                                : NULL;

    for (unsigned hub = 0; far && hub < far->hubs; hub++) {
        config->hubs[far - config->hubs + hub].route = rule->route;
        config->hubs[far - config->hubs + hub].via = hosts[2] ? hosts[2]->id : HUB_NONE;
    }
    return true;
}
