# SPDX-License-Identifier: MIT

tool_system_deps = [
  cc.find_library('m'),
  dependency('libjpeg'),
  dependency('libpng'),
  dependency('zlib'),
]

tool_sources = files(
  'board/devicetree.c',
  'board/fabric.c',
  'board/machine.c',
  'board/overlay.c',
  'board/survey.c',
  'board/xclbin.c',
  'cmd/attach.c',
  'cmd/bench.c',
  'cmd/detect.c',
  'cmd/doctor.c',
  'cmd/eval.c',
  'cmd/query.c',
  'cmd/run.c',
  'cmd/selftest.c',
  'data/bmp.c',
  'data/folder.c',
  'data/outputs.c',
  'data/picture.c',
  'data/picture_write.c',
  'data/samples.c',
  'detector.c',
  'eval/boxes.c',
  'eval/companion.c',
  'eval/masks.c',
  'eval/truth.c',
  'eval/truth_files.c',
  'workflow.c',
  'main.c',
  'options.c',
  'runner.c',
  'text.c',
  'util.c',
  'view/abbreviate.c',
  'view/dpu.c',
  'view/drawing.c',
  'view/table.c',
  'view/tree.c',
)
tool_args = ['-DCONFORMANCE_FOLDER="@0@"'.format(get_option('prefix') / conformance_folder)]
if get_option('compiler')
  tool_args += '-DHAVE_COMPILER'
  tool_sources += files(
    'cmd/compile.c',
    'cmd/diff.c',
    'cmd/disasm.c',
    'cmd/inspect.c',
    'cmd/profile.c',
    'cmd/quantize.c',
    'workflow_compile.c',
    'view/fold.c',
    'view/graph.c',
    'view/measure.c',
    'view/page.c',
    'view/report.c',
    'view/timeline.c',
  )

  # The style and script of inspect's page, as C strings.
  page_assets = configuration_data()
  foreach name, path : {'PAGE_STYLE': 'view/page.css', 'PAGE_SCRIPT': 'view/page.js'}
    text = import('fs').read(path).replace('\\', '\\\\').replace('\n', '\\n')
    page_assets.set_quoted(name, text)
  endforeach
  configure_file(output: 'page_assets.h', configuration: page_assets)
endif

# Before version 1.7, libfdt has no file for pkg-config.
tool_system_deps += [cc.find_library('fdt'), dependency('json-c'), dependency('libkmod')]
tool_deps = [public_dep, declare_dependency(include_directories: '.'), tool_system_deps]

# For its fuzzer.
xclbin_reader_dep = declare_dependency(sources: files('board/xclbin.c', 'text.c', 'util.c'),
  include_directories: '.', dependencies: [public_dep, cc.find_library('m')])

install_man(meson.project_source_root() / 'Documentation/zdpu.1')
install_data('completion.bash', rename: 'zdpu',
  install_dir: get_option('datadir') / 'bash-completion/completions')
