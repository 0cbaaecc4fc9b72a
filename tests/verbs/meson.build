test_sources += files('commands.c', 'connections.c', 'device.c', 'failures.c', 'faults.c', 'icrc.c',
                      'judges.c', 'lab.c', 'management.c', 'programs.c', 'timeouts.c',
                      'transport.c')
