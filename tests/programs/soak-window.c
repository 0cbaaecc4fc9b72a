/*
 * Usage: soak-window HOSTS NUMBER, for programs/soak
 *
 * One of two windows on each host. It keeps messages, puts, gets, updates and atomics going to
 * every other window, checks each byte, and reconnects whenever one goes. On SIGUSR1 it prints a
 * line once it has done a new round with them all. It fails on anything wrong, and on a peer that
 * hangs.
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "programs/must.h"
#include "shfi/window.h"
#include "support/random.h"

enum {
    WINDOWS_PER_HOST = 2,
    MOST_PEERS = 16,
    MOST_BYTES = 300000,
    UPDATES = 100,
    HUNG_SECONDS = 45,
};

/* The first message each way. */
struct hello {
    uint64_t name; /* of the sender's first text */
    shfi_key key;  /* of a counter and then MOST_BYTES, for this connection alone */
};

/* A round's steps, each of which begins when the last has completed. */
enum step {
    HELLO,
    POSTING,
    PUTTING,
    GETTING,
    UPDATING,
    COUNTING,
};

struct partner {
    shfi_address address;
    shfi_peer *peer;
    struct hello ours, theirs;
    bool has_sent_hello;
    bool owes_round;
    enum step step;
    uint32_t sent;
    uint32_t received;
    unsigned updates_left;
    uint64_t updates;
    uint64_t counted;
    size_t length;
    size_t offset;
    time_t active_at;
    uint8_t bytes[MOST_BYTES];
    uint64_t registered[1 + MOST_BYTES / sizeof(uint64_t)]; /* the region, unless it is allocated */
};

static shfi_window *window;
static struct partner partners[MOST_PEERS];
static uint64_t seed, rounds, bytes_checked, departures;
static volatile sig_atomic_t is_asked, must_end;

static size_t length_of(uint64_t name)
{
    return name % 16 ? text_length(name) : scramble(name) % MOST_BYTES;
}

static void connect_partner(struct partner *partner)
{
    const size_t bytes = sizeof partner->registered;

    *partner = (struct partner){partner->address, .owes_round = partner->owes_round,
                                .ours.name = random_next(&seed) >> 32, .active_at = time(NULL)};
    MUST(!(partner->address % 2 ? shfi_region_register(window, partner->registered, bytes,
                                                       SHFI_ALLOW_ALL, &partner->ours.key)
                                : shfi_region_alloc(window, bytes, SHFI_ALLOW_ALL, &(void *){NULL},
                                                    &partner->ours.key)));
    MUST(!shfi_peer_open(window, partner->address, &partner->peer));
    *shfi_peer_context(partner->peer) = partner;
    shfi_peer_post(partner->peer, 0, &partner->ours, sizeof partner->ours, 0);
}

static void disconnect_partner(struct partner *partner)
{
    shfi_peer_close(partner->peer);
    MUST(!shfi_region_deregister(window, partner->ours.key));
}

/* A call fails only if the peer has gone, which an event will say. */
static void send_updates(struct partner *partner)
{
    const struct shfi_word_update one = {partner->theirs.key, 1};
    const struct shfi_atomic count = {partner->theirs.key, sizeof(uint64_t), SHFI_OR,
                                      .old = &partner->counted};

    while (partner->updates_left && shfi_peer_update(partner->peer, SHFI_ADD, &one, 1) == 1)
        partner->updates_left--;
    if (!partner->updates_left && !shfi_peer_atomic(partner->peer, &count, 0, 0))
        partner->step = COUNTING;
}

static void begin_round(struct partner *partner)
{
    const uint64_t name = partner->ours.name + ++partner->sent;

    partner->length = length_of(name);
    partner->offset = sizeof(uint64_t) + random_below(&seed, MOST_BYTES - partner->length);
    partner->step = POSTING;
    text_fill(partner->bytes, name, 0, partner->length);
    shfi_peer_post(partner->peer, partner->sent, partner->bytes, partner->length, 0);
}

static void take_step(struct partner *partner)
{
    const shfi_key place = partner->theirs.key + partner->offset;

    switch (partner->step++) {
    case POSTING:
        shfi_peer_put(partner->peer, place, partner->bytes, partner->length, 0, 0);
        break;
    case PUTTING:
        memset(partner->bytes, 0, partner->length);
        shfi_peer_get(partner->peer, place, partner->bytes, partner->length, 0, 0);
        break;
    case GETTING:
        MUST(text_matches(partner->bytes, partner->ours.name + partner->sent, 0, partner->length));
        bytes_checked += partner->length;
        partner->updates += partner->updates_left = random_below(&seed, UPDATES);
        send_updates(partner);
        break;
    case COUNTING:
        MUST(partner->counted == partner->updates);
        partner->owes_round = false;
        rounds++;
        begin_round(partner);
        break;
    default:
        MUST(!"a completion came for nothing");
    }
}

static void take_message(struct partner *partner, const struct shfi_event *event)
{
    const uint64_t name = partner->theirs.name + partner->received;

    MUST(event->tag == partner->received);
    if (partner->received) {
        MUST(event->total == length_of(name) &&
             text_matches(event->data, name, event->offset, event->length));
    } else {
        MUST(event->total == sizeof partner->theirs);
        memcpy(&partner->theirs, event->data, sizeof partner->theirs);
    }
    bytes_checked += event->length;
    partner->received += event->offset + event->length == event->total;
}

/*
 * A window that reconnects before we have seen its last connection end is disconnected, and tries
 * again.
 */
static void take_event(const struct shfi_event *event)
{
    struct partner *partner = *shfi_peer_context(event->peer);

    if (!partner) {
        shfi_peer_close(event->peer);
        return;
    }
    MUST(event->status != -EPROTO && event->status != -EFAULT && event->status != -ERANGE);
    partner->active_at = event->kind == SHFI_EVENT_MESSAGE ? partner->active_at : time(NULL);
    if (event->kind == SHFI_EVENT_GONE) {
        departures++;
        disconnect_partner(partner);
        connect_partner(partner);
    } else if (event->kind == SHFI_EVENT_MESSAGE) {
        take_message(partner, event);
    } else if (event->kind == SHFI_EVENT_WRITABLE) {
        if (partner->step == UPDATING)
            send_updates(partner);
    } else if (!event->status && partner->step == HELLO) {
        partner->has_sent_hello = true;
    } else if (!event->status) {
        take_step(partner);
    }
    if (partner->step == HELLO && partner->has_sent_hello && partner->received)
        begin_round(partner);
}

static void note_signal(int number)
{
    *(number == SIGUSR1 ? &is_asked : &must_end) = true;
}

int main(int argc, char **argv)
{
    MUST(argc == 3);
    const int hosts = strtol(argv[1], NULL, 10), number = strtol(argv[2], NULL, 10);
    bool owes_answer = false;
    int count = 0;

    signal(SIGUSR1, note_signal);
    signal(SIGTERM, note_signal);
    setlinebuf(stdout);
    arc4random_buf(&seed, sizeof seed);
    if (shfi_window_open(&(struct shfi_window_options){.fixed = true, .number = number}, &window))
        errx(EXIT_FAILURE, "%s", shfi_why());
    for (int i = 0; i < hosts * WINDOWS_PER_HOST && count < MOST_PEERS; i++) {
        partners[count].address = SHFI_ADDRESS(1 + i / WINDOWS_PER_HOST, i % WINDOWS_PER_HOST);
        if (partners[count].address != shfi_window_address(window) % SHFI_ADDRESS(1 << 14, 0))
            connect_partner(&partners[count++]);
    }
    puts("is ready");
    for (struct shfi_event event; !must_end;) {
        const bool was_asked = is_asked;
        bool is_owed = false;

        if (shfi_window_poll(window, &event, 1, 100) > 0)
            take_event(&event);
        for (struct partner *partner = partners; partner < partners + count; partner++) {
            MUST(time(NULL) - partner->active_at < HUNG_SECONDS);
            is_owed |= partner->owes_round |= was_asked;
        }
        if (was_asked)
            is_asked = false;
        if (owes_answer && !is_owed)
            printf("sound %lu %lu %lu\n", rounds, bytes_checked, departures);
        owes_answer = is_owed;
    }
    for (int i = 0; i < count; i++)
        disconnect_partner(&partners[i]);
    shfi_window_close(window);
}
