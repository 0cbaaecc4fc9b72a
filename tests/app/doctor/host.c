/* shfi doctor's checks of everything but ports. */
#include "findings.h"

SUITE(doctor);

#define ON_LOOPBACK WRITE_FABRIC("transport = udp", "address = 127.0.0.1")

Test(doctor, advice_does_not_fail_but_a_problem_does)
{
    assert_passes(sh("prlimit --nofile=100 shfi doctor"), "advice   descriptors", "fix: ulimit -n",
                  "Nothing here would stop");
    assert_fails(sh("prlimit --nofile=20 shfi doctor"), "problem  descriptors",
                 "1 problem would stop");
}

Test(doctor, every_finding_but_a_good_one_has_a_fix_in_json)
{
    assert_passes(sh(WRITE_FABRIC("[faults]\\ndrop = 0.5",
                                  "port = ffff:ff:1f.7\\nport = net_memif\\nport = net_null\\n"
                                  "port = net_af_xdp\\nlcores = 1023") //
                     "rm key; { shfi doctor --json --fabric $'\\xff'; :; } | "
                     "jq -s 'all((.level == \"ok\") == (.fix == null) and .fix != \"\" and "
                     ".finding != \"\"), ([.[] | select(.level == \"problem\").topic] - "
                     "[\"hugepages\", \"memlock\"] | join(\" \"))'"),
                  "true\n\"folder key lcores port port\"");
}

Test(doctor, it_makes_no_folder_and_leaves_nothing_in_one)
{
    struct outcome outcome = sh("mkdir there && shfi doctor --dir there >&2 && "
                                "shfi doctor --dir absent >&2 && find . -mindepth 1");

    assert_succeeds(outcome);
    cr_assert_str_eq(outcome.out, "./there\n");
    assert_contains(outcome.err, "absent will be made on first use");
}

Test(doctor, it_says_whom_the_folder_admits)
{
    assert_passes(sh("mkdir -m 770 team && shfi doctor --dir team"), " and group ");
    assert_passes(sh("mkdir -m 1777 all && shfi doctor --dir all"), "all admits every user");
    assert_fails(sh("shfi doctor --dir no/parent"), "this user cannot make it");
    need_namespaces();
    assert_fails(sh("mkdir -m 500 shut && unshare --map-user=1 shfi doctor --dir shut"),
                 "shut does not admit this user");
}

Test(doctor, a_mistake_in_the_file_or_the_key_is_a_problem)
{
    assert_fails(sh(WRITE_FABRIC("mtu = 10", "") "shfi doctor"), "fabric.ini:3: mtu is '10'");
    assert_fails(sh(WRITE_FABRIC("", "port = net_null") "chmod o+r key; shfi doctor"), "chmod o-r");
}

Test(doctor, beside_a_running_hub_the_key_is_not_needed_and_the_hub_is_unharmed)
{
    need_namespaces();
    assert_passes(sh(ON_LOOPBACK "mkfifo ready; unshare -Urn bash -ec 'ip link set lo up; "
                                 "shfi doctor; shfi hub 2>ready & exec <ready; read -r; rm key; "
                                 "shfi doctor; kill $!; wait $!'"),
                  "none runs here", "one runs here, for ISR 1", "only the hub needs it");
}

Test(doctor, with_no_file_it_shows_what_a_launched_job_would_use)
{
    const char *const two_networks =
        "hosts 1 bash -ec 'ip address add 10.0.0.1/24 dev switch; ip link set p0 mtu 1400; "
        "ip link set switch mtu 1400; ip link set lo mtu 4000; env $0 shfi doctor'";

    need_namespaces();
    assert_passes(sh("%s A=1", two_networks), "offer 10.0.0.1/24, on switch", "use MTU 1400");
    assert_passes(sh("%s SHFI_MTU=1000", two_networks), "use MTU 1000");
    assert_passes(sh("%s SHFI_INTERFACE=lo", two_networks), "offer 127.0.0.1/8", "use MTU 4000");
    assert_fails(sh("%s SHFI_INTERFACE=p0", two_networks),
                 "'p0', which is not an interface that is up");
    assert_fails(sh("%s SHFI_MTU=jumbo", two_networks), "SHFI_MTU is 'jumbo'");
    assert_passes(sh("unshare -Urn shfi doctor"), "no IPv4 address but loopback");
}
