/*
 * The process that calls launch() forks a supervisor, which forks the ranks. The supervisor is a
 * process of its own so that, even if the caller is killed, something is left to end the ranks and
 * whatever they have started.
 *
 * The supervisor also serves exchanges, which are all-gathers of one word: each rank sends a word
 * on its socket, and once all have, each gets every word.
 */
#include "launch/launch.h"

#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/machine.h"
#include "core/base/settings.h"
#include "hfi/job/launcher.h"

#define GRACE SECOND /* between SIGTERM and SIGKILL */

struct supervisor {
    const struct launch *launch;
    sigset_t callers_mask;
    uint32_t job;
    int running;
    int waiting; /* ranks that have sent their word in the current exchange */
    pid_t pids[LAUNCH_MAX_RANKS];
    uint64_t words[LAUNCH_MAX_RANKS];
    struct pollfd waits[LAUNCH_MAX_RANKS + 1]; /* each rank's socket, then the signals */
};

static int shell_status(int status)
{
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static void follow_parent(pid_t parent, int signal)
{
    prctl(PR_SET_PDEATHSIG, signal);
    if (getppid() != parent)
        _exit(EXIT_FAILURE);
}

/* A rank. */

static void set_number(enum setting setting, unsigned value)
{
    char text[16];

    snprintf(text, sizeof text, "%u", value);
    setenv(setting_name(setting), text, 1);
}

static void bind_to_cpu(int rank)
{
    cpu_set_t cpus;

    if (sched_getaffinity(0, sizeof cpus, &cpus))
        return;
    int cpu = -1;

    for (int skip = rank % CPU_COUNT(&cpus); skip >= 0;)
        skip -= CPU_ISSET(++cpu, &cpus) != 0;
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
}

[[noreturn]] static void run_rank(const struct supervisor *supervisor, int rank, int socket)
{
    const struct launch *launch = supervisor->launch;

    for (int other = 0; other <= rank; other++)
        close(supervisor->waits[other].fd);
    close(supervisor->waits[launch->ranks].fd);
    sigprocmask(SIG_SETMASK, &supervisor->callers_mask, NULL);
    set_number(SETTING_RANK, rank);
    set_number(SETTING_RANKS, launch->ranks);
    set_number(SETTING_JOB, supervisor->job);
    set_number(SETTING_LAUNCHER, socket);
    if (launch->bind)
        bind_to_cpu(rank);
    if (rank > 0 && !freopen("/dev/null", "r", stdin))
        err(EXIT_FAILURE, "/dev/null");
    exit(launch->body(launch->context, rank));
}

/* The supervisor. */

static bool start_rank(struct supervisor *supervisor, int rank)
{
    pid_t self = getpid();
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair))
        return false;
    supervisor->waits[rank] = (struct pollfd){pair[0], POLLIN, 0};
    supervisor->pids[rank] = fork();
    if (supervisor->pids[rank] == 0) {
        follow_parent(self, SIGKILL);
        run_rank(supervisor, rank, pair[1]);
    }
    close(pair[1]);
    supervisor->running++;
    return supervisor->pids[rank] > 0;
}

/* Closes every rank's socket. Once a rank has ended, no exchange can finish. */
static void end_exchanges(struct supervisor *supervisor)
{
    for (int rank = 0; rank < supervisor->launch->ranks; rank++) {
        if (supervisor->waits[rank].fd >= 0)
            close(supervisor->waits[rank].fd);
        supervisor->waits[rank] = (struct pollfd){.fd = -1};
    }
}

static void receive_rank_word(struct supervisor *supervisor, int rank)
{
    int ranks = supervisor->launch->ranks;

    if (recv(supervisor->waits[rank].fd, &supervisor->words[rank], sizeof(uint64_t), 0) !=
        sizeof(uint64_t)) {
        end_exchanges(supervisor);
    } else if (++supervisor->waiting == ranks) {
        supervisor->waiting = 0;
        bool all_sent = true;

        for (int each = 0; each < ranks; each++)
            all_sent &= send(supervisor->waits[each].fd, supervisor->words,
                             ranks * sizeof(uint64_t), MSG_NOSIGNAL | MSG_DONTWAIT) >= 0;
        if (!all_sent)
            end_exchanges(supervisor);
    }
}

/* Returns the status of a rank that failed, or 0. */
static int reap_ranks(struct supervisor *supervisor)
{
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        int rank = 0;

        while (rank < supervisor->launch->ranks && supervisor->pids[rank] != pid)
            rank++;
        if (rank == supervisor->launch->ranks)
            continue;
        supervisor->pids[rank] = 0;
        supervisor->running--;
        end_exchanges(supervisor);
        if (WIFSIGNALED(status))
            warnx("rank %d was killed by signal %d (%s)", rank, WTERMSIG(status),
                  strsignal(WTERMSIG(status)));
        else if (status)
            warnx("rank %d exited with status %d", rank, WEXITSTATUS(status));
        if (status)
            return shell_status(status);
    }
    return 0;
}

static pid_t parent_of(const char *process)
{
    char text[512];

    snprintf(text, sizeof text, "/proc/%s/stat", process);
    FILE *file = fopen(text, "re");

    if (!file)
        return 0;
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    const char *name_end = strrchr(text, ')'); /* "PID (NAME) STATE PARENT ..." */

    return name_end ? (pid_t)strtol(name_end + 4, NULL, 10) : 0;
}

static void signal_children(int signal)
{
    DIR *processes = opendir("/proc");

    for (struct dirent *entry; processes && (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

        if (pid > 0 && parent_of(entry->d_name) == getpid())
            kill(pid, signal);
    }
    if (processes)
        closedir(processes);
}

/*
 * Ends the ranks and all their descendants. The supervisor is a subreaper, so as each process ends,
 * its children become the supervisor's, and are ended in turn.
 */
static void end_descendants(void)
{
    uint64_t deadline = now_ns() + GRACE;

    signal_children(SIGTERM);
    for (pid_t reaped; (reaped = waitpid(-1, NULL, WNOHANG)) >= 0;) {
        if (reaped)
            continue;
        if (now_ns() > deadline)
            signal_children(SIGKILL);
        poll(NULL, 0, 5);
    }
}

static int watch_ranks(struct supervisor *supervisor)
{
    int ranks = supervisor->launch->ranks;
    struct signalfd_siginfo signal;
    int status = 0;

    while (supervisor->running && !status) {
        poll(supervisor->waits, ranks + 1, -1);
        if (supervisor->waits[ranks].revents &&
            read(supervisor->waits[ranks].fd, &signal, sizeof signal) > 0)
            status =
                signal.ssi_signo == SIGCHLD ? reap_ranks(supervisor) : 128 + (int)signal.ssi_signo;
        for (int rank = 0; rank < ranks; rank++) {
            if (supervisor->waits[rank].revents)
                receive_rank_word(supervisor, rank);
        }
    }
    return status;
}

static int supervise(struct supervisor *supervisor, const sigset_t *signals)
{
    const struct launch *launch = supervisor->launch;
    int status = launch->before && !launch->before(launch->context) ? EXIT_FAILURE : 0;

    prctl(PR_SET_CHILD_SUBREAPER, 1);
    supervisor->waits[launch->ranks] =
        (struct pollfd){signalfd(-1, signals, SFD_CLOEXEC), POLLIN, 0};
    if (supervisor->waits[launch->ranks].fd < 0) {
        warn("cannot watch for signals");
        status = EXIT_FAILURE;
    }
    for (int rank = 0; rank < launch->ranks; rank++)
        supervisor->waits[rank].fd = -1;
    for (int rank = 0; rank < launch->ranks && !status; rank++) {
        if (!start_rank(supervisor, rank)) {
            warn("cannot start rank %d", rank);
            status = EXIT_FAILURE;
        }
    }
    if (!status)
        status = watch_ranks(supervisor);
    end_exchanges(supervisor); /* this also frees descriptors, which reading /proc needs */
    if (status)
        end_descendants();
    if (launch->after)
        launch->after(launch->context);
    return status;
}

/* The caller. */

/* A blocked signal is queued even if it is ignored, as under nohup, so it is left unblocked. */
static void add_unless_ignored(sigset_t *signals, int signal)
{
    struct sigaction action;

    if (sigaction(signal, NULL, &action) == 0 && action.sa_handler != SIG_IGN)
        sigaddset(signals, signal);
}

int launch(const struct launch *launch)
{
    struct supervisor supervisor = {.launch = launch, .job = launcher_new_job()};
    pid_t self = getpid();
    sigset_t signals;
    int status = 0;

    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGTERM);
    add_unless_ignored(&signals, SIGHUP);
    add_unless_ignored(&signals, SIGINT);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, &supervisor.callers_mask);
    fflush(NULL);
    pid_t child = fork();

    if (child < 0)
        err(EXIT_FAILURE, "cannot start the ranks");
    if (child == 0) {
        follow_parent(self, SIGTERM);
        _exit(supervise(&supervisor, &signals));
    }
    while (waitpid(child, &status, WNOHANG) == 0) {
        int caught = sigwaitinfo(&signals, NULL);

        if (caught > 0 && caught != SIGCHLD)
            kill(child, caught);
    }
    sigprocmask(SIG_SETMASK, &supervisor.callers_mask, NULL);
    return shell_status(status);
}
