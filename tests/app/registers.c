/* shfi regs and shfi stat, on windows of the test's own and with no hub. */
#include <sched.h>

#include "support/windows.h"

SUITE(registers);

static long read_register(const char *arguments, const char *name)
{
    struct outcome outcome =
        sh("shfi regs --json %s | jq -se '.[] | select(.name == \"%s\").value'", arguments, name);

    assert_succeeds(outcome);
    return strtol(outcome.out, NULL, 10);
}

Test(registers, registers_follow_what_a_window_does)
{
    static uint64_t words[8];
    struct shfi_word_update updates[8];
    shfi_window *source = open_window(1);
    shfi_window *target = open_window(2);
    shfi_peer *peer = connect_to(source, SHFI_ADDRESS(0, 2));
    shfi_key key;

    for (int i = 0; i < 5; i++)
        assert_ok(shfi_peer_send(peer, 0, "hello", 5));
    cr_assert_eq(read_register("1", "PACKETS_SENT_REG"), 5);
    cr_assert_eq(read_register("1", "SFIFO_PEND_COUNT"), 5);
    cr_assert_eq(read_register("2 --peer 0:1", "RFIFO_PUSH_REG"), 5 * LINE_BYTES);
    cr_assert_eq(read_register("2", "PACKETS_RCV_REG"), 0);
    for (int i = 0; i < 5; i++)
        expect(target, SHFI_EVENT_MESSAGE);
    cr_assert_eq(read_register("2", "PACKETS_RCV_REG"), 5);

    assert_ok(shfi_region_register(target, words, sizeof words, SHFI_ALLOW_ATOMIC, &key));
    for (size_t i = 0; i < RTE_DIM(updates); i++) /* the last is past the end */
        updates[i] = (struct shfi_word_update){key + (i + 1) * sizeof *words, 1};
    cr_assert_eq(shfi_peer_update(peer, SHFI_ADD, updates, 8), 8);
    cr_assert_eq(shfi_window_flush(source), -ERANGE);
    cr_assert_eq(read_register("", "AGGR_GUPS_CNT_REG"), 2);
    cr_assert_eq(read_register("", "AGGR_PRCV_DROP_REG"), 1);
    cr_assert_eq(read_register("", "AGGR_PRCV_CNT_REG"), read_register("", "AGGR_PSENT_CNT_REG"));
    assert_contains(sh("shfi stat").out, "out_of_bounds: 1 (");
}

Test(registers, those_with_no_meaning_have_no_value)
{
    open_window(1);
    assert_succeeds(sh("shfi regs 1 --json | jq -se '.[] | select(.name == \"LPAR_ID\") | "
                       ".offset == 64 and .value == null and (.why | test(\"no meaning\"))'"));
    assert_contains(sh("shfi regs 1 | grep SFIFO_SIZE").out, "no such peer");
    assert_contains(sh("shfi regs 2").err, "window 2 is not open");
}

static int stop_self(shfi_window *window)
{
    return raise(SIGSTOP);
}

Test(registers, a_stopped_window_is_a_problem_and_a_dead_one_is_not)
{
    pid_t child = spawn_window(3, stop_self);

    waitpid(child, NULL, WUNTRACED);
    assert_contains(sh("shfi stat").out, "window 0:3 does not answer");
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_succeeds(sh("shfi stat --json | jq -e '.hubs + .windows + .problems == []'"));
}

Test(registers, an_ethdev_cable_reports_its_registers_too)
{
    int cpu = sched_getcpu();

    assert_succeeds(sh(
        "sleep 100 | shfi testpmd --no-huge -m 128 --no-pci --no-shconf --lcores 0@%d,1@%d "
        "--vdev net_shfi0,win=7,peer=7 -- --tx-first "
        "--no-mlockall --total-num-mbufs 2048 >log 2>&1 & "
        "until shfi regs --json | jq -se '.[] | select(.name == \"AGGR_IP_CNT_REG\").value > 0'; "
        "do kill -0 $! || { cat log; exit 1; }; sleep 0.1; done; "
        "shfi stat --json | jq -e '.windows[0] | .kind == \"cable\" and .number == 7'",
        cpu, cpu));
}
