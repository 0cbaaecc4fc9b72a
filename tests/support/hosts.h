/* Scripts that run beside hosts of their own. */
#pragma once

#include "support/shell.h"

/*
 * Runs the script under programs/hosts and programs/hubs, which say what the settings and the
 * script can use. It skips the test where network namespaces cannot be made.
 */
struct outcome on_hosts(int hosts, const char *settings, const char *script);
