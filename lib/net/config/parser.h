/*
 * The state of the fabric file's parser. Sections may come in any order, so whatever spans several
 * of them is resolved after the last line. Except for is_word(), a function here that returns a
 * bool returns false once it has reported a mistake with ini_report_error().
 */
#pragma once

#include <strings.h>

#include "core/base/ini.h"
#include "core/base/number.h"
#include "net/config/config.h"

enum {
    MOST_ROUTES = 1024
};

/* One line of the [routes] section. */
struct route_rule {
    int line;
    enum route route;
    char names[3][HOST_NAME_BYTES]; /* the hosts at its two ends, and the via host */
};

/* One [host NAME] section. */
struct host_section {
    int line;
    bool has_isr;
    bool has_lcores;
    bool is_ours; /* it describes the host that is reading the file */
    unsigned ports;
    struct hub_config hub_config; /* of its first hub */
};

struct config_parser {
    struct ini ini; /* first, so that it can be cast to the parser */
    struct config *config;
    const char *own_name;     /* of the host that is reading the file */
    struct host_section host; /* the section that is being read */
    void *names;              /* the hosts' names so far, as a tsearch() tree */
    void *settings;           /* another such tree, of the settings that may be given only once */

    /* Line numbers for messages. Each is 0 until there is such a line. */
    int own_line;    /* this host's section */
    int udp_line;    /* the first line that needs the UDP transport */
    int raw_line;    /* the first host that has no address */
    int socket_line; /* the first line that makes a port a socket */
    bool udp;
    uint16_t udp_port; /* this and the route are for every hub */
    enum route route;
    unsigned gateway_count;
    struct gateway {
        int line;
        uint32_t address;
    } gateways[HUB_ADDRESSES];
    unsigned rule_count;
    struct route_rule rules[MOST_ROUTES];
    bool isr_taken[ISR_BROADCAST]; /* by some host's section */
};

/* The first two arguments of ini_report_error(), for a mistake on the current line. */
#define HERE(parser) &(parser)->ini, (parser)->ini.line

/* Compares two words, ignoring case. */
static inline bool is_word(const char *text, const char *word)
{
    return strcasecmp(text, word) == 0;
}

/* Reports that a setting's value is not what is `wanted`. */
static inline bool bad_value(struct config_parser *parser, const char *key, const char *value,
                             const char *wanted)
{
    return ini_report_error(HERE(parser), "%s is '%s', but must be %s", key, value, wanted);
}

/* Reports a key that is not one of those in the `known` list. */
static inline bool bad_key(struct config_parser *parser, const char *key, const char *known)
{
    return ini_report_error(HERE(parser), "'%s' is not a setting of this section; it has %s", key,
                            known);
}

/* Parses a setting's value as a whole number in that range. */
static inline bool parse_whole_setting(struct config_parser *parser, const char *key,
                                       const char *value, unsigned least, unsigned most,
                                       uint64_t *number)
{
    return parse_whole(value, least, most, number) ||
           ini_report_error(HERE(parser), "%s is '%s', but must be a number from %u to %u", key,
                            value, least, most);
}

/* parser.c: adds a word to one of the trees, which must not have it yet. Case is ignored. */
bool claim_once(struct config_parser *parser, void **tree, int line, const char *kind,
                const char *word);

/* settings.c: these parse one line of [fabric], [faults] and [routes]. */
bool parse_fabric(struct config_parser *parser, const char *key, const char *value);
bool parse_fault(struct config_parser *parser, const char *key, const char *value);
bool parse_rule(struct config_parser *parser, const char *key, const char *value);

/* Applies a route to the config, once every host is known. */
bool resolve_rule(struct config_parser *parser, const struct route_rule *rule);

/* hosts.c: parses one line of a [host NAME] section. */
bool parse_host(struct config_parser *parser, const char *name, const char *key, const char *value);

/* Checks the host section that was being read, if any, and adds its hubs to the config. */
bool end_host(struct config_parser *parser);

/* Checks the ports against the transport, adds default sockets, and gives gateways their ports. */
bool resolve_ports(struct config_parser *parser);
