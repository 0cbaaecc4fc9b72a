/* Release 0.1.0's programs, fabric files and captures must give the results that they gave then. */
#include <jansson.h>

#include "support/shell.h"

SUITE(released);

#define FROZEN TEST_SOURCE "/tests/data/0.1.0"
#define RESULTS(kind)                                                                              \
    "\"$SOURCE/tests/released/results\" " kind " '" FROZEN "' | diff '" FROZEN "/" kind ".out' -"

static void check_programs(void)
{
    assert_succeeds(
        sh("meson install -C \"$BUILD\" --no-rebuild --quiet --destdir \"$PWD/stage\""));
    assert_succeeds(
        sh("export PATH=$(find \"$PWD/stage\" -name bin):$PATH "
           "PKG_CONFIG_PATH=$(find \"$PWD/stage\" -name pkgconfig) && " RESULTS("programs")));
}

Test(released, its_programs_build_on_the_installed_library_and_print_the_same)
{
    check_programs();
}

Test(released, its_readmes_program_runs_on_four_hosts_under_mpirun)
{
    need_namespaces();
    check_programs();
    assert_lines(sh("hosts 4 bash -c 'launch 1 ./histogram'"), "4 ranks counted 4000000 values\n",
                 1);
}

Test(released, its_fabric_files_mean_the_same_on_every_host)
{
    assert_succeeds(sh(RESULTS("fabrics")));
}

/* An object may have gained keys, at any depth. Everything else must be equal. */
// NOLINTNEXTLINE(misc-no-recursion)
static bool keeps(json_t *now, json_t *then)
{
    bool kept = true;
    const char *key;
    json_t *value;

    if (json_is_object(now) && json_is_object(then)) {
        json_object_foreach (then, key, value)
            kept &= keeps(json_object_get(now, key), value);
        return kept;
    }
    if (!json_is_array(now) || !json_is_array(then))
        return json_equal(now, then);
    for (size_t i = 0; i < json_array_size(then); i++)
        kept &= keeps(json_array_get(now, i), json_array_get(then, i));
    return kept && json_array_size(now) == json_array_size(then);
}

static bool line_keeps(const char *now, const char *then)
{
    json_t *parsed_now = json_loads(now, 0, NULL), *parsed_then = json_loads(then, 0, NULL);
    bool kept = keeps(parsed_now, parsed_then);

    json_decref(parsed_now);
    json_decref(parsed_then);
    return kept;
}

Test(released, the_comparison_allows_new_keys_and_nothing_else)
{
    const char *const then = "{\"a\": [{\"b\": 1}]}";

    cr_assert(line_keeps("{\"c\": 2, \"a\": [{\"b\": 1, \"d\": 3}]}", then));
    cr_assert_not(line_keeps("{\"a\": [{\"b\": 2}]}", then));
    cr_assert_not(line_keeps("{\"a\": [{\"b\": \"1\"}]}", then));
    cr_assert_not(line_keeps("{\"a\": [{}]}", then));
    cr_assert_not(line_keeps("{\"a\": [{\"b\": 1}, 2]}", then));
    cr_assert_not(line_keeps("not JSON", then));
}

static void check_capture(const char *capture, const char *decoded, int frames)
{
    char *expected = strdup(sh("cat '" FROZEN "/%s'", decoded).out), *then_lines = expected;
    struct outcome outcome = sh("shfi decode --json '" FROZEN "/%s'", capture);

    assert_lines(outcome, "\n", frames);
    for (int frame = 1; frame <= frames; frame++) {
        const char *now = strsep(&outcome.out, "\n"), *then = strsep(&then_lines, "\n");

        cr_assert(line_keeps(now, then), "frame %d was\n%.4000s\nand is\n%.4000s", frame, then,
                  now);
    }
    cr_assert_str_empty(then_lines);
    free(expected);
}

Test(released, its_capture_of_a_link_decodes_with_every_key_and_value)
{
    check_capture("link.pcapng", "link.jsonl", 110);
}

Test(released, its_capture_of_rping_decodes_with_every_key_and_value)
{
    check_capture("rping.pcap", "rping.jsonl", 29);
}
