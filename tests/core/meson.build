test_sources += files('endpoints.c', 'fifo.c', 'handshakes.c', 'model.c', 'progress.c')
subdir('memory')
