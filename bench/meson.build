bench_sources = files('access.c', 'collectives.c', 'frames.c', 'gups.c', 'incast.c',
                      'measure.c', 'messages.c', 'network.c', 'pair.c', 'report.c')
