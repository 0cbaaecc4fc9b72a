/* Under PMIx: agrees on the job's id and, if the ranks span hosts with no fabric file, makes a
 * fabric. */
#pragma once

#include "hfi/job/launcher.h"
#include "net/context/context.h"

/* Opens the site, with a hub on a UDP socket of its own, only if there is need. */
int bootstrap(struct launcher *launcher, struct fabric_context *fabric);
