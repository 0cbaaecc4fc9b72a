ether_sources = files(
    'frame/lane_rx.c', 'frame/lane_tx.c', 'frame/layers.c', 'frame/offload.c', 'frame/rss.c',
    'frame/sw_ring.c',
    'nic/attributes.c', 'nic/batches.c', 'nic/discovery.c', 'nic/macs.c', 'nic/nic.c',
    'nic/peers.c', 'nic/pools.c', 'nic/receive.c', 'nic/transmit.c', 'nic/wakeups.c',
)
ether_archive = static_library('shfi-ether', ether_sources, c_args: driver_args, dependencies: net,
                               gnu_symbol_visibility: 'hidden')
ether = declare_dependency(link_with: ether_archive, dependencies: net)
