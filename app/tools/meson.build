tools_sources = files('capture.c', 'pcapng.c', 'ping.c', 'registers.c', 'regs.c', 'stat.c',
                      'status.c', 'survey.c', 'table.c')
