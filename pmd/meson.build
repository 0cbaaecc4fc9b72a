driver_archive = static_library(
    'shfi-driver', 'arguments.c', 'ethdev.c', 'interrupts.c', 'queues.c', 'statistics.c',
    'steering.c',
    c_args: driver_args, dependencies: ether, gnu_symbol_visibility: 'hidden')

# It holds its own copy of what it uses, so that it can be loaded from anywhere with nothing beside it.
shared_library('rte_net_shfi', link_whole: driver_archive, dependencies: ether,
               link_args: ['-Wl,-z,nodelete', '-Wl,--exclude-libs,ALL'], install: true)
