/*
 * Where a host's windows meet. Each has a lock, FABRIC.ISR.WINDOW.lock, which claims its number,
 * and a socket beside it. The kernel drops the lock of a dead process, so its files stop nobody.
 */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "core/base/settings.h"
#include "core/wire/wire.h"

enum {
    FOLDER_HUB = WINDOWS_PER_ISR, /* the hubs' seats follow the windows', and are as many */
    FOLDER_SLOTS = 2 * WINDOWS_PER_ISR,
};

struct folder {
    int descriptor;
    unsigned isr;
    struct stat status;
    char fabric[FABRIC_NAME_MAX + 1];
    char path[PATH_MAX];
};

/* A claimed number. */
struct slot {
    unsigned number;
    int lock;
    int listener;
};

/* Writes the folder that a given path, or NULL, leads to. True if that is the private default. */
bool folder_path(const char *given, char path[PATH_MAX]);

/* A NULL path or fabric is taken from SHFI_DIR or SHFI_FABRIC, or else is the default. */
int folder_open(struct folder *folder, const char *path, const char *fabric, unsigned isr);
void folder_close(struct folder *folder);

/* True if the two are one folder, opened for fabrics of one name. Their ISRs may differ. */
bool folder_is_same_fabric(const struct folder *one, const struct folder *other);

/* Opens a file for reading and writing, which is made if need be for all whom the folder admits. */
int folder_open_shared(const struct folder *folder, const char *name, int *descriptor);

/* -EADDRINUSE if a live process has the number. */
int folder_claim(const struct folder *folder, unsigned number, struct slot *slot);
void folder_release(const struct folder *folder, struct slot *slot);

/* A private, non-blocking socket connected to that seat, or a negative errno with no message. */
int folder_connect(const struct folder *folder, unsigned number);

/* Marks the seat as a port of the fabric's switch, until it is vacated or claimed anew. */
int folder_mark_switch_port(const struct folder *folder, const struct slot *slot);

/* The lowest window from `first` on that is so marked, or -1. It may be a dead process's. */
int folder_next_switch_port(const struct folder *folder, unsigned first);

/*
 * Beside a hub's seat is its control socket. Anyone who can reach it may connect, so that the hub
 * can count those whom folder_admits() refuses. The opener holds the seat.
 */
int folder_open_control(const struct folder *folder, unsigned number, int *listener);
void folder_unlink_control(const struct folder *folder, unsigned number);
int folder_connect_control(const struct folder *folder, unsigned number);

/* An embedded hub's socket for those who would take it over. The opener holds the first hub seat.
 */
int folder_open_standby(const struct folder *folder, int *listener);
void folder_unlink_standby(const struct folder *folder);
int folder_connect_standby(const struct folder *folder);

/* True if the user at the other end of the socket may write to the folder, or is our own. */
bool folder_admits(const struct folder *folder, int socket, uid_t *user);

/*
 * The fabric's windows and its hubs' control sockets, on every ISR, as ISR * FOLDER_SLOTS + number
 * and in order. Some may be of dead processes. Returns the count; the caller frees the list.
 */
int folder_list(const struct folder *folder, unsigned **list);
