test_sources += files('commands.c', 'connections.c', 'failures.c', 'faults.c', 'icrc.c', 'judges.c',
                      'lab.c', 'management.c', 'programs.c', 'transport.c')
