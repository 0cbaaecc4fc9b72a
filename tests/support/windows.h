/* Helpers for tests that open windows, in the test's own thread or in child processes. */
#pragma once

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hfi/window/internal.h"
#include "support/random.h"
#include "support/shell.h"

#define assert_ok(call) cr_assert_geq(call, 0, "%s", shfi_why())

enum {
    WAIT_MS = 20000 /* only a test that is failing waits this long */
};

/* Opens the window with that number, or fails the test. */
shfi_window *open_window(unsigned number);

/* Opens the peer, and waits until it takes messages. */
shfi_peer *connect_to(shfi_window *window, shfi_address address);

/*
 * Returns the next event, and asserts that it is of that kind. It skips any SHFI_EVENT_WRITABLE,
 * unless that is the kind.
 */
struct shfi_event expect(shfi_window *window, enum shfi_event_kind kind);

/* Runs body() in a child, with a window of that number. The child exits with what it returns. */
pid_t spawn_window(unsigned number, int (*body)(shfi_window *window));

/* Waits for a child, and returns its status as a shell would. */
int exit_status(pid_t child);
