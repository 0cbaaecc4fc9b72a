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
        .room = rte_align32pow2(RTE_MAX(depth, 1U)),
        .depth = depth,
        .sges = sges};
    /* The last slot has room for a whole struct scatter, though it never uses it. */
    queue->slots = malloc((size_t)queue->room * queue->stride + sizeof(struct scatter));
    return queue->slots ? 0 : fail_no_memory();
}

int work_queue_post_receive(struct work_queue *queue, const struct ibv_recv_wr *wr)
{
    struct receive *receive = work_at(queue, queue->posted);

    if (unlikely(queue->posted - queue->done == queue->depth))
        return -ENOMEM;
    if (unlikely(!scatter_set(&receive->scatter, wr->sg_list, wr->num_sge, queue->sges)))
        return -EINVAL;
    receive->id = wr->wr_id;
    queue->posted++;
    return 0;
}

/* Moves a ring's entries to one of another size. */
static bool resize_ring(void **ring, uint32_t *room, uint32_t new_room, uint32_t first,
                        uint32_t end, size_t bytes)
{
    uint8_t *new = calloc(new_room, bytes);

    if (!new)
        return false;
    for (uint32_t count = first; count != end; count++)
        memcpy(new + (count & (new_room - 1)) * bytes,
               (uint8_t *)*ring + (count & (*room - 1)) * bytes, bytes);
    free(*ring);
    *ring = new;
    *room = new_room;
    return true;
}

/* Moderation. */

static void stop_holding(struct moderation *moderation)
{
    if (moderation->held)
        LIST_REMOVE(moderation, entry);
    moderation->held = 0;
}

static void release(struct moderation *moderation)
{
    stop_holding(moderation);
    moderation->pass_on(moderation);
}

static void moderate(struct engine *engine, struct moderation *moderation)
{
    if (likely(moderation->held + 1 >= moderation->limits.count || !moderation->limits.period_us)) {
        release(moderation);
    } else if (!moderation->held++) {
        moderation->due = engine->now + moderation->limits.period_us * MICROSECOND;
        engine->due = RTE_MIN(engine->due, moderation->due);
        LIST_INSERT_HEAD(&engine->holding, moderation, entry);
    }
}

/* Passing on a completion's can begin or end an event queue's, so the search then starts again. */
uint64_t engine_end_moderation(struct engine *engine)
{
    uint64_t due = NEVER;

    for (struct moderation *one = LIST_FIRST(&engine->holding); one;) {
        const bool is_due = one->due <= engine->now;

        due = is_due ? NEVER : RTE_MIN(due, one->due);
        if (is_due)
            release(one);
        one = is_due ? LIST_FIRST(&engine->holding) : LIST_NEXT(one, entry);
    }
    return due;
}

/* Events. */

enum {
    MOST_EQ_DEPTH = 1 << 16
};

static void announce(struct moderation *moderation)
{
    struct eq *eq = container_of(moderation, struct eq, moderation);

    eq->engine->ops->announce(eq->engine->owner, eq);
}

int eq_open(struct engine *engine, struct eq *eq, const struct eq_box *box)
{
    if (!box->depth || box->depth > MOST_EQ_DEPTH)
        return fail(EINVAL, "an event queue holds from 1 to %d events", MOST_EQ_DEPTH);
    if (!resize_ring((void **)&eq->events, &eq->room, rte_align32pow2(box->depth), 0, 0,
                     sizeof *eq->events))
        return fail_no_memory();
    eq->engine = engine;
    eq->depth = box->depth;
    eq->descriptor = -1;
    eq->moderation = (struct moderation){.limits = box->moderation, .pass_on = announce};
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

    return needed <= eq->room ||
           resize_ring((void **)&eq->events, &eq->room, rte_align32pow2(needed), eq->consumed,
                       eq->produced, sizeof *eq->events);
}

// NOLINTBEGIN(misc-no-recursion): a queue warns once, and its warning is an event
static void eq_add(struct eq *eq, struct roce_event event)
{
    if (!eq_make_room(eq, 1))
        return; /* it has warned, and there is no memory */
    eq->events[eq->produced++ & (eq->room - 1)] = event;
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
    *event = eq->events[eq->consumed++ & (eq->room - 1)];
    eq->has_warned &= eq->consumed != eq->produced;
    return true;
}

void engine_forget_events(struct engine *engine, const void *cookie)
{
    struct eq *eq;

    LIST_FOREACH (eq, &engine->eqs, entry) {
        uint32_t kept = eq->consumed;

        for (uint32_t count = eq->consumed; count != eq->produced; count++) {
            if (!cookie || eq->events[count & (eq->room - 1)].cookie != cookie)
                eq->events[kept++ & (eq->room - 1)] = eq->events[count & (eq->room - 1)];
        }
        if (eq->produced != kept) {
            eq->produced = kept;
            engine->ops->announce(engine->owner, eq);
        }
    }
}

/* Completions. */

static void set_armed(struct cq *cq, int armed)
{
    cq->engine->armed_cqs += !!armed - !!cq->armed;
    cq->armed = armed;
}

static void notify(struct moderation *moderation)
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
    return resize_ring((void **)&cq->entries, &cq->room, rte_align32pow2(depth), cq->consumed,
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
    cq->moderation.pass_on = notify;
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

/* Each of the event queue's completion queues may be armed, and is then owed one event. */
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
    if (unlikely(cq->has_overflowed || cq->produced - cq->consumed == cq->room)) {
        if (!cq->has_overflowed)
            engine_raise(cq->engine, &cq->resource,
                         (struct roce_event){IBV_EVENT_CQ_ERR, .number = cq->resource.id,
                                             .cookie = cq->cookie});
        cq->has_overflowed = true;
        return;
    }
    cq->entries[cq->produced++ & (cq->room - 1)] = *entry;
    if (cq->armed == CQ_ARMED || (cq->armed && (is_solicited || entry->status)))
        moderate(cq->engine, &cq->moderation);
}

int cq_take(struct cq *cq, struct ibv_wc *entries, int most)
{
    int count = 0;

    while (count < most && cq->consumed != cq->produced)
        entries[count++] = cq->entries[cq->consumed++ & (cq->room - 1)];
    return !count && unlikely(cq->has_overflowed) ? -EOVERFLOW : count;
}

void cq_forget_qp(struct cq *cq, uint32_t number)
{
    uint32_t kept = cq->consumed;

    for (uint32_t count = cq->consumed; count != cq->produced; count++) {
        if (cq->entries[count & (cq->room - 1)].qp_num != number)
            cq->entries[kept++ & (cq->room - 1)] = cq->entries[count & (cq->room - 1)];
    }
    cq->produced = kept;
}
