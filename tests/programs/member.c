/*
 * Usage: member SCENARIO [NUMBER], under shfi run
 *
 * It fails if a promise about groups does not hold.
 */
#include <math.h>
#include <signal.h>
#include <time.h>

#include "programs/check.h"
#include "support/exercise.h"

static int number;

static int call_blocking(shfi_group *group, const struct shfi_collective *c)
{
    switch (c->kind) {
    case SHFI_BARRIER:
        return shfi_group_barrier(group);
    case SHFI_BCAST:
        return shfi_group_bcast(group, c->output, c->count, c->root);
    case SHFI_REDUCE:
        return shfi_group_reduce(group, c->input, c->output, c->count, c->type, c->function,
                                 c->root);
    case SHFI_ALLREDUCE:
        return shfi_group_allreduce(group, c->input, c->output, c->count, c->type, c->function);
    case SHFI_REDUCE_SCATTER:
        return shfi_group_reduce_scatter(group, c->input, c->output, c->count, c->type,
                                         c->function);
    case SHFI_ALLGATHER:
        return shfi_group_allgather(group, c->input, c->output, c->count);
    default:
        return shfi_group_alltoall(group, c->input, c->output, c->count);
    }
}

static void check_exercise(struct exercise *exercise, int status)
{
    if (status || !exercise_end(exercise))
        errx(1, "%s: %s", exercise_name(exercise), status ? shfi_why() : "a wrong result");
}

/* Runs and checks one collective. Some members use the blocking call, and some a request. */
static void run_exercise(shfi_group *group, struct exercise exercise)
{
    shfi_request *request;

    exercise_begin(&exercise, shfi_group_member(group));
    if (scramble(exercise.seed + rank) % 4) {
        check_exercise(&exercise, call_blocking(group, &exercise.call));
        return;
    }
    CHECK(shfi_group_start(group, &exercise.call, &request) == 0);
    check_exercise(&exercise, shfi_request_wait(request));
}

/* Each short length with every function and type, or with NUMBER of them; long ones with one. */
static void everything(void)
{
    size_t lengths[MOST_LENGTHS];
    uint64_t seed = (uint64_t)ranks << 32;

    for (int kind = SHFI_BARRIER; kind <= SHFI_ALLTOALL; kind++) {
        const bool combines = kind >= SHFI_REDUCE && kind <= SHFI_REDUCE_SCATTER;

        for (size_t i = exercise_lengths(
                 kind, ranks, ranks < 12 || ranks % 16 == 1 ? SIZE_MAX : 100000, lengths);
             i--;) {
            for (int left = !combines || lengths[i] > 20000 ? 1
                            : number                        ? number
                                                            : COMBINATIONS;
                 left--; seed++)
                run_exercise(shfi_everyone(job),
                             exercise_of(kind, combination_at(seed), lengths[i], ranks, seed));
        }
    }
}

static struct exercise any_exercise(const shfi_group *group, uint64_t seed)
{
    return exercise_of(scramble(seed) % (SHFI_ALLTOALL + 1), combination_at(seed),
                       scramble(~seed) % (2U << scramble(seed + 7) % 17), shfi_group_members(group),
                       seed);
}

/* Some of the ranks in a shuffled order; or NULL if we are not one of them. */
static shfi_group *any_group(uint64_t seed)
{
    int list[MOST_RANKS], count = 0;
    shfi_group *group = NULL;

    for (int other = 0; other < ranks; other++) {
        if (random_below(&seed, 3)) {
            const int place = random_below(&seed, ++count);

            list[count - 1] = place == count - 1 ? other : list[place];
            list[place] = other;
        }
    }
    for (int i = 0; i < count; i++) {
        if (list[i] == rank)
            CHECK(shfi_group_new(job, list, count, &group) == 0 && shfi_group_member(group) == i);
    }
    return group;
}

/*
 * Groups come and go while others have collectives queued, which each rank starts in an order of
 * its own.
 */
static void overlapping(void)
{
    enum {
        GROUPS = 5,
        QUEUED = 3
    };
    shfi_group *groups[GROUPS] = {0};
    struct exercise exercises[GROUPS][QUEUED];
    shfi_request *requests[GROUPS][QUEUED];

    for (uint64_t turn = 0; turn < 70; turn++) {
        const unsigned renewed = turn % GROUPS;

        shfi_group_close(groups[renewed]);
        groups[renewed] = NULL;
        for (unsigned i = 0; i < GROUPS * QUEUED; i++) {
            const unsigned g = (i + rank) % GROUPS, q = i / GROUPS;

            if (!groups[g])
                continue;
            exercises[g][q] = any_exercise(groups[g], (turn * GROUPS + g) * QUEUED + q);
            exercise_begin(&exercises[g][q], shfi_group_member(groups[g]));
            CHECK(shfi_group_start(groups[g], &exercises[g][q].call, &requests[g][q]) == 0);
        }
        shfi_group *made = any_group(scramble(turn + 1));

        for (unsigned i = GROUPS * QUEUED; i--;) {
            const unsigned g = (i + 2 * rank) % GROUPS, q = i / GROUPS;
            int status = groups[g] ? shfi_request_test(requests[g][q]) : 0;

            if (groups[g])
                check_exercise(&exercises[g][q],
                               status == -EAGAIN ? shfi_request_wait(requests[g][q]) : status);
        }
        groups[renewed] = made;
    }
}

/* Prints a digest of sums that depend on their order, over NUMBER runs with delays of its own. */
static void bits(void)
{
    static const size_t counts[] = {1, 8, 1000, 40000};
    static double doubles[40000];
    static float floats[40000];
    uint64_t first = 0, delays = time(NULL) * MOST_RANKS * 1000 + rank * 1000;

    for (int i = 0; i < number; i++) {
        uint64_t digest = 0;

        for (size_t c = 0; c < sizeof counts / sizeof counts[0]; c++) {
            for (size_t at = 0; at < counts[c]; at++)
                floats[at] = doubles[at] =
                    ldexp((int32_t)scramble(at * ranks + rank + 1), scramble(~at - rank) % 40);
            usleep(random_below(&delays, 2) * random_below(&delays, 300));
            CHECK(shfi_allreduce(job, doubles, counts[c], SHFI_DOUBLE, SHFI_SUM) == 0);
            CHECK(shfi_allreduce(job, floats, counts[c], SHFI_FLOAT, SHFI_SUM) == 0);
            for (size_t at = 0; at < counts[c]; at++) {
                uint64_t words[2] = {0};

                memcpy(&words[0], &doubles[at], sizeof(double));
                memcpy(&words[1], &floats[at], sizeof(float));
                digest = scramble(digest + words[0]) + words[1];
            }
        }
        first = i ? first : digest;
        CHECK(digest == first);
    }
    printf("digest %016lx\n", first);
}

static void differs(void)
{
    static double values[20000];
    const bool is_odd = rank == ranks / 2;
    shfi_group *everyone = shfi_everyone(job);

    values[0] = 1;
    CHECK(shfi_allreduce(job, values, 1, SHFI_DOUBLE, is_odd ? SHFI_MAX : SHFI_SUM) == -EINVAL);
    CHECK(strstr(shfi_why(), "different"));
    CHECK(shfi_allreduce(job, values, 1, SHFI_DOUBLE, is_odd ? SHFI_BIT_OR : SHFI_SUM) == -EINVAL);
    CHECK(strstr(shfi_why(), is_odd ? "needs an integer type" : "different"));
    CHECK(shfi_allreduce(job, values, is_odd ? 20000 : 1, SHFI_DOUBLE, SHFI_SUM) == -EINVAL);
    CHECK(shfi_bcast(job, values, 8, is_odd) == -EINVAL);
    CHECK(shfi_bcast(job, values, 8, ranks) == -EINVAL && strstr(shfi_why(), "no root"));
    CHECK(shfi_bcast(job, is_odd ? NULL : values, 8, 0) == -EINVAL);
    CHECK(shfi_group_allreduce(everyone, values, values + 1, 2, SHFI_DOUBLE, SHFI_SUM) == -EINVAL &&
          strstr(shfi_why(), "overlap"));
    CHECK(shfi_group_allgather(everyone, values, values, SIZE_MAX / 2) == -EINVAL);
    CHECK((is_odd ? shfi_barrier(job) : shfi_group_alltoall(everyone, values, values, 1000)) ==
          -EINVAL);
    shfi_group_close(everyone);
    CHECK(shfi_allreduce(job, values, 20000, SHFI_DOUBLE, SHFI_SUM) == 0 && values[0] == ranks);
}

/* Makes no call until another rank has made a file of that name. */
static void compute_until(const char *name)
{
    while (access(name, F_OK))
        usleep(1000);
}

/* Rank 0 starts collectives, and then makes no call until the others have finished them. */
static void offloaded(void)
{
    struct exercise exercises[2];
    shfi_request *requests[2];

    for (int i = 0; i < 2; i++) {
        exercises[i] = exercise_of(SHFI_ALLREDUCE, combination_at(5), i ? 3000000 : 8, ranks, i);
        exercise_begin(&exercises[i], rank);
        usleep(rank ? 100000 : 0);
        CHECK(shfi_group_start(shfi_everyone(job), &exercises[i].call, &requests[i]) == 0);
    }
    if (rank == 0)
        compute_until("finished");
    for (int i = 0; i < 2; i++)
        check_exercise(&exercises[i], shfi_request_wait(requests[i]));
    touch("finished");
}

/*
 * The last rank is killed among collectives of NUMBER bytes. With 0 it dies at once, and rank 0,
 * which is in the middle of the tree, computes until rank 1 has learnt of the death.
 */
static void survives(void)
{
    int list[MOST_RANKS], status = 0;
    uint8_t *data = calloc(1, number + 1);
    shfi_group *survivors;

    if (rank == ranks - 1 && !number)
        raise(SIGKILL);
    if (rank == 0 && !number)
        compute_until("heard");
    for (int i = 0; !status; i++) {
        if (rank == ranks - 1 && i == 3)
            ualarm(2000, 0);
        status = shfi_allreduce(job, data, number / 4, SHFI_INT32, SHFI_SUM);
    }
    CHECK(status == -ECONNRESET);
    if (rank == 1)
        touch("heard");
    CHECK(shfi_barrier(job) == -ECONNRESET && strstr(shfi_why(), "member at window"));
    for (int i = 0; i < ranks - 1; i++)
        list[i] = i;
    CHECK(shfi_group_new(job, list, ranks - 1, &survivors) == 0);
    for (uint64_t seed = 0; seed < 50; seed++)
        run_exercise(survivors, any_exercise(survivors, seed));
    printf("rank %d survived\n", rank);
    free(data);
    exit(0);
}

static void crowds(void)
{
    shfi_group *groups[63];
    int list[MOST_RANKS];

    for (int i = 0; i < ranks; i++)
        list[i] = i;
    for (int i = 0; i < 63; i++)
        CHECK(shfi_group_new(job, list, ranks, &groups[i]) == (i < 62 ? 0 : -ENOSPC));
    shfi_group_close(groups[30]);
    CHECK(shfi_group_new(job, list, ranks, &groups[30]) == 0);
    for (int i = 0; i < 62; i++)
        run_exercise(groups[i], any_exercise(groups[i], i));
    CHECK(shfi_group_new(job, rank == 2 ? (int[]){1, 0, 2} : list, 3, groups) == -EINVAL &&
          strstr(shfi_why(), "order"));
    CHECK(shfi_group_new(job, (int[]){rank, rank}, 2, groups) == -EINVAL);
    CHECK(shfi_group_new(job, (int[]){rank, ranks}, 2, groups) == -ERANGE);
    CHECK(shfi_group_new(job, (int[]){!rank}, 1, groups) == -EINVAL);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"everything", everything},
                                                {"overlapping", overlapping},
                                                {"bits", bits},
                                                {"differs", differs},
                                                {"offloaded", offloaded},
                                                {"survives", survives},
                                                {"crowds", crowds},
                                                {NULL, NULL}};

    number = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
    return run_scenarios(scenarios, argv + 1, argc > 1);
}
