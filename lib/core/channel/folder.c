#include "core/channel/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/process.h"

#define CONTROL_SUFFIX ".control"
#define STANDBY_SUFFIX ".standby"
#define SWITCH_SUFFIX ".switch"

enum {
    UNMAPPED_ID = 65534, /* stands for every user and group from outside a user namespace */
};

struct file_name {
    char text[FABRIC_NAME_MAX + 32];
};

/*
 * Returns this user's id outside its user namespace, for the name of the default folder. Different
 * users may each be root in a namespace of their own, and yet share /tmp.
 */
static unsigned long outer_user(void)
{
    FILE *map = fopen("/proc/self/uid_map", "re");
    unsigned long user = geteuid();

    for (char line[64], *rest; map && fgets(line, sizeof line, map);) {
        unsigned long inside = strtoul(line, &rest, 10);
        unsigned long outside = strtoul(rest, &rest, 10);

        if (geteuid() - inside < strtoul(rest, NULL, 10))
            user = outside + (geteuid() - inside);
    }
    if (map)
        fclose(map);
    return user;
}

/*
 * The default is not in XDG_RUNTIME_DIR, since two programs of one user must find each other
 * however each was started.
 */
bool folder_path(const char *given, char path[PATH_MAX])
{
    given = setting_text_unless(SETTING_DIR, given);
    if (given)
        snprintf(path, PATH_MAX, "%s", given);
    else
        snprintf(path, PATH_MAX, "/tmp/shfi-%lu", outer_user());
    return !given;
}

/*
 * Opens the folder and takes a shared lock on it, because systemd-tmpfiles deletes old files from
 * /tmp but spares a folder that is locked. That tool holds a lock itself while it scans a folder,
 * and may then remove the folder, so this retries. A folder that we may not read cannot be locked,
 * and is only used as a path.
 */
static int open_and_lock(struct folder *folder, int flags)
{
    enum {
        MOST_TRIES = 100,
        PAUSE_US = 10000,
    };

    for (int tries = 1;; tries++) {
        if (mkdir(folder->path, 0700) && errno != EEXIST)
            return fail_errno("cannot create the fabric's folder %s", folder->path);
        const int mode = eaccess(folder->path, R_OK) ? O_PATH : O_RDONLY;

        folder->descriptor = PRIVATE(open(folder->path, mode | O_DIRECTORY | O_CLOEXEC | flags));
        if (folder->descriptor < 0)
            return fail_errno("cannot open the fabric's folder %s", folder->path);
        const bool is_held = flock(folder->descriptor, LOCK_SH | LOCK_NB) && errno == EWOULDBLOCK;

        fstat(folder->descriptor, &folder->status);
        if ((!is_held && folder->status.st_nlink) || tries == MOST_TRIES)
            return 0;
        folder_close(folder);
        usleep(PAUSE_US);
    }
}

int folder_open(struct folder *folder, const char *path, const char *fabric, unsigned isr)
{
    *folder = (struct folder){.descriptor = -1, .isr = isr};
    bool is_private = folder_path(path, folder->path);

    fabric = setting_text_unless(SETTING_FABRIC, fabric);
    if (!setting_parse(SETTING_FABRIC, fabric, &(double){0}))
        return fail(EINVAL, "'%s' cannot name a fabric: use %s", fabric,
                    setting_specs[SETTING_FABRIC].values);
    snprintf(folder->fabric, sizeof folder->fabric, "%s", fabric);

    int error = open_and_lock(folder, is_private ? O_NOFOLLOW : 0);

    if (error)
        return error;
    if (is_private && (folder->status.st_uid != geteuid() || folder->status.st_mode & 077)) {
        folder_close(folder);
        return fail(EACCES, "%s is not private to this user: remove it, or set SHFI_DIR",
                    folder->path);
    }
    return 0;
}

void folder_close(struct folder *folder)
{
    close_private(&folder->descriptor);
}

bool folder_is_same_fabric(const struct folder *one, const struct folder *other)
{
    return one->status.st_dev == other->status.st_dev &&
           one->status.st_ino == other->status.st_ino && strcmp(one->fabric, other->fabric) == 0;
}

static struct file_name file_name(const struct folder *folder, unsigned number, const char *suffix)
{
    struct file_name name;

    snprintf(name.text, sizeof name.text, "%s.%u.%s%u%s", folder->fabric, folder->isr,
             number >= FOLDER_HUB ? "hub" : "", number % WINDOWS_PER_ISR, suffix);
    return name;
}

/*
 * The path goes through the folder's descriptor, because a socket's path is limited to 107 bytes.
 */
static struct sockaddr_un socket_address(const struct folder *folder, unsigned number,
                                         const char *suffix)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", folder->descriptor,
             file_name(folder, number, suffix).text);
    return address;
}

static int connect_to_socket(const struct folder *folder, unsigned number, const char *suffix)
{
    struct sockaddr_un address = socket_address(folder, number, suffix);
    int connection = PRIVATE(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));

    if (connection >= 0 && connect(connection, (struct sockaddr *)&address, sizeof address) == 0)
        return connection;
    int error = errno;

    close_private(&connection);
    return -error;
}

/*
 * Reports that the folder is not writable. If permission was denied, this also connects briefly to
 * the hub's control socket, if there is one, so that the hub counts the refused user.
 */
static int cannot_write(const struct folder *folder)
{
    int error = fail_errno("cannot write to the fabric's folder %s", folder->path);
    int probe = error == -EACCES ? connect_to_socket(folder, FOLDER_HUB, CONTROL_SUFFIX) : -1;

    if (probe >= 0)
        close_private(&probe);
    return error;
}

/* Gives access to a file to exactly the users who may write to the folder, whatever the umask. */
static void grant_access_to_writers(const struct folder *folder, const char *name)
{
    mode_t writers = folder->status.st_mode & 0222;

    /* Group and owner are set separately: root in a user namespace may be able to set only one. */
    if (fchownat(folder->descriptor, name, -1, folder->status.st_gid, AT_SYMLINK_NOFOLLOW) &&
        !(writers & S_IWOTH))
        writers &= ~S_IWGRP; /* the file's group is not the folder's */
    fchmodat(folder->descriptor, name, 0600 | writers | writers << 1, AT_SYMLINK_NOFOLLOW);
    if (geteuid() == 0)
        (void)!fchownat(folder->descriptor, name, folder->status.st_uid, -1, AT_SYMLINK_NOFOLLOW);
}

int folder_open_shared(const struct folder *folder, const char *name, int *descriptor)
{
    const int flags = O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;

    *descriptor = PRIVATE(openat(folder->descriptor, name, flags | O_CREAT | O_EXCL, 0600));
    if (*descriptor >= 0)
        grant_access_to_writers(folder, name);
    else if (errno == EEXIST)
        *descriptor = PRIVATE(openat(folder->descriptor, name, flags));
    return *descriptor < 0 ? cannot_write(folder) : 0;
}

static int in_use(const struct folder *folder, unsigned number)
{
    return fail(EADDRINUSE,
                "window %u:%u of fabric '%s' is in use: choose another number or fabric",
                folder->isr, number, folder->fabric);
}

static int lock_slot(const struct folder *folder, struct slot *slot)
{
    struct file_name name = file_name(folder, slot->number, ".lock");
    const int flags = O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
    struct stat file;

    /* The previous holder may unlink the file between our open and our lock. If so, start again. */
    do {
        close_private(&slot->lock);
        slot->lock = PRIVATE(openat(folder->descriptor, name.text, flags | O_CREAT | O_EXCL, 0600));
        if (slot->lock >= 0)
            grant_access_to_writers(folder, name.text);
        else if (errno != EEXIST)
            return cannot_write(folder);
        else
            slot->lock = PRIVATE(openat(folder->descriptor, name.text, flags));
        if (slot->lock < 0 && errno == ENOENT)
            continue;
        if (slot->lock < 0 || flock(slot->lock, LOCK_EX | LOCK_NB))
            return in_use(folder, slot->number);
    } while (slot->lock < 0 || (fstat(slot->lock, &file) == 0 && file.st_nlink == 0));
    return 0;
}

static int make_socket(const struct folder *folder, unsigned number, const char *suffix,
                       int *listener)
{
    struct sockaddr_un address = socket_address(folder, number, suffix);

    /* In a sticky folder, we cannot remove a socket that another user's dead process left. */
    if (unlinkat(folder->descriptor, file_name(folder, number, suffix).text, 0) && errno != ENOENT)
        return in_use(folder, number);
    *listener = PRIVATE(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (*listener < 0 || bind(*listener, (struct sockaddr *)&address, sizeof address))
        return fail_errno("cannot make a socket in %s", folder->path);
    return 0;
}

static int listen_on(const struct folder *folder, int listener)
{
    // NOLINTNEXTLINE(clang-analyzer-unix.StdCLibraryFunctions): make_socket() has succeeded
    return listen(listener, SOMAXCONN) ? fail_errno("cannot listen in %s", folder->path) : 0;
}

static int listen_for_writers(const struct folder *folder, unsigned number, const char *suffix,
                              int *listener)
{
    int error = make_socket(folder, number, suffix, listener);

    if (error)
        return error;
    grant_access_to_writers(folder, file_name(folder, number, suffix).text);
    return listen_on(folder, *listener);
}

int folder_claim(const struct folder *folder, unsigned number, struct slot *slot)
{
    *slot = (struct slot){.number = number, .lock = -1, .listener = -1};
    int error = lock_slot(folder, slot);

    if (error) {
        close_private(&slot->lock);
        return error;
    }
    unlinkat(folder->descriptor, file_name(folder, number, SWITCH_SUFFIX).text, 0);
    error = listen_for_writers(folder, number, "", &slot->listener);
    if (error)
        folder_release(folder, slot);
    return error;
}

void folder_release(const struct folder *folder, struct slot *slot)
{
    if (slot->lock < 0)
        return;
    unlinkat(folder->descriptor, file_name(folder, slot->number, SWITCH_SUFFIX).text, 0);
    unlinkat(folder->descriptor, file_name(folder, slot->number, "").text, 0);
    unlinkat(folder->descriptor, file_name(folder, slot->number, ".lock").text, 0);
    close_private(&slot->listener);
    close_private(&slot->lock);
}

int folder_connect(const struct folder *folder, unsigned number)
{
    return connect_to_socket(folder, number, "");
}

/* The switch's ports. */

int folder_mark_switch_port(const struct folder *folder, const struct slot *slot)
{
    struct file_name name = file_name(folder, slot->number, SWITCH_SUFFIX);

    return mknodat(folder->descriptor, name.text, S_IFREG | 0400, 0) ? cannot_write(folder) : 0;
}

int folder_next_switch_port(const struct folder *folder, unsigned first)
{
    struct stat mark;

    for (unsigned number = first; number < WINDOWS_PER_ISR; number++) {
        if (fstatat(folder->descriptor, file_name(folder, number, SWITCH_SUFFIX).text, &mark,
                    AT_SYMLINK_NOFOLLOW) == 0)
            return number;
    }
    return -1;
}

/* Standby sockets. */

int folder_open_standby(const struct folder *folder, int *listener)
{
    return listen_for_writers(folder, FOLDER_HUB, STANDBY_SUFFIX, listener);
}

void folder_unlink_standby(const struct folder *folder)
{
    unlinkat(folder->descriptor, file_name(folder, FOLDER_HUB, STANDBY_SUFFIX).text, 0);
}

int folder_connect_standby(const struct folder *folder)
{
    return connect_to_socket(folder, FOLDER_HUB, STANDBY_SUFFIX);
}

/* Control sockets. */

int folder_open_control(const struct folder *folder, unsigned number, int *listener)
{
    *listener = -1;
    int error = make_socket(folder, number, CONTROL_SUFFIX, listener);

    if (error)
        return error;
    fchmodat(folder->descriptor, file_name(folder, number, CONTROL_SUFFIX).text, 0666,
             AT_SYMLINK_NOFOLLOW);
    return listen_on(folder, *listener);
}

void folder_unlink_control(const struct folder *folder, unsigned number)
{
    unlinkat(folder->descriptor, file_name(folder, number, CONTROL_SUFFIX).text, 0);
}

int folder_connect_control(const struct folder *folder, unsigned number)
{
    return connect_to_socket(folder, number, CONTROL_SUFFIX);
}

static bool is_in_group(int socket, const struct ucred *peer, gid_t group)
{
    bool found = peer->gid == group;
    socklen_t bytes = 0;

    getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, &(gid_t){}, &bytes); /* only gives the size */
    gid_t *groups = bytes ? malloc(bytes) : NULL;

    if (groups && getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups, &bytes) == 0) {
        for (size_t i = 0; i < bytes / sizeof *groups; i++)
            found |= groups[i] == group;
    }
    free(groups);
    return found;
}

bool folder_admits(const struct folder *folder, int socket, uid_t *user)
{
    struct ucred peer;
    socklen_t bytes = sizeof peer;
    struct stat now;

    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &bytes) ||
        fstat(folder->descriptor, &now))
        return false;
    *user = peer.uid;
    if (peer.uid == 0 || peer.uid == geteuid())
        return true;
    if (peer.uid == now.st_uid && now.st_uid != UNMAPPED_ID)
        return now.st_mode & S_IWUSR;
    if (now.st_gid != UNMAPPED_ID && is_in_group(socket, &peer, now.st_gid))
        return now.st_mode & S_IWGRP;
    return now.st_mode & S_IWOTH;
}

/* Listing. */

/*
 * True if the file is a window's socket or a hub's control socket in this fabric. *item is then its
 * entry for folder_list(). This reads the ISR and the slot from the digits in the name, and checks
 * that they give the same name back.
 */
static bool parse_name(const struct folder *folder, const char *name, unsigned *item)
{
    struct folder host = *folder;
    size_t prefix = strlen(folder->fabric);
    char *rest;

    if (strncmp(name, folder->fabric, prefix) != 0 || name[prefix] != '.')
        return false;
    host.isr = (uint16_t)strtoul(name + prefix + 1, &rest, 10);
    bool is_hub = strncmp(rest, ".hub", strlen(".hub")) == 0;
    unsigned number = strtoul(rest + strcspn(rest, "0123456789"), NULL, 10) % WINDOWS_PER_ISR +
                      (is_hub ? FOLDER_HUB : 0);

    *item = host.isr * FOLDER_SLOTS + number;
    return strcmp(name, file_name(&host, number, is_hub ? CONTROL_SUFFIX : "").text) == 0;
}

int folder_list(const struct folder *folder, unsigned **list)
{
    struct dirent **entries;
    int total = scandirat(folder->descriptor, ".", &entries, NULL, versionsort);
    int count = 0;

    if (total < 0)
        return fail_errno("cannot read the fabric's folder %s", folder->path);
    *list = calloc(total + 1, sizeof **list);
    for (int i = 0; i < total; i++) {
        count += *list && parse_name(folder, entries[i]->d_name, *list + count);
        free(entries[i]);
    }
    free(entries);
    return *list ? count : fail_no_memory();
}
