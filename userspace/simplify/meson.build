# SPDX-License-Identifier: MIT
compiler_sources += files(
  'algebra.c',
  'fuse.c',
  'idioms.c',
  'index_map.c',
  'layout.c',
  'merge.c',
  'permute.c',
  'rewrite.c',
  'shuffle.c',
  'simplify.c',
  'stack.c',
)
