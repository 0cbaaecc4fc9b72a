/* What `meson install` gives, moved to a prefix that the build never knew. */
#include <unistd.h>

#include "support/shell.h"

static void install(void)
{
    scratch_enter();
    struct outcome outcome =
        sh("meson install -C \"$BUILD\" --no-rebuild --quiet --destdir \"$SCRATCH/stage\" && "
           "mv \"$(dirname \"$(find stage -name bin)\")\" moved && chmod -R a+rX .");

    assert_succeeds(outcome);
}

TestSuite(install, .init = install, .fini = scratch_leave);

Test(install, the_readmes_example_compiles_and_runs)
{
    struct outcome outcome =
        sh("sed -n '/^```c$/,/^```$/{/```/!p}' \"$SOURCE/README.md\" >histogram.c && "
           "[ $(wc -l <histogram.c) -lt 40 ] && export PKG_CONFIG_PATH=$(dirname $(find "
           "$SCRATCH/moved -name shfi.pc)) && "
           "cc -std=c11 -Wall -Wextra -pedantic -Werror histogram.c $(pkg-config --cflags --libs "
           "shfi) -o histogram && "
           "moved/bin/shfi run -n 4 ./histogram");

    assert_succeeds(outcome);
    cr_assert_str_eq(outcome.out, "4 ranks counted 4000000 values\n");
}

Test(install, the_demo_runs_for_an_ordinary_user_with_no_home)
{
    struct outcome outcome =
        sh("%s env -i moved/bin/shfi demo",
           geteuid() ? "" : "setpriv --reuid 65534 --regid 65534 --clear-groups");

    assert_succeeds(outcome);
    assert_contains(outcome.out, "Allreduce");
    assert_contains(outcome.out, "no errors");
    cr_assert_str_empty(outcome.err);
}

Test(install, the_library_exports_only_its_own_names)
{
    struct outcome outcome = sh("nm -D --defined-only --format just-symbols $(find moved -name "
                                "libshfi.so) | cut -c1-5 | sort -u");

    cr_assert_str_eq(outcome.out, "shfi_\n");
}

Test(install, the_wrapper_finds_the_installed_driver_and_quotes_what_it_prints)
{
    struct outcome outcome = sh("moved/bin/shfi testpmd --print -- \"it's \\$HOME\"");

    assert_contains(outcome.out, "/moved/lib");
    assert_contains(outcome.out, "dpdk-testpmd -- 'it'\\''s $HOME'\n");
}

Test(install, an_mpi_program_runs_on_the_installed_plug_ins)
{
    if (sh("ls moved/lib/shfi/mca_coll_shfi.so").status)
        cr_skip_test("the plug-ins for Open MPI 4 were not built");
    assert_lines(sh("moved/bin/shfi mpirun --allow-run-as-root --oversubscribe -np 2 mpi-rank late "
                    "&& ls moved/share/man/man7/fi_shfi.7"),
                 "passed", 2);
}

Test(install, a_verbs_program_runs_on_the_installed_library)
{
    assert_lines(sh("moved/bin/shfi verbs cm-cases basics"), "passed", 1);
}
