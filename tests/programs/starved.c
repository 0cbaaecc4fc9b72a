/*
 * Usage: starved windows|job|device
 *
 * Does that work again and again, with memory or descriptors running out one step later each time.
 * It fails if the work goes wrong other than by an error with a cause, or if anything leaks.
 */
#include <stdio.h>

#include "programs/must.h"
#include "shfi.h"
#include "shfi/window.h"
#include "support/famine.h"
#include "support/random.h"
#include "verbs/device/device.h"

enum {
    BYTES = 1 << 20, /* so that hugepages are tried */
    SHORT_BYTES = 30000,
    CONNECT_TIMEOUT_MS = 50,
};

#define HUNG (20 * SECOND)

static uint8_t text[SHORT_BYTES], received[2][SHORT_BYTES];

/* Two windows. */

/* The status of the first window's next event of that kind, or of any failure before it. */
static int await_event(shfi_window *windows[2], enum shfi_event_kind kind)
{
    for (const uint64_t end = now_ns() + HUNG;; MUST(now_ns() < end)) {
        for (int i = 0; i < 2; i++) {
            struct shfi_event event;

            if (shfi_window_poll(windows[i], &event, 1, 0) <= 0)
                continue;
            if (event.kind == SHFI_EVENT_MESSAGE)
                MUST(text_matches(event.data, 1, event.offset, event.length));
            if (event.status || (i == 0 && event.kind == kind))
                return event.status;
        }
    }
}

static int move_bytes(shfi_window *windows[2])
{
    shfi_peer *peer;
    void *memory;
    shfi_key key;
    int error;

    if ((error = shfi_peer_open(windows[0], shfi_window_address(windows[1]), &peer)) ||
        (error = shfi_peer_post(peer, 0, text, sizeof text, 0)) ||
        (error = await_event(windows, SHFI_EVENT_SENT)) ||
        (error = shfi_region_alloc(windows[1], BYTES, SHFI_ALLOW_ALL, &memory, &key)))
        return error;
    for (int i = 0; i < 2; i++) { /* the second finds the region mapped */
        if ((error =
                 shfi_peer_put(peer, key, text, sizeof text, SHFI_QUIET | SHFI_TELL_TARGET, 0)) ||
            (error = shfi_peer_get(peer, key, received[0], sizeof text, 0, 0)) ||
            (error = await_event(windows, SHFI_EVENT_DONE)))
            return error;
        MUST(memcmp(received[0], text, sizeof text) == 0);
    }
    return 0;
}

static int broadcast(shfi_window *windows[2])
{
    const shfi_address members[] = {shfi_window_address(windows[0]),
                                    shfi_window_address(windows[1])};
    int error = 0;

    memset(received[0], 0, sizeof text);
    memcpy(received[1], text, sizeof text);
    for (int i = 0; i < 2 && !error; i++) {
        const struct shfi_collective call = {SHFI_BCAST, .output = received[i], sizeof text,
                                             .root = 1};
        shfi_group *group;

        if (!(error = shfi_group_open(windows[i], 0, members, 2, &group)))
            error = shfi_group_start(group, &call, NULL);
    }
    if (!error && !(error = await_event(windows, SHFI_EVENT_COLLECTED)))
        MUST(memcmp(received[0], text, sizeof text) == 0);
    return error;
}

static int use_windows(void)
{
    const struct shfi_window_options options = {.patience_ms = CONNECT_TIMEOUT_MS};
    shfi_window *windows[2] = {0};
    int error;

    if (!(error = shfi_window_open(&options, &windows[0])) &&
        !(error = shfi_window_open(&options, &windows[1])) && !(error = move_bytes(windows)))
        error = broadcast(windows);
    shfi_window_close(windows[0]);
    shfi_window_close(windows[1]);
    return error;
}

/* A job of one. */

static void count_message(void *count, int rank, const void *message, size_t length)
{
    MUST(length == sizeof text && memcmp(message, text, length) == 0);
    ++*(int *)count;
}

static int use_job(void)
{
    shfi_job *job;
    shfi_array *array;
    shfi_group *group;
    int messages = 0, error = shfi_join(&job);

    if (error)
        return error;
    if (!(error = shfi_array_new(job, BYTES / sizeof(uint64_t), sizeof(uint64_t), &array)) &&
        !(error = shfi_fetch(array, 0, 1, SHFI_ADD, 7, NULL)) &&
        !(error = shfi_send(job, 0, text, sizeof text)) && !(error = shfi_sync(job)) &&
        !(error = shfi_on_message(job, count_message, &messages)) &&
        !(error = shfi_group_new(job, (int[]){0}, 1, &group)) && !(error = shfi_sync(job)))
        MUST(messages == 1 && ((uint64_t *)shfi_local(array))[1] == 7);
    const int last_error = shfi_leave(job);

    return error ? error : last_error;
}

/* A verbs device, and one of each of its objects. */

static int make_object(struct device *device, uint16_t opcode, uint8_t modifier, const void *box,
                       size_t bytes, uint32_t *id)
{
    static struct command command;

    command_prepare(&command, opcode, NULL);
    command.op_modifier = modifier;
    copy_bytes(command.in.box, box, command.in.bytes = bytes);
    const int error = command_error(&command, command_execute(&device->engine.table, &command));

    *id = error ? 0 : command.resource->id;
    return error;
}

#define BOX(...) &(__VA_ARGS__), sizeof(__VA_ARGS__)

static int use_device(void)
{
    struct device *device;
    uint32_t pd, eq, cq, srq, other;
    int error = device_open(&device);

    if (error)
        return error;
    if (!(error = make_object(device, ROCE_ALLOC_RES, RESOURCE_PD, NULL, 0, &pd)) &&
        !(error = make_object(device, ROCE_SW2HW_EQ, 0, BOX((struct eq_box){.depth = 8}), &eq)) &&
        !(error =
              make_object(device, ROCE_SW2HW_CQ, 0, BOX((struct cq_box){eq, .depth = 8}), &cq)) &&
        !(error = make_object(device, ROCE_SW2HW_MPT, 0,
                              BOX((struct mr_box){pd, 0, text, .length = 8}), &other)) &&
        !(error = make_object(device, ROCE_SW2HW_SRQ, 0,
                              BOX((struct srq_box){pd, .attr = {8, 1, 0}}), &srq)))
        error = make_object(device, ROCE_ALLOC_RES, RESOURCE_QP,
                            BOX((struct qp_box){pd, cq, cq, 0, IBV_QPT_RC, .cap = {8, 8, 1, 1, 0}}),
                            &other);
    command_forget_client(&device->engine.table, NULL);
    device_close(device);
    return error;
}

/* A thread that has been joined can take a moment to leave /proc. */
static void check_for_leaks(struct holdings before, enum famine famine, unsigned plenty)
{
    struct holdings now = holdings_now();

    for (const uint64_t end = now_ns() + HUNG; now.threads != before.threads && now_ns() < end;)
        now = holdings_now();
    if (now.heap_bytes > before.heap_bytes || now.descriptors != before.descriptors ||
        now.shared_mappings != before.shared_mappings || now.threads != before.threads)
        errx(EXIT_FAILURE,
             "famine %d after %u leaked %ld bytes, %d descriptors, %d mappings and %d threads: %s",
             famine, plenty, now.heap_bytes - before.heap_bytes,
             now.descriptors - before.descriptors, now.shared_mappings - before.shared_mappings,
             now.threads - before.threads, shfi_why());
}

int main(int argc, char **argv)
{
    MUST(argc == 2);
    int (*work)(void) = !strcmp(argv[1], "job")      ? use_job
                        : !strcmp(argv[1], "device") ? use_device
                                                     : use_windows;
    unsigned errors[FAMINE_DESCRIPTORS + 1] = {0};

    text_fill(text, 1, 0, sizeof text);
    MUST(work() == 0 && work() == 0); /* the first sets up what lasts as long as the process */
    const struct holdings before = holdings_now();

    for (enum famine famine = 0; famine <= FAMINE_DESCRIPTORS; famine++) {
        for (unsigned plenty = 0, struck = true; struck; plenty++) {
            famine_begin(famine, plenty);
            const int error = work();

            struck = famine_end();
            MUST(error <= 0 && (struck || !error) && (!error || *shfi_why()));
            errors[famine] += error != 0;
            check_for_leaks(before, famine, plenty);
        }
        MUST(errors[famine] > 0);
    }
    printf("passed, with %u errors for memory and %u for descriptors\n",
           errors[FAMINE_ONCE] + errors[FAMINE_FOR_GOOD], errors[FAMINE_DESCRIPTORS]);
}
