/* shfi doctor */
#include <argp.h>
#include <err.h>

#include "../command.h"
#include "../fabric_options.h"
#include "doctor.h"

enum {
    OPTION_JSON = 256,
    OPTION_SETTINGS,
};

struct request {
    struct fabric_names names;
    bool json;
    bool lists_settings;
};

static error_t parse(int key, char *text, struct argp_state *state)
{
    struct request *request = state->input;

    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &request->names;
    else if (key == OPTION_JSON)
        request->json = true;
    else if (key == OPTION_SETTINGS)
        request->lists_settings = true;
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static void examine(struct visit *visit, struct fabric_names names)
{
    check_machine(visit);
    check_variables(visit);
    check_file(visit, names);
    check_folder(visit, names);
    if (visit->config) {
        check_key(visit);
        check_lcores(visit);
        check_ports(visit);
        return;
    }
    check_hugepages(visit, false, -1);
    check_locked_memory(visit, 0);
    if (!fabric_config_path(names))
        check_launched_network(visit);
}

int command_doctor(int argc, char **argv)
{
    static const struct argp_option options[] = {
        {"json", OPTION_JSON, NULL, 0, "Print one JSON object for each finding", 0},
        {"settings", OPTION_SETTINGS, NULL, 0, "Only list the SHFI_ variables and what they mean",
         0},
        {0},
    };
    static const struct argp argp = {
        .options = options,
        .parser = parse,
        .children = fabric_argp_children,
        .doc = "Check this host's CPUs, memory, rights, fabric file and ports, and give the fix "
               "for each thing that is wrong. It changes nothing and sends no traffic.\v"
               "Run it as the user who will run the hub or the program. The exit status is 1 if "
               "something would stop SoftHFI from working; advice does not count.\n\n"
               "Example:\n  shfi doctor --config /etc/shfi/fabric.ini --dir /run/shfi",
    };
    struct request request = {0};

    if (argp_parse(&argp, argc, argv, 0, NULL, &request))
        return EXIT_FAILURE;
    struct visit visit = {.report.json = request.json};

    if (request.lists_settings) {
        list_settings(request.json);
    } else {
        examine(&visit, request.names);
        report_end(&visit.report);
    }
    config_free(visit.config);
    if (fflush(stdout) || ferror(stdout))
        err(EXIT_FAILURE, "cannot write to standard output");
    return visit.report.counts[PROBLEM] ? EXIT_FAILURE : EXIT_SUCCESS;
}
