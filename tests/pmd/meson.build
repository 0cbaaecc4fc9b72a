test_sources += files('program.c', 'testpmd.c',
                      'containers.c', 'examples.c', 'forwarding.c', 'kernel.c', 'lifecycle.c',
                      'modes.c', 'secondary.c')
