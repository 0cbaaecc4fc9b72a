test_sources += files('admin.c', 'config.c', 'fabrics.c', 'outages.c',
                      'sim/collectives.c', 'sim/networks.c', 'sim/promises.c', 'sim/world.c')
