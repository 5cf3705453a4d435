# SPDX-License-Identifier: MIT
runtime_deps += [dependency('dl'), dependency('libdrm')]
if get_option('udev')
  runtime_deps += declare_dependency(compile_args: '-DHAVE_UDEV',
    dependencies: dependency('libudev'))
endif
runtime_sources += files(
  'device.c',
  'dmabuf.c',
  'drm_backend.c',
  'drm_device.c',
  'emu_backend.c',
  'hang.c',
  'library.c',
  'model.c',
  'plan.c',
  'preprocess.c',
  'quantized.c',
  'registry.c',
  'request.c',
  'request_ports.c',
  'scheduler.c',
  'step_cpu.c',
  'step_dpu.c',
  'system.c',
  'vector.c',
)
