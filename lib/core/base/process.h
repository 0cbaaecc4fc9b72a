/*
 * What the library must do to live inside someone else's process: keeping its descriptors from
 * forked children, keeping signals from its threads, and finishing its work at exit().
 */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

/*
 * PRIVATE(socket(...)) makes a private descriptor: one that a forked child closes. Peers learn that
 * a process has died when its sockets close, so a child that kept one open would make a dead
 * process look alive. The two functions are only for the macro, and hold off fork() during the
 * call.
 */
#define PRIVATE(call) (private_begin(), private_end(call))
void private_begin(void);
int private_end(int descriptor);

/* Closes a private descriptor, unless it is -1, and sets it to -1. */
void close_private(int *descriptor);

/* Starts a thread with all signals blocked, so that they go to the program's own threads. */
int thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/*
 * True for root, but not for a user namespace's root, who cannot use devices or load XDP programs.
 */
bool is_real_root(void);

/*
 * A signal handler may call exit() while its own thread holds any lock. So an exit hook must give
 * up on whatever makes no progress for this long.
 */
enum {
    EXIT_STUCK_MS = 1000
};

/* Locks the mutex, or returns false if it stays locked for EXIT_STUCK_MS. */
bool lock_unless_stuck(pthread_mutex_t *mutex);

/*
 * Work that exit() does for an object that is still open. The early hooks run first and then the
 * others, each newest first. A forked child runs none. A hook starts as zeros.
 */
struct exit_hook {
    void (*run)(void *object);
    void *object;

    /* Set before adding a hook that sends, so that it runs before hubs are stopped. */
    bool is_early;
    LIST_ENTRY(exit_hook) entry;
};

/* Has exit() call run(object). */
void exit_hook_add(struct exit_hook *exit_hook, void (*run)(void *), void *object);

/* Cancels a hook. It does nothing if the hook was not added. */
void exit_hook_remove(struct exit_hook *exit_hook);
