# The driver for statically linked programs: one object, with no global name that could clash with
# theirs. As in any link, only those members of the other libraries that the driver calls are taken.
merged = custom_target(
    input: [driver_archive, ether_archive, net_archive, core_archive], output: 'merged.o',
    command: [cc.cmd_array(), '-r', '-nostdlib', '-o', '@OUTPUT@',
              '-Wl,--whole-archive', '@INPUT0@', '-Wl,--no-whole-archive', '@INPUT1@',
              '@INPUT2@', '@INPUT3@'])
sealed = custom_target(
    input: merged, output: 'net_shfi.o',
    command: [find_program('objcopy'), '--wildcard', '--localize-symbol=*', '@INPUT@', '@OUTPUT@'])
static_library('rte_net_shfi', sealed, install: true)

# Nothing refers to a driver, so only --whole-archive keeps it. The flags are one word because
# pkg-config would merge them with DPDK's own. DPDK is not required here: that would put its shared
# libraries ahead of the static ones that the program asks for.
import('pkgconfig').generate(
    name: 'net_shfi', description: 'The net_shfi driver, for statically linked DPDK programs',
    libraries: ['-L${libdir}', '-Wl,--whole-archive,-l:librte_net_shfi.a,--no-whole-archive'],
    requires: ['libisal', 'inih', 'libsodium'])
