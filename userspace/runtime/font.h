/* SPDX-License-Identifier: MIT */
/* The letters of labels: printable ASCII, so that a board needs no font files. */
#ifndef ZDPU_RUNTIME_FONT_H
#define ZDPU_RUNTIME_FONT_H

#include <stdbool.h>

/* With the space after a letter, and two rows below the baseline. */
#define ZDPU_GLYPH_WIDTH 6
#define ZDPU_GLYPH_HEIGHT 9

/* @letter is from ' ' to '~'. Any place may be asked for. */
bool zdpu_glyph_dot(char letter, int x, int y);

#endif
