/*
 * Reading the limits of cgroup v1 and v2. A system has each controller in only one version, so
 * these tests fake both kinds of tree in a mount namespace.
 */
#include "support/shell.h"

SUITE(cgroup_trees);

/*
 * Runs `shfi doctor` with `membership` as its /proc/self/cgroup. `files` is a shell script that
 * fills /sys/fs/cgroup, with `put FILE MIB` and `put_stat FOLDER KEY=MIB...`.
 */
static void assert_doctor_says(const char *membership, const char *files, const char *wanted)
{
    need_namespaces();
    assert_lines(sh("printf '%s' >membership; unshare -Urm bash -ec '"
                    "put() { mkdir -p $(dirname $1); echo $(($2 << 20)) >$1; }; "
                    "put_stat() { for s in ${@:2}; do echo ${s%%=*} $((${s#*=} << 20)); done "
                    ">$1/memory.stat; }; "
                    "mount --bind membership /proc/$$/cgroup; mount -t tmpfs none /sys/fs/cgroup; "
                    "cd /sys/fs/cgroup; %s; exec shfi doctor'",
                    membership, files),
                 wanted, 1);
}

#define V2_STEP "put job/step/memory.current 100; echo max >job/step/memory.max; "

Test(cgroup_trees, version_2_takes_the_ancestor_that_leaves_the_least)
{
    assert_doctor_says("0::/job/step\\n", V2_STEP "true", "no cgroup limits it");
    assert_doctor_says("0::/job/step\\n",
                       V2_STEP "put job/memory.max 500; put job/memory.current 300; "
                               "put memory.max 1000; put memory.current 700",
                       "limit of 500 MiB leaves 200 MiB");
    assert_doctor_says("0::/job/step\\n",
                       V2_STEP "put job/memory.max 500; put job/memory.current 300; "
                               "put memory.max 1000; put memory.current 1001",
                       "limit of 1000 MiB leaves 0 MiB");
}

Test(cgroup_trees, version_2_counts_caches_as_free_but_not_shared_memory)
{
    assert_doctor_says("0::/\\n",
                       "put memory.max 500; put memory.current 500; put_stat . file=330 shmem=300 "
                       "inactive_file=10 active_file=20 slab_reclaimable=40 slab_unreclaimable=80",
                       "limit of 500 MiB leaves 70 MiB");
}

#define V1_MEMBERSHIP "5:cpu,cpuacct:/other\\n4:blkio,memory:/pods/one/inner\\n0::/\\n"
#define V1_INNER "put memory/inner/memory.usage_in_bytes 100; cd memory; "

Test(cgroup_trees, version_1_works_in_a_container_that_has_only_its_own_part_mounted)
{
    assert_doctor_says(V1_MEMBERSHIP,
                       V1_INNER "put inner/memory.limit_in_bytes 400; put_stat inner "
                                "active_file=1 total_inactive_file=10 total_active_file=20",
                       "limit of 400 MiB leaves 330 MiB");
    assert_doctor_says(V1_MEMBERSHIP, V1_INNER "put_stat inner hierarchical_memory_limit=300",
                       "limit of 300 MiB leaves 200 MiB");
}

Test(cgroup_trees, version_1_has_a_second_limit_on_memory_and_swap_together)
{
    assert_doctor_says(V1_MEMBERSHIP,
                       V1_INNER "put inner/memory.limit_in_bytes 400; "
                                "put inner/memory.memsw.limit_in_bytes 500; "
                                "put inner/memory.memsw.usage_in_bytes 420",
                       "limit of 500 MiB leaves 80 MiB");
}

Test(cgroup_trees, version_1_limits_hugepages_in_use_and_reserved)
{
    assert_doctor_says("3:hugetlb:/\\n",
                       "put hugetlb/hugetlb.2MB.limit_in_bytes 40; "
                       "put hugetlb/hugetlb.2MB.rsvd.limit_in_bytes 50; "
                       "put hugetlb/hugetlb.2MB.rsvd.usage_in_bytes 20; "
                       "cd /sys/kernel/mm; mount -t tmpfs none .; "
                       "put $PWD/hugepages/hugepages-2048kB/free_hugepages 1",
                       "30 MiB free within a cgroup's limit");
}
