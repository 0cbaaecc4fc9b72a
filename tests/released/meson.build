test_sources += files('release.c')
