core_sources = files(
    'base/backoff.c', 'base/biased_lock.c', 'base/cgroup.c', 'base/copy.c', 'base/crc.c',
    'base/error.c', 'base/ini.c', 'base/memory.c', 'base/number.c', 'base/populate.c',
    'base/process.c', 'base/settings.c', 'base/worker.c',
    'wire/roce.c', 'wire/wire.c',
    'fifo/record.c',
    'channel/channel.c', 'channel/endpoint.c', 'channel/folder.c', 'channel/handshake.c',
    'channel/hello.c', 'channel/inquiry.c', 'channel/lane.c', 'channel/poller.c',
    'channel/timeout.c',
    'progress/progress.c',
    'command/command.c', 'command/mailbox.c', 'command/message.c', 'command/report.c',
    'command/server.c',
)

# It uses only DPDK's headers, so what needs nothing but the core loads none of DPDK's libraries.
core_needs = [dpdk[0].partial_dependency(compile_args: true, includes: true),
              dependency('libisal'), dependency('inih'), dependency('threads')]
core_archive = static_library('shfi-core', core_sources, include_directories: lib_includes,
                              dependencies: core_needs, gnu_symbol_visibility: 'hidden')
core = declare_dependency(link_with: core_archive, include_directories: lib_includes,
                          dependencies: core_needs)
