# SPDX-License-Identifier: MIT
compiler_sources += files(
  'detection.c',
  'flatbuffer.c',
  'layers.c',
  'loop.c',
  'math.c',
  'metadata.c',
  'operands.c',
  'recurrent.c',
  'rules.c',
  'shapes.c',
  'signature.c',
  'slices.c',
  'sparse.c',
  'tensors.c',
  'tflite.c',
)
