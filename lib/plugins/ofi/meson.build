libfabric = dependency('libfabric', version: '>= 1.17', required: get_option('mpi'), include_type: 'system')
if not libfabric.found()
    subdir_done()
endif

# libfabric says nothing when a provider fails to load, so nothing may be left undefined.
shared_library('shfi-fi', 'av.c', 'conn.c', 'domain.c', 'endpoint.c', 'info.c', 'match.c', 'messages.c',
               'op.c', 'provider.c', 'queues.c', 'receive.c', 'rma.c', 'send.c', '../../core/base/backoff.c',
               include_directories: lib_includes, link_with: libshfi, gnu_symbol_visibility: 'hidden',
               dependencies: [libfabric, dpdk[0].partial_dependency(compile_args: true, includes: true)],
               c_args: ['-flto', '-fno-plt'], link_args: ['-flto', '-Wl,-z,nodelete'],
               install: true, install_dir: plugin_folder,
               install_rpath: '$ORIGIN/..')
install_man('../../../docs/fi_shfi.7')
