/*
 * The memory that a window has offered. An address on the wire is never a pointer, but
 *
 *   | generation: 12 | slot: 12 | offset: 40 |
 *
 * Slots are taken in turn, so a key comes round again only after 16 million registrations.
 */
#pragma once

#include <stdbool.h>

#include "shfi/window.h"

enum {
    REGION_OFFSET_BITS = 40,
    REGION_SLOTS = 4096,
};

struct region {
    uint64_t key; /* 0 if the slot is free */
    uint8_t *base;
    size_t bytes;
    unsigned rights;
};

/* Starts as zeros. */
struct regions {
    uint32_t registrations;
    struct region slots[REGION_SLOTS];
};

int region_register(struct regions *regions, void *base, size_t bytes, unsigned rights,
                    uint64_t *key);
int region_deregister(struct regions *regions, uint64_t key);

/* The region that allows this access; or NULL, with the reason counted. */
const struct region *region_admit(const struct regions *regions, uint64_t address, size_t bytes,
                                  unsigned rights, struct shfi_counters *refused);
