subdir('decode')
subdir('doctor')
subdir('tools')

libdir_from_bindir = run_command('realpath', '-m', '-s', '--relative-to',
                                 get_option('prefix') / get_option('bindir'),
                                 get_option('prefix') / get_option('libdir'), check: true).stdout().strip()

shfi = executable('shfi', 'bench.c', 'demo.c', 'hub.c', 'main.c', 'mpirun.c', 'run.c',
                  'site_options.c',
                  'testpmd.c', 'verbs.c', 'wrapper.c',
                  decode_sources, doctor_sources, tools_sources, bench_sources,
                  c_args: ['-DLIBDIR_FROM_BINDIR="@0@"'.format(libdir_from_bindir),
                           '-DOPEN_MPI_VERSION="@0@"'.format(open_mpi_version),
                           '-DOPEN_MPI_COMPONENTS="@0@"'.format(open_mpi_components)],
                  link_whole: driver_archive,
                  dependencies: [core, launch, jansson, numa, pcap, cc.find_library('m')], install: true)
