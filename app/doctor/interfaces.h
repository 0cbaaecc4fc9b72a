/* The kernel's network interfaces. Addresses are in network order. */
#pragma once

#include <arpa/inet.h>
#include <net/if.h>
#include <stdint.h>

struct interface {
    char name[IF_NAMESIZE];
    bool is_up;
    bool has_carrier;
    bool is_loopback;
    unsigned mtu;
    uint32_t address; /* 0 for the interface itself */
    uint32_t mask;
};

struct ifaddrs;

/*
 * Iterates over the interfaces: each appears once by itself, and once for each of its IPv4
 * addresses. *cursor starts as NULL. Returns false at the end.
 */
bool interface_next(const struct ifaddrs **cursor, struct interface *interface);

/* These find an interface by its name, or by an address that it owns. False if there is none. */
bool interface_named(const char *name, struct interface *interface);
bool interface_with(uint32_t address, struct interface *interface);

struct dotted {
    char text[INET_ADDRSTRLEN + 3];
};

/* Formats an address, with its prefix length unless the mask is 0. */
struct dotted dotted(uint32_t address, uint32_t mask);
