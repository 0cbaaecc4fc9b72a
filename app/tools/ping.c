/* shfi ping: asks this host's hub to probe the link to another host. */
#include <err.h>
#include <errno.h>

#include "../command.h"
#include "../fabric_options.h"
#include "../options.h"
#include "core/base/error.h"
#include "interrupt.h"
#include "survey.h"

struct ping_options {
    struct fabric_names names;
    const char *host;
    uint64_t count;
    double interval;
};

struct ping_stats {
    uint64_t sent;
    uint64_t answered;
    double min_us;
    double total_us;
    double max_us;
};

static error_t parse_ping_option(int key, char *text, struct argp_state *state)
{
    struct ping_options *settings = state->input;

    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &settings->names;
    else if (key == 'c')
        settings->count = whole_option(state, "--count", text, 0, UINT32_MAX);
    else if (key == 'i')
        settings->interval = real_option(state, "--interval", text, 0, 3600);
    else if (key == ARGP_KEY_ARG && !settings->host && *text)
        settings->host = text;
    else if (key == ARGP_KEY_NO_ARGS)
        argp_error(state, "name a host of the fabric, or give its ISR");
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

/* Opens a mailbox to the running hub. If there is none, it starts an embedded hub in `fabric`. */
static int open_hub_mailbox(struct fabric_names names, struct fabric_context *fabric,
                            struct mailbox *mailbox)
{
    struct survey survey;
    int index = 0;

    survey_open(&survey, names);
    int error = survey_next_hub(&survey, &index, mailbox);

    free(survey.entries);
    if (error != -ENOENT)
        return error;
    if (!fabric_config_path(names))
        return fail(ENOENT, "%s; or give the fabric file with --config", last_failure());
    error = fabric_context_open(fabric, names);
    return error ? error : mailbox_open(mailbox, &fabric->folder, fabric->slots.first);
}

/*
 * Prints likely causes of a ping that got no reply. A hub never replies to a handshake with a wrong
 * key, so only the host that received the handshake can count it.
 */
static void explain_silence(struct mailbox *mailbox, const char *host)
{
    struct command command = {.opcode = HUB_QUERY_ADAPTER};
    struct hub_report hub;
    struct port_report port;

    if (ask_for_report(mailbox, &command, &hub, sizeof hub))
        return;
    if (hub.counters.wrong_keys)
        printf("  this hub has refused %" PRIu64 " handshakes made with another key\n",
               hub.counters.wrong_keys);
    else
        printf("  if %s has another key, shfi stat there counts wrong_keys\n", host);
    if (hub.counters.frames_damaged)
        printf("  %" PRIu64 " frames came damaged, or from another version of SoftHFI\n",
               hub.counters.frames_damaged);
    for (unsigned i = 0; i < hub.ports; i++) {
        command = (struct command){.opcode = HUB_QUERY_PORT, .in_modifier = i};
        if (!ask_for_report(mailbox, &command, &port, sizeof port) && strcmp(port.state, "up") != 0)
            printf("  our port %u is %.*s\n", i, REPORT_WORD_BYTES, port.state);
    }
}

static int ping_once(struct mailbox *mailbox, const char *host, struct ping_stats *stats)
{
    struct command command = {.opcode = HUB_SENSE_PORT, .in.value = COMMAND_TIMEOUT_MS};
    struct link_report link;

    name_host(&command, host);
    int error = ask_for_report(mailbox, &command, &link, sizeof link);
    double us = (double)link.ping_ns / MICROSECOND;

    if (error)
        return error;
    stats->sent++;
    if (command.out.value == SENSE_ANSWERED) {
        printf("%s answered in %.1f us (%.*s)\n", host, us, REPORT_TEXT_BYTES, link.way);
        stats->min_us = stats->answered++ ? RTE_MIN(stats->min_us, us) : us;
        stats->max_us = RTE_MAX(stats->max_us, us);
        stats->total_us += us;
        return 0;
    }
    if (command.out.value == SENSE_LOST)
        printf("%s %.*s\n", host, REPORT_TEXT_BYTES, link.last_loss);
    else
        printf("%s has not answered in time: its hub is down, cut off or has another key\n", host);
    if (link.received && !link.ping_ns)
        printf("  it knows our key, but has never answered a full frame: check every MTU\n");
    else
        explain_silence(mailbox, host);
    return 0;
}

static int run_pings(struct mailbox *mailbox, const struct ping_options *settings,
                     struct ping_stats *stats)
{
    while (!interrupted) {
        int error = ping_once(mailbox, settings->host, stats);

        fflush(stdout);
        if (error)
            return error;
        if (stats->sent == settings->count)
            break;
        pause_for(settings->interval);
    }
    printf("%" PRIu64 " sent, %" PRIu64 " answered", stats->sent, stats->answered);
    if (stats->answered)
        printf("; least/mean/most %.1f/%.1f/%.1f us", stats->min_us,
               stats->total_us / stats->answered, stats->max_us);
    putchar('\n');
    return 0;
}

int command_ping(int argc, char **argv)
{
    static const struct argp_option options[] = {
        {"count", 'c', "N", 0, "How many, or 0 for no end (default: 3)", 0},
        {"interval", 'i', "SECONDS", 0, "The pause between them (default: 0.2)", 0},
        {0},
    };
    static const struct argp argp = {
        .options = options,
        .parser = parse_ping_option,
        .args_doc = "HOST",
        .children = fabric_argp_children,
        .doc =
            "Send frames of full length to another host's hub, through the hub that runs here or "
            "else through a temporary one. It fails unless all are answered.\v"
            "Example:\n  shfi ping -c 5 --config fabric.ini beta",
    };
    struct ping_options settings = {.count = 3, .interval = 0.2};
    struct fabric_context fabric = {.folder.descriptor = -1};
    struct ping_stats stats = {0};
    struct mailbox mailbox;

    if (argp_parse(&argp, argc, argv, 0, NULL, &settings))
        return EXIT_FAILURE;
    catch_interrupts();
    int error = open_hub_mailbox(settings.names, &fabric, &mailbox);

    if (!error)
        error = run_pings(&mailbox, &settings, &stats);
    if (error)
        warnx("%s", last_failure());
    fabric_context_close(&fabric);
    return error || stats.answered < stats.sent ? EXIT_FAILURE : EXIT_SUCCESS;
}
