/*
 * Device Management's agent. A host is an I/O unit, and each process that listens for connections
 * is a controller in one of its slots. Any process can answer for the unit; only a controller runs
 * its own tests.
 */
#pragma once

#include "verbs/mad/mad.h"

/* Bits of a diagnostic code: what has gone wrong since PrepareToTest. */
enum {
    DIAG_BAD_ICRC = 1,
    DIAG_BAD_PACKET = 2,
    DIAG_QP_IN_ERROR = 4,
};

/* Why a notice was made. */
enum {
    NOTICE_READY_TO_TEST = 1,
    NOTICE_TEST_FAILED,
};

/* What the host's processes share. */
struct unit_state {
    uint32_t checksum; /* of the controllers, when change_id was last raised */
    uint16_t change_id;
    struct mad_route traps;
    uint16_t cause; /* the notice, unless this is 0 */
    uint16_t slot;
    uint16_t code;
};

struct controller {
    uint16_t window;
    uint8_t shows_name; /* and process id, to other hosts too */
    uint32_t pid;
    char name[profile_name_bytes];
    uint32_t service_count;
    uint32_t services[DM_MOST_SERVICES];
};

struct agent_ops {
    /* In the order of their slots. Returns how many there are. */
    unsigned (*list)(void *owner, uint16_t windows[DM_SLOTS]);
    /* For another host, it leaves out the services that listen only on the loopback. */
    void (*describe)(void *owner, unsigned window, bool for_this_host,
                     struct controller *controller);
    void (*load)(void *owner, struct unit_state *state);
    void (*store)(void *owner, const struct unit_state *state);
};

/* It starts as zeros, but for the first four. */
struct agent {
    struct engine *engine;
    mad_sender *send;
    const struct agent_ops *ops;
    uint64_t due;
    uint16_t slot;
    uint16_t code;
    bool loops;
    uint64_t bad_icrcs;
    uint64_t bad_packets;
    unsigned traps_left; /* times that `trap` will be sent again */
    uint32_t traps;
    uint8_t trap[MAD_BYTES];
};

/* The window that must take a datagram which is not connection management's, or -1 if any may. */
int agent_addressee(struct agent *agent, const uint8_t *mad);

/* Also refuses requests of other classes. */
void agent_input(struct agent *agent, const struct mad_route *back, const uint8_t *mad);

/* Once the engine's clock has reached `due`. */
void agent_run_timers(struct agent *agent);

/* Of the port space in the upper half of a service's id, or NULL. */
const char *port_space_name(uint64_t service);
