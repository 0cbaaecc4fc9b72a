/* The table of settings, as users meet it. */
#include <stdio.h>

#include "app/doctor/findings.h"

SUITE(settings);

Test(settings, the_manual_has_exactly_the_rows_of_the_table)
{
    assert_succeeds(sh("\"$SOURCE/scripts/settings-table\" shfi | "
                       "diff - <(grep '^|' \"$SOURCE/docs/settings.md\") >&2"));
}

Test(settings, a_misspelt_name_is_reported_once_with_the_right_one_and_stops_nothing)
{
    static const char *const misspelt[] = {"SHFI_TIMOUT", "SHFI_TIME_OUT", "SHFI_TIMEOTU",
                                           "shfi_timeout"};

    for (size_t i = 0; i < sizeof misspelt / sizeof misspelt[0]; i++) {
        const struct outcome outcome = sh("%s=5 shfi run -n 2 shfi --version", misspelt[i]);
        char expected[200];

        assert_succeeds(outcome);
        snprintf(expected, sizeof expected,
                 "shfi run: %s is not a setting, and is ignored: did you mean SHFI_TIMEOUT?\n",
                 misspelt[i]);
        cr_assert_str_eq(outcome.err, expected);
    }
    cr_assert_str_eq(sh("SHFI_COLOUR=red shfi run -n 1 true").err,
                     "shfi run: SHFI_COLOUR is not a setting, and is ignored\n");
}

Test(settings, an_invalid_value_is_reported_even_by_a_command_that_does_not_use_it)
{
    assert_contains(sh("SHFI_MTU=100 shfi run -n 1 true").err,
                    "SHFI_MTU is '100', but must be a number from 576 to 9000");
    cr_assert_str_empty(sh("SHFI_MTU= SHFI_VERBOSE=Yes SHFI_LOSS=0.5 shfi run -n 1 true").err);
}

Test(settings, the_doctor_shows_those_that_are_set_and_counts_each_mistake_once)
{
    assert_passes(
        sh("SHFI_TIMEOUT=7 SHFI_FABRIK=x shfi doctor"), "ok       variable     SHFI_TIMEOUT=7",
        "advice   variable     SHFI_FABRIK is not a setting", "did you mean SHFI_FABRIC?");
    assert_fails(sh("SHFI_MTU=jumbo shfi doctor"), "problem  variable     SHFI_MTU is 'jumbo'",
                 "1 problem would stop");
    assert_passes(sh("SHFI_SEED=9 shfi doctor --settings"), "SHFI_SEED=9\n", "SHFI_LOSS\n");
}

Test(settings, a_flag_that_is_0_is_off_and_one_that_is_neither_is_refused)
{
#define FAILING_CALL "shfi verbs ibv_rc_pingpong -r 100000000"
    assert_contains(sh("SHFI_VERBOSE=1 " FAILING_CALL).err, "shfi0: ");
    cr_assert_null(strstr(sh("SHFI_VERBOSE=0 " FAILING_CALL).err, "shfi0: "));
    assert_contains(sh("SHFI_OFFLOAD=2 shfi verbs ibv_devinfo").err,
                    "shfi0: SHFI_OFFLOAD is '2', but must be 0 or 1");
}

Test(settings, mpirun_passes_on_those_that_are_for_every_host)
{
    const struct outcome outcome =
        sh("SHFI_TIMEOUT=9 SHFI_HOST=a SHFI_OTHER=1 shfi mpirun --print ./program");

    if (outcome.status)
        cr_skip_test("the MPI plug-ins were not built");
    assert_contains(outcome.out, "-x SHFI_TIMEOUT");
    cr_assert_null(strstr(outcome.out, "SHFI_HOST"));
    cr_assert_null(strstr(outcome.out, "SHFI_OTHER"));
}
