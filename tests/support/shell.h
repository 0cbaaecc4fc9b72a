/*
 * Running real programs from a test. Commands see these variables:
 *
 *   SCRATCH   an empty folder of this test's own, which is also the working folder and SHFI_DIR
 *   BUILD     the build folder; the built shfi and tests/programs are first on PATH
 *   SOURCE    the checkout
 *
 * A test runs as an ordinary user, with no capabilities and the stock limits below. If root starts
 * scripts/test, that user is TEST_USER, and only tests whose names start with as_root_ stay root.
 */
#pragma once

#include <criterion/criterion.h>
#include <sys/types.h>

/* Lines for a fabric file, as printf takes them. */
#define BAD_NETWORK "[faults]\\ndrop=0.05\\nduplicate=0.05\\nreorder=0.05\\ncorrupt=0.05"

/* The usual limits of an ordinary user. Tests get each as both the soft and the hard limit. */
enum {
    STOCK_DESCRIPTORS = 1024,
    STOCK_LOCKED_BYTES = 8 << 20,
};

struct outcome {
    int status; /* as a shell gives it; 124 or 137 if the command ran out of time */
    char *out;  /* both live until the next call of sh() */
    char *err;
};

/* A suite's .init and .fini. */
void scratch_enter(void);
void scratch_leave(void);

#define SUITE(name) TestSuite(name, .init = scratch_enter, .fini = scratch_leave)

/* Skips an as_root_ test unless root started the suite. `why` completes "only root can ...". */
void need_root(const char *why);

/* Skips the rest of the test where network namespaces cannot be made. */
void need_namespaces(void);

/* Skips the test under a sanitiser. */
void need_no_sanitiser(const char *why);

/* Writes fabric.ini and its key, for hosts h0 and h1 on a memif with the faults of BAD_NETWORK. */
void write_memif_fabric(void);

/* Runs a bash command, and ends it and all that it started after 100 s. */
struct outcome sh(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The two halves of sh(), for a command that runs beside the test. `in` is -1 for no input. */
pid_t sh_start(const char *command, int in, int out, int err);
int sh_wait(pid_t child);

/* Asserts that the command succeeded, and that its output has `text` that many times. */
void assert_lines(struct outcome outcome, const char *text, int wanted);

/* These two cut the output short in their messages, since Criterion hangs on a very long one. */
#define assert_succeeds(command)                                                                   \
    do {                                                                                           \
        const struct outcome seen = (command);                                                     \
        cr_assert_eq(seen.status, 0, "status %d\n%.20000s%.20000s", seen.status, seen.out,         \
                     seen.err);                                                                    \
    } while (0)
#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        const char *whole = (text);                                                                \
        cr_assert_not_null(strstr(whole, part), "'%s' is not in:\n%.20000s", part, whole);         \
    } while (0)
