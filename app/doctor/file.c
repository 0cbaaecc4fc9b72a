/* The fabric file as it was read, and its key. */
#include <unistd.h>

#include "core/base/error.h"
#include "doctor.h"
#include "interfaces.h"

static const char *route_word(enum route route)
{
    return route == ROUTE_DIRECT           ? "direct"
           : route == ROUTE_DIRECT_STRIPED ? "striped"
           : route == ROUTE_INDIRECT       ? "via "
                                           : "auto";
}

static void show_fabric(struct doctor_report *report, const struct config *config)
{
    const struct ports_plan *plan = &config->ports;
    const struct fault_rates *faults = &config->faults;
    char transport[32] = "raw";
    char vlan[16] = "no vlan";

    if (plan->udp_port)
        snprintf(transport, sizeof transport, "udp, udp_port %u", plan->udp_port);
    if (plan->vlan)
        snprintf(vlan, sizeof vlan, "vlan %u", plan->vlan);
    finding(report, FINE, "setting", "transport %s, mtu %u, %s, timeout %g s", transport, plan->mtu,
            vlan, (double)config->dead_after / SECOND);
    remedy(report, "remove [faults], unless this is a test");
    if (faults_any(faults))
        finding(report, ADVICE, "setting",
                "faults: drop %g, duplicate %g, reorder %g, corrupt %g, seed %ju", faults->drop,
                faults->duplicate, faults->reorder, faults->corrupt, (uintmax_t)config->fault_seed);
}

static void show_host(struct doctor_report *report, const struct config *config,
                      const struct hub_config *host)
{
    bool is_ours = host->id == config->id;
    bool has_via = host->route == ROUTE_INDIRECT;
    char addresses[HUB_ADDRESSES * sizeof(struct dotted)] = "";

    for (unsigned i = 0, used = 0; i < host->address_count; i++)
        used += snprintf(addresses + used, sizeof addresses - used, ", %s",
                         dotted(host->addresses[i], 0).text);
    finding(report, FINE, "setting", "host %s: isr %u, %u hub%s%s, %s%s%s", host->name,
            hub_isr(host->id), host->hubs, plural(host->hubs), addresses,
            is_ours ? "this host" : "route ", is_ours ? "" : route_word(host->route),
            has_via ? config_find_hub(config, host->via)->name : "");
}

static void show_port(struct doctor_report *report, const struct port_plan *port)
{
    finding(report, FINE, "setting", "port %s%s%s%s%s",
            strcmp(port->device, SOCKET_DEVICE) == 0 ? "socket" : port->device,
            port->address ? ", address " : "",
            port->address ? dotted(port->address, port->mask).text : "",
            port->gateway ? ", gateway " : "", port->gateway ? dotted(port->gateway, 0).text : "");
}

void check_file(struct doctor *doctor, struct fabric_names names)
{
    struct doctor_report *report = &doctor->report;
    const char *path = fabric_config_path(names);

    if (!path) {
        finding(report, FINE, "file", "none, as one host or a job under mpirun or srun needs none");
        return;
    }
    if (config_read(path, names.host, &doctor->config)) {
        remedy(report,
               "correct the file or its name, and run this again to check the key and ports");
        finding(report, PROBLEM, "file", "%s", last_failure());
        return;
    }
    const struct config *config = doctor->config;

    finding(report, FINE, "file", "%s", path);
    show_fabric(report, config);
    for (size_t i = 0; i < config->hub_count; i += config->hubs[i].hubs)
        show_host(report, config, &config->hubs[i]);
    for (unsigned i = 0; i < config->ports.count; i++)
        show_port(report, &config->ports.port[i]);
}

void check_key(struct doctor *doctor)
{
    struct doctor_report *report = &doctor->report;
    const char *path = doctor->config->key_path;
    int error = config_read_key(doctor->config);

    remedy(report, "every host needs the same secret there, which only the hub's user may read");
    if (!error)
        finding(report, FINE, "key", "%s is long enough, and is not public", path);
    else if (doctor->hub_runs && eaccess(path, R_OK))
        finding(report, FINE, "key", "%s is out of this user's reach; only the hub needs it", path);
    else
        finding(report, hub_blocker(doctor), "key", "%s", last_failure());
}
