/* Where in a fabric this process is: its folder, its ISR and, if there are other hosts, its hub. */
#pragma once

#include "net/hub/hub.h"

/* Each may be NULL, for its environment variable or the default. */
struct site_names {
    const char *fabric;
    const char *dir;
    const char *config;
    const char *host;
};

struct site {
    struct folder folder;
    struct hub_seats seats; /* none if this host is alone */
    struct hub *hub;        /* NULL unless it runs in this process */
    struct lodger *lodger;
    struct standby *standby; /* NULL unless another process ran the hub when the site was opened */
};

/*
 * With a fabric file, it uses the hub that runs on this host, or else starts one, which the sites
 * of this process share. With none, it shares the hub of a launched job, if there is one.
 */
int site_open(struct site *site, struct site_names names);

/* Starts a hub, or fails. It takes the config, even if it fails. */
int site_open_hub(struct site *site, struct site_names names, struct config *config,
                  enum hub_role role);

/* Does hub_stop(), if no other site shares the hub. Nor will the site take one over. */
void site_stop(struct site *site);
void site_close(struct site *site);

/* The ISRs of the fabric's other hosts. Returns their count; the caller frees the list. */
int site_list_hosts(const struct site *site, struct site_names names, uint16_t **isrs);

/* The fabric file's path, or NULL. */
const char *site_config_path(struct site_names names);
