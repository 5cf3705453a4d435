/* SPDX-License-Identifier: MIT */
/*
 * The same dense bytes are many images. Neighbouring pixels can count as one, which fills the bank
 * lines that thin pixels leave empty. Under a 1x1 window, the rows can be cut anywhere, which fills
 * the lanes that a flat map leaves idle. Each such image is a form of the tensor.
 */
#ifndef ZDPU_CODEGEN_LAYOUT_FORM_H
#define ZDPU_CODEGEN_LAYOUT_FORM_H

#include "codegen/layout/reform.h"

/* Forms 1 to ZDPU_MAX_FOLD fold that many pixels. Form 1 is the tensor as it is. */
#define ZDPU_MAX_FOLD 16
#define ZDPU_FORM_RECUT 0
#define ZDPU_FORMS (ZDPU_MAX_FOLD + 1)

/* One way to run a node. */
struct zdpu_way {
	int8_t in, out; /* forms */
	bool on_conv, trimmed;
};

/* False if @image has no such form. */
bool zdpu_form_shape(const struct zdpu_target *target, const struct zdpu_tensor *image, int form,
		     struct zdpu_shape *shape);
/* The window of @node when it is run in @way. False if it cannot be. */
bool zdpu_way_window(const struct zdpu_target *target, const struct zdpu_node *node,
		     struct zdpu_way way, struct zdpu_window *window);
/* The lines of @window under which each group of filters has weights, when @node runs in @way. */
void zdpu_way_lines(const struct zdpu_target *target, const struct zdpu_node *node,
		    struct zdpu_way way, const struct zdpu_window *window, struct zdpu_trim *trim);
/* Replaces @node by one that runs in @way, between reshapes. */
int zdpu_way_apply(const struct zdpu_reformer *r, struct zdpu_node *node, struct zdpu_way way);

#endif
