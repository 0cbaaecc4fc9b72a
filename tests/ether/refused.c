/* A hub's ports count the frames that the kernel refuses as dropped, not as sent. */
#include "support/shell.h"

SUITE(refused);

/*
 * Applies `change` to eth0, runs programs/refused.c, and checks its counts. No host has the far
 * address, so no ICMP error comes back.
 */
static void assert_counts(const char *arguments, const char *change, const char *counts)
{
    need_namespaces();
    assert_lines(sh("hosts 1 bash -ec 'on 0 ip address add 10.0.0.1/24 dev eth0; "
                    "on 0 ip neighbour add 10.0.0.2 lladdr 02:00:00:00:00:02 dev eth0; "
                    "on 0 ip link set eth0 %s; on 0 $BUILD/tests/ether/refused %s'",
                    change, arguments),
                 counts, 1);
}

static void assert_refusals_are_counted(const char *arguments)
{
    assert_counts(arguments, "mtu 1500", "sent 8 8, dropped 0 0");
    assert_counts(arguments, "mtu 1000", "sent 3 3, dropped 5 5");
    assert_counts(arguments, "down", "sent 0 0, dropped 8 8");
}

Test(refused, frames_that_a_udp_socket_refuses_count_as_dropped)
{
    assert_refusals_are_counted("net_udp_socket 10.0.0.2");
}

Test(refused, frames_that_af_packet_refuses_count_as_dropped)
{
    assert_refusals_are_counted("net_af_packet,iface=eth0");
}
