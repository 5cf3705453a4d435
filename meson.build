# SPDX-License-Identifier: MIT
project('zdpu', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 0.58',
  default_options: ['c_std=gnu11', 'buildtype=debugoptimized', 'warning_level=2', 'werror=true'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DZDPU_VERSION_STRING="@0@"'.format(meson.project_version()),
  # Float results must not depend on whether the compiler fuses a multiply and an add.
  '-ffp-contract=off',
  '-ffunction-sections',
  '-fdata-sections',
  '-Wformat=2',
  '-Wmissing-prototypes',
  '-Wshadow',
  '-Wstrict-prototypes',
  '-Wvla',
  # As in the kernel: callbacks ignore arguments, and signed counters run over sizes.
  '-Wno-missing-field-initializers',
  '-Wno-sign-compare',
  '-Wno-unused-parameter',
  cc.get_supported_arguments('-Wno-format-truncation'),
  language: 'c',
)
add_project_link_arguments('-Wl,--gc-sections', language: 'c')

public_includes = include_directories('userspace/include')
includes = [public_includes, include_directories('userspace', 'uapi')]

# What zdpu selftest runs.
conformance_folder = get_option('datadir') / 'zdpu/conformance'
install_subdir('tests/conformance', install_dir: conformance_folder, strip_directory: true,
  exclude_files: 'README.md')

install_data('tools/udev/70-zdpu.rules', install_dir: get_option('udevrulesdir'))
install_headers('uapi/drm/zdpu_accel.h', subdir: 'zdpu/drm')

subdir('userspace')
subdir('tools/zdpu')
subdir('examples')
# Outside /usr the loader may not know the library folder, or not before ldconfig has run.
command_rpath = ''
if get_option('prefix') != '/usr'
  command_rpath = '$ORIGIN/..' / get_option('libdir')
endif
# Declared here, so that it is built as build/zdpu.
command = executable('zdpu', tool_sources, c_args: tool_args, dependencies: tool_deps,
  install: true, install_rpath: command_rpath,
  # The usual relative path needs /proc, which a plain chroot lacks.
  build_rpath: meson.project_build_root() / 'userspace')
subdir('userspace/plugins')
if get_option('python') != 'none'
  subdir('userspace/python')
endif
if get_option('tests')
  subdir('tools/rig')
  subdir('tests')
  subdir('tools/bench')
endif
