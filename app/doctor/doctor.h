/* The checks of `shfi doctor`. None of them changes anything or sends a frame. */
#pragma once

#include "net/context/context.h"
#include "report.h"

#define MIB (UINT64_C(1) << 20)

/* What the checks have learnt so far. */
struct visit {
    struct report report;
    struct config *config; /* NULL if there is no fabric file, or it has a mistake */
    bool hub_runs;
};

/* How bad it is to be unable to start a hub: programs can use one that runs already. */
static inline enum level hub_blocker(const struct visit *visit)
{
    return visit->hub_runs ? ADVICE : PROBLEM;
}

/* machine.c. A node is negative if it is unknown. */
void check_machine(struct visit *visit);
void check_hugepages(struct visit *visit, bool needed, int node);
void check_locked_memory(struct visit *visit, uint64_t needed_bytes);
void check_lcores(struct visit *visit);
void check_node(struct visit *visit, const char *device, int node);

/* variables.c */
void check_variables(struct visit *visit);
void list_settings(bool as_json);

/* file.c */
void check_file(struct visit *visit, struct fabric_names names);
void check_key(struct visit *visit);

/* folder.c */
void check_folder(struct visit *visit, struct fabric_names names);

/* ports.c */
void check_ports(struct visit *visit);

/* pci.c. Returns the device's node. */
int check_pci(struct visit *visit, const char *address);

/* network.c */
void check_launched_network(struct visit *visit);
void check_udp_buffers(struct visit *visit);
