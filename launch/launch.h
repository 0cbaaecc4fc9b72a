/* Starting the ranks of a job on this host, serving their exchanges, and ending them together. */
#pragma once

enum {
    LAUNCH_MAX_RANKS = 512
};

struct launch {
    int ranks;
    bool bind; /* pin each rank to one CPU, taking the allowed ones in turn */
    void *context;

    /* Runs in each rank's process, and returns its exit status. */
    int (*body)(void *context, int rank);

    /*
     * Optional. These run before the first rank starts and after the last ends, in the ranks'
     * parent, which outlives even a killed caller. If `before` returns false, no rank starts.
     */
    bool (*before)(void *context);
    void (*after)(void *context);
};

/* Runs the job. Returns 0, or the status of the first rank to fail, as a shell would give it. */
int launch(const struct launch *launch);
