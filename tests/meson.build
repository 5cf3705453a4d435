# SPDX-License-Identifier: MIT

# The driver's own sources, for unit tests and fuzzers.
validator_dep = declare_dependency(
  sources: files('../kernel/zdpu_validate.c', '../kernel/zdpu_wipe.c'),
  include_directories: [includes, include_directories('../kernel')],
  dependencies: dependency('libdrm').partial_dependency(compile_args: true))

subdir('unit')
subdir('compat')
subdir('fuzz')
if vart_found
  subdir('vart')
endif
