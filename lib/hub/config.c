/* Reading the fabric file. Sections come in any order, so what spans them is checked at the end. */
#include "hub/config.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <sched.h>
#include <strings.h>
#include <unistd.h>

#include "base/error.h"
#include "base/ini.h"
#include "base/number.h"

enum {
    MOST_ROUTES = 1024
};

struct rule {
    int line;
    enum route route;
    char names[3][HOST_NAME_BYTES]; /* its two ends, and the go-between */
};

struct host {
    int line;
    bool has_isr;
    bool is_ours;
    unsigned ports;
    struct station station;
};

struct reading {
    struct ini ini;
    struct config *config;
    const char *wanted;
    struct host host; /* whose section is being read */
    int own_line;
    int udp_line; /* the first that only UDP can use */
    int raw_line; /* the first host with no address */
    bool udp;
    uint16_t udp_port;
    enum route route;
    unsigned gateway_count;
    uint32_t gateways[STATION_ADDRESSES];
    unsigned rule_count;
    struct rule rules[MOST_ROUTES];
    bool taken[ISR_BROADCAST];
};

#define HERE(reading) &(reading)->ini, (reading)->ini.line

static bool is(const char *text, const char *word)
{
    return strcasecmp(text, word) == 0;
}

static bool bad_value(struct reading *reading, const char *key, const char *value,
                      const char *wanted)
{
    return ini_mistake(HERE(reading), "%s is '%s', but must be %s", key, value, wanted);
}

static bool bad_key(struct reading *reading, const char *key, const char *known)
{
    return ini_mistake(HERE(reading), "'%s' is not a setting of this section; it has %s", key,
                       known);
}

static bool whole(struct reading *reading, const char *key, const char *value, unsigned least,
                  unsigned most, uint64_t *number)
{
    return parse_whole(value, least, most, number) ||
           ini_mistake(HERE(reading), "%s is '%s', but must be a number from %u to %u", key, value,
                       least, most);
}

static bool parse_route(const char *text, enum route *route)
{
    *route = is(text, "direct")    ? ROUTE_DIRECT
             : is(text, "striped") ? ROUTE_DIRECT_STRIPED
                                   : ROUTE_INDIRECT_STRIPED;
    return *route != ROUTE_INDIRECT_STRIPED || is(text, "auto");
}

/* [fabric], [faults] and [routes] */

static bool take_key(struct reading *reading, const char *value)
{
    char file[PATH_MAX];
    char **path = &reading->config->key_path;

    snprintf(file, sizeof file, "%s", reading->ini.path);
    free(*path);
    if (asprintf(path, "%s%s%s", *value == '/' ? "" : dirname(file), *value == '/' ? "" : "/",
                 value) >= 0)
        return true;
    *path = NULL;
    return ini_mistake(HERE(reading), "out of memory");
}

static bool take_fabric(struct reading *reading, const char *key, const char *value)
{
    struct config *config = reading->config;
    uint64_t number = 0;
    double seconds;

    if (is(key, "key"))
        return take_key(reading, value);
    if (is(key, "route"))
        return parse_route(value, &reading->route) ||
               bad_value(reading, key, value, "auto, direct or striped");
    if (is(key, "transport"))
        return (reading->udp = is(value, "udp")) || is(value, "raw") ||
               bad_value(reading, key, value, "raw or udp");
    if (is(key, "mtu") && whole(reading, key, value, 576, LINK_MAX_MTU, &number))
        config->ports.mtu = number;
    else if (is(key, "vlan") && whole(reading, key, value, 1, RTE_ETHER_MAX_VLAN_ID - 1, &number))
        config->ports.vlan = number;
    else if (is(key, "udp_port") && whole(reading, key, value, 1, UINT16_MAX, &number))
        reading->udp_port = number;
    else if (is(key, "timeout") && parse_real(value, 0.1, 86400, &seconds))
        config->dead_after = seconds * SECOND;
    else if (is(key, "timeout"))
        return bad_value(reading, key, value, "a number of seconds from 0.1 to 86400");
    else
        return bad_key(reading, key, "key, transport, mtu, vlan, udp_port, route and timeout");
    return true;
}

static bool take_fault(struct reading *reading, const char *key, const char *value)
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

static bool take_rule(struct reading *reading, const char *key, const char *value)
{
    struct rule *rule = &reading->rules[reading->rule_count];
    char word[8];
    char more;

    if (reading->rule_count++ == MOST_ROUTES)
        return ini_mistake(HERE(reading), "there can be at most %d routes", MOST_ROUTES);
    rule->line = reading->ini.line;
    if (sscanf(key, "%43s %43s %c", rule->names[0], rule->names[1], &more) != 2)
        return ini_mistake(HERE(reading),
                           "a route is for two hosts, as in 'alpha beta = via gamma'");
    rule->route = ROUTE_INDIRECT;
    return (sscanf(value, "%7s %43s %c", word, rule->names[2], &more) == 2 && is(word, "via")) ||
           parse_route(value, &rule->route) ||
           bad_value(reading, "the route", value, "auto, direct, striped or 'via HOST'");
}

/* [host NAME] */

static bool end_host(struct reading *reading)
{
    struct host *host = &reading->host;
    const struct station *first = &host->station;

    if (!host->line)
        return true;
    if (!host->has_isr)
        return ini_mistake(&reading->ini, host->line, "host %s needs a line such as 'isr = 1'",
                           first->name);
    if (first->address_count && host->ports && first->address_count != host->ports)
        return ini_mistake(&reading->ini, host->line, "host %s needs one address for each port",
                           first->name);
    if (!first->address_count && !reading->raw_line)
        reading->raw_line = host->line;
    if (host->is_ours)
        reading->config->id = first->id;
    for (unsigned hub = 0; hub < first->hubs; hub++) {
        struct station *station = config_add_station(reading->config);

        if (!station)
            return ini_mistake(HERE(reading), "out of memory");
        *station = *first;
        station->id += hub;
    }
    return true;
}

/* "alpha" names the machine alpha.example.org too. */
static bool begin_host(struct reading *reading, const char *name)
{
    struct host *host = &reading->host;
    size_t length = strlen(name);

    if (!end_host(reading))
        return false;
    *host = (struct host){.line = reading->ini.section_line, .station.hubs = 1};
    snprintf(host->station.name, sizeof host->station.name, "%s", name);
    host->is_ours = strncasecmp(name, reading->wanted, length) == 0 &&
                    (!reading->wanted[length] || reading->wanted[length] == '.');
    if (host->is_ours && reading->own_line)
        return ini_mistake(&reading->ini, host->line, "host %s has a section already", name);
    reading->own_line = host->is_ours ? host->line : reading->own_line;
    return true;
}

static bool take_isr(struct reading *reading, const char *key, const char *value)
{
    uint64_t isr = 0;

    if (!whole(reading, key, value, 0, ISR_BROADCAST - 1, &isr))
        return false;
    if (reading->host.has_isr)
        return ini_mistake(HERE(reading), "this host has an isr already");
    if (reading->taken[isr])
        return ini_mistake(HERE(reading), "another host has isr %s: give each its own", value);
    reading->host.has_isr = reading->taken[isr] = true;
    reading->host.station.id = hub_id(isr, 0);
    return true;
}

static bool add_port(struct reading *reading, const char *value)
{
    struct ports_plan *plan = &reading->config->ports;
    const char *text = is(value, "socket") ? SOCKET_DEVICE : value;
    char *device = plan->port[plan->count].device = calloc(1, strlen(text) + 1);

    if (!device)
        return ini_mistake(HERE(reading), "out of memory");
    plan->count++;
    for (; *text; text++) { /* DPDK takes no spaces after the commas */
        if (!isspace((unsigned char)*text))
            *device++ = *text;
    }
    return true;
}

static bool take_port(struct reading *reading, const char *key, const char *value)
{
    if (!is(value, "socket") && strncmp(value, "net_", 4) != 0 &&
        (!isxdigit((unsigned char)*value) || !strchr(value, ':')))
        return bad_value(
            reading, key, value,
            "socket, a PCI address, or a DPDK device such as net_af_packet,iface=eth0");
    if (reading->host.ports++ == PORTS_MAX)
        return ini_mistake(HERE(reading), "a host can have at most %d ports", PORTS_MAX);
    if (is(value, "socket") && !reading->udp_line)
        reading->udp_line = reading->ini.line;
    return !reading->host.is_ours || add_port(reading, value);
}

static bool take_address(struct reading *reading, const char *key, const char *value)
{
    struct station *station = &reading->host.station;
    bool is_gateway = is(key, "gateway");
    const char *slash = strchr(value, '/');
    char text[INET_ADDRSTRLEN + 1];
    uint64_t prefix = 0;
    uint32_t address;

    snprintf(text, sizeof text, "%.*s", (int)strcspn(value, "/"), value);
    if (inet_pton(AF_INET, text, &address) != 1 ||
        (slash && (is_gateway || !parse_whole(slash + 1, 0, 32, &prefix))))
        return bad_value(reading, key, value,
                         is_gateway ? "an IPv4 address" : "an IPv4 address such as 10.0.0.1/24");
    if ((is_gateway ? reading->gateway_count : station->address_count) == STATION_ADDRESSES)
        return ini_mistake(HERE(reading), "a host can have at most %d of these", STATION_ADDRESSES);
    reading->udp_line = reading->udp_line ? reading->udp_line : reading->ini.line;
    if (reading->host.is_ours && is_gateway) {
        reading->gateways[reading->gateway_count++] = address;
    } else if (reading->host.is_ours) {
        reading->config->ports.port[station->address_count].address = address;
        reading->config->ports.port[station->address_count].mask =
            htonl(UINT64_MAX << (32 - prefix));
    }
    if (!is_gateway)
        station->addresses[station->address_count++] = address;
    return true;
}

static bool take_lcores(struct reading *reading, const char *key, const char *value)
{
    char list[200];
    unsigned count = 0;
    uint64_t cpu;

    snprintf(list, sizeof list, "%s", value);
    for (char *rest, *word = strtok_r(list, ", \t", &rest); word || !count;
         word = strtok_r(NULL, ", \t", &rest)) {
        if (count == PORT_USERS_MAX || !parse_whole(word, 0, CPU_SETSIZE - 1, &cpu))
            return bad_value(reading, key, value, "a list of up to 16 CPUs, such as 2, 3");
        if (reading->host.is_ours)
            reading->config->cpus[count] = cpu;
        count++;
    }
    reading->host.station.hubs = count;
    if (reading->host.is_ours)
        reading->config->ports.users = count;
    return true;
}

static bool take(struct ini *ini, const char *section, const char *key, const char *value)
{
    struct reading *reading = (struct reading *)ini;
    char kind[8] = "";
    char name[HOST_NAME_BYTES];
    char more;
    int words = sscanf(section, "%7s %43s %c", kind, name, &more);

    if (words == 1 && (is(kind, "fabric") || is(kind, "faults") || is(kind, "routes")))
        return (is(kind, "fabric")   ? take_fabric
                : is(kind, "faults") ? take_fault
                                     : take_rule)(reading, key, value);
    if (words != 2 || !is(kind, "host"))
        return ini_mistake(
            ini, ini->line,
            "'%s' is under [%s], but the sections are [fabric], [host NAME], [routes] and [faults]",
            key, section);
    if (reading->host.line != ini->section_line && !begin_host(reading, name))
        return false;
    if (is(key, "address") || is(key, "gateway"))
        return take_address(reading, key, value);
    if (is(key, "isr") || is(key, "port") || is(key, "lcores"))
        return (is(key, "isr")    ? take_isr
                : is(key, "port") ? take_port
                                  : take_lcores)(reading, key, value);
    return bad_key(reading, key, "isr, port, address, gateway and lcores");
}

/* The file as a whole. */

static bool settle_ports(struct reading *reading)
{
    struct config *config = reading->config;
    struct ports_plan *plan = &config->ports;
    unsigned addresses = config_station(config, config->id)->address_count;

    if (!reading->udp && reading->udp_line)
        return ini_mistake(&reading->ini, reading->udp_line,
                           "this needs 'transport = udp' under [fabric]");
    if (reading->udp && reading->raw_line)
        return ini_mistake(&reading->ini, reading->raw_line,
                           "over UDP, this host needs a line such as 'address = 10.0.0.1/24'");
    while (plan->count < addresses && add_port(reading, "socket"))
        ;
    if (!plan->count)
        return ini_mistake(&reading->ini, reading->own_line,
                           "this host needs a line such as 'port = net_af_packet,iface=eth0'");
    plan->udp_port = reading->udp ? reading->udp_port : 0;
    for (unsigned i = 0; i < reading->gateway_count; i++) {
        struct port_plan *port = plan->port;

        while (port < plan->port + plan->count &&
               (!port->mask || (port->address ^ reading->gateways[i]) & port->mask))
            port++;
        if (port == plan->port + plan->count)
            return ini_mistake(&reading->ini, reading->own_line,
                               "a gateway must be in the subnet of an address such as 10.0.0.1/24");
        port->gateway = reading->gateways[i];
    }
    return true;
}

static bool settle_rule(struct reading *reading, const struct rule *rule)
{
    struct config *config = reading->config;
    const struct station *hosts[3] = {0};

    for (int i = 0; i < (rule->route == ROUTE_INDIRECT ? 3 : 2); i++) {
        if (!(hosts[i] = config_host(config, rule->names[i])))
            return ini_mistake(&reading->ini, rule->line, "there is no section [host %s]",
                               rule->names[i]);
    }
    if (hosts[0] == hosts[1] || hosts[0] == hosts[2] || hosts[1] == hosts[2])
        return ini_mistake(&reading->ini, rule->line, "a route's hosts must all differ");
    const struct station *far = hosts[0]->id == config->id   ? hosts[1]
                                : hosts[1]->id == config->id ? hosts[0]
                                                             : NULL;

    for (unsigned hub = 0; far && hub < far->hubs; hub++) {
        config->stations[far - config->stations + hub].route = rule->route;
        config->stations[far - config->stations + hub].via = hosts[2] ? hosts[2]->id : HUB_NONE;
    }
    return true;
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
    for (struct station *station = config->stations;
         station < config->stations + config->station_count; station++) {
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
        host = host ? host : secure_getenv("SHFI_HOST");
        reading->config = config;
        reading->wanted = host && *host ? host : machine;
        reading->udp_port = LINK_UDP_PORT;
        reading->route = ROUTE_INDIRECT_STRIPED;
        error = ini_read(&reading->ini, path, take);
        error = error ? error : settle(reading);
    }
    free(reading);
    if (error)
        config_free(config);
    *result = error ? NULL : config;
    return error;
}
