hfi_sources = files(
    'region/region.c',
    'gups/gups.c',
    'rdma/packet.c', 'rdma/share.c', 'rdma/source.c', 'rdma/target.c',
    'cau/arithmetic.c', 'cau/edge.c', 'cau/placement.c', 'cau/teams.c', 'cau/tree.c', 'cau/unit.c',
    'cau/vector.c',
    'window/array.c', 'window/array_access.c', 'window/array_update.c', 'window/collective.c',
    'window/engine.c', 'window/group.c', 'window/peer.c', 'window/progress.c', 'window/rdma.c',
    'window/receive.c', 'window/send.c', 'window/stage.c', 'window/update.c', 'window/wait.c',
    'window/window.c',
    'job/array.c', 'job/bootstrap.c', 'job/buffers.c', 'job/claim.c', 'job/group.c', 'job/job.c',
    'job/launcher.c', 'job/message.c', 'job/pmix.c',
)
pmix = dependency('pmix', include_type: 'system')
hfi_archive = static_library('shfi-hfi', hfi_sources, dependencies: [net, pmix],
                             gnu_symbol_visibility: 'hidden')
hfi = declare_dependency(link_with: hfi_archive, dependencies: [net, pmix])
