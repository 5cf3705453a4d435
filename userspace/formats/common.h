/* SPDX-License-Identifier: MIT */
/* What the importers share. */
#ifndef ZDPU_FORMATS_COMMON_H
#define ZDPU_FORMATS_COMMON_H

#include "formats/import.h"
#include "ir/custom.h"

/* Operators that nobody knows, gathered so that one error lists them all. Zeroed is empty. */
struct zdpu_unknown_ops {
	size_t count; /* the list is cut short if it is full */
	struct {
		char type[64], first_node[64];
		size_t uses;
	} ops[32];
	const struct zdpu_cut *cut; /* the outputs that avoid them, if the importer found those */
};

bool zdpu_import_is_custom(const struct zdpu_import_options *options, const char *type);
void zdpu_unknown_ops_add(struct zdpu_unknown_ops *unknown, const char *type, const char *node);
/* 0 if there are none. */
int zdpu_unknown_ops_report(const struct zdpu_unknown_ops *unknown, struct zdpu_error *err);

/* Adds a custom node, with @results as for custom_infer() in import.h. */
struct zdpu_node *zdpu_import_custom(const struct zdpu_custom_draft *draft,
				     const struct zdpu_import_options *options, int output_count,
				     struct zdpu_type *results);

/*
 * Settles the shape of one of @input_count inputs. In @shape, -1 is a symbolic size, and a rank of
 * -1 means that the file gives no shape.
 */
int zdpu_import_fix_shape(const struct zdpu_import_options *options, const char *name,
			  size_t input_count, struct zdpu_shape *shape, struct zdpu_error *err);
/* Refuses a fixed shape that was meant for none of the inputs of @graph. */
int zdpu_import_check_shapes(const struct zdpu_import_options *options,
			     const struct zdpu_graph *graph, struct zdpu_error *err);

/* The values of a constant behind a FAKE_QUANT, as a plain constant. Any other @x is returned. */
struct zdpu_tensor *zdpu_import_dequantized(struct zdpu_builder *b, struct zdpu_tensor *x);
/* A PAD with @value, which has one element of any size or origin. NULL stands for attrs->value. */
struct zdpu_tensor *zdpu_import_pad(struct zdpu_builder *b, const struct zdpu_attrs *attrs,
				    struct zdpu_tensor *x, struct zdpu_tensor *value);

/*
 * Sets the pads of spatial @axis so that @size elements give ceil(size / stride). The odd one goes
 * after, or before if @lower. Kernel, stride and dilation must be from 1 to ZDPU_MAX_WINDOW.
 */
#define ZDPU_MAX_WINDOW (1 << 15)
void zdpu_window_pad_same(struct zdpu_window *window, int axis, int64_t size, bool lower);

#endif
