/* What the files of the cm-cases program share. main.c says how to run it. */
#pragma once

#include <arpa/inet.h>
#include <rdma/rdma_cma.h>

#include "../must.h"

/* Reasons in a REJ, as the InfiniBand specification numbers them. */
enum {
    REJECTED_FOR_NO_SERVICE = 8,
    REJECTED_BY_CONSUMER = 28,
};

/* common.c. Before a case starts, main() makes the two channels and the listener. */

extern struct rdma_event_channel *servers, *clients;
extern struct rdma_cm_id *listener; /* on `servers`, with a backlog of 1 */
extern struct sockaddr_in address;  /* the listener's, to which clients connect */
extern struct rdma_cm_event last;   /* the event that expect() took last */
extern char data[256];              /* that event's private data, as a string */

/* Whether the channel has an event, or gets one within the timeout. */
bool is_readable(const struct rdma_event_channel *channel, int timeout_ms);

/*
 * Takes the channel's next event other than TIMEWAIT_EXIT, and returns the event's identifier.
 * Fails the case unless the event has that type and status.
 */
struct rdma_cm_id *expect(struct rdma_event_channel *channel, enum rdma_cm_event_type type,
                          int status);

/* Gives the identifier a small RC queue pair. */
void make_qp(struct rdma_cm_id *id);

/* Makes a client that sends a connect request to `address`. Does not wait for the reply. */
struct rdma_cm_id *start_connecting(void);

/* Takes one connection through its whole life, and checks what each end is told. */
void accept_and_disconnect(void);

/* Binds a new identifier to the listener's port at that host address. Returns 0 or the errno. */
int bind_to(const char *host, int af_only, struct rdma_cm_id **id);

/* The cases. Each is described where it is defined. */

/* listeners.c */
void basics(void);
void abandonment(void);
void migration(void);
void shared_port(void);

/* threads.c */
void cancellation(void);
void waiters(void);

/* processes.c */
void successors(void);
void inheritance(void);
void short_lived_client(void);
void await_disconnect(void);
void exit_connected(void);

/* allocation.c */
void no_memory(void);
void exit_in_handler(void);
