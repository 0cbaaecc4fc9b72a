# The RoCEv2 device, which `shfi dm` and `shfi regs` use too.
verbs_sources = files(
    'roce/adapter.c', 'roce/commands.c', 'roce/engine.c', 'roce/fpga.c', 'roce/groups.c',
    'roce/icrc.c', 'roce/memory.c', 'roce/qp.c', 'roce/queues.c', 'roce/report.c',
    'roce/requester.c', 'roce/responder.c',
    'mad/agent.c', 'mad/cm.c', 'mad/messages.c',
    'device/device.c', 'device/gids.c', 'device/local.c', 'device/qp1.c', 'device/services.c',
    'device/tap.c', 'device/udp.c',
)
ibverbs = dependency('libibverbs', include_type: 'system')
rdmacm = dependency('librdmacm', include_type: 'system')
verbs_needs = [net, ibverbs.partial_dependency(includes: true)]
verbs_archive = static_library('shfi-verbs-device', verbs_sources, dependencies: verbs_needs,
                               gnu_symbol_visibility: 'hidden')
verbs = declare_dependency(link_with: verbs_archive, dependencies: verbs_needs)

# The library that `shfi verbs` preloads: the calls of libibverbs and librdmacm, on that device.
preload_sources = files(
    'ibverbs/context.c', 'ibverbs/events.c', 'ibverbs/extended_cq.c', 'ibverbs/extended_qp.c',
    'ibverbs/objects.c', 'ibverbs/refusals.c', 'ibverbs/work.c',
    'rdmacm/addresses.c', 'rdmacm/connect.c', 'rdmacm/endpoints.c', 'rdmacm/events.c', 'rdmacm/ids.c',
)

# A version script with the real libraries' versions, for programs that use dlvsym().
verbs_versions = custom_target(
    output: 'verbs.map', capture: true,
    command: [files('../../scripts/symbol-versions'),
              ibverbs.get_variable('libdir') / 'libibverbs.so',
              rdmacm.get_variable('libdir') / 'librdmacm.so'])
verbs_loader = static_library('shfi-verbs-loader', 'ibverbs/loader.c', c_args: ['-O2', '-fno-sanitize=all'])
shared_library('shfi-verbs', preload_sources,
               objects: verbs_loader.extract_all_objects(recursive: false),
               dependencies: [verbs, ibverbs, rdmacm], gnu_symbol_visibility: 'hidden',
               c_args: '-ftls-model=initial-exec', # it is preloaded
               link_depends: verbs_versions,
               link_args: ['-Wl,-z,nodelete', '-Wl,--exclude-libs,ALL',
                           '-Wl,--version-script=' + verbs_versions.full_path(),
                           '-Wl,--push-state,--no-as-needed,-libverbs,-lrdmacm,--pop-state'],
               install: true, install_dir: plugin_folder)
