criterion = dependency('criterion', required: get_option('tests'))
if not criterion.found()
    subdir_done()
endif

test_sources = files(
    'support/exercise.c', 'support/hosts.c', 'support/shell.c', 'support/windows.c',
    'unit/config.c', 'unit/fifo.c', 'unit/model.c',
    'sim/collectives.c', 'sim/networks.c', 'sim/promises.c', 'sim/world.c',
    'process/bench.c', 'process/endpoints.c', 'process/examples.c', 'process/fabrics.c',
    'process/handshakes.c', 'process/install.c', 'process/jobs.c', 'process/launchers.c',
    'process/limits.c', 'process/outages.c',
    'process/messages.c', 'process/peers.c', 'process/rdma.c', 'process/soak.c',
    'process/starving.c', 'process/testpmd.c', 'process/updates.c',
)
test_needs = [core, criterion, jansson, pcap, cc.find_library('m')]
test_includes = include_directories('.', '../app')
subdir('cau')
subdir('doctor')
subdir('driver')
subdir('control')
subdir('fuzz')
subdir('memory')
subdir('mpi')
subdir('outside')
subdir('released')
subdir('roce')
subdir('wire')

executable('shfi-tests', test_sources, link_whole: driver_archive,
           include_directories: test_includes, dependencies: test_needs,
           c_args: ['-DTEST_BUILD="@0@"'.format(meson.project_build_root()),
                    '-DTEST_SOURCE="@0@"'.format(meson.project_source_root())])
foreach name : ['disturbed', 'echoes', 'member', 'model', 'rank', 'soak-job', 'soak-window']
    executable(name, 'programs' / name + '.c', 'support/exercise.c', link_with: libshfi,
               include_directories: '../lib/include', dependencies: [cc.find_library('m'), pmix])
endforeach
executable('unclosed', 'programs/unclosed.c', link_whole: driver_archive, dependencies: core)
executable('sender', 'programs/sender.c', link_whole: driver_archive, dependencies: core)
wrapped = []
foreach name : ['malloc', 'calloc', 'realloc', 'reallocarray', 'aligned_alloc', 'strdup', 'tsearch',
                'mmap64', 'pthread_create']
    wrapped += '-Wl,--wrap=' + name
endforeach
executable('starved', 'programs/starved.c', 'support/famine.c', dependencies: core, link_args: wrapped)
executable('verbs-cases', 'programs/verbs-cases.c', 'support/untidy.c',
           dependencies: [ibverbs, dependency('threads')])
executable('cm-cases', 'programs/cm-cases.c', 'support/untidy.c',
           dependencies: [ibverbs, rdmacm, dependency('threads')])
