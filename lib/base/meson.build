core_sources += files(
    'baton.c', 'copy.c', 'crc.c', 'error.c', 'ini.c', 'memory.c', 'number.c', 'patience.c',
    'process.c', 'standin.c',
)
