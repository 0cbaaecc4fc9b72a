/* What `meson install` gives, moved to a prefix that the build never knew. */
#include "support/shell.h"

static void install(void)
{
    scratch_enter();
    struct outcome outcome =
        sh("meson install -C \"$BUILD\" --no-rebuild --quiet --destdir \"$SCRATCH/stage\" && "
           "mv \"$(dirname \"$(find stage -name bin)\")\" moved");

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
    struct outcome outcome = sh("env -i moved/bin/shfi demo");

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

#define COMMANDS "$(shfi --help | grep -oP '^  \\K[a-z]+(?=  )')"

Test(install, every_command_has_an_example_and_a_manual_page_that_holds_it)
{
    if (sh("ls moved/share/man/man1/shfi.1").status)
        cr_skip_test("the manual pages were not built");
    assert_lines(
        sh("cd moved/share/man/man1; for c in " COMMANDS "; do "
           "shfi $c --help | sed -n '/^Example/,$p' | grep -q \"shfi $c\" && "
           "grep -qi example shfi-$c.1 && grep -q \"shfi.-$c \" shfi.1 && echo good || exit; done"),
        "good", 15);
}

Test(install, bash_completes_commands_benchmarks_and_options)
{
    static const char *const cases[][2] = {{"d", "decode demo dm doctor\n"},
                                           {"bench all", "allreduce alltoall\n"},
                                           {"bench rate --l", "--link --log2-table --loss\n"},
                                           {"decode --j", "--json\n"},
                                           {"decode a", "\n"}};

    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct outcome outcome =
            sh(". moved/share/bash-completion/completions/shfi; COMP_WORDS=(shfi %s); "
               "COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); "
               "_shfi shfi '' ${COMP_WORDS[-2]}; echo ${COMPREPLY[*]}",
               cases[i][0]);

        cr_assert_str_eq(outcome.out, cases[i][1], "%s gave %s", cases[i][0], outcome.out);
    }
}
