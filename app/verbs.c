/*
 * shfi verbs: runs a program with the verbs library preloaded, and its options in the environment.
 */
#include <err.h>
#include <pcap/pcap.h>
#include <stdlib.h>

#include "command.h"
#include "core/base/settings.h"
#include "options.h"
#include "wrapper.h"

#define LIBRARY "libshfi-verbs.so"

enum {
    OPTION_PRINT = 256,
    OPTION_LOSS,
    OPTION_SEED,
    OPTION_PCAP,
    OPTION_OFFLOAD,
    OPTION_SHOW_NAME,
};

struct verbs_options {
    struct wrapper wrapper;
    const char *loss;
    const char *seed;
    const char *pcap;
    bool offloads;
    bool shows_name;
    char **program;
};

static error_t parse_verbs_option(int key, char *text, struct argp_state *state)
{
    struct verbs_options *settings = state->input;

    if (key == OPTION_PRINT)
        settings->wrapper.print = true;
    else if (key == OPTION_LOSS)
        real_option(state, "--loss", settings->loss = text, 0, 1);
    else if (key == OPTION_SEED)
        whole_option(state, "--seed", settings->seed = text, 0, UINT32_MAX);
    else if (key == OPTION_PCAP)
        settings->pcap = text;
    else if (key == OPTION_OFFLOAD)
        settings->offloads = true;
    else if (key == OPTION_SHOW_NAME)
        settings->shows_name = true;
    else if (key == ARGP_KEY_ARGS)
        settings->program = state->argv + state->next;
    else if (key == ARGP_KEY_NO_ARGS)
        argp_error(state, "name a program");
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

/*
 * Creates the capture file, and passes on its absolute path. Each of the program's processes
 * appends to the file, whatever its working directory is by then.
 */
static void begin_capture(const struct wrapper *wrapper, const char *name)
{
    FILE *file = fopen(name, "wbe");
    char *path = file ? realpath(name, NULL) : NULL;
    pcap_t *source = pcap_open_dead(DLT_EN10MB, UINT16_MAX);
    // NOLINTNEXTLINE(clang-analyzer-unix.Stream): pcap_dump_close() closes the file
    pcap_dumper_t *dumper = path && source ? pcap_dump_fopen(source, file) : NULL;

    if (source)
        pcap_close(source);
    if (!dumper || pcap_dump_flush(dumper))
        err(EXIT_FAILURE, "cannot write %s", name);
    wrapper_set(wrapper, setting_name(SETTING_PCAP), path);
    pcap_dump_close(dumper);
    free(path);
}

int command_verbs(int argc, char **argv)
{
    static const struct argp_option options[] = {
        {"loss", OPTION_LOSS, "P", 0, "Lose that share of the packets that it sends", 0},
        {"seed", OPTION_SEED, "N", 0, "Which are lost (default: 1)", 0},
        {"pcap", OPTION_PCAP, "FILE", 0, "Record the packets that it sends and receives", 0},
        {"offload", OPTION_OFFLOAD, NULL, 0,
         "Send to other hosts with UDP segmentation offload (GSO)", 0},
        {"show-name", OPTION_SHOW_NAME, NULL, 0,
         "Let shfi dm on other hosts see its name and process id", 0},
        {"print", OPTION_PRINT, NULL, 0, "Show the command instead of running it", 0},
        {0},
    };
    static const struct argp argp = {
        .options = options,
        .parser = parse_verbs_option,
        .args_doc = "PROGRAM [ARGUMENT...]",
        .doc = "Run a libibverbs or librdmacm program on the RoCEv2 device shfi0, which needs no "
               "card, module or root.\v"
               "Example:\n  shfi verbs rping -s -C 9 & sleep 1\n  shfi verbs --loss 0.1 rping -c "
               "-a 127.0.0.1 -C 9 -v",
    };
    struct verbs_options settings = {0};
    const struct wrapper *wrapper = &settings.wrapper;

    if (argp_parse(&argp, argc, argv, ARGP_IN_ORDER, NULL, &settings))
        return EXIT_FAILURE;
    if (settings.pcap && wrapper->print)
        errx(EXIT_FAILURE, "--pcap has to begin its file, so it cannot go with --print");
    char *folder = wrapper_library_folder("shfi", LIBRARY, "../lib/verbs");

    if (settings.pcap)
        begin_capture(wrapper, settings.pcap);
    if (settings.loss)
        wrapper_set(wrapper, setting_name(SETTING_LOSS), settings.loss);
    if (settings.seed)
        wrapper_set(wrapper, setting_name(SETTING_SEED), settings.seed);
    if (settings.offloads)
        wrapper_set(wrapper, setting_name(SETTING_OFFLOAD), "1");
    if (settings.shows_name)
        wrapper_set(wrapper, setting_name(SETTING_SHOW_NAME), "1");
    wrapper_preload(wrapper, folder, LIBRARY);
    wrapper_prepend(wrapper, "ASAN_OPTIONS", "verify_asan_link_order=0");
    free(folder);
    return wrapper_execute(wrapper, settings.program, NULL);
}
