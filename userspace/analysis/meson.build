# SPDX-License-Identifier: MIT
compiler_sources += files(
  'attribute.c',
  'errors.c',
  'groups.c',
  'judge.c',
  'listing.c',
  'nodes.c',
  'notes.c',
  'profile.c',
  'report.c',
)
