/*
 * A program whose ranks allocate memory under a cgroup's limit. Its arguments name the scenarios to
 * run. All but count-huge expect a memory limit of 128 MiB.
 */

#include "hfi/job/job.h"
#include "programs/check.h"

#define MIB ((size_t)1 << 20)
#define LIMIT (128 * MIB)

/* Every rank writes to the whole of the next rank's part of a new array, and reads it back. */
static shfi_array *use_array(size_t bytes)
{
    const size_t count = bytes / sizeof(uint64_t);
    const int right = (rank + 1) % ranks;
    uint64_t words[512];
    shfi_array *array;

    CHECK(shfi_array_new(job, count, sizeof(uint64_t), &array) == 0);
    for (size_t at = 0; at + RTE_DIM(words) <= count; at += RTE_DIM(words)) {
        words[0] = at + right;
        CHECK(shfi_put(array, right, at, words, RTE_DIM(words)) == 0);
        CHECK(shfi_get(array, right, at, words, 1) == 0 && words[0] == at + right);
    }
    CHECK(shfi_sync(job) == 0);
    for (size_t at = 0; at + RTE_DIM(words) <= count; at += RTE_DIM(words))
        CHECK(((uint64_t *)shfi_local(array))[at] == at + rank);
    return array;
}

/* With several ranks, each one's part would fit alone. */
static void too_much(void)
{
    shfi_array *array;

    for (int round = 0; round < 3; round++)
        CHECK(shfi_array_new(job, LIMIT * 5 / 4 / ranks, 1, &array) == -ENOMEM);
    CHECK(strstr(shfi_why(), "cgroup's limit of 128 MiB") || strstr(shfi_why(), "another rank"));
}

static void half(void)
{
    CHECK(shfi_array_free(use_array(LIMIT / 2 / ranks)) == 0);
}

/*
 * Allocates regions of each size until they are refused. They are write-only, and so keep no
 * descriptor open: memory runs out before descriptors do.
 */
static void allocate_until_refused(size_t largest, size_t smallest)
{
    uint64_t total = 0;
    shfi_key key;
    void *base;
    int error;

    for (size_t bytes = largest; bytes >= smallest; bytes /= 2) {
        while (!(error = shfi_region_alloc(job->window, bytes, SHFI_ALLOW_WRITE, &base, &key)))
            total += bytes;
        CHECK(error == -ENOMEM);
    }
    CHECK(shfi_allreduce(job, &total, 1, SHFI_UINT64, SHFI_SUM) == 0);
    CHECK(total > LIMIT / 2 && total < LIMIT);
}

static void greedy(void)
{
    allocate_until_refused(16 * MIB, 4096);
}

static void many_small_regions(void)
{
    allocate_until_refused(40 << 10, 40 << 10);
}

/*
 * Prints how many mappings are on reserved hugepages. They can be this rank's part and the next's.
 */
static void count_huge(void)
{
    shfi_array *array = use_array(8 * MIB);
    FILE *maps = fopen("/proc/self/smaps", "re");
    char line[512];
    int count = 0;

    CHECK(maps);
    while (fgets(line, sizeof line, maps))
        count += strstr(line, "KernelPageSize:") && strstr(line, " 2048 kB");
    fclose(maps);
    printf("rank %d has %d huge\n", rank, count);
    CHECK(shfi_array_free(array) == 0);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"too-much", too_much},     {"half", half},
        {"greedy", greedy},         {"crumbs", many_small_regions},
        {"count-huge", count_huge}, {NULL, NULL}};

    return run_scenarios(scenarios, argv + 1, argc - 1);
}
