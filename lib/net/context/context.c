#include "net/context/context.h"

#include <errno.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/process.h"
#include "net/admin/admin.h"
#include "net/context/standby.h"

/* A hub that runs in this process. */
struct lodger {
    struct hub *hub;
    struct desk *desk;  /* NULL once the hub has stopped */
    int standby_socket; /* -1 for a daemon, and for a launched job's own hub */
    struct last_rite unlink_at_exit;
    unsigned sites;
    pid_t pid; /* a forked child must not take its parent's hub for its own */
    LIST_ENTRY(lodger) entry;
};

static pthread_mutex_t lodgers_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, lodger) lodgers;

/* A standby thread may have been starting a hub when the program forked. */
static void unlock_in_child(void)
{
    lodgers_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

[[gnu::constructor]] static void watch_forks(void)
{
    pthread_atfork(nullptr, nullptr, unlock_in_child);
}

static bool serves(const struct lodger *lodger, const struct folder *folder, bool launched)
{
    const struct folder *own = hub_folder(lodger->hub);

    return lodger->pid == getpid() && hub_config(lodger->hub)->launched == launched &&
           (launched || own->isr == folder->isr) && folder_is_same_fabric(own, folder);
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

static void unlink_standby_socket(void *hub)
{
    folder_unlink_standby(hub_folder(hub));
}

/* The sockets lose their names while the hub still has its seat, and so before a successor makes
 * its own. */
static void stop_listening(struct lodger *lodger)
{
    desk_close(lodger->desk);
    lodger->desk = NULL;
    if (lodger->unlink_at_exit.perform)
        unlink_standby_socket(lodger->hub);
    last_rite_remove(&lodger->unlink_at_exit);
}

/* The standby socket closes last, so that the ports are free when a successor wakes. */
static void close_lodger(struct lodger *lodger)
{
    stop_listening(lodger);
    hub_close(lodger->hub);
    close_private(&lodger->standby_socket);
    free(lodger);
}

static int lodge(struct site *site, struct config *config, enum hub_role role)
{
    const bool can_be_replaced = role == HUB_EMBEDDED && !config->launched;
    struct hub *hub;
    int error = hub_open(&site->folder, config, role, &hub);

    if (error)
        return error;
    struct lodger *lodger = calloc(1, sizeof *lodger);

    if (!lodger) {
        hub_close(hub);
        return fail_no_memory();
    }
    *lodger = (struct lodger){.hub = hub, .standby_socket = -1, .pid = getpid()};
    if (can_be_replaced) {
        error = folder_open_standby(hub_folder(hub), &lodger->standby_socket);
        last_rite_add(&lodger->unlink_at_exit, unlink_standby_socket, hub);
    }
    if (!error)
        error = desk_open(hub, &lodger->desk);
    if (error) {
        close_lodger(lodger);
        return error;
    }
    LIST_INSERT_HEAD(&lodgers, lodger, entry);
    join(site, lodger);
    return 0;
}

static int open_with(struct site *site, struct site_names names, struct config *config,
                     enum hub_role role, bool may_share)
{
    char host[HOST_NAME_BYTES] = "";

    *site = (struct site){0};
    int error =
        folder_open(&site->folder, names.dir, names.fabric, config ? config_isr(config) : 0);

    pthread_mutex_lock(&lodgers_lock);
    if (error || (may_share && join_any(site, !config)) || !config) {
        config_free(config);
    } else {
        memcpy(host, config_station(config, config->id)->name, sizeof host);
        site->seats = (struct hub_seats){FOLDER_HUB, config->ports.users, 0, config->dead_after};
        error = lodge(site, config, role);
    }
    pthread_mutex_unlock(&lodgers_lock);
    if (error == -EADDRINUSE && may_share) /* another process runs it */
        error = standby_join(&site->folder, site_config_path(names), host, &site->standby);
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

static void leave_standby(struct site *site)
{
    standby_leave(site->standby);
    site->standby = NULL;
}

void site_stop(struct site *site)
{
    leave_standby(site);
    pthread_mutex_lock(&lodgers_lock);
    if (site->lodger && site->lodger->sites == 1) {
        stop_listening(site->lodger);
        hub_stop(site->hub);
    }
    pthread_mutex_unlock(&lodgers_lock);
}

void site_close(struct site *site)
{
    leave_standby(site);
    pthread_mutex_lock(&lodgers_lock);
    if (site->lodger && --site->lodger->sites == 0) {
        LIST_REMOVE(site->lodger, entry);
        close_lodger(site->lodger);
    }
    pthread_mutex_unlock(&lodgers_lock);
    folder_close(&site->folder);
    *site = (struct site){.folder.descriptor = -1};
}
