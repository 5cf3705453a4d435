# SPDX-License-Identifier: MIT
gstreamer_video = dependency('gstreamer-video-1.0', version: '>=1.16',
  required: get_option('gstreamer'), include_type: 'system')
if gstreamer_video.found()
  shared_library('gstzdpu', 'zdpuinfer.c',
    c_args: ['-DPACKAGE="zdpu"', '-DVERSION="@0@"'.format(meson.project_version())],
    include_directories: public_includes, link_with: libzdpu,
    dependencies: [gstreamer_video, cc.find_library('m')],
    install: true, install_rpath: plugin_rpath, install_dir: get_option('libdir') / 'gstreamer-1.0')
endif
