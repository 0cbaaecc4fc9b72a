/* A fabric as one host sees it: from the fabric file (docs/fabric.md), or made up by a launched
 * job. */
#pragma once

#include <stdatomic.h>

#include "net/link/faults.h"
#include "net/port/port.h"

enum {
    HOST_NAME_BYTES = 44, /* what inih leaves of a section's name */
    HUB_ADDRESSES = LINK_DIRECT_PATHS,
};

/* A hub. A host has one for each of its lcores, or under a launcher for each of its ranks. */
struct hub_config {
    uint32_t id;      /* first, as the key */
    unsigned hubs;    /* on its host */
    enum route route; /* from us */
    uint32_t via;
    uint16_t udp_port;
    unsigned address_count;
    uint32_t addresses[HUB_ADDRESSES]; /* one for each of its ports */
    char name[HOST_NAME_BYTES];
    const atomic_bool *has_ended; /* set when a launcher says so; NULL without one */
};

struct config {
    uint64_t dead_after;
    struct fault_rates faults;
    uint64_t fault_seed;
    char *key_path; /* NULL if `key` is already filled in */
    uint8_t key[LINK_KEY_BYTES];
    bool launched; /* each window's address names its hub */
    size_t hub_count;
    struct hub_config *hubs; /* sorted by id */

    /* This host, or under a launcher this process. */
    uint32_t id; /* of its first hub */
    struct ports_plan ports;
    int cpus[PORT_USERS_MAX]; /* -1 for any */
};

/* With every default, and no hosts. NULL if there is no memory. */
struct config *config_new(void);
void config_free(struct config *config);

/* A NULL host is taken from SHFI_HOST, or else is the machine's name. */
int config_read(const char *path, const char *host, struct config **result);

/* Only a hub needs the key, so the programs that use one need not be able to read it. */
int config_read_key(struct config *config);

/* A new station of zeros, or NULL. Call config_sort() after the last. */
struct hub_config *config_add_hub(struct config *config);
void config_sort(struct config *config);

const struct hub_config *config_find_hub(const struct config *config, uint32_t id);

/* The first hub of the host with that name, or NULL. */
const struct hub_config *config_host(const struct config *config, const char *name);

/* The hub through which we reach that window, or HUB_NONE. */
uint32_t config_hub_for(const struct config *config, uint64_t address);

static inline unsigned config_isr(const struct config *config)
{
    return hub_isr(config->id);
}
