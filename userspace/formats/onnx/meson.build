# SPDX-License-Identifier: MIT
compiler_sources += protobuf_c.process('onnx.proto')
compiler_sources += files(
  'attention.c',
  'index.c',
  'layers.c',
  'math.c',
  'matrix.c',
  'metadata.c',
  'model.c',
  'node.c',
  'norm.c',
  'out.c',
  'quant.c',
  'sample.c',
  'scope.c',
  'shape.c',
  'tensor.c',
  'walk.c',
  'write.c',
  'write_ops.c',
)
