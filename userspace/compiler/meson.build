# SPDX-License-Identifier: MIT
compiler_sources += files(
  'accuracy.c',
  'build.c',
  'context.c',
  'diff.c',
  'export.c',
  'fit.c',
  'head_ending.c',
  'head_probe.c',
  'heads.c',
  'mismatch.c',
  'network.c',
  'options.c',
  'pipeline.c',
  'recompile.c',
  'samples.c',
  'training.c',
)
