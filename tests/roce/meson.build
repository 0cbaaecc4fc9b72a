test_sources += files('commands.c', 'connections.c', 'failures.c', 'faults.c', 'judges.c', 'lab.c',
                      'management.c', 'programs.c', 'transport.c')
