#include "net/context/standby.h"

#include <errno.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/process.h"
#include "core/base/worker.h"

enum {
    FIRST_PAUSE_MS = 10,
    LONGEST_PAUSE_MS = 1000,
    /* In a row, after which this process is assumed to lack the key or rights. */
    MOST_FAILURES = 20,
    LONGEST_START_MS = 10000,
};

struct standby {
    struct folder folder;
    char config_path[PATH_MAX]; /* these two are absolute, as the program may change directory */
    char folder_path[PATH_MAX];
    char host[HOST_NAME_BYTES];
    unsigned users;
    LIST_ENTRY(standby) entry;

    /* These belong to the worker thread. */
    struct worker thread;
    int socket;
    unsigned failures;
    int pause_ms;
    struct fabric_context fabric; /* open once it has taken over */
};

static pthread_mutex_t standbys_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, standby) standbys;
static atomic_bool exiting;
static atomic_uint hubs_starting;

/* DPDK must not be starting while exit() runs the libraries' destructors. */
static void stop_taking_over(void)
{
    exiting = true;
    for (int naps = 0; hubs_starting && naps < LONGEST_START_MS; naps++)
        usleep(MILLISECOND / MICROSECOND);
}

static void forget_in_child(void)
{
    standbys_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    LIST_INIT(&standbys);
    hubs_starting = 0;
}

static int start_hub(struct standby *standby)
{
    const struct fabric_names names = {.fabric = standby->folder.fabric,
                                       .dir = standby->folder_path};
    struct config *config;
    int error = config_read(standby->config_path, standby->host, &config);

    /* Read the key before claiming the slot, so that a process without the key blocks nobody. */
    if (!error)
        error = config_read_key(config);
    if (!error)
        return fabric_context_open_hub(&standby->fabric, names, config, HUB_EMBEDDED);
    config_free(config);
    return error;
}

static bool try_to_take_over(struct standby *standby)
{
    hubs_starting++;
    const int error = exiting ? -ECANCELED : start_hub(standby);

    hubs_starting--;
    standby->failures += error && error != -EADDRINUSE;
    return !error;
}

/* Takes the result of a connect, closes it, and returns true if something was listening. */
static bool is_listening(int socket)
{
    const bool is_there = socket >= 0 || socket == -EAGAIN;

    close_private(&socket);
    return is_there;
}

/*
 * An embedded hub's standby socket has a name for as long as its control socket listens. The name
 * is tested rather than the socket, since a killed process's sockets close in no fixed order.
 */
bool standby_sees_daemon(const struct folder *folder)
{
    if (!is_listening(folder_connect_control(folder, FOLDER_HUB)))
        return false;
    int standby_socket = folder_connect_standby(folder);
    const bool has_no_name = standby_socket == -ENOENT;

    close_private(&standby_socket);
    return has_no_name && is_listening(folder_connect_control(folder, FOLDER_HUB));
}

/* The worker's step: sleeps on the hub's standby socket, or tries to take over, with backoff. */
static struct worker_sleep watch_hub(void *object, bool readable)
{
    struct standby *standby = object;

    close_private(&standby->socket);
    standby->socket = folder_connect_standby(&standby->folder);
    if (standby->socket >= 0) {
        standby->failures = standby->pause_ms = 0;
        return (struct worker_sleep){NEVER, standby->socket};
    }
    if (standby_sees_daemon(&standby->folder) ||
        (standby->failures < MOST_FAILURES && try_to_take_over(standby)))
        return (struct worker_sleep){NEVER, -1};
    standby->pause_ms =
        RTE_MIN(standby->pause_ms ? 2 * standby->pause_ms : FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
    return (struct worker_sleep){now_ns() + standby->pause_ms * MILLISECOND, -1};
}

static void destroy_standby(struct standby *standby)
{
    worker_stop(&standby->thread);
    close_private(&standby->socket);
    fabric_context_close(&standby->fabric);
    folder_close(&standby->folder);
    free(standby);
}

/*
 * This does not use realpath(), because a fabric file's key is found beside the path that was
 * given, even if that is a symbolic link.
 */
static bool make_absolute(const char *path, char absolute[PATH_MAX])
{
    if (*path != '/' && !getcwd(absolute, PATH_MAX))
        return false;
    const size_t length = *path == '/' ? 0 : strlen(absolute);

    snprintf(absolute + length, PATH_MAX - length, "%s%s", length ? "/" : "", path);
    return true;
}

static int create_standby(const struct folder *folder, const char *config_path, const char *host,
                          struct standby **result)
{
    struct standby *standby = calloc(1, sizeof *standby);

    if (!standby)
        return fail_no_memory();
    standby->socket = standby->fabric.folder.descriptor = -1;
    snprintf(standby->host, sizeof standby->host, "%s", host);
    int error = folder_open(&standby->folder, folder->path, folder->fabric, folder->isr);

    if (!error && !(make_absolute(config_path, standby->config_path) &&
                    make_absolute(folder->path, standby->folder_path)))
        error = fail_errno("cannot find the working directory");
    if (!error)
        error = worker_start(&standby->thread, "shfi-standby", watch_hub, standby, false);
    if (error) {
        destroy_standby(standby);
        return error;
    }
    LIST_INSERT_HEAD(&standbys, standby, entry);
    *result = standby;
    return 0;
}

int standby_join(const struct folder *folder, const char *config_path, const char *host,
                 struct standby **result)
{
    static bool has_hooks;
    struct standby *standby;

    pthread_mutex_lock(&standbys_lock);
    has_hooks = has_hooks ||
                (!atexit(stop_taking_over) && !pthread_atfork(nullptr, nullptr, forget_in_child));
    LIST_FOREACH (standby, &standbys, entry) {
        if (standby->folder.isr == folder->isr && folder_is_same_fabric(&standby->folder, folder))
            break;
    }
    const int error = standby ? 0 : create_standby(folder, config_path, host, &standby);

    if (standby)
        standby->users++;
    pthread_mutex_unlock(&standbys_lock);
    *result = standby;
    return error;
}

void standby_leave(struct standby *standby)
{
    if (!standby)
        return;
    pthread_mutex_lock(&standbys_lock);
    const bool was_last = --standby->users == 0;

    if (was_last)
        LIST_REMOVE(standby, entry);
    pthread_mutex_unlock(&standbys_lock);
    if (was_last)
        destroy_standby(standby);
}
