#include "survey.h"

#include <err.h>
#include <errno.h>

#include "core/base/error.h"

enum {
    INQUIRIES_AT_ONCE = 128
};

void survey_open(struct survey *survey, struct fabric_names names)
{
    struct config *config = NULL;

    *survey = (struct survey){.any_isr = !fabric_config_path(names)};
    if ((!survey->any_isr && config_read(fabric_config_path(names), names.host, &config)) ||
        folder_open(&survey->folder, names.dir, names.fabric, config ? config_isr(config) : 0))
        errx(EXIT_FAILURE, "%s", last_failure());
    config_free(config);
    survey_refresh(survey);
}

void survey_refresh(struct survey *survey)
{
    unsigned *entries;
    int total = folder_list(&survey->folder, &entries);

    if (total < 0)
        errx(EXIT_FAILURE, "%s", last_failure());
    free(survey->entries);
    survey->entries = entries;
    survey->count = 0;
    for (int i = 0; i < total; i++) {
        if (survey->any_isr || survey->entries[i] / FOLDER_SLOTS == survey->folder.isr)
            survey->entries[survey->count++] = survey->entries[i];
    }
}

/* Points the folder at that entry's ISR, and returns the entry's slot. */
static unsigned select_entry(struct survey *survey, int index)
{
    survey->folder.isr = survey->entries[index] / FOLDER_SLOTS;
    return survey->entries[index] % FOLDER_SLOTS;
}

int survey_next_hub(struct survey *survey, int *index, struct mailbox *mailbox)
{
    while (*index < survey->count) {
        unsigned slot = select_entry(survey, (*index)++);
        int error = slot >= FOLDER_HUB ? mailbox_open(mailbox, &survey->folder, slot) : -ENOENT;

        if (error != -ENOENT)
            return error;
    }
    return fail(ENOENT, "no hub of fabric '%s' runs in %s: start shfi hub, or check --dir",
                survey->folder.fabric, survey->folder.path);
}

/* Of a window's owners, only a verbs device takes commands. */
int survey_next_device(struct survey *survey, int *index, struct mailbox *mailbox)
{
    while (*index < survey->count) {
        unsigned slot = select_entry(survey, (*index)++);

        if (slot < FOLDER_HUB && !mailbox_open(mailbox, &survey->folder, slot)) {
            mailbox->timeout_ms = QUERY_TIMEOUT_MS;
            return slot;
        }
    }
    return -ENOENT;
}

/* A batch of windows is asked before any reply is awaited, so stopped processes share a timeout. */
void survey_windows(struct survey *survey, int number, uint64_t peer, window_visitor *visit,
                    void *context)
{
    for (int first = 0; first < survey->count; first += INQUIRIES_AT_ONCE) {
        int count = RTE_MIN(survey->count - first, (int)INQUIRIES_AT_ONCE);
        uint64_t deadline = now_ns() + QUERY_TIMEOUT_MS * MILLISECOND;
        int sockets[INQUIRIES_AT_ONCE];

        for (int i = 0; i < count; i++) {
            int slot = select_entry(survey, first + i);
            bool wanted = slot < FOLDER_HUB && (number < 0 || number == slot);

            sockets[i] = wanted ? inquiry_start(&survey->folder, slot, peer) : -ENOENT;
        }
        for (int i = 0; i < count; i++) {
            struct window_report report;
            unsigned slot = select_entry(survey, first + i);
            int error = sockets[i] < 0 ? sockets[i] : inquiry_finish(sockets[i], deadline, &report);

            if (error != -ENOENT)
                visit(context, survey->folder.isr, slot, error, error ? NULL : &report);
        }
    }
}

const char *window_failure(int error)
{
    if (error == -EACCES)
        return conn_status_name(CONN_FORBIDDEN);
    if (error == -EPROTO)
        return conn_status_name(CONN_MISMATCH);
    if (error == -ETIMEDOUT || error == -EAGAIN)
        return "does not answer: its process is stopped, or it is a port that has not started";
    return conn_status_name(CONN_NO_ROOM);
}

int ask_for_report(struct mailbox *mailbox, struct command *command, void *report, size_t bytes)
{
    int error = mailbox_call(mailbox, command);

    if (!error && command->out.bytes != bytes)
        error = fail(EPROTO, "the hub is of another version of SoftHFI");
    memcpy(report, command->out.box, bytes);
    return error;
}

void name_host(struct command *command, const char *host)
{
    command->in.bytes = strnlen(host, COMMAND_BOX_BYTES);
    memcpy(command->in.box, host, command->in.bytes);
}
