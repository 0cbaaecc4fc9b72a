#include "hfi/cau/tree.h"

/* A tree with one or two roots, numbered like a heap of radix CAU_RADIX. */
struct tree_heap {
    const uint32_t *positions; /* of each node; or NULL if they are consecutive from `first` */
    uint32_t first;
    uint32_t count;
    uint32_t roots;
    uint32_t me;
};

static unsigned add_edge(struct cau_plan *plan, const struct tree_heap *heap, uint32_t index)
{
    plan->neighbours[plan->edge_count] =
        heap->positions ? heap->positions[index] : heap->first + index;
    return plan->edge_count++;
}

static void add_step(struct cau_plan *plan, enum cau_action action, unsigned edge)
{
    plan->steps[plan->step_count++] = (struct cau_step){action, edge};
}

static void add_child_edges(struct cau_plan *plan, const struct tree_heap *heap)
{
    uint32_t first = heap->roots + heap->me * CAU_RADIX;

    for (uint32_t child = first; child < first + CAU_RADIX && child < heap->count; child++)
        add_step(plan, CAU_COMBINE_AFTER, add_edge(plan, heap, child));
}

static void add_parent_edge(struct cau_plan *plan, const struct tree_heap *heap)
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
    const struct tree_heap leaders = {placement->host_starts, 0, placement->host_count, 2, host};
    const struct tree_heap local = {NULL, first, placement->host_starts[host + 1] - first,
                                    spans_hosts ? 1 : 2, position - first};

    *plan = (struct cau_plan){0};
    add_child_edges(plan, &local);
    if (leads)
        add_child_edges(plan, &leaders);
    unsigned children = plan->edge_count;

    if (placement->count > 1)
        add_parent_edge(plan, leads ? &leaders : &local);
    while (children--) /* other hosts first, since they have furthest to go */
        add_step(plan, CAU_SEND_DOWN, children);
}
