/* Interoperability: tshark and Scapy check our packets, and we check captures from real NICs. */
#include "pairs.h"

SUITE(roce_judges);

Test(roce_judges, the_icrc_of_every_real_frame_verifies_and_a_changed_one_does_not)
{
    if (sh("test -d \"$SOURCE/../shared/captures\"").status)
        cr_skip_test("there is no shared/captures folder beside the checkout");
    assert_lines(sh("for file in \"$SOURCE\"/../shared/captures/*.pcap; do shfi decode \"$file\" "
                    "--json; done | jq -sc 'map([.icrc_ok, .problems]) | unique'"),
                 "[[true,[]]]", 1);
    assert_lines(
        sh("head -c -1 \"$SOURCE\"/../shared/captures/roce-rxe.pcap >changed; echo >>changed; "
           "shfi decode changed --json"),
        "\"icrc_ok\": false", 1);
}

/* Captures a run, has Scapy, shfi decode and tshark check it, and returns tshark's summary. */
static const char *capture_and_check(const char *server, const char *client)
{
    setenv("CAPTURE", "wire.pcap", 1);
    assert_succeeds(sh("rm -f wire.pcap"));
    pair(2, server, client);
    assert_lines(sh("scapy-requester --check wire.pcap"), "agrees", 1);
    assert_lines(sh("shfi decode wire.pcap --json | jq -sc 'map(select(.bth) | [.icrc_ok, "
                    ".problems]) | unique'"),
                 "[[true,[]]]", 1);
    /* With this dissector on, tshark mistakes arbitrary payloads for RPC over RDMA. */
    struct outcome outcome = sh("tshark -r wire.pcap --disable-protocol rpcordma -Y infiniband");

    assert_lines(outcome, "Malformed", 0);
    return outcome.out;
}

Test(roce_judges, tshark_and_scapy_accept_every_kind_of_packet)
{
    static const char *const kinds[] = {"RC Send First",        "RC Send Last Immediate",
                                        "RC RDMA Write Middle", "RC RDMA Write Only Immediate",
                                        "RC RDMA Read Request", "RC RDMA Read Response Last",
                                        "RC Compare Swap",      "RC Fetch Add",
                                        "RC Acknowledge",       "RC Atomic Acknowledge",
                                        "UC Send Only",         "UD Send Only"};

    setenv("LOSS", "", 1);
    const char *frames =
        capture_and_check("verbs-cases every-packet", "verbs-cases every-packet $SERVER");

    for (size_t i = 0; i < sizeof kinds / sizeof kinds[0]; i++)
        assert_contains(frames, kinds[i]);
}

Test(roce_judges, gso_datagrams_arrive_whole_and_are_standard_packets_once_segmented)
{
    static const char program[] = "--offload ibv_rc_pingpong -g 0 -c -s 70001 -n 5";

    assert_pingpong(both(2, program));
    setenv("LOSS", "", 1);
    setenv("SEGMENTED", "1", 1);
    assert_contains(capture_and_check(program, text("%s $SERVER", program)), "RC Send Middle");
    assert_succeeds(sh("tshark -r wire.pcap -Y 'infiniband && ip.id == 20' | grep -q ."));
}

Test(roce_judges, every_packet_has_a_right_udp_checksum)
{
    setenv("LOSS", "", 1);
    setenv("CHECKSUMMED", "1", 1);
    setenv("CAPTURE", "wire.pcap", 1);
    both(2, "verbs-cases every-packet");
    cr_assert_str_eq(sh("tshark -r wire.pcap -o udp.check_checksum:TRUE -Y 'infiniband && ip.src "
                        "== 10.9.0.1' -T fields -e udp.checksum.status | sort -u")
                         .out,
                     "1\n");
}

Test(roce_judges, a_requester_written_with_scapy_writes_and_reads)
{
    assert_lines(against_scapy(""), "read back", 1);
}

Test(roce_judges, tshark_reads_connection_set_up_and_management)
{
    static const char *const kinds[] = {"ConnectRequest",    "ConnectReply",    "ReadyToUse",
                                        "DisconnectRequest", "DisconnectReply", "ConnectReject"};

    setenv("LOSS", "", 1);
    const char *frames = capture_and_check(
        "rping -s -C 2",
        "bash -c \"shfi dm $SERVER && ! rping -c -p 9 -a $SERVER && rping -c -C 2 -a $SERVER\"");

    for (size_t i = 0; i < sizeof kinds / sizeof kinds[0]; i++)
        assert_contains(frames, kinds[i]);
    assert_succeeds(sh("tshark -r wire.pcap -Y 'infiniband.mad.mgmtclass == 6' | grep -q ."));
    assert_succeeds(
        sh("tshark -r wire.pcap -Y 'infiniband.cm.req.serviceid.dport == 7174' | grep -q ."));
    assert_lines(
        sh("shfi decode wire.pcap --json | jq -sc 'map(.mad.services[0].id // empty) | unique'"),
        "1061c06", 1);
}
