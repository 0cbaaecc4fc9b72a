numa = dependency('numa')
doctor_sources = files('command.c', 'folder.c', 'interfaces.c', 'machine.c', 'network.c', 'pci.c',
                       'ports.c', 'report.c', 'settings.c', 'system.c')
