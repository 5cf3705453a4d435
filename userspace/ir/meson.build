# SPDX-License-Identifier: MIT
core_sources += files(
  'builder.c',
  'clone.c',
  'custom.c',
  'graph.c',
  'infer.c',
  'infer_layers.c',
  'infer_math.c',
  'infer_movement.c',
  'names.c',
  'ops.c',
  'tensor.c',
  'text_attrs.c',
  'text_parse.c',
  'text_print.c',
  'text_scan.c',
  'verify.c',
)
