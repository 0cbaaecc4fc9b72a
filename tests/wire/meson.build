test_sources += files('captures.c', 'frames.c', 'hex.c', 'problems.c', 'random.c', 'samples.c',
                      'table.c')
