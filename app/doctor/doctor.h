/* The checks of `shfi doctor`. None of them changes anything or sends a frame. */
#pragma once

#include "net/context/context.h"
#include "report.h"

#define MIB (UINT64_C(1) << 20)

/* What the checks have learnt so far. */
struct doctor {
    struct doctor_report report;
    struct config *config; /* NULL if there is no fabric file, or it has a mistake */
    bool hub_runs;
};

/* The level for something that stops a hub from starting: only advice if one already runs. */
static inline enum level hub_blocker(const struct doctor *doctor)
{
    return doctor->hub_runs ? ADVICE : PROBLEM;
}

/* machine.c. A NUMA node is negative if it is unknown. */
void check_machine(struct doctor *doctor); /* the CPU, membarrier and resource limits */
void check_hugepages(struct doctor *doctor, bool needed, int node);
void check_locked_memory(struct doctor *doctor, uint64_t needed_bytes);
void check_lcores(struct doctor *doctor);
void check_node(struct doctor *doctor, const char *device, int node); /* lcores near a device */

/* variables.c */
void check_variables(struct doctor *doctor);
void list_settings(bool as_json); /* for --settings */

/* file.c */
void check_file(struct doctor *doctor, struct fabric_names names); /* sets doctor->config */
void check_key(struct doctor *doctor);

/* folder.c */
void check_folder(struct doctor *doctor, struct fabric_names names); /* sets doctor->hub_runs */

/* ports.c */
void check_ports(struct doctor *doctor);

/* pci.c. Returns the device's NUMA node. */
int check_pci(struct doctor *doctor, const char *address);

/* network.c */
void check_launched_network(struct doctor *doctor); /* what a job under mpirun or srun would use */
void check_udp_buffers(struct doctor *doctor);
