/* SPDX-License-Identifier: MIT */
/* Layers whose filters differ so much in size that one position rounds many of them away. */
#ifndef ZDPU_COMPILER_STARVED_H
#define ZDPU_COMPILER_STARVED_H

#include "compiler/check.h"
#include "compiler/repair.h"

/* Appends a remedy that leaves each in float, unless the spec names it. The names are in @arena. */
int zdpu_find_starved_layers(zdpu_remedies *chosen, const struct zdpu_check *check,
			     const struct zdpu_quantized *graphs, struct zdpu_arena *arena,
			     struct zdpu_error *err);

#endif
