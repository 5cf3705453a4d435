# SPDX-License-Identifier: MIT
core_sources += files(
  'access.c',
  'check.c',
  'contention.c',
  'disasm.c',
  'encode.c',
  'envelope.c',
  'stamps.c',
  'target.c',
  'timing.c',
  'unproven.c',
  'work.c',
)
