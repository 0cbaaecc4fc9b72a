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

struct rule {
    int line;
    enum route route;
    char names[3][HOST_NAME_BYTES]; /* its two ends, and the go-between */
};

struct host {
    int line;
    bool has_isr;
    bool has_lcores;
    bool is_ours;
    unsigned ports;
    struct hub_config station;
};

struct reading {
    struct ini ini;
    struct config *config;
    const char *wanted;
    struct host host; /* whose section is being read */
    void *names;      /* of the hosts so far, as a tsearch() tree */
    void *settings;   /* likewise, those that may be given only once */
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
    struct rule rules[MOST_ROUTES];
    bool taken[ISR_BROADCAST];
};

#define HERE(reading) &(reading)->ini, (reading)->ini.line

static inline bool is(const char *text, const char *word)
{
    return strcasecmp(text, word) == 0;
}

static inline bool bad_value(struct reading *reading, const char *key, const char *value,
                             const char *wanted)
{
    return ini_mistake(HERE(reading), "%s is '%s', but must be %s", key, value, wanted);
}

static inline bool bad_key(struct reading *reading, const char *key, const char *known)
{
    return ini_mistake(HERE(reading), "'%s' is not a setting of this section; it has %s", key,
                       known);
}

static inline bool whole(struct reading *reading, const char *key, const char *value,
                         unsigned least, unsigned most, uint64_t *number)
{
    return parse_whole(value, least, most, number) ||
           ini_mistake(HERE(reading), "%s is '%s', but must be a number from %u to %u", key, value,
                       least, most);
}

/* reading.c: adds a word to one of the trees, where it must be new whatever its case. */
bool claim_once(struct reading *reading, void **tree, int line, const char *kind, const char *word);

/* settings.c */
bool take_fabric(struct reading *reading, const char *key, const char *value);
bool take_fault(struct reading *reading, const char *key, const char *value);
bool take_rule(struct reading *reading, const char *key, const char *value);
bool settle_rule(struct reading *reading, const struct rule *rule);

/* hosts.c */
bool take_host(struct reading *reading, const char *name, const char *key, const char *value);
bool end_host(struct reading *reading);
bool settle_ports(struct reading *reading);
