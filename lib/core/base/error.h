/*
 * Error reporting. Control calls return a negative errno, and leave a message for their thread that
 * names the cause and the remedy.
 */
#pragma once

/* Keeps the message for this thread, and returns -code. */
int fail(int code, const char *format, ...) __attribute__((format(printf, 2, 3), cold));

/* Like fail(), with errno as the code. Its description is appended to the message. */
int fail_errno(const char *format, ...) __attribute__((format(printf, 1, 2), cold));

/* Returns -ENOMEM, with the message "out of memory". */
int fail_no_memory(void) __attribute__((cold));

/* Returns this thread's last message. The next failure overwrites it. */
const char *last_failure(void);
