#include "control/site.h"

#include <errno.h>
#include <unistd.h>

#include "base/error.h"
#include "control/desk.h"

/* A hub that runs in this process. */
struct lodger {
    struct hub *hub;
    struct desk *desk; /* NULL once the hub has stopped */
    unsigned sites;
    pid_t pid; /* a forked child must not take its parent's hub for its own */
    LIST_ENTRY(lodger) entry;
};

static pthread_mutex_t lodgers_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, lodger) lodgers;

static bool serves(const struct lodger *lodger, const struct folder *folder, bool launched)
{
    const struct folder *own = hub_folder(lodger->hub);

    return lodger->pid == getpid() && hub_config(lodger->hub)->launched == launched &&
           (launched || own->isr == folder->isr) && own->status.st_dev == folder->status.st_dev &&
           own->status.st_ino == folder->status.st_ino && strcmp(own->fabric, folder->fabric) == 0;
}

static void join(struct site *site, struct lodger *lodger)
{
    lodger->sites++;
    site->lodger = lodger;
    site->hub = lodger->hub;
    site->seats = hub_seats(lodger->hub);
    site->folder.isr = hub_folder(lodger->hub)->isr;
}

static bool join_any(struct site *site, bool launched)
{
    struct lodger *lodger;

    LIST_FOREACH (lodger, &lodgers, entry) {
        if (serves(lodger, &site->folder, launched)) {
            join(site, lodger);
            break;
        }
    }
    return lodger;
}

static int lodge(struct site *site, struct config *config, enum hub_role role)
{
    struct hub *hub;
    int error = hub_open(&site->folder, config, role, &hub);

    if (error)
        return error;
    struct lodger *lodger = calloc(1, sizeof *lodger);

    if (!lodger) {
        hub_close(hub);
        return fail_no_memory();
    }
    *lodger = (struct lodger){.hub = hub, .pid = getpid()};
    error = desk_open(hub, &lodger->desk);
    if (error) {
        hub_close(hub);
        free(lodger);
        return error;
    }
    LIST_INSERT_HEAD(&lodgers, lodger, entry);
    join(site, lodger);
    return 0;
}

static int open_with(struct site *site, struct site_names names, struct config *config,
                     enum hub_role role, bool may_share)
{
    *site = (struct site){0};
    int error =
        folder_open(&site->folder, names.dir, names.fabric, config ? config_isr(config) : 0);

    pthread_mutex_lock(&lodgers_lock);
    if (error || (may_share && join_any(site, !config)) || !config) {
        config_free(config);
    } else {
        site->seats = (struct hub_seats){FOLDER_HUB, config->ports.users, 0, config->dead_after};
        error = lodge(site, config, role);
    }
    pthread_mutex_unlock(&lodgers_lock);
    if (error == -EADDRINUSE && may_share)
        return 0; /* another process runs it */
    if (error)
        site_close(site);
    return error;
}

const char *site_config_path(struct site_names names)
{
    const char *path = names.config ? names.config : secure_getenv("SHFI_CONFIG");

    return path && *path ? path : NULL;
}

int site_open(struct site *site, struct site_names names)
{
    struct config *config = NULL;
    int error =
        site_config_path(names) ? config_read(site_config_path(names), names.host, &config) : 0;

    *site = (struct site){.folder.descriptor = -1};
    return error ? error : open_with(site, names, config, HUB_EMBEDDED, true);
}

int site_open_hub(struct site *site, struct site_names names, struct config *config,
                  enum hub_role role)
{
    return open_with(site, names, config, role, false);
}

static int list_others(const struct config *config, uint16_t **isrs)
{
    int count = 0;

    *isrs = calloc(config->station_count + 1, sizeof **isrs);
    for (size_t i = 0; *isrs && i < config->station_count; i++) {
        unsigned isr = hub_isr(config->stations[i].id);

        if (isr != config_isr(config) && (!count || (*isrs)[count - 1] != isr))
            (*isrs)[count++] = isr;
    }
    return *isrs ? count : fail_no_memory();
}

int site_list_hosts(const struct site *site, struct site_names names, uint16_t **isrs)
{
    struct config *config = NULL;

    *isrs = NULL;
    if (site->hub)
        return list_others(hub_config(site->hub), isrs);
    if (!site->seats.count)
        return 0;
    int result = config_read(site_config_path(names), names.host, &config);

    if (!result)
        result = list_others(config, isrs);
    config_free(config);
    return result;
}

void site_stop(struct site *site)
{
    pthread_mutex_lock(&lodgers_lock);
    if (site->lodger && site->lodger->sites == 1) {
        desk_close(site->lodger->desk);
        site->lodger->desk = NULL;
        hub_stop(site->hub);
    }
    pthread_mutex_unlock(&lodgers_lock);
}

void site_close(struct site *site)
{
    pthread_mutex_lock(&lodgers_lock);
    if (site->lodger && --site->lodger->sites == 0) {
        LIST_REMOVE(site->lodger, entry);
        desk_close(site->lodger->desk);
        hub_close(site->hub);
        free(site->lodger);
    }
    pthread_mutex_unlock(&lodgers_lock);
    folder_close(&site->folder);
    *site = (struct site){.folder.descriptor = -1};
}
