# SPDX-License-Identifier: MIT
#
# The two libraries export only their public API, so each links its own hidden copy of the core.
# What passes between them is a .zdpu file in memory, never a private structure.

core_sources = []
core_deps = [
  cc.find_library('m'),
  dependency('threads'),
  dependency('json-c'),
  dependency('libprotobuf-c'),
  dependency('libzip'),
  dependency('zlib'),
]
runtime_sources = []
runtime_deps = []
compiler_sources = []
helper_programs = []

# Turns a schema into C: protobuf_c.process('name.proto') gives name.pb-c.c and name.pb-c.h.
protobuf_c = generator(find_program('protoc-c', native: true),
  output: ['@BASENAME@.pb-c.c', '@BASENAME@.pb-c.h'],
  arguments: ['--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@BUILD_DIR@', '@INPUT@'],
)

foreach layer : ['base', 'isa', 'ir', 'cpu', 'emu', 'container', 'formats', 'probes', 'runtime']
  subdir(layer)
endforeach

internal = {'include_directories': includes, 'gnu_symbol_visibility': 'hidden'}
core = static_library('zdpu-core', core_sources, dependencies: core_deps, kwargs: internal)
runtime = static_library('zdpu-runtime', runtime_sources,
  dependencies: [core_deps, runtime_deps], kwargs: internal)
libzdpu = shared_library('zdpu',
  link_whole: runtime, link_with: core, dependencies: [core_deps, runtime_deps],
  version: meson.project_version(), install: true)
install_headers('include/zdpu/common.h', 'include/zdpu/preprocess.h', 'include/zdpu/system.h',
  'include/zdpu/samples.h', 'include/zdpu/text.h', 'include/zdpu/xmodel.h',
  'include/zdpu/detect.h', 'include/zdpu/zdpu.h', subdir: 'zdpu')
# There are no static libraries, so users need not have what these link against.
pkgconfig = import('pkgconfig')
pkgconfig.generate(name: 'zdpu', description: 'Runs compiled networks on the DPUCZDX8G',
  libraries: ['-L${libdir}', '-lzdpu'])
public_libraries = [libzdpu]
internal_libraries = [runtime, core]

if get_option('compiler')
  foreach layer : ['dpu', 'simplify', 'quant', 'legalize', 'partition', 'lower', 'codegen',
                   'analysis', 'compiler']
    subdir(layer)
  endforeach
  compiler = static_library('zdpu-passes', compiler_sources,
    dependencies: core_deps, kwargs: internal)
  libzdpu_compiler = shared_library('zdpu-compiler',
    link_whole: compiler, link_with: [core, libzdpu], dependencies: core_deps,
    link_depends: helper_programs, version: meson.project_version(), install: true)
  install_headers('include/zdpu/accuracy.h', 'include/zdpu/compiler.h', 'include/zdpu/quantize.h',
    subdir: 'zdpu')
  pkgconfig.generate(name: 'zdpu-compiler',
    description: 'Quantizes and compiles networks for the DPUCZDX8G',
    libraries: ['-L${libdir}', '-lzdpu-compiler'], requires: 'zdpu = ' + meson.project_version())
  public_libraries += libzdpu_compiler
  internal_libraries = [compiler] + internal_libraries
endif

# What the command and the examples use.
public_dep = declare_dependency(include_directories: public_includes, link_with: public_libraries)
# What tests and the rig use.
internal_dep = declare_dependency(include_directories: includes, link_with: internal_libraries,
  dependencies: [core_deps, runtime_deps])
