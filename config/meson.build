subdir('wireshark')

install_subdir('examples', install_dir: get_option('datadir') / 'shfi')
configure_file(input: 'shfi-hub.service.in', output: 'shfi-hub.service',
               configuration: {'bindir': get_option('prefix') / get_option('bindir')},
               install_dir: get_option('datadir') / 'shfi')
install_data('completion.bash', rename: 'shfi',
             install_dir: get_option('datadir') / 'bash-completion/completions')
