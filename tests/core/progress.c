/* The progress policy, on an object that only counts what is asked of it. */
#include "core/progress/progress.h"

#include <sys/socket.h>
#include <unistd.h>

#include "pmd/program.h"

SUITE(progress);

static struct folder folder;
static struct endpoint endpoint;
static struct progress progress;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint owner_polls, thread_polls, wakes;
static atomic_bool has_endless_traffic, owner_keeps_polling;

static bool take_lock(void *object, bool can_wait)
{
    return pthread_mutex_lock(&lock) == 0;
}

static void give_lock(void *object)
{
    pthread_mutex_unlock(&lock);
}

static enum progress_result count_poll(void *object)
{
    thread_polls++;
    return has_endless_traffic ? PROGRESS_TRAFFIC : PROGRESS_IDLE;
}

static bool count_wake(void *object)
{
    wakes++;
    return true;
}

/*
 * The progress thread calls this between two of its checks on the owner. So the owner always seems
 * to have polled, whatever the timing.
 */
static void give_lock_and_let_owner_poll(void *object)
{
    give_lock(object);
    owner_polls += owner_keeps_polling;
}

static void start_progress_thread(void)
{
    static const struct endpoint_ops endpoint_ops;
    static const struct progress_ops ops = {.lock = take_lock,
                                            .unlock = give_lock_and_let_owner_poll,
                                            .poll = count_poll,
                                            .on_wake = count_wake};

    cr_assert_eq(folder_open(&folder, NULL, NULL, 0), 0);
    endpoint.ops = &endpoint_ops;
    endpoint.folder = &folder;
    cr_assert_eq(endpoint_open(&endpoint, ENDPOINT_ANY_NUMBER), 0);
    progress = (struct progress){
        .ops = &ops, .endpoint = &endpoint, .polls = &owner_polls, .descriptor = endpoint.events};
    cr_assert_eq(progress_start(&progress, "test", false), 0);
}

static void stop_progress_thread(void)
{
    progress_stop(&progress);
    endpoint_close(&endpoint);
    folder_close(&folder);
}

static bool is_asleep_for_good(void)
{
    pthread_mutex_lock(&lock);
    const bool is_asleep = progress.sleeps_until == NEVER;

    pthread_mutex_unlock(&lock);
    return is_asleep;
}

#define AWAIT(condition) assert_eventually(condition, "still not " #condition)

Test(progress, an_idle_thread_sleeps_with_no_limit_until_it_is_handed_the_work)
{
    start_progress_thread();
    AWAIT(is_asleep_for_good());
    const unsigned before = thread_polls;

    owner_polls++; /* which would keep it standing by, but for the hand-over */
    progress_hand_over(&progress);
    AWAIT(thread_polls > before && is_asleep_for_good());
    stop_progress_thread();
}

Test(progress, a_thread_with_endless_traffic_still_gives_way_to_an_interrupt_and_to_its_owner)
{
    has_endless_traffic = true;
    start_progress_thread();
    AWAIT(thread_polls > 100);
    cr_assert_eq(wakes, 1);
    progress_interrupt(&progress);
    AWAIT(wakes >= 2);
    owner_keeps_polling = true;
    AWAIT(wakes >= 10);
    stop_progress_thread();
}

/* One end of a channel, with no memory but the flags that arming and prodding use. */
struct bare_channel {
    struct channel channel;
    struct channel_side near;
    struct doorbell far_doorbell;
    int far_socket;
};

static void open_bare(struct bare_channel *bare)
{
    int sockets[2];

    cr_assert_eq(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, sockets), 0);
    channel_init(&bare->channel, &(struct connect_request){0});
    bare->channel.state = CHANNEL_OPEN;
    bare->channel.socket = sockets[0];
    bare->channel.near = &bare->near;
    bare->channel.far_doorbell.base = &bare->far_doorbell;
    bare->far_socket = sockets[1];
}

Test(progress, a_channel_that_was_just_armed_is_looked_at_again_before_any_long_sleep)
{
    static struct poller poller;
    static struct bare_channel bare;

    cr_assert_eq(poller_open(&poller), 0);
    open_bare(&bare);
    poller_heat(&poller, &bare.channel);
    for (unsigned reasons = WAKE_MESSAGES; reasons <= WAKE_REQUESTS; reasons++) {
        const uint64_t before = now_ns();

        poller_arm(&poller, reasons);
        cr_assert(poller.look_again_at >= before + ARMING_GRACE && poller.look_again_at != NEVER);
        AWAIT(now_ns() >= poller.look_again_at);
        poller_arm(&poller, reasons);
        cr_assert_eq(poller.look_again_at, NEVER);
    }
    poller_close(&poller);
}

/* Prods once the last gap has passed, and says whether that woke the other side. */
static bool prod_wakes(struct bare_channel *bare, unsigned activity)
{
    AWAIT(now_ns() >= bare->channel.prod_at);
    channel_prod(&bare->channel, activity);
    return recv(bare->far_socket, &(char){0}, 1, 0) == 1;
}

Test(progress, a_peer_is_prodded_only_if_it_neither_polls_nor_answers_nor_sleeps)
{
    static struct bare_channel bare;

    open_bare(&bare);
    for (int i = 0; i < 3; i++) {
        bare.far_doorbell.polls++;
        cr_assert(!prod_wakes(&bare, 0), "it has polled");
    }
    cr_assert(!prod_wakes(&bare, 1), "a reply has come");
    bare.far_doorbell.asleep = true;
    cr_assert(!prod_wakes(&bare, 1), "the request has rung it");
    bare.far_doorbell.asleep = false;
    cr_assert(prod_wakes(&bare, 1));
    const uint64_t first_gap = bare.channel.prod_gap;

    cr_assert(prod_wakes(&bare, 1));
    cr_assert_gt(bare.channel.prod_gap, first_gap);
}
