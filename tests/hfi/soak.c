/* A short run of programs/soak. */
#include "support/shell.h"

SUITE(soak);

Test(soak, nothing_is_wrong_hung_or_leaked_while_ranks_hubs_and_links_fail)
{
    need_namespaces();
    assert_lines(sh("soak 16 1"), "nothing wrong, and nothing hung", 1);
}
