/*
 * Usage: rank SCENARIO..., under shfi run
 *
 * It uses only shfi.h, and fails if a promise of that header does not hold.
 */
#include <signal.h>
#include <sys/resource.h>

#include "programs/check.h"
#include "support/random.h"

enum {
    LONG_BYTES = 3000000
};

static uint64_t received[MOST_RANKS];
static uint8_t text[LONG_BYTES];

static size_t length_of(uint64_t number)
{
    return number == 7 ? LONG_BYTES : text_length(number);
}

static void check_text(void *context, int from, const void *message, size_t length)
{
    uint64_t number = received[from]++;

    CHECK(length == length_of(number) && text_matches(message, number * ranks + from, 0, length));
}

static void send_text(int to, uint64_t number)
{
    text_fill(text, number * ranks + rank, 0, length_of(number));
    CHECK(shfi_send(job, to, text, length_of(number)) == 0);
}

/* Everyone floods everyone. Odd ranks have no handler at first. */
static void all_to_all(void)
{
    for (uint64_t number = 0; number < 300; number++) {
        if (number == (rank % 2 ? 100 : 0))
            shfi_on_message(job, check_text, NULL);
        for (int to = 0; to < ranks; to++)
            send_text(to, number);
    }
    CHECK(shfi_sync(job) == 0);
    for (int from = 0; from < ranks; from++)
        CHECK(received[from] == 300);
}

struct rumour {
    uint64_t phase;
    uint64_t hops;
    uint8_t ballast[1500];
};

static uint64_t phase;

static void spread(void *array, int from, const void *message, size_t length)
{
    struct rumour rumour = *(const struct rumour *)message;

    CHECK(rumour.phase == phase && shfi_barrier(job) == -EDEADLK);
    CHECK(shfi_update(array, 0, phase, SHFI_ADD, 1) == 0);
    for (int i = 1; rumour.hops && i <= 2; i++)
        CHECK(shfi_send(job, (rank + i) % ranks, &(struct rumour){phase, rumour.hops - 1, {0}},
                        sizeof rumour) == 0);
}

/* Handlers send more than the FIFOs hold, and each sync must see the last of it. */
static void rumours(void)
{
    shfi_array *counts;

    CHECK(shfi_array_new(job, 12, 8, &counts) == 0);
    shfi_on_message(job, spread, counts);
    for (phase = 0; phase < 12; phase++) {
        CHECK(shfi_send(job, rank, &(struct rumour){phase, phase, {0}}, sizeof(struct rumour)) ==
              0);
        CHECK(shfi_sync(job) == 0);
        CHECK(rank ||
              ((uint64_t *)shfi_local(counts))[phase] == ranks * ((UINT64_C(2) << phase) - 1));
    }
}

static void updates(void)
{
    shfi_array *array, *bytes;

    CHECK(shfi_array_new(job, 2, 8, &array) == 0 && shfi_array_new(job, 2, 1, &bytes) == 0);
    CHECK(shfi_update(array, ranks, 0, SHFI_ADD, 1) == -ERANGE &&
          shfi_update(array, -1, 0, SHFI_ADD, 1) == -ERANGE);
    CHECK(shfi_update(array, 0, 2, SHFI_ADD, 1) == -ERANGE &&
          shfi_update(bytes, 0, 0, SHFI_ADD, 1) == -EINVAL);
    CHECK(shfi_update_many(array, SHFI_ADD, (struct shfi_update[]){{1, 1}, {2 * ranks, 1}, {1, 1}},
                           3) == -ERANGE);
    for (int i = 0; i < 50000; i++)
        CHECK(shfi_update(array, i % ranks, 0, SHFI_ADD, 1) == 0);
    CHECK(shfi_sync(job) == 0);
    const uint64_t *words = shfi_local(array);

    CHECK(words[0] == (uint64_t)ranks * ((50000 - rank + ranks - 1) / ranks) &&
          words[1] == (rank ? 0U : (unsigned)ranks));
    CHECK(shfi_array_free(array) == 0);
    CHECK(shfi_array_new(job, SIZE_MAX / 16, 8, &array) == -ENOMEM);
    CHECK(ranks == 1 || shfi_array_new(job, rank + 1, 8, &array) == -EINVAL);
}

/* Neither side makes another call until the update has arrived. */
static void computing(void)
{
    shfi_array *array;

    CHECK(shfi_array_new(job, 1, 8, &array) == 0 &&
          shfi_update(array, (rank + 1) % ranks, 0, SHFI_SWAP, 1) == 0);
    while (!*(volatile uint64_t *)shfi_local(array))
        usleep(1000);
}

/*
 * Each kind of atomic adds exactly 1 to the word's count, or changes only the rank's own high bit.
 */
static void hammer_once(shfi_array *word, int kind)
{
    const uint64_t bit = UINT64_C(1) << (63 - rank % 32);
    uint64_t old, seen = 0;

    if (kind == 0) {
        CHECK(shfi_update(word, 0, 0, SHFI_ADD, 1) == 0);
    } else if (kind <= 2) {
        CHECK(shfi_fetch(word, 0, 0, SHFI_ADD, 1, kind == 1 ? &old : NULL) == 0);
    } else if (kind == 3) {
        while (CHECK(shfi_compare_swap(word, 0, 0, SHFI_SWAP_IF_EQUAL, seen, seen + 1, &old) == 0),
               old != seen)
            seen = old;
    } else {
        CHECK(shfi_fetch(word, 0, 0, SHFI_OR, bit, &old) == 0 && !(old & bit));
        CHECK(shfi_fetch(word, 0, 0, SHFI_AND, ~bit, &old) == 0 && old & bit);
        CHECK(shfi_update(word, 0, 0, SHFI_XOR, bit) == 0);
        CHECK(shfi_fetch(word, 0, 0, SHFI_XOR, bit, &old) == 0 && old & bit);
        CHECK(shfi_fetch(word, 0, 0, SHFI_ADD, 1, NULL) == 0);
    }
}

static void hammers(void)
{
    enum {
        ROUNDS = 400
    };
    shfi_array *word;
    uint64_t old, taken = 0;

    CHECK(shfi_array_new(job, 1, 8, &word) == 0);
    for (int i = 0; i < ROUNDS; i++)
        hammer_once(word, i % 5);
    CHECK(shfi_sync(job) == 0 &&
          (rank || *(uint64_t *)shfi_local(word) == (uint64_t)ranks * ROUNDS) &&
          shfi_barrier(job) == 0);

    /* Swaps take the count out, while adds put more in. */
    for (int i = 0; i < ROUNDS; i++, taken += old) {
        CHECK(shfi_update(word, 0, 0, SHFI_ADD, 1) == 0);
        CHECK((i % 2 ? shfi_fetch(word, 0, 0, SHFI_SWAP, 0, &old)
                     : shfi_compare_swap(word, 0, 0, SHFI_SWAP_IF_UNEQUAL, 0, 0, &old)) == 0);
    }
    CHECK(shfi_allreduce(job, &taken, 1, SHFI_UINT64, SHFI_SUM) == 0 &&
          taken == 2U * ranks * ROUNDS);
    CHECK(shfi_fetch(word, 0, 1, SHFI_ADD, 1, &old) == -ERANGE &&
          shfi_fetch(word, 0, 0, SHFI_SWAP_IF_EQUAL, 1, &old) == -EINVAL);
    CHECK(shfi_array_free(word) == 0);
}

enum {
    AREA_BYTES = 30000
};

/*
 * A message goes two ranks on from its origin. That rank puts it in the origin's area on the next.
 */
static void pass_on(void *array, int from, const void *message, size_t length)
{
    int origin = *(const uint8_t *)message;

    if (from == origin && ranks > 1)
        CHECK(shfi_send(job, (rank + 1) % ranks, message, length) == 0);
    else
        CHECK(shfi_put(array, (rank + 1) % ranks, origin * AREA_BYTES, message, length) == 0);
}

/* Plain loads must see what handlers put, and a get what this rank put just before. */
static void puts_from_handlers(void)
{
    const int origin = (rank + 3 * ranks - 3) % ranks;
    shfi_array *array;
    uint8_t *bytes;

    CHECK(shfi_array_new(job, ranks * AREA_BYTES, 1, &array) == 0 &&
          shfi_alloc(job, AREA_BYTES, (void **)&bytes) == 0);
    shfi_on_message(job, pass_on, array);
    for (uint64_t round = 0; round < 60; round++) {
        const size_t length = 2 + text_length(round);
        const uint8_t *area = (uint8_t *)shfi_local(array) + origin * AREA_BYTES;

        text_fill(bytes, round, 0, length);
        CHECK(shfi_put(array, (rank + 3) % ranks, rank * AREA_BYTES + 1, bytes, length) == 0);
        CHECK(shfi_get(array, (rank + 3) % ranks, rank * AREA_BYTES + 1, text, length) == 0 &&
              text_matches(text, round, 0, length));
        bytes[0] = rank;
        CHECK(shfi_send(job, (rank + 1) % ranks, bytes, length) == 0);
        memset(bytes, 0, length);
        CHECK(shfi_sync(job) == 0 && area[0] == origin &&
              text_matches(area + 1, round, 1, length - 1) && shfi_barrier(job) == 0);
    }
    CHECK(shfi_put(array, 0, ranks * AREA_BYTES, bytes, 1) == -ERANGE &&
          shfi_get(array, ranks, 0, bytes, 1) == -ERANGE);
    CHECK(shfi_free(job, bytes + 1) == -EINVAL && shfi_free(job, shfi_local(array)) == -EINVAL &&
          shfi_free(job, bytes) == 0);
    CHECK(shfi_array_free(array) == 0);
}

static void collectives(void)
{
    for (size_t count = 0; count <= 17; count++) {
        float floats[17];
        int64_t least[17];

        for (size_t i = 0; i < count; i++)
            least[i] = -(int64_t)(floats[i] = rank + i);
        CHECK(shfi_allreduce(job, floats, count, SHFI_FLOAT, SHFI_SUM) == 0);
        CHECK(shfi_allreduce(job, least, count, SHFI_INT64, SHFI_MIN) == 0 &&
              shfi_barrier(job) == 0);
        for (int i = 0; i < (int)count; i++)
            CHECK((int)floats[i] == ranks * i + ranks * (ranks - 1) / 2 &&
                  least[i] == 1 - ranks - i);
    }
    if (ranks > 1) {
        CHECK(shfi_allreduce(job, text, rank ? 9 : 17, SHFI_INT32, SHFI_SUM) == -EINVAL);
        CHECK(shfi_allreduce(job, text, 1, SHFI_INT32, rank == ranks - 1 ? SHFI_MAX : SHFI_SUM) ==
              -EINVAL);
    }
}

/* Rank 1 sends and exits at once, without leaving. Rank 0 is slow, and still gets everything. */
static void exits(void)
{
    shfi_array *array;

    CHECK(shfi_array_new(job, 1, 8, &array) == 0);
    shfi_on_message(job, check_text, NULL);
    if (rank == 1) {
        for (uint64_t number = 0; number < 50; number++)
            send_text(0, number);
        CHECK(shfi_update(array, 0, 0, SHFI_ADD, 5) == 0);
        exit(0);
    }
    usleep(100000);
    while (shfi_poll(job, -1) > 0)
        ;
    CHECK(strcmp(shfi_why(), "rank 1 has gone") == 0 && received[1] == 50 &&
          *(uint64_t *)shfi_local(array) == 5);
    exit(0);
}

/* Run it through a shell that hides the status, or the launcher would end the others first. */
static void dies(void)
{
    int status = 0;

    for (int round = 0; !status; round++) {
        if (round == 100 && rank == ranks - 1)
            raise(SIGKILL);
        status = shfi_barrier(job);
    }
    CHECK(status == -ECONNRESET && shfi_leave(job) == -ECONNRESET);
    puts("saw the death");
    exit(0);
}

static shfi_array *newest;

static void update_newest(void *context, int from, const void *message, size_t length)
{
    CHECK(newest && shfi_update(newest, rank, 0, SHFI_ADD, 1) == 0);
}

/* A fast rank's message refers to an array that a slow rank is still making. */
static void eager(void)
{
    shfi_on_message(job, update_newest, NULL);
    for (int round = 0; round < 50; round++) {
        newest = NULL;
        CHECK(shfi_array_new(job, 1, 8, &newest) == 0);
        for (int to = 0; to < ranks; to++)
            CHECK(shfi_send(job, to, "", 0) == 0);
        CHECK(shfi_array_free(newest) == 0);
    }
    shfi_on_message(job, NULL, NULL);
    CHECK(ranks == 1 || (rank ? shfi_barrier(job) : shfi_sync(job)) == -EINVAL);
    CHECK(shfi_send(job, (rank + 1) % ranks, "", 0) == 0);
}

/* A remote update is not held back by a rank that goes on making only its own. */
static void busy(void)
{
    shfi_array *array;

    CHECK(shfi_array_new(job, 2, 8, &array) == 0 &&
          shfi_update(array, (rank + 1) % ranks, 0, SHFI_SWAP, 1) == 0);
    while (!*(volatile uint64_t *)shfi_local(array))
        CHECK(shfi_update(array, rank, 1, SHFI_ADD, 1) == 0);
}

/*
 * The last rank ends without leaving, while rank 0, which has no channel to it, waits for a
 * message.
 */
static void slips_away(void)
{
    if (rank == ranks - 1)
        exit(0);
    CHECK((rank ? shfi_leave(job) : shfi_poll(job, -1)) == -ECONNRESET);
    exit(0);
}

/* Rank 1 makes no call for $NAP seconds. */
static void naps(void)
{
    const char *seconds = getenv("NAP");

    if (rank == 1)
        sleep(seconds ? strtoul(seconds, NULL, 10) : 1);
}

static void syncs(void)
{
    for (int round = 0; round < 10000; round++)
        CHECK(shfi_sync(job) == 0);
}

static void bounce(void *context, int from, const void *message, size_t length)
{
    const int left = *(const int *)message - 1;

    CHECK(left < 0 || shfi_send(job, from, &left, sizeof left) == 0);
}

/* Rank 0 has no memory for a message, so a sync fails while others are still going to and fro. */
static void loses(void)
{
    const size_t bytes = (size_t)128 << 20;
    void *zeros = rank ? calloc(1, bytes) : NULL;

    CHECK(rank || setrlimit(RLIMIT_DATA, &(struct rlimit){bytes, bytes}) == 0);
    shfi_on_message(job, bounce, NULL);
    CHECK(shfi_barrier(job) == 0);
    for (int hops = 1; hops < 7; hops++) {
        CHECK((!rank || shfi_send(job, 0, zeros, bytes) == 0) && shfi_barrier(job) == 0);
        CHECK(!rank || shfi_send(job, 0, &hops, sizeof hops) == 0);
        CHECK(shfi_sync(job) == (rank ? -EIO : -ENOMEM));
        CHECK(shfi_sync(job) == 0);
    }
    free(zeros);
}

/*
 * Sends messages until the file "stop" appears, or until a call fails, which it prints. It makes
 * the file "talking" once traffic is flowing.
 */
static void talks(void)
{
    int32_t stop = 0;
    int status = 0;

    shfi_on_message(job, check_text, NULL);
    for (uint64_t number = 0; !stop && !status; number++) {
        text_fill(text, number * ranks + rank, 0, length_of(number));
        status = shfi_send(job, (rank + 1) % ranks, text, length_of(number));
        if (number % 100 == 99 && !status) {
            touch("talking");
            stop = access("stop", F_OK) == 0;
            status = shfi_allreduce(job, &stop, 1, SHFI_INT32, SHFI_MAX);
        }
    }
    if (status) {
        printf("failed: %s\n", shfi_why());
        exit(0);
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"all-to-all", all_to_all},
                                                {"rumours", rumours},
                                                {"updates", updates},
                                                {"computing", computing},
                                                {"hammers", hammers},
                                                {"puts", puts_from_handlers},
                                                {"collectives", collectives},
                                                {"exits", exits},
                                                {"dies", dies},
                                                {"eager", eager},
                                                {"busy", busy},
                                                {"slips-away", slips_away},
                                                {"naps", naps},
                                                {"syncs", syncs},
                                                {"loses", loses},
                                                {"talks", talks},
                                                {NULL, NULL}};

    return run_scenarios(scenarios, argv + 1, argc - 1);
}
