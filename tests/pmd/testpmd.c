#include "pmd/testpmd.h"

#include <inttypes.h>
#include <sched.h>

/* Enough for many laps of a FIFO. */
enum {
    FLOOD_FRAMES = 100000
};

/*
 * testpmd writes its prompt a byte at a time, so an event's message can split it. The output of a
 * harmless command marks the end of a reply instead.
 */
#define MARK_COMMAND "dump_struct_sizes"
#define MARK "sizeof(struct rte_ring)"

const char *eal_options(int lcores)
{
    const char *list = "";
    cpu_set_t cpus;

    cr_assert_eq(sched_getaffinity(0, sizeof cpus, &cpus), 0);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &cpus))
            list = text("%s,%d", list, cpu);
    }
    return text("--lcores '(0-%d)@(%s)' --no-pci --no-telemetry", lcores - 1, list + 1);
}

const char *cable(int window, int peer, const char *more_arguments)
{
    return text(" --vdev net_shfi%d,win=%d,peer=%d%s", window, window, peer, more_arguments);
}

static const char *given_or(const char *given, const char *otherwise)
{
    return given ? given : otherwise;
}

struct program *testpmd_start(struct testpmd_plan plan)
{
    struct program *testpmd = program_start(
        text("%s stdbuf -oL shfi testpmd %s %s %s -- -i --total-num-mbufs 16384 --no-mlockall "
             "--no-flush-rx --disable-link-check %s",
             given_or(plan.prefix, ""), eal_options(2),
             given_or(plan.memory, "--no-huge -m 128 --no-shconf"), given_or(plan.devices, ""),
             given_or(plan.options, "")),
        "Interactive-mode selected");

    testpmd_do(testpmd, "set burst tx delay 20 retry 1000000");
    return testpmd;
}

const char *testpmd_do(struct program *testpmd, const char *commands)
{
    program_type(testpmd, text("%s\n" MARK_COMMAND, commands));
    const char *reply = program_await(testpmd, MARK);

    cr_assert(!strstr(reply, "Bad arguments") && !strstr(reply, "Command not found") &&
                  !strstr(reply, "Invalid port") && !strstr(reply, "Please stop"),
              "%s", reply);
    return reply;
}

void testpmd_forward(struct program *testpmd, const char *mode)
{
    const char *reply = testpmd_do(testpmd, text("set fwd %s retry\nstart", mode));

    assert_contains(reply, text("%s packet forwarding with retry - ports", mode));
}

void testpmd_send(struct program *testpmd, int bursts)
{
    const char *reply =
        testpmd_do(testpmd, text("stop\nset fwd rxonly\nstart tx_first %d", bursts));

    assert_contains(reply, "rxonly packet forwarding - ports");
}

struct testpmd_stats testpmd_counters(struct program *testpmd, int port)
{
    const char *reply = testpmd_do(testpmd, text("show port stats %d", port));

    cr_assert(!number_after(reply, "RX-errors:") && !number_after(reply, "TX-errors:"), "%s",
              reply);
    return (struct testpmd_stats){
        .rx_frames = number_after(reply, "RX-packets:"),
        .rx_bytes = number_after(reply, "RX-bytes:"),
        .rx_missed = number_after(reply, "RX-missed:"),
        .tx_frames = number_after(reply, "TX-packets:"),
        .tx_bytes = number_after(reply, "TX-bytes:"),
    };
}

static const char *describe_counters(struct testpmd_stats counters)
{
    return text("received %" PRIu64 " (%" PRIu64 " bytes), missed %" PRIu64 ", sent %" PRIu64
                " (%" PRIu64 " bytes)",
                counters.rx_frames, counters.rx_bytes, counters.rx_missed, counters.tx_frames,
                counters.tx_bytes);
}

void testpmd_await_link(struct program *testpmd, int port, bool up)
{
    const char *wanted = up ? "Link status: up" : "Link status: down";
    const char *reply;

    assert_eventually(strstr(reply = testpmd_do(testpmd, text("show port info %d", port)), wanted),
                      "'%s' never came:\n%s", wanted, reply);
}

struct testpmd_stats testpmd_await_frames(struct program *testpmd, int port, uint64_t frames)
{
    struct testpmd_stats now;

    assert_eventually((now = testpmd_counters(testpmd, port)).rx_frames >= frames,
                      "port %d awaits %" PRIu64 " frames, and %s", port, frames,
                      describe_counters(now));
    return now;
}

static bool has_all(struct testpmd_stats receiver, struct testpmd_stats sender)
{
    return receiver.rx_frames == sender.tx_frames && receiver.rx_bytes == sender.tx_bytes &&
           receiver.rx_missed == 0;
}

void assert_counters_add_up(struct program *one, struct program *other, int port)
{
    for (time_t start = time(NULL);;) {
        struct testpmd_stats here = testpmd_counters(one, port),
                             there = testpmd_counters(other, port);

        if (has_all(here, there) && has_all(there, here))
            return;
        cr_assert(may_wait(start), "one end %s; the other %s", describe_counters(here),
                  describe_counters(there));
    }
}

void assert_flood_returns(struct program *source, struct program *echo, const char *mode)
{
    testpmd_await_link(source, 0, true);
    testpmd_await_link(echo, 0, true);
    struct testpmd_stats before = testpmd_counters(source, 0);

    /* Only the echo retries: if both did, each could wait for the other. */
    testpmd_forward(echo, mode);
    testpmd_do(source, "set fwd flowgen\nstart");
    testpmd_await_frames(source, 0, before.rx_frames + FLOOD_FRAMES);
    testpmd_do(source, "stop\nset fwd rxonly\nstart");
    struct testpmd_stats sent = testpmd_counters(source, 0);
    uint64_t due = before.rx_frames + sent.tx_frames - before.tx_frames;

    testpmd_await_frames(source, 0, due);
    testpmd_do(source, "stop");
    cr_assert_eq(testpmd_counters(source, 0).rx_frames, due);
}
