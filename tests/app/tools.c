/* shfi stat, ping and capture, and telemetry, with hubs on hosts of their own. */
#include <stdio.h>

#include "support/shell.h"

SUITE(tools);

/*
 * `await` repeats a command until it succeeds. `hub N` starts host N's hub, with its pid in $hub.
 */
#define PRELUDE                                                                                    \
    "set -e -o pipefail\n"                                                                         \
    "await() { until eval \"$1\" >/dev/null 2>&1; do sleep 0.02; done; }\n"                        \
    "spawn() { SHFI_HOST=h$1 SHFI_CONFIG=$PWD/fabric.ini exec nsenter --net=/run/netns/h$1 "       \
    "\"${@:2}\"; }\n"                                                                              \
    "hub() { rm -f hub$1.log; spawn $1 shfi hub ${2:-} >hub$1.log 2>&1 & hub=$!; "                 \
    "await \"grep ready hub$1.log\"; }\n"

static struct outcome on_hosts(int count, const char *fabric, const char *script)
{
    FILE *file = fopen("script", "w");

    cr_assert_not_null(file);
    fprintf(file, "%s%s\n", PRELUDE, script);
    fclose(file);
    need_namespaces();
    struct outcome outcome = sh("FABRIC='%s' hosts %d bash script", fabric, count);

    assert_succeeds(outcome);
    return outcome;
}

Test(tools, ping_uses_a_temporary_hub_or_the_running_one_and_stat_shows_the_link)
{
    struct outcome outcome = on_hosts(
        2, "",
        "hub 1; on 0 shfi ping -c 2 -i 0 h1; [ -z \"$(ls | grep default.1.)\" ]\n"
        "hub 0; on 0 shfi ping -c 1 2; on 0 shfi stat\n"
        "on 0 shfi stat --json | jq -e '(.hubs | length) == 1 and .problems == [] and "
        "(.hubs[0].links[0] | .host == \"h1\" and .state == \"up\" and .way == \"port 0\")'\n"
        "on 0 shfi ping nowhere || on 0 shfi ping h0 || true");

    assert_contains(outcome.out, "2 sent, 2 answered");
    assert_contains(outcome.out, "net_af_packet,iface=eth0");
    assert_contains(outcome.err, "no host 'nowhere'");
    assert_contains(outcome.err, "'h0' is this host");
}

Test(tools, ping_names_a_small_mtu)
{
    struct outcome outcome =
        on_hosts(2, "timeout=2",
                 "ip link add far up type bridge; ip link set p1 master far\n"
                 "ip link add thin0 up mtu 1000 master switch type veth peer name thin1 mtu 1000\n"
                 "ip link set thin1 up master far; hub 0; hub 1\n"
                 "on 0 shfi ping -c 1 h1 && exit 1; true");

    assert_contains(outcome.out, "lower the fabric's MTU");
}

Test(tools, a_wrong_key_shows_in_ping_stat_and_the_events)
{
    struct outcome outcome =
        on_hosts(2, "timeout=0.5",
                 "hub 1; head -c 32 /dev/urandom | base64 >key; hub 0\n"
                 "on 1 shfi stat --events >events 2>log & await 'grep following log'\n"
                 "on 0 shfi ping -c 1 h1 && exit 1; await 'grep \"wrong key *h0\" events'\n"
                 "on 1 shfi ping -c 1 h0 && exit 1; on 1 shfi stat");

    assert_contains(outcome.out, "handshakes made with another key");
    assert_contains(outcome.out, "wrong_keys: ");
    assert_contains(outcome.out, "the link is down: h0 does not answer");
}

Test(tools, events_follow_links_and_peers)
{
    struct outcome outcome =
        on_hosts(2, "",
                 "hub 0; first=$hub; hub 1\n"
                 "on 0 shfi stat --events --json >events 2>log & follower=$!\n"
                 "await 'grep following log'; shfi run -n 2 bash -c 'on $SHFI_RANK rank' >&2\n"
                 "kill $hub; await 'grep \"link down\" events'; kill $first; wait $follower\n"
                 "jq -r .event events | sort -u");

    cr_assert_str_eq(outcome.out, "link down\nlink up\npeer ended\npeer opened\n");
}

Test(tools, a_capture_holds_one_link_in_both_directions)
{
    struct outcome outcome =
        on_hosts(3, "vlan=5",
                 "hub 0; hub 1; hub 2\n"
                 "spawn 0 shfi capture one.pcapng --host h1 2>log & await 'grep capturing log'\n"
                 "on 0 shfi ping -c 1 h2 >&2; on 0 shfi ping -c 2 h1 >&2; kill $!; wait $!\n"
                 "grep -q ' 0 dropped' log; shfi decode --json one.pcapng | "
                 "jq -r '.. | objects | select(has(\"src_isr\")) | \"\\(.src_isr)>\\(.dst_isr)\"' "
                 "| sort -u");

    cr_assert_str_eq(outcome.out, "1>2\n2>1\n");
}

Test(tools, a_stalled_capture_drops_frames_and_the_hub_goes_on)
{
    struct outcome outcome = on_hosts(
        2, "",
        "hub 0; hub 1; spawn 0 shfi capture all.pcapng 2>log & await 'grep capturing log'\n"
        "kill -STOP $!\n"
        "await 'shfi run -n 2 bash -c \"on \\$SHFI_RANK rank all-to-all updates\" && "
        "[ $(ip -j -s link show p0 | jq .[0].stats64.rx.bytes) -gt 10000000 ]'\n"
        "kill -CONT $!; kill $!; wait $!; shfi decode all.pcapng >/dev/null; cat log");

    assert_contains(outcome.out, "frames written");
    cr_assert_null(strstr(outcome.out, " 0 dropped"), "%s", outcome.out);
}

Test(tools, telemetry_gives_the_same_counters)
{
    if (sh("command -v dpdk-telemetry.py").status)
        cr_skip_test("dpdk-telemetry.py is not installed");
    on_hosts(2, "",
             "mkdir other; RUNTIME_DIRECTORY=$PWD/other hub 1; hub 0; on 0 shfi ping -c 1 h1\n"
             "ask() { echo $1 | dpdk-telemetry.py -f shfi | jq -e \".[] | $2\"; }\n"
             "ask /shfi/hub '.host == \"h0\" and .frames_sent > 0'\n"
             "ask /shfi/port,0 '.state == \"up\"'; ask /shfi/links '. == [1024]'\n"
             "ask /shfi/link,1024 '.host == \"h1\"'; ask /shfi/link,7 '. == null'");
}
