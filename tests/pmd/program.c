#include "pmd/program.h"

#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PROGRAMS_MAX = 16,
    PAUSE_US = 2000,
    TAIL_BYTES = 3000
};

struct program {
    const char *command;
    pid_t group; /* 0 once it has ended */
    int input;
    int log;
    char *output;
    size_t length;
    size_t awaited; /* how much of the output program_await() has returned */
};

static struct program programs[PROGRAMS_MAX];
static int started;

const char *text(const char *format, ...)
{
    static char **texts;
    static size_t count;
    va_list arguments;

    texts = reallocarray(texts, count + 1, sizeof *texts);
    cr_assert_not_null(texts);
    va_start(arguments, format);
    cr_assert_geq(vasprintf(&texts[count], format, arguments), 0);
    va_end(arguments);
    return texts[count++];
}

bool may_wait(time_t start)
{
    usleep(PAUSE_US);
    return time(NULL) - start < TIMEOUT_SECONDS;
}

uint64_t number_after(const char *output, const char *label)
{
    assert_contains(output, label);
    return strtoull(strstr(output, label) + strlen(label), NULL, 10);
}

const char *program_output(struct program *program)
{
    struct stat log;

    cr_assert_eq(fstat(program->log, &log), 0);
    ssize_t fresh = log.st_size - program->length;

    char *grown = realloc(program->output, log.st_size + 1);

    cr_assert_not_null(grown);
    program->output = grown;
    cr_assert_eq(pread(program->log, program->output + program->length, fresh, program->length),
                 fresh);
    program->length = log.st_size;
    program->output[program->length] = '\0';
    return program->output;
}

static const char *output_tail(struct program *program)
{
    const char *output = program_output(program);

    return text("%s\n%s", program->command,
                output + (program->length > TAIL_BYTES ? program->length - TAIL_BYTES : 0));
}

static bool is_running(const struct program *program)
{
    siginfo_t end = {0};

    return waitid(P_PID, program->group, &end, WEXITED | WNOHANG | WNOWAIT) == 0 && !end.si_pid;
}

const char *program_await(struct program *program, const char *wanted)
{
    for (time_t start = time(NULL);;) {
        bool running = is_running(program); /* before the output, which may come as it ends */
        const char *fresh = program_output(program) + program->awaited;
        const char *found = strstr(fresh, wanted);

        if (found) {
            program->awaited += found - fresh + strlen(wanted);
            return text("%.*s", (int)(found - fresh), fresh);
        }
        if (!running || !may_wait(start))
            cr_assert_fail("'%s' never came from %s", wanted, output_tail(program));
    }
}

struct program *program_start(const char *command, const char *ready_text)
{
    int ends[2]; /* not a pipe, which would kill a test that types at a dead program */

    cr_assert_lt(started, PROGRAMS_MAX);
    cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    struct program *program = &programs[started++];

    program->command = command;
    program->input = ends[0];
    program->log = memfd_create("log", MFD_CLOEXEC);
    cr_assert_eq(fcntl(program->log, F_SETFL, O_APPEND), 0);
    program->group = sh_start(text("exec %s", command), ends[1], program->log, program->log);
    close(ends[1]);
    program_await(program, ready_text);
    return program;
}

void program_type(struct program *program, const char *lines)
{
    const char *typed = text("%s\n", lines);

    if (send(program->input, typed, strlen(typed), MSG_NOSIGNAL) < 0)
        cr_assert_fail("it has ended: %s", output_tail(program));
}

static int reap_program(struct program *program)
{
    pid_t group = program->group;

    program->group = 0;
    close(program->input);
    return sh_wait(group);
}

void program_end(struct program *program, int signal)
{
    kill(program->group, signal); /* the group's leader passes it on */
    int status = reap_program(program);

    cr_assert_eq(status, 0, "status %d from %s", status, output_tail(program));
}

void program_kill(struct program *program)
{
    kill(-program->group, SIGKILL);
    reap_program(program);
}

void programs_leave(void)
{
    while (started-- > 0) {
        if (programs[started].group) {
            kill(programs[started].group, SIGTERM);
            reap_program(&programs[started]);
        }
    }
    scratch_leave();
}

const char *namespaces_open(const char *maker)
{
    struct program *holder =
        program_start(text("%s sh -c 'echo holder $$ waits; exec cat'", maker), " waits");
    pid_t pid = number_after(program_output(holder), "holder ");
    struct stat ours, theirs;

    /* nsenter refuses a user namespace that it is already in. */
    cr_assert(!stat("/proc/self/ns/user", &ours) && !stat(text("/proc/%d/ns/user", pid), &theirs));
    return text("nsenter --target %d --mount --wd %s", pid,
                ours.st_ino == theirs.st_ino ? "" : "--user --preserve-credentials");
}
