/* shfi doctor: its options, and the order of its checks. */
#include <argp.h>
#include <err.h>

#include "../command.h"
#include "../fabric_options.h"
#include "doctor.h"

enum {
    OPTION_JSON = 256,
    OPTION_SETTINGS,
};

struct doctor_options {
    struct fabric_names names;
    bool json;
    bool lists_settings;
};

static error_t parse_doctor_option(int key, char *text, struct argp_state *state)
{
    struct doctor_options *request = state->input;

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

static void run_checks(struct doctor *doctor, struct fabric_names names)
{
    check_machine(doctor);
    check_variables(doctor);
    check_file(doctor, names);
    check_folder(doctor, names);
    if (doctor->config) {
        check_key(doctor);
        check_lcores(doctor);
        check_ports(doctor);
        return;
    }
    check_hugepages(doctor, false, -1);
    check_locked_memory(doctor, 0);
    if (!fabric_config_path(names))
        check_launched_network(doctor);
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
        .parser = parse_doctor_option,
        .children = fabric_argp_children,
        .doc = "Check this host's CPUs, memory, rights, fabric file and ports, and give the fix "
               "for each thing that is wrong. It changes nothing and sends no traffic.\v"
               "Run it as the user who will run the hub or the program. The exit status is 1 if "
               "something would stop SoftHFI from working; advice does not count.\n\n"
               "Example:\n  shfi doctor --config /etc/shfi/fabric.ini --dir /run/shfi",
    };
    struct doctor_options request = {0};

    if (argp_parse(&argp, argc, argv, 0, NULL, &request))
        return EXIT_FAILURE;
    struct doctor doctor = {.report.json = request.json};

    if (request.lists_settings) {
        list_settings(request.json);
    } else {
        run_checks(&doctor, request.names);
        report_end(&doctor.report);
    }
    config_free(doctor.config);
    if (fflush(stdout) || ferror(stdout))
        err(EXIT_FAILURE, "cannot write to standard output");
    return doctor.report.counts[PROBLEM] ? EXIT_FAILURE : EXIT_SUCCESS;
}
