# SPDX-License-Identifier: MIT
if get_option('onnxruntime_headers') == ''
  subdir_done()
endif
onnxruntime_args = ['-isystem', get_option('onnxruntime_headers')]
assert(get_option('compiler'), 'The provider for ONNX Runtime needs the compiler')
assert(cc.has_header_symbol('onnxruntime_c_api.h', 'OrtNodeFusionOptions', args: onnxruntime_args),
  'onnxruntime_headers must be the folder with onnxruntime_c_api.h, of release 1.23 or later')

onnx_schema = custom_target('onnx-schema',
  input: '../../formats/onnx/onnx.proto', output: ['onnx.pb-c.c', 'onnx.pb-c.h'],
  command: [find_program('protoc-c', native: true), '--c_out=@OUTDIR@', 'onnx.proto',
    '--proto_path=' + meson.project_source_root() / 'userspace/formats/onnx'])

# It does not link ONNX Runtime, which hands it a table of functions.
shared_library('onnxruntime_providers_zdpu', onnx_schema,
  'factory.c', 'graph.c', 'kernel.c', 'provider.c', 'task.c', 'write.c',
  c_args: onnxruntime_args, gnu_symbol_visibility: 'hidden',
  dependencies: [public_dep, dependency('libprotobuf-c'), dependency('threads')],
  install: true, install_dir: get_option('libdir') / 'zdpu', install_rpath: plugin_rpath)
