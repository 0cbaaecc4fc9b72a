# A version script with the real libraries' versions, for programs that use dlvsym().
verbs_versions = custom_target(
    output: 'verbs.map', capture: true,
    command: [files('../../scripts/symbol-versions'),
              ibverbs.get_variable('libdir') / 'libibverbs.so',
              rdmacm.get_variable('libdir') / 'librdmacm.so'])
verbs_loader = static_library('shfi-verbs-loader', 'loader.c', c_args: ['-O2', '-fno-sanitize=all'])
shared_library('shfi-verbs', 'context.c', 'events.c', 'extended_cq.c', 'extended_qp.c', 'objects.c',
               'refusals.c', 'work.c',
               files('../rdmacm/addresses.c', '../rdmacm/connect.c', '../rdmacm/endpoints.c',
                     '../rdmacm/events.c', '../rdmacm/ids.c'),
               objects: verbs_loader.extract_all_objects(recursive: false),
               dependencies: [core, ibverbs, rdmacm], gnu_symbol_visibility: 'hidden',
               c_args: '-ftls-model=initial-exec', # it is preloaded
               link_depends: verbs_versions,
               link_args: ['-Wl,-z,nodelete', '-Wl,--exclude-libs,ALL',
                           '-Wl,--version-script=' + verbs_versions.full_path(),
                           '-Wl,--push-state,--no-as-needed,-libverbs,-lrdmacm,--pop-state'],
               install: true, install_dir: plugin_folder)
