test_sources += files('examples.c', 'jobs.c', 'launchers.c', 'limits.c', 'messages.c', 'peers.c',
                      'rdma.c', 'soak.c', 'starving.c', 'updates.c')
subdir('cau')
