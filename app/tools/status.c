#include "status.h"

#include <errno.h>

#include "core/base/error.h"
#include "verbs/roce/report.h"

#define ADD_PROBLEM(status, ...)                                                                   \
    json_array_append_new(json_object_get(status, "problems"), json_sprintf(__VA_ARGS__))

static const char *text_of(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

static int gather_ports(json_t *status, json_t *hub, struct mailbox *mailbox, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        struct command command = {.opcode = HUB_QUERY_PORT, .in_modifier = i};
        struct port_report report;
        int error = ask_for_report(mailbox, &command, &report, sizeof report);

        if (error)
            return error;
        json_t *port = report_to_json(port_report_fields, &report);
        const char *state = text_of(port, "state");

        json_array_append_new(json_object_get(hub, "ports"), port);
        if (strcmp(state, "up") != 0)
            ADD_PROBLEM(status, "port %u of %s (%s) is %s", i, text_of(hub, "host"),
                        text_of(port, "device"),
                        strcmp(state, "closed") == 0 ? "closed by a command"
                                                     : "down: check its interface and cable");
    }
    return 0;
}

/* Adds a problem if a link is down or goes through another hub. Its "way" is its path. */
static void check_link_state(json_t *status, const json_t *link)
{
    const char *state = text_of(link, "state");
    const char *host = text_of(link, "host");

    if (strcmp(state, "up") != 0 && *text_of(link, "last_loss"))
        ADD_PROBLEM(status, "the link is %s: %s %s", state, host, text_of(link, "last_loss"));
    else if (strcmp(state, "up") != 0)
        ADD_PROBLEM(status, "the link to %s is not up yet: try shfi ping %s", host, host);
    else if (strcmp(text_of(link, "route"), "auto") == 0 && strstr(text_of(link, "way"), "via "))
        ADD_PROBLEM(status, "no direct way to %s works, so the link goes %s", host,
                    text_of(link, "way"));
}

/* Adds every report that a paged command lists. */
static int gather_list(json_t *list, struct mailbox *mailbox, const struct report_field *fields,
                       size_t bytes)
{
    struct command command = {.opcode = HUB_QUERY_IF_STAT};
    int error;

    while (!(error = mailbox_call(mailbox, &command)) && command.out.value > command.in.value) {
        for (size_t at = 0; at + bytes <= command.out.bytes; at += bytes)
            json_array_append_new(list, report_to_json(fields, (uint8_t *)command.out.box + at));
        command.in.value = command.out.value;
    }
    return error;
}

static int gather_links(json_t *status, json_t *hub, struct mailbox *mailbox)
{
    int error = gather_list(json_object_get(hub, "links"), mailbox, link_report_fields,
                            sizeof(struct link_report));
    const json_t *link;
    size_t index;

    json_array_foreach (json_object_get(hub, "links"), index, link)
        check_link_state(status, link);
    return error;
}

/* Returns how many verbs devices there are. */
static size_t gather_qps(json_t *status, struct survey *survey)
{
    struct mailbox mailbox;
    size_t count = 0;

    for (int index = 0; survey_next_device(survey, &index, &mailbox) >= 0;
         mailbox_close(&mailbox)) {
        count++;
        if (gather_list(json_object_get(status, "queue_pairs"), &mailbox, qp_report_fields,
                        sizeof(struct qp_report)))
            ADD_PROBLEM(status, "a verbs device does not list its queue pairs: %s", last_failure());
    }
    return count;
}

static int gather_hub(json_t *status, struct mailbox *mailbox)
{
    struct command command = {.opcode = HUB_QUERY_ADAPTER};
    struct hub_report report;
    int error = ask_for_report(mailbox, &command, &report, sizeof report);

    if (error)
        return error;
    json_t *hub = report_to_json(hub_report_fields, &report);

    json_object_set_new(hub, "ports", json_array());
    json_object_set_new(hub, "links", json_array());
    json_array_append_new(json_object_get(status, "hubs"), hub);
    if (report.counters.wrong_keys)
        ADD_PROBLEM(status, "%s has been called with another key: shfi stat --events says by whom",
                    text_of(hub, "host"));
    error = gather_ports(status, hub, mailbox, report.ports);
    return error ? error : gather_links(status, hub, mailbox);
}

static void gather_window(void *status, unsigned isr, unsigned number, int error,
                          const struct window_report *report)
{
    if (error)
        ADD_PROBLEM(status, "window %u:%u %s", isr, number, window_failure(error));
    else
        json_array_append_new(json_object_get(status, "windows"),
                              report_to_json(window_report_fields, report));
}

json_t *status_gather(struct survey *survey)
{
    json_t *status =
        json_pack("{ss so* s[] s[] s[] s[]}", "fabric", survey->folder.fabric, "dir",
                  json_string(survey->folder.path), "hubs", "windows", "queue_pairs", "problems");
    struct mailbox mailbox;
    bool any_hub = false;

    for (int index = 0, error; (error = survey_next_hub(survey, &index, &mailbox)) != -ENOENT;) {
        mailbox.timeout_ms = QUERY_TIMEOUT_MS;
        if (error || gather_hub(status, &mailbox))
            ADD_PROBLEM(status, "ISR %u: %s", survey->folder.isr, last_failure());
        mailbox_close(&mailbox);
        any_hub = true;
    }
    survey_windows(survey, -1, INQUIRY_ANY_PEER, gather_window, status);
    const size_t devices = gather_qps(status, survey); /* which need no hub */

    if (!any_hub && !survey->any_isr &&
        json_array_size(json_object_get(status, "windows")) > devices)
        ADD_PROBLEM(status, "no hub runs, so these windows cannot reach other hosts");
    return status;
}
