test_sources += files('captures.c', 'frames.c', 'hex.c', 'noise.c', 'problems.c', 'random.c',
                      'samples.c', 'table.c', 'udp.c', 'vectors.c', 'wireshark.c')
