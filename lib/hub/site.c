#include "hub/site.h"

int site_open(struct site *site, struct site_names names)
{
    const char *path = names.config ? names.config : secure_getenv("SHFI_CONFIG");
    struct config config = {0};

    *site = (struct site){.folder.descriptor = -1, .networked = path && *path};
    int error = site->networked ? config_read(&config, path, names.host) : 0;

    if (!error)
        error = folder_open(&site->folder, names.dir, names.fabric, config.isr);
    if (!error && site->networked)
        error = hub_acquire(&site->folder, &config, &site->hub);
    config_free(&config);
    if (error)
        site_close(site);
    return error;
}

void site_close(struct site *site)
{
    if (site->hub)
        hub_release(site->hub);
    site->hub = NULL;
    folder_close(&site->folder);
}
