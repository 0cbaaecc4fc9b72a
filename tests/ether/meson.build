test_sources += files('cable.c', 'cleanup.c', 'eal.c', 'failures.c', 'hubs.c', 'lengths.c', 'life.c',
                      'offloads.c', 'queues.c', 'refused.c', 'rig.c', 'sample.c', 'switch.c',
                      'zero_copy.c')
executable('cleanup', '../programs/cleanup.c', link_with: libshfi, dependencies: dpdk,
           include_directories: [test_includes, lib_includes])
executable('refused', '../programs/refused.c', dependencies: net)
