# SPDX-License-Identifier: MIT
core_sources += files(
  'executable.c',
  'file_read.c',
  'file_write.c',
  'program.c',
  'verify.c',
)
