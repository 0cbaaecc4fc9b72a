/* Parses the device arguments, as in --vdev net_shfi0,win=1,peer=2. */
#pragma once

#include <rte_ether.h>
#include <rte_kvargs.h>

#include "net/context/context.h"

#define ARGUMENTS_HELP                                                                             \
    "win=<0-511> peer=<[isr:]win> switch=<0|1> ageing=<seconds> zero-copy=<0|1> mac=<address> "    \
    "fabric=<name> dir=<folder> config=<file> host=<name>"

struct pmd_devargs {
    unsigned window;
    unsigned peer_window;
    int peer_isr; /* -1 for this host */
    bool is_switch;
    bool zero_copy;
    uint64_t ageing; /* in nanoseconds */
    bool has_mac;
    struct rte_ether_addr mac;
    struct fabric_names names; /* these point into `list` */
    struct rte_kvargs *list;
};

/* Parses and checks `text`. Returns 0 or -EINVAL. Call arguments_free() even if this fails. */
int arguments_parse(struct pmd_devargs *arguments, const char *text);

/* Frees the parsed text, after which `names` is no longer valid. */
void arguments_free(struct pmd_devargs *arguments);
