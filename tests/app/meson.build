test_sources += files('bench.c', 'install.c', 'registers.c', 'settings.c', 'tools.c')
subdir('decode')
subdir('doctor')
