/* Writing pcapng. DPDK 22.11's own writer leaves out ports that have an owner, as a hub's do. */
#pragma once

#include <stdio.h>

#include "net/admin/opcodes.h"

/* Errors are left in the stream. Interfaces are numbered in the order in which they are added. */
void pcapng_begin(FILE *file);
void pcapng_add_interface(FILE *file, const char *name);
void pcapng_add_frame(FILE *file, const struct captured_frame *head, const void *bytes);
