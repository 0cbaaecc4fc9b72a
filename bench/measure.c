/* How every benchmark is timed and checked. */
#include <err.h>
#include <math.h>

#include "bench/bench.h"
#include "bench/network.h"
#include "hfi/job/job.h"
#include "launch/launch.h"

const char *const bench_link_names[] = {"shm", "memif", "veth", "udp", "fabric"};
const char *const unit_names[] = {"us", "Mops", "GB/s", "GUPS"};

enum {
    MAX_SAMPLES = 20000,
    MAX_CHECKED_ROUNDS = 2000,
};

void *must_allocate(size_t bytes)
{
    void *memory = aligned_alloc(4096, RTE_ALIGN_CEIL(bytes + 1, 4096));

    if (!memory)
        errx(EXIT_FAILURE, "cannot allocate %zu bytes", bytes);
    return memset(memory, 0, bytes);
}

const char *pages_of(const struct shfi_window *window, const void *memory)
{
    static const char *const names[] = {"4 KiB", "2 MiB transparent", "2 MiB"};

    return names[window_pages_at(window, memory)];
}

static inline uint64_t pattern_word(size_t position, uint64_t seed)
{
    uint64_t mixed = scatter(seed * 0x100000001 + position + 1);

    return mixed ^ mixed >> 29;
}

void pattern_fill(void *data, size_t length, uint64_t seed)
{
    size_t at = 0;

    for (; at + sizeof seed <= length; at += sizeof seed)
        *(loose_uint64 *)((uint8_t *)data + at) = pattern_word(at, seed);
    memcpy((uint8_t *)data + at, &(uint64_t){pattern_word(at, seed)}, length - at);
}

bool pattern_holds(const void *data, size_t length, uint64_t seed)
{
    uint64_t difference = 0;
    size_t at = 0;

    for (; at + sizeof seed <= length; at += sizeof seed)
        difference |= *(const loose_uint64 *)((const uint8_t *)data + at) ^ pattern_word(at, seed);
    return !difference && memcmp((const uint8_t *)data + at, &(uint64_t){pattern_word(at, seed)},
                                 length - at) == 0;
}

static uint64_t sum_over_ranks(struct trial *trial, uint64_t own)
{
    must(shfi_allreduce(trial->job, &own, 1, SHFI_UINT64, SHFI_SUM));
    return own;
}

static void count_frames(struct trial *trial, struct bench_result *result, int sign)
{
    struct shfi_counters hubs[2] = {0};

    shfi_job_counters(trial->job, &hubs[0]);
    if (trial->other_host)
        shfi_window_counters(trial->other_host, &hubs[1]);
    result->frames += sign * (hubs[0].frames_sent + hubs[1].frames_sent);
    result->dropped += sign * (hubs[0].frames_dropped + hubs[1].frames_dropped);
    result->resent += sign * (hubs[0].frames_resent + hubs[1].frames_resent);
}

/* The time is the slowest rank's. */
static struct bench_result time_rounds(struct trial *trial, uint64_t rounds)
{
    struct bench_result result = {.size = trial->size};

    count_frames(trial, &result, -1);
    must(shfi_barrier(trial->job));
    uint64_t start = now_ns();

    result.operations = trial->settings->benchmark->run(trial, rounds);
    result.seconds = (double)(now_ns() - start) / SECOND;
    must(shfi_allreduce(trial->job, &result.seconds, 1, SHFI_DOUBLE, SHFI_MAX));
    count_frames(trial, &result, +1);
    return result;
}

/* Finds how many rounds take the time that was asked for. This is also the warm-up. */
static uint64_t rounds_that_fill_the_time(struct trial *trial)
{
    double wanted = trial->settings->seconds;

    time_rounds(trial, 1); /* which makes the connections */
    for (uint64_t rounds = 1;; rounds *= 4) {
        double seconds = time_rounds(trial, rounds).seconds;

        if (seconds >= wanted / 16)
            return ceil(rounds * wanted / seconds);
    }
}

static int ascending(const void *one, const void *other)
{
    return (*(const double *)one > *(const double *)other) -
           (*(const double *)one < *(const double *)other);
}

/* Each sample includes one reading of the clock. */
static void sample_latencies(struct trial *trial, size_t count, struct bench_result *result)
{
    double *times = must_allocate(count * sizeof *times);
    uint64_t before = now_ns();

    for (size_t i = 0; i < count; i++) {
        uint64_t operations = trial->settings->benchmark->run(trial, 1);
        uint64_t after = now_ns();

        times[i] = (double)(after - before) / MICROSECOND / RTE_MAX(operations, UINT64_C(1));
        before = after;
    }
    qsort(times, count, sizeof *times, ascending);
    result->median = times[count / 2];
    result->p99 = times[count * 99 / 100];
    result->longest = times[count - 1];
    free(times);
}

static double value_of(enum unit unit, const struct bench_result *result)
{
    double rate = result->operations / result->seconds;

    if (unit == UNIT_MICROSECONDS)
        return 1e6 / rate;
    return unit == UNIT_MOPS   ? rate / 1e6
           : unit == UNIT_GUPS ? rate / 1e9
                               : rate * result->size / 1e9;
}

static struct bench_result measure_size(struct trial *trial)
{
    const struct bench_spec *benchmark = trial->settings->benchmark;
    uint64_t rounds = benchmark->once ? 1 : rounds_that_fill_the_time(trial);
    struct bench_result result = time_rounds(trial, rounds);

    if (benchmark->unit == UNIT_MICROSECONDS)
        sample_latencies(trial, RTE_MIN(rounds / 4 + 1, (uint64_t)MAX_SAMPLES), &result);
    trial->checking = true;
    must(shfi_sync(trial->job)); /* so that no checked message finds a rank that is not checking */
    if (benchmark->once)
        benchmark->verify(trial);
    else
        benchmark->run(trial, RTE_MIN(rounds / 64 + 2, (uint64_t)MAX_CHECKED_ROUNDS));
    must(shfi_sync(trial->job));
    trial->checking = false;

    result.lost = sum_over_ranks(trial, trial->lost);
    result.errors = sum_over_ranks(trial, trial->errors) + result.lost;
    result.operations = sum_over_ranks(trial, result.operations);
    result.frames = sum_over_ranks(trial, result.frames);
    result.dropped = sum_over_ranks(trial, result.dropped);
    result.resent = sum_over_ranks(trial, result.resent);
    result.value = value_of(benchmark->unit, &result);
    result.pages = trial->pages;
    trial->errors = trial->lost = 0;
    return result;
}

/* Under a launcher, the settings are whatever the job turns out to be. */
static void describe_job(struct bench_settings *settings, const shfi_job *job)
{
    static char driver[32];
    /* A benchmark for one rank can run on any number, each by itself. */
    const int max_ranks =
        settings->benchmark->max_ranks > 1 ? settings->benchmark->max_ranks : LAUNCH_MAX_RANKS;
    const struct fabric_context *fabric = window_fabric(job->window);

    settings->ranks = shfi_ranks(job);
    settings->link = job->fabric.hub ? BENCH_UDP : fabric->slots.count ? BENCH_FABRIC : BENCH_SHM;
    settings->port = fabric->hub ? driver : fabric->slots.count ? "the hub's" : "none";
    if (fabric->hub)
        sscanf(hub_get_config(fabric->hub)->ports.port[0].device, "%31[^,]", driver);
    if (settings->ranks < settings->benchmark->min_ranks || settings->ranks > max_ranks)
        errx(EXIT_FAILURE, "%s runs on %d to %d ranks", settings->benchmark->name,
             settings->benchmark->min_ranks, max_ranks);
}

static int run_bench_rank(struct bench_settings *settings)
{
    struct trial trial = {.settings = settings, .pages = "4 KiB"};
    uint64_t errors = 0;

    must(shfi_join(&trial.job));
    trial.rank = shfi_rank(trial.job);
    if (settings->launched)
        describe_job(settings, trial.job);
    if (settings->benchmark->open)
        settings->benchmark->open(&trial);
    for (size_t i = 0; i < settings->size_count; i++) {
        trial.size = settings->sizes[i];
        struct bench_result result = measure_size(&trial);

        if (trial.rank == 0)
            settings->report(settings, &result);
        errors += result.errors;
    }
    if (settings->benchmark->close)
        settings->benchmark->close(&trial);
    must(shfi_leave(trial.job));
    must(shfi_window_close(trial.other_host));
    return errors && trial.rank == 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int run_forked_rank(void *context, int rank)
{
    struct bench_network *network = context;

    network_enter(network, rank);
    return run_bench_rank(network->settings);
}

int bench_run(struct bench_settings *settings)
{
    struct bench_network network = {.settings = settings};

    if (settings->launched)
        return run_bench_rank(settings);
    return launch(&(struct launch){.ranks = settings->ranks,
                                   .bind = true,
                                   .context = &network,
                                   .body = run_forked_rank,
                                   .before = network_build,
                                   .after = network_remove});
}
