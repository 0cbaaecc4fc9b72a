core_sources = files(
    'wire/roce.c', 'wire/wire.c',
    'fifo/record.c',
    'channel/channel.c', 'channel/endpoint.c', 'channel/folder.c', 'channel/greeting.c',
    'channel/handshake.c', 'channel/inquiry.c', 'channel/lane.c', 'channel/poller.c',
    'channel/timeout.c',
    'region/region.c',
    'rdma/packet.c', 'rdma/share.c', 'rdma/source.c', 'rdma/target.c',
    'gups/gups.c',
    'cau/arithmetic.c', 'cau/edge.c', 'cau/placement.c', 'cau/teams.c', 'cau/tree.c', 'cau/unit.c',
    'cau/vector.c',
    'link/faults.c', 'link/frame.c', 'link/pace.c', 'link/session.c', 'link/stream.c', 'link/way.c',
    'port/arp.c', 'port/bounces.c', 'port/eal.c', 'port/offer.c', 'port/port.c', 'port/setup.c',
    'port/udp_socket.c',
    'config/config.c', 'config/hosts.c', 'config/reading.c', 'config/settings.c',
    'hub/calls.c', 'hub/hub.c', 'hub/lanes.c', 'hub/mirror.c', 'hub/relay.c', 'hub/shard.c',
    'control/command.c', 'control/desk.c', 'control/inspect.c', 'control/letter.c',
    'control/mailbox.c', 'control/queues.c', 'control/reports.c', 'control/server.c',
    'control/site.c', 'control/standby.c', 'control/telemetry.c',
    'window/collective.c', 'window/engine.c', 'window/group.c', 'window/peer.c', 'window/rdma.c',
    'window/receive.c', 'window/send.c', 'window/stage.c', 'window/update.c', 'window/waiting.c',
    'window/window.c',
    'job/access.c', 'job/array.c', 'job/buffers.c', 'job/claim.c', 'job/group.c', 'job/job.c', 'job/launcher.c',
    'job/message.c', 'job/muster.c', 'job/pmix.c', 'job/update.c',
)
subdir('base')
subdir('nic')
subdir('device')
ibverbs = dependency('libibverbs', include_type: 'system')
rdmacm = dependency('librdmacm', include_type: 'system')
pmix = dependency('pmix', include_type: 'system')
core_includes = include_directories('.', 'include')
core_needs = [dpdk, dependency('libisal'), dependency('inih'), dependency('libsodium'),
              pmix, dependency('threads'),
              ibverbs.partial_dependency(includes: true)]
core_archive = static_library('shfi-core', core_sources, include_directories: core_includes,
                              c_args: driver_args, dependencies: core_needs,
                              gnu_symbol_visibility: 'hidden')
core = declare_dependency(link_with: core_archive, include_directories: core_includes,
                          dependencies: core_needs)

# DPDK cannot be unloaded once it has started, so neither can we.
libshfi = shared_library('shfi', link_whole: core_archive, dependencies: core_needs,
                         link_args: '-Wl,-z,nodelete', version: meson.project_version(),
                         install: true)

install_headers('include/shfi.h')
install_headers('include/shfi/common.h', 'include/shfi/group.h', 'include/shfi/window.h', subdir: 'shfi')

# The run path lets a program find the library under any prefix.
import('pkgconfig').generate(
    name: 'shfi', description: 'SoftHFI, a userspace Host Fabric Interface',
    libraries: ['-L${libdir}', '-lshfi', get_option('prefix') == '/usr' ? [] : '-Wl,-rpath,${libdir}'])

# Plug-ins for other people's programs. Those for MPI use only the public headers and base/.
plugin_folder = get_option('libdir') / 'shfi'
subdir('verbs')
subdir('ofi')
subdir('mpi')
