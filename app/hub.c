/* shfi hub */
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
    sigset_t endings;
    int ending;

    if (argp_parse(&argp, argc, argv, 0, NULL, &names))
        return EXIT_FAILURE;
    if (!fabric_config_path(names))
        errx(EXIT_FAILURE, "name the fabric file with --config FILE, or in SHFI_CONFIG");
    sigemptyset(&endings);
    sigaddset(&endings, SIGHUP);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    sigprocmask(SIG_BLOCK, &endings, NULL);
    if (config_read(fabric_config_path(names), names.host, &config) ||
        fabric_context_open_hub(&fabric, names, config, HUB_DAEMON))
        errx(EXIT_FAILURE, "%s", last_failure());
    warnx("host %s, ISR %u of fabric '%s', is ready in %s",
          config_find_hub(config, config->id)->name, fabric.folder.isr, fabric.folder.fabric,
          fabric.folder.path);
    sigwait(&endings, &ending);
    fabric_context_close(&fabric);
    return EXIT_SUCCESS;
}
