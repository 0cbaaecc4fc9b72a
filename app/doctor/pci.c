/* A NIC that DPDK drives itself. */
#include <errno.h>
#include <unistd.h>

#include "core/base/process.h"
#include "doctor.h"
#include "system.h"

#define DEVICES "/sys/bus/pci/devices/"

enum {
    CLASS_NETWORK = 0x02
};

struct sysfs_name {
    char text[NAME_MAX + 1];
};

/* Returns the base name of the target of one of the device's sysfs links, or "". */
static struct sysfs_name link_target(const char *address, const char *link)
{
    char path[PATH_MAX];
    char target[PATH_MAX] = "";
    struct sysfs_name name = {""};

    snprintf(path, sizeof path, DEVICES "%s/%s", address, link);
    if (readlink(path, target, sizeof target - 1) > 0)
        snprintf(name.text, sizeof name.text, "%.*s", NAME_MAX, basename(target));
    return name;
}

static void check_vfio_rights(struct doctor *doctor, const char *address)
{
    struct sysfs_name group = link_target(address, "iommu_group");
    char path[PATH_MAX];

    snprintf(path, sizeof path, "/dev/vfio/noiommu-%s", group.text);
    if (access(path, F_OK))
        snprintf(path, sizeof path, "/dev/vfio/%s", group.text);
    if (eaccess(path, R_OK | W_OK) == 0)
        return;
    int error = errno;

    remedy(&doctor->report, "run `shfi hub` as root, or give this user %s", path);
    finding(&doctor->report, hub_blocker(doctor), "rights", "%s needs %s: %s", address, path,
            strerror(error));
}

int check_pci(struct doctor *doctor, const char *address)
{
    struct doctor_report *report = &doctor->report;
    long class = read_number(DEVICES "%s/class", address);
    struct sysfs_name driver = link_target(address, "driver");
    bool vfio = strcmp(driver.text, "vfio-pci") == 0;
    bool uio = strstr(driver.text, "uio");
    bool shared = strncmp(driver.text, "mlx", 3) == 0; /* DPDK works through the kernel's driver */

    if (class >> 16 != CLASS_NETWORK) {
        remedy(report, "use an address that `dpdk-devbind.py --status-dev net` lists");
        finding(report, PROBLEM, "port", "%s is not a %s", address,
                class < 0 ? "PCI device of this host" : "network device");
        return -1;
    }
    remedy(report,
           "sudo modprobe vfio-pci && sudo dpdk-devbind.py --bind vfio-pci %s   (the kernel loses "
           "the interface)",
           address);
    finding(report, vfio || uio || shared ? FINE : PROBLEM, "port", "%s is bound to %s", address,
            *driver.text ? driver.text : "no driver");
    if (vfio) {
        check_vfio_rights(doctor, address);
    } else if (uio && !is_real_root()) {
        remedy(report, "run `shfi hub` as root, or bind it to vfio-pci");
        finding(report, hub_blocker(doctor), "rights", "%s needs root", driver.text);
    }
    return read_number(DEVICES "%s/numa_node", address);
}
