/* The HFI's registers, by IBM's names and offsets, and what stands for each in software. */
#pragma once

#include "core/channel/inquiry.h"

struct hfi_register {
    const char *name;
    unsigned offset;
    enum register_source {
        FROM_NOWHERE,
        FROM_JOB,
        FROM_STATE,
        FROM_WINDOW_LIMIT,
        FROM_SENT,
        FROM_SENT_OF_KIND,
        FROM_UNSENDABLE,
        FROM_RECEIVED,
        FROM_REFUSED,
        FROM_FIFO_BYTES, /* this and the rest describe the channel to one peer */
        FROM_FIFO_PULL,
        FROM_FIFO_PUSH,
        FROM_FIFO_PENDING,
        FROM_FIFO_FREE,
        FROM_FIFO_POLARITY,
    } source;
    unsigned which;      /* a kind of traffic; or a FIFO's role, plus CHANNEL_FIFOS if we read it */
    const char *absence; /* why it has no meaning */
};

/* Each table ends with a NULL name. */
extern const struct hfi_register window_registers[], aggregate_registers[];

/* Reads a register's value from a window's report. Returns NULL, or why there is no value. */
const char *register_read(const struct hfi_register *reg, const struct window_report *report,
                          uint64_t *value);
