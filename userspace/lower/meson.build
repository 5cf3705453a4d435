# SPDX-License-Identifier: MIT
compiler_sources += files(
  'activation.c',
  'conv.c',
  'conv_taps.c',
  'conv_transpose.c',
  'elementwise.c',
  'frames.c',
  'gather.c',
  'lower.c',
  'movement.c',
  'pool.c',
  'resize.c',
  'window.c',
)
