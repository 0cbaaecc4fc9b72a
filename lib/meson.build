# Each subsystem is a static library, and a dependency of the same name that brings in those below
# it. scripts/check-layers has the graph.
lib_includes = include_directories('.', 'include')
plugin_folder = get_option('libdir') / 'shfi'

subdir('core')
subdir('net')
subdir('hfi')
subdir('ether')

# DPDK cannot be unloaded once it has started, so neither can we.
libshfi = shared_library('shfi', link_whole: hfi_archive, dependencies: hfi,
                         link_args: '-Wl,-z,nodelete', version: meson.project_version(),
                         install: true)

install_headers('include/shfi.h')
install_headers('include/shfi/common.h', 'include/shfi/group.h', 'include/shfi/window.h', subdir: 'shfi')

# The run path lets a program find the library under any prefix.
import('pkgconfig').generate(
    name: 'shfi', description: 'SoftHFI, a userspace Host Fabric Interface',
    libraries: ['-L${libdir}', '-lshfi', get_option('prefix') == '/usr' ? [] : '-Wl,-rpath,${libdir}'])

subdir('verbs')
subdir('plugins/ofi')
subdir('plugins/mpi')
