project('softhfi', 'c',
        version: '0.1.0',
        license: 'BSD-3-Clause',
        meson_version: '>= 1.0',
        default_options: ['warning_level=2', 'optimization=3', 'debug=true',
                          'b_staticpic=true', 'libdir=lib', 'pkgconfig.relocatable=true'])

cc = meson.get_compiler('c')
if not cc.version().version_compare(cc.get_id() == 'clang' ? '>= 22' : '>= 16')
    error('SoftHFI is C23, and needs GCC 16 or Clang 22: name one in CC')
endif

# The standard is given here because Debian's meson has no c_std for it.
foreach native : [false, true]
    add_project_arguments('-std=gnu23', language: 'c', native: native)
endforeach
add_project_arguments(
    '-D_GNU_SOURCE', '-DALLOW_EXPERIMENTAL_API', '-DSHFI_VERSION="@0@"'.format(meson.project_version()),
    cc.get_supported_arguments(
        '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wold-style-definition',
        '-Wformat=2', '-Wundef', '-Wvla', '-Wwrite-strings', '-Wpointer-arith',
        '-Wno-unused-parameter', '-fno-semantic-interposition', '-fopenmp-simd',
        # Pairing scalars into vectors puts slow moves on the fast paths' dependency chains.
        '-fno-tree-slp-vectorize'),
    language: 'c')

dpdk = [dependency('libdpdk', version: '>= 22.11', include_type: 'system'),
        cc.find_library('rte_bus_vdev', required: false)]
jansson = dependency('jansson')
pcap = dependency('libpcap', include_type: 'system')

if not cc.has_header('ethdev_driver.h', dependencies: dpdk)
    run_command(files('scripts/dpdk-driver-headers'), meson.current_build_dir() / 'dpdk',
                get_option('dpdk_source'), check: true)
endif

driver_args = ['-DALLOW_INTERNAL_API', '-isystem', meson.current_build_dir() / 'dpdk']

subdir('lib')
subdir('config')
subdir('pmd')
subdir('pmd/static')
subdir('launch')
subdir('bench')
subdir('app')
subdir('examples')
subdir('tests')
