/*
 * Usage: disturbed SCENARIO..., under a launcher. What real programs do around a job: they exit at
 * odd moments, join again, start other programs, and compute after a send.
 */
#include <fenv.h>
#include <malloc.h>
#include <pmix.h>
#include <signal.h>

#include "programs/check.h"
#include "support/random.h"
#include "support/registers.h"

enum {
    LONG_BYTES = 8 << 20
};

static uint8_t text[LONG_BYTES];
static int received;

static void count_message(void *context, int from, const void *message, size_t length)
{
    received++;
}

static void send_to_everyone(void *context, int from, const void *message, size_t length)
{
    for (int to = 0; length && to < ranks; to++)
        CHECK(shfi_send(job, to, "", 0) == 0);
    received += !length;
}

/* A handler's sends do not wait, so every rank connects to every other at once. */
static void connects_to_everyone(void)
{
    shfi_on_message(job, send_to_everyone, NULL);
    CHECK(shfi_send(job, rank, "go", 2) == 0 && shfi_sync(job) == 0 && received == ranks);
}

static void start_another_program(void)
{
    const char *other = getenv("OTHER_PROGRAM");

    // NOLINTNEXTLINE(cert-env33-c, clang-analyzer-optin.taint.GenericTaint): that is what is tested
    CHECK(rank || system(other ? other : "disturbed") == 0);
}

static void rejoins(void)
{
    for (int round = 0; round < 3; round++) {
        int32_t sum = rank + round;

        CHECK(shfi_leave(job) == 0 && shfi_join(&job) == 0);
        CHECK(shfi_rank(job) == rank && shfi_ranks(job) == ranks);
        CHECK(shfi_allreduce(job, &sum, 1, SHFI_INT32, SHFI_SUM) == 0);
        CHECK(sum == ranks * round + ranks * (ranks - 1) / 2);
    }
}

/* Once in the job, and once between two jobs. */
static void spawns(void)
{
    start_another_program();
    CHECK(shfi_leave(job) == 0);
    start_another_program();
    CHECK(shfi_join(&job) == 0 && shfi_ranks(job) == ranks);
}

static void exit_at_once(int signal)
{
    exit(0); // NOLINT(bugprone-signal-handler, cert-sig30-c): programs do it all the same
}

/* The ranks flood each other, so the signal nearly always finds them inside their hubs. */
static void exits_on_a_signal(void)
{
    shfi_on_message(job, count_message, NULL);
    signal(SIGALRM, exit_at_once);
    ualarm(100000, 0);
    while (shfi_send(job, (rank + 1) % ranks, text, 1000) == 0)
        continue;
    pause();
}

static void send_much_and_exit(void *context, int from, const void *message, size_t length)
{
    for (int number = 0; number < 3; number++) {
        text_fill(text, number, 0, LONG_BYTES);
        CHECK(shfi_send(job, 0, text, LONG_BYTES) == 0);
    }
    exit(0);
}

static void check_long_text(void *context, int from, const void *message, size_t length)
{
    CHECK(length == LONG_BYTES && text_matches(message, received++, 0, length));
}

static void exits_in_a_handler(void)
{
    shfi_on_message(job, rank ? send_much_and_exit : check_long_text, NULL);
    CHECK(rank || shfi_send(job, 1, "", 0) == 0);
    while (shfi_poll(job, -1) > 0)
        continue;
    CHECK(rank == 0 && received == 3);
    puts("had it all");
    exit(0);
}

/* Rank 0 ends with no chance to send anything more, so only what has left by then arrives. */
static void sends_lone_messages(void)
{
    enum {
        ROUNDS = 3
    };

    connects_to_everyone();
    received = 0;
    CHECK(shfi_barrier(job) == 0);
    for (int round = 0; rank == 0 && round < ROUNDS; round++) {
        usleep(100);
        for (int to = 1; to < ranks; to++)
            CHECK(shfi_send(job, to, "", 0) == 0);
    }
    if (rank == 0)
        _exit(0);
    for (int tries = 0; received < ROUNDS && tries < 1000; tries++) {
        if (shfi_poll(job, 5) < 0)
            usleep(5000);
    }
    CHECK(received == ROUNDS);
    puts("had it all");
    exit(0);
}

/*
 * Rank 1 stops, and rank 0 is told that it has ended. It raises that event itself, as Open MPI 4's
 * mpirun would if it could: PMIx 4 refuses the form in which that sends it.
 */
static void hears_of_a_death(void)
{
    pmix_proc_t other;
    pmix_info_t affected = {.key = PMIX_EVENT_AFFECTED_PROC,
                            .value = {.type = PMIX_PROC, .data.proc = &other}};
    int32_t pid = rank ? getpid() : 0;

    CHECK(shfi_allreduce(job, &pid, 1, SHFI_INT32, SHFI_SUM) == 0 && shfi_barrier(job) == 0);
    CHECK(PMIx_Init(&other, NULL, 0) == PMIX_SUCCESS);
    if (rank == 0) {
        other.rank = 1;
        CHECK(kill(pid, SIGSTOP) == 0);
        PMIx_Notify_event(PMIX_ERR_PROC_ABORTED, NULL, PMIX_RANGE_PROC_LOCAL, &affected, 1, NULL,
                          NULL);
    }
    CHECK(shfi_poll(job, -1) == -ECONNRESET);
    CHECK(rank || (puts("heard of it") && kill(pid, SIGCONT) == 0));
    while (PMIx_Initialized())
        PMIx_Finalize(NULL, 0);
    exit(0);
}

#define CHECK_CLEAN(call) CHECK((call) >= 0 && !vector_registers_are_dirty())

static void check_registers(void *context, int from, const void *message, size_t length)
{
    CHECK(!vector_registers_are_dirty());
}

static void keeps_the_processors_state(void)
{
    const int next = (rank + 1) % ranks;
    shfi_array *array;
    shfi_group *group;
    uint64_t old;

    CHECK(!vector_registers_are_dirty() && fesetround(FE_UPWARD) == 0);
    shfi_on_message(job, check_registers, NULL);
    CHECK_CLEAN(shfi_array_new(job, LONG_BYTES / 8, 8, &array));
    CHECK_CLEAN(shfi_group_new(job, &rank, 1, &group));
    for (size_t count = 1; count * 8 * ranks <= LONG_BYTES / 8; count *= 3) {
        CHECK_CLEAN(shfi_send(job, next, text, count * 8));
        CHECK_CLEAN(shfi_poll(job, 0));
        CHECK_CLEAN(shfi_put(array, next, 0, text, count));
        CHECK_CLEAN(shfi_get(array, next, 0, text, count));
        CHECK_CLEAN(shfi_fetch(array, next, 0, SHFI_AND, 0, &old));
        CHECK_CLEAN(shfi_update(array, next, 0, SHFI_AND, 0));
        CHECK_CLEAN(shfi_flush(job));
        CHECK_CLEAN(shfi_allreduce(job, text, count, SHFI_DOUBLE, SHFI_SUM));
        CHECK_CLEAN(shfi_bcast(job, text, count * 8, 0));
        CHECK_CLEAN(shfi_group_alltoall(shfi_everyone(job), text, text, count * 8));
        CHECK_CLEAN(shfi_sync(job));
    }
    CHECK_CLEAN(shfi_leave(job));
    CHECK_CLEAN(shfi_join(&job));
    CHECK(fegetround() == FE_UPWARD);
}

static size_t heap_in_use(void)
{
    const struct mallinfo2 heap = mallinfo2();

    return heap.uordblks + heap.hblkhd;
}

static void gives_memory_back(void)
{
    connects_to_everyone();
    const size_t before = heap_in_use();

    shfi_on_message(job, count_message, NULL);
    for (int from = 1; from < ranks; from++)
        CHECK((rank != from || shfi_send(job, 0, text, LONG_BYTES) == 0) && shfi_sync(job) == 0);
    CHECK(rank || received == 2 * ranks - 1);
    CHECK(heap_in_use() < before + LONG_BYTES * 3 / 2);
    CHECK(shfi_sync(job) == 0 && heap_in_use() < before + LONG_BYTES / 8);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"calls-everyone", connects_to_everyone},
        {"rejoins", rejoins},
        {"spawns", spawns},
        {"exits-on-a-signal", exits_on_a_signal},
        {"exits-in-a-handler", exits_in_a_handler},
        {"sends-lone-messages", sends_lone_messages},
        {"hears-of-a-death", hears_of_a_death},
        {"keeps-the-processors-state", keeps_the_processors_state},
        {"gives-memory-back", gives_memory_back},
        {NULL, NULL},
    };

    return run_scenarios(scenarios, argv + 1, argc - 1);
}
