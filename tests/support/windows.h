/* Two windows in the test's own thread, and children that hold one of their own. */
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

shfi_window *open_window(unsigned number);

/* Opens the peer, and waits until it takes messages. */
shfi_peer *connect_to(shfi_window *window, shfi_address address);

/* The next event but SHFI_EVENT_WRITABLE, which must be of that kind. */
struct shfi_event expect(shfi_window *window, enum shfi_event_kind kind);

/* Runs body() in a child, with a window of that number. The child exits with what it returns. */
pid_t spawn_window(unsigned number, int (*body)(shfi_window *window));
int exit_status(pid_t child);
