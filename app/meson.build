subdir('decode')
subdir('doctor')
subdir('tools')

libdir_from_bindir = run_command('realpath', '-m', '-s', '--relative-to',
                                 get_option('prefix') / get_option('bindir'),
                                 get_option('prefix') / get_option('libdir'), check: true).stdout().strip()

shfi = executable('shfi', 'bench.c', 'demo.c', 'hub.c', 'main.c', 'mpirun.c', 'run.c',
                  'fabric_options.c',
                  'testpmd.c', 'verbs.c', 'wrapper.c',
                  decode_sources, doctor_sources, tools_sources, bench_sources,
                  c_args: ['-DLIBDIR_FROM_BINDIR="@0@"'.format(libdir_from_bindir),
                           '-DOPEN_MPI_VERSION="@0@"'.format(open_mpi_version),
                           '-DOPEN_MPI_COMPONENTS="@0@"'.format(open_mpi_components)],
                  link_whole: driver_archive,
                  dependencies: [hfi, ether, verbs, launch, jansson, numa, pcap, cc.find_library('m')], install: true)

if find_program('help2man', required: get_option('manual')).found()
    foreach command : ['', 'bench', 'capture', 'decode', 'demo', 'dm', 'doctor', 'fault', 'hub', 'mpirun',
                       'ping', 'regs', 'run', 'stat', 'testpmd', 'verbs']
        custom_target(output: (command == '' ? 'shfi' : 'shfi-' + command) + '.1', capture: true,
                      command: [files('../scripts/manual-page'), shfi, meson.project_version(), command],
                      install: true, install_dir: get_option('mandir') / 'man1')
    endforeach
endif
