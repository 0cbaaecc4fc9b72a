tools_sources = files('capture.c', 'dm.c', 'fault.c', 'interrupt.c', 'json.c', 'pcapng.c', 'ping.c',
                      'registers.c', 'regs.c', 'stat.c', 'status.c', 'survey.c', 'table.c')
