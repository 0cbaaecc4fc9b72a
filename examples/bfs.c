/*
 * shfi run -n 4 bfs [LOG2-VERTICES]
 *
 * A breadth-first search of a random graph whose vertices are dealt out to the ranks. Each rank
 * claims the neighbours of its part of the frontier with compare-and-swaps, for which it does not
 * wait. Rank 0 then checks every level against a serial search.
 */
#include <err.h>
#include <inttypes.h>
#include <shfi.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    EDGES = 4, /* from each vertex */
    UNSEEN = 0,
    ROOT_LEVEL = 1,
};

static uint64_t vertices;
static size_t ranks;
static size_t each; /* vertex v is element v / ranks of rank v % ranks */

static void check(int status)
{
    if (status < 0)
        errx(EXIT_FAILURE, "%s", shfi_why());
}

static uint32_t *new_list(size_t count)
{
    uint32_t *list = calloc(count, sizeof *list);

    if (!list)
        err(EXIT_FAILURE, NULL);
    return list;
}

static uint32_t neighbour(uint64_t vertex, unsigned edge)
{
    uint64_t bits = (vertex * EDGES + edge + 1) * UINT64_C(0x9E3779B97F4A7C15);

    return ((bits ^ bits >> 32) * UINT64_C(0xD1342543DE82EF95) >> 32) % vertices;
}

static void claim(shfi_array *levels, uint32_t vertex, uint32_t level)
{
    check(shfi_compare_swap(levels, vertex % ranks, vertex / ranks, SHFI_SWAP_IF_EQUAL, UNSEEN,
                            level, NULL));
}

/* Returns how many levels there are. */
static uint32_t search(shfi_job *job, shfi_array *levels)
{
    const uint32_t *own = shfi_local(levels);
    uint32_t *frontier = new_list(each);
    uint32_t level = ROOT_LEVEL;

    claim(levels, 0, level);
    for (;; level++) {
        uint64_t found = 0, found_by_all;

        check(shfi_sync(job));
        for (size_t i = 0; i < each; i++) {
            if (own[i] == level)
                frontier[found++] = i * ranks + shfi_rank(job);
        }
        found_by_all = found;
        check(shfi_allreduce(job, &found_by_all, 1, SHFI_UINT64, SHFI_SUM));
        if (!found_by_all)
            break;
        for (size_t i = 0; i < found * EDGES; i++)
            claim(levels, neighbour(frontier[i / EDGES], i % EDGES), level + 1);
    }
    free(frontier);
    return level - ROOT_LEVEL;
}

/* Returns how many vertices were reached. */
static size_t compare_with_serial(shfi_array *levels)
{
    uint32_t *serial = new_list(each * ranks), *queue = new_list(vertices), *part = new_list(each);
    size_t reached = 1;

    serial[0] = ROOT_LEVEL;
    for (size_t i = 0; i < reached * EDGES; i++) {
        uint32_t from = queue[i / EDGES], to = neighbour(from, i % EDGES);

        if (serial[to] == UNSEEN) {
            serial[to] = serial[from] + 1;
            queue[reached++] = to;
        }
    }
    for (size_t rank = 0; rank < ranks; rank++) {
        check(shfi_get(levels, rank, 0, part, each));
        for (size_t i = 0; i < each; i++) {
            if (part[i] != serial[i * ranks + rank])
                errx(EXIT_FAILURE, "vertex %zu differs from a serial search", i * ranks + rank);
        }
    }
    free(serial);
    free(queue);
    free(part);
    return reached;
}

int main(int argc, char **argv)
{
    char *rest = NULL;
    long log2_vertices = argc > 1 ? strtol(argv[1], &rest, 10) : 20;
    shfi_array *levels;
    shfi_job *job;

    if (argc > 2 || (rest && *rest) || log2_vertices < 1 || log2_vertices > 31)
        errx(EXIT_FAILURE, "Usage: shfi run -n RANKS bfs [LOG2-VERTICES, from 1 to 31]");
    check(shfi_join(&job));
    vertices = UINT64_C(1) << log2_vertices;
    ranks = shfi_ranks(job);
    each = (vertices + ranks - 1) / ranks;
    check(shfi_array_new(job, each, sizeof(uint32_t), &levels));

    uint32_t depth = search(job, levels);

    if (shfi_rank(job) == 0)
        printf("%zu of %" PRIu64 " vertices in %" PRIu32 " levels: the same as a serial search\n",
               compare_with_serial(levels), vertices, depth);
    check(shfi_leave(job));
}
