/* One-sided operations through shfi/window.h. programs/model.c has the random mixes. */
#include <sys/mman.h>

#include "support/windows.h"

SUITE(rdma);

#define MIB ((size_t)1 << 20)

static shfi_window *source, *target;
static shfi_peer *peer;

static void open_both(void)
{
    source = open_window(1);
    assert_ok(shfi_window_open(&(struct shfi_window_options){.borrows = true}, &target));
    peer = connect_to(source, shfi_window_address(target));
}

static uint8_t *allocate_region(shfi_window *window, size_t bytes, unsigned rights, shfi_key *key)
{
    void *base;

    assert_ok(shfi_region_alloc(window, bytes, rights, &base, key));
    return base;
}

static int put_and_wait(shfi_key to, const void *from, size_t length)
{
    assert_ok(shfi_peer_put(peer, to, from, length, 0, 0));
    return expect(source, SHFI_EVENT_DONE).status;
}

static int get_and_wait(shfi_key from, void *to, size_t length)
{
    assert_ok(shfi_peer_get(peer, from, to, length, 0, 0));
    return expect(source, SHFI_EVENT_DONE).status;
}

static uint64_t packets_sent(shfi_window *window)
{
    window_enter(window);
    uint64_t sum = 0;

    for (int kind = TRAFFIC_FULL_RDMA; kind <= TRAFFIC_SMALL_RDMA; kind++)
        sum += window->traffic.sent[kind];
    window_leave(window);
    return sum;
}

/* Waits until the source has mapped the region, which shows as a get that needs no packet. */
static void await_mapping(shfi_key key)
{
    uint8_t byte;

    for (uint64_t before = UINT64_MAX, tries = 0; before != packets_sent(source); usleep(100)) {
        before = packets_sent(source);
        cr_assert(get_and_wait(key, &byte, 1) == 0 && tries++ < WAIT_MS);
    }
}

static int count_mappings(const char *permissions)
{
    return strtol(sh("grep -c '%s.*shfi-region' /proc/%d/maps", permissions, getpid()).out, NULL,
                  10);
}

static void check_model(const char *wrapper, const char *host)
{
    for (int seed = 1; seed <= 2; seed++)
        assert_lines(sh("%s shfi run -n 2 bash -c '%s model %d'", wrapper, host, seed),
                     "the model matches", 2);
}

Test(rdma, random_mixes_match_a_model_on_one_host)
{
    check_model("", "");
}

Test(rdma, random_mixes_match_a_model_on_a_bad_wire_and_over_udp)
{
    need_namespaces();
    check_model("FABRIC='" BAD_NETWORK "' hosts 2", "on $SHFI_RANK");
    check_model("ADDRESSES=1 FABRIC='transport=udp\\n" BAD_NETWORK "' hosts 2", "on $SHFI_RANK");
}

Test(rdma, random_mixes_match_a_model_on_memif)
{
    write_memif_fabric();
    check_model("SHFI_CONFIG=fabric.ini", "SHFI_HOST=h$SHFI_RANK");
}

Test(rdma, the_library_chooses_small_half_or_full_by_itself)
{
    static uint64_t memory[1000], bytes[1000];
    shfi_key key;

    open_both();
    assert_ok(shfi_region_register(target, memory, sizeof memory, SHFI_ALLOW_ALL, &key));
    cr_assert(put_and_wait(key, bytes, 1984) == 0 && get_and_wait(key, bytes, 1984) == 0 &&
              put_and_wait(key, bytes, 1985) == 0);
    assert_ok(shfi_peer_atomic(peer, &(struct shfi_atomic){key, 4, SHFI_ADD, 1, 0, NULL}, 0, 0));
    expect(source, SHFI_EVENT_DONE);
    const uint64_t *sent = source->traffic.sent;

    cr_assert(sent[TRAFFIC_HALF_RDMA] == 2 && sent[TRAFFIC_FULL_RDMA] == 2 &&
              sent[TRAFFIC_SMALL_RDMA] == 1);
    cr_assert_eq(shfi_peer_atomic(peer, &(struct shfi_atomic){key, 3, SHFI_ADD, 1, 0, NULL}, 0, 0),
                 -EINVAL);
    cr_assert_eq(shfi_peer_put(peer, key, bytes, 1, 8, 0), -EINVAL);
}

Test(rdma, allocated_memory_is_mapped_with_its_rights_and_given_back_when_it_is_freed)
{
    shfi_key key, to_read, to_write;
    uint8_t byte = 7;

    open_both();
    uint8_t *memory = allocate_region(target, 3 * MIB, SHFI_ALLOW_ALL, &key);

    allocate_region(target, 100, SHFI_ALLOW_READ, &to_read);
    allocate_region(target, 100, SHFI_ALLOW_WRITE, &to_write);
    cr_assert(put_and_wait(to_write, &byte, 1) == 0 && get_and_wait(to_write, &byte, 1) == -EPERM);
    await_mapping(key);
    await_mapping(to_read);
    cr_assert(count_mappings("rw-s") == 4 && count_mappings("r--s") == 1);
    cr_assert_eq(
        sh("cd /proc/%d/fd; for fd in $(find . -lname '*shfi-region*' -size -2 -o -lname "
           "'*shfi-region*'); do "
           "[ $(stat -Lc %%s $fd) = 100 ] && ! echo x 1<>$fd && exit 0; done 2>/dev/null; exit 1",
           getpid())
            .status,
        0, "what may only be read is sealed");

    uint64_t before = packets_sent(source);

    cr_assert(put_and_wait(key + 3 * MIB - 1, &byte, 1) == 0 && memory[3 * MIB - 1] == 7 &&
              packets_sent(source) == before);
    cr_assert(put_and_wait(key + 3 * MIB, &byte, 1) == -ERANGE &&
              put_and_wait(to_read, &byte, 1) == -EPERM &&
              get_and_wait(to_read + 100, &byte, 1) == -ERANGE);
    assert_ok(shfi_region_deregister(target, key));
    cr_assert_eq(put_and_wait(key, &byte, 1), -EFAULT);
    assert_contains(shfi_why(), "not that of a registered region");
    for (int tries = 0; count_mappings("rw-s") != 2; usleep(1000))
        cr_assert_lt(tries++, 1000);
    cr_assert(shfi_window_close(source) == 0 && shfi_window_close(target) == 0 &&
              count_mappings("") == 0);
}

Test(rdma, a_window_reaches_its_own_regions)
{
    uint8_t memory[5000] = {0}, bytes[sizeof memory];
    shfi_key key;

    source = open_window(1);
    peer = connect_to(source, shfi_window_address(source));
    assert_ok(shfi_region_register(source, memory, sizeof memory, SHFI_ALLOW_WRITE, &key));
    text_fill(bytes, 1, 0, sizeof bytes);
    cr_assert(put_and_wait(key, bytes, sizeof bytes) == 0 &&
              text_matches(memory, 1, 0, sizeof memory));
    cr_assert(get_and_wait(key, bytes, 1) == -EPERM &&
              put_and_wait(key + 1, bytes, sizeof bytes) == -ERANGE);
}

/*
 * Maps `bytes` that cost little memory, being the same 32 MiB over and over, and then `own_bytes`
 * of ordinary memory.
 */
static uint8_t *map_repeated(size_t bytes, size_t own_bytes)
{
    uint8_t *base = mmap(NULL, bytes + own_bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    int file = memfd_create("repeated", MFD_CLOEXEC);

    cr_assert(base != MAP_FAILED && ftruncate(file, 32 * MIB) == 0);
    for (size_t at = 0; at < bytes; at += 32 * MIB)
        cr_assert_neq(mmap(base + at, 32 * MIB, PROT_READ | PROT_WRITE,
                           MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0),
                      MAP_FAILED);
    close(file);
    return base;
}

Test(rdma, a_transfer_of_over_4_gib_works_and_one_that_is_a_byte_too_long_changes_nothing)
{
    const size_t four_gib = 4096 * MIB, length = four_gib + MIB;
    uint8_t *ours = map_repeated(four_gib, 2 * MIB), *theirs = map_repeated(four_gib, MIB);
    shfi_key key;

    open_both();
    assert_ok(shfi_region_register(target, theirs, length, SHFI_ALLOW_ALL, &key));
    text_fill(ours + four_gib - 32 * MIB, 1, 0, 33 * MIB);
    cr_assert(put_and_wait(key + length - 70 * MIB + 1, ours, 70 * MIB) == -ERANGE &&
              !memchr(theirs + four_gib - 32 * MIB, ours[1], 33 * MIB));
    cr_assert(put_and_wait(key, ours, length) == 0 &&
              text_matches(theirs + four_gib - 32 * MIB, 1, 0, 33 * MIB));
    memset(ours + four_gib - 32 * MIB, 0, 33 * MIB);
    cr_assert(get_and_wait(key, ours, length) == 0 &&
              text_matches(ours + four_gib - 32 * MIB, 1, 0, 33 * MIB) && !ours[length]);
}

Test(rdma, a_message_overtakes_a_long_transfer_but_not_a_fence)
{
    const size_t length = 1024 * MIB;
    uint8_t *ours = map_repeated(length, MIB), *theirs = map_repeated(length, MIB);
    volatile uint8_t *last = theirs + length;
    bool overtook = false;
    shfi_key key;

    open_both();
    assert_ok(shfi_region_register(target, theirs, length + 1, SHFI_ALLOW_ALL, &key));

    /* It may take several tries, since this thread may be kept waiting while the engines run. */
    for (int tries = 1; !overtook; tries++) {
        cr_assert_lt(ours[length] = tries, 10);
        cr_assert(shfi_peer_put(peer, key, ours, length + 1, SHFI_QUIET, 0) == 0 &&
                  shfi_peer_send(peer, 0, "", 0) == 0);
        expect(target, SHFI_EVENT_MESSAGE);
        overtook = *last != tries;
        cr_assert(shfi_peer_fence(peer, 5) == 0 && shfi_peer_post(peer, 0, "", 0, 6) == 0);
        cr_assert(expect(source, SHFI_EVENT_FENCED).cookie == 5 && *last == tries);
        cr_assert_eq(expect(source, SHFI_EVENT_SENT).cookie, 6);
        expect(target, SHFI_EVENT_MESSAGE);
    }
}

Test(rdma, a_prefence_frees_the_buffers_and_the_target_is_told_where_a_put_went)
{
    static uint8_t memory[3 * MIB], bytes[sizeof memory];
    shfi_key key;

    open_both();
    assert_ok(shfi_region_register(target, memory, sizeof memory, SHFI_ALLOW_ALL, &key));
    text_fill(bytes, 1, 0, sizeof bytes);
    cr_assert(shfi_peer_put(peer, key + 5, bytes, sizeof bytes - 5, SHFI_QUIET | SHFI_TELL_TARGET,
                            77) == 0 &&
              shfi_peer_prefence(peer, 88) == 0);
    cr_assert_eq(expect(source, SHFI_EVENT_SENT).cookie, 88);
    memset(bytes, 0, sizeof bytes);
    struct shfi_event event = expect(target, SHFI_EVENT_WRITTEN);

    cr_assert(event.cookie == 77 && event.offset == key + 5 && event.data == memory + 5 &&
              event.length == sizeof bytes - 5);
    cr_assert(text_matches(event.data, 1, 0, event.length));
}

Test(rdma, unread_messages_hold_up_nothing_and_no_unread_notification_is_lost)
{
    static uint64_t word;
    struct shfi_event event;
    uint64_t old = 0, asked = 0;
    shfi_key key;

    open_both();
    assert_ok(shfi_region_register(target, &word, sizeof word, SHFI_ALLOW_ALL, &key));
    while (shfi_peer_send(peer, 0, "", 0) == 0)
        ;
    while (asked < RDMA_NOTIFICATIONS + 100) {
        if (shfi_peer_atomic(peer, &(struct shfi_atomic){key, 8, SHFI_ADD, 1, 0, &old},
                             SHFI_QUIET | SHFI_TELL_TARGET, asked) == 0)
            asked++;
        else
            shfi_window_poll(source, &event, 1, 1);
    }
    for (uint64_t seen = 0; seen < asked && shfi_window_poll(target, &event, 1, WAIT_MS) == 1;)
        cr_assert(event.kind == SHFI_EVENT_MESSAGE || event.cookie == seen++);
    cr_assert(shfi_window_flush(source) == 0 && old == asked - 1 && word == asked);
}

static shfi_key shared_key;

/* Keeps its ring full of long reads and fetching atomics, as the other side does. */
static int flood(shfi_window *window)
{
    enum {
        OPERATIONS = 6000,
        LENGTH = 100000
    };
    static uint64_t memory[LENGTH / 8], bytes[LENGTH / 8], old;
    struct shfi_event events[16];
    int started = 0, done = 0, messages = 0;

    if (shfi_region_register(window, memory, sizeof memory, SHFI_ALLOW_ALL, &shared_key) ||
        shfi_peer_open(window, SHFI_ADDRESS(0, 3 - address_window(shfi_window_address(window))),
                       &peer) ||
        shfi_peer_post(peer, 0, "", 0, 0))
        return 1;
    while (done < OPERATIONS || messages < 2) {
        while (messages && started < OPERATIONS &&
               (started % 2
                    ? shfi_peer_atomic(
                          peer, &(struct shfi_atomic){shared_key, 8, SHFI_ADD, 1, 0, &old}, 0, 0)
                    : shfi_peer_get(peer, shared_key, bytes, LENGTH, 0, 0)) == 0)
            started++;
        int count = shfi_window_poll(window, events, 16, WAIT_MS);

        for (int i = 0; i < count; i++) {
            messages += events[i].kind == SHFI_EVENT_MESSAGE;
            if (events[i].kind == SHFI_EVENT_DONE &&
                (events[i].status || (++done == OPERATIONS && shfi_peer_send(peer, 0, "", 0))))
                return 2;
        }
        if (!count)
            return 3;
    }
    return old == OPERATIONS / 2 - 1 && memory[0] == OPERATIONS / 2 ? 0 : 4;
}

Test(rdma, two_windows_that_flood_each_other_with_reads_do_not_deadlock)
{
    pid_t one = spawn_window(1, flood), other = spawn_window(2, flood);

    cr_assert(exit_status(one) == 0 && exit_status(other) == 0);
}

static int offer_and_wait(shfi_window *window)
{
    static uint64_t word;

    return shfi_region_register(window, &word, sizeof word, SHFI_ALLOW_ALL, &shared_key) ||
           shfi_peer_open(window, SHFI_ADDRESS(0, 1), &peer) ||
           shfi_peer_post(peer, 0, &shared_key, sizeof shared_key, 0) ||
           expect(window, SHFI_EVENT_SENT).status || pause();
}

Test(rdma, what_a_dead_target_had_not_answered_completes_with_an_error)
{
    pid_t child = spawn_window(2, offer_and_wait);
    uint64_t word;

    source = open_window(1);
    struct shfi_event event = expect(source, SHFI_EVENT_MESSAGE);
    shfi_key key = *(const shfi_key *)event.data;

    peer = event.peer;
    cr_assert(get_and_wait(key, &word, sizeof word) == 0 && kill(child, SIGSTOP) == 0 &&
              waitpid(child, NULL, WUNTRACED) == child);
    for (int i = 0; i < RDMA_OPERATIONS; i++)
        assert_ok(shfi_peer_get(peer, key, &word, sizeof word, 0, i));
    cr_assert(shfi_peer_get(peer, key, &word, sizeof word, 0, 0) == -EAGAIN &&
              kill(child, SIGKILL) == 0);
    for (uint64_t i = 0; i < RDMA_OPERATIONS; i++) {
        event = expect(source, SHFI_EVENT_DONE);
        cr_assert(event.cookie == i && event.status == -ECONNRESET);
    }
    cr_assert_eq(shfi_peer_get(peer, key, &word, sizeof word, 0, 0), -ECONNRESET);
    expect(source, SHFI_EVENT_GONE);
}

/* Posts a message and checks its arrival. Returns the length of the message's first event. */
static size_t post_and_read(const uint8_t *bytes, size_t length)
{
    struct shfi_event event;
    size_t first = 0;

    assert_ok(shfi_peer_post(peer, 9, bytes, length, 0));
    do {
        event = expect(target, SHFI_EVENT_MESSAGE);
        first = first ? first : event.length;
        cr_assert(event.tag == 9 && event.total == length &&
                  memcmp(event.data, bytes + event.offset, event.length) == 0);
    } while (event.offset + event.length < length);
    cr_assert_eq(shfi_window_poll(source, &event, 1, 0), first != length,
                 "it is not sent while it is being read");
    cr_assert(shfi_window_poll(target, &event, 1, 0) == 0 &&
              (first != length || expect(source, SHFI_EVENT_SENT).status == 0));
    return first;
}

Test(rdma, a_long_message_from_allocated_memory_is_read_in_place_unless_its_sender_has_closed)
{
    shfi_key key;

    open_both();
    uint8_t *bytes = allocate_region(source, MIB, SHFI_ALLOW_READ, &key);

    text_fill(bytes, 1, 0, MIB);
    for (int tries = 0; post_and_read(bytes + 8, 100000) != 100000; usleep(1000))
        cr_assert_lt(tries++, WAIT_MS);
    cr_assert_eq(post_and_read(bytes, MIB), MIB);
    cr_assert_lt(post_and_read(bytes + 1, 100000), 100000, "an event's bytes are aligned");

    cr_assert(shfi_peer_post(peer, 0, bytes, MIB, 0) == 0 && shfi_peer_send(peer, 1, "", 0) == 0 &&
              shfi_window_close(source) == 0);
    cr_assert_eq(expect(target, SHFI_EVENT_MESSAGE).tag, 1);
    cr_assert_eq(expect(target, SHFI_EVENT_GONE).status, -EPIPE);
}

/*
 * Requests and replies with random fields, near enough to good ones to get past the first checks.
 */
Test(rdma, a_faulty_peers_packets_reach_nothing_outside_a_region)
{
    enum {
        PAGE = 4096
    };
    uint8_t *pages = mmap(NULL, 3 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct shfi_counters counters;
    struct shfi_event events[16];
    uint64_t seed = 1;
    shfi_peer *back;
    shfi_key key;

    open_both();
    cr_assert_eq(mprotect(pages + PAGE, PAGE, PROT_READ | PROT_WRITE), 0);
    assert_ok(shfi_region_register(target, pages + PAGE, PAGE, SHFI_ALLOW_ALL, &key));
    back = connect_to(target, shfi_window_address(source));
    for (int round = 0; round < 50000; round++) {
        const enum fifo_role role = round % 4 ? FIFO_REQUESTS : FIFO_REPLIES;
        struct rdma_header header =
            rdma_header(&peer->wire, PACKET_FULL_WRITE + random_below(&seed, 20));

        shfi_peer_get(back, 0, pages + PAGE, PAGE - random_below(&seed, 2) * 3000, 0, 0);
        header.word[6] = random_next(&seed);
        set_rdma_source_ea(&header, random_below(&seed, 2) * key + random_below(&seed, 2 * PAGE));
        set_rdma_dest_ea(&header, random_below(&seed, 2) * key + random_below(&seed, 2 * PAGE));
        set_rdma_msg_len(&header, random_below(&seed, UINT64_C(1) << random_below(&seed, 14)));
        window_enter(target);
        set_rdma_epoch(&header, back->source.completed);
        window_leave(target);
        window_enter(source);
        if (rdma_has_room(&peer->wire, role, RDMA_PAYLOAD_BYTES))
            rdma_append(&peer->wire, role, header, pages + PAGE,
                        random_below(&seed, RDMA_PAYLOAD_BYTES));
        channel_publish(&peer->channel, role);
        window_leave(source);
        shfi_window_poll(target, events, 16, 0);
        shfi_window_poll(source, events, 16, 0);
    }
    shfi_window_counters(target, &counters);
    cr_assert(counters.malformed > 1000 && counters.out_of_bounds > 1000 &&
              counters.stale_region > 1000);
}

Test(rdma, an_unopened_peer_that_was_in_an_event_lasts_until_it_is_reported_gone)
{
    static uint64_t word;
    shfi_key key;

    open_both();
    assert_ok(shfi_region_register(target, &word, sizeof word, SHFI_ALLOW_ALL, &key));
    assert_ok(shfi_peer_put(peer, key, &key, sizeof key, SHFI_TELL_TARGET, 0));
    shfi_peer *unopened = expect(target, SHFI_EVENT_WRITTEN).peer;

    shfi_peer_close(peer);
    usleep(100000); /* time for the progress thread to see the close */
    cr_assert_eq(expect(target, SHFI_EVENT_GONE).peer, unopened);
}

Test(rdma, a_notification_that_outlives_its_region_has_no_data)
{
    shfi_key key;

    open_both();
    allocate_region(target, 100, SHFI_ALLOW_ALL, &key);
    assert_ok(shfi_peer_put(peer, key, &key, sizeof key, SHFI_TELL_TARGET, 0));
    expect(source, SHFI_EVENT_DONE);
    assert_ok(shfi_region_deregister(target, key));
    struct shfi_event event = expect(target, SHFI_EVENT_WRITTEN);

    cr_assert(event.status == -EFAULT && !event.data);
}

Test(rdma, a_flush_does_not_fail_for_what_was_acknowledged_before_the_peer_closed)
{
    static uint64_t word;
    shfi_key key;

    open_both();
    assert_ok(shfi_region_register(target, &word, sizeof word, SHFI_ALLOW_ALL, &key));
    cr_assert_eq(put_and_wait(key, &key, sizeof key), 0);
    assert_ok(shfi_window_close(target));
    expect(source, SHFI_EVENT_GONE);
    assert_ok(shfi_window_flush(source));
}
