# SPDX-License-Identifier: MIT
runtime_sources += files('builder.c', 'forms.c', 'timers.c')
