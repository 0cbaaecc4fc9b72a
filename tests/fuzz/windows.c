/*
 * Two real windows do to each other what the tape (the fuzzer's input) says, while their channel is
 * damaged. fuzz_packets() changes unread packets between calls. fuzz_fifo() has another thread
 * change any of the channel's memory during a poll.
 */
#include "fuzz/fuzz.h"
#include "hfi/window/internal.h"

enum {
    REGION_BYTES = 20000,
    MOST_STEPS = 64,
    GUARD = 0x5A,
};

/* Registered memory comes from malloc(), so that a sanitiser sees any step past its ends. */
enum region_kind {
    OPEN,
    READ_ONLY,
    MAPPED,
    REGION_KINDS
};

struct end {
    shfi_window *window;
    shfi_peer *peer;
    shfi_group *group;
    uint8_t *regions[REGION_KINDS];
    shfi_key keys[REGION_KINDS];
    unsigned buffer_count;
    void *buffers[2 * MOST_STEPS];
};

static void open_end(struct end *end)
{
    REQUIRE(!shfi_window_open(&(struct shfi_window_options){.peers = 128, .borrows = true},
                              &end->window));
    progress_stop(&end->window->progress); /* so that an input does the same each time */
    for (int kind = OPEN; kind < MAPPED; kind++) {
        REQUIRE(end->regions[kind] = malloc(REGION_BYTES));
        memset(end->regions[kind], GUARD, REGION_BYTES);
        REQUIRE(!shfi_region_register(end->window, end->regions[kind], REGION_BYTES,
                                      kind == OPEN ? SHFI_ALLOW_ALL : SHFI_ALLOW_READ,
                                      &end->keys[kind]));
    }
    REQUIRE(!shfi_region_alloc(end->window, REGION_BYTES, SHFI_ALLOW_ALL,
                               (void **)&end->regions[MAPPED], &end->keys[MAPPED]));
}

static void close_end(struct end *end)
{
    shfi_window_close(end->window);
    REQUIRE(end->regions[READ_ONLY][0] == GUARD &&
            !memcmp(end->regions[READ_ONLY], end->regions[READ_ONLY] + 1, REGION_BYTES - 1));
    free(end->regions[OPEN]);
    free(end->regions[READ_ONLY]);
    while (end->buffer_count)
        free(end->buffers[--end->buffer_count]);
}

static void poll_end(struct end *end)
{
    struct shfi_event events[16];

    endpoint_service(&end->window->endpoint, 0);
    const int count = shfi_window_poll(end->window, events, RTE_DIM(events), 0);

    for (const struct shfi_event *event = events; event < events + count; event++) {
        if (event->kind == SHFI_EVENT_MESSAGE)
            REQUIRE(event->offset <= event->total && event->length <= event->total - event->offset);
        if (event->data)
            touch_bytes(event->data, event->length);
    }
}

static void connect_ends(struct end ends[2])
{
    const shfi_address members[] = {shfi_window_address(ends[0].window),
                                    shfi_window_address(ends[1].window)};

    for (int i = 0; i < 2; i++) {
        REQUIRE(!shfi_peer_open(ends[i].window, members[1 - i], &ends[i].peer));
        while (ends[i].peer->state == PEER_CONNECTING) {
            poll_end(&ends[0]);
            poll_end(&ends[1]);
        }
    }
    for (int i = 0; i < 2; i++)
        REQUIRE(!shfi_group_open(ends[i].window, 0, members, 2, &ends[i].group));
}

static void *new_buffer(struct end *end, size_t bytes)
{
    void *buffer = calloc(1, RTE_MAX(bytes, (size_t)1));

    REQUIRE(buffer);
    return end->buffers[end->buffer_count++] = buffer;
}

static void start_collective(struct end ends[2], struct tape *tape)
{
    struct shfi_collective call = {
        .kind = tape_below(tape, SHFI_ALLTOALL + 1), .type = SHFI_UINT32, .function = SHFI_SUM};

    call.count = tape_length(tape, REGION_BYTES);
    for (int i = 0; i < 2; i++) {
        call.input = new_buffer(&ends[i], 2 * call.count * sizeof(uint32_t));
        call.output = new_buffer(&ends[i], 2 * call.count * sizeof(uint32_t));
        shfi_group_start(ends[i].group, &call, NULL);
    }
}

/* A call may fail, once the channel has been damaged. */
static void make_random_call(struct end ends[2], struct end *end, struct tape *tape)
{
    const shfi_key key = ends[end == ends].keys[tape_below(tape, REGION_KINDS)];
    const shfi_key word = key + 8 * tape_length(tape, REGION_BYTES / 8);
    const size_t length = tape_length(tape, REGION_BYTES + 1);
    const unsigned flags = tape_below(tape, 8);

    switch (tape_below(tape, 8)) {
    case 0:
        shfi_peer_post(end->peer, 0, end->regions[flags % REGION_KINDS], length, 0);
        break;
    case 1:
        shfi_peer_put(end->peer, word, new_buffer(end, length), length, flags, 0);
        break;
    case 2:
        shfi_peer_get(end->peer, word, new_buffer(end, length), length, flags, 0);
        break;
    case 3:
        shfi_peer_atomic(end->peer,
                         &(struct shfi_atomic){word, 1 << length % 4, length / 4 % 8, 1, 0,
                                               new_buffer(end, sizeof(uint64_t))},
                         flags, 0);
        break;
    case 4:
        shfi_peer_update(
            end->peer, flags,
            (struct shfi_word_update[]){{word, 1}, {word, 2}, {key, 3}, {word, 4}, {key, 5}},
            1 + length % 5);
        break;
    case 5:
        shfi_peer_fence(end->peer, 0);
        break;
    case 6:
        start_collective(ends, tape);
        break;
    default:
        shfi_peer_send_burst(
            end->peer, (struct shfi_message[]){{&key, 8, 0}, {&key, 8, 0}, {&key, length % 8, 1}},
            3);
    }
}

/* A line that the end will soon read: in a FIFO, a CAU entry, its peer's counters or the boards. */
static uint8_t *unread_place(const struct end *end, struct tape *tape, size_t kinds)
{
    const struct channel *channel = &end->peer->channel;
    const size_t kind = tape_below(tape, kinds);

    if (kind < CHANNEL_FIFOS) {
        const struct consumer *in = &channel->in[kind];

        return (uint8_t *)in->ring + fifo_offset(in->lines, in->tail + tape_length(tape, 256));
    }
    switch (kind - CHANNEL_FIFOS) {
    case 0:
        return (*channel->cau_entries_in)[0][tape_below(tape, 2)];
    case 1:
        return (uint8_t *)channel->far +
               LINE_BYTES * tape_below(tape, sizeof *channel->far / LINE_BYTES);
    case 2:
        return (uint8_t *)(tape_below(tape, 2) ? channel->own_board->readable
                                               : channel->far_board->offered);
    default:
        return (uint8_t *)channel->memory.base +
               LINE_BYTES * tape_below(tape, channel->memory.bytes / LINE_BYTES);
    }
}

static void play_tape(struct tape *tape, void (*damage)(struct end *end, struct tape *tape))
{
    struct end ends[2] = {0};

    open_end(&ends[0]);
    open_end(&ends[1]);
    connect_ends(ends);
    for (int step = 0; tape->left && step < MOST_STEPS; step++) {
        struct end *end = &ends[tape_below(tape, 2)];
        const size_t choice = tape_below(tape, 4);

        if (choice == 0)
            damage(end, tape);
        else if (choice == 1)
            poll_end(end);
        else
            make_random_call(ends, end, tape);
    }
    for (int i = 0; i < 4; i++)
        poll_end(&ends[i % 2]);
    close_end(&ends[0]);
    close_end(&ends[1]);
}

static void damage_packet(struct end *end, struct tape *tape)
{
    uint8_t *packet = unread_place(end, tape, CHANNEL_FIFOS + 1);

    tape_damage(tape, packet, LINE_BYTES);
    decode_packet_at(packet, packet_lines((struct header *)packet) * LINE_BYTES);
    poll_end(end);
}

void fuzz_packets(struct tape *tape)
{
    play_tape(tape, damage_packet);
}

/* A thread keeps switching one line between two versions, so that two reads of it can differ. */

static struct {
    _Atomic(volatile uint64_t *) line;
    atomic_bool has_started;
    uint64_t versions[2][LINE_BYTES / sizeof(uint64_t)];
} flicker;

static void *keep_flickering(void *unused)
{
    for (volatile uint64_t *line; (line = flicker.line); flicker.has_started = true) {
        for (size_t i = 0; i < 64 * RTE_DIM(flicker.versions[0]); i++) {
            const size_t word = i % RTE_DIM(flicker.versions[0]);

            if (flicker.versions[0][word] != flicker.versions[1][word])
                line[word] = flicker.versions[i / RTE_DIM(flicker.versions[0]) % 2][word];
        }
    }
    return NULL;
}

static void poll_under_flicker(struct end *end, struct tape *tape)
{
    uint8_t *line = unread_place(end, tape, CHANNEL_FIFOS + 4);
    pthread_t thread;

    memcpy(flicker.versions[0], line, LINE_BYTES);
    memcpy(flicker.versions[1], line, LINE_BYTES);
    tape_damage(tape, (uint8_t *)flicker.versions[1], LINE_BYTES);
    flicker.line = (volatile uint64_t *)line;
    flicker.has_started = false;
    REQUIRE(!pthread_create(&thread, NULL, keep_flickering, NULL));
    while (!flicker.has_started)
        sched_yield();
    poll_end(end);
    flicker.line = NULL;
    pthread_join(thread, NULL);
}

void fuzz_fifo(struct tape *tape)
{
    play_tape(tape, poll_under_flicker);
}
