# SPDX-License-Identifier: MIT
# tests/e2e/vart.py runs both of these.
executable('application', 'application.cpp', kwargs: vart_options, dependencies: vart_deps)

controller = cpp.find_library('vart-dpu-controller', required: false)
if controller.found()
  shared_module('board', 'board.cpp', 'core.c', kwargs: vart_options, name_prefix: '',
    dependencies: [internal_dep, controller])
endif
