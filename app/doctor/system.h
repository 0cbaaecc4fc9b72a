/* What /proc and /sys say. */
#pragma once

/* The number that a file begins with, or -1. */
long read_number(const char *path_format, ...) __attribute__((format(printf, 1, 2)));
