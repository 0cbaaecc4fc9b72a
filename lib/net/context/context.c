#include "net/context/context.h"

#include <errno.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/process.h"
#include "net/admin/admin.h"
#include "net/context/standby.h"

/* A hub that runs in this process. */
struct embedded_hub {
    struct hub *hub;
    struct admin_server *admin; /* NULL once the hub has stopped */
    int standby_socket;         /* -1 for a daemon, and for a launched job's own hub */
    struct exit_hook unlink_at_exit;
    unsigned contexts; /* that share it */
    pid_t pid;         /* a forked child must not take its parent's hub for its own */
    LIST_ENTRY(embedded_hub) entry;
};

static pthread_mutex_t embedded_hubs_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, embedded_hub) embedded_hubs;

/* A standby thread may have been starting a hub when the program forked. */
static void unlock_in_child(void)
{
    embedded_hubs_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

[[gnu::constructor]] static void watch_forks(void)
{
    pthread_atfork(nullptr, nullptr, unlock_in_child);
}

static bool serves_folder(const struct embedded_hub *embedded_hub, const struct folder *folder,
                          bool launched)
{
    const struct folder *own = hub_folder(embedded_hub->hub);

    return embedded_hub->pid == getpid() &&
           hub_get_config(embedded_hub->hub)->launched == launched &&
           (launched || own->isr == folder->isr) && folder_is_same_fabric(own, folder);
}

static void join_hub(struct fabric_context *fabric, struct embedded_hub *embedded_hub)
{
    embedded_hub->contexts++;
    fabric->embedded_hub = embedded_hub;
    fabric->hub = embedded_hub->hub;
    fabric->slots = hub_slots(embedded_hub->hub);
    fabric->folder.isr = hub_folder(embedded_hub->hub)->isr;
}

static bool join_matching_hub(struct fabric_context *fabric, bool launched)
{
    struct embedded_hub *embedded_hub;

    LIST_FOREACH (embedded_hub, &embedded_hubs, entry) {
        if (serves_folder(embedded_hub, &fabric->folder, launched)) {
            join_hub(fabric, embedded_hub);
            break;
        }
    }
    return embedded_hub;
}

static void unlink_standby_socket(void *hub)
{
    folder_unlink_standby(hub_folder(hub));
}

/*
 * Unlinks the hub's sockets while it still holds its slot, and so before a successor can create
 * sockets of the same names.
 */
static void stop_listening(struct embedded_hub *embedded_hub)
{
    admin_close(embedded_hub->admin);
    embedded_hub->admin = NULL;
    if (embedded_hub->unlink_at_exit.run)
        unlink_standby_socket(embedded_hub->hub);
    exit_hook_remove(&embedded_hub->unlink_at_exit);
}

/* The standby socket closes last, so that the ports are free when a successor wakes. */
static void close_embedded_hub(struct embedded_hub *embedded_hub)
{
    stop_listening(embedded_hub);
    hub_close(embedded_hub->hub);
    close_private(&embedded_hub->standby_socket);
    free(embedded_hub);
}

static int start_embedded_hub(struct fabric_context *fabric, struct config *config,
                              enum hub_role role)
{
    const bool can_be_replaced = role == HUB_EMBEDDED && !config->launched;
    struct hub *hub;
    int error = hub_open(&fabric->folder, config, role, &hub);

    if (error)
        return error;
    struct embedded_hub *embedded_hub = calloc(1, sizeof *embedded_hub);

    if (!embedded_hub) {
        hub_close(hub);
        return fail_no_memory();
    }
    *embedded_hub = (struct embedded_hub){.hub = hub, .standby_socket = -1, .pid = getpid()};
    if (can_be_replaced) {
        error = folder_open_standby(hub_folder(hub), &embedded_hub->standby_socket);
        exit_hook_add(&embedded_hub->unlink_at_exit, unlink_standby_socket, hub);
    } else if (role == HUB_DAEMON) {
        unlink_standby_socket(hub); /* which a killed embedded hub may have left */
    }
    if (!error)
        error = admin_open(hub, &embedded_hub->admin);
    if (error) {
        close_embedded_hub(embedded_hub);
        return error;
    }
    LIST_INSERT_HEAD(&embedded_hubs, embedded_hub, entry);
    join_hub(fabric, embedded_hub);
    return 0;
}

static int open_context(struct fabric_context *fabric, struct fabric_names names,
                        struct config *config, enum hub_role role, bool may_share)
{
    char host[HOST_NAME_BYTES] = "";

    *fabric = (struct fabric_context){0};
    int error =
        folder_open(&fabric->folder, names.dir, names.fabric, config ? config_isr(config) : 0);

    pthread_mutex_lock(&embedded_hubs_lock);
    if (error || (may_share && join_matching_hub(fabric, !config)) || !config) {
        config_free(config);
    } else {
        memcpy(host, config_find_hub(config, config->id)->name, sizeof host);
        fabric->slots = (struct hub_slots){FOLDER_HUB, config->ports.users, 0, config->dead_after};
        error = start_embedded_hub(fabric, config, role);
    }
    pthread_mutex_unlock(&embedded_hubs_lock);
    if (error == -EADDRINUSE && may_share) /* another process runs it */
        error = standby_join(&fabric->folder, fabric_config_path(names), host, &fabric->standby);
    if (error)
        fabric_context_close(fabric);
    return error;
}

const char *fabric_config_path(struct fabric_names names)
{
    return setting_text_unless(SETTING_CONFIG, names.config);
}

int fabric_context_open(struct fabric_context *fabric, struct fabric_names names)
{
    struct config *config = NULL;
    int error =
        fabric_config_path(names) ? config_read(fabric_config_path(names), names.host, &config) : 0;

    *fabric = (struct fabric_context){.folder.descriptor = -1};
    return error ? error : open_context(fabric, names, config, HUB_EMBEDDED, true);
}

int fabric_context_open_hub(struct fabric_context *fabric, struct fabric_names names,
                            struct config *config, enum hub_role role)
{
    return open_context(fabric, names, config, role, false);
}

static int list_other_isrs(const struct config *config, uint16_t **isrs)
{
    int count = 0;

    *isrs = calloc(config->hub_count + 1, sizeof **isrs);
    for (size_t i = 0; *isrs && i < config->hub_count; i++) {
        unsigned isr = hub_isr(config->hubs[i].id);

        if (isr != config_isr(config) && (!count || (*isrs)[count - 1] != isr))
            (*isrs)[count++] = isr;
    }
    return *isrs ? count : fail_no_memory();
}

int fabric_context_list_hosts(const struct fabric_context *fabric, struct fabric_names names,
                              uint16_t **isrs)
{
    struct config *config = NULL;

    *isrs = NULL;
    if (fabric->hub)
        return list_other_isrs(hub_get_config(fabric->hub), isrs);
    if (!fabric->slots.count)
        return 0;
    int result = config_read(fabric_config_path(names), names.host, &config);

    if (!result)
        result = list_other_isrs(config, isrs);
    config_free(config);
    return result;
}

static void leave_standby(struct fabric_context *fabric)
{
    standby_leave(fabric->standby);
    fabric->standby = NULL;
}

void fabric_context_stop(struct fabric_context *fabric)
{
    leave_standby(fabric);
    pthread_mutex_lock(&embedded_hubs_lock);
    if (fabric->embedded_hub && fabric->embedded_hub->contexts == 1) {
        stop_listening(fabric->embedded_hub);
        hub_stop(fabric->hub);
    }
    pthread_mutex_unlock(&embedded_hubs_lock);
}

void fabric_context_close(struct fabric_context *fabric)
{
    leave_standby(fabric);
    pthread_mutex_lock(&embedded_hubs_lock);
    if (fabric->embedded_hub && --fabric->embedded_hub->contexts == 0) {
        LIST_REMOVE(fabric->embedded_hub, entry);
        close_embedded_hub(fabric->embedded_hub);
    }
    pthread_mutex_unlock(&embedded_hubs_lock);
    folder_close(&fabric->folder);
    *fabric = (struct fabric_context){.folder.descriptor = -1};
}
