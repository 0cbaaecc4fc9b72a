/* The IPv4 addresses at which this host can be reached, by SHFI_INTERFACE and SHFI_MTU. */
#pragma once

#include <net/if.h>

#include <stdint.h>

#include "core/base/settings.h"

enum {
    MOST_HOST_ADDRESSES = 8,
};

struct host_addresses {
    uint32_t mtu; /* the largest that every interface carries, and at most SHFI_MTU */
    uint32_t count;
    struct host_address {
        uint32_t address; /* this and the mask are in network order */
        uint32_t mask;
        uint32_t mtu;
        char interface[IF_NAMESIZE];
    } addresses[MOST_HOST_ADDRESSES];
};

/*
 * Lists the addresses of the interfaces that are up, except loopback; or only those of the
 * interface in SHFI_INTERFACE. Returns -ENETDOWN if there are none, and -EINVAL if an environment
 * variable is to blame.
 */
int host_addresses_read(struct host_addresses *host);

/* Returns the best of another host's addresses at which to reach it. */
uint32_t host_addresses_choose(const struct host_addresses *ours,
                               const struct host_addresses *theirs);
