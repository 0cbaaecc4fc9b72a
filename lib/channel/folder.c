#include "channel/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/error.h"
#include "base/process.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"

struct file_name {
    char text[FABRIC_NAME_MAX + 32];
};

static const char *setting(const char *given, const char *variable)
{
    const char *value = given ? given : secure_getenv(variable);

    return value && *value ? value : NULL;
}

/* In a user namespace everybody may be root, and yet they share /tmp. */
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

/* Not XDG_RUNTIME_DIR: two programs of one user must meet however each was started. */
bool folder_path(const char *given, char path[PATH_MAX])
{
    given = setting(given, "SHFI_DIR");
    if (given)
        snprintf(path, PATH_MAX, "%s", given);
    else
        snprintf(path, PATH_MAX, "/tmp/shfi-%lu", outer_user());
    return !given;
}

int folder_open(struct folder *folder, const char *path, const char *fabric, unsigned isr)
{
    *folder = (struct folder){.descriptor = -1, .isr = isr};
    bool is_private = folder_path(path, folder->path);

    fabric = setting(fabric, "SHFI_FABRIC");
    if (!fabric)
        fabric = "default";
    if (strlen(fabric) > FABRIC_NAME_MAX || fabric[strspn(fabric, NAME_CHARACTERS)])
        return fail(EINVAL, "'%s' cannot name a fabric: use up to %d letters, digits, - and _",
                    fabric, FABRIC_NAME_MAX);
    snprintf(folder->fabric, sizeof folder->fabric, "%s", fabric);

    if (mkdir(folder->path, 0700) && errno != EEXIST)
        return fail_errno("cannot create the fabric's folder %s", folder->path);
    folder->descriptor = PRIVATE(
        open(folder->path, O_PATH | O_DIRECTORY | O_CLOEXEC | (is_private ? O_NOFOLLOW : 0)));
    if (folder->descriptor < 0)
        return fail_errno("cannot open the fabric's folder %s", folder->path);
    fstat(folder->descriptor, &folder->status);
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

static struct file_name file_name(const struct folder *folder, unsigned number, const char *suffix)
{
    struct file_name name;

    snprintf(name.text, sizeof name.text, "%s.%u.%s%u%s", folder->fabric, folder->isr,
             number >= FOLDER_HUB ? "hub" : "", number % WINDOWS_PER_ISR, suffix);
    return name;
}

/* Through the descriptor, because a socket's path is limited to 107 bytes. */
static struct sockaddr_un socket_address(const struct folder *folder, unsigned number)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", folder->descriptor,
             file_name(folder, number, "").text);
    return address;
}

/* Opens a file to exactly those who may write to the folder, whatever the umask. */
static void admit_writers(const struct folder *folder, const char *name)
{
    mode_t writers = folder->status.st_mode & 0222;
    uid_t owner = geteuid() == 0 ? folder->status.st_uid : (uid_t)-1;

    if (fchownat(folder->descriptor, name, owner, folder->status.st_gid, AT_SYMLINK_NOFOLLOW) &&
        !(writers & S_IWOTH))
        writers &= ~S_IWGRP; /* the file's group is not the folder's */
    fchmodat(folder->descriptor, name, 0600 | writers | writers << 1, AT_SYMLINK_NOFOLLOW);
}

static int in_use(const struct folder *folder, unsigned number)
{
    return fail(EADDRINUSE,
                "window %u:%u of fabric '%s' is in use: choose another number or fabric",
                folder->isr, number, folder->fabric);
}

static int take_lock(const struct folder *folder, struct seat *seat)
{
    struct file_name name = file_name(folder, seat->number, ".lock");
    const int flags = O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
    struct stat file;

    /* Its last holder may unlink the file between our open and our lock. */
    do {
        close_private(&seat->lock);
        seat->lock = PRIVATE(openat(folder->descriptor, name.text, flags | O_CREAT | O_EXCL, 0600));
        if (seat->lock >= 0)
            admit_writers(folder, name.text);
        else if (errno != EEXIST)
            return fail_errno("cannot write to the fabric's folder %s", folder->path);
        else
            seat->lock = PRIVATE(openat(folder->descriptor, name.text, flags));
        if (seat->lock < 0 && errno == ENOENT)
            continue;
        if (seat->lock < 0 || flock(seat->lock, LOCK_EX | LOCK_NB))
            return in_use(folder, seat->number);
    } while (seat->lock < 0 || (fstat(seat->lock, &file) == 0 && file.st_nlink == 0));
    return 0;
}

static int start_listening(const struct folder *folder, struct seat *seat)
{
    struct sockaddr_un address = socket_address(folder, seat->number);
    struct file_name name = file_name(folder, seat->number, "");

    /* In a sticky folder, what another user's dead window left is not ours to remove. */
    if (unlinkat(folder->descriptor, name.text, 0) && errno != ENOENT)
        return in_use(folder, seat->number);
    seat->listener = PRIVATE(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (seat->listener < 0 || bind(seat->listener, (struct sockaddr *)&address, sizeof address))
        return fail_errno("cannot make a socket in %s", folder->path);
    admit_writers(folder, name.text);
    return listen(seat->listener, SOMAXCONN) ? fail_errno("cannot listen in %s", folder->path) : 0;
}

int folder_claim(const struct folder *folder, unsigned number, struct seat *seat)
{
    *seat = (struct seat){.number = number, .lock = -1, .listener = -1};
    int error = take_lock(folder, seat);

    if (error) {
        close_private(&seat->lock);
        return error;
    }
    error = start_listening(folder, seat);
    if (error)
        folder_vacate(folder, seat);
    return error;
}

void folder_vacate(const struct folder *folder, struct seat *seat)
{
    if (seat->lock < 0)
        return;
    unlinkat(folder->descriptor, file_name(folder, seat->number, "").text, 0);
    unlinkat(folder->descriptor, file_name(folder, seat->number, ".lock").text, 0);
    close_private(&seat->listener);
    close_private(&seat->lock);
}

int folder_dial(const struct folder *folder, unsigned number)
{
    struct sockaddr_un address = socket_address(folder, number);
    int dialed = PRIVATE(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));

    if (dialed >= 0 && connect(dialed, (struct sockaddr *)&address, sizeof address) == 0)
        return dialed;
    int error = errno;

    close_private(&dialed);
    return -error;
}
