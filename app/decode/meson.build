decode_sources = files('capture.c', 'checks.c', 'command.c', 'frame.c', 'header.c', 'hex.c',
                       'json.c', 'link.c', 'mad.c', 'packet.c', 'roce.c', 'text.c', 'udp.c')
