#include "net/config/config.h"

#include <arpa/inet.h>
#include <errno.h>

#include "core/base/error.h"
#include "support/shell.h"

SUITE(config);

#define KEYED "[fabric]\nkey = key\n"
#define UDP KEYED "transport = udp\n"
#define HOST_A "[host a]\nisr = 1\nport = net_null\n"

static struct config *config;

static int read_text(const char *text, const char *host)
{
    FILE *file = fopen("fabric.ini", "w");

    cr_assert_not_null(file);
    fputs(text, file);
    fclose(file);
    config_free(config);
    return config_read("fabric.ini", host, &config);
}

static void accept_text(const char *text, const char *host)
{
    cr_assert_eq(read_text(text, host), 0, "%s\n%s", last_failure(), text);
}

Test(config, a_file_reads_the_same_however_it_was_saved)
{
    static const char *const texts[] = {
        KEYED "mtu = 9000\ntimeout = 2.5\n" HOST_A
              "[host b]\nisr = 2\nport = net_af_packet,iface=eth0\n",
        "\xEF\xBB\xBF [Fabric]\r\nKey=key\r\nMTU=9000\r\nTimeout: 2.5\r\n\r\n[HOST A]\r\n"
        "ISR = 1\r\nPort = net_null\r\n[Host B]\r\nisr = 02\r\nport = net_af_packet,iface=eth0",
        "# two hosts\n[host b] # us\n  port = net_af_packet, iface=eth0 \n  isr = 2\n"
        "  [ fabric ]  \n\tmtu = 9000   # jumbo\n    timeout = 2.5 ; seconds\nkey = key\n" HOST_A,
        "[fabric]\nkey = \"key\"\nmtu\xC2\xA0=\xC2\xA0'9000'\ntimeout = 2.50\n" HOST_A
        "[host b]\nisr = 2\nport = \"net_af_packet,iface=eth0\" # quoted\n",
    };

    for (size_t i = 0; i < RTE_DIM(texts); i++) {
        accept_text(texts[i], "b.example.org");
        cr_assert(config->ports.mtu == 9000 && config->dead_after == 2500 * MILLISECOND);
        cr_assert(config_isr(config) == 2 && config->hub_count == 2);
        cr_assert_eq(config_host(config, "a")->id, hub_id(1, 0));
        cr_assert_eq(config->ports.count, 1);
        cr_assert_str_eq(config->ports.port[0].device, "net_af_packet,iface=eth0");
        cr_assert_str_eq(config->key_path, "./key");
    }
}

Test(config, what_is_left_out_has_its_default)
{
    accept_text(KEYED HOST_A, "a");
    cr_assert(config->ports.mtu == 1500 && !config->ports.vlan && !config->ports.udp_port);
    cr_assert(config->dead_after == 4 * SECOND && !faults_any(&config->faults));
    cr_assert(config->ports.users == 1 && config->cpus[0] == -1);
    cr_assert_eq(config->hubs[0].route, ROUTE_INDIRECT_STRIPED);
    accept_text(UDP "[host a]\nisr = 1\naddress = 10.0.0.1\n", "a");
    cr_assert_eq(config->ports.udp_port, 18502);
    cr_assert_str_eq(config->ports.port[0].device, SOCKET_DEVICE);
}

Test(config, ports_and_lcores_may_be_written_as_lspci_and_lscpu_print_them)
{
    accept_text(KEYED "[host a]\nisr = 1\nport = 3B:00.1, rxq=1\nlcores = 2-4,8\n", "a");
    cr_assert_str_eq(config->ports.port[0].device, "0000:3b:00.1,rxq=1");
    cr_assert(config->ports.users == 4 && config->hub_count == 4);
    cr_assert_arr_eq(config->cpus, ((int[]){2, 3, 4, 8}), 4 * sizeof(int));
}

Test(config, a_gateway_goes_to_the_port_in_its_subnet)
{
    accept_text(UDP HOST_A "port = net_null\ngateway = 10.0.1.254\naddress = 10.0.0.1/24\n"
                           "address = 10.0.1.1/24\n",
                "a");
    cr_assert_eq(config->ports.port[0].gateway, 0);
    cr_assert_eq(config->ports.port[1].gateway, inet_addr("10.0.1.254"));
}

Test(config, a_route_holds_from_both_ends_and_for_no_other_pair)
{
    const char *text = KEYED "route = direct\n[routes]\na b = via c\n" HOST_A
                             "[host b]\nisr = 2\nport = net_null\n[host c]\nisr = 3\n";

    for (int end = 0; end < 2; end++) {
        accept_text(text, end ? "b" : "a");
        const struct hub_config *far = config_host(config, end ? "a" : "b");

        cr_assert(far->route == ROUTE_INDIRECT && far->via == hub_id(3, 0));
        cr_assert_eq(config_host(config, "c")->route, ROUTE_DIRECT);
    }
}

Test(config, a_mistake_is_reported_with_its_file_line_and_remedy)
{
    static const char *const cases[][2] = {
        {"[fabric]\nmtu = 9,000\n", "2: mtu is '9,000', but must be a number from 576 to 9000"},
        {"[fabric]\nmut = 1500\n", "2: 'mut' is not a setting of this section; it has key,"},
        {"[fabric]\nmtu\n", "2: expected '[section]' or 'name = value'"},
        {"[fabric\nmtu = 1500\n", "1: expected '[section]' or 'name = value'"},
        {"[fabric]\rmtu = 1500\r", "1: lines end in CR alone: save the file with LF"},
        {"[fabric]\nmtu = 1500\nMTU = 9000\n", "3: the setting 'MTU' is given twice: remove one"},
        {"[fabric]\ntimeout = 2,5\n", "2: timeout is '2,5', but must be a number of seconds"},
        {"[fabric]\ntransport = tcp\n", "2: transport is 'tcp', but must be raw or udp"},
        {"[fabric]\nroute = fast\n", "2: route is 'fast', but must be auto, direct or striped"},
        {"[fabric]\nvlan = 4095\n", "2: vlan is '4095', but must be a number from 1 to 4094"},
        {"[fabric]\nkey =\n", "2: key is '', but must be a file's path"},
        {"[fabric]\nkey = ~/key\n", "2: key is '~/key', but must be a file's path, from /"},
        {HOST_A, "1: [fabric] needs 'key = FILE'"},
        {"isr = 1\n", "1: 'isr' is under [], but the sections are [fabric], [host NAME]"},
        {"[faults]\ndrop = 5%\n", "2: drop is '5%', but must be a share from 0 to 1"},
        {"[host a]\nisr = 16383\n", "2: isr is '16383', but must be a number from 0 to 16382"},
        {HOST_A "isr = 2\n", "4: this host has an isr already: remove one"},
        {HOST_A "[host b]\nisr = 1\n", "5: another host has isr 1: give each its own"},
        {"[host b]\nport = net_null\n" HOST_A, "1: host b needs a line such as 'isr = 1'"},
        {KEYED "[host a]\nisr = 1\n", "3: this host needs a line such as 'port = "},
        {"[host b]\nisr = 2\n[host B]\nisr = 3\n", "3: the host 'B' is given twice: remove one"},
        {"[host a-name-that-is-much-too-long.cluster.example.org]\nisr = 1\n",
         "1: a host's name can have at most 43 bytes: leave out its domain"},
        {HOST_A "port = eth0\n", "4: port is 'eth0', but must be socket, a PCI address, or"},
        {HOST_A "port = 02:53:00:00:00:01\n", "4: port is '02:53:00:00:00:01', but must be"},
        {HOST_A "lcores = 2, 1-3\n", "4: lcores is '2, 1-3', but must be up to 16 different"},
        {HOST_A "lcores = 0-16\n", "4: lcores is '0-16', but must be up to 16 different"},
        {HOST_A "lcores =\n", "4: lcores is '', but must be up to 16 different"},
        {HOST_A "lcores = 1\nlcores = 2\n", "5: this host has lcores already: list them on one"},
        {HOST_A "address = fd00::1\n", "4: address is 'fd00::1', but must be an IPv4 address"},
        {KEYED HOST_A "address = 10.0.0.1\n", "6: this needs 'transport = udp' under [fabric]"},
        {UDP HOST_A, "4: over UDP, this host needs a line such as 'address = "},
        {UDP HOST_A "address = 10.0.0.1\naddress = 10.0.0.2\n", "4: host a needs one address for"},
        {UDP HOST_A "address = 10.0.0.1/24\ngateway = 10.0.1.1\n", "8: a gateway must be in the"},
        {UDP "vlan = 7\n[host a]\nisr = 1\naddress = 10.0.0.1\n", "5: a socket cannot tag frames:"},
        {"[routes]\na = direct\n", "2: a route is for two hosts, as in 'alpha beta = via gamma'"},
        {"[routes]\na b = via\n", "2: the route is 'via', but must be auto, direct, striped or"},
        {"[routes]\na b = direct\nb a = auto\n", "3: the route 'a b' is given twice: remove one"},
        {KEYED HOST_A "[routes]\na b = direct\n", "7: there is no section [host b]: add one"},
        {KEYED HOST_A "[routes]\na a = direct\n", "7: a route's hosts must all differ"},
    };
    char wanted[128];

    for (size_t i = 0; i < RTE_DIM(cases); i++) {
        cr_assert_eq(read_text(cases[i][0], "a"), -EINVAL, "%s", cases[i][0]);
        snprintf(wanted, sizeof wanted, "fabric.ini:%s", cases[i][1]);
        assert_contains(last_failure(), wanted);
    }
}

Test(config, a_missing_file_or_host_is_named)
{
    cr_assert_eq(read_text(KEYED HOST_A, "ab"), -EINVAL);
    assert_contains(last_failure(), "no section [host ab]: add one, or set SHFI_HOST");
    cr_assert_eq(config_read("missing.ini", "a", &config), -ENOENT);
    assert_contains(last_failure(), "missing.ini");
}

Test(config, a_long_comment_is_fine_but_a_long_setting_is_not_cut_short)
{
    char text[1024];

    snprintf(text, sizeof text, "\xEF\xBB\xBF# %0500d\n" KEYED HOST_A, 0);
    accept_text(text, "a");
    snprintf(text, sizeof text, "[host a]\nisr = 1\nport = net_%0500d\n", 0);
    cr_assert_eq(read_text(text, "a"), -EINVAL);
    assert_contains(last_failure(), ":3: this is not a line");
}

static int read_key(const char *text, const char *mode)
{
    cr_assert_eq(sh("printf '%s' >key && chmod %s key", text, mode).status, 0);
    return config_read_key(config);
}

Test(config, a_key_is_the_same_after_an_editor_has_saved_it)
{
    uint8_t first[LINK_KEY_BYTES];

    accept_text(KEYED HOST_A, "a");
    cr_assert_eq(read_key("0123456789abcdef", "600"), 0);
    memcpy(first, config->key, sizeof first);
    cr_assert_eq(read_key("\xEF\xBB\xBF 01234567\r\n89abcdef\r\n", "640"), 0);
    cr_assert_arr_eq(config->key, first, sizeof first);
    cr_assert_eq(read_key("0123456789abcdeF", "600"), 0);
    cr_assert_arr_neq(config->key, first, sizeof first);
}

Test(config, a_missing_short_or_public_key_is_refused_with_its_remedy)
{
    accept_text(KEYED HOST_A, "a");
    cr_assert_eq(config_read_key(config), -ENOENT);
    assert_contains(last_failure(), "/dev/urandom");
    cr_assert_eq(read_key("0123456789abcde\n", "600"), -EINVAL);
    assert_contains(last_failure(), "must have from 16 to 4096 bytes");
    cr_assert_eq(read_key("0123456789abcdef", "644"), -EACCES);
    assert_contains(last_failure(), "chmod o-r");
}
