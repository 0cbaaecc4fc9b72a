/*
 * Collectives: takes the steps of a CAU tree over a window's channels. A local edge writes straight
 * into the neighbour's slot. A member cannot get two operations ahead of a neighbour, so entries A
 * and B need no acknowledgement.
 */
#include <errno.h>

#include "base/error.h"
#include "cau/reduction.h"
#include "window/window.h"

/* Looks at a slot between looks at everything else. */
enum {
    SLOT_SPINS = 64
};

struct shfi_group {
    struct shfi_window *window;
    unsigned id;
    unsigned step;
    uint8_t *data;
    size_t count;
    size_t done;
    struct reduction reduction;
    struct cau_plan plan;
    struct shfi_peer *peers[CAU_MOST_EDGES];
};

static _Atomic uint64_t *sequence_word(uint8_t *packet)
{
    return (_Atomic uint64_t *)(packet + CAU_SEQUENCE_OFFSET);
}

static __rte_noinline bool send_by_fifo(struct shfi_group *group, struct shfi_peer *peer,
                                        struct header header, uint32_t sequence)
{
    struct producer *fifo = &peer->channel.out[FIFO_REQUESTS];

    if (peer->channel.duties & PEER_STAGED)
        engine_publish_updates(peer);
    if (!producer_room(fifo, 1))
        return false;
    fifo_store(sequence_word(producer_next(fifo)), cau_sequence_word(sequence));
    producer_append(fifo, header, 1, reduction_write(&group->reduction, producer_next(fifo)));
    channel_publish(&peer->channel, FIFO_REQUESTS);
    window_run_hub(group->window);
    return true;
}

/* False if the step has to wait. Nothing is owed to a member that has gone. */
static inline bool send_step(struct shfi_group *group, struct shfi_peer *peer,
                             enum cau_action action)
{
    struct channel *channel = &peer->channel;
    struct header header = reduction_header(&group->reduction, peer->wire.header, action);
    uint32_t sequence = peer->cau_sent[group->id] + 1;

    if (unlikely(channel->duties & (PEER_OPENING | PEER_ENDED)))
        return channel->duties & PEER_ENDED;
    if (unlikely(channel->relayed)) {
        if (!send_by_fifo(group, peer, header, sequence))
            return false;
    } else {
        uint8_t *slot = (*channel->slots_out)[group->id][sequence % 2];

        reduction_write(&group->reduction, slot);
        fifo_store(slot, header.word[0]);
        fifo_store(slot + 8, header.word[1]);
        /* Pairs with the acquire in has_arrived(): publishes the rest of the slot. */
        atomic_store_explicit(sequence_word(slot), cau_sequence_word(sequence),
                              memory_order_release);
        channel_notify(channel, WAKE_SLOTS);
    }
    peer->cau_sent[group->id] = sequence;
    group->window->traffic.sent[TRAFFIC_CAU]++;
    return true;
}

static inline bool has_arrived(uint8_t *slot, uint32_t sequence, unsigned spins)
{
    uint64_t expected = cau_sequence_word(sequence);

    while (atomic_load_explicit(sequence_word(slot), memory_order_acquire) != expected) {
        if (!spins--)
            return false;
        rte_pause();
    }
    return true;
}

/*
 * The neighbour may only have closed an earlier connection, which we took for this edge before we
 * knew. So it is called again, and what we sent it is sent again. If it has gone, that call fails.
 */
static __rte_noinline bool renew_edge(struct shfi_group *group)
{
    const struct cau_step *step = &group->plan.steps[group->step];
    struct shfi_peer *old = group->peers[step->edge];
    struct shfi_peer *new;

    if (old->channel.verdict != VERDICT_LEFT ||
        peer_open(group->window, old->channel.call.to, false, &new))
        return false;
    old->edges--;
    new->edges++;
    group->peers[step->edge] = new;
    group->window->has_dead = true;
    group->step -= group->step > 0 && step[-1].edge == step->edge;
    return true;
}

/* A member that has gone counts as having sent a failure, so that every other one hears of it. */
static inline bool receive_step(struct shfi_group *group, struct shfi_peer *peer,
                                enum cau_action action, bool spin)
{
    struct channel *channel = &peer->channel;
    uint32_t sequence = peer->cau_received[group->id] + 1;

    if (likely(channel->slots_in)) {
        uint8_t *slot = (*channel->slots_in)[group->id][sequence % 2];

        if (unlikely(channel->relayed) && !has_arrived(slot, sequence, 0) &&
            (!consumer_is_empty(&channel->in[FIFO_REQUESTS]) ||
             (spin && window_listen(group->window))))
            engine_run(group->window);
        if (has_arrived(slot, sequence, spin && !channel->relayed ? SLOT_SPINS : 0)) {
            reduction_read(&group->reduction, action, slot);
            peer->cau_received[group->id] = sequence;
            group->window->traffic.received++;
            return true;
        }
    }
    if (likely(!(channel->duties & PEER_DRAINED)) || renew_edge(group))
        return false;
    group->reduction.status |= CAU_MEMBER_GONE;
    return true;
}

static inline void begin_lanes(struct shfi_group *group, shfi_type type, enum cau_function function)
{
    group->step = 0;
    reduction_begin(&group->reduction, group->id, type, function, group->count, group->data,
                    RTE_MIN(group->count - group->done, (size_t)CAU_LANES));
}

static int failure(const struct shfi_group *group)
{
    for (unsigned edge = 0;
         group->reduction.status & CAU_MEMBER_GONE && edge < group->plan.edge_count; edge++) {
        const struct channel *channel = &group->peers[edge]->channel;

        if (channel->duties & PEER_DRAINED)
            return fail(ECONNRESET, "the group's member at window %u:%u %s",
                        address_isr(channel->call.to), address_window(channel->call.to),
                        verdict_name(channel->verdict));
    }
    if (group->reduction.status & CAU_MEMBER_GONE)
        return fail(ECONNRESET, "a member of the group has gone, or cannot be reached");
    return fail(EINVAL, "the members of the group made different calls, or passed different "
                        "counts, types or functions");
}

static inline int take_steps(struct shfi_group *group)
{
    struct reduction *reduction = &group->reduction;
    bool spin = !group->window->crowded;

    for (;;) {
        for (; group->step < group->plan.step_count; group->step++) {
            struct cau_step step = group->plan.steps[group->step];
            struct shfi_peer *peer = group->peers[step.edge];

            if (!(step.action <= CAU_SEND_MULTICAST ? send_step(group, peer, step.action)
                                                    : receive_step(group, peer, step.action, spin)))
                return -EAGAIN;
        }
        if (unlikely(reduction->status))
            return failure(group);
        reduction_result(reduction, group->data);
        group->done += reduction->lane_count;
        if (likely(group->done == group->count))
            return 0;
        group->data += reduction->lane_count * cau_type_bytes(reduction->type);
        begin_lanes(group, reduction->type, reduction->function);
    }
}

int group_test(struct shfi_group *group)
{
    window_enter(group->window);
    unsigned before = group->step + group->done;
    int status = take_steps(group);

    group->window->work += group->step + group->done != before;
    window_leave(group->window);
    return status;
}

int group_start(struct shfi_group *group, void *data, size_t count, shfi_type type,
                unsigned function)
{
    group->data = data;
    group->count = count;
    group->done = 0;
    begin_lanes(group, type, function);
    return group_test(group);
}

static int finish(struct shfi_group *group, int status)
{
    struct waiter waiter = {0};

    while (status == -EAGAIN) {
        window_idle(group->window, &waiter);
        window_progress(group->window);
        status = group_test(group);
    }
    return status;
}

int shfi_group_barrier(shfi_group *group)
{
    return finish(group, group_start(group, NULL, 0, 0, CAU_NOP));
}

int shfi_group_allreduce(shfi_group *group, void *data, size_t count, shfi_type type,
                         shfi_function function)
{
    int error = cau_check(type, function);

    return error ? error : finish(group, group_start(group, data, count, type, function));
}

/* Opening and closing. */

static int make_plan(struct shfi_group *group, const shfi_address *members, size_t count)
{
    uint32_t *hosts = calloc(count + 1, sizeof *hosts);
    uint8_t *seen = calloc(1U << ADDRESS_NUMBER_BITS >> 3, 1);
    size_t me = count;
    int error = hosts && seen ? 0 : fail_no_memory();

    for (size_t i = 0; hosts && seen && !error && i < count; i++) {
        uint32_t number = address_number(members[i]);

        if (seen[number / 8] >> number % 8 & 1)
            error = fail(EINVAL, "window %u:%u is in the group twice", address_isr(number),
                         address_window(number));
        seen[number / 8] |= 1U << number % 8;
        hosts[i] = address_isr(number);
        if (address_matches(members[i], group->window->endpoint.address))
            me = i;
    }
    if (!error)
        error = me < count ? cau_plan(&group->plan, hosts, count, me)
                           : fail(EINVAL, "the list of a group's members must include this window");
    free(seen);
    free(hosts);
    return error;
}

/* Leaves the connections open, since the program may be reading from those peers too. */
static void destroy(struct shfi_group *group)
{
    for (unsigned edge = 0; edge < group->plan.edge_count && group->peers[edge]; edge++)
        group->peers[edge]->edges--;
    group->window->has_dead = true;
    group->window->groups[group->id] = NULL;
    free(group);
}

int shfi_group_open(shfi_window *window, unsigned id, const shfi_address *members, size_t count,
                    shfi_group **result)
{
    if (id >= SHFI_GROUP_IDS || window->groups[id])
        return fail(EINVAL, "a group needs an id below %d that is not in use, unlike %u",
                    SHFI_GROUP_IDS, id);
    struct shfi_group *group = window->groups[id] = calloc(1, sizeof *group);

    if (!group)
        return fail_no_memory();
    group->window = window;
    group->id = id;
    int error = make_plan(group, members, count);

    window_enter(window);
    for (unsigned edge = 0; !error && edge < group->plan.edge_count; edge++) {
        error =
            peer_open(window, members[group->plan.neighbours[edge]], false, &group->peers[edge]);
        if (!error)
            group->peers[edge]->edges++;
    }
    if (error)
        destroy(group);
    else
        *result = group;
    window_leave(window);
    return error;
}

void shfi_group_close(shfi_group *group)
{
    if (!group)
        return;
    struct shfi_window *window = group->window;

    window_enter(window);
    destroy(group);
    window_leave(window);
}
