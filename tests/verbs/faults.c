/* Faults on demand, as a program sees them. */
#include "pairs.h"

SUITE(verbs_faults);

#define WRITER(field)                                                                              \
    "$(shfi stat --json | jq '.queue_pairs | map(select(.qpn % 2 == 1))[0]." field "')"

/* Injects a fault while a client is writing, and returns what the client saw. */
static struct outcome run_with_fault(const char *fault)
{
    return beside("verbs-cases suffer", text("shfi fault %s && wait $! && cat pair.log", fault));
}

Test(verbs_faults, a_port_that_goes_down_is_an_event_and_exhausts_the_retries)
{
    assert_lines(run_with_fault("port-down " WRITER("window")),
                 "first: transport retry counter exceeded\nnext: Work Request Flushed "
                 "Error\nevent: port error\n",
                 1);
}

Test(verbs_faults, a_short_outage_loses_nothing_and_a_broken_queue_pair_is_flushed)
{
    assert_lines(
        run_with_fault("port-down && shfi fault port-up && shfi fault qp-error " WRITER("qpn")),
        "first: Work Request Flushed Error\nnext: Work Request Flushed Error\nevent: port "
        "error\nevent: port active\nevent: local work queue catastrophic error\n",
        1);
}

Test(verbs_faults, a_queue_pair_whose_remote_end_is_broken_exhausts_the_retries)
{
    struct outcome outcome = run_with_fault("qp-error " WRITER("far_qpn"));

    assert_lines(outcome, "first: transport retry counter exceeded", 1);
    assert_lines(outcome, "event:", 0);
}

Test(verbs_faults, losing_everything_exhausts_the_retries)
{
    assert_lines(pair(1, "verbs-cases suffer", "--loss 1 verbs-cases suffer $SERVER"),
                 "first: transport retry counter exceeded", 1);
}

/* Datagrams are never retransmitted, so the capture shows just what the seed let through. */
static const char *survivors(int seed)
{
    pair(1, "verbs-cases scatter",
         text("--loss 0.5 --seed %d --pcap sent.pcap verbs-cases scatter $SERVER", seed));
    assert_lines(sh("scapy-requester --check sent.pcap"), "agrees", 1);
    return text("%s", sh("shfi decode sent.pcap --json | jq -sc 'map(.bth.psn)'").out);
}

Test(verbs_faults, a_seed_loses_the_same_packets_each_time)
{
    const char *first = survivors(7);

    cr_assert_str_eq(survivors(7), first);
    cr_assert_str_neq(survivors(8), first);
    assert_succeeds(sh("jq -ne '%s | length > 30 and length < 70'", first));
}

Test(verbs_faults, bad_input_names_its_cause)
{
    static const char *const cases[][2] = {
        {"shfi verbs --loss 2 true", "--loss must be a number from 0 to 1"},
        {"shfi verbs --pcap no/such true", "cannot write no/such"},
        {"shfi verbs", "name a program"},
        {"shfi fault qp-error", "name a fault"},
        {"shfi fault port-down", "no program has a verbs device open"},
        {"SHFI_LOSS=much shfi verbs ibv_devinfo", "SHFI_LOSS is 'much'"},
        {"shfi dm --test 9", "slot 9 of 127.0.0.1 is empty"},
    };

    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct outcome outcome = sh("%s", cases[i][0]);

        cr_assert_neq(outcome.status, 0, "%s", cases[i][0]);
        assert_contains(outcome.err, cases[i][1]);
    }
}
