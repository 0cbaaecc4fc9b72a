/* The programs in examples/, whose own checks must agree with other ways to the same answers. */
#include "support/shell.h"

SUITE(example_programs);

Test(example_programs, wordcount_agrees_with_the_shells_tools)
{
    assert_succeeds(sh("cat \"$SOURCE\"/docs/*.md >text && export LC_ALL=C && "
                       "tr -s '[:space:]' '\\n' <text | sort | uniq -c | sort -s -k1,1nr >all && "
                       "{ head -10 all; echo \"$(awk '{n += $1} END {print n}' all) words, $(wc -l "
                       "<all) different: "
                       "the same as a serial count\"; } >expected && "
                       "for ranks in 1 5; do shfi run -n $ranks \"$BUILD/examples/wordcount\" text "
                       "| diff expected - || exit; done && "
                       "{ printf '\\xEF\\xBB\\xBF'; sed 's/$/\\r/' text; } >saved && "
                       "\"$BUILD/examples/wordcount\" saved | diff expected -"));
    assert_lines(sh("shfi run -n 3 \"$BUILD/examples/wordcount\" /dev/null"),
                 "0 words, 0 different", 1);
}

Test(example_programs, bfs_finds_the_same_levels_on_any_number_of_ranks_and_hosts)
{
    need_namespaces();
    assert_lines(sh("{ \"$BUILD/examples/bfs\" 16 && shfi run -n 5 \"$BUILD/examples/bfs\" 16 && "
                    "hosts 3 shfi run -n 3 bash -c 'on $SHFI_RANK \"$BUILD/examples/bfs\" 16'; } | "
                    "uniq -c | tr -s ' ' | cut -d' ' -f2,4-5,9-"),
                 "3 of 65536 levels: the same as a serial search", 1);
}
