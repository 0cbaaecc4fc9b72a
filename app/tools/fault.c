/* shfi fault: sends a command that injects a fault to the verbs devices on this host. */
#include <err.h>

#include "../command.h"
#include "../fabric_options.h"
#include "../options.h"
#include "core/base/error.h"
#include "core/wire/roce.h"
#include "survey.h"
#include "verbs/roce/fpga.h"
#include "verbs/roce/opcodes.h"

struct fault_options {
    struct fabric_names names;
    struct command command;
    int window; /* or -1 for all */
};

static error_t parse_fault_option(int key, char *text, struct argp_state *state)
{
    struct fault_options *settings = state->input;
    struct command *command = &settings->command;

    if (key == ARGP_KEY_INIT) {
        state->child_inputs[0] = &settings->names;
    } else if (key == ARGP_KEY_ARG && state->arg_num == 0) {
        command->opcode = !strcmp(text, "port-down")  ? ROCE_CLOSE_PORT
                          : !strcmp(text, "port-up")  ? ROCE_INIT_PORT
                          : !strcmp(text, "qp-error") ? ROCE_FPGA_MODIFY_QP
                                                      : 0;
    } else if (key == ARGP_KEY_ARG && state->arg_num == 1 &&
               command->opcode == ROCE_FPGA_MODIFY_QP) {
        const uint32_t qpn = whole_option(state, "QPN", text, 0, ROCE_24_BITS);

        settings->window = qpn >> ROCE_QPN_SHIFT;
        command->in.bytes = FPGA_BOX_BYTES;
        set_fpga_opcode(command->in.box, command->opcode);
        set_fpga_qpn(command->in.box, qpn);
        set_fpga_selects_state(command->in.box, true);
        set_fpga_state(command->in.box, FPGA_ERROR);
    } else if (key == ARGP_KEY_ARG && state->arg_num == 1) {
        settings->window = whole_option(state, "WINDOW", text, 0, WINDOWS_PER_ISR - 1);
    } else if (key == ARGP_KEY_END &&
               (!command->opcode ||
                (command->opcode == ROCE_FPGA_MODIFY_QP && settings->window < 0))) {
        argp_error(state, "name a fault: port-down, port-up, or qp-error with a QPN");
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

int command_fault(int argc, char **argv)
{
    static const struct argp argp = {
        .parser = parse_fault_option,
        .args_doc = "port-down [WINDOW]\nport-up [WINDOW]\nqp-error QPN",
        .children = fabric_argp_children,
        .doc = "Inject a fault into programs that run under shfi verbs. Each has a port of its "
               "own; with no window, all of this host's change. "
               "shfi stat lists windows and queue pairs.\v"
               "Example:\n  shfi fault port-down; sleep 0.1; shfi fault port-up",
    };
    struct fault_options settings = {.command.in_modifier = 1, .window = -1};
    struct survey survey;
    struct mailbox mailbox;
    unsigned found = 0, failed = 0;

    if (argp_parse(&argp, argc, argv, 0, NULL, &settings))
        return EXIT_FAILURE;
    survey_open(&survey, settings.names);
    for (int index = 0, window; (window = survey_next_device(&survey, &index, &mailbox)) >= 0;
         mailbox_close(&mailbox)) {
        if (settings.window >= 0 && window != settings.window)
            continue;
        found++;
        if (mailbox_call(&mailbox, &settings.command) && ++failed)
            warnx("window %d: %s", window, last_failure());
    }
    free(survey.entries);
    if (!found)
        warnx(settings.window < 0 ? "no program has a verbs device open in fabric '%s'"
                                  : "no program in fabric '%s' has that window or queue pair",
              survey.folder.fabric);
    return found && !failed ? EXIT_SUCCESS : EXIT_FAILURE;
}
