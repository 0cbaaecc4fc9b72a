/*
 * A fabric file while it is being read. Sections come in any order, so what spans them is settled
 * at the end. Whatever returns a bool here returns false after ini_mistake().
 */
#pragma once

#include <strings.h>

#include "core/base/ini.h"
#include "core/base/number.h"
#include "net/config/config.h"

enum {
    MOST_ROUTES = 1024
};

struct route_rule {
    int line;
    enum route route;
    char names[3][HOST_NAME_BYTES]; /* its two ends, and the go-between */
};

struct host_section {
    int line;
    bool has_isr;
    bool has_lcores;
    bool is_ours;
    unsigned ports;
    struct hub_config hub_config;
};

struct config_parser {
    struct ini ini;
    struct config *config;
    const char *own_name;
    struct host_section host; /* whose section is being read */
    void *names;              /* of the hosts so far, as a tsearch() tree */
    void *settings;           /* likewise, those that may be given only once */
    int own_line;
    int udp_line;    /* the first that only UDP can use */
    int raw_line;    /* the first host with no address */
    int socket_line; /* the first that makes a port a socket */
    bool udp;
    uint16_t udp_port;
    enum route route;
    unsigned gateway_count;
    struct gateway {
        int line;
        uint32_t address;
    } gateways[HUB_ADDRESSES];
    unsigned rule_count;
    struct route_rule rules[MOST_ROUTES];
    bool isr_taken[ISR_BROADCAST];
};

#define HERE(parser) &(parser)->ini, (parser)->ini.line

static inline bool is_word(const char *text, const char *word)
{
    return strcasecmp(text, word) == 0;
}

static inline bool bad_value(struct config_parser *parser, const char *key, const char *value,
                             const char *wanted)
{
    return ini_mistake(HERE(parser), "%s is '%s', but must be %s", key, value, wanted);
}

static inline bool bad_key(struct config_parser *parser, const char *key, const char *known)
{
    return ini_mistake(HERE(parser), "'%s' is not a setting of this section; it has %s", key,
                       known);
}

static inline bool parse_whole_setting(struct config_parser *parser, const char *key,
                                       const char *value, unsigned least, unsigned most,
                                       uint64_t *number)
{
    return parse_whole(value, least, most, number) ||
           ini_mistake(HERE(parser), "%s is '%s', but must be a number from %u to %u", key, value,
                       least, most);
}

/* reading.c: adds a word to one of the trees, where it must be new whatever its case. */
bool claim_once(struct config_parser *parser, void **tree, int line, const char *kind,
                const char *word);

/* settings.c */
bool parse_fabric(struct config_parser *parser, const char *key, const char *value);
bool parse_fault(struct config_parser *parser, const char *key, const char *value);
bool parse_rule(struct config_parser *parser, const char *key, const char *value);
bool resolve_rule(struct config_parser *parser, const struct route_rule *rule);

/* hosts.c */
bool parse_host(struct config_parser *parser, const char *name, const char *key, const char *value);
bool end_host(struct config_parser *parser);
bool resolve_ports(struct config_parser *parser);
