# Ethernet frames on FIFOs, and the switch.
core_sources += files(
    '../frame/inlet.c', '../frame/layers.c', '../frame/loans.c', '../frame/offload.c',
    '../frame/outlet.c', '../frame/rss.c', 'macs.c', 'nic.c', 'peers.c', 'piles.c', 'pools.c',
    'profile.c', 'receive.c', 'roll.c', 'transmit.c', 'wakeups.c',
)
