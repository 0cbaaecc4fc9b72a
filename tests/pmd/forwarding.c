/* Replays captures through two of Debian's own testpmds, and compares what comes out. */
#include <glob.h>
#include <pcap.h>

#include "support/shell.h"

SUITE(testpmd);

static void assert_same_frames(const char *path, int at_least)
{
    char error[PCAP_ERRBUF_SIZE];
    pcap_t *in = pcap_open_offline(path, error);
    pcap_t *out = pcap_open_offline("out.pcap", error);
    struct pcap_pkthdr sent, received;
    int count = 0;

    cr_assert(in && out, "%s", error);
    for (const u_char *bytes; (bytes = pcap_next(in, &sent)); count++) {
        const u_char *copy = pcap_next(out, &received);

        cr_assert(copy && received.caplen == sent.caplen, "frame %d of %s is missing or cut", count,
                  path);
        cr_assert_arr_eq(copy, bytes, sent.caplen);
    }
    cr_assert_null(pcap_next(out, &received));
    cr_assert_geq(count, at_least);
    pcap_close(in);
    pcap_close(out);
}

static void replay(const char *path, int at_least, bool across)
{
    struct outcome outcome = sh("cp '%s' in.pcap && chmod u+w in.pcap && "
                                "FABRIC='[faults]\\ndrop=0.02' %s replay in.pcap out.pcap %s",
                                path, across ? "hosts 2" : "", across ? "across" : "");

    assert_succeeds(outcome);
    cr_assert_str_empty(outcome.err, "%s", outcome.err);
    assert_same_frames(path, at_least);
}

Test(testpmd, real_tcp_traffic_crosses_byte_for_byte_on_one_host_and_between_two)
{
    need_namespaces();
    struct outcome outcome = sh("hosts 2 capture-tcp tcp.pcap");

    assert_succeeds(outcome);
    replay("tcp.pcap", 1500, false);
    replay("tcp.pcap", 1500, true);
}

Test(testpmd, real_roce_frames_cross_byte_for_byte_on_one_host_and_between_two)
{
    glob_t captures;

    if (glob(TEST_SOURCE "/../shared/captures/*.pcap", 0, NULL, &captures))
        cr_skip_test("there are no captures in ../shared/captures");
    for (int across = 0; across < 2; across++) {
        if (across)
            need_namespaces();
        for (size_t i = 0; i < captures.gl_pathc; i++)
            replay(captures.gl_pathv[i], 1, across);
    }
    globfree(&captures);
}
