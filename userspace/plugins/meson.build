# SPDX-License-Identifier: MIT
# Each of these is optional, and uses the public API alone.

# Outside /usr the loader may not know the library folder.
plugin_rpath = get_option('prefix') == '/usr' ? '' : get_option('prefix') / get_option('libdir')

subdir('gstreamer')
subdir('vart')
subdir('onnxruntime')
