generate_dissector = executable('generate-dissector', 'generate.c', native: true,
                                include_directories: ['../../lib', '../../app'])

custom_target('shfi.lua', input: ['header.lua', 'packet.lua', 'link.lua'], output: 'shfi.lua',
              command: [generate_dissector, '@INPUT@'], capture: true,
              install: true, install_dir: get_option('datadir') / 'shfi')
