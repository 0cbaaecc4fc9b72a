/* The IPv4 addresses at which this host can be reached, by SHFI_INTERFACE and SHFI_MTU. */
#pragma once

#include <net/if.h>

#include "net/link/link.h"

enum {
    OFFER_ADDRESSES = LINK_DIRECT_WAYS,
};

struct offer {
    uint32_t mtu; /* that all of them carry */
    uint32_t count;
    struct offered {
        uint32_t address; /* these two in network order */
        uint32_t mask;
        uint32_t mtu;
        char interface[IF_NAMESIZE];
    } addresses[OFFER_ADDRESSES];
};

/* -ENETDOWN if there are none, and -EINVAL if a variable is to blame. */
int offer_make(struct offer *offer);

/* Which of another host's addresses to use. */
uint32_t offer_choose(const struct offer *ours, const struct offer *theirs);
