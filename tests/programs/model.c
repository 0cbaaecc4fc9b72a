/*
 * Usage: model SEED, as two ranks
 *
 * Each rank works on the other's memory with a random mix of one-sided operations, good and bad,
 * and does the same to a plain copy. Every result, status and event must be what the copy says.
 */
#include <err.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <shfi.h>
#include <shfi/window.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "support/random.h"

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0 : errx(1, "line %d: %s (%s)", __LINE__, #condition, shfi_why()))

enum {
    REGION_BYTES = 1500001,
    BATCHES = 60,
    MOST_IN_BATCH = 400, /* more than a peer has room for */
};

/* The last two allow only reading. */
enum {
    REGISTERED,
    ALLOCATED,
    REGISTERED_TO_READ,
    ALLOCATED_TO_READ,
    REGIONS
};

struct operation {
    enum {
        PUT,
        GET,
        ATOMIC,
        UPDATE
    } kind;
    unsigned flags;
    int status;
    size_t length;
    uint8_t *bytes;    /* of a put or get */
    uint8_t *expected; /* of a get */
    uint64_t old;
    uint64_t expected_old;
    unsigned events; /* that have yet to come */
};

static shfi_window *window;
static shfi_peer *peer;
static uint64_t seed;
static uint8_t *own[REGIONS];
static uint8_t copies[REGIONS][REGION_BYTES];
static shfi_key keys[2][REGIONS];
static shfi_key *their_keys;
static struct operation batch[MOST_IN_BATCH];
static uint64_t notifications_asked, notifications_seen; /* sums of lengths and cookies */
static bool partner_is_done;

static void deny_reading_other_processes(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)};

    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
          prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                &(struct sock_fprog){sizeof rules / sizeof rules[0], rules}) == 0);
}

static void take_event(const struct shfi_event *event)
{
    if (event->kind == SHFI_EVENT_WRITTEN || event->kind == SHFI_EVENT_READ) {
        notifications_seen += event->length + event->cookie + (event->kind == SHFI_EVENT_READ);
    } else if (event->kind == SHFI_EVENT_DONE || event->kind == SHFI_EVENT_SENT) {
        struct operation *operation = &batch[event->cookie];

        CHECK(operation->events-- &&
              event->status == (event->kind == SHFI_EVENT_DONE ? operation->status : 0));
        if (operation->kind == PUT)
            memset(operation->bytes, 0xEE, operation->length); /* which is ours again */
    } else {
        CHECK(event->kind == SHFI_EVENT_WRITABLE || event->kind == SHFI_EVENT_MESSAGE);
        partner_is_done |= event->kind == SHFI_EVENT_MESSAGE;
    }
}

static int poll_window(int timeout_ms)
{
    struct shfi_event events[7];
    int count = shfi_window_poll(window, events, 7, timeout_ms);

    for (int i = 0; i < count; i++)
        take_event(&events[i]);
    return count;
}

static size_t choose_length(void)
{
    static const size_t least[] = {0, 1, 8, 1970, 3950, 1, 1, 1};
    static const size_t spread[] = {2, 16, 1, 30, 40, 300, 5000, 60000};
    uint64_t choice = random_below(&seed, 8);

    return random_below(&seed, 150) ? least[choice] + random_below(&seed, spread[choice])
                                    : random_below(&seed, REGION_BYTES);
}

static uint64_t apply_to_model(uint8_t *word, size_t bytes, const struct shfi_atomic *atomic)
{
    const uint64_t mask = UINT64_MAX >> (64 - 8 * bytes);
    uint64_t old = 0, new;

    memcpy(&old, word, bytes);
    switch (atomic->op) {
    case SHFI_ADD:
        new = old + atomic->value;
        break;
    case SHFI_AND:
        new = old & atomic->value;
        break;
    case SHFI_OR:
        new = old | atomic->value;
        break;
    case SHFI_XOR:
        new = old ^ atomic->value;
        break;
    case SHFI_SWAP:
        new = atomic->value;
        break;
    default:
        new = (old == (atomic->compare & mask)) == (atomic->op == SHFI_SWAP_IF_EQUAL)
                  ? atomic->value
                  : old;
    }
    memcpy(word, &new, bytes);
    return old;
}

/*
 * Chooses the operation's address, and sets the status that it must get. Most are near each other.
 */
static shfi_key choose_address(struct operation *operation, uint8_t **in_copy)
{
    const bool is_word = operation->kind >= ATOMIC;
    const uint64_t fault = random_below(&seed, 40);
    const unsigned region =
        random_below(&seed, fault == 0 || operation->kind == GET ? REGIONS : REGISTERED_TO_READ);
    const size_t room = REGION_BYTES - operation->length + 1;
    size_t offset = random_below(&seed, random_below(&seed, 4) && room > 4000 ? 4000 : room);

    offset -= is_word ? offset % operation->length : 0;
    *in_copy = copies[region] + offset;
    operation->status = region >= REGISTERED_TO_READ && operation->kind != GET ? -EPERM : 0;
    if (fault == 1) {
        operation->status = -ERANGE;
        offset = is_word ? (REGION_BYTES + 7) / 8 * 8 : room;
    } else if (fault == 2) {
        operation->status = -EFAULT;
        offset += UINT64_C(1) << 52;
    } else if (fault == 3 && operation->kind == ATOMIC && operation->length > 1) {
        operation->status = -EINVAL;
        offset++;
    }
    return their_keys[region] + offset;
}

static int submit_operation(const struct operation *operation, shfi_key address,
                            const struct shfi_atomic *atomic)
{
    const uint64_t cookie = operation - batch;

    switch (operation->kind) {
    case PUT:
        return shfi_peer_put(peer, address, operation->bytes, operation->length, operation->flags,
                             cookie);
    case GET:
        return shfi_peer_get(peer, address, operation->bytes, operation->length, operation->flags,
                             cookie);
    case ATOMIC:
        return shfi_peer_atomic(peer, atomic, operation->flags, cookie);
    default:
        return shfi_peer_update(peer, atomic->op,
                                &(struct shfi_word_update){address, atomic->value}, 1);
    }
}

static void start_operation(struct operation *operation, unsigned kinds)
{
    static const shfi_op ops[] = {
        SHFI_ADD, SHFI_AND, SHFI_OR, SHFI_XOR, SHFI_SWAP, SHFI_SWAP_IF_EQUAL, SHFI_SWAP_IF_UNEQUAL};
    const unsigned kind = random_below(&seed, kinds);
    const size_t length = kind == UPDATE   ? 8
                          : kind == ATOMIC ? 1U << random_below(&seed, 4)
                                           : choose_length();
    uint8_t *in_copy;
    int status;

    *operation = (struct operation){kind, kind == UPDATE ? SHFI_QUIET : random_below(&seed, 8),
                                    .length = length, .bytes = malloc(length + 1),
                                    .expected = calloc(length + 1, 1)};
    struct shfi_atomic atomic = {choose_address(operation, &in_copy),
                                 length,
                                 ops[random_below(&seed, kind == UPDATE ? 5 : 7)],
                                 random_next(&seed),
                                 random_next(&seed),
                                 kind == ATOMIC && random_below(&seed, 2) ? &operation->old : NULL};

    CHECK(operation->bytes && operation->expected);
    text_fill(operation->bytes, seed, 0, length);
    if (kind == ATOMIC && random_below(&seed, 2))
        memcpy(&atomic.compare, in_copy, length);
    memcpy(operation->expected, operation->status ? operation->bytes : in_copy, length);
    if (!operation->status && kind == PUT)
        memcpy(in_copy, operation->bytes, length);
    if (!operation->status && kind >= ATOMIC)
        operation->expected_old = apply_to_model(in_copy, length, &atomic) * !!atomic.old;
    if (!operation->status && operation->flags & SHFI_TELL_TARGET)
        notifications_asked += length + (operation - batch) + (kind == GET);
    operation->events = !(operation->flags & SHFI_QUIET) + !!(operation->flags & SHFI_TELL_SENT);
    while ((status = submit_operation(operation, atomic.word, &atomic)) == -EAGAIN)
        poll_window(-1);
    CHECK(status >= 0);
}

static void run_batch(void)
{
    const unsigned count = 1 + random_below(&seed, MOST_IN_BATCH),
                   kinds = 1 + random_below(&seed, 4);
    int quiet_failure = 0;

    for (unsigned i = 0; i < count; i++) {
        start_operation(&batch[i], kinds);
        if (batch[i].flags & SHFI_QUIET && batch[i].status)
            quiet_failure |= 1 << -batch[i].status % 32;
        if (random_below(&seed, 20) == 0)
            poll_window(0);
    }
    int status = shfi_window_flush(window);

    CHECK(status ? quiet_failure >> -status % 32 & 1 : !quiet_failure);
    while (poll_window(0))
        ;
    for (struct operation *operation = batch; operation < batch + count; operation++) {
        CHECK(!operation->events && operation->old == operation->expected_old);
        CHECK(operation->kind != GET ||
              memcmp(operation->bytes, operation->expected, operation->length) == 0);
        free(operation->bytes);
        free(operation->expected);
    }
}

static void compare_memory(void *compared, int rank, const void *message, size_t length)
{
    for (int region = 0; region < REGIONS; region++)
        CHECK(memcmp(own[region], (const uint8_t *)message + region * REGION_BYTES, REGION_BYTES) ==
              0);
    *(bool *)compared = true;
}

static void make_regions(shfi_key *own_keys)
{
    for (int region = 0; region < REGIONS; region++) {
        unsigned rights = region < REGISTERED_TO_READ ? SHFI_ALLOW_ALL : SHFI_ALLOW_READ;

        if (region == ALLOCATED || region == ALLOCATED_TO_READ)
            CHECK(shfi_region_alloc(window, REGION_BYTES, rights, (void **)&own[region],
                                    &own_keys[region]) == 0);
        else
            CHECK(shfi_region_register(window, own[region] = malloc(REGION_BYTES), REGION_BYTES,
                                       rights, &own_keys[region]) == 0);
        text_fill(own[region], region, 0, REGION_BYTES);
        text_fill(copies[region], region, 0, REGION_BYTES);
    }
}

int main(int argc, char **argv)
{
    shfi_address addresses[2] = {0};
    bool compared = false;
    shfi_job *job;

    deny_reading_other_processes();
    CHECK(argc == 2 && shfi_join(&job) == 0 && shfi_ranks(job) == 2 &&
          shfi_window_open(NULL, &window) == 0);
    const int rank = shfi_rank(job);

    seed = (strtoull(argv[1], NULL, 10) * 2 + rank) << 32;
    make_regions(keys[rank]);
    their_keys = keys[!rank];
    addresses[rank] = shfi_window_address(window);
    CHECK(shfi_allreduce(job, keys, 2 * REGIONS, SHFI_UINT64, SHFI_BIT_OR) == 0 &&
          shfi_allreduce(job, addresses, 2, SHFI_UINT64, SHFI_BIT_OR) == 0 &&
          shfi_peer_open(window, addresses[!rank], &peer) == 0);
    for (int i = 0; i < BATCHES; i++)
        run_batch();

    CHECK(shfi_peer_send(peer, 0, NULL, 0) == 0);
    while (poll_window(partner_is_done ? 0 : -1))
        ;
    int64_t unseen = notifications_asked - notifications_seen;

    shfi_on_message(job, compare_memory, &compared);
    CHECK(shfi_allreduce(job, &unseen, 1, SHFI_INT64, SHFI_SUM) == 0 && unseen == 0 &&
          notifications_seen > 0);
    CHECK(shfi_send(job, !rank, copies, sizeof copies) == 0 && shfi_sync(job) == 0 && compared);
    CHECK(shfi_window_close(window) == 0 && shfi_leave(job) == 0);
    puts("the model matches");
    return 0;
}
