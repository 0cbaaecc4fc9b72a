/* Whole hosts, each a network namespace: under mpirun with no set-up, and with hub daemons. */
#include "support/hosts.h"

static void set_up(void)
{
    scratch_enter();
    need_namespaces();
}

TestSuite(fabrics, .init = set_up, .fini = scratch_leave);

#define EVERY_BENCHMARK(variables)                                                                 \
    "for name in latency rate bandwidth loopback fwd put get atomic gups barrier allreduce "       \
    "bcast alltoall; do\n"                                                                         \
    "  launch 2 env " variables                                                                    \
    " shfi bench $name --size 1000 --log2-table 16 --seconds 0.01 --json\n"                        \
    "done\n"

static void assert_every_benchmark(struct outcome outcome, const char *link)
{
    assert_lines(outcome, link, 13);
    assert_lines(outcome, "\"ranks\": 8,", 13);
    assert_lines(outcome, "\"errors\": 0,", 13);
}

Test(fabrics, mpirun_needs_no_file_and_no_capability)
{
    assert_every_benchmark(on_hosts(4, "", EVERY_BENCHMARK("")), "\"link\": \"udp\"");
}

Test(fabrics, a_launched_job_is_correct_on_a_lossy_network)
{
    assert_lines(on_hosts(3, "LOSS=2 MTU=9000",
                          "launch 2 rank all-to-all rumours updates computing collectives"),
                 "passed", 6);
}

Test(fabrics, mpirun_on_one_host_uses_only_shared_memory)
{
    assert_lines(on_hosts(1, "", "launch 3 shfi bench gups --log2-table 10 --json"),
                 "\"link\": \"shm\", \"ranks\": 3", 1);
}

static void through_daemons(const char *settings)
{
    assert_every_benchmark(
        on_hosts(4, settings, "start_hubs\n" EVERY_BENCHMARK("SHFI_CONFIG=$PWD/fabric.ini")),
        "\"link\": \"fabric\"");
}

Test(fabrics, daemons_carry_raw_frames_through_loss)
{
    through_daemons("LOSS=2");
    through_daemons("LOSS=2 MTU=9000");
}

Test(fabrics, daemons_carry_udp_through_loss)
{
    through_daemons("LOSS=2 ADDRESSES=1 FABRIC='transport = udp'");
    through_daemons("LOSS=2 ADDRESSES=1 FABRIC='transport = udp' MTU=9000");
}

Test(fabrics, hubs_on_several_lcores_share_out_their_links_in_a_vlan)
{
    if (sh("[ $(nproc) -ge 2 ]").status)
        cr_skip_test("this needs two CPUs");
    assert_lines(
        on_hosts(
            3, "FABRIC='vlan = 7'",
            "cpus=$(awk '/^Cpus_allowed_list/ { print $2 + 0 \", \" $2 + 1 }' /proc/self/status)\n"
            "sed -i \"/^isr = [12]/a lcores = $cpus\" fabric.ini\n"
            "nft 'add table bridge only; add chain bridge only tagged { type filter "
            "hook forward priority 0; policy drop; }\n"
            "     add rule bridge only tagged vlan id 7 accept'\n"
            "start_hubs\n"
            "shfi run -n 3 bash -c 'on $SHFI_RANK rank all-to-all updates'\n"),
        "passed", 3);
}

/*
 * Host 2 routes between two subnets on the one wire. With its offloads off, it splits segmented
 * datagrams into frames, as a NIC would.
 */
Test(fabrics, a_bare_port_finds_its_gateway_and_talks_to_a_socket)
{
    assert_lines(on_hosts(3, "FABRIC='transport = udp'",
                          "sed -i '/^.host h0/,$d' fabric.ini\n"
                          "printf '%s\\n' '[host h0]' isr=1 port=net_af_packet,iface=eth0 "
                          "address=10.1.0.2/24 gateway=10.1.0.1 \\\n"
                          "  '[host h1]' isr=2 address=10.2.0.2 >>fabric.ini\n"
                          "on 2 ip address add 10.1.0.1/24 dev eth0\n"
                          "on 2 ip address add 10.2.0.1/24 dev eth0\n"
                          "on 2 sh -c 'echo 1 >/proc/sys/net/ipv4/ip_forward'\n"
                          "on 2 ethtool -K eth0 tx off >/dev/null\n"
                          "on 1 ip address add 10.2.0.2/24 dev eth0\n"
                          "on 1 ip route add default via 10.2.0.1\n"
                          "start_hub 0; start_hub 1; talk 2; hush\n"),
                 "passed", 2);
}

Test(fabrics, a_killed_hub_or_a_cut_is_an_error_and_a_restarted_hub_rejoins)
{
    struct outcome outcome =
        on_hosts(2, "FABRIC='timeout = 1'",
                 "start_hubs\n"
                 "talk 2; kill -9 $(cat hub1.pid); wait $talkers; start_hub 1\n"
                 "talk 2; ip link set p0 down; wait $talkers; ip link set p0 up\n"
                 "talk 2; hush\n");

    assert_lines(outcome, "failed: ", 4);
    assert_lines(outcome, "passed", 2);
}

Test(fabrics, a_rank_that_computes_for_longer_than_the_timeout_is_not_dead)
{
    assert_lines(on_hosts(2, "NAP=3 FABRIC='timeout = 1'",
                          "shfi run -n 2 bash -c 'on $SHFI_RANK rank naps collectives'"),
                 "passed", 2);
}

Test(fabrics, cutting_the_direct_path_loses_nothing_when_there_is_another)
{
    assert_lines(on_hosts(3, "",
                          "start_hubs; talk 2\n"
                          "for port in p0 p1; do bridge link set dev $port isolated on; done\n"
                          "await_talk; await_talk; await_talk; hush\n"),
                 "passed", 2);
}

Test(fabrics, cutting_one_of_two_striped_ports_loses_nothing)
{
    assert_lines(on_hosts(2, "FABRIC='route = striped'",
                          "ip link add eth1 netns h0 type veth peer name eth1 netns h1\n"
                          "for host in 0 1; do on $host ip link set eth1 up; done\n"
                          "sed -i '/^port/a port = net_af_packet,iface=eth1' fabric.ini\n"
                          "start_hubs; talk 2; ip link set p0 down\n"
                          "await_talk; await_talk; await_talk; hush\n"),
                 "passed", 2);
}

Test(fabrics, a_path_with_a_smaller_mtu_is_reported_as_an_mtu_error)
{
    struct outcome outcome = on_hosts(2, "MTU=9000 FABRIC='timeout = 1'",
                                      "nft 'add table bridge small; add chain bridge small wire { "
                                      "type filter hook forward priority 0; }\n"
                                      "     add rule bridge small wire meta length > 1500 drop'\n"
                                      "shfi run -n 2 bash -c 'on $SHFI_RANK rank'");

    cr_assert_eq(outcome.status, 1);
    assert_contains(outcome.err, "lower the fabric's MTU");
}

Test(fabrics, a_small_mtu_on_a_hosts_own_cable_is_reported_as_an_mtu_error)
{
    struct outcome outcome =
        on_hosts(2, "MTU=9000 FABRIC='timeout = 1'",
                 "ip link set p0 mtu 1500; shfi run -n 2 bash -c 'on $SHFI_RANK rank'");

    assert_contains(outcome.err, "lower the fabric's MTU");
}

Test(fabrics, a_second_daemon_on_a_host_is_refused)
{
    struct outcome outcome = on_hosts(1, "", "start_hubs; on 0 shfi hub || true");

    assert_contains(outcome.err, "runs already");
}

Test(fabrics, a_program_can_clean_up_dpdk_without_closing_its_ports)
{
    assert_lines(on_hosts(2, "MALLOC_PERTURB_=165 GLIBC_TUNABLES=glibc.malloc.tcache_count=0",
                          "run() { on 0 unclosed --no-huge -m 128 --no-pci --no-shconf \"$@\"; }\n"
                          "run --vdev net_shfi0,win=1,peer=2:1\n"
                          "run --vdev net_shfi0,win=1,peer=2:1 --vdev net_shfi1,win=2,peer=2:2\n"),
                 "started", 3);
}
