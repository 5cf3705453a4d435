# SPDX-License-Identifier: MIT
compiler_sources += files(
  'activations.c',
  'call.c',
  'custom.c',
  'file.c',
  'math.c',
  'operators.c',
  'plan.c',
  'sequences.c',
  'shapes.c',
  'store.c',
  'tree.c',
  'vitis.c',
  'walk.c',
  'weights.c',
  'windows.c',
)

# Only this program links libhdf5. The library looks for it when it meets a Keras file.
hdf5 = dependency('hdf5', language: 'c', method: 'pkg-config', required: get_option('keras'))
if hdf5.found()
  hdf5_reader_sources = files('read_hdf5.c')
  helper_programs += executable('read-hdf5', hdf5_reader_sources, include_directories: includes,
    dependencies: hdf5, install: true, install_dir: get_option('libdir') / 'zdpu')
endif
