/*
 * Every member's unit in one process, in any placement, taking its steps in a random order. Edges
 * between hosts go through their FIFOs, and reads between hosts finish late and are sometimes lost.
 */
#include <criterion/criterion.h>

#include "hfi/cau/unit.h"
#include "support/exercise.h"
#include "support/untouched.h"

enum {
    MOST = 600,
    MOST_READS = 8,
};

static struct member {
    struct cau_unit unit;
    struct exercise exercise;
    bool is_over;
    struct channel channels[CAU_MOST_EDGES];
    struct cau_neighbour neighbours[CAU_MOST_EDGES];
    struct read {
        uint8_t *to;
        const uint8_t *from;
        size_t length;
    } reads[MOST_READS];
    unsigned read_count;
    bool has_lost_a_read;
} members[MOST]; /* by position */

static struct placement placement;
static struct traffic traffic;
static struct gups_writer no_updates;
static size_t bytes_between_hosts;
static uint64_t seed;

static bool is_local(const struct member *member, uint32_t position)
{
    return placement.hosts[member - members] == placement.hosts[position];
}

static const uint8_t *direct_address(void *owner, uint32_t position, size_t offset, size_t length)
{
    if (offset + length > vector_stage_bytes(&members[position].unit.vector))
        cr_assert_fail("a read goes past the stage");
    return is_local(owner, position) && random_below(&seed, 8)
               ? members[position].unit.vector.stage + offset
               : NULL;
}

static void finish_a_read(struct member *member)
{
    const struct read *read = &member->reads[--member->read_count];

    if (random_below(&seed, 500))
        memcpy(read->to, read->from, read->length);
    else
        member->has_lost_a_read = true;
}

static bool start_read(void *owner, uint32_t position, size_t offset, size_t length, uint8_t *to)
{
    struct member *member = owner;

    if (member->read_count == MOST_READS) {
        finish_a_read(member);
        return false;
    }
    member->reads[member->read_count++] =
        (struct read){to, members[position].unit.vector.stage + offset, length};
    bytes_between_hosts += is_local(member, position) ? 0 : length;
    return true;
}

static enum cau_reads reads_outcome(void *owner)
{
    struct member *member = owner;
    const bool has_lost = member->has_lost_a_read;

    if (member->read_count) {
        finish_a_read(member);
        return CAU_READS_UNDER_WAY;
    }
    member->has_lost_a_read = false;
    return has_lost ? CAU_READS_LOST : CAU_READS_DONE;
}

static const struct connect_request request = {.job = 1, .log2_lines = {7, 7, 7}};

static void attach_edge(uint32_t position, unsigned edge)
{
    struct member *member = &members[position];
    struct channel *channel = &member->channels[edge];
    const uint32_t other = member->unit.tree.plan.neighbours[edge];
    void *memory = position < other ? untouched(channel_footprint(&request)) : NULL;

    for (unsigned far = 0; !memory; far++) {
        if (far == members[other].unit.tree.plan.edge_count)
            cr_assert_fail("an edge has only one end");
        if (members[other].unit.tree.plan.neighbours[far] == position)
            memory = members[other].channels[far].memory.base;
    }
    channel_init(channel, &request);
    channel_attach(channel, memory, position > other, position < other);
    channel->memory =
        (struct memory){position < other ? memory : NULL, channel_footprint(&request), 0};
    channel->state = CHANNEL_OPEN;
    channel->relayed = !is_local(member, other);
    member->neighbours[edge].wire =
        (struct rdma_wire){channel, cau_header(channel), &traffic, &no_updates};
    member->unit.tree.edges[edge].neighbour = &member->neighbours[edge];
}

static void make_members(const uint32_t *hosts, uint32_t count)
{
    static const struct cau_reader reader = {direct_address, start_read, reads_outcome};

    cr_assert_eq(placement_make(&placement, hosts, count), 0);
    for (uint32_t position = 0; position < count; position++) {
        struct cau_unit *unit = &members[position].unit;

        members[position] =
            (struct member){.unit.vector = {.reader = &reader, .owner = &members[position]}};
        cr_assert_eq(cau_unit_init(unit, 5, &placement, placement.members[position], 0), 0);
        unit->keys = calloc(count, sizeof *unit->keys);
        unit->own_key = position + 1;
        unit->vector.stage = untouched(2 * vector_stage_bytes(&unit->vector));
        unit->vector.read_buffer = unit->vector.stage + vector_stage_bytes(&unit->vector);
        for (unsigned edge = 0; edge < unit->tree.plan.edge_count; edge++)
            attach_edge(position, edge);
    }
}

static void free_members(void)
{
    for (struct member *member = members; member < members + placement.count; member++) {
        for (uint32_t position = 0; position < member->unit.keys_known; position++) {
            if (member->unit.keys[position] != position + 1)
                cr_assert_fail("a key is wrong");
        }
        for (unsigned edge = 0; edge < member->unit.tree.plan.edge_count; edge++)
            memory_unmap(&member->channels[edge].memory);
        munmap(member->unit.vector.stage, 2 * vector_stage_bytes(&member->unit.vector));
        free(member->unit.keys);
    }
    placement_free(&placement);
}

static void take_packets(struct member *member)
{
    struct header header;

    for (unsigned edge = 0; edge < member->unit.tree.plan.edge_count; edge++) {
        struct consumer *fifo = &member->channels[edge].in[FIFO_REQUESTS];

        for (const uint8_t *packet;
             random_below(&seed, 4) && (packet = consumer_peek(fifo, &header));
             consumer_advance(fifo, packet_lines(&header))) {
            if (!cau_takes(&header) || cau_take(&member->neighbours[edge], &header, packet) != 5)
                cr_assert_fail("a packet made no sense");
        }
        consumer_release(fifo);
    }
}

/* Runs the exercise that each member has begun. Returns the status, which all must agree on. */
static unsigned run_units(void)
{
    uint32_t left = placement.count;

    for (struct member *member = members; member < members + placement.count; member++) {
        member->is_over = false;
        cau_start(&member->unit, &member->exercise.call,
                  !cau_check(&member->unit, &member->exercise.call));
    }
    for (unsigned idle = 0; left; idle++) {
        struct member *member = &members[random_below(&seed, placement.count)];
        const unsigned work = cau_work(&member->unit);

        if (idle > 1000 * placement.count)
            cr_assert_fail("the members wait for each other: %s", exercise_name(&member->exercise));
        take_packets(member);
        if (!member->is_over)
            left -= member->is_over = cau_advance(&member->unit, 0);
        idle = cau_work(&member->unit) == work ? idle : 0;
    }
    for (uint32_t position = 1; position < placement.count; position++) {
        if (cau_status(&members[position].unit) != cau_status(&members[0].unit))
            cr_assert_fail("the members got different statuses");
    }
    return cau_status(&members[0].unit);
}

static void begin_exercises(struct exercise exercise)
{
    for (uint32_t position = 0; position < placement.count; position++) {
        members[position].exercise = exercise;
        exercise_begin(&members[position].exercise, placement.members[position]);
    }
}

static void check_exercises(void)
{
    for (struct member *member = members; member < members + placement.count; member++) {
        if (!exercise_end(&member->exercise))
            cr_assert_fail("%s, on %u hosts", exercise_name(&member->exercise),
                           placement.host_count);
    }
}

static void run_collective(enum shfi_collective_kind kind, size_t bytes)
{
    begin_exercises(exercise_of(kind, combination_at(random_next(&seed)), bytes, placement.count,
                                random_next(&seed)));
    cr_assert_eq(run_units(), 0);
    check_exercises();
}

static void make_random_members(uint32_t count, uint32_t most_hosts)
{
    uint32_t hosts[MOST];

    for (uint32_t i = 0; i < count; i++)
        hosts[i] = random_below(&seed, most_hosts);
    make_members(hosts, count);
}

Test(units, every_collective_matches_a_serial_one_in_any_placement)
{
    size_t lengths[MOST_LENGTHS];

    for (uint32_t count = 1; count <= 33; count++) {
        for (uint32_t most_hosts = 2; most_hosts <= 128; most_hosts *= count > 8 ? 8 : 4) {
            make_random_members(count, most_hosts);
            for (int kind = SHFI_BARRIER; kind <= SHFI_ALLTOALL; kind++) {
                for (size_t i = exercise_lengths(
                         kind, count, count < 5 || count == 17 ? SIZE_MAX : 20000, lengths);
                     i--;)
                    run_collective(kind, lengths[i]);
            }
            free_members();
        }
    }
}

Test(units, teams_of_many_levels_and_uneven_sizes_get_it_right)
{
    static const uint32_t shapes[][2] = {{300, 1}, {400, 3}, {MOST, 40}, {MOST, 16383}};

    for (size_t i = 0; i < RTE_DIM(shapes); i++) {
        make_random_members(shapes[i][0], shapes[i][1]);
        cr_assert_geq(members[0].unit.vector.teams.top, 3);
        for (int kind = SHFI_BARRIER; kind <= (i ? SHFI_ALLGATHER : SHFI_ALLTOALL); kind++)
            run_collective(kind, kind_has_blocks(kind) ? 72 : 100000);
        free_members();
    }
}

Test(units, each_host_sends_one_contribution)
{
    for (uint32_t most_hosts = 2; most_hosts <= 20; most_hosts++) {
        size_t crossings = 0;

        make_random_members(40, most_hosts);
        for (struct member *member = members; member < members + placement.count; member++) {
            for (unsigned edge = 0; edge < member->unit.tree.plan.edge_count; edge++)
                crossings += member->channels[edge].relayed;
        }
        cr_assert_eq(crossings, 2 * (placement.host_count - 1));

        bytes_between_hosts = 0;
        begin_exercises(exercise_of(SHFI_ALLREDUCE, combination_at(0), 100000, 40, 1));
        cr_assert_eq(run_units(), 0);
        check_exercises();
        cr_assert_leq(bytes_between_hosts, crossings * 100000 * 5 / 4,
                      "beyond the reads that were lost");
        free_members();
    }
}

Test(units, a_member_whose_call_differs_fails_all_and_changes_nothing)
{
    for (int trial = 0; trial < 400; trial++) {
        const uint32_t count = 2 + random_below(&seed, 12);
        const int kind = 1 + random_below(&seed, SHFI_ALLTOALL);
        const size_t bytes = (size_t)16 << random_below(&seed, 12);

        make_random_members(count, 1 + trial % 5);
        if (trial % 2)
            run_collective(SHFI_ALLREDUCE, 10000); /* so that the keys are known */
        begin_exercises(exercise_of(kind, combination_at(trial % 6), bytes, count, trial));
        struct shfi_collective *odd = &members[random_below(&seed, count)].exercise.call;
        const unsigned difference = random_below(&seed, 6);

        if (difference == 0)
            odd->kind = kind == SHFI_BCAST ? SHFI_BARRIER : SHFI_BCAST;
        else if (difference == 1 && kind_has_root(kind))
            odd->root = (odd->root + 1) % count;
        else if (difference == 2 && kind_combines(kind))
            odd->type ^= odd->type & SHFI_FLOAT ? SHFI_FLOAT : SHFI_UINT32;
        else if (difference == 3 && kind_combines(kind))
            odd->function = trial % 3 ? SHFI_MAX : 9;
        else
            odd->count = difference == 4 ? 1 : odd->count - 1;
        for (struct member *member = members; member < members + count; member++)
            memcpy(member->exercise.wanted, member->exercise.memory, member->exercise.bytes);
        cr_assert_eq(run_units(), CAU_MEMBERS_DIFFER);
        check_exercises();
        run_collective(kind, bytes);
        free_members();
    }
}

Test(units, a_member_with_no_stage_fails_all_until_it_has_one)
{
    make_random_members(7, 2);
    members[3].unit.own_key = 0;
    begin_exercises(exercise_of(SHFI_ALLREDUCE, combination_at(0), 20000, 7, 1));
    cr_assert_eq(run_units(), CAU_NO_MEMORY);
    members[3].unit.own_key = 4;
    cr_assert_eq(run_units(), 0);
    check_exercises();
    free_members();
}
