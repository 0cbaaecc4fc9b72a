/* Checks the FIFO's protocol in every order of events, with the spin model checker and fifo.pml. */
#include "support/shell.h"

SUITE(model);

static const char *run_model_checker(const char *flaw)
{
    struct outcome outcome = sh("spin %s -a \"$SOURCE/tests/core/fifo.pml\" && "
                                "cc -O1 -DSAFETY -o pan pan.c && ./pan -m100000",
                                flaw);

    assert_succeeds(outcome);
    return outcome.out;
}

Test(model, packets_arrive_once_and_in_order_and_no_wake_up_is_lost)
{
    const char *report = run_model_checker("");

    assert_contains(report, "errors: 0");
    cr_assert(!strstr(report, "not completed") && !strstr(report, "too small"), "%s", report);
}

Test(model, each_safeguard_is_needed)
{
    assert_contains(run_model_checker("-DNO_DISGUISE"), "pan:1: assertion violated");
    assert_contains(run_model_checker("-DNO_GRACE"), "pan:1: invalid end state");
    assert_contains(run_model_checker("-DNO_LAST_LOOK"), "pan:1: invalid end state");
}
