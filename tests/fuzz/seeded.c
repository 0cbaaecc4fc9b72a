/* Runs each fuzz target on seeded random inputs, with no coverage guidance. */
#include "fuzz/fuzz.h"
#include "support/random.h"
#include "support/shell.h"

SUITE(fuzz);

static void run_seeded(fuzz_target *target, unsigned count)
{
    uint8_t bytes[1024];

    for (unsigned seed = 1; seed <= count; seed++) {
        struct tape tape = {bytes, sizeof bytes};

        text_fill(bytes, seed, 0, sizeof bytes);
        target(&tape);
        cr_assert_lt(tape.left, sizeof bytes, "the target ignored its tape");
    }
}

Test(fuzz, hubs_survive_damaged_frames_with_a_right_crc)
{
    run_seeded(fuzz_frames, 500);
}

Test(fuzz, windows_survive_damaged_packets_and_keep_read_only_memory)
{
    run_seeded(fuzz_packets, 200);
}

Test(fuzz, windows_survive_a_channel_that_changes_as_they_read_it)
{
    run_seeded(fuzz_fifo, 20);
}

Test(fuzz, queue_pairs_survive_damaged_packets_and_send_only_valid_ones)
{
    run_seeded(fuzz_roce, 500);
}

Test(fuzz, managers_and_the_agent_survive_damaged_datagrams)
{
    run_seeded(fuzz_mad, 1000);
}

Test(fuzz, command_tables_survive_any_input_and_enforce_rights)
{
    run_seeded(fuzz_commands, 500);
}
