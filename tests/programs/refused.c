/*
 * Usage: refused DEVICE [FAR-ADDRESS]
 *
 * Sends 3 short and 5 full-length frames out of a hub's port, and prints what it counted.
 */
#include <arpa/inet.h>
#include <err.h>

#include "core/base/error.h"
#include "net/port/port.h"

enum {
    SHORT_FRAMES = 3,
    LONG_FRAMES = 5,
    SHORT_BYTES = 100,
    UDP_PORT = 18502,
};

int main(int argc, char **argv)
{
    static struct ports ports;
    const bool is_udp = argc > 2;
    const struct ports_plan plan = {.count = 1,
                                    .users = 1,
                                    .mtu = RTE_ETHER_MTU,
                                    .udp_port = is_udp ? UDP_PORT : 0,
                                    .port = {{.device = argv[1]}}};
    const struct next_hop next_hop = {
        .address = is_udp ? udp_hop_address(inet_addr(argv[2]), UDP_PORT) : 0};
    struct shfi_counters counters = {0};
    struct port_user *user = ports.users;

    if (argc < 2 || ports_open(&ports, &plan))
        errx(EXIT_FAILURE, "%s", last_failure());
    user->counters = &counters;
    ports_maintain(user);
    for (int i = 0; i < SHORT_FRAMES + LONG_FRAMES; i++) {
        const size_t length = i < SHORT_FRAMES ? SHORT_BYTES : plan.mtu - UDP_OVERHEAD_BYTES;
        uint8_t *payload = ports_alloc_buffer(&ports);

        ports_send(user, next_hop, memset(payload, 0, length), length);
        ports_free_buffer(payload);
        if (i == SHORT_FRAMES - 1)
            ports_flush(user);
    }
    ports_flush(user);
    printf("sent %" PRIu64 " %" PRIu64 ", dropped %" PRIu64 " %" PRIu64 "\n", counters.frames_sent,
           ports.port->sent, counters.frames_dropped, ports.port->dropped);
    ports_close(&ports);
    return EXIT_SUCCESS;
}
