criterion = dependency('criterion', required: get_option('tests'))
if not criterion.found()
    subdir_done()
endif

test_sources = files('support/shell.c')
subdir('wire')

executable('shfi-tests', test_sources, dependencies: [core, criterion, jansson, pcap],
           c_args: ['-DTEST_BUILD="@0@"'.format(meson.project_build_root()),
                    '-DTEST_SOURCE="@0@"'.format(meson.project_source_root())])
