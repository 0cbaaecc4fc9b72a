/* The EAL that the library starts for a hub. Starting it must not disturb the program. */
#include <fenv.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "net/port/eal.h"
#include "support/windows.h"

SUITE(eal);

static const struct ports_plan no_ports;

/* Runs eal_start() with both standard streams in one file, and returns how much was written. */
static off_t start_capturing_output(int *error)
{
    const int file = memfd_create("overheard", 0), out = dup(STDOUT_FILENO),
              err = dup(STDERR_FILENO);

    cr_assert(file >= 0 && out >= 0 && err >= 0);
    dup2(file, STDOUT_FILENO);
    dup2(file, STDERR_FILENO);
    *error = eal_start(&no_ports);
    fflush(NULL);
    dup2(out, STDOUT_FILENO);
    dup2(err, STDERR_FILENO);
    return lseek(file, 0, SEEK_END);
}

Test(eal, a_failure_to_start_prints_nothing_and_its_cause_reaches_the_caller)
{
    need_no_sanitiser("the address space cannot be limited");
    const rlim_t used = strtoull(sh("cat /proc/%d/statm", getpid()).out, NULL, 10) * getpagesize();
    const rlim_t limit = used + (250 << 20); /* enough for the drivers, but not for the buffers */
    int error;

    cr_assert_eq(setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}), 0);
    cr_assert_eq(start_capturing_output(&error), 0);
    cr_assert_lt(error, 0);
    assert_contains(shfi_why(), "DPDK did not start: EAL: Cannot init memory (EAL: ");
    cr_assert_lt(eal_start(&no_ports), 0);
    assert_contains(shfi_why(), "only once");
}

static void ignore_signal(int number)
{
}

/* The process state that starting the EAL might change, as text, so that a failure shows it. */
static char *describe_process(void)
{
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    for (int number = 1; number <= SIGSYS; number++) {
        struct sigaction action;

        sigaction(number, NULL, &action);
        fprintf(out, "%p ", (void *)action.sa_handler);
    }
    fprintf(out, "\n%p %p %d %d %d %p %d %d\n", (void *)stdout, (void *)stderr, optind, opterr,
            optopt, (void *)optarg, fegetround(), fetestexcept(FE_ALL_EXCEPT));
    fputs(sh("grep -E '^(Name|Umask|Cpus_allowed|Mems_allowed|SigIgn):' /proc/%d/task/%d/status; "
             "env | sort | cksum",
             getpid(), gettid())
              .out,
          out);
    fclose(out);
    return text;
}

Test(eal, starting_it_leaves_the_programs_state_as_it_was)
{
    char *words[] = {(char *)"program", (char *)"-a", (char *)"1", (char *)"-b", NULL};
    int error;

    signal(SIGBUS, ignore_signal);
    fesetround(FE_UPWARD);
    optind = 0;
    cr_assert_eq(getopt(4, words, "a:b"), 'a');
    srandom(1);
    const long first_random = random();
    char *before = describe_process();

    srandom(1);
    cr_assert_eq(start_capturing_output(&error), 0);
    assert_ok(error);
    cr_assert_eq(random(), first_random);
    char *after = describe_process();

    cr_assert_str_eq(after, before, "%s became %s", before, after);
    cr_assert_eq(getopt(4, words, "a:b"), 'b');
    cr_assert_eq(getopt(4, words, "a:b"), -1);
    free(before);
    free(after);
}

static atomic_bool has_started;

static void *keep_writing(void *written)
{
    while (!has_started) {
        *(off_t *)written += fprintf(stderr, "%d", fileno(stderr) == STDERR_FILENO);
        usleep(500);
    }
    return NULL;
}

Test(eal, what_other_threads_write_to_stderr_meanwhile_is_kept)
{
    pthread_t writer;
    off_t written = 0;

    cr_assert_not_null(freopen("err", "w", stderr));
    cr_assert_eq(pthread_create(&writer, NULL, keep_writing, &written), 0);
    assert_ok(eal_start(&no_ports));
    has_started = true;
    pthread_join(writer, NULL);
    fflush(stderr);
    const char *text = sh("cat err").out;

    cr_assert(written > 0 && (off_t)strspn(text, "1") == written && !text[written], "%s", text);
}

Test(eal, a_forked_child_is_refused_the_eal_whose_memory_it_lacks)
{
    assert_ok(eal_start(&no_ports));
    pid_t child = fork();

    if (!child)
        _exit(eal_start(&no_ports) == -ENOTSUP && strstr(shfi_why(), "fork()") ? 0 : 1);
    cr_assert_eq(exit_status(child), 0);
}
