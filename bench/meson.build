bench_sources = files('collectives.c', 'frames.c', 'gups.c', 'measure.c', 'messages.c', 'network.c',
                      'report.c')
