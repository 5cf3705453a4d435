# SPDX-License-Identifier: MIT
compiler_sources += files(
  'capabilities.c',
  'cost.c',
  'curve.c',
  'emit.c',
  'exact_curve.c',
  'geometry.c',
  'positions.c',
  'repair.c',
  'rules.c',
)
