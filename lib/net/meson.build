net_sources = files(
    'socket/addresses.c', 'socket/bounces.c',
    'link/congestion.c', 'link/faults.c', 'link/frame.c', 'link/path.c', 'link/session.c',
    'link/stream.c',
    'port/arp.c', 'port/eal.c', 'port/port.c', 'port/setup.c', 'port/udp_socket.c',
    'config/config.c', 'config/hosts.c', 'config/parser.c', 'config/settings.c',
    'hub/connect.c', 'hub/hub.c', 'hub/lanes.c', 'hub/proxy.c', 'hub/relay.c', 'hub/shard.c',
    'admin/admin.c', 'admin/inspect.c', 'admin/queues.c', 'admin/reports.c', 'admin/telemetry.c',
    'context/context.c', 'context/standby.c',
)
net_needs = [core, dpdk, dependency('libsodium')]
net_archive = static_library('shfi-net', net_sources, c_args: driver_args,
                             dependencies: net_needs, gnu_symbol_visibility: 'hidden')
net = declare_dependency(link_with: net_archive, dependencies: net_needs)
