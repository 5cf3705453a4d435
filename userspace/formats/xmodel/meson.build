# SPDX-License-Identifier: MIT
core_sources += protobuf_c.process('xmodel.proto')
core_sources += files(
  'draft.c',
  'file.c',
  'layers.c',
  'ops.c',
  'read.c',
  'write.c',
  'write_ops.c',
)
