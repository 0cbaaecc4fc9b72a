/* Finding a fabric's hubs and windows on this host, without opening any. */
#pragma once

#include "core/command/mailbox.h"
#include "net/admin/opcodes.h"
#include "net/context/context.h"

enum {
    QUERY_TIMEOUT_MS = 2000 /* the timeout for queries that a live process answers at once */
};

struct survey {
    struct folder folder;
    bool any_isr;      /* no fabric file says which is ours */
    unsigned *entries; /* from folder_list(); the caller frees it */
    int count;
};

/* These list the folder's entries, for the first time and again. On failure they exit. */
void survey_open(struct survey *survey, struct fabric_names names);
void survey_refresh(struct survey *survey);

/* Opens a mailbox to the next hub at or after *index, and moves past it. -ENOENT at the end. */
int survey_next_hub(struct survey *survey, int *index, struct mailbox *mailbox);

/* Like survey_next_hub(), for verbs devices. Returns the window's number, or -ENOENT. */
int survey_next_device(struct survey *survey, int *index, struct mailbox *mailbox);

/* `report` is NULL if `error` is set. */
typedef void window_visitor(void *context, unsigned isr, unsigned number, int error,
                            const struct window_report *report);

/*
 * Calls `visit` with the report of each live window, or of window `number` unless that is -1. The
 * reports describe the channel to `peer`, which may be INQUIRY_ANY_PEER.
 */
void survey_windows(struct survey *survey, int number, uint64_t peer, window_visitor *visit,
                    void *context);

/* Explains a visitor's error, in words that finish the sentence "window 1:2 ...". */
const char *window_failure(int error);

/* As mailbox_call(), but the reply must fill `report`. */
int ask_for_report(struct mailbox *mailbox, struct command *command, void *report, size_t bytes);

/* Puts a host's name in the command's input box. */
void name_host(struct command *command, const char *host);
