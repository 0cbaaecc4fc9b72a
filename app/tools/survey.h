/* Finding a fabric's hubs and windows on this host, without opening any. */
#pragma once

#include "core/command/mailbox.h"
#include "net/admin/opcodes.h"
#include "net/context/context.h"

enum {
    PROMPT_ANSWER_MS = 2000 /* for what a live process answers at once */
};

struct survey {
    struct folder folder;
    bool any_isr; /* no fabric file says which is ours */
    unsigned *places;
    int count;
};

/* These two end the program, with a message, if they fail. */
void survey_open(struct survey *survey, struct fabric_names names);
void survey_refresh(struct survey *survey);

/* Opens the next hub at or after *index, and moves past it. -ENOENT if there are no more. */
int survey_next_hub(struct survey *survey, int *index, struct mailbox *mailbox);

/* The same for verbs devices. Returns the window's number. */
int survey_next_device(struct survey *survey, int *index, struct mailbox *mailbox);

typedef void window_visitor(void *context, unsigned isr, unsigned number, int error,
                            const struct window_report *report);

/* Visits each live window, or the one with that number unless it is -1. */
void survey_windows(struct survey *survey, int number, uint64_t peer, window_visitor *visit,
                    void *context);

/* Finishes "window 1:2 ...". */
const char *window_failure(int error);

/* As mailbox_call(), but the reply must fill `report`. */
int ask_for_report(struct mailbox *mailbox, struct command *command, void *report, size_t bytes);

/* Puts a host's name in the in box. */
void name_host(struct command *command, const char *host);
