/* The [host NAME] sections of the fabric file. */
#include <arpa/inet.h>
#include <ctype.h>
#include <rte_pci.h>
#include <sched.h>

#include "net/config/parser.h"
#include "net/port/eal.h"

bool end_host(struct reading *reading)
{
    struct host *host = &reading->host;
    const struct hub_config *first = &host->station;

    if (!host->line)
        return true;
    if (!host->has_isr)
        return ini_mistake(&reading->ini, host->line, "host %s needs a line such as 'isr = 1'",
                           first->name);
    if (first->address_count && host->ports && first->address_count != host->ports)
        return ini_mistake(&reading->ini, host->line, "host %s needs one address for each port",
                           first->name);
    if (first->address_count && !host->ports && !reading->socket_line)
        reading->socket_line = host->line;
    if (!first->address_count && !reading->raw_line)
        reading->raw_line = host->line;
    if (host->is_ours)
        reading->config->id = first->id;
    for (unsigned hub = 0; hub < first->hubs; hub++) {
        struct hub_config *station = config_add_hub(reading->config);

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
    if (length >= HOST_NAME_BYTES)
        return ini_mistake(&reading->ini, reading->ini.section_line,
                           "a host's name can have at most %d bytes: leave out its domain",
                           HOST_NAME_BYTES - 1);
    if (!claim_once(reading, &reading->names, reading->ini.section_line, "the host", name))
        return false;
    *host = (struct host){.line = reading->ini.section_line, .station.hubs = 1};
    snprintf(host->station.name, sizeof host->station.name, "%s", name);
    host->is_ours = strncasecmp(name, reading->wanted, length) == 0 &&
                    (!reading->wanted[length] || reading->wanted[length] == '.');
    if (host->is_ours && reading->own_line)
        return ini_mistake(&reading->ini, host->line,
                           "this and the section on line %d both match %s: rename one",
                           reading->own_line, reading->wanted);
    reading->own_line = host->is_ours ? host->line : reading->own_line;
    return true;
}

static bool take_isr(struct reading *reading, const char *key, const char *value)
{
    uint64_t isr = 0;

    if (!whole(reading, key, value, 0, ISR_BROADCAST - 1, &isr))
        return false;
    if (reading->host.has_isr)
        return ini_mistake(HERE(reading), "this host has an isr already: remove one");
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

/* lspci leaves out the domain, but DPDK finds a port only by its full name, in lower case. */
static bool spell_pci(const char *value, char *device, size_t size)
{
    int length = strcspn(value, ", \t");
    const char *arguments = value + length + strspn(value + length, " \t");
    struct rte_pci_addr address;

    snprintf(device, size, "%.*s", length, value);
    if ((*arguments && *arguments != ',') || rte_pci_addr_parse(device, &address))
        return false;
    snprintf(device, size, PCI_PRI_FMT "%s", address.domain, address.bus, address.devid,
             address.function, arguments);
    return true;
}

static bool take_port(struct reading *reading, const char *key, const char *value)
{
    bool is_pci = !is(value, "socket") && !device_is_virtual(value);
    char pci[INI_LINE_BYTES + PCI_PRI_STR_SIZE];

    if (is_pci && !spell_pci(value, pci, sizeof pci))
        return bad_value(
            reading, key, value,
            "socket, a PCI address, or a DPDK device such as net_af_packet,iface=eth0");
    if (reading->host.ports++ == PORTS_MAX)
        return ini_mistake(HERE(reading), "a host can have at most %d ports", PORTS_MAX);
    if (is(value, "socket") && !reading->udp_line)
        reading->udp_line = reading->ini.line;
    if (is(value, "socket") && !reading->socket_line)
        reading->socket_line = reading->ini.line;
    return !reading->host.is_ours || add_port(reading, is_pci ? pci : value);
}

static bool take_address(struct reading *reading, const char *key, const char *value)
{
    struct hub_config *station = &reading->host.station;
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
    if ((is_gateway ? reading->gateway_count : station->address_count) == HUB_ADDRESSES)
        return ini_mistake(HERE(reading), "a host can have at most %d of these", HUB_ADDRESSES);
    reading->udp_line = reading->udp_line ? reading->udp_line : reading->ini.line;
    if (reading->host.is_ours && is_gateway) {
        reading->gateways[reading->gateway_count++] = (struct gateway){reading->ini.line, address};
    } else if (reading->host.is_ours) {
        reading->config->ports.port[station->address_count].address = address;
        reading->config->ports.port[station->address_count].mask =
            htonl(UINT64_MAX << (32 - prefix));
    }
    if (!is_gateway)
        station->addresses[station->address_count++] = address;
    return true;
}

/* Adds "2" or "2-5". False if that is not what it is, or repeats a CPU, or makes too many. */
static bool add_cpus(char *range, int *cpus, unsigned *count)
{
    const char *start = strsep(&range, "-");
    uint64_t first, last;

    if (!parse_whole(start, 0, CPU_SETSIZE - 1, &first) ||
        !parse_whole(range ? range : start, first, CPU_SETSIZE - 1, &last) ||
        *count + last - first >= PORT_USERS_MAX)
        return false;
    for (unsigned i = 0; i < *count; i++) {
        if (cpus[i] >= (int)first && cpus[i] <= (int)last)
            return false;
    }
    while (first <= last)
        cpus[(*count)++] = first++;
    return true;
}

static bool take_lcores(struct reading *reading, const char *key, const char *value)
{
    char list[INI_LINE_BYTES];
    int cpus[PORT_USERS_MAX];
    unsigned count = 0;

    if (reading->host.has_lcores)
        return ini_mistake(HERE(reading), "this host has lcores already: list them on one line");
    snprintf(list, sizeof list, "%s", value);
    for (char *rest, *word = strtok_r(list, ", \t", &rest); word || !count;
         word = strtok_r(NULL, ", \t", &rest)) {
        if (!word || !add_cpus(word, cpus, &count))
            return bad_value(reading, key, value, "up to 16 different CPUs, such as 2, 3 or 2-5");
    }
    reading->host.has_lcores = true;
    reading->host.station.hubs = count;
    if (reading->host.is_ours) {
        memcpy(reading->config->cpus, cpus, count * sizeof *cpus);
        reading->config->ports.users = count;
    }
    return true;
}

bool take_host(struct reading *reading, const char *name, const char *key, const char *value)
{
    if (reading->host.line != reading->ini.section_line && !begin_host(reading, name))
        return false;
    if (is(key, "isr"))
        return take_isr(reading, key, value);
    if (is(key, "port"))
        return take_port(reading, key, value);
    if (is(key, "address") || is(key, "gateway"))
        return take_address(reading, key, value);
    if (is(key, "lcores"))
        return take_lcores(reading, key, value);
    return bad_key(reading, key, "isr, port, address, gateway and lcores");
}

bool settle_ports(struct reading *reading)
{
    struct config *config = reading->config;
    struct ports_plan *plan = &config->ports;
    unsigned addresses = config_find_hub(config, config->id)->address_count;

    if (!reading->udp && reading->udp_line)
        return ini_mistake(&reading->ini, reading->udp_line,
                           "this needs 'transport = udp' under [fabric]");
    if (reading->udp && reading->raw_line)
        return ini_mistake(&reading->ini, reading->raw_line,
                           "over UDP, this host needs a line such as 'address = 10.0.0.1/24'");
    if (plan->vlan && reading->socket_line)
        return ini_mistake(
            &reading->ini, reading->socket_line,
            "a socket cannot tag frames: name a DPDK port, or remove 'vlan' and give "
            "the address of a VLAN interface");
    while (plan->count < addresses && add_port(reading, "socket"))
        ;
    if (!plan->count)
        return ini_mistake(&reading->ini, reading->own_line,
                           "this host needs a line such as 'port = net_af_packet,iface=eth0'");
    plan->udp_port = reading->udp ? reading->udp_port : 0;
    for (unsigned i = 0; i < reading->gateway_count; i++) {
        struct port_plan *port = plan->port;

        while (port < plan->port + plan->count &&
               (!port->mask || (port->address ^ reading->gateways[i].address) & port->mask))
            port++;
        if (port == plan->port + plan->count)
            return ini_mistake(&reading->ini, reading->gateways[i].line,
                               "a gateway must be in the subnet of an address such as 10.0.0.1/24");
        port->gateway = reading->gateways[i].address;
    }
    return true;
}
