test_sources += files('commands.c', 'registers.c', 'tools.c')
