test_sources += files('examples.c', 'host.c', 'ports.c')
