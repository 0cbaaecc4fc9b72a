#include "core/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static thread_local char message[512];

/* The arguments may include the last message, so the new one is first built in another buffer. */
static void store_message(const char *cause, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));
static void store_message(const char *cause, const char *format, va_list arguments)
{
    char text[sizeof message - 64];

    vsnprintf(text, sizeof text, format, arguments);
    snprintf(message, sizeof message, "%s%s%s", text, cause ? ": " : "", cause ? cause : "");
}

int fail(int code, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    store_message(NULL, format, arguments);
    va_end(arguments);
    return -code;
}

int fail_errno(const char *format, ...)
{
    int code = errno;
    va_list arguments;

    va_start(arguments, format);
    store_message(strerror(code), format, arguments);
    va_end(arguments);
    return -code;
}

int fail_no_memory(void)
{
    return fail(ENOMEM, "out of memory");
}

const char *last_failure(void)
{
    return message;
}
