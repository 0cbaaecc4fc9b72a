/* Runs programs beside a test, which writes to their input and reads what they print. */
#pragma once

#include <stdint.h>
#include <time.h>

#include "support/shell.h"

struct program;

/* A suite's .fini. It ends the programs that a failure has left running. */
void programs_leave(void);

#define PROGRAM_SUITE(name) TestSuite(name, .init = scratch_enter, .fini = programs_leave)

/* Formats a string that lives as long as the test. */
const char *text(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Starts a simple command, as sh() would, and waits until it has printed `ready_text`. */
struct program *program_start(const char *command, const char *ready_text);

/* Writes the lines, and a final newline, to the program's input. */
void program_type(struct program *program, const char *lines);

/* Waits for `wanted`, and returns what the program printed between the last wait and that. */
const char *program_await(struct program *program, const char *wanted);

/* All that the program has printed, on both streams. It is valid until the next call for it. */
const char *program_output(struct program *program);

/* Sends the signal, unless that is 0, closes the program's input, and asserts that it exits 0. */
void program_end(struct program *program, int signal);

/* Kills the program with SIGKILL, so that it cannot clean up. */
void program_kill(struct program *program);

/*
 * Runs `maker COMMAND`, where `maker` sets up namespaces and runs its command in them, and keeps
 * those namespaces until the test ends. Returns a prefix that runs another command in the same user
 * and mount namespaces.
 */
const char *namespaces_open(const char *maker);

/* The number after the first `label` in the output. */
uint64_t number_after(const char *output, const char *label);

/* How long any wait may last. Only a test that is failing waits this long. */
enum {
    TIMEOUT_SECONDS = 40
};

/* Pauses, and says whether a wait that began at `start` may go on. */
bool may_wait(time_t start);

/* Evaluates the condition until it holds. The rest is the message for when it never does. */
#define assert_eventually(condition, ...)                                                          \
    for (time_t start_ = time(NULL); !(condition);)                                                \
    cr_assert(may_wait(start_), __VA_ARGS__)
