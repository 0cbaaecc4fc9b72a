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

/* A socket for that argument. The address is in network order. Sets *udp_port if it is 0. */
int udp_socket_bind(uint32_t address, uint16_t *udp_port);

/* How many of the frames that the last burst took were refused by the kernel, and so lost. */
unsigned udp_socket_refused(uint16_t port_id);

struct bounces *udp_socket_bounces(uint16_t port_id);
