open_mpi = dependency('ompi-c', required: get_option('mpi'), include_type: 'system')
open_mpi_version = ''
open_mpi_components = ''
if not open_mpi.found() or not open_mpi.version().startswith('4.')
    subdir_done()
endif

open_mpi_version = open_mpi.version()
open_mpi_components = run_command('ompi_info', '--parsable', '--path', 'pkglibdir',
                                  check: true).stdout().strip().split(':')[2]

foreach framework : ['coll', 'op', 'osc']
    shared_module('mca_@0@_shfi'.format(framework), framework + '.c', name_prefix: '', link_with: libshfi,
                  include_directories: [lib_includes, include_directories('absent', is_system: true)],
                  dependencies: open_mpi, gnu_symbol_visibility: 'hidden', link_args: '-Wl,-z,nodelete',
                  install: true, install_dir: plugin_folder, install_rpath: '$ORIGIN/..')
endforeach
