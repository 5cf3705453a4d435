# SPDX-License-Identifier: MIT

# A board runs AMD's compiled files too, so both libraries read those.
core_sources += files('compiled.c', 'cut.c', 'volume.c')
subdir('xmodel')

if get_option('compiler')
  compiler_sources += files(
    'archive.c',
    'common.c',
    'detect.c',
    'import.c',
    'recurrent.c',
    'reroll.c',
    'slice.c',
    'ultralytics.c',
  )
  subdir('keras')
  subdir('onnx')
  subdir('tflite')
endif
