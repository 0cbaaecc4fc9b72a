#include "hub/config.h"

#include "base/error.h"
#include "support/shell.h"

SUITE(config);

static struct config config;

static int read_text(const char *text, const char *host)
{
    FILE *file = fopen("fabric.ini", "w");

    fputs(text, file);
    fclose(file);
    return config_read(&config, "fabric.ini", host);
}

Test(config, a_file_reads_the_same_however_it_was_saved)
{
    static const char *const texts[] = {
        "[fabric]\nmtu = 9000\ntimeout = 2.5\n[host a]\nisr = 1\nport = net_null\n"
        "[host b]\nisr = 2\nport = net_af_packet,iface=eth0\n",
        "\xEF\xBB\xBF[Fabric]\r\nMTU=9000\r\nTimeout: 2.5\r\n\r\n[HOST A]\r\nISR = 1\r\nPort = "
        "net_null\r\n"
        "[Host B]\r\nisr = 02\r\nport = net_af_packet,iface=eth0",
        "# two hosts\n  [ fabric ]  \n\tmtu = 9000   # jumbo\n    timeout = 2.5 ; seconds\n[host  "
        "a ]\n  isr = 1\n"
        "  port = net_null\n[host b] # us\n  port = net_af_packet, iface=eth0 \n  isr = 2\n",
    };

    for (size_t i = 0; i < RTE_DIM(texts); i++) {
        cr_assert_eq(read_text(texts[i], "b.example.org"), 0, "%s", last_failure());
        cr_assert(config.mtu == 9000 && config.dead_after == 2500 * MILLISECOND && config.isr == 2);
        cr_assert(config.listed[1] && config.listed[2] && !config.listed[3] &&
                  config.port_count == 1);
        cr_assert_str_eq(config.ports[0], "net_af_packet,iface=eth0");
        config_free(&config);
    }
}

Test(config, a_mistake_is_reported_with_its_line_and_remedy)
{
    static const char *const cases[][2] = {
        {"[fabric]\nmtu = 9,000\n",
         "fabric.ini:2: mtu is '9,000', but must be a number of bytes from 256"},
        {"[fabric]\nmut = 1500\n", ":2: 'mut' is not a setting of this section"},
        {"[fabric]\nmtu\n", ":2: expected '[section]' or 'name = value'"},
        {"isr = 1\n", ":1: 'isr' is under []"},
        {"[faults]\ndrop = 5%\n", ":2: drop is '5%', but must be a share from 0 to 1"},
        {"[host a]\nisr = 16383\n", ":2: isr is '16383'"},
        {"[host b]\nisr = 1\n[host a]\nisr = 1\n", ":4: another host has isr 1"},
        {"[host b]\nport = net_null\n[host a]\n", ":2: host b needs a line such as 'isr = 1'"},
        {"[host a]\nisr = 1\n", ":2: host a needs a line such as 'port = "},
        {"[host a]\nisr = 1\nport = x\n[host a]\nisr = 2\n", ":5: host a has a section already"},
        {"[host ab]\nisr = 1\n", "no section [host a]: add one, or set SHFI_HOST"},
    };

    for (size_t i = 0; i < RTE_DIM(cases); i++) {
        cr_assert_eq(read_text(cases[i][0], "a"), -EINVAL, "%s", cases[i][0]);
        assert_contains(last_failure(), cases[i][1]);
    }
    cr_assert_eq(config_read(&config, "missing.ini", "a"), -ENOENT);
}

Test(config, a_long_comment_is_fine_but_a_long_setting_is_not_cut_short)
{
    char text[1024];

    snprintf(text, sizeof text, "# %0500d\n[host a]\nisr = 1\nport = net_null\n", 0);
    cr_assert_eq(read_text(text, "a"), 0, "%s", last_failure());
    config_free(&config);
    snprintf(text, sizeof text, "[host a]\nisr = 1\nport = %0500d\n", 0);
    cr_assert_eq(read_text(text, "a"), -EINVAL);
    assert_contains(last_failure(), ":3: this is not a line");
}
