#include "interfaces.h"

#include <ifaddrs.h>
#include <linux/if.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* The MTU comes from an ioctl, since /sys may belong to another network namespace. */
static unsigned mtu_of(const char *name)
{
    int probe = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {0};

    if (probe < 0)
        return 0;
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
    ioctl(probe, SIOCGIFMTU, &request);
    close(probe);
    return request.ifr_mtu;
}

static uint32_t ipv4(const struct sockaddr *address)
{
    return address && address->sa_family == AF_INET
               ? ((const struct sockaddr_in *)address)->sin_addr.s_addr
               : 0;
}

bool interface_next(const struct ifaddrs **cursor, struct interface *interface)
{
    static struct ifaddrs *all; /* one view for all the checks */

    if (!all && getifaddrs(&all))
        return false;
    const struct ifaddrs *one = *cursor = *cursor ? (*cursor)->ifa_next : all;

    if (!one)
        return false;
    *interface = (struct interface){.is_up = one->ifa_flags & IFF_UP,
                                    .has_carrier = one->ifa_flags & IFF_LOWER_UP,
                                    .is_loopback = one->ifa_flags & IFF_LOOPBACK,
                                    .mtu = mtu_of(one->ifa_name),
                                    .address = ipv4(one->ifa_addr),
                                    .mask = ipv4(one->ifa_netmask)};
    snprintf(interface->name, sizeof interface->name, "%s", one->ifa_name);
    return true;
}

bool interface_named(const char *name, struct interface *interface)
{
    for (const struct ifaddrs *cursor = NULL; interface_next(&cursor, interface);) {
        if (strcmp(interface->name, name) == 0)
            return true;
    }
    return false;
}

/* A loopback interface owns every address in its subnet. */
bool interface_with(uint32_t address, struct interface *interface)
{
    for (const struct ifaddrs *cursor = NULL; interface_next(&cursor, interface);) {
        uint32_t mask = interface->is_loopback ? interface->mask : UINT32_MAX;

        if (interface->address && !((interface->address ^ address) & mask))
            return true;
    }
    return false;
}

struct dotted dotted(uint32_t address, uint32_t mask)
{
    struct dotted result;
    size_t length = strlen(inet_ntop(AF_INET, &address, result.text, sizeof result.text));

    if (mask)
        snprintf(result.text + length, sizeof result.text - length, "/%d",
                 __builtin_popcount(mask));
    return result;
}
