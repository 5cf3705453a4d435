# SPDX-License-Identifier: MIT
compiler_sources += files(
  'approximate.c',
  'legalize.c',
  'resize.c',
  'split.c',
)
