#include "net/port/eal.h"

#include <bus_driver.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <rte_alarm.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_lcore.h>
#include <rte_log.h>
#include <rte_memory.h>
#include <rte_version.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <syslog.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/process.h"

/* Following the EAL's start and cleanup, whether we or the program started it. */

static pthread_mutex_t life_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t life_changed = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, cleanup_hook) hooks;
static const struct cleanup_hook *running_hook;
static pthread_t cleaning_thread;
static unsigned holds;
static atomic_bool is_ready;
static atomic_bool is_cleaned_up; /* set as soon as the cleanup begins */

void eal_hold(void)
{
    pthread_mutex_lock(&life_lock);
    holds++;
    pthread_mutex_unlock(&life_lock);
}

void eal_release(void)
{
    pthread_mutex_lock(&life_lock);
    holds--;
    pthread_cond_broadcast(&life_changed);
    pthread_mutex_unlock(&life_lock);
}

void cleanup_hook_add(struct cleanup_hook *hook, void (*run)(void *), void *object)
{
    pthread_mutex_lock(&life_lock);
    hook->run = run;
    hook->object = object;
    LIST_INSERT_HEAD(&hooks, hook, entry);
    pthread_mutex_unlock(&life_lock);
}

static void unlink_hook(struct cleanup_hook *hook)
{
    LIST_REMOVE(hook, entry);
    hook->run = NULL;
}

void cleanup_hook_remove(struct cleanup_hook *hook)
{
    pthread_mutex_lock(&life_lock);
    while (running_hook == hook && !pthread_equal(cleaning_thread, pthread_self()))
        pthread_cond_wait(&life_changed, &life_lock);
    if (hook->run)
        unlink_hook(hook);
    pthread_mutex_unlock(&life_lock);
}

/* A hook runs without the lock, and may free itself. */
static void run_newest_hook(void)
{
    const struct cleanup_hook hook = *LIST_FIRST(&hooks);

    running_hook = LIST_FIRST(&hooks);
    unlink_hook(LIST_FIRST(&hooks));
    pthread_mutex_unlock(&life_lock);
    hook.run(hook.object);
    pthread_mutex_lock(&life_lock);
    running_hook = NULL;
    pthread_cond_broadcast(&life_changed);
}

static int run_hooks(void)
{
    pthread_mutex_lock(&life_lock);
    is_cleaned_up = true;
    cleaning_thread = pthread_self();
    while (holds || !LIST_EMPTY(&hooks)) {
        if (holds)
            pthread_cond_wait(&life_changed, &life_lock);
        else
            run_newest_hook();
    }
    pthread_mutex_unlock(&life_lock);
    return 0;
}

static int scan_nothing(void)
{
    return 0;
}

/* Buses are probed once the EAL has its memory and threads. */
static int note_ready(void)
{
    is_ready = true;
    return 0;
}

static struct rte_device *find_nothing(const struct rte_device *start, rte_dev_cmp_t compare,
                                       const void *data)
{
    return NULL;
}

static int match_any_bus(const struct rte_bus *bus, const void *unused)
{
    return 0;
}

/* The hooks' objects are the parent's, and the threads that held the locks are gone. */
static void forget_hooks_in_child(void)
{
    start_lock = life_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    life_changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    LIST_INIT(&hooks);
    running_hook = NULL;
    holds = 0;
}

/*
 * rte_eal_cleanup() has no callbacks, but it begins by cleaning up each bus in turn. So an empty
 * bus at the head of the list is called while every device still works.
 */
RTE_INIT(watch_eal)
{
    static struct rte_bus bus = {.name = "shfi",
                                 .scan = scan_nothing,
                                 .probe = note_ready,
                                 .find_device = find_nothing,
                                 .cleanup = run_hooks};
    struct rte_bus *first = rte_bus_find(NULL, match_any_bus, NULL);

    if (first)
        TAILQ_INSERT_BEFORE(first, &bus, next);
    else
        rte_bus_register(&bus);
    is_ready = rte_lcore_count() > 0;
    pthread_atfork(NULL, NULL, forget_hooks_in_child);
}

/* Capturing what the EAL would print. */

static pthread_mutex_t message_lock = PTHREAD_MUTEX_INITIALIZER;
static char last_message[160] = "see DPDK's log";
static thread_local bool is_starting_thread;
static char first_message[sizeof last_message]; /* the starting thread's: usually the root cause */

static ssize_t keep_log_message(void *cookie, const char *text, size_t length)
{
    const char *newline = memchr(text, '\n', length);

    pthread_mutex_lock(&message_lock);
    snprintf(last_message, sizeof last_message, "%.*s",
             (int)(newline ? (size_t)(newline - text) : length), text);
    if (is_starting_thread && !*first_message)
        memcpy(first_message, last_message, sizeof last_message);
    pthread_mutex_unlock(&message_lock);
    return length;
}

const char *eal_last_message(void)
{
    static thread_local char copy[sizeof last_message];

    pthread_mutex_lock(&message_lock);
    memcpy(copy, last_message, sizeof copy);
    pthread_mutex_unlock(&message_lock);
    return copy;
}

/* Whatever the EAL prints here it also logs, so the starting thread's text can be dropped. */
static ssize_t write_unless_starting(void *stream, const char *text, size_t length)
{
    return is_starting_thread ? length : fwrite(text, 1, length, stream);
}

/*
 * rte_eal_init() prints its failures to `stderr`, whatever the log's stream. So while it runs, that
 * variable names a stream that passes on only what other threads write. The stream is never closed,
 * since one of them may have kept it.
 */
static int init_silently(int count, char **words)
{
    FILE *const own = stderr;
    FILE *filter = fopencookie(own, "w", (cookie_io_functions_t){.write = write_unless_starting});
    FILE *log = fopencookie(NULL, "w", (cookie_io_functions_t){.write = keep_log_message});

    if (!filter || !log)
        return ENOMEM;
    rte_openlog_stream(log);
    setvbuf(filter, NULL, _IONBF, 0);
    filter->_fileno = fileno(own);
    is_starting_thread = true;
    stderr = filter;
    const int result = rte_eal_init(count, words);

    if (stderr == filter)
        stderr = own;
#if RTE_VERSION < RTE_VERSION_NUM(24, 11, 0, 0)
    /* The EAL has given the program's syslog messages our name and the daemons' facility. */
    openlog(NULL, 0, LOG_USER);
    closelog();
#endif
    return result >= 0 ? 0 : rte_errno > 0 ? rte_errno : EIO;
}

/* Starting. */

struct eal_arguments {
    const char *words[16 + 2 * RTE_MAX_ETHPORTS];
    int count;
    bool has_pci;
    int error;
};

static int hide_from_children(const struct rte_memseg_list *list, void *unused)
{
    madvise(list->base_va, list->len, MADV_DONTFORK);
    return 0;
}

/* The libraries under af_xdp print to stderr, and have nothing to say that DPDK does not. */
static void silence_xdp(void)
{
    static const char *const setters[] = {"libxdp_set_print", "libbpf_set_print"};
    void *library = dlopen("libxdp.so.1", RTLD_NOW | RTLD_NOLOAD);

    for (size_t i = 0; library && i < RTE_DIM(setters); i++) {
        void *(*set_printer)(void *) = dlsym(library, setters[i]);

        if (set_printer)
            set_printer(NULL);
    }
}

/* This runs on a thread of its own, because the EAL pins the thread that starts it. */
static void *run_eal_init(void *argument)
{
    /* Drivers set these as they are loaded, and libibverbs reads them. */
    static const char *const variables[] = {"RDMAV_HUGEPAGES_SAFE", "MLX4_DEVICE_FATAL_CLEANUP",
                                            "MLX5_DEVICE_FATAL_CLEANUP", "MLX5_CQE_SIZE"};
    struct eal_arguments *arguments = argument;
    bool was_set[RTE_DIM(variables)];

    for (size_t i = 0; i < RTE_DIM(variables); i++)
        was_set[i] = getenv(variables[i]);
    arguments->error = init_silently(arguments->count, (char **)arguments->words);
    for (size_t i = 0; i < RTE_DIM(variables); i++) {
        if (!was_set[i] && !arguments->has_pci)
            unsetenv(variables[i]);
    }
    if (arguments->error)
        return NULL;
    rte_memseg_list_walk(hide_from_children, NULL);
    silence_xdp();
    return NULL;
}

/* The EAL would print its whole usage if it could not find the CPU. */
static int check_cpu(int cpu)
{
    char path[64];

    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/topology/core_id", cpu);
    return access(path, F_OK) ? fail_errno("DPDK needs /sys to be mounted, for %s", path) : 0;
}

static int explain_failure(int error)
{
    const char *last = eal_last_message();

    return *first_message && strcmp(first_message, last) != 0
               ? fail(error, "DPDK did not start: %s (%s)", last, first_message)
               : fail(error, "DPDK did not start: %s", last);
}

static int start_own_eal(const struct ports_plan *plan)
{
    char lcores[24];
    struct eal_arguments arguments = {.words = {"shfi", "--lcores", lcores,
                                                plan->telemetry ? "--telemetry" : "--no-telemetry",
                                                "--file-prefix=shfi", "--log-level=error"},
                                      .count = 6};
    const int cpu = sched_getcpu();
    pthread_t thread;

    snprintf(lcores, sizeof lcores, "0@%d", cpu);
    for (size_t i = 0; i < plan->count; i++) {
        if (!device_is_virtual(plan->port[i].device)) {
            arguments.words[arguments.count++] = "--allow";
            arguments.words[arguments.count++] = plan->port[i].device;
            arguments.has_pci = true;
        }
    }
    if (arguments.has_pci) {
        arguments.words[arguments.count++] = "--in-memory";
    } else {
        static const char *const virtual[] = {"--no-pci", "--no-shconf", "--no-huge", "-m", "256"};

        for (size_t i = 0; i < RTE_DIM(virtual); i++)
            arguments.words[arguments.count++] = virtual[i];
    }

    int error = check_cpu(cpu);

    if (!error)
        error = thread_start(&thread, run_eal_init, &arguments);
    if (error)
        return error;
    pthread_join(thread, NULL);
    return arguments.error ? explain_failure(arguments.error) : 0;
}

int eal_start(const struct ports_plan *plan)
{
    static pid_t starter;
    int error = 0;

    if (is_cleaned_up)
        return fail(ESHUTDOWN, "DPDK cannot be used after rte_eal_cleanup()");
    pthread_mutex_lock(&start_lock);
    if (rte_lcore_count() == 0) {
        error = start_own_eal(plan);
        starter = rte_lcore_count() ? getpid() : 0;
    } else if (!is_ready && starter) {
        error = fail(EIO, "DPDK did not start, and can be tried only once in a process");
    } else if (!is_ready) {
        error = fail(EAGAIN, "this program's rte_eal_init() has failed, or has yet to finish");
    } else if (starter && starter != getpid()) {
        error = fail(ENOTSUP, "DPDK was started before fork(), and a child cannot use it: run "
                              "'shfi hub', or call exec()");
    }
    pthread_mutex_unlock(&start_lock);
    return error;
}

/* The interrupt thread. */

struct interrupt_call {
    void (*_Atomic work)(void *); /* stored last, which publishes the other fields */
    void *argument;
    sem_t done;
};

static void run_interrupt_call(void *argument)
{
    struct interrupt_call *call = argument;
    void (*work)(void *) = call->work;

    work(call->argument);
    sem_post(&call->done);
}

void eal_between_interrupts(void (*work)(void *), void *argument)
{
    struct interrupt_call call = {.argument = argument};

    sem_init(&call.done, 0, 0);
    call.work = work;
    if (rte_thread_is_intr() || rte_eal_alarm_set(1, run_interrupt_call, &call))
        run_interrupt_call(&call);
    TEMP_FAILURE_RETRY(sem_wait(&call.done));
}
