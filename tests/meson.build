criterion = dependency('criterion', required: get_option('tests'))
if not criterion.found()
    subdir_done()
endif

test_sources = files('support/exercise.c', 'support/hosts.c', 'support/shell.c', 'support/windows.c')
test_needs = [hfi, ether, verbs, criterion, jansson, pcap, cc.find_library('m')]
test_includes = include_directories('.', '../app')
foreach folder : ['core', 'net', 'hfi', 'ether', 'verbs', 'plugins', 'pmd', 'app', 'fuzz', 'released']
    subdir(folder)
endforeach

executable('shfi-tests', test_sources, link_whole: driver_archive,
           include_directories: test_includes, dependencies: test_needs,
           c_args: ['-DTEST_BUILD="@0@"'.format(meson.project_build_root()),
                    '-DTEST_SOURCE="@0@"'.format(meson.project_source_root())])
foreach name : ['disturbed', 'echoes', 'member', 'model', 'rank', 'soak-job', 'soak-window']
    executable(name, 'programs' / name + '.c', 'support/exercise.c', link_with: libshfi,
               include_directories: '../lib/include', dependencies: [cc.find_library('m'), pmix])
endforeach
executable('unclosed', 'programs/unclosed.c', link_whole: driver_archive, dependencies: [hfi, ether])
executable('sender', 'programs/sender.c', link_whole: driver_archive, dependencies: [hfi, ether])
wrapped = []
foreach name : ['malloc', 'calloc', 'realloc', 'reallocarray', 'aligned_alloc', 'strdup', 'tsearch',
                'mmap64', 'pthread_create']
    wrapped += '-Wl,--wrap=' + name
endforeach
executable('starved', 'programs/starved.c', 'support/famine.c', dependencies: [hfi, verbs],
           link_args: wrapped)
executable('verbs-cases', 'programs/verbs-cases.c', 'support/untidy.c',
           dependencies: [ibverbs, dependency('threads')])
executable('cm-cases', 'programs/cm/allocation.c', 'programs/cm/common.c', 'programs/cm/listeners.c',
           'programs/cm/main.c', 'programs/cm/processes.c', 'programs/cm/threads.c', 'support/untidy.c',
           dependencies: [ibverbs, rdmacm, dependency('threads')])
