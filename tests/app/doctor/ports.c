/* shfi doctor on ports, in namespaces where the test decides what the kernel has. */
#include "findings.h"

SUITE(doctor_ports);

#define PACKET "port = net_af_packet,iface=eth0"
#define XDP "port = net_af_xdp,iface=eth0"

/* Runs the script on a host whose eth0 is up and has 10.0.0.1/24. */
static struct outcome on_host(const char *file, const char *script)
{
    need_namespaces();
    return sh("%s unshare -Urnm bash -ec 'ip link add eth0 up type veth peer name far; "
              "ip link set far up; ip address add 10.0.0.1/24 dev eth0; %s'",
              file, script);
}

Test(doctor_ports, an_interface_must_exist_and_be_up_with_a_carrier)
{
    const char *file = WRITE_FABRIC("", PACKET);

    assert_passes(on_host(file, "shfi doctor"), "eth0 is up", "has CAP_NET_RAW");
    assert_fails(on_host(file, "ip link delete eth0; shfi doctor"), "names no interface");
    assert_fails(on_host(file, "ip link set eth0 down; shfi doctor"), "ip link set eth0 up");
    assert_fails(on_host(file, "ip link set far down; shfi doctor"), "eth0 has no carrier");
}

Test(doctor_ports, the_fix_for_a_small_mtu_works)
{
    assert_passes(on_host(WRITE_FABRIC("mtu = 2000", PACKET),
                          "shfi doctor >first && exit 2; cat first; "
                          "$(grep -o \"ip link set [^,]*\" first); shfi doctor"),
                  "problem  mtu          eth0 has MTU 1500, and the fabric 2000");
}

Test(doctor_ports, af_packet_needs_its_capability_and_room_to_lock_its_rings)
{
    const char *file = WRITE_FABRIC("", PACKET);

    assert_fails(on_host(file, "setpriv --bounding-set -net_raw shfi doctor"), "needs CAP_NET_RAW");
    assert_fails(on_host(file, "ulimit -l 64; shfi doctor"), "problem  memlock", "lock 2048 KiB");
}

Test(doctor_ports, af_xdp_needs_real_root_and_a_modest_mtu)
{
    assert_fails(on_host(WRITE_FABRIC("", XDP), "ip link set eth0 mtu 3001; shfi doctor"),
                 "af_xdp needs real root", "at most 3000, not 3001");
}

Test(doctor_ports, a_sockets_address_must_be_the_kernels_and_a_dpdk_ports_must_not)
{
    const char *const check = "shfi doctor";

    assert_passes(on_host(WRITE_FABRIC("transport = udp", "address = 10.0.0.1"), check),
                  "10.0.0.1 belongs to eth0");
    assert_fails(on_host(WRITE_FABRIC("transport = udp", "address = 10.0.0.2"), check),
                 "10.0.0.2 does not belong to this host");
    assert_fails(on_host(WRITE_FABRIC("transport = udp", PACKET "\\naddress = 10.0.0.1"), check),
                 "10.0.0.1 belongs to the kernel, on eth0");
    assert_passes(on_host(WRITE_FABRIC("transport = udp", PACKET "\\naddress = 10.0.0.2"), check),
                  "10.0.0.2 is not the kernel's");
}

/* Puts a NIC on node 63, with that driver, in place of the real devices. */
#define WITH_NIC(driver)                                                                           \
    "mount -t tmpfs none /sys/bus/pci/devices; (cd /sys/bus/pci/devices; mkdir 0000:3b:00.0; "     \
    "cd *; echo 0x020000 >class; echo 63 >numa_node; ln -s ../groups/99999 iommu_group; "          \
    "ln -s ../drivers/" driver " driver); shfi doctor"

Test(doctor_ports, a_nic_must_be_present_and_bound_with_hugepages_on_its_node)
{
    const char *file = WRITE_FABRIC("", "port = 3b:00.0\\nlcores = 0");

    assert_fails(on_host(file, "mount -t tmpfs none /sys/bus/pci/devices; shfi doctor"),
                 "0000:3b:00.0 is not a PCI device of this host");
    assert_fails(on_host(file, WITH_NIC("ixgbe")), "--bind vfio-pci 0000:3b:00.0");
    assert_fails(on_host(file, WITH_NIC("vfio-pci")), "ok       port         0000:3b:00.0 is bound",
                 "needs /dev/vfio/99999", "advice   numa         0000:3b:00.0 is on node 63",
                 "problem  hugepages    0 MiB free on node 63", "hugeadm --pool-pages-min");
}
