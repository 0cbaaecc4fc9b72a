/*
 * A fabric's configuration, as one host sees it. It is read from the fabric file (docs/fabric.md),
 * or built by a launched job from its ranks' address records.
 */
#pragma once

#include <stdatomic.h>

#include "net/link/faults.h"
#include "net/port/port.h"

enum {
    HOST_NAME_BYTES = 44, /* inih, the parser, keeps no more of a section's name */
    HUB_ADDRESSES = LINK_DIRECT_PATHS,
};

/*
 * A hub's entry in the config. A host has a hub for each of its lcores, or under a launcher for
 * each of its ranks.
 */
struct hub_config {
    uint32_t id;      /* first, since it is the key for sorting and searching */
    unsigned hubs;    /* how many its host has */
    enum route route; /* from us to this hub */
    uint32_t via;     /* the via hub, for ROUTE_INDIRECT */
    uint16_t udp_port;
    unsigned address_count;
    uint32_t addresses[HUB_ADDRESSES]; /* IPv4, one for each of its ports */
    char name[HOST_NAME_BYTES];        /* its host's */
    const atomic_bool *has_ended;      /* set when the launcher says so; NULL without a launcher */
};

struct config {
    uint64_t dead_after; /* the links' timeout, in nanoseconds */
    struct fault_rates faults;
    uint64_t fault_seed;
    char *key_path; /* NULL if `key` is already filled in */
    uint8_t key[LINK_KEY_BYTES];
    bool launched; /* built by a launched job, in which each window's address names its hub */
    size_t hub_count;
    struct hub_config *hubs; /* sorted by id */

    /* This host, or under a launcher this process. */
    uint32_t id; /* of its first hub */
    struct ports_plan ports;
    int cpus[PORT_USERS_MAX]; /* the CPU of each lcore, or -1 for any */
};

/* Returns a config with every default and no hosts, or NULL if there is no memory. */
struct config *config_new(void);

/* Wipes the key and frees the config, which may be NULL. */
void config_free(struct config *config);

/*
 * Reads a fabric file, as seen by the host of that name. If `host` is NULL, the name is taken from
 * SHFI_HOST, or else is the machine's name.
 */
int config_read(const char *path, const char *host, struct config **result);

/*
 * Reads the key file into `key`. It is a separate step because only a hub needs the key, so the
 * programs that use a hub need not be able to read it.
 */
int config_read_key(struct config *config);

/* Appends an entry of zeros to `hubs` and returns it, or NULL if there is no memory. */
struct hub_config *config_add_hub(struct config *config);

/* Sorts `hubs`. Call it after the last config_add_hub(), and before any look-up. */
void config_sort(struct config *config);

/* The hub with that id, or NULL. */
const struct hub_config *config_find_hub(const struct config *config, uint32_t id);

/* The first hub of the host with that name, or NULL. */
const struct hub_config *config_host(const struct config *config, const char *name);

/* The id of the remote hub through which we reach that window, or HUB_NONE. */
uint32_t config_hub_for(const struct config *config, uint64_t address);

/* This host's ISR. */
static inline unsigned config_isr(const struct config *config)
{
    return hub_isr(config->id);
}
