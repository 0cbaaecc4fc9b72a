/*
 * Usage: echoes ISR. Opens window 1, and says so. For each line of its input, it then sends a
 * message to window 1 of that host, and waits for one from there. For any other character, it only
 * sends.
 */
#include <err.h>
#include <shfi/window.h>
#include <stdio.h>
#include <stdlib.h>

static void check_status(int status)
{
    if (status < 0)
        errx(EXIT_FAILURE, "%s", shfi_why());
}

static shfi_peer *exchange(shfi_window *window, shfi_address address)
{
    struct shfi_event event;
    shfi_peer *peer;

    check_status(shfi_peer_open(window, address, &peer));
    check_status(shfi_peer_post(peer, 0, "hello", 5, 0));
    for (int awaited = 2; awaited;
         awaited -= event.kind == SHFI_EVENT_SENT || event.kind == SHFI_EVENT_MESSAGE) {
        check_status(shfi_window_poll(window, &event, 1, -1));
        check_status(event.status);
    }
    puts("echoed");
    fflush(stdout);
    return peer;
}

int main(int argc, char **argv)
{
    shfi_peer *peer = nullptr;
    shfi_window *window;

    if (argc != 2)
        errx(EXIT_FAILURE, "name the other host's ISR");
    check_status(shfi_window_open(&(struct shfi_window_options){.fixed = 1, .number = 1}, &window));
    puts("open");
    fflush(stdout);
    for (int command; (command = getchar()) != EOF;) {
        if (command == '\n')
            peer = exchange(window, SHFI_ADDRESS(strtoul(argv[1], NULL, 10), 1));
        else if (peer)
            check_status(shfi_peer_send(peer, 0, "more", 4));
    }
    check_status(shfi_window_close(window));
}
