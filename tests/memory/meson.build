test_sources += files('hugepages.c', 'limits.c', 'trees.c')
executable('allocator', 'allocator.c', dependencies: core, include_directories: test_includes)
executable('stranger', 'stranger.c', dependencies: core, include_directories: test_includes)
