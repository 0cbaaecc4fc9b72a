/* The example fabric files and the systemd unit in config/. */
#include <glob.h>

#include "findings.h"

SUITE(examples);

Test(examples, every_host_of_every_example_can_read_it)
{
    glob_t files;

    cr_assert_eq(glob(TEST_SOURCE "/config/examples/*.ini", 0, NULL, &files), 0);
    for (char **file = files.gl_pathv; *file; file++) {
        struct outcome outcome =
            sh("for host in $(sed -n 's/^\\[host \\(.*\\)\\].*/\\1/p' '%s'); do "
               "shfi doctor --json --config '%s' --host $host; done | "
               "jq -r 'select(.topic == \"file\") | .level' | uniq",
               *file, *file);

        cr_assert_str_eq(outcome.out, "ok\n", "%s: %s%s", *file, outcome.out, outcome.err);
    }
    globfree(&files);
}

static struct outcome settings(const char *example, const char *host)
{
    return sh("shfi doctor --config \"$SOURCE/config/examples/%s.ini\" --host %s | grep setting; :",
              example, host);
}

Test(examples, they_mean_what_their_comments_say)
{
    assert_passes(settings("two-hosts", "beta"), "transport raw, mtu 1500, no vlan, timeout 4 s",
                  "host beta: isr 2, 1 hub, this host", "port net_af_packet,iface=eth0");
    assert_passes(settings("spare-nics", "alpha"), "mtu 9000", "host beta: isr 2, 2 hubs");
    assert_passes(settings("udp", "alpha"), "transport udp", "vlan 100",
                  "address 192.0.2.10/24, gateway 192.0.2.1");
    assert_passes(settings("routes", "alpha"), "isr 2, 1 hub, route striped");
    assert_passes(settings("routes", "delta"), "isr 3, 1 hub, route via beta",
                  "isr 1, 1 hub, route auto");
}

Test(examples, systemd_accepts_the_unit)
{
    if (sh("command -v systemd-analyze").status)
        cr_skip_test("systemd-analyze is not installed");
    struct outcome outcome = sh("sed \"s|^ExecStart=[^ ]*|ExecStart=$BUILD/app/shfi|\" "
                                "\"$BUILD/config/shfi-hub.service\" >shfi-hub.service && "
                                "systemd-analyze verify ./shfi-hub.service");

    assert_succeeds(outcome);
    cr_assert_null(strstr(outcome.err, "shfi-hub"), "%s", outcome.err);
}
