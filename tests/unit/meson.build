# SPDX-License-Identifier: MIT
cmocka = dependency('cmocka')

# Helpers that several tests share.
support_sources = files(
  'cases.c',
  'corners.c',
  'executables.c',
  'ir_file.c',
  'streams.c',
  'primitives.c',
  'programs.c',
  'support.c',
)
support = static_library('test-support', support_sources, dependencies: [internal_dep, cmocka],
  c_args: '-DSOURCE_ROOT="@0@"'.format(meson.project_source_root()))

# test_NAME.c for each of these.
unit_tests = [
  'access',
  'base',
  'codegen',
  'kernels',
  'lifetime',
  'lower',
  'ops',
  'partition',
  'probes',
  'property',
  'rules',
  'text',
  'checker',
  'conformance',
  'container',
  'emu',
  'frames',
  'infer',
  'isa',
  'reference',
  'runtime',
  'scheduler',
  'tflite',
  'simplify',
  'quant',
  'vendor',
  'xmodel',
]

foreach name : unit_tests
  test(name,
    executable('test_' + name, 'test_' + name + '.c',
      link_with: support, dependencies: [internal_dep, cmocka], build_by_default: false),
    timeout: 1200)
endforeach

test('validator',
  executable('test_validator', 'test_validator.c',
    link_with: support, dependencies: [validator_dep, internal_dep, cmocka],
    build_by_default: false),
  timeout: 1200)

test('rig_model',
  executable('test_rig_model', 'test_rig_model.c',
    link_with: support, dependencies: [rig_model_dep, cmocka], build_by_default: false),
  timeout: 1200)

wrap_allocations = '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc'

test('compiler',
  executable('test_compiler', 'test_compiler.c',
    link_with: support, dependencies: [internal_dep, cmocka], build_by_default: false,
    link_args: [wrap_allocations, '-Wl,--wrap=zdpu_arena_alloc']),
  timeout: 1200)

test('runtime_memory',
  executable('test_runtime_memory', 'test_runtime_memory.c',
    link_with: support, dependencies: [internal_dep, cmocka], build_by_default: false,
    link_args: wrap_allocations),
  timeout: 1200)
