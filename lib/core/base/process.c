#include "core/base/process.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/machine.h"

static pthread_once_t once = PTHREAD_ONCE_INIT;

static pthread_mutex_t descriptors_lock = PTHREAD_MUTEX_INITIALIZER;
static bool *is_private; /* indexed by descriptor */
static int descriptors;  /* the length of that array */

/*
 * An exit hook may wait for threads that open and close descriptors, so hooks have their own lock.
 */
static pthread_mutex_t exit_hooks_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, exit_hook) exit_hooks;

static void before_fork(void)
{
    pthread_mutex_lock(&exit_hooks_lock);
    pthread_mutex_lock(&descriptors_lock);
}

static void after_fork(void)
{
    pthread_mutex_unlock(&descriptors_lock);
    pthread_mutex_unlock(&exit_hooks_lock);
}

static void after_fork_in_child(void)
{
    for (int descriptor = 0; descriptor < descriptors; descriptor++) {
        if (is_private[descriptor])
            close(descriptor);
        is_private[descriptor] = false;
    }
    LIST_INIT(&exit_hooks);
    after_fork();
}

static void watch_forks(void)
{
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

bool lock_unless_stuck(pthread_mutex_t *mutex)
{
    const uint64_t deadline = now_ns() + EXIT_STUCK_MS * MILLISECOND;

    return pthread_mutex_clocklock(mutex, CLOCK_MONOTONIC,
                                   &(struct timespec){deadline / SECOND, deadline % SECOND}) == 0;
}

/* A destructor runs after the program's own exit handlers, which may still use the library. */
__attribute__((destructor)) static void run_exit_hooks(void)
{
    struct exit_hook *exit_hook;

    if (!lock_unless_stuck(&exit_hooks_lock))
        return;
    LIST_FOREACH (exit_hook, &exit_hooks, entry) {
        if (exit_hook->is_early)
            exit_hook->run(exit_hook->object);
    }
    LIST_FOREACH (exit_hook, &exit_hooks, entry) {
        if (!exit_hook->is_early)
            exit_hook->run(exit_hook->object);
    }
    pthread_mutex_unlock(&exit_hooks_lock);
}

void private_begin(void)
{
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&descriptors_lock);
}

static bool make_room(int descriptor)
{
    int count = 2 * descriptor + 64;
    bool *grown = realloc(is_private, count);

    if (!grown)
        return false;
    memset(grown + descriptors, 0, count - descriptors);
    is_private = grown;
    descriptors = count;
    return true;
}

int private_end(int descriptor)
{
    if (descriptor >= descriptors && !make_room(descriptor)) {
        close(descriptor);
        descriptor = -1;
        errno = ENOMEM;
    }
    if (descriptor >= 0)
        is_private[descriptor] = true;
    pthread_mutex_unlock(&descriptors_lock);
    return descriptor;
}

void close_private(int *descriptor)
{
    if (*descriptor < 0)
        return;
    pthread_mutex_lock(&descriptors_lock);
    is_private[*descriptor] = false;
    close(*descriptor);
    pthread_mutex_unlock(&descriptors_lock);
    *descriptor = -1;
}

int thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, run, argument);

    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error ? fail(error, "cannot start a thread: %s", strerror(error)) : 0;
}

/* Only the first user namespace maps every id. A kernel without namespaces has no map. */
bool is_real_root(void)
{
    FILE *file = fopen("/proc/self/uid_map", "re");
    char map[64];
    const bool is_first = !file || (fgets(map, sizeof map, file) && strstr(map, " 4294967295"));

    if (file)
        fclose(file);
    return is_first && geteuid() == 0;
}

void exit_hook_add(struct exit_hook *exit_hook, void (*run)(void *), void *object)
{
    pthread_once(&once, watch_forks);
    exit_hook->run = run;
    exit_hook->object = object;
    pthread_mutex_lock(&exit_hooks_lock);
    LIST_INSERT_HEAD(&exit_hooks, exit_hook, entry);
    pthread_mutex_unlock(&exit_hooks_lock);
}

void exit_hook_remove(struct exit_hook *exit_hook)
{
    if (!exit_hook->run)
        return;
    pthread_mutex_lock(&exit_hooks_lock);
    LIST_REMOVE(exit_hook, entry);
    pthread_mutex_unlock(&exit_hooks_lock);
    exit_hook->run = NULL;
}
