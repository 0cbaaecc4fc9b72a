/*
 * The fabric's folder, in which the processes of one host find each other.
 *
 * Each endpoint claims a number there, called a slot. Slots 0 to 511 are for windows, and the next
 * 512 for hubs, whose files have "hubN" in place of the number:
 *
 *   FABRIC.ISR.N.lock        its holder owns the slot, by flock()
 *   FABRIC.ISR.N             the Unix socket on which the holder accepts channels
 *   FABRIC.ISR.N.switch      present if the holder is a port of the Ethernet switch
 *   FABRIC.ISR.hubN.control  a hub's socket for commands
 *   FABRIC.ISR.hub0.standby  an embedded hub's socket for processes that would take it over
 *
 * The kernel drops the lock of a process that dies, so the files that it leaves do not keep the
 * slot taken.
 */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "core/base/settings.h"
#include "core/wire/wire.h"

enum {
    FOLDER_HUB = WINDOWS_PER_ISR, /* the first hub slot; there are as many as window slots */
    FOLDER_SLOTS = 2 * WINDOWS_PER_ISR,
};

struct folder {
    int descriptor;
    unsigned isr;       /* this host's ISR, which is part of each file's name */
    struct stat status; /* of the folder, when it was opened */
    char fabric[FABRIC_NAME_MAX + 1];
    char path[PATH_MAX];
};

/* A number that this process has claimed in the folder. */
struct slot {
    unsigned number;
    int lock;     /* the descriptor of the lock file; -1 if the slot is not held */
    int listener; /* the listening socket */
};

/*
 * Writes the folder's path: `given`, or if that is NULL, SHFI_DIR or else /tmp/shfi-UID. Returns
 * true in the last case, in which the folder must be private to this user.
 */
bool folder_path(const char *given, char path[PATH_MAX]);

/*
 * Opens the folder, and creates it if it is missing. A NULL path or fabric is taken from SHFI_DIR
 * or SHFI_FABRIC, or else is the default.
 */
int folder_open(struct folder *folder, const char *path, const char *fabric, unsigned isr);
void folder_close(struct folder *folder);

/* True if the two are one folder, opened for fabrics of one name. Their ISRs may differ. */
bool folder_is_same_fabric(const struct folder *one, const struct folder *other);

/*
 * Opens a file in the folder for reading and writing. If the file is missing, it is created so that
 * every user who may write to the folder can open it.
 */
int folder_open_shared(const struct folder *folder, const char *name, int *descriptor);

/* Claims a slot, and listens on its socket. Fails with -EADDRINUSE if a live process holds it. */
int folder_claim(const struct folder *folder, unsigned number, struct slot *slot);

/* Gives up the slot and removes its files. It does nothing if the slot is not held. */
void folder_release(const struct folder *folder, struct slot *slot);

/*
 * Connects to the holder of a slot. Returns a non-blocking socket for close_private(), or a
 * negative errno with no message.
 */
int folder_connect(const struct folder *folder, unsigned number);

/* Marks the slot as a port of the fabric's switch, until it is released or claimed again. */
int folder_mark_switch_port(const struct folder *folder, const struct slot *slot);

/*
 * Returns the lowest slot from `first` on that is marked as a switch port, or -1. The mark may have
 * been left by a process that died.
 */
int folder_next_switch_port(const struct folder *folder, unsigned first);

/*
 * These create, remove and connect to the control socket of a hub's slot. Only the holder of the
 * slot may create it. Any user who can reach the socket may connect, so that the hub can count
 * those whom folder_admits() refuses.
 */
int folder_open_control(const struct folder *folder, unsigned number, int *listener);
void folder_unlink_control(const struct folder *folder, unsigned number);
int folder_connect_control(const struct folder *folder, unsigned number);

/*
 * These create, remove and connect to an embedded hub's standby socket, which is for the processes
 * that would take the hub over. Only the holder of the first hub slot may create it.
 */
int folder_open_standby(const struct folder *folder, int *listener);
void folder_unlink_standby(const struct folder *folder);
int folder_connect_standby(const struct folder *folder);

/*
 * True if the user at the other end of the socket is root, is our own user, or may write to the
 * folder. *user gets that user's id.
 */
bool folder_admits(const struct folder *folder, int socket, uid_t *user);

/*
 * Lists the fabric's windows and its hubs' control sockets, on every ISR and in order. Each item is
 * ISR * FOLDER_SLOTS + the slot's number. Some may have been left by processes that died. Returns
 * the count or a negative errno. The caller frees the list.
 */
int folder_list(const struct folder *folder, unsigned **list);
