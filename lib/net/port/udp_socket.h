/*
 * net_udp_socket: a DPDK port over the kernel's UDP sockets, for where there is no privilege and no
 * NIC to spare. It takes and gives whole Ethernet frames of UDP/IPv4, and the kernel makes the real
 * headers. Its one argument, fd=N, is a bound socket, of which it keeps a copy.
 */
#pragma once

#include <stdint.h>

#include "net/socket/bounces.h"

enum {
    SOCKET_BUFFER_BYTES = 4 << 20
};

/*
 * Returns a bound socket for the fd=N argument, or a negative errno. The address is in network
 * order. If *udp_port is 0, it is set to the port that the kernel chose.
 */
int udp_socket_bind(uint32_t address, uint16_t *udp_port);

/* How many of the frames that the last burst took were refused by the kernel, and so lost. */
unsigned udp_socket_refused(uint16_t port_id);

/* The datagrams from this port that found their destination's UDP port closed. */
struct bounces *udp_socket_bounces(uint16_t port_id);
