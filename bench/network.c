#include "bench/network.h"

#include <err.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <sched.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/process.h"
#include "core/base/settings.h"
#include "net/port/port.h"

__attribute__((format(printf, 2, 3))) static bool write_file(const char *path, const char *format,
                                                             ...)
{
    FILE *file = fopen(path, "we");
    va_list arguments;

    if (!file)
        return false;
    va_start(arguments, format);
    vfprintf(file, format, arguments);
    va_end(arguments);
    return fclose(file) == 0;
}

/* Namespaces. */

/* Runs the commands in `script`, and closes it. */
static bool run_ip(int script)
{
    char *argv[] = {(char *)"/bin/ip", (char *)"-batch", (char *)"-", NULL};
    posix_spawn_file_actions_t actions;
    int status = -1;
    pid_t child;

    lseek(script, 0, SEEK_SET);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, script, STDIN_FILENO);
    if (posix_spawn(&child, argv[0], &actions, NULL, argv, environ) == 0)
        waitpid(child, &status, 0);
    else
        warnx("--link veth needs %s, from Debian's package iproute2", argv[0]);
    posix_spawn_file_actions_destroy(&actions);
    close(script);
    return status == 0;
}

/*
 * Moves the caller into a new network namespace, and returns its descriptor. IPv6 is turned off,
 * since its own packets would be the only other traffic.
 */
static int new_namespace(void)
{
    if (unshare(CLONE_NEWNET))
        return -1;
    write_file("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1");
    return open("/proc/self/ns/net", O_RDONLY); /* ip inherits it */
}

static bool become_namespace_root(void)
{
    uid_t user = geteuid();
    gid_t group = getegid();

    return unshare(CLONE_NEWUSER) == 0 && write_file("/proc/self/uid_map", "0 %u 1", user) &&
           write_file("/proc/self/setgroups", "deny") &&
           write_file("/proc/self/gid_map", "0 %u 1", group);
}

/* Two hosts are joined directly, and more by a bridge. */
static bool create_veths(struct bench_network *network)
{
    const int *namespaces = network->namespaces;
    int script = memfd_create("script", MFD_CLOEXEC);

    if (network->hosts == 2) {
        dprintf(
            script,
            "link add h0 netns /proc/self/fd/%d type veth peer name h1 netns /proc/self/fd/%d\n",
            namespaces[0], namespaces[1]);
        return run_ip(script);
    }
    dprintf(script, "link add switch up type bridge\n");
    for (int host = 0; host < network->hosts; host++)
        dprintf(script,
                "link add p%d up master switch type veth peer name h%d netns /proc/self/fd/%d\n",
                host, host, namespaces[host]);
    return run_ip(script);
}

static bool build_namespaces(struct bench_network *network)
{
    bool made = geteuid() == 0 || become_namespace_root();

    for (int host = 0; made && host < network->hosts; host++) {
        network->namespaces[host] =
            host < network->settings->ranks ? new_namespace() : network->namespaces[0];
        made = network->namespaces[host] >= 0;
    }
    int middle = made ? new_namespace() : -1;

    if (middle < 0) {
        warn("cannot make network namespaces here, so use --link memif");
        return false;
    }
    made = create_veths(network);
    for (int host = 0; made && host < network->hosts; host++) {
        int script = memfd_create("script", MFD_CLOEXEC);

        dprintf(script, "link set h%d up\n", host);
        made = setns(network->namespaces[host], CLONE_NEWNET) == 0 && run_ip(script);
    }
    return made;
}

/* The fabric file. */

static void write_ports(FILE *file, const struct bench_network *network, int host)
{
    if (network->settings->link == BENCH_VETH) {
        fprintf(file, "port = %s,iface=h%d%s\n", network->settings->port, host,
                strcmp(network->settings->port, "net_af_xdp") == 0 ? ",busy_budget=0" : "");
        return;
    }
    /* A ring no longer than the link's window stays in the cache. */
    for (int other = 0; other < network->hosts; other++) {
        if (other != host)
            fprintf(file, "port = net_memif,rsize=8,role=%s,socket=%s/%d-%d,socket-abstract=no\n",
                    host < other ? "server" : "client", network->folder, RTE_MIN(host, other),
                    RTE_MAX(host, other));
    }
}

static bool write_fabric_file(const struct bench_network *network, const char *path)
{
    const struct fault_rates *faults = &network->settings->faults;
    FILE *file = fopen(path, "we");

    if (!file)
        return false;
    fprintf(file, "[fabric]\nkey = key\nroute = direct\nmtu = %d\n",
            network->settings->link == BENCH_MEMIF ? LINK_MAX_MTU : RTE_ETHER_MTU);
    fprintf(file, "[faults]\ndrop = %g\nduplicate = %g\nreorder = %g\ncorrupt = %g\n", faults->drop,
            faults->duplicate, faults->reorder, faults->corrupt);
    for (int host = 0; host < network->hosts; host++) {
        fprintf(file, "[host h%d]\nisr = %d\n", host, host + 1);
        write_ports(file, network, host);
    }
    return fclose(file) == 0;
}

static bool write_key(const struct bench_network *network)
{
    char path[sizeof network->folder + 16];

    snprintf(path, sizeof path, "%s/key", network->folder);
    return write_file(path, "%016" PRIx64 "%016" PRIx64, random_word(), random_word());
}

bool network_build(void *argument)
{
    struct bench_network *network = argument;
    struct bench_settings *settings = network->settings;
    char path[sizeof network->folder + 16];

    /* Not TMPDIR: memif's sockets need a short path with no commas. */
    if (!mkdtemp(strcpy(network->folder, "/tmp/shfi-bench-XXXXXX"))) {
        warn("cannot make a folder in /tmp");
        return false;
    }
    setenv(setting_name(SETTING_DIR), network->folder, 1);
    setenv("RUNTIME_DIRECTORY", network->folder, 1); /* DPDK's */
    unsetenv(setting_name(SETTING_CONFIG));
    settings->port = "none";
    if (settings->link == BENCH_SHM)
        return true;

    network->hosts = RTE_MAX(settings->ranks, 2);
    settings->port = settings->link == BENCH_MEMIF ? "net_memif"
                     : is_real_root()              ? "net_af_xdp"
                                                   : "net_af_packet";
    snprintf(path, sizeof path, "%s/fabric.ini", network->folder);
    setenv(setting_name(SETTING_CONFIG), path, 1);
    umask(077);
    if (!write_key(network) || !write_fabric_file(network, path)) {
        warn("cannot write %s", path);
        return false;
    }
    return settings->link == BENCH_MEMIF || build_namespaces(network);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    return remove(path);
}

void network_remove(void *network)
{
    nftw(((struct bench_network *)network)->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

void network_enter(const struct bench_network *network, int rank)
{
    char host[16];

    snprintf(host, sizeof host, "h%d", rank);
    setenv(setting_name(SETTING_HOST), host, 1);
    if (network->settings->link == BENCH_VETH && setns(network->namespaces[rank], CLONE_NEWNET))
        err(EXIT_FAILURE, "cannot enter host %s", host);
}
