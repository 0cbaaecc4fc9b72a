/*
 * Which process is the rank that a launcher's variables describe. Every program that a rank starts
 * inherits those variables, and would join the job in its place. So the first process to ask claims
 * the rank until it ends, and any other runs as if there were no launcher.
 */
#pragma once

enum rank_kind {
    RANK_OF_SHFI_RUN,
    RANK_OF_PMIX,
    RANK_KINDS,
};

/* Claims the rank for this process. False if another process has it. */
bool rank_claim(enum rank_kind kind);
