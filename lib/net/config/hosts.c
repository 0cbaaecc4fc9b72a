/* The [host NAME] sections of the fabric file. */
#include <arpa/inet.h>
#include <ctype.h>
#include <rte_pci.h>
#include <sched.h>

#include "net/config/parser.h"
#include "net/port/eal.h"

bool end_host(struct config_parser *parser)
{
    struct host_section *host = &parser->host;
    const struct hub_config *first = &host->hub_config;

    if (!host->line)
        return true;
    if (!host->has_isr)
        return ini_report_error(&parser->ini, host->line, "host %s needs a line such as 'isr = 1'",
                                first->name);
    if (first->address_count && host->ports && first->address_count != host->ports)
        return ini_report_error(&parser->ini, host->line, "host %s needs one address for each port",
                                first->name);
    if (first->address_count && !host->ports && !parser->socket_line)
        parser->socket_line = host->line;
    if (!first->address_count && !parser->raw_line)
        parser->raw_line = host->line;
    if (host->is_ours)
        parser->config->id = first->id;
    for (unsigned hub = 0; hub < first->hubs; hub++) {
        struct hub_config *hub_config = config_add_hub(parser->config);

        if (!hub_config)
            return ini_report_error(HERE(parser), "out of memory");
        *hub_config = *first;
        hub_config->id += hub;
    }
    return true;
}

/* Begins a section. [host alpha] matches a machine called alpha.example.org too. */
static bool begin_host(struct config_parser *parser, const char *name)
{
    struct host_section *host = &parser->host;
    size_t length = strlen(name);

    if (!end_host(parser))
        return false;
    if (length >= HOST_NAME_BYTES)
        return ini_report_error(&parser->ini, parser->ini.section_line,
                                "a host's name can have at most %d bytes: leave out its domain",
                                HOST_NAME_BYTES - 1);
    if (!claim_once(parser, &parser->names, parser->ini.section_line, "the host", name))
        return false;
    *host = (struct host_section){.line = parser->ini.section_line, .hub_config.hubs = 1};
    snprintf(host->hub_config.name, sizeof host->hub_config.name, "%s", name);
    host->is_ours = strncasecmp(name, parser->own_name, length) == 0 &&
                    (!parser->own_name[length] || parser->own_name[length] == '.');
    if (host->is_ours && parser->own_line)
        return ini_report_error(&parser->ini, host->line,
                                "this and the section on line %d both match %s: rename one",
                                parser->own_line, parser->own_name);
    parser->own_line = host->is_ours ? host->line : parser->own_line;
    return true;
}

static bool parse_isr(struct config_parser *parser, const char *key, const char *value)
{
    uint64_t isr = 0;

    if (!parse_whole_setting(parser, key, value, 0, ISR_BROADCAST - 1, &isr))
        return false;
    if (parser->host.has_isr)
        return ini_report_error(HERE(parser), "this host has an isr already: remove one");
    if (parser->isr_taken[isr])
        return ini_report_error(HERE(parser), "another host has isr %s: give each its own", value);
    parser->host.has_isr = parser->isr_taken[isr] = true;
    parser->host.hub_config.id = hub_id(isr, 0);
    return true;
}

static bool add_port(struct config_parser *parser, const char *value)
{
    struct ports_plan *plan = &parser->config->ports;
    const char *text = is_word(value, "socket") ? SOCKET_DEVICE : value;
    char *device = plan->port[plan->count].device = calloc(1, strlen(text) + 1);

    if (!device)
        return ini_report_error(HERE(parser), "out of memory");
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

static bool parse_port(struct config_parser *parser, const char *key, const char *value)
{
    bool is_pci = !is_word(value, "socket") && !device_is_virtual(value);
    char pci[INI_LINE_BYTES + PCI_PRI_STR_SIZE];

    if (is_pci && !spell_pci(value, pci, sizeof pci))
        return bad_value(
            parser, key, value,
            "socket, a PCI address, or a DPDK device such as net_af_packet,iface=eth0");
    if (parser->host.ports++ == PORTS_MAX)
        return ini_report_error(HERE(parser), "a host can have at most %d ports", PORTS_MAX);
    if (is_word(value, "socket") && !parser->udp_line)
        parser->udp_line = parser->ini.line;
    if (is_word(value, "socket") && !parser->socket_line)
        parser->socket_line = parser->ini.line;
    return !parser->host.is_ours || add_port(parser, is_pci ? pci : value);
}

static bool parse_address(struct config_parser *parser, const char *key, const char *value)
{
    struct hub_config *hub_config = &parser->host.hub_config;
    bool is_gateway = is_word(key, "gateway");
    const char *slash = strchr(value, '/');
    char text[INET_ADDRSTRLEN + 1];
    uint64_t prefix = 0;
    uint32_t address;

    snprintf(text, sizeof text, "%.*s", (int)strcspn(value, "/"), value);
    if (inet_pton(AF_INET, text, &address) != 1 ||
        (slash && (is_gateway || !parse_whole(slash + 1, 0, 32, &prefix))))
        return bad_value(parser, key, value,
                         is_gateway ? "an IPv4 address" : "an IPv4 address such as 10.0.0.1/24");
    if ((is_gateway ? parser->gateway_count : hub_config->address_count) == HUB_ADDRESSES)
        return ini_report_error(HERE(parser), "a host can have at most %d of these", HUB_ADDRESSES);
    parser->udp_line = parser->udp_line ? parser->udp_line : parser->ini.line;
    if (parser->host.is_ours && is_gateway) {
        parser->gateways[parser->gateway_count++] = (struct gateway){parser->ini.line, address};
    } else if (parser->host.is_ours) {
        parser->config->ports.port[hub_config->address_count].address = address;
        parser->config->ports.port[hub_config->address_count].mask =
            htonl(UINT64_MAX << (32 - prefix));
    }
    if (!is_gateway)
        hub_config->addresses[hub_config->address_count++] = address;
    return true;
}

/* Adds a range such as "2" or "2-5". False if it is malformed, repeats a CPU, or makes too many. */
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

static bool parse_lcores(struct config_parser *parser, const char *key, const char *value)
{
    char list[INI_LINE_BYTES];
    int cpus[PORT_USERS_MAX];
    unsigned count = 0;

    if (parser->host.has_lcores)
        return ini_report_error(HERE(parser),
                                "this host has lcores already: list them on one line");
    snprintf(list, sizeof list, "%s", value);
    for (char *rest, *word = strtok_r(list, ", \t", &rest); word || !count;
         word = strtok_r(NULL, ", \t", &rest)) {
        if (!word || !add_cpus(word, cpus, &count))
            return bad_value(parser, key, value, "up to 16 different CPUs, such as 2, 3 or 2-5");
    }
    parser->host.has_lcores = true;
    parser->host.hub_config.hubs = count;
    if (parser->host.is_ours) {
        memcpy(parser->config->cpus, cpus, count * sizeof *cpus);
        parser->config->ports.users = count;
    }
    return true;
}

bool parse_host(struct config_parser *parser, const char *name, const char *key, const char *value)
{
    if (parser->host.line != parser->ini.section_line && !begin_host(parser, name))
        return false;
    if (is_word(key, "isr"))
        return parse_isr(parser, key, value);
    if (is_word(key, "port"))
        return parse_port(parser, key, value);
    if (is_word(key, "address") || is_word(key, "gateway"))
        return parse_address(parser, key, value);
    if (is_word(key, "lcores"))
        return parse_lcores(parser, key, value);
    return bad_key(parser, key, "isr, port, address, gateway and lcores");
}

bool resolve_ports(struct config_parser *parser)
{
    struct config *config = parser->config;
    struct ports_plan *plan = &config->ports;
    unsigned addresses = config_find_hub(config, config->id)->address_count;

    if (!parser->udp && parser->udp_line)
        return ini_report_error(&parser->ini, parser->udp_line,
                                "this needs 'transport = udp' under [fabric]");
    if (parser->udp && parser->raw_line)
        return ini_report_error(&parser->ini, parser->raw_line,
                                "over UDP, this host needs a line such as 'address = 10.0.0.1/24'");
    if (plan->vlan && parser->socket_line)
        return ini_report_error(
            &parser->ini, parser->socket_line,
            "a socket cannot tag frames: name a DPDK port, or remove 'vlan' and give "
            "the address of a VLAN interface");
    while (plan->count < addresses && add_port(parser, "socket"))
        ;
    if (!plan->count)
        return ini_report_error(&parser->ini, parser->own_line,
                                "this host needs a line such as 'port = net_af_packet,iface=eth0'");
    plan->udp_port = parser->udp ? parser->udp_port : 0;
    for (unsigned i = 0; i < parser->gateway_count; i++) {
        struct port_plan *port = plan->port;

        while (port < plan->port + plan->count &&
               (!port->mask || (port->address ^ parser->gateways[i].address) & port->mask))
            port++;
        if (port == plan->port + plan->count)
            return ini_report_error(
                &parser->ini, parser->gateways[i].line,
                "a gateway must be in the subnet of an address such as 10.0.0.1/24");
        port->gateway = parser->gateways[i].address;
    }
    return true;
}
