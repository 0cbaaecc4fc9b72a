test_sources += files('cable.c', 'failures.c', 'lengths.c', 'life.c', 'offloads.c', 'queues.c', 'rig.c',
                      'sample.c', 'switch.c', 'zero_copy.c')
