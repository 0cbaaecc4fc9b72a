/*
 * Usage: cm-cases CASE
 *
 * A plain librdmacm program that knows nothing of SoftHFI. In most cases it is both the server and
 * the client, on 127.0.0.1. It prints "passed" if the case holds.
 */
#include <fcntl.h>
#include <stdio.h>

#include "cases.h"

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {
        {"basics", basics},
        {"brevity", short_lived_client},
        {"await-goodbye", await_disconnect},
        {"exit-connected", exit_connected},
        {"shared-port", shared_port},
        {"no-memory", no_memory},
        {"exit-in-handler", exit_in_handler},
        {"waiters", waiters},
        {"migration", migration},
        {"abandonment", abandonment},
        {"inheritance", inheritance},
        {"cancellation", cancellation},
        {"successors", successors},
    };

    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    MUST((servers = rdma_create_event_channel()) && (clients = rdma_create_event_channel()));
    MUST(!fcntl(servers->fd, F_SETFL, O_NONBLOCK) &&
         rdma_get_cm_event(servers, &(struct rdma_cm_event *){NULL}) && errno == EAGAIN);
    MUST(!rdma_create_id(servers, &listener, NULL, RDMA_PS_TCP) &&
         !rdma_bind_addr(listener, (void *)&address) && !rdma_listen(listener, 1));
    address.sin_port = rdma_get_src_port(listener);
    for (size_t i = 0; argc > 1 && i < sizeof cases / sizeof cases[0]; i++) {
        if (!strcmp(argv[1], cases[i].name)) {
            cases[i].run();
            puts("passed");
            return EXIT_SUCCESS;
        }
    }
    errx(EXIT_FAILURE, "there is no such case");
}
