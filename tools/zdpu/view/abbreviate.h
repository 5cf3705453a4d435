/* SPDX-License-Identifier: MIT */
#ifndef ZDPU_TOOL_ABBREVIATE_H
#define ZDPU_TOOL_ABBREVIATE_H

#include "text.h"

/*
 * Replaces each of @names, which are from malloc(), that is wider than @width. The words that
 * the names have most in common go first, so that what tells them apart remains.
 */
void abbreviate(char **names, size_t count, int width);

#endif
