/*
 * Bootstrap under PMIx. The ranks exchange address records to agree on the job's id. If they span
 * several hosts and there is no fabric file, they also build a fabric from those records.
 */
#pragma once

#include "hfi/job/launcher.h"
#include "net/context/context.h"

/*
 * Collective. Sets launcher->job. Only if it builds a fabric does it open `fabric`, with an
 * embedded hub on a UDP socket of its own.
 */
int bootstrap(struct launcher *launcher, struct fabric_context *fabric);
