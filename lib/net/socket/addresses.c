#include "net/socket/addresses.h"

#include <errno.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/number.h"

static uint32_t ipv4(const struct sockaddr *address)
{
    return ((const struct sockaddr_in *)address)->sin_addr.s_addr;
}

static void add(struct offer *offer, const struct ifaddrs *interface, int asking)
{
    struct offered *offered = &offer->addresses[offer->count++];
    struct ifreq request = {0};

    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", interface->ifa_name);
    ioctl(asking, SIOCGIFMTU, &request);
    *offered = (struct offered){ipv4(interface->ifa_addr), ipv4(interface->ifa_netmask),
                                request.ifr_mtu, ""};
    memcpy(offered->interface, request.ifr_name, sizeof offered->interface);
    if (offered->mtu >= SMALLEST_MTU)
        offer->mtu = RTE_MIN(offer->mtu, offered->mtu);
}

int offer_make(struct offer *offer)
{
    const char *wanted = secure_getenv("SHFI_INTERFACE");
    const char *limit = secure_getenv("SHFI_MTU");
    uint64_t mtu = LINK_MAX_MTU;
    struct ifaddrs *all;

    if (limit && !parse_whole(limit, SMALLEST_MTU, LINK_MAX_MTU, &mtu))
        return fail(EINVAL, "SHFI_MTU is '%s', but must be a number from %d to %d", limit,
                    SMALLEST_MTU, LINK_MAX_MTU);
    if (getifaddrs(&all))
        return fail_errno("cannot list the network interfaces");
    const int asking = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (asking < 0) {
        freeifaddrs(all);
        return fail_errno("cannot ask about the network interfaces");
    }
    *offer = (struct offer){.mtu = mtu};
    for (const struct ifaddrs *one = all; one && offer->count < OFFER_ADDRESSES;
         one = one->ifa_next) {
        if (one->ifa_addr && one->ifa_addr->sa_family == AF_INET && one->ifa_flags & IFF_UP &&
            (wanted ? strcmp(wanted, one->ifa_name) == 0 : !(one->ifa_flags & IFF_LOOPBACK)))
            add(offer, one, asking);
    }
    close(asking);
    freeifaddrs(all);
    if (offer->count)
        return 0;
    return wanted ? fail(EINVAL,
                         "SHFI_INTERFACE is '%s', which is not an interface that is up with an "
                         "IPv4 address",
                         wanted)
                  : fail(ENETDOWN, "this host has no IPv4 address but loopback");
}

/* One in a subnet of ours is best. One that we have too, as with container bridges, is no use. */
uint32_t offer_choose(const struct offer *ours, const struct offer *theirs)
{
    uint32_t best = theirs->addresses[0].address;
    int best_score = 0;

    for (unsigned i = 0; i < theirs->count && i < OFFER_ADDRESSES; i++) {
        int score = 1;

        for (const struct offered *own = ours->addresses;
             own < ours->addresses + ours->count && score; own++) {
            uint32_t difference = theirs->addresses[i].address ^ own->address;

            score = !difference ? 0 : difference & own->mask ? score : 2;
        }
        best = score > best_score ? theirs->addresses[i].address : best;
        best_score = RTE_MAX(score, best_score);
    }
    return best;
}
