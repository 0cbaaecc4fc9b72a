/* The process: who runs it, and what signals, fork() and exit() must do to our objects. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

/*
 * PRIVATE(socket(...)) gives a descriptor that a forked child closes. Peers take a closed socket
 * for death, so a child that kept one would make a dead process look alive.
 */
#define PRIVATE(call) (private_begin(), private_end(call))
void private_begin(void);
int private_end(int descriptor);

/* Closes a private descriptor, unless it is -1, and sets it to -1. */
void close_private(int *descriptor);

/* Starts a thread that takes no signals: the program's are for the program's threads. */
int thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* False for the root of a user namespace, who cannot use devices or load an XDP program. */
bool is_real_root(void);

/*
 * Work that exit() does for an object that is still open, newest first. A forked child does none.
 * A signal handler may call exit() while its own thread holds any lock, so this work must give up
 * on whatever makes no progress for EXIT_STUCK_MS.
 */
enum {
    EXIT_STUCK_MS = 1000
};

/* False if the mutex stayed locked for EXIT_STUCK_MS. */
bool lock_unless_stuck(pthread_mutex_t *mutex);

struct exit_hook {
    void (*run)(void *object);
    void *object;
    bool is_early; /* it sends, so it comes before all that stop hubs; set it before adding */
    LIST_ENTRY(exit_hook) entry;
};

void exit_hook_add(struct exit_hook *exit_hook, void (*run)(void *), void *object);
void exit_hook_remove(struct exit_hook *exit_hook);
