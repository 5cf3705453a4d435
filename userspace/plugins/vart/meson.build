# SPDX-License-Identifier: MIT
vart_found = false
if not add_languages('cpp', required: get_option('vart'), native: false)
  subdir_done()
endif
cpp = meson.get_compiler('cpp')
# Meson would remember a missing header, but looks for a library again when it is reconfigured.
# The headers of XIR include those of the last two.
vart_deps = [dependency('threads')]
foreach name : ['vart-runner', 'xir', 'unilog', 'glog']
  vart_deps += cpp.find_library(name, required: get_option('vart'))
  if not vart_deps[-1].found()
    subdir_done()
  endif
endforeach
vart_found = true

vart_options = {
  'override_options': ['cpp_std=gnu++17'],
  'cpp_args': ['-Wno-missing-field-initializers', '-Wno-unused-parameter'],
}
# It has the name of AMD's library, so it stays out of the loader's path until that is asked for.
shared_library('vart-dpu-runner', 'model.cpp', 'runner.cpp', kwargs: vart_options,
  include_directories: public_includes, link_with: libzdpu,
  dependencies: [vart_deps, cpp.find_library('dl')], gnu_symbol_visibility: 'inlineshidden',
  install: true, install_dir: get_option('libdir') / 'zdpu/vart', install_rpath: plugin_rpath)
