/* The shfi command: finds the subcommand and runs it. */
#include <argp.h>
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "command.h"
#include "core/base/error.h"
#include "core/base/settings.h"

const char *argp_program_version = "shfi " SHFI_VERSION;

static const struct subcommand {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *help;
} commands[] = {
    {"demo", command_demo, "Show what SoftHFI does, and how fast, in a few seconds"},
    {"run", command_run, "Start the ranks of a program on this host"},
    {"bench", command_bench, "Time one kind of work"},
    {"hub", command_hub, "Join this host to others, for all the programs on it"},
    {"doctor", command_doctor, "Check this host and its fabric file, and say what to fix"},
    {"stat", command_stat, "Show this host's hubs, links and windows, and what is wrong"},
    {"ping", command_ping, "Test the link to another host"},
    {"regs", command_regs, "Show the HFI's registers, with their live values"},
    {"capture", command_capture, "Write a hub's frames to a pcapng file"},
    {"testpmd", command_testpmd, "Run DPDK's own testpmd with the net_shfi driver loaded"},
    {"mpirun", command_mpirun, "Run an unmodified MPI program on SoftHFI"},
    {"verbs", command_verbs, "Run a libibverbs program on a RoCEv2 device in software"},
    {"dm", command_dm, "List the RDMA services that listen on a host"},
    {"fault", command_fault, "Take a verbs device's port down, or break a queue pair"},
    {"decode", command_decode, "Print the packets in a capture, or in hex"},
};

enum {
    COMMANDS = sizeof commands / sizeof commands[0]
};

/*
 * The library prints nothing, so the shfi command warns of mistakes in SHFI_ variables. It does not
 * for `shfi doctor`, which reports them as findings, or in a rank of `shfi run`, which would only
 * repeat the launcher's warnings.
 */
static void warn_of_bad_settings(const struct subcommand *command)
{
    if (command->run == command_doctor || setting_text(SETTING_LAUNCHER))
        return;
    for (char **entry = environ; *entry; entry++) {
        if (setting_check_entry(*entry))
            warnx("%s", last_failure());
    }
}

static error_t parse_subcommand(int key, char *word, struct argp_state *state)
{
    static char name[32];

    if (key == ARGP_KEY_NO_ARGS)
        argp_state_help(state, stderr, ARGP_HELP_STD_HELP | ARGP_HELP_EXIT_ERR);
    if (key != ARGP_KEY_ARG)
        return ARGP_ERR_UNKNOWN;
    for (int i = 0; i < COMMANDS; i++) {
        if (strcmp(word, commands[i].name) != 0)
            continue;
        char **rest = &state->argv[state->next - 1];

        snprintf(name, sizeof name, "shfi %s", word);
        rest[0] = program_invocation_name = program_invocation_short_name = name;
        warn_of_bad_settings(&commands[i]);
        exit(commands[i].run(state->argc - state->next + 1, rest));
    }
    argp_error(state, "there is no command '%s'", word);
    return EINVAL;
}

int main(int argc, char **argv)
{
    struct argp_option options[COMMANDS + 2] = {{.doc = "Commands:", .group = 1}};
    const struct argp argp = {
        .options = options,
        .parser = parse_subcommand,
        .args_doc = "COMMAND [ARGUMENT...]",
        .doc = "SoftHFI: IBM's Host Fabric Interface as a userspace packet engine.\v"
               "Each command has its own --help.",
    };

    for (int i = 0; i < COMMANDS; i++)
        options[i + 1] = (struct argp_option){.name = commands[i].name,
                                              .flags = OPTION_DOC | OPTION_NO_USAGE,
                                              .doc = commands[i].help};
    return argp_parse(&argp, argc, argv, ARGP_IN_ORDER, NULL, NULL) ? EXIT_FAILURE : EXIT_SUCCESS;
}
