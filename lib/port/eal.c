#include "port/eal.h"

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
#include <semaphore.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/process.h"

static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t complaint_lock = PTHREAD_MUTEX_INITIALIZER;
static char complaint[160] = "see DPDK's log";

struct arguments {
    const char *words[16 + 2 * RTE_MAX_ETHPORTS];
    int count;
    int error;
};

static ssize_t keep_complaint(void *cookie, const char *text, size_t length)
{
    const char *newline = memchr(text, '\n', length);

    pthread_mutex_lock(&complaint_lock);
    snprintf(complaint, sizeof complaint, "%.*s",
             (int)(newline ? (size_t)(newline - text) : length), text);
    pthread_mutex_unlock(&complaint_lock);
    return length;
}

const char *eal_complaint(void)
{
    static _Thread_local char copy[sizeof complaint];

    pthread_mutex_lock(&complaint_lock);
    memcpy(copy, complaint, sizeof copy);
    pthread_mutex_unlock(&complaint_lock);
    return copy;
}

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

/* On a thread of its own, because the EAL pins the thread that starts it. */
static void *initialise(void *argument)
{
    struct arguments *arguments = argument;
    FILE *log = fopencookie(NULL, "w", (cookie_io_functions_t){.write = keep_complaint});

    if (log)
        rte_openlog_stream(log);
    if (rte_eal_init(arguments->count, (char **)arguments->words) < 0) {
        arguments->error = rte_errno ? rte_errno : EIO;
        return NULL;
    }
    rte_memseg_list_walk(hide_from_children, NULL);
    silence_xdp();
    return NULL;
}

static int start(const struct ports_plan *plan)
{
    char lcores[24];
    struct arguments arguments = {{"shfi", "--lcores", lcores,
                                   plan->telemetry ? "--telemetry" : "--no-telemetry",
                                   "--file-prefix=shfi", "--log-level=error"},
                                  6,
                                  0};
    int plain = arguments.count;
    pthread_t thread;

    snprintf(lcores, sizeof lcores, "0@%d", sched_getcpu());
    for (size_t i = 0; i < plan->count; i++) {
        if (!device_is_virtual(plan->port[i].device)) {
            arguments.words[arguments.count++] = "--allow";
            arguments.words[arguments.count++] = plan->port[i].device;
        }
    }
    if (arguments.count > plain) {
        arguments.words[arguments.count++] = "--in-memory";
    } else {
        static const char *const virtual[] = {"--no-pci", "--no-shconf", "--no-huge", "-m", "256"};

        for (size_t i = 0; i < RTE_DIM(virtual); i++)
            arguments.words[arguments.count++] = virtual[i];
    }

    int error = thread_start(&thread, initialise, &arguments);

    if (error)
        return error;
    pthread_join(thread, NULL);
    return arguments.error ? fail(arguments.error, "DPDK did not start: %s", eal_complaint()) : 0;
}

int eal_start(const struct ports_plan *plan)
{
    static int earlier_error;
    int error = 0;

    pthread_mutex_lock(&start_lock);
    if (earlier_error)
        error = fail(-earlier_error, "DPDK did not start, and can be tried only once in a process");
    else if (rte_lcore_count() == 0)
        error = earlier_error = start(plan);
    pthread_mutex_unlock(&start_lock);
    return error;
}

struct errand {
    void (*_Atomic work)(void *); /* stored last, to hand over all that came before */
    void *argument;
    sem_t done;
};

static void run_errand(void *argument)
{
    struct errand *errand = argument;
    void (*work)(void *) = errand->work;

    work(errand->argument);
    sem_post(&errand->done);
}

void eal_between_interrupts(void (*work)(void *), void *argument)
{
    struct errand errand = {.argument = argument};

    sem_init(&errand.done, 0, 0);
    errand.work = work;
    if (rte_thread_is_intr() || rte_eal_alarm_set(1, run_errand, &errand))
        run_errand(&errand);
    TEMP_FAILURE_RETRY(sem_wait(&errand.done));
}
