/* A group's life: opening it, seeing that a member has gone, and closing it. */
#include "hfi/window/group.h"

#include "core/base/crc.h"
#include "core/base/error.h"

int shfi_group_members(const shfi_group *group)
{
    return group->unit.members;
}

int shfi_group_member(const shfi_group *group)
{
    return group->unit.member;
}

int group_hold(struct shfi_group *group, shfi_address address, struct shfi_peer **peer)
{
    int error = peer_open(group->window, address, false, peer);

    if (!error)
        (*peer)->group_holds++;
    return error;
}

/* Leaves the connection open, since the program may be reading from that peer too. */
void group_release(struct shfi_group *group, struct shfi_peer *peer)
{
    if (peer)
        peer->group_holds--;
    group->window->may_reap = true;
}

uint64_t window_group_ids(const shfi_window *window)
{
    uint64_t ids = 0;

    for (int id = 0; id < SHFI_GROUP_IDS; id++)
        ids |= (uint64_t)(window->groups[id] != NULL) << id;
    return ids;
}

/* Ending. */

/*
 * Ends the group and queues a FIN for each neighbour. Their engines pass the news on, so no member
 * has to wait for one that is computing.
 */
static void end_group(struct shfi_group *group, struct cau_end_reason why)
{
    group->has_ended = true;
    group->end_reason = why;
    for (unsigned edge = 0; edge < group->unit.tree.plan.edge_count && group->peers[edge]; edge++) {
        edge_end(&group->unit.tree.edges[edge], why);
        if (!peer_has_ended(group->peers[edge]) && group->peers[edge]->use != PEER_CLOSED)
            peer_add_pending(group->peers[edge], ENGINE_GROUP_FINS, 0);
    }
    group->window->work++;
}

/*
 * An edge's channel may have ended only because the neighbour closed an earlier connection, which
 * we took for this edge before we knew that. In that case this connects again, and returns true. If
 * the neighbour really has gone, the new connection fails.
 */
static bool reconnect_edge(struct shfi_group *group, unsigned edge)
{
    struct shfi_peer *old = group->peers[edge];
    const struct cau_history *history = edge_history(&group->unit.tree.edges[edge]);

    if (group->unit.tree.edges[edge].has_received || old->channel.status != CONN_CLOSED ||
        (int32_t)(history->far_fins - history->fins) > 0 ||
        group_hold(group, old->channel.conn.to, &group->peers[edge]))
        return false;
    group_release(group, old);
    cau_restart_edge(&group->unit, edge, &group->peers[edge]->cau);
    return true;
}

void group_check_edges(struct shfi_group *group)
{
    struct cau_end_reason why;

    for (int edge; !group->has_ended && (edge = cau_find_edge_at_eof(&group->unit, &why)) >= 0;) {
        if (!reconnect_edge(group, edge))
            end_group(group, why);
    }
}

/* Opening. */

static int by_number(const void *one, const void *other)
{
    return (int)*(const uint32_t *)one - (int)*(const uint32_t *)other;
}

/* Fails if a member is listed twice. Leaves `numbers` sorted. */
static int check_members(uint32_t *numbers, size_t count)
{
    qsort(numbers, count, sizeof *numbers, by_number);
    for (size_t i = 1; i < count; i++) {
        if (numbers[i] == numbers[i - 1])
            return fail(EINVAL, "window %u:%u is in the group twice", address_isr(numbers[i]),
                        address_window(numbers[i]));
    }
    return 0;
}

/*
 * Orders the members by host and sets up the CAU. `numbers` is scratch space, one for each member.
 */
static int place_members(struct shfi_group *group, unsigned id, const shfi_address *members,
                         size_t count, uint32_t *numbers)
{
    size_t me = count;

    for (size_t i = 0; i < count; i++) {
        numbers[i] = address_number(members[i]);
        me = address_matches(members[i], group->window->endpoint.address) ? i : me;
    }
    if (me == count)
        return fail(EINVAL, "the list of a group's members must include this window");
    const uint32_t signature = checksum_crc32c(numbers, count * sizeof *numbers);
    int error = check_members(numbers, count);

    for (size_t i = 0; i < count; i++)
        numbers[i] = address_isr(members[i]);
    if (error || (error = placement_make(&group->placement, numbers, count)))
        return error;
    for (size_t i = 0; i < count; i++)
        group->members[group->placement.positions[i]].address = members[i];
    return cau_unit_init(&group->unit, id, &group->placement, me, signature);
}

static int connect_edges(struct shfi_group *group)
{
    struct cau_tree *tree = &group->unit.tree;

    for (unsigned edge = 0; edge < tree->plan.edge_count; edge++) {
        int error = group_hold(group, group->members[tree->plan.neighbours[edge]].address,
                               &group->peers[edge]);

        if (error)
            return error;
        tree->edges[edge].neighbour = &group->peers[edge]->cau;
    }
    return 0;
}

void group_free(struct shfi_group *group)
{
    for (struct shfi_request *request, *next = TAILQ_FIRST(&group->requests); (request = next);
         free(request))
        next = TAILQ_NEXT(request, entry);
    placement_free(&group->placement);
    free(group->unit.vector.read_buffer);
    free(group->unit.keys);
    free(group->members);
    free(group);
}

static int make_group(shfi_window *window, unsigned id, const shfi_address *members, size_t count,
                      shfi_group **result)
{
    struct shfi_group *group = aligned_alloc(alignof(shfi_group), sizeof *group);

    if (!group)
        return fail_no_memory();
    *group = (struct shfi_group){.window = window,
                                 .requests = TAILQ_HEAD_INITIALIZER(group->requests),
                                 .unit.vector = {.reader = &stage_reader, .owner = group},
                                 .members = calloc(count, sizeof *group->members)};
    uint32_t *numbers = calloc(count, sizeof *numbers);
    int error = numbers && group->members ? place_members(group, id, members, count, numbers)
                                          : fail_no_memory();

    free(numbers);
    if (error)
        group_free(group);
    else
        *result = group;
    return error;
}

int shfi_group_open(shfi_window *window, unsigned id, const shfi_address *members, size_t count,
                    shfi_group **result)
{
    struct shfi_group *group = NULL;

    if (id >= SHFI_GROUP_IDS || window->groups[id])
        return fail(EINVAL, "a group needs an id below %d that is not in use, unlike %u",
                    SHFI_GROUP_IDS, id);
    if (!count || count > 1U << ADDRESS_NUMBER_BITS)
        return fail(EINVAL, "a group cannot have %zu members", count);
    int error = make_group(window, id, members, count, &group);

    if (!group)
        return error;
    window_enter(window);
    error = connect_edges(group);
    if (!error) {
        window->groups[id] = group;
        window->busy_groups |= group_bit(group); /* a neighbour may have left it already */
    }
    window_leave(window);
    if (error)
        shfi_group_close(group);
    else
        *result = group;
    return error;
}

/* Closing. */

static int test_reads(void *argument)
{
    struct shfi_group *group = argument;

    window_enter(group->window);
    bool is_reading = stage_is_reading(group);

    window_leave(group->window);
    return is_reading ? -EAGAIN : 0;
}

void shfi_group_close(shfi_group *group)
{
    if (!group || group->belongs_to_job)
        return;
    struct shfi_window *window = group->window;

    window_enter(window);
    if (!group->has_ended)
        end_group(group,
                  (struct cau_end_reason){address_number(window->endpoint.address), CONN_OK});
    window->groups[group->unit.id] = NULL;
    window->reporting_groups &= ~group_bit(group);
    engine_run(window);
    window_run_hub(window);
    window_leave(window);
    if (test_reads(group))
        window_wait(window, test_reads, group);

    window_enter(window);
    for (unsigned edge = 0; edge < CAU_MOST_EDGES; edge++)
        group_release(group, group->peers[edge]);
    for (uint32_t position = 0; position < group->placement.count; position++)
        group_release(group, group->members[position].peer);
    window_leave(window);
    stage_close(group);
    group_free(group);
}
