/* shfi run: starts the ranks of a program on this host. */
#include <err.h>
#include <errno.h>
#include <unistd.h>

#include "command.h"
#include "launch/launch.h"
#include "options.h"

static int exec_rank(void *context, int rank)
{
    char **argv = context;

    execvp(argv[0], argv);
    int status = errno == ENOENT ? 127 : 126;

    warn("cannot run %s", argv[0]);
    return status;
}

static error_t parse_run_option(int key, char *text, struct argp_state *state)
{
    struct launch *job = state->input;

    switch (key) {
    case 'n':
        job->ranks = whole_option(state, "the number of ranks", text, 1, LAUNCH_MAX_RANKS);
        return 0;
    case 'b':
        job->bind = true;
        return 0;
    case ARGP_KEY_ARG:
        job->context = &state->argv[state->next - 1];
        state->next = state->argc;
        return 0;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "name a program to run");
        return EINVAL;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

int command_run(int argc, char **argv)
{
    static const struct argp_option options[] = {
        {"ranks", 'n', "N", 0, "How many to start (default: 1)", 0},
        {"bind", 'b', NULL, 0, "Pin each rank to one CPU, taking the allowed ones in turn", 0},
        {0},
    };
    static const struct argp argp = {
        .options = options,
        .parser = parse_run_option,
        .args_doc = "PROGRAM [ARGUMENT...]",
        .doc = "Start the ranks of a job on this host. If one fails, or this command is killed, "
               "all end. "
               "Rank 0 gets the standard input.\vExample:\n  shfi run -n 4 ./histogram",
    };
    struct launch job = {.ranks = 1, .body = exec_rank};

    return argp_parse(&argp, argc, argv, ARGP_IN_ORDER, NULL, &job) ? 1 : launch(&job);
}
