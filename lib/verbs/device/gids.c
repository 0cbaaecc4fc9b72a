/* The port's GID table, which holds this host's IPv4 addresses. */
#include <errno.h>
#include <linux/if_vlan.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "net/socket/addresses.h"
#include "verbs/device/device.h"

/* The interface's VLAN id, or 0 if it is not a VLAN interface. */
static uint32_t vlan_of(const char *interface)
{
    struct vlan_ioctl_args request = {.cmd = GET_VLAN_VID_CMD};
    const int query_socket = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    memcpy(request.device1, interface, IF_NAMESIZE);
    const bool is_vlan = ioctl(query_socket, SIOCGIFVLAN, &request) == 0;

    close(query_socket);
    return is_vlan ? request.u.VID : 0;
}

int gids_read(struct port_box *port)
{
    struct host_addresses host;
    int error = host_addresses_read(&host);
    const unsigned count = error ? 0 : RTE_MIN(host.count, ROCE_GIDS - 1U);

    *port = (struct port_box){.is_up = true, .mtu = IBV_MTU_4096};
    for (unsigned i = 0; i < count; i++) {
        const struct host_address *entry = &host.addresses[i];

        port->gids[i] = (struct gid_entry){entry->address, if_nametoindex(entry->interface),
                                           vlan_of(entry->interface)};
        port->vlans[i] = port->gids[i].vlan;
    }
    port->gids[count] = (struct gid_entry){htonl(INADDR_LOOPBACK), if_nametoindex("lo"), 0};
    while (count && port->mtu > IBV_MTU_256 && mtu_bytes(port->mtu) + ROCE_MOST_OVERHEAD > host.mtu)
        port->mtu--;
    return error == -ENETDOWN ? 0 : error;
}

/* Connecting a datagram socket makes the kernel choose a route, and sends nothing. */
uint32_t gids_source_for(uint32_t address)
{
    struct sockaddr_in end = {AF_INET, htons(ROCE_UDP_PORT), {address}, {0}};
    const int query_socket = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (query_socket < 0)
        return 0;
    const bool has_route =
        !connect(query_socket, (struct sockaddr *)&end, sizeof end) &&
        !getsockname(query_socket, (struct sockaddr *)&end, &(socklen_t){sizeof end});

    close(query_socket);
    return has_route ? end.sin_addr.s_addr : 0;
}
