/* shfi regs: shows windows' reports as the HFI's registers. */
#include <err.h>

#include "../command.h"
#include "../fabric_options.h"
#include "../options.h"
#include "json.h"
#include "registers.h"
#include "survey.h"

enum {
    OPTION_JSON = 256,
    OPTION_PEER,
};

struct regs_query {
    struct fabric_names names;
    int window; /* -1 for the aggregate registers */
    uint64_t peer;
    bool json;

    unsigned answered;
    unsigned failed;
    uint64_t sums[64]; /* one for each aggregate register */
};

static uint64_t parse_peer(struct argp_state *state, char *text)
{
    char *window = text;
    const char *isr = strsep(&window, ":");

    if (!window)
        argp_error(state, "--peer must be ISR:WINDOW, not '%s'", text);
    return address_of(whole_option(state, "the peer's ISR", isr, 0, address_isr(UINT64_MAX)),
                      whole_option(state, "the peer's window", window, 0, WINDOWS_PER_ISR - 1));
}

static error_t parse_regs_option(int key, char *text, struct argp_state *state)
{
    struct regs_query *query = state->input;

    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &query->names;
    else if (key == OPTION_JSON)
        query->json = true;
    else if (key == OPTION_PEER)
        query->peer = parse_peer(state, text);
    else if (key == ARGP_KEY_ARG && query->window < 0)
        query->window = whole_option(state, "WINDOW", text, 0, WINDOWS_PER_ISR - 1);
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

/* A NULL window stands for the whole host. */
static void print_register(const struct regs_query *query, const char *window,
                           const struct hfi_register *reg, uint64_t value, const char *absence)
{
    if (query->json) {
        json_t *line = json_pack("{ss? ss si so ss*}", "window", window, "name", reg->name,
                                 "offset", reg->offset, "value",
                                 absence ? json_null() : json_integer(value), "why", absence);

        print_json_line(line);
        json_decref(line);
    } else if (absence) {
        printf("  0x%04X  %-20s  %12s  %s\n", reg->offset, reg->name, "-", absence);
    } else {
        printf("  0x%04X  %-20s  %12" PRIu64 "\n", reg->offset, reg->name, value);
    }
}

static void print_window(const struct regs_query *query, const char *window,
                         const struct window_report *report)
{
    if (!query->json && report->peer == INQUIRY_ANY_PEER)
        printf("Window %s\n", window);
    else if (!query->json)
        printf("Window %s, with its FIFOs to and from %u:%u\n", window, address_isr(report->peer),
               address_window(report->peer));
    for (const struct hfi_register *reg = window_registers; reg->name; reg++) {
        uint64_t value = 0;
        const char *absence = register_read(reg, report, &value);

        print_register(query, window, reg, value, absence);
    }
}

static void add_window_report(void *context, unsigned isr, unsigned number, int error,
                              const struct window_report *report)
{
    struct regs_query *query = context;
    char window[32];

    snprintf(window, sizeof window, "%u:%u", isr, number);
    if (error) {
        warnx("window %s %s", window, window_failure(error));
        query->failed++;
        return;
    }
    query->answered++;
    if (query->window >= 0)
        print_window(query, window, report);
    for (int i = 0; aggregate_registers[i].name; i++) {
        uint64_t value = 0;

        register_read(&aggregate_registers[i], report, &value);
        query->sums[i] += value;
    }
}

static void print_aggregates(const struct regs_query *query)
{
    static const struct window_report nothing;

    if (!query->json)
        printf("This host, summed over its %u open windows\n", query->answered);
    for (int i = 0; aggregate_registers[i].name; i++) {
        const struct hfi_register *reg = &aggregate_registers[i];
        uint64_t value = 0;
        const char *absence = register_read(reg, &nothing, &value);

        print_register(query, NULL, reg, reg->source == FROM_WINDOW_LIMIT ? value : query->sums[i],
                       absence);
    }
}

int command_regs(int argc, char **argv)
{
    static const struct argp_option options[] = {
        {"peer", OPTION_PEER, "ISR:WINDOW", 0, "Whose FIFOs to show (default: the oldest peer)", 0},
        {"json", OPTION_JSON, NULL, 0, "Print one JSON object for each register", 0},
        {0},
    };
    static const struct argp argp = {
        .options = options,
        .parser = parse_regs_option,
        .args_doc = "[WINDOW]",
        .children = fabric_argp_children,
        .doc = "Show the HFI's registers with their live values: those of one window, or else the "
               "host's aggregate ones. shfi stat lists the windows.\v"
               "Examples:\n  shfi regs\n  shfi regs 511 --peer 2:511",
    };
    struct regs_query query = {.window = -1, .peer = INQUIRY_ANY_PEER};
    struct survey survey;

    if (argp_parse(&argp, argc, argv, 0, NULL, &query))
        return EXIT_FAILURE;
    survey_open(&survey, query.names);
    survey_windows(&survey, query.window, query.peer, add_window_report, &query);
    free(survey.entries);
    if (query.window < 0)
        print_aggregates(&query);
    else if (!query.answered && !query.failed)
        errx(EXIT_FAILURE, "window %d is not open: shfi stat lists those that are", query.window);
    return query.failed || fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
