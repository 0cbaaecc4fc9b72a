/* shfi bench: its own checks and the form of its output. Speeds are not judged here. */
#include "support/shell.h"

SUITE(bench);

#define ALL_VALID "jq -es 'length > 0 and all(.errors == 0 and .value > 0 and (%s))'"

static const char *const links[] = {"shm", "memif", "veth"};

static void random_access(const char *link, const char *faults)
{
    static const int counts[] = {1, 2, 3, 8};

    for (size_t i = 0; i < sizeof counts / sizeof counts[0]; i++) {
        struct outcome outcome = sh("shfi bench gups --log2-table 18 --ranks %d --link %s %s "
                                    "--json | tee /dev/stderr | " ALL_VALID,
                                    counts[i], link, faults,
                                    *faults ? ".ranks == 1 or (.dropped > 0 and .resent > 0)"
                                            : ".operations == 1048576");

        assert_succeeds(outcome);
    }
}

Test(bench, random_access_has_no_wrong_word_on_shared_memory)
{
    random_access("shm", "");
}

Test(bench, random_access_has_no_wrong_word_on_memif)
{
    random_access("memif", "");
    random_access("memif", "--faults 0.05");
}

Test(bench, random_access_has_no_wrong_word_on_veth)
{
    need_namespaces();
    random_access("veth", "");
    random_access("veth", "--faults 0.05");
}

Test(bench, every_benchmark_checks_its_bytes_on_every_link)
{
    static const char *const runs[] = {"latency --size 2000:4100",
                                       "latency --size 0 --api job",
                                       "rate --size 1:33 --ranks 3",
                                       "bandwidth --size 70001",
                                       "rate --size 9 --api job",
                                       "loopback",
                                       "fwd --size 2048",
                                       "barrier --ranks 5",
                                       "allreduce --ranks 3 --size 5000:10000",
                                       "bcast --ranks 3 --size 8:9",
                                       "alltoall --ranks 3 --size 30001",
                                       "put --size 1000:9000",
                                       "get --size 5001 --malloc --ranks 3",
                                       "put --size 70001 --api job",
                                       "get --size 3 --api job",
                                       "atomic --ranks 4",
                                       "atomic --api job",
                                       "overtake --size 3000000",
                                       "duplex --size 9 --idle 3",
                                       "duplex --size 70001 --api job --offset 3",
                                       "incast --ranks 4 --size 2000:4000",
                                       "bandwidth --size 5000 --malloc --cold --offset 1",
                                       "put --size 5000 --api job --offset 5",
                                       "bandwidth --size 70000 --malloc --api job"};

    for (size_t link = 0; link < 3; link++) {
        if (link == 2)
            need_namespaces();
        for (size_t i = 0; i < sizeof runs / sizeof runs[0]; i++) {
            struct outcome outcome =
                sh("shfi bench %s --link %s --seconds 0.01 --json | tee /dev/stderr | " ALL_VALID,
                   runs[i], links[link],
                   "(.frames > 0) == (.link != \"shm\") and .cpu and .port and .pages and .unit "
                   "and .size");

            assert_succeeds(outcome);
        }
    }
}

Test(bench, a_bad_option_is_named)
{
    static const char *const cases[][2] = {{"nothing", "no benchmark 'nothing'"},
                                           {"rate --size 8k", "--size must be a whole number"},
                                           {"rate --size 64:8", "the end of --size"},
                                           {"rate --link wifi", "shm, memif or veth"},
                                           {"rate --loss 0.1", "add --link"},
                                           {"barrier --cold", "between pairs"},
                                           {"fwd --ranks 1", "fwd runs on"},
                                           {"rate --seconds 0", "--seconds must be"}};

    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct outcome outcome = sh("shfi bench %s", cases[i][0]);

        cr_assert_neq(outcome.status, 0);
        assert_contains(outcome.err, cases[i][1]);
    }
}
