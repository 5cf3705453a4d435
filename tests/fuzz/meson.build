# SPDX-License-Identifier: MIT
# Every build compiles the targets, so that none goes stale. Only `make test-fuzz` links libFuzzer.

fuzz_support = static_library('fuzz-support', 'models.c', 'mutate.c', 'samples.c',
  dependencies: internal_dep)

# The labels of boxes are parsed by the command.
tool = meson.project_source_root() / 'tools/zdpu'
truth_dep = declare_dependency(dependencies: tool_deps,
  sources: files(tool / 'eval/truth.c', tool / 'text.c', tool / 'util.c', tool / 'view/tree.c'))

# fuzz_NAME.c for each of these, and what it needs.
fuzzers = {
  'boxes': [truth_dep],
  'compile': [internal_dep],
  'labels': [internal_dep],
  'keras': [internal_dep],
  'npy': [internal_dep],
  'onnx': [internal_dep],
  'spec': [internal_dep],
  'tflite': [internal_dep],
  'validator': [validator_dep, internal_dep],
  'xclbin': [xclbin_reader_dep],
  'xmodel': [internal_dep],
  'zdpu': [internal_dep],
}

fuzz_programs = []
foreach name, needs : fuzzers
  if get_option('fuzzers')
    fuzz_programs += executable('fuzz_' + name, 'fuzz_' + name + '.c',
      link_with: fuzz_support, dependencies: needs, link_args: '-fsanitize=fuzzer')
  else
    static_library('fuzz-' + name, 'fuzz_' + name + '.c', dependencies: needs)
  endif
endforeach

sweep = executable('sweep', 'sweep.c', 'failing.c', 'samples.c', dependencies: internal_dep,
  c_args: get_option('b_sanitize').contains('address') ? '-DSANITIZED' : [])
alias_target('fuzzers', fuzz_programs, sweep)
