dissector_sources = files('checks.c', 'frame.c', 'header.c', 'hex.c', 'link.c', 'mad.c', 'packet.c',
                          'roce.c', 'udp.c')
decode_sources = [dissector_sources, files('capture.c', 'command.c', 'json.c', 'text.c')]
