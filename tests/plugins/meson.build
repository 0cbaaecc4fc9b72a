if not libfabric.found() or open_mpi_version == ''
    subdir_done()
endif

test_sources += files('../../lib/plugins/ofi/match.c', 'failures.c', 'match.c', 'messages.c', 'programs.c',
                      'rig.c', 'rma.c')
test_needs += libfabric
