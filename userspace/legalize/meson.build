# SPDX-License-Identifier: MIT
compiler_sources += files(
  'approximate.c',
  'legalize.c',
  'split.c',
)
