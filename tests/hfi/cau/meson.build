test_sources += files('arithmetic.c', 'groups.c', 'jobs.c', 'units.c')
