# SPDX-License-Identifier: MIT
core_sources += files(
  'blob.c',
  'buffer.c',
  'error.c',
  'json_read.c',
  'json_write.c',
  'memory.c',
  'output.c',
  'pool.c',
  'simd.c',
  'sized.c',
)
# These are public, and a process has one spelling, so the compiler uses libzdpu's.
runtime_sources += files('spelling.c', 'text.c')
