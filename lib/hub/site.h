/* Where in a fabric this process is: its folder, its ISR and, with a fabric file, its hub. */
#pragma once

#include "hub/hub.h"

/* Each may be NULL, for its environment variable or the default. */
struct site_names {
    const char *fabric;
    const char *dir;
    const char *config;
    const char *host;
};

struct site {
    struct folder folder;
    bool networked;
    struct hub *hub; /* NULL unless it runs in this process */
};

int site_open(struct site *site, struct site_names names);
void site_close(struct site *site);
