/* shfi bench: parses the options, and hands the run to bench/. */
#include <errno.h>

#include "bench/bench.h"
#include "bench/network.h"
#include "command.h"
#include "hfi/job/launcher.h"
#include "launch/launch.h"
#include "options.h"

static const struct bench_spec *const benchmarks[] = {
    &bench_latency, &bench_rate,      &bench_bandwidth, &bench_duplex,
    &bench_incast,  &bench_loopback,  &bench_fwd,       &bench_put,
    &bench_get,     &bench_atomic,    &bench_overtake,  &bench_gups,
    &bench_barrier, &bench_allreduce, &bench_bcast,     &bench_alltoall};

enum {
    OPTION_RANKS = 256,
    OPTION_SIZE,
    OPTION_SECONDS,
    OPTION_LINK,
    OPTION_LOSS,
    OPTION_FAULTS,
    OPTION_LOG2_TABLE,
    OPTION_API,
    OPTION_MALLOC,
    OPTION_COLD,
    OPTION_OFFSET,
    OPTION_IDLE,
    OPTION_JSON,
};

/* Adds the sizes from `first` to `last`, doubling each time. */
static void add_doubling_sizes(struct bench_settings *settings, size_t first, size_t last)
{
    for (size_t size = first; size < last; size = size ? 2 * size : 1)
        settings->sizes[settings->size_count++] = size;
    settings->sizes[settings->size_count++] = last;
}

static void choose_sizes(struct argp_state *state, struct bench_settings *settings, char *text)
{
    static const size_t rfc2544[] = {64, 128, 256, 512, 1024, 1280, 1518, SIZE_IMIX};
    const struct bench_spec *benchmark = settings->benchmark;

    if (!benchmark->max_size) {
        add_doubling_sizes(settings, benchmark->min_size, benchmark->min_size);
    } else if (text) {
        char *first = strsep(&text, ":");
        size_t min = whole_option(state, "--size", first, benchmark->min_size, benchmark->max_size);

        add_doubling_sizes(
            settings, min,
            text ? whole_option(state, "the end of --size", text, min, benchmark->max_size) : min);
    } else if (benchmark->frames) {
        memcpy(settings->sizes, rfc2544, sizeof rfc2544);
        settings->size_count = RTE_DIM(rfc2544);
    } else {
        add_doubling_sizes(settings, benchmark->default_sizes[0], benchmark->default_sizes[1]);
    }
}

/* Checks the options against each other, once all have been read. */
static void check_bench_options(struct argp_state *state, struct bench_settings *settings)
{
    const struct bench_spec *benchmark = settings->benchmark;

    settings->launched = launcher_is_present();
    if (settings->launched && (settings->link != BENCH_SHM || faults_any(&settings->faults)))
        argp_error(state,
                   "under a launcher, the link and its faults are the fabric's: see SHFI_CONFIG");
    /* A loopback runs on one rank, so the default of two is taken to mean one. */
    if (benchmark->max_ranks == 1 && settings->ranks == 2)
        settings->ranks = 1;
    if (settings->ranks < benchmark->min_ranks || settings->ranks > benchmark->max_ranks)
        argp_error(state, "%s runs on %d to %d ranks", benchmark->name, benchmark->min_ranks,
                   benchmark->max_ranks);
    if (settings->link != BENCH_SHM && settings->ranks > NETWORK_MAX_HOSTS)
        argp_error(state, "--link %s has at most %d hosts", bench_link_names[settings->link],
                   NETWORK_MAX_HOSTS);
    if (settings->link == BENCH_SHM && faults_any(&settings->faults))
        argp_error(state, "shared memory has no frames to lose: add --link memif or --link veth");
    if ((settings->cold || settings->offset || settings->idle_peers) && !benchmark->in_pairs)
        argp_error(state, "--cold, --offset and --idle are for messages and RDMA between pairs");
    if (settings->idle_peers && settings->simple_api)
        argp_error(state, "--idle needs --api window");
    choose_sizes(state, settings, settings->context);
}

static int choice_option(struct argp_state *state, const char *option, const char *text,
                         const char *const *names, int count, const char *listed)
{
    for (int i = 0; i < count; i++) {
        if (strcmp(text, names[i]) == 0)
            return i;
    }
    argp_error(state, "%s is %s, not '%s'", option, listed, text);
    return 0;
}

static void choose_benchmark(struct argp_state *state, struct bench_settings *settings,
                             const char *name)
{
    if (settings->benchmark)
        argp_error(state, "name one benchmark, not '%s' too", name);
    for (size_t i = 0; i < RTE_DIM(benchmarks); i++) {
        if (strcmp(name, benchmarks[i]->name) == 0)
            settings->benchmark = benchmarks[i];
    }
    if (!settings->benchmark)
        argp_error(state, "there is no benchmark '%s'", name);
}

static error_t parse_bench_option(int key, char *text, struct argp_state *state)
{
    static const char *const apis[] = {"window", "job"};
    struct bench_settings *settings = state->input;
    double share;

    switch (key) {
    case OPTION_RANKS:
        settings->ranks = whole_option(state, "--ranks", text, 1, LAUNCH_MAX_RANKS);
        return 0;
    case OPTION_SIZE:
        settings->context = text; /* parsed later, once the benchmark is known */
        return 0;
    case OPTION_SECONDS:
        settings->seconds = real_option(state, "--seconds", text, 0.001, 86400);
        return 0;
    case OPTION_LINK:
        settings->link = choice_option(state, "--link", text, bench_link_names, BENCH_VETH + 1,
                                       "shm, memif or veth");
        return 0;
    case OPTION_LOSS:
        settings->faults.drop = real_option(state, "--loss", text, 0, 1);
        return 0;
    case OPTION_FAULTS:
        share = real_option(state, "--faults", text, 0, 1);
        settings->faults = (struct fault_rates){share, share, share, share};
        return 0;
    case OPTION_LOG2_TABLE:
        settings->log2_table = whole_option(state, "--log2-table", text, 1, 40);
        return 0;
    case OPTION_API:
        settings->simple_api =
            choice_option(state, "--api", text, apis, RTE_DIM(apis), "window or job");
        return 0;
    case OPTION_MALLOC:
        settings->plain_memory = true;
        return 0;
    case OPTION_COLD:
        settings->cold = true;
        return 0;
    case OPTION_OFFSET:
        settings->offset = whole_option(state, "--offset", text, 0, 4095);
        return 0;
    case OPTION_IDLE:
        settings->idle_peers = whole_option(state, "--idle", text, 0, 500);
        return 0;
    case OPTION_JSON:
        settings->report = report_json;
        return 0;
    case ARGP_KEY_ARG:
        choose_benchmark(state, settings, text);
        return 0;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "name a benchmark");
        return EINVAL;
    case ARGP_KEY_END:
        check_bench_options(state, settings);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

int command_bench(int argc, char **argv)
{
    static const struct argp_option fixed[] = {
        {"ranks", OPTION_RANKS, "N", 0, "How many to start (default: 2)", 2},
        {"size", OPTION_SIZE, "BYTES|MIN:MAX", 0, "One size, or a range that doubles", 0},
        {"seconds", OPTION_SECONDS, "S", 0, "How long to time each size (default: 0.5)", 0},
        {"link", OPTION_LINK, "shm|memif|veth", 0,
         "Shared memory, or Ethernet frames between a host for each rank", 0},
        {"loss", OPTION_LOSS, "P", 0, "Drop that share of Ethernet frames", 0},
        {"faults", OPTION_FAULTS, "P", 0, "Drop, duplicate, reorder and corrupt that share each",
         0},
        {"log2-table", OPTION_LOG2_TABLE, "N", 0,
         "For gups: the whole table has 2^N words (default: 24)", 0},
        {"api", OPTION_API, "window|job", 0,
         "For messages and RDMA: through shfi/window.h (the default) or shfi.h", 0},
        {"malloc", OPTION_MALLOC, NULL, 0, "Use memory from malloc(), not from shfi_alloc()", 0},
        {"cold", OPTION_COLD, NULL, 0, "Move on through 256 MiB of buffers, which no cache holds",
         0},
        {"offset", OPTION_OFFSET, "BYTES", 0,
         "Send from that far into a page, and receive at twice that", 0},
        {"idle", OPTION_IDLE, "N", 0, "Give the first pair that many more peers, which stay idle",
         0},
        {"json", OPTION_JSON, NULL, 0, "Print one object a line", 0},
        {.doc = "Benchmarks:", .group = 1},
    };
    struct argp_option options[RTE_DIM(fixed) + RTE_DIM(benchmarks) + 1] = {{0}};
    const struct argp argp = {
        .options = options,
        .parser = parse_bench_option,
        .args_doc = "NAME",
        .doc = "Time one kind of work, and check every byte of it in a separate pass.\v"
               "Example:\n  shfi bench gups --ranks 4 --link memif --loss 0.01",
    };
    struct bench_settings settings = {
        .ranks = 2, .seconds = 0.5, .log2_table = 24, .report = report_text};

    memcpy(options, fixed, sizeof fixed);
    for (size_t i = 0; i < RTE_DIM(benchmarks); i++)
        options[RTE_DIM(fixed) + i] = (struct argp_option){.name = benchmarks[i]->name,
                                                           .flags = OPTION_DOC | OPTION_NO_USAGE,
                                                           .doc = benchmarks[i]->work};
    return argp_parse(&argp, argc, argv, 0, NULL, &settings) ? EXIT_FAILURE : bench_run(&settings);
}
