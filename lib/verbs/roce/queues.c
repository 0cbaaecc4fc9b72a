/* Queues of work, of completions and of events. */
#include <errno.h>
#include <rte_bitops.h>

#include "core/base/error.h"
#include "verbs/roce/engine.h"

/* Work. */

int work_queue_open(struct work_queue *queue, uint32_t depth, uint32_t sges, size_t head_bytes,
                    size_t inline_bytes)
{
    if (depth > ROCE_MOST_WRS || sges > ROCE_MOST_SGES || inline_bytes > ROCE_MOST_INLINE)
        return fail(EINVAL, "a queue has at most %d requests, of %d parts or %d inline bytes",
                    ROCE_MOST_WRS, ROCE_MOST_SGES, ROCE_MOST_INLINE);
    *queue = (struct work_queue){
        .stride =
            RTE_ALIGN_CEIL(head_bytes + RTE_MAX(sges * sizeof(struct ibv_sge), inline_bytes), 8),
        .capacity = rte_align32pow2(RTE_MAX(depth, 1U)),
        .depth = depth,
        .sges = sges};
    /* The last WQE has room for a whole struct scatter, though it never uses it all. */
    queue->wqes = malloc((size_t)queue->capacity * queue->stride + sizeof(struct scatter));
    return queue->wqes ? 0 : fail_no_memory();
}

int work_queue_post_receive(struct work_queue *queue, const struct ibv_recv_wr *wr)
{
    struct recv_wqe *receive = wqe_at(queue, queue->posted);

    if (unlikely(queue->posted - queue->done == queue->depth))
        return -ENOMEM;
    if (unlikely(!scatter_set(&receive->scatter, wr->sg_list, wr->num_sge, queue->sges)))
        return -EINVAL;
    receive->id = wr->wr_id;
    queue->posted++;
    return 0;
}

/* Moves a ring's entries to one of another size. */
static bool resize_ring(void **ring, uint32_t *capacity, uint32_t new_capacity, uint32_t first,
                        uint32_t end, size_t bytes)
{
    uint8_t *new = calloc(new_capacity, bytes);

    if (!new)
        return false;
    for (uint32_t count = first; count != end; count++)
        memcpy(new + (count & (new_capacity - 1)) * bytes,
               (uint8_t *)*ring + (count & (*capacity - 1)) * bytes, bytes);
    free(*ring);
    *ring = new;
    *capacity = new_capacity;
    return true;
}

/* Moderation. */

static void stop_holding(struct moderation *moderation)
{
    if (moderation->held)
        LIST_REMOVE(moderation, entry);
    moderation->held = 0;
}

static void release_held_events(struct moderation *moderation)
{
    stop_holding(moderation);
    moderation->deliver(moderation);
}

static void moderate(struct engine *engine, struct moderation *moderation)
{
    if (likely(moderation->held + 1 >= moderation->limits.count || !moderation->limits.period_us)) {
        release_held_events(moderation);
    } else if (!moderation->held++) {
        moderation->due = engine->now + moderation->limits.period_us * MICROSECOND;
        engine->due = RTE_MIN(engine->due, moderation->due);
        LIST_INSERT_HEAD(&engine->holding, moderation, entry);
    }
}

/*
 * Delivering a completion event can add its event queue to the list, or remove it. So the scan
 * starts again after each delivery.
 */
uint64_t engine_end_moderation(struct engine *engine)
{
    uint64_t due = NEVER;

    for (struct moderation *one = LIST_FIRST(&engine->holding); one;) {
        const bool is_due = one->due <= engine->now;

        due = is_due ? NEVER : RTE_MIN(due, one->due);
        if (is_due)
            release_held_events(one);
        one = is_due ? LIST_FIRST(&engine->holding) : LIST_NEXT(one, entry);
    }
    return due;
}

/* Events. */

enum {
    MOST_EQ_DEPTH = 1 << 16
};

static void deliver_eq_events(struct moderation *moderation)
{
    struct eq *eq = container_of(moderation, struct eq, moderation);

    eq->engine->ops->eq_changed(eq->engine->owner, eq);
}

int eq_open(struct engine *engine, struct eq *eq, const struct eq_box *box)
{
    if (!box->depth || box->depth > MOST_EQ_DEPTH)
        return fail(EINVAL, "an event queue holds from 1 to %d events", MOST_EQ_DEPTH);
    if (!resize_ring((void **)&eq->events, &eq->capacity, rte_align32pow2(box->depth), 0, 0,
                     sizeof *eq->events))
        return fail_no_memory();
    eq->engine = engine;
    eq->depth = box->depth;
    eq->descriptor = -1;
    eq->moderation = (struct moderation){.limits = box->moderation, .deliver = deliver_eq_events};
    LIST_INSERT_HEAD(&engine->eqs, eq, entry);
    return 0;
}

void eq_close(struct eq *eq)
{
    stop_holding(&eq->moderation);
    LIST_REMOVE(eq, entry);
    free(eq->events);
}

static bool eq_make_room(struct eq *eq, uint32_t events)
{
    const uint32_t needed = eq->produced - eq->consumed + events;

    return needed <= eq->capacity ||
           resize_ring((void **)&eq->events, &eq->capacity, rte_align32pow2(needed), eq->consumed,
                       eq->produced, sizeof *eq->events);
}

// NOLINTBEGIN(misc-no-recursion): a queue warns once, and its warning is an event
static void eq_add(struct eq *eq, struct roce_event event)
{
    if (!eq_make_room(eq, 1))
        return; /* there is no memory, so the event is lost */
    eq->events[eq->produced++ & (eq->capacity - 1)] = event;
    moderate(eq->engine, &eq->moderation);
    if (!eq->has_warned && eq->produced - eq->consumed >= eq->depth - eq->depth / 4) {
        eq->has_warned = true;
        engine_raise(eq->engine, &eq->resource,
                     (struct roce_event){EVENT_ALMOST_OVERFLOW, .number = eq->resource.id});
    }
}

void engine_raise(struct engine *engine, const struct resource *source, struct roce_event event)
{
    struct eq *eq;

    LIST_FOREACH (eq, &engine->eqs, entry) {
        const bool is_own = !source || source->owner == eq->resource.owner;
        struct roce_event copy = event;

        copy.cookie = is_own ? event.cookie : NULL;
        if (eq->mask & EQ_ONLY_VERBS_EVENTS && event.type > EVENT_COMPLETION)
            continue;
        if (eq->mask & (is_own ? EQ_OWN_EVENTS | EQ_ALL_EVENTS : EQ_ALL_EVENTS))
            eq_add(eq, copy);
    }
}
// NOLINTEND(misc-no-recursion)

bool eq_take(struct eq *eq, struct roce_event *event)
{
    if (!eq_has_events(eq))
        return false;
    *event = eq->events[eq->consumed++ & (eq->capacity - 1)];
    eq->has_warned &= eq->consumed != eq->produced;
    return true;
}

void engine_forget_events(struct engine *engine, const void *cookie)
{
    struct eq *eq;

    LIST_FOREACH (eq, &engine->eqs, entry) {
        uint32_t kept = eq->consumed;

        for (uint32_t count = eq->consumed; count != eq->produced; count++) {
            if (!cookie || eq->events[count & (eq->capacity - 1)].cookie != cookie)
                eq->events[kept++ & (eq->capacity - 1)] = eq->events[count & (eq->capacity - 1)];
        }
        if (eq->produced != kept) {
            eq->produced = kept;
            engine->ops->eq_changed(engine->owner, eq);
        }
    }
}

/* Completions. */

static void set_armed(struct cq *cq, int armed)
{
    cq->engine->armed_cqs += !!armed - !!cq->armed;
    cq->armed = armed;
}

static void deliver_cq_event(struct moderation *moderation)
{
    struct cq *cq = container_of(moderation, struct cq, moderation);

    set_armed(cq, CQ_UNARMED);
    eq_add(cq->eq,
           (struct roce_event){EVENT_COMPLETION, .number = cq->resource.id, .cookie = cq->cookie});
}

int cq_resize(struct cq *cq, uint32_t depth)
{
    if (!depth || depth > ROCE_MOST_CQES || depth < cq->produced - cq->consumed)
        return fail(EINVAL,
                    "a completion queue holds from 1 to %d entries, and no fewer than it has",
                    ROCE_MOST_CQES);
    return resize_ring((void **)&cq->entries, &cq->capacity, rte_align32pow2(depth), cq->consumed,
                       cq->produced, sizeof *cq->entries)
               ? 0
               : fail_no_memory();
}

int cq_open(struct engine *engine, struct cq *cq, struct eq *eq, const struct cq_box *box)
{
    int error = cq_resize(cq, box->depth);

    cq->engine = engine;
    cq->eq = eq;
    cq->cookie = box->cookie;
    cq->moderation.deliver = deliver_cq_event;
    if (eq && !error)
        eq->users++;
    return error;
}

void cq_close(struct cq *cq)
{
    stop_holding(&cq->moderation);
    set_armed(cq, CQ_UNARMED);
    engine_forget_events(cq->engine, cq->cookie);
    if (cq->eq)
        cq->eq->users--;
    free(cq->entries);
}

/*
 * Reserves room for one event from each of the event queue's completion queues, since all of them
 * may be armed.
 */
int cq_arm(struct cq *cq, bool only_solicited)
{
    if (!cq->eq || cq->armed == CQ_ARMED)
        return 0;
    if (!eq_make_room(cq->eq, cq->eq->users))
        return fail_no_memory();
    set_armed(cq, only_solicited ? CQ_ARMED_FOR_SOLICITED : CQ_ARMED);
    return 0;
}

void cq_add(struct cq *cq, const struct ibv_wc *entry, bool is_solicited)
{
    if (unlikely(cq->has_overflowed || cq->produced - cq->consumed == cq->capacity)) {
        if (!cq->has_overflowed)
            engine_raise(cq->engine, &cq->resource,
                         (struct roce_event){IBV_EVENT_CQ_ERR, .number = cq->resource.id,
                                             .cookie = cq->cookie});
        cq->has_overflowed = true;
        return;
    }
    cq->entries[cq->produced++ & (cq->capacity - 1)] = *entry;
    if (cq->armed == CQ_ARMED || (cq->armed && (is_solicited || entry->status)))
        moderate(cq->engine, &cq->moderation);
}

int cq_take(struct cq *cq, struct ibv_wc *entries, int most)
{
    int count = 0;

    while (count < most && cq->consumed != cq->produced)
        entries[count++] = cq->entries[cq->consumed++ & (cq->capacity - 1)];
    return !count && unlikely(cq->has_overflowed) ? -EOVERFLOW : count;
}

void cq_forget_qp(struct cq *cq, uint32_t number)
{
    uint32_t kept = cq->consumed;

    for (uint32_t count = cq->consumed; count != cq->produced; count++) {
        if (cq->entries[count & (cq->capacity - 1)].qp_num != number)
            cq->entries[kept++ & (cq->capacity - 1)] = cq->entries[count & (cq->capacity - 1)];
    }
    cq->produced = kept;
}
