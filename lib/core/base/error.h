/* Control calls return a negative errno, and leave a message that names the cause and the remedy.
 */
#pragma once

/* Keeps the message for this thread, and returns -code. */
int fail(int code, const char *format, ...) __attribute__((format(printf, 2, 3), cold));

/* The same for errno, whose description is appended. */
int fail_errno(const char *format, ...) __attribute__((format(printf, 1, 2), cold));

int fail_no_memory(void) __attribute__((cold));

const char *last_failure(void);
