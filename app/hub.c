/* shfi hub: runs this host's hub as a daemon, until a signal stops it. */
#include <argp.h>
#include <err.h>
#include <signal.h>

#include "command.h"
#include "core/base/error.h"
#include "fabric_options.h"
#include "net/context/context.h"

int command_hub(int argc, char **argv)
{
    static const struct argp argp = {
        .children = fabric_argp_children,
        .doc = "Join this host to the others in a fabric file, for all the programs on it. It "
               "sleeps when "
               "idle, and on SIGTERM or SIGINT delivers what was sent and stops.\v"
               "Example:\n  shfi hub --config /etc/shfi/fabric.ini --dir /run/shfi",
    };
    struct fabric_names names = {0};
    struct config *config;
    struct fabric_context fabric;
    sigset_t stop_signals;
    int caught;

    if (argp_parse(&argp, argc, argv, 0, NULL, &names))
        return EXIT_FAILURE;
    if (!fabric_config_path(names))
        errx(EXIT_FAILURE, "name the fabric file with --config FILE, or in SHFI_CONFIG");
    sigemptyset(&stop_signals);
    sigaddset(&stop_signals, SIGHUP);
    sigaddset(&stop_signals, SIGINT);
    sigaddset(&stop_signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop_signals, NULL);
    if (config_read(fabric_config_path(names), names.host, &config) ||
        fabric_context_open_hub(&fabric, names, config, HUB_DAEMON))
        errx(EXIT_FAILURE, "%s", last_failure());
    warnx("host %s, ISR %u of fabric '%s', is ready in %s",
          config_find_hub(config, config->id)->name, fabric.folder.isr, fabric.folder.fabric,
          fabric.folder.path);
    sigwait(&stop_signals, &caught);
    fabric_context_close(&fabric);
    return EXIT_SUCCESS;
}
