/* A device's progress thread, its UDP socket, and what happens when packets cannot be sent. */
#include "verbs/device/device.h"

#include "pairs.h"

SUITE(verbs_device);

/* Waits until the progress thread is asleep, and returns with the device's lock held. */
static void await_sleep(struct device *device)
{
    const time_t start = time(NULL);

    for (device_lock(device); !device->progress.sleeps_until; device_lock(device)) {
        device_unlock(device);
        cr_assert(may_wait(start), "the thread never sleeps");
    }
}

/* Otherwise the packet, and so its event, would wait for the end of the thread's longest sleep. */
Test(verbs_device, a_call_that_leaves_a_packet_or_uses_up_a_wake_up_wakes_the_thread)
{
    struct device *device;

    cr_assert_eq(device_open(&device), 0);
    const unsigned own = device->engine.window;

    for (int i = 0; i < 3; i++) {
        await_sleep(device);
        cr_assert(local_has_room(device, own) && local_send(device, own, device->packet, 64));
        device_push(device);
        cr_assert_eq(device->progress.sleeps_until, 0);
        device_unlock(device);
    }
    await_sleep(device);
    device_poll(device);
    cr_assert_neq(device->progress.sleeps_until, 0, "an idle poll need not wake it");
    device->progress.sockets_due = true;
    device_poll(device);
    cr_assert_eq(device->progress.sleeps_until, 0);
    device_unlock(device);
    device_close(device);
}

Test(verbs_device, a_server_that_only_receives_datagrams_gets_them_from_another_host)
{
    setenv("LOSS", "", 1);
    both(2, "verbs-cases one-datagram");
}

/* Runs a case on two hosts with no packet loss, between two shell commands. */
static struct outcome between(const char *before, const char *name, const char *after)
{
    need_namespaces();
    return sh(
        "hosts 2 bash -ec '%s; verbs-pair \"verbs-cases %s\" \"verbs-cases %s \\$SERVER\"; %s'",
        before, name, name, after);
}

Test(verbs_device, a_udp_port_that_is_in_use_is_taken_once_it_is_free)
{
    setenv("BEFORE_SENDING", "touch free; until [ -e taken ]; do sleep 0.02; done", 1);
    assert_succeeds(between("has() { ss -N h0 -Huln | grep -q :4791; }; "
                            "nsenter --net=/run/netns/h0 socat -u UDP-RECV:4791 - & holder=$!; "
                            "until has; do sleep 0.02; done; "
                            "{ until [ -e free ]; do sleep 0.02; done; kill $holder; "
                            "until ss -N h0 -Hulnp | grep -q verbs-cases; do sleep 0.02; done; "
                            "touch taken; } & true",
                            "one-datagram", "true"));
}

Test(verbs_device, packets_that_the_kernel_refuses_are_counted_as_dropped_and_not_as_sent)
{
    setenv("AFTER_SENDING",
           "shfi stat --json | jq -c '.queue_pairs | map([.sent, .dropped]) | max'", 1);
    assert_lines(between("on 1 nft \"add table ip wall; "
                         "add chain ip wall out { type filter hook output priority 0; }; "
                         "add rule ip wall out udp dport 4791 numgen inc mod 4 == 0 drop\"",
                         "scatter", "true"),
                 "[75,25]", 1);
}

/*
 * The datagrams are more than the socket holds, and for a second the link takes almost none. The
 * sender exits as soon as the last has completed.
 */
Test(verbs_device, a_full_socket_holds_up_datagrams_and_loses_none)
{
    need_namespaces();
    if (sh("unshare -rn tc qdisc add dev lo root tbf rate 1mbit burst 9k limit 9k").status)
        cr_skip_test("this kernel cannot limit an interface's rate");
    assert_lines(
        between("limit() { on 1 tc qdisc replace dev eth0 root tbf rate $1 burst 64k limit 99m; }; "
                "is_empty() { on 1 tc -s qdisc show dev eth0 | grep -q \"backlog 0b\"; }; "
                "limit 1mbit; { while is_empty; do sleep 0.02; done; sleep 1; limit 1gbit; } & "
                "on 0 nft \"add table ip tally; "
                "add chain ip tally in { type filter hook input priority 0; }; "
                "add rule ip tally in udp dport 4791 counter\"",
                "flood", "until is_empty; do sleep 0.02; done; on 0 nft list ruleset"),
        "packets 20000 ", 1);
}

Test(verbs_device, a_gso_datagram_that_the_route_cannot_segment_is_sent_as_single_packets)
{
    setenv("LOSS", "", 1);
    both(2, "--offload verbs-cases refused-train");
}

Test(verbs_device, a_stopped_process_that_never_answers_is_an_error_and_holds_up_nothing_for_ever)
{
    setenv("SHFI_TIMEOUT", "0.3", 1);
    both(1, "verbs-cases stopped");
}

Test(verbs_device, no_call_leaves_the_upper_halves_of_the_vector_registers_in_use)
{
    setenv("LOSS", "", 1);
    for (int hosts = 1; hosts <= 2; hosts++) {
        const struct outcome outcome =
            pair(hosts, "verbs-cases registers", "--pcap sent.pcap verbs-cases registers $SERVER");

        if (strstr(outcome.out, "cannot tell"))
            cr_skip_test("this processor does not say which registers are in use");
        assert_lines(outcome, "always clean", 2);
    }
}

Test(verbs_device, a_script_that_overwrites_the_library_path_keeps_the_device)
{
    assert_lines(sh("shfi verbs sh -c 'LD_LIBRARY_PATH=/nowhere exec ibv_devices'"), "shfi0", 1);
}
