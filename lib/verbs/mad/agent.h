/*
 * The agent of InfiniBand's Device Management (DM) class, which `shfi dm` queries.
 *
 * A host is an I/O unit, and each process that listens for connections is an I/O controller in one
 * of the unit's slots. Any process can respond for the unit, but only a controller's own process
 * runs its diagnostic tests.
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

/* The state of the I/O unit, which the host's processes share. */
struct unit_state {
    uint32_t checksum; /* of the list of controllers, when change_id was last raised */
    uint16_t change_id;
    struct mad_route traps; /* where traps go; nowhere if its `to` is 0 */
    uint16_t cause;         /* with `slot` and `code`, the newest Notice; 0 if there is none */
    uint16_t slot;
    uint16_t code;
};

/* A listening process, and the services that it listens for. */
struct controller {
    uint16_t window;
    uint8_t shows_name; /* other hosts may learn `name` and `pid` too */
    uint32_t pid;
    char name[profile_name_bytes];
    uint32_t service_count;
    uint32_t services[DM_MOST_SERVICES];
};

struct agent_ops {
    /* Lists the controllers' windows in the order of their slots, and returns their number. */
    unsigned (*list)(void *owner, uint16_t windows[DM_SLOTS]);
    /* Describes a controller. For another host, it omits services that are only on the loopback. */
    void (*describe)(void *owner, unsigned window, bool for_this_host,
                     struct controller *controller);
    /* These two read and write the state that the host's processes share. */
    void (*load)(void *owner, struct unit_state *state);
    void (*store)(void *owner, const struct unit_state *state);
};

/* The owner sets the first four fields, and zeroes the rest. */
struct agent {
    struct engine *engine;
    mad_sender *send;
    const struct agent_ops *ops;
    uint64_t due;       /* when agent_run_timers() is next needed, or NEVER */
    uint16_t slot;      /* this controller's, as the last test request named it */
    uint16_t code;      /* the last test's DIAG_ bits */
    bool loops;         /* the test repeats until it fails */
    uint64_t bad_icrcs; /* this and the next are the port's counts at PrepareToTest */
    uint64_t bad_packets;
    unsigned traps_left; /* times that `trap` will be sent again */
    uint32_t traps;      /* a count, which gives each trap its transaction ID */
    uint8_t trap[MAD_BYTES];
};

/* The window that must handle a MAD of any class but CM, or -1 if any may. */
int agent_destination_window(struct agent *agent, const uint8_t *mad);

/* Handles a MAD, and responds along `back`. A request of another class gets an error status. */
void agent_input(struct agent *agent, const struct mad_route *back, const uint8_t *mad);

/* Repeats a looping test, and retransmits a trap. Call when the engine's clock reaches `due`. */
void agent_run_timers(struct agent *agent);

/* The name of a service ID's port space, such as "tcp", or NULL if there is no such space. */
const char *port_space_name(uint64_t service);
