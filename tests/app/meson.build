test_sources += files('bench.c', 'install.c', 'registers.c', 'tools.c')
subdir('decode')
subdir('doctor')
