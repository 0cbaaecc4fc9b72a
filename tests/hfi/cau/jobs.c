/* Collectives among real processes: programs/member.c, on one host and on several. */
#include "support/shell.h"

SUITE(collectives);

#define FAULTS "FABRIC='" BAD_NETWORK "'"
#define ON_THREE "bash -c 'on $((SHFI_RANK %% 3)) member"

Test(collectives, every_function_type_and_length_matches_a_serial_computation)
{
    static const int counts[] = {1, 2, 3, 5, 11};

    for (size_t i = 0; i < sizeof counts / sizeof counts[0]; i++)
        assert_lines(sh("shfi run -n %d member everything", counts[i]), "passed", counts[i]);
}

Test(collectives, results_match_for_any_number_of_ranks_up_to_33)
{
    for (int ranks = 4; ranks <= 33; ranks++)
        assert_lines(sh("shfi run -n %d member everything 1", ranks), "passed", ranks);
}

Test(collectives, results_match_on_a_bad_wire_and_over_udp)
{
    need_namespaces();
    assert_lines(sh(FAULTS " hosts 3 shfi run -n 5 " ON_THREE " everything 2'"), "passed", 5);
    assert_lines(sh("LOSS=2 hosts 3 bash -c 'launch 1 member everything 2'"), "passed", 3);
}

Test(collectives, results_match_on_memif_under_faults)
{
    write_memif_fabric();
    assert_lines(sh("SHFI_CONFIG=fabric.ini shfi run -n 2 bash -c 'SHFI_HOST=h$SHFI_RANK member "
                    "everything 6'"),
                 "passed", 2);
}

Test(collectives, overlapping_groups_come_and_go_while_others_run)
{
    assert_lines(sh("shfi run -n 9 member overlapping"), "passed", 9);
    assert_lines(sh("shfi run -n 3 member crowds"), "passed", 3);
    need_namespaces();
    assert_lines(sh(FAULTS " hosts 3 shfi run -n 6 " ON_THREE " overlapping'"), "passed", 6);
}

/* Only a digest that every rank of every run printed is counted. */
#define COUNT_DIGESTS " | grep digest | uniq -c"

Test(collectives, float_sums_have_the_same_bits_in_100_runs_with_any_vector_code)
{
    cr_assert_eq(strtol(sh("for code in portable '' portable '' ; do SHFI_VECTOR=$code shfi run -n "
                           "7 member bits 25; done" COUNT_DIGESTS)
                            .out,
                        NULL, 10),
                 4 * 7);
    cr_assert_eq(strtol(sh("for n in 1 2; do shfi run -n 2 bash -c '[ $SHFI_RANK = 0 ] || export "
                           "SHFI_VECTOR=portable; member bits 50'; done" COUNT_DIGESTS)
                            .out,
                        NULL, 10),
                 2 * 2);
    assert_contains(sh("SHFI_VECTOR=mmx member").err, "SHFI_VECTOR is 'mmx'");
    need_namespaces();
    cr_assert_eq(
        strtol(sh("for code in portable ''; do SHFI_VECTOR=$code hosts 3 shfi run -n 5 " ON_THREE
                  " bits 50'; done" COUNT_DIGESTS)
                   .out,
               NULL, 10),
        2 * 5);
}

Test(collectives, members_whose_calls_differ_all_get_an_error_and_go_on)
{
    assert_lines(sh("shfi run -n 2 member differs && shfi run -n 12 member differs"), "passed", 14);
    need_namespaces();
    assert_lines(sh(FAULTS " hosts 3 shfi run -n 4 " ON_THREE " differs'"), "passed", 4);
}

Test(collectives, a_started_collective_goes_on_while_its_member_computes)
{
    assert_lines(sh("shfi run -n 4 member offloaded && rm finished"), "passed", 4);
    need_namespaces();
    assert_lines(sh("hosts 3 shfi run -n 3 " ON_THREE " offloaded'"), "passed", 3);
}

Test(collectives, a_death_reaches_every_member_and_the_survivors_make_a_new_group)
{
    static const int lengths[] = {0, 8, 5000, 3000000};

    for (size_t i = 0; i < sizeof lengths / sizeof lengths[0]; i++)
        assert_lines(
            sh("rm -f heard; shfi run -n 12 bash -c 'member survives %d; true'", lengths[i]),
            "survived", 11);
    need_namespaces();
    for (size_t i = 0; i < sizeof lengths / sizeof lengths[0]; i++)
        assert_lines(sh("rm heard; FABRIC='[fabric]\\ntimeout=1' hosts 4 shfi run -n 4 bash -c 'on "
                        "$SHFI_RANK member survives %d; true'",
                        lengths[i]),
                     "survived", 3);
}
