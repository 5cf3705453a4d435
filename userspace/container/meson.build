# SPDX-License-Identifier: MIT
core_sources += files(
  'executable.c',
  'file_read.c',
  'file_write.c',
  'metadata.c',
  'metadata_json.c',
  'port.c',
  'program.c',
  'verify.c',
)
