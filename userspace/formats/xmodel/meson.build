# SPDX-License-Identifier: MIT
core_sources += protobuf_c.process('xmodel.proto')
core_sources += files(
  'catalogue.c',
  'copy.c',
  'describe.c',
  'draft.c',
  'file.c',
  'foreign.c',
  'layers.c',
  'ops.c',
  'read.c',
  'torch.c',
  'write.c',
  'write_ops.c',
)
