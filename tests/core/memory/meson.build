test_sources += files('hugepages.c', 'limits.c', 'trees.c')
executable('allocator', 'allocator.c', dependencies: hfi, include_directories: test_includes)
executable('stranger', 'stranger.c', dependencies: hfi, include_directories: test_includes)
