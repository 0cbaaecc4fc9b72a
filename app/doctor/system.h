/* What /proc and /sys say. */
#pragma once

#include <stdbool.h>

/* The number that a file begins with, or -1. */
long read_number(const char *path_format, ...) __attribute__((format(printf, 1, 2)));

/* Root of a user namespace is not: the kernel asks for more for BPF and for locking memory. */
bool is_real_root(void);
