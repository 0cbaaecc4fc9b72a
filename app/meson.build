subdir('decode')

shfi = executable('shfi', files('main.c'), decode_sources,
                  dependencies: [core, jansson, pcap], install: true)
