/* For programs that run as the ranks of a job, and fail if a promise does not hold. */
#pragma once

#include <err.h>
#include <errno.h>
#include <shfi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0                                                                         \
                 : errx(1, "rank %d, line %d: %s (%s)", rank, __LINE__, #condition, shfi_why()))

enum {
    MOST_RANKS = 64
};

static shfi_job *job;
static int rank;
static int ranks;

static inline void touch(const char *path)
{
    FILE *file = fopen(path, "w");

    CHECK(file && fclose(file) == 0);
}

struct scenario {
    const char *name; /* NULL after the last */
    void (*run)(void);
};

static inline int run_scenarios(const struct scenario *scenarios, char **names, int count)
{
    CHECK(shfi_join(&job) == 0);
    rank = shfi_rank(job);
    ranks = shfi_ranks(job);
    for (int i = 0; i < count; i++) {
        const struct scenario *scenario = scenarios;

        while (strcmp(names[i], scenario->name) != 0)
            CHECK((++scenario)->name);
        scenario->run();
        CHECK(shfi_sync(job) == 0);
    }
    CHECK(shfi_leave(job) == 0);
    printf("rank %d of %d passed\n", rank, ranks);
    return 0;
}
