core_sources += files(
    'baton.c', 'cgroup.c', 'copy.c', 'crc.c', 'error.c', 'ini.c', 'memory.c', 'number.c',
    'patience.c', 'populate.c', 'process.c', 'standin.c',
)
