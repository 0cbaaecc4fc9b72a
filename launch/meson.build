launch = declare_dependency(sources: files('launch.c'), include_directories: '..')
