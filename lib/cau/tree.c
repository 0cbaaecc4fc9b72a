#include "cau/tree.h"

#include <stdbool.h>
#include <stdlib.h>

#include "base/error.h"

/* Members in the order of a heap with one or two roots. */
struct heap {
    size_t *members;
    size_t count;
    size_t roots;
    size_t me; /* an index into `members`; `count` or more if we are not one */
};

static unsigned add_edge(struct cau_plan *plan, size_t member)
{
    plan->neighbours[plan->edge_count] = member;
    return plan->edge_count++;
}

static void add_step(struct cau_plan *plan, enum cau_action action, unsigned edge)
{
    plan->steps[plan->step_count++] = (struct cau_step){action, edge};
}

static void gather_children(struct cau_plan *plan, const struct heap *heap)
{
    size_t first = heap->roots + heap->me * CAU_RADIX;

    for (size_t child = first; child < first + CAU_RADIX && child < heap->count; child++)
        add_step(plan, CAU_COMBINE_AFTER, add_edge(plan, heap->members[child]));
}

static void go_up(struct cau_plan *plan, const struct heap *heap)
{
    bool is_root = heap->me < heap->roots;
    size_t above = is_root ? 1 - heap->me : (heap->me - heap->roots) / CAU_RADIX;
    unsigned edge = add_edge(plan, heap->members[above]);

    add_step(plan, CAU_SEND_REDUCE, edge);
    add_step(plan,
             !is_root   ? CAU_TAKE_RESULT
             : heap->me ? CAU_COMBINE_BEFORE
                        : CAU_COMBINE_AFTER,
             edge);
}

static int by_host(const void *one, const void *other, void *hosts)
{
    size_t a = *(const size_t *)one;
    size_t b = *(const size_t *)other;
    const uint32_t *host = hosts;

    if (host[a] != host[b])
        return host[a] < host[b] ? -1 : 1;
    return a < b ? -1 : 1;
}

int cau_plan(struct cau_plan *plan, const uint32_t *hosts, size_t count, size_t me)
{
    size_t *sorted = calloc(2 * count, sizeof *sorted);

    if (!sorted)
        return fail_no_memory();
    struct heap leaders = {.members = sorted + count, .roots = 2, .me = count};
    struct heap local = {.members = sorted};

    for (size_t i = 0; i < count; i++)
        sorted[i] = i;
    qsort_r(sorted, count, sizeof *sorted, by_host, (void *)hosts);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || hosts[sorted[i]] != hosts[sorted[i - 1]]) {
            leaders.me = sorted[i] == me ? leaders.count : leaders.me;
            leaders.members[leaders.count++] = sorted[i];
        }
        if (hosts[sorted[i]] == hosts[me]) {
            local.members = local.count ? local.members : &sorted[i];
            local.me = sorted[i] == me ? local.count : local.me;
            local.count++;
        }
    }
    bool leads = leaders.count > 1 && leaders.me < count;

    *plan = (struct cau_plan){0};
    local.roots = leaders.count > 1 ? 1 : 2;
    gather_children(plan, &local);
    if (leads)
        gather_children(plan, &leaders);
    unsigned children = plan->edge_count;

    if (count > 1)
        go_up(plan, leads ? &leaders : &local);
    while (children--) /* other hosts first, since they have furthest to go */
        add_step(plan, CAU_SEND_MULTICAST, children);
    free(sorted);
    return 0;
}
