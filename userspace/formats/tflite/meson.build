# SPDX-License-Identifier: MIT
compiler_sources += files(
  'detection.c',
  'flatbuffer.c',
  'layers.c',
  'math.c',
  'rules.c',
  'shapes.c',
  'slices.c',
  'sparse.c',
  'tensors.c',
  'tflite.c',
)
