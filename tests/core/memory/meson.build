test_sources += files('hugepages.c', 'limits.c', 'trees.c')
executable('allocator', 'allocator.c', dependencies: hfi, include_directories: test_includes)
executable('other_user', 'other_user.c', dependencies: hfi, include_directories: test_includes)
