/* Running a test's script with several simulated hosts, each in a network namespace. */
#pragma once

#include "support/shell.h"

/*
 * Runs the script under programs/hosts and programs/hubs, which say what the settings and the
 * script can use. It skips the test where network namespaces cannot be made.
 */
struct outcome on_hosts(int hosts, const char *settings, const char *script);
