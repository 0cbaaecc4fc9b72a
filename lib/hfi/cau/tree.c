#include "hfi/cau/tree.h"

/* Members in the order of a heap with one or two roots. */
struct heap {
    const uint32_t *positions; /* or NULL, if they run on from `first` */
    uint32_t first;
    uint32_t count;
    uint32_t roots;
    uint32_t me;
};

static unsigned add_edge(struct cau_plan *plan, const struct heap *heap, uint32_t index)
{
    plan->neighbours[plan->edge_count] =
        heap->positions ? heap->positions[index] : heap->first + index;
    return plan->edge_count++;
}

static void add_step(struct cau_plan *plan, enum cau_action action, unsigned edge)
{
    plan->steps[plan->step_count++] = (struct cau_step){action, edge};
}

static void gather_children(struct cau_plan *plan, const struct heap *heap)
{
    uint32_t first = heap->roots + heap->me * CAU_RADIX;

    for (uint32_t child = first; child < first + CAU_RADIX && child < heap->count; child++)
        add_step(plan, CAU_COMBINE_AFTER, add_edge(plan, heap, child));
}

static void go_up(struct cau_plan *plan, const struct heap *heap)
{
    bool is_root = heap->me < heap->roots;
    unsigned edge =
        add_edge(plan, heap, is_root ? 1 - heap->me : (heap->me - heap->roots) / CAU_RADIX);

    add_step(plan, CAU_SEND_UP, edge);
    add_step(plan,
             !is_root   ? CAU_TAKE_RESULT
             : heap->me ? CAU_COMBINE_BEFORE
                        : CAU_COMBINE_AFTER,
             edge);
}

void cau_plan(struct cau_plan *plan, const struct placement *placement, uint32_t position)
{
    const uint32_t host = placement->hosts[position];
    const uint32_t first = placement->host_starts[host];
    const bool spans_hosts = placement->host_count > 1;
    const bool leads = spans_hosts && position == first;
    const struct heap leaders = {placement->host_starts, 0, placement->host_count, 2, host};
    const struct heap local = {NULL, first, placement->host_starts[host + 1] - first,
                               spans_hosts ? 1 : 2, position - first};

    *plan = (struct cau_plan){0};
    gather_children(plan, &local);
    if (leads)
        gather_children(plan, &leaders);
    unsigned children = plan->edge_count;

    if (placement->count > 1)
        go_up(plan, leads ? &leaders : &local);
    while (children--) /* other hosts first, since they have furthest to go */
        add_step(plan, CAU_SEND_DOWN, children);
}
