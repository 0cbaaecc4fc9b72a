numa = dependency('numa')
doctor_sources = files('command.c', 'file.c', 'folder.c', 'interfaces.c', 'machine.c', 'network.c', 'pci.c',
                       'ports.c', 'report.c', 'system.c', 'variables.c')
