/* Under PMIx: agrees on the job's id and, if the ranks span hosts with no fabric file, makes a
 * fabric. */
#pragma once

#include "control/site.h"
#include "job/launcher.h"

/* Opens the site, with a hub on a UDP socket of its own, only if there is need. */
int muster(struct launcher *launcher, struct site *site);
