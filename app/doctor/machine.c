/* CPUs, memory and limits. */
#include <glob.h>
#include <inttypes.h>
#include <numa.h>
#include <rte_cpuflags.h>
#include <sched.h>
#include <sys/resource.h>

#include "core/base/biased_lock.h"
#include "core/base/cgroup.h"
#include "core/base/error.h"
#include "core/base/process.h"
#include "doctor.h"
#include "system.h"

enum {
    MIN_DESCRIPTORS = 32,
    RANK_DESCRIPTORS = 24, /* with the standard streams and the launcher's */
    RANK_AND_HUB_DESCRIPTORS = 60,
    AMPLE_DESCRIPTORS = 2 * WINDOWS_PER_ISR, /* a socket for each peer, and the program's own */
    AMPLE_HUGE_MIB = 512,
    AMPLE_MEMORY_MIB = 64,
    MIN_DMA_MIB = 16, /* the smallest hub's buffers, and the EAL */
};

static cpu_set_t allowed_cpus(void)
{
    cpu_set_t cpus;

    if (sched_getaffinity(0, sizeof cpus, &cpus)) /* more CPUs than a set holds */
        memset(&cpus, 0xff, sizeof cpus);
    return cpus;
}

static void check_cpu(struct doctor_report *report)
{
    static const enum rte_cpu_flag_t needed[] = {RTE_COMPILE_TIME_CPUFLAGS};
    cpu_set_t cpus = allowed_cpus();
    int count = CPU_COUNT(&cpus);
    char features[512] = "";
    bool lacks = false;

    for (size_t i = 0; i < RTE_DIM(needed); i++) {
        const char *name = rte_cpu_get_flag_name(needed[i]);
        size_t used = strlen(features);

        snprintf(features + used, sizeof features - used, " %s", name);
        if (rte_cpu_get_flag_enabled(needed[i]) > 0)
            continue;
        lacks = true;
        remedy(report, "give a virtual machine its host's CPU model, or build DPDK for this CPU");
        finding(report, PROBLEM, "cpu", "DPDK was built for %s, which this CPU lacks", name);
    }
    if (!lacks)
        finding(report, FINE, "cpu", "has all that DPDK was built for:%s", features);
    remedy(report, "allow two or more (taskset, or the container's cpuset), so that the ends of a "
                   "channel need not take turns");
    finding(report, count > 1 ? FINE : ADVICE, "cpu", "this process may use %d CPU%s", count,
            plural(count));
}

/* A sixteenth of the limit is kept for connect requests that are in progress. */
static uintmax_t descriptors_for_peers(rlim_t limit, unsigned fixed)
{
    return RTE_MAX(limit - limit / 16, (rlim_t)fixed) - fixed;
}

/*
 * Under a launcher, each rank has an embedded hub. Its process so holds both ends of the socket for
 * each remote peer.
 */
static void check_descriptors(struct doctor_report *report)
{
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);
    enum level level = limit.rlim_cur < MIN_DESCRIPTORS     ? PROBLEM
                       : limit.rlim_cur < AMPLE_DESCRIPTORS ? ADVICE
                                                            : FINE;

    remedy(report, "ulimit -n %d, or LimitNOFILE= in a systemd unit", AMPLE_DESCRIPTORS);
    finding(
        report, level, "descriptors",
        "the limit is %ju, which lets a rank have %ju peers on its own host, or under mpirun or "
        "srun %ju on other hosts",
        (uintmax_t)limit.rlim_cur, descriptors_for_peers(limit.rlim_cur, RANK_DESCRIPTORS),
        descriptors_for_peers(limit.rlim_cur, RANK_AND_HUB_DESCRIPTORS) / 2);
}

static void check_memory_limit(struct doctor_report *report)
{
    const struct cgroup_room room = cgroup_memory_room();

    remedy(report, "raise the job's or the container's memory limit");
    if (room.limit == CGROUP_UNLIMITED)
        finding(report, FINE, "memory", "no cgroup limits it");
    else
        finding(report, room.free < AMPLE_MEMORY_MIB * MIB ? ADVICE : FINE, "memory",
                "a cgroup's limit of %" PRIu64 " MiB leaves %" PRIu64 " MiB", room.limit / MIB,
                room.free / MIB);
}

void check_machine(struct doctor *doctor)
{
    struct doctor_report *report = &doctor->report;
    int nodes = numa_available() < 0 ? 1 : numa_num_configured_nodes();

    check_cpu(report);
    finding(report, FINE, "numa", "%d node%s", nodes, plural(nodes));
    remedy(report, "use Linux 5.1 or later, and allow membarrier in the seccomp profile");
    if (biased_locks_enable())
        finding(report, PROBLEM, "membarrier", "%s", last_failure());
    else
        finding(report, FINE, "membarrier", "allowed");
    check_memory_limit(report);
    check_descriptors(report);
}

/* `sizes` is a pattern for the pages' size in KiB. Sets *capped if a cgroup withholds some. */
static uint64_t free_huge_mib(const char *sizes, int node, bool *capped)
{
    char pattern[128];
    uint64_t bytes = 0;
    glob_t pools;

    if (node < 0)
        snprintf(pattern, sizeof pattern, "/sys/kernel/mm/hugepages/hugepages-%skB", sizes);
    else
        snprintf(pattern, sizeof pattern,
                 "/sys/devices/system/node/node%d/hugepages/hugepages-%skB", node, sizes);
    if (glob(pattern, 0, NULL, &pools))
        return 0;
    for (char **pool = pools.gl_pathv; *pool; pool++) {
        long pages = read_number("%s/free_hugepages", *pool);
        size_t page_bytes = strtoul(strrchr(*pool, '-') + 1, NULL, 10) * 1024;
        uint64_t in_pool = pages > 0 ? pages * page_bytes : 0;
        uint64_t allowed = cgroup_hugepage_room(page_bytes).free;

        *capped |= allowed < in_pool;
        bytes += RTE_MIN(in_pool, allowed);
    }
    globfree(&pools);
    return bytes / MIB;
}

/* DPDK takes pages of any size, but our own tables take only those of 2 MiB. */
void check_hugepages(struct doctor *doctor, bool needed, int node)
{
    struct doctor_report *report = &doctor->report;
    bool capped = false;
    uint64_t mib = free_huge_mib(needed ? "*" : "2048", node, &capped);
    const char *within = capped ? " within a cgroup's limit" : "";
    char where[32] = "";

    if (node >= 0)
        snprintf(where, sizeof where, " on node %d", node);
    if (capped)
        remedy(report, "raise the job's or the container's hugetlb limit");
    else
        remedy(report, "sudo hugeadm --pool-pages-min 2MB:+%d   (from Debian's libhugetlbfs-bin)",
               AMPLE_HUGE_MIB / 2);
    if (needed)
        finding(report, mib ? FINE : hub_blocker(doctor), "hugepages",
                "%" PRIu64 " MiB free%s%s; a PCI port needs them", mib, where, within);
    else
        finding(report, mib ? FINE : ADVICE, "hugepages",
                "%" PRIu64 " MiB free%s; they are optional, and speed up large tables", mib,
                within);
}

/* UINT64_MAX stands for a need that is large and unknown. */
void check_locked_memory(struct doctor *doctor, uint64_t needed_bytes)
{
    struct doctor_report *report = &doctor->report;
    struct rlimit limit = {0};

    getrlimit(RLIMIT_MEMLOCK, &limit);
    uintmax_t kib = limit.rlim_cur / 1024;

    remedy(report, "ulimit -l unlimited, after raising memlock in /etc/security/limits.conf; or "
                   "LimitMEMLOCK=infinity in a systemd unit");
    if (limit.rlim_cur == RLIM_INFINITY || is_real_root())
        finding(report, FINE, "memlock", "no limit applies");
    else if (needed_bytes == UINT64_MAX)
        finding(report, limit.rlim_cur < MIN_DMA_MIB * MIB ? hub_blocker(doctor) : ADVICE,
                "memlock", "the limit is %ju KiB, and a PCI port locks all of DPDK's memory", kib);
    else
        finding(report, limit.rlim_cur < needed_bytes ? hub_blocker(doctor) : FINE, "memlock",
                "the limit is %ju KiB, and the ports lock %" PRIu64 " KiB", kib,
                needed_bytes / 1024);
}

/* A hub may pin itself outside the affinity that it inherits, so this tries pinning to each. */
void check_lcores(struct doctor *doctor)
{
    const struct config *config = doctor->config;
    cpu_set_t before = allowed_cpus();

    for (unsigned i = 0; i < config->ports.users && config->cpus[i] >= 0; i++) {
        cpu_set_t one;

        CPU_ZERO(&one);
        CPU_SET(config->cpus[i], &one);
        bool usable = sched_setaffinity(0, sizeof one, &one) == 0;

        remedy(&doctor->report, "list in lcores only CPUs that lscpu shows and the cpuset allows");
        finding(&doctor->report, usable ? FINE : hub_blocker(doctor), "lcores", "CPU %d %s be used",
                config->cpus[i], usable ? "can" : "cannot");
    }
    sched_setaffinity(0, sizeof before, &before);
}

void check_node(struct doctor *doctor, const char *device, int node)
{
    const struct config *config = doctor->config;
    struct doctor_report *report = &doctor->report;

    if (node < 0 || numa_available() < 0)
        return;
    for (unsigned i = 0; i < config->ports.users; i++) {
        int cpu = config->cpus[i];
        int cpu_node = cpu < 0 ? -1 : numa_node_of_cpu(cpu);

        remedy(report, "set lcores to CPUs in /sys/devices/system/node/node%d/cpulist", node);
        if (cpu_node >= 0)
            finding(report, cpu_node == node ? FINE : ADVICE, "numa",
                    "%s is on node %d, and lcore %d on node %d", device, node, cpu, cpu_node);
        else if (cpu < 0 && numa_num_configured_nodes() > 1)
            finding(report, ADVICE, "numa", "%s is on node %d, but the hub may run on any", device,
                    node);
    }
}
