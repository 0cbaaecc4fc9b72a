criterion = dependency('criterion', required: get_option('tests'))
if not criterion.found()
    subdir_done()
endif

test_sources = files(
    'support/exercise.c', 'support/shell.c', 'support/windows.c',
    'unit/config.c', 'unit/fifo.c',
    'sim/collectives.c', 'sim/networks.c', 'sim/promises.c', 'sim/world.c',
    'process/bench.c', 'process/examples.c', 'process/fabrics.c',
    'process/install.c', 'process/jobs.c',
    'process/messages.c', 'process/peers.c', 'process/rdma.c',
    'process/testpmd.c', 'process/updates.c',
)
test_needs = [core, criterion, jansson, pcap, cc.find_library('m')]
subdir('cau')
subdir('doctor')
subdir('driver')
subdir('control')
subdir('mpi')
subdir('outside')
subdir('roce')
subdir('wire')

executable('shfi-tests', test_sources, link_whole: driver_archive,
           dependencies: test_needs,
           c_args: ['-DTEST_BUILD="@0@"'.format(meson.project_build_root()),
                    '-DTEST_SOURCE="@0@"'.format(meson.project_source_root())])
foreach name : ['member', 'model', 'rank']
    executable(name, 'programs' / name + '.c', 'support/exercise.c', link_with: libshfi,
               include_directories: '../lib/include', dependencies: cc.find_library('m'))
endforeach
executable('unclosed', 'programs/unclosed.c', link_whole: driver_archive, dependencies: core)
executable('sender', 'programs/sender.c', link_whole: driver_archive, dependencies: core)
executable('verbs-cases', 'programs/verbs-cases.c', dependencies: [ibverbs, dependency('threads')])
executable('cm-cases', 'programs/cm-cases.c', dependencies: [ibverbs, rdmacm, dependency('threads')])
