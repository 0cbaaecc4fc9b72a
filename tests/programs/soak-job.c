/*
 * Usage: soak-job SEED, under shfi run, for programs/soak
 *
 * Collectives of every kind, each checked. It exits with 3 if it has lost a rank, and 1 if anything
 * else goes wrong.
 */
#include <errno.h>
#include <shfi.h>

#include "programs/must.h"
#include "support/exercise.h"

enum {
    COLLECTIVES = 100,
    EXIT_LOST = 3,
};

static void check_status(int status)
{
    if (status)
        errx(status == -ECONNRESET || status == -EHOSTUNREACH || status == -EPIPE ||
                     status == -ECONNREFUSED
                 ? EXIT_LOST
                 : EXIT_FAILURE,
             "%s", shfi_why());
}

int main(int argc, char **argv)
{
    MUST(argc == 2);
    uint64_t seed = scramble(strtoul(argv[1], NULL, 10));
    shfi_job *job;

    check_status(shfi_join(&job));
    for (int i = 0; i < COLLECTIVES; i++) {
        const uint64_t choice = random_next(&seed);
        struct exercise exercise =
            exercise_of(choice % (SHFI_ALLTOALL + 1), combination_at((choice >> 8) % COMBINATIONS),
                        text_length(choice) << (choice >> 16) % 4, shfi_ranks(job), choice);
        shfi_request *request;

        exercise_begin(&exercise, shfi_rank(job));
        check_status(shfi_group_start(shfi_everyone(job), &exercise.call, &request));
        check_status(shfi_request_wait(request));
        if (!exercise_end(&exercise))
            errx(EXIT_FAILURE, "%s gave a wrong result", exercise_name(&exercise));
    }
    check_status(shfi_leave(job));
}
