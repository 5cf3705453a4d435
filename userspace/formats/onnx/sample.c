// SPDX-License-Identifier: MIT
/* ONNX's GridSample, which deformable attention and flow warping need, written with gathers. */
#include "formats/onnx/reader.h"

enum border {
	BORDER_ZEROES,
	BORDER_EDGE,
	BORDER_REFLECT,
};

/* A row or a column for each sample, and how much it counts. Both are [N, 1, samples]. */
struct tap {
	struct zdpu_tensor *index, *weight;
};

/* Folds @x back and forth between @low and @low + @span. */
static struct zdpu_tensor *reflect(const struct onnx_node *n, struct zdpu_tensor *x, float low,
				   float span)
{
	x = onnx_with_scalar(n, ZDPU_OP_MOD, onnx_with_scalar(n, ZDPU_OP_SUB, x, low), 2 * span);
	x = ONNX_EMIT(n, ZDPU_OP_ABS, NULL, onnx_with_scalar(n, ZDPU_OP_SUB, x, span));
	return onnx_with_scalar(n, ZDPU_OP_ADD, ONNX_EMIT(n, ZDPU_OP_NEG, NULL, x), low + span);
}

/* Where the samples lie along a side of @size pixels. The grid runs from -1 to 1. */
static struct zdpu_tensor *position(const struct onnx_node *n, int coordinate, float size)
{
	enum border border = ONNX_CHOOSE(n, "padding_mode", "zeros", "border", "reflection");
	float span = onnx_int(n, "align_corners", 0) ? size - 1 : size;
	const int64_t *grid = n->in[1]->shape.dim;
	struct zdpu_tensor *x = onnx_slice(n, n->in[1], 3, coordinate, 1);

	x = onnx_reshape(n, x, ZDPU_SHAPE(grid[0], 1, grid[1] * grid[2]));
	x = onnx_with_scalar(n, ZDPU_OP_MUL, x, span / 2);
	x = onnx_with_scalar(n, ZDPU_OP_ADD, x, (size - 1) / 2);
	if (border == BORDER_REFLECT && span)
		x = reflect(n, x, (size - 1 - span) / 2, span);
	if (border != BORDER_ZEROES)
		x = ONNX_EMIT(n, ZDPU_OP_CLIP, ZDPU_ATTRS(.beta = size - 1), x);
	return x;
}

/* A pixel outside the image is read at the edge, and counts for nothing. */
static struct tap make_tap(const struct onnx_node *n, struct zdpu_tensor *pixel,
			   struct zdpu_tensor *weight, int64_t size)
{
	struct zdpu_tensor *wanted = onnx_cast(n, pixel, ZDPU_INT64), *inside;
	struct tap tap = { onnx_with_scalar(n, ZDPU_OP_MAX, wanted, 0) };

	tap.index = ONNX_EMIT(n, ZDPU_OP_MIN, NULL, tap.index, onnx_integer(n, size - 1));
	inside = ONNX_EMIT(n, ZDPU_OP_EQUAL, NULL, tap.index, wanted);
	tap.weight = ONNX_EMIT(n, ZDPU_OP_WHERE, NULL, inside, weight, zdpu_emit_scalar(n->b, 0));
	return tap;
}

/* Returns how many taps there are along the side. */
static int make_taps(const struct onnx_node *n, int coordinate, int64_t size, struct tap taps[2])
{
	struct zdpu_tensor *x = position(n, coordinate, (float)size), *first, *share;
	struct zdpu_tensor *one = zdpu_emit_scalar(n->b, 1);

	if (ONNX_CHOOSE(n, "mode", "linear", "bilinear", "nearest") == 2) {
		taps[0] = make_tap(n, ONNX_EMIT(n, ZDPU_OP_ROUND, NULL, x), one, size);
		return 1;
	}
	first = ONNX_EMIT(n, ZDPU_OP_FLOOR, NULL, x);
	share = ONNX_EMIT(n, ZDPU_OP_SUB, NULL, x, first);
	taps[0] = make_tap(n, first, ONNX_EMIT(n, ZDPU_OP_SUB, NULL, one, share), size);
	taps[1] = make_tap(n, ONNX_EMIT(n, ZDPU_OP_ADD, NULL, first, one), share, size);
	return 2;
}

static struct zdpu_tensor *read_pixels(const struct onnx_node *n, const struct tap *row,
				       const struct tap *column)
{
	const int64_t *x = n->in[0]->shape.dim, *grid = n->in[1]->shape.dim;
	const struct zdpu_attrs all = { .shape = ZDPU_SHAPE(x[0], x[1], grid[1] * grid[2]) };
	struct zdpu_tensor *index, *pixels;

	index = ONNX_EMIT(n, ZDPU_OP_MUL, NULL, row->index, onnx_integer(n, x[3]));
	index = ONNX_EMIT(n, ZDPU_OP_ADD, NULL, index, column->index);
	index = ONNX_EMIT(n, ZDPU_OP_EXPAND, &all, index);
	pixels = onnx_reshape(n, n->in[0], ZDPU_SHAPE(x[0], x[1], x[2] * x[3]));
	pixels = ONNX_EMIT(n, ZDPU_OP_GATHER_ELEMENTS, ZDPU_ATTRS(.axis = 2), pixels, index);
	return ONNX_EMIT(n, ZDPU_OP_MUL, NULL, pixels,
			 ONNX_EMIT(n, ZDPU_OP_MUL, NULL, row->weight, column->weight));
}

struct zdpu_tensor *onnx_grid_sample(struct onnx_node *n)
{
	const struct zdpu_shape *x = &n->in[0]->shape, *grid = &n->in[1]->shape;
	struct tap rows[2], columns[2];
	struct zdpu_tensor *sum = NULL;
	int count;

	if (x->rank != 4 || grid->rank != 4 || grid->dim[3] != 2 || !zdpu_shape_elements(x))
		return onnx_unsupported(n, "shapes %s and %s: only images can be sampled",
					zdpu_shape_text(x).text, zdpu_shape_text(grid).text);
	make_taps(n, 0, x->dim[3], columns);
	count = make_taps(n, 1, x->dim[2], rows);
	for (int i = 0; !onnx_failed(n) && i < count * count; i++) {
		struct zdpu_tensor *term = read_pixels(n, &rows[i / count], &columns[i % count]);

		sum = i ? ONNX_EMIT(n, ZDPU_OP_ADD, NULL, sum, term) : term;
	}
	return onnx_reshape(n, sum, ZDPU_SHAPE(x->dim[0], x->dim[1], grid->dim[1], grid->dim[2]));
}
