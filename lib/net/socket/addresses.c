#include "net/socket/addresses.h"

#include <errno.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/machine.h"

static uint32_t ipv4(const struct sockaddr *address)
{
    return ((const struct sockaddr_in *)address)->sin_addr.s_addr;
}

static void add_address(struct host_addresses *host, const struct ifaddrs *interface,
                        int ioctl_socket)
{
    struct host_address *address = &host->addresses[host->count++];
    struct ifreq request = {0};

    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", interface->ifa_name);
    ioctl(ioctl_socket, SIOCGIFMTU, &request);
    *address = (struct host_address){ipv4(interface->ifa_addr), ipv4(interface->ifa_netmask),
                                     request.ifr_mtu, ""};
    memcpy(address->interface, request.ifr_name, sizeof address->interface);
    if (address->mtu >= SMALLEST_MTU)
        host->mtu = RTE_MIN(host->mtu, address->mtu);
}

int host_addresses_read(struct host_addresses *host)
{
    const char *wanted = setting_text(SETTING_INTERFACE);
    struct ifaddrs *all;
    double mtu;
    const int error = setting_number(SETTING_MTU, &mtu);

    if (error)
        return error;
    if (getifaddrs(&all))
        return fail_errno("cannot list the network interfaces");
    const int ioctl_socket = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (ioctl_socket < 0) {
        freeifaddrs(all);
        return fail_errno("cannot ask about the network interfaces");
    }
    *host = (struct host_addresses){.mtu = mtu};
    for (const struct ifaddrs *one = all; one && host->count < MOST_HOST_ADDRESSES;
         one = one->ifa_next) {
        if (one->ifa_addr && one->ifa_addr->sa_family == AF_INET && one->ifa_flags & IFF_UP &&
            (wanted ? strcmp(wanted, one->ifa_name) == 0 : !(one->ifa_flags & IFF_LOOPBACK)))
            add_address(host, one, ioctl_socket);
    }
    close(ioctl_socket);
    freeifaddrs(all);
    if (host->count)
        return 0;
    return wanted ? fail(EINVAL,
                         "SHFI_INTERFACE is '%s', which is not an interface that is up with an "
                         "IPv4 address",
                         wanted)
                  : fail(ENETDOWN, "this host has no IPv4 address but loopback");
}

/*
 * An address in one of our subnets is best. An address that this host has too, as happens with
 * container bridges, is of no use.
 */
uint32_t host_addresses_choose(const struct host_addresses *ours,
                               const struct host_addresses *theirs)
{
    uint32_t best = theirs->addresses[0].address;
    int best_score = 0;

    for (unsigned i = 0; i < theirs->count && i < MOST_HOST_ADDRESSES; i++) {
        int score = 1;

        for (const struct host_address *own = ours->addresses;
             own < ours->addresses + ours->count && score; own++) {
            uint32_t difference = theirs->addresses[i].address ^ own->address;

            score = !difference ? 0 : difference & own->mask ? score : 2;
        }
        best = score > best_score ? theirs->addresses[i].address : best;
        best_score = RTE_MAX(score, best_score);
    }
    return best;
}
