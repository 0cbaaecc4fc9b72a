/*
 * Usage: driven_window
 *
 * One window, which does as each line of its input says, so that it can be measured in between.
 * Once started, and after each order, it prints "done" and a number.
 *
 *   open NUMBER   opens the window, and gives the milliseconds that it took
 *   lap ADDRESS   laps every FIFO to that window, which must be told to do the same
 *   call ADDRESS  sends that window one message, and disconnects
 *   heard 0       gives the number of frames that this process's hub has received
 *   poll 0        sleeps in shfi_window_poll(), for good
 *   watch 0       sleeps on the window's descriptor, for good
 */
#define _GNU_SOURCE 1
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <shfi/window.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "timing.h"

/* Each round has 2 KiB of messages, as much of updates, and a reply: laps of a 1 MiB FIFO. */
#define ROUNDS 1024
#define UPDATES 128

static shfi_window *window;
static int messages_received;
static shfi_key far_word; /* every message starts with its sender's */

static int must(int result)
{
    if (result < 0 && result != -EAGAIN)
        errx(EXIT_FAILURE, "%s", shfi_why());
    return result;
}

static int take_event(int timeout_ms)
{
    struct shfi_event event;
    int count = must(shfi_window_poll(window, &event, 1, timeout_ms));

    if (count && event.kind == SHFI_EVENT_MESSAGE) {
        memcpy(&far_word, event.data, sizeof far_word);
        messages_received++;
    }
    return count;
}

static void send_key(shfi_peer *peer, shfi_key key)
{
    shfi_key message[SHFI_SHORT_MAX / sizeof key] = {key};

    while (must(shfi_peer_send(peer, 0, message, sizeof message)) == -EAGAIN)
        take_event(-1);
}

static void update_far_word(shfi_peer *peer)
{
    struct shfi_word_update update = {far_word, 1};

    for (int i = 0; i < UPDATES; i++) {
        while (must(shfi_peer_update(peer, SHFI_ADD, &update, 1)) == -EAGAIN)
            take_event(-1);
    }
    must(shfi_window_flush(window));
}

static double open_window(uint64_t number)
{
    struct shfi_window_options options = {.fixed = 1, .number = number};
    double start = now_seconds();

    must(shfi_window_open(&options, &window));
    return (now_seconds() - start) * 1e3;
}

static double lap(uint64_t address)
{
    static uint64_t word;
    shfi_peer *peer;
    shfi_key key;

    must(shfi_region_register(window, &word, sizeof word, SHFI_ALLOW_ATOMIC, &key));
    must(shfi_peer_open(window, address, &peer));
    for (int round = 0; round < ROUNDS; round++) {
        send_key(peer, key);
        while (messages_received <= round)
            take_event(-1);
        update_far_word(peer);
    }
    return 0;
}

static double call(uint64_t address)
{
    shfi_peer *peer;

    must(shfi_peer_open(window, address, &peer));
    send_key(peer, 0);
    shfi_peer_close(peer);
    return 0;
}

static double heard(uint64_t unused)
{
    struct shfi_counters counters;

    shfi_window_counters(window, &counters);
    return (double)counters.frames_received;
}

static double sleep_in_poll(uint64_t unused)
{
    for (;;)
        take_event(-1);
}

static double sleep_on_descriptor(uint64_t unused)
{
    struct pollfd readable = {.fd = shfi_window_descriptor(window), .events = POLLIN};

    for (;;) {
        if (!take_event(0) && must(shfi_window_arm(window)) != -EAGAIN)
            poll(&readable, 1, -1);
    }
}

static double obey(char *line)
{
    static const struct {
        const char *name;
        double (*run)(uint64_t);
    } orders[] = {{"open", open_window},   {"lap", lap},
                  {"call", call},          {"heard", heard},
                  {"poll", sleep_in_poll}, {"watch", sleep_on_descriptor}};
    const char *name = strsep(&line, " ");

    for (size_t i = 0; line && i < sizeof orders / sizeof *orders; i++) {
        if (strcmp(name, orders[i].name) == 0 && (window || orders[i].run == open_window))
            return orders[i].run(strtoull(line, NULL, 10));
    }
    errx(EXIT_FAILURE, "cannot obey '%s'", name);
}

int main(void)
{
    char line[64];

    setlinebuf(stdout);
    puts("done 0");
    while (fgets(line, sizeof line, stdin))
        printf("done %f\n", obey(line));
    return must(shfi_window_close(window));
}
