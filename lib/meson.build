core_sources = files('wire/wire.c')
core_includes = include_directories('.', 'include')
core_needs = [dpdk, dependency('libisal'), dependency('inih'), dependency('threads')]
core_archive = static_library('shfi-core', core_sources, include_directories: core_includes,
                              dependencies: core_needs, gnu_symbol_visibility: 'hidden')
core = declare_dependency(link_with: core_archive, include_directories: core_includes,
                          dependencies: core_needs)
