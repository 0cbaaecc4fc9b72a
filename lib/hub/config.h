/* The fabric file, as one host reads it. docs/fabric.md describes the format. */
#pragma once

#include "link/faults.h"
#include "port/port.h"

struct config {
    unsigned mtu;
    uint64_t dead_after;
    struct fault_rates faults;
    uint64_t fault_seed;
    bool listed[ISR_BROADCAST + 1];

    /* This host's own section. */
    unsigned isr;
    unsigned port_count;
    char *ports[PORTS_MAX];
};

/* A NULL host is taken from SHFI_HOST, or else is the machine's name. */
int config_read(struct config *config, const char *path, const char *host);
void config_free(struct config *config);
