/* shfi testpmd: runs dpdk-testpmd with the net_shfi driver preloaded. */
#include <stdlib.h>

#include "command.h"
#include "wrapper.h"

#define DRIVER "librte_net_shfi.so"

static const char help[] =
    "Usage: shfi testpmd [--print] [EAL-OPTION...] [-- TESTPMD-OPTION...]\n"
    "Run DPDK's own dpdk-testpmd with the net_shfi driver loaded.\n"
    "\n"
    "      --print    Show the command instead of running it\n"
    "\n"
    "Example, a port cabled to itself:\n"
    "  shfi testpmd --no-huge -m 128 --no-pci --no-shconf --vdev net_shfi0,win=1,peer=1 \\\n"
    "      -- --total-num-mbufs 8192 --tx-first --stats-period 1\n";

int command_testpmd(int argc, char **argv)
{
    struct wrapper wrapper = wrapper_begin(argc, argv, help);

    /* The driver is preloaded, since the EAL's -d refuses a path with a world-writable folder. */
    char *folder = wrapper_library_folder("", DRIVER, "../pmd");

    wrapper_preload(&wrapper, folder, DRIVER);
    free(folder);
    argv += wrapper.print;
    argv[0] = (char *)"dpdk-testpmd";
    return wrapper_execute(&wrapper, argv, "dpdk-dev");
}
