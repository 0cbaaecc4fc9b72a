/* shfi stat: its options, its refresh loop, and --events. status.c gathers what it shows. */
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "../command.h"
#include "../fabric_options.h"
#include "../options.h"
#include "core/base/error.h"
#include "interrupt.h"
#include "json.h"
#include "status.h"

#define CLEAR_SCREEN "\033[H\033[J"

enum {
    OPTION_JSON = 256,
    OPTION_EVENTS,
    OPTION_ONCE,
};

struct stat_options {
    struct fabric_names names;
    double interval;
    bool json;
    bool events;
    bool once;
};

/* A subscription to one hub's event queue. It always has a read command outstanding. */
struct event_subscription {
    struct mailbox mailbox;
    struct command read;
    int slot;
    uint64_t dropped;
    json_t *hub;
};

static error_t parse_stat_option(int key, char *text, struct argp_state *state)
{
    struct stat_options *settings = state->input;

    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &settings->names;
    else if (key == 'i')
        settings->interval = real_option(state, "--interval", text, 0.05, 3600);
    else if (key >= OPTION_JSON && key <= OPTION_ONCE)
        *(bool *[]){&settings->json, &settings->events, &settings->once}[key - OPTION_JSON] = true;
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static void print_event(const struct event_subscription *subscription,
                        const struct event_report *report, bool as_json)
{
    json_t *event = report_to_json(event_report_fields, report);
    time_t seconds = report->time_ns / SECOND;
    struct tm local;
    char clock[32] = "";

    json_object_set(event, "hub", subscription->hub);
    if (localtime_r(&seconds, &local))
        strftime(clock, sizeof clock, "%T", &local);
    if (as_json)
        print_json_line(event);
    else
        printf("%s.%03u  %s  %-11s  %s: %s\n", clock,
               (unsigned)(report->time_ns % SECOND / MILLISECOND),
               json_string_value(subscription->hub),
               json_string_value(json_object_get(event, "event")),
               json_string_value(json_object_get(event, "host")),
               json_string_value(json_object_get(event, "detail")));
    json_decref(event);
}

static int post_event_read(struct event_subscription *subscription)
{
    subscription->slot = mailbox_post(&subscription->mailbox, &subscription->read);
    return RTE_MIN(subscription->slot, 0);
}

static int subscribe(struct event_subscription *subscription)
{
    struct command query = {.opcode = HUB_QUERY_ADAPTER};
    struct command open = {.opcode = HUB_SW2HW_EQ, .in.value = EVENTS_ALL};
    struct hub_report report;
    int error = ask_for_report(&subscription->mailbox, &query, &report, sizeof report);

    if (!error)
        error = mailbox_call(&subscription->mailbox, &open);
    if (error)
        return error;
    json_t *hub = report_to_json(hub_report_fields, &report);

    subscription->hub = json_incref(json_object_get(hub, "host"));
    json_decref(hub);
    subscription->read = (struct command){
        .opcode = HUB_QUERY_EQ, .in_modifier = open.out.value, .in.value = COMMAND_TIMEOUT_MS};
    return post_event_read(subscription);
}

static int print_events(struct event_subscription *subscription, bool as_json)
{
    const struct command_data *out = &subscription->read.out;
    const struct event_report *reports = (const void *)out->box;
    int error = mailbox_await(&subscription->mailbox, subscription->slot);

    if (error)
        return error;
    for (size_t i = 0; i < out->bytes / sizeof *reports; i++)
        print_event(subscription, &reports[i], as_json);
    if (fflush(stdout))
        err(EXIT_FAILURE, "cannot write");
    if (out->value != subscription->dropped)
        warnx("%" PRIu64 " events were dropped", out->value - subscription->dropped);
    subscription->dropped = out->value;
    return post_event_read(subscription);
}

/* Prints every hub's events, until the last hub stops. */
static int follow_events(struct survey *survey, bool as_json)
{
    struct event_subscription *subscriptions = calloc(survey->count + 1, sizeof *subscriptions);
    struct pollfd *waits = calloc(survey->count + 1, sizeof *waits);
    int count = 0;

    if (!subscriptions || !waits)
        errx(EXIT_FAILURE, "out of memory");
    for (int index = 0;; count++) {
        int error = survey_next_hub(survey, &index, &subscriptions[count].mailbox);

        if (error == -ENOENT && count)
            break;
        if (error || subscribe(&subscriptions[count]))
            errx(EXIT_FAILURE, "%s", last_failure());
        waits[count] = (struct pollfd){subscriptions[count].mailbox.socket, POLLIN, 0};
    }
    warnx("following the events of %d hub%s", count, count == 1 ? "" : "s");
    for (int left = count; left && poll(waits, count, -1) >= 0;) {
        for (int i = 0; i < count; i++) {
            if (!waits[i].revents || !print_events(&subscriptions[i], as_json))
                continue;
            warnx("%s: %s", json_string_value(subscriptions[i].hub), last_failure());
            json_decref(subscriptions[i].hub);
            waits[i].fd = -1;
            left--;
        }
    }
    free(subscriptions);
    free(waits);
    return EXIT_SUCCESS;
}

static int show_status(struct survey *survey, const struct stat_options *settings)
{
    bool terminal = isatty(STDOUT_FILENO) && !settings->json;
    bool repeat = !settings->once && (terminal || settings->interval > 0);

    for (;; survey_refresh(survey)) {
        json_t *status = status_gather(survey);

        if (terminal && repeat)
            fputs(CLEAR_SCREEN, stdout);
        (settings->json ? print_json_line : status_print)(status);
        json_decref(status);
        if (fflush(stdout))
            err(EXIT_FAILURE, "cannot write");
        if (!repeat)
            return EXIT_SUCCESS;
        pause_for(settings->interval > 0 ? settings->interval : 1);
    }
}

int command_stat(int argc, char **argv)
{
    static const struct argp_option options[] = {
        {"json", OPTION_JSON, NULL, 0, "Print one JSON object a line", 0},
        {"events", OPTION_EVENTS, NULL, 0, "Follow the hubs' link, peer and error events", 0},
        {"interval", 'i', "SECONDS", 0, "Repeat this often (default: 1 on a terminal)", 0},
        {"once", OPTION_ONCE, NULL, 0, "Print once, even on a terminal", 0},
        {0},
    };
    static const struct argp argp = {
        .options = options,
        .parser = parse_stat_option,
        .children = fabric_argp_children,
        .doc =
            "Show this host's hubs, ports, links, windows and queue pairs, what they have refused, "
            "and what is wrong.\vExamples:\n  shfi stat --dir /run/shfi\n  shfi stat --json | jq "
            ".problems",
    };
    struct stat_options settings = {0};
    struct survey survey;

    if (argp_parse(&argp, argc, argv, 0, NULL, &settings))
        return EXIT_FAILURE;
    survey_open(&survey, settings.names);
    int status =
        settings.events ? follow_events(&survey, settings.json) : show_status(&survey, &settings);

    free(survey.entries);
    return status;
}
