/*
 * A fabric context says where in a fabric this process is: its folder, its ISR and, if there are
 * other hosts, its hub.
 */
#pragma once

#include "net/hub/hub.h"

/* What selects a fabric. Each may be NULL, for its environment variable or the default. */
struct fabric_names {
    const char *fabric;
    const char *dir;    /* the fabric's folder */
    const char *config; /* the path of the fabric file */
    const char *host;   /* this host's name in that file */
};

struct fabric_context {
    struct folder folder;
    struct hub_slots slots; /* where the hub is; a count of 0 if there are no other hosts */
    struct hub *hub;        /* NULL unless the hub runs in this process */
    struct embedded_hub *embedded_hub;
    struct standby *standby; /* NULL unless another process ran the hub when this was opened */
};

/*
 * Opens a context. With a fabric file, it uses the hub that runs on this host, or else starts an
 * embedded hub, which the contexts of this process share. With no file, it shares the hub of a
 * launched job, if there is one.
 */
int fabric_context_open(struct fabric_context *fabric, struct fabric_names names);

/*
 * Opens a context with a new hub, and fails if a hub runs already. It takes ownership of the
 * config, even if it fails.
 */
int fabric_context_open_hub(struct fabric_context *fabric, struct fabric_names names,
                            struct config *config, enum hub_role role);

/*
 * Does hub_stop() if this process runs the hub and no other context shares it. The context also
 * stops standing by to take over another process's hub.
 */
void fabric_context_stop(struct fabric_context *fabric);

/* Closes the context. The last one to share an embedded hub closes that too. */
void fabric_context_close(struct fabric_context *fabric);

/* The ISRs of the fabric's other hosts. Returns their count; the caller frees the list. */
int fabric_context_list_hosts(const struct fabric_context *fabric, struct fabric_names names,
                              uint16_t **isrs);

/* The fabric file's path, or NULL. */
const char *fabric_config_path(struct fabric_names names);
