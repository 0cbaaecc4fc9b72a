/* The IPv4 addresses at which this host can be reached, by SHFI_INTERFACE and SHFI_MTU. */
#pragma once

#include <net/if.h>

#include <stdint.h>

#include "core/base/settings.h"

enum {
    MOST_HOST_ADDRESSES = 8,
};

struct host_addresses {
    uint32_t mtu; /* that all of them carry */
    uint32_t count;
    struct host_address {
        uint32_t address; /* these two in network order */
        uint32_t mask;
        uint32_t mtu;
        char interface[IF_NAMESIZE];
    } addresses[MOST_HOST_ADDRESSES];
};

/* -ENETDOWN if there are none, and -EINVAL if a variable is to blame. */
int host_addresses_read(struct host_addresses *host);

/* Which of another host's addresses to use. */
uint32_t host_addresses_choose(const struct host_addresses *ours,
                               const struct host_addresses *theirs);
