/* Where in a fabric this process is: its folder, its ISR and, if there are other hosts, its hub. */
#pragma once

#include "net/hub/hub.h"

/* Each may be NULL, for its environment variable or the default. */
struct fabric_names {
    const char *fabric;
    const char *dir;
    const char *config;
    const char *host;
};

struct fabric_context {
    struct folder folder;
    struct hub_slots slots; /* none if this host is alone */
    struct hub *hub;        /* NULL unless it runs in this process */
    struct embedded_hub *embedded_hub;
    struct standby *standby; /* NULL unless another process ran the hub when the site was opened */
};

/*
 * With a fabric file, it uses the hub that runs on this host, or else starts one, which the sites
 * of this process share. With none, it shares the hub of a launched job, if there is one.
 */
int fabric_context_open(struct fabric_context *fabric, struct fabric_names names);

/* Starts a hub, or fails. It takes the config, even if it fails. */
int fabric_context_open_hub(struct fabric_context *fabric, struct fabric_names names,
                            struct config *config, enum hub_role role);

/* Does hub_stop(), if no other site shares the hub. Nor will the site take one over. */
void fabric_context_stop(struct fabric_context *fabric);
void fabric_context_close(struct fabric_context *fabric);

/* The ISRs of the fabric's other hosts. Returns their count; the caller frees the list. */
int fabric_context_list_hosts(const struct fabric_context *fabric, struct fabric_names names,
                              uint16_t **isrs);

/* The fabric file's path, or NULL. */
const char *fabric_config_path(struct fabric_names names);
