// SPDX-License-Identifier: MIT
/* ONNX's operators that take or give indices. */
#include <math.h>

#include "formats/onnx/reader.h"

static struct zdpu_tensor *gather(struct onnx_node *n)
{
	int axis = onnx_axis(n, onnx_int(n, "axis", 0), n->in[0]->shape.rank);

	return onnx_emit(n, n->op->op, ZDPU_ATTRS(.axis = axis), 2, n->in);
}

static struct zdpu_tensor *gather_nd(struct onnx_node *n)
{
	int batch = onnx_axis(n, onnx_int(n, "batch_dims", 0), n->in[0]->shape.rank);

	return onnx_emit(n, ZDPU_OP_GATHER_ND, ZDPU_ATTRS(.axis = batch), 2, n->in);
}

static struct zdpu_tensor *scatter_nd(struct onnx_node *n)
{
	ONNX_CHOOSE(n, "reduction", "none");
	return onnx_emit(n, ZDPU_OP_SCATTER_ND, NULL, 3, n->in);
}

/* 0, 1, ... @count - 1 along @axis, to be broadcast against a tensor of @rank. */
static struct zdpu_tensor *iota_along(const struct onnx_node *n, int64_t count, int axis, int rank)
{
	struct zdpu_shape shape = { .rank = rank };

	for (int i = 0; i < rank; i++)
		shape.dim[i] = i == axis ? count : 1;
	return onnx_reshape(n, onnx_iota(n, count), shape);
}

/* Inserts an axis of size 1 before @axis. The caller has checked the new rank. */
static struct zdpu_tensor *with_axis(const struct onnx_node *n, struct zdpu_tensor *x, int axis)
{
	struct zdpu_shape shape = { 0 };

	if (!x || onnx_failed(n))
		return NULL;
	for (int old = 0; shape.rank <= x->shape.rank; shape.rank++)
		shape.dim[shape.rank] = shape.rank == axis ? 1 : x->shape.dim[old++];
	return onnx_reshape(n, x, shape);
}

/* Completes each index to a tuple of coordinates, which makes it a ScatterND. */
static struct zdpu_tensor *scatter_elements(struct onnx_node *n)
{
	struct zdpu_tensor *indices = onnx_cast(n, n->in[1], ZDPU_INT64), *columns[ZDPU_MAX_RANK];
	int rank = n->in[1]->shape.rank, last = onnx_axis(n, -1, rank + 1);
	int axis = onnx_axis(n, onnx_int(n, "axis", 0), rank);
	const struct zdpu_attrs all = { .shape = n->in[1]->shape };

	ONNX_CHOOSE(n, "reduction", "none");
	for (int i = 0; i < rank; i++) {
		columns[i] = i == axis ? indices :
					 ONNX_EMIT(n, ZDPU_OP_EXPAND, &all,
						   iota_along(n, all.shape.dim[i], i, rank));
		columns[i] = with_axis(n, columns[i], last);
	}
	indices = onnx_emit(n, ZDPU_OP_CONCAT, ZDPU_ATTRS(.axis = last), rank, columns);
	return ONNX_EMIT(n, ZDPU_OP_SCATTER_ND, NULL, n->in[0], indices, n->in[2]);
}

static struct zdpu_tensor *one_hot(struct onnx_node *n)
{
	int rank = n->in[0]->shape.rank + 1, axis = onnx_axis(n, onnx_int(n, "axis", -1), rank);
	int64_t depth = onnx_int_operand(n, 1, "depth", 0);
	struct zdpu_tensor *x = with_axis(n, onnx_cast(n, n->in[0], ZDPU_INT64), axis);
	struct zdpu_tensor *values = onnx_reshape(n, n->in[2], ZDPU_SHAPE(2));
	struct zdpu_tensor *places, *hot, *off;

	if (onnx_failed(n))
		return NULL;
	places = iota_along(n, depth, axis, rank);
	hot = ONNX_EMIT(n, ZDPU_OP_EQUAL, NULL, x, places);
	/* An index may count from the back. */
	places = ONNX_EMIT(n, ZDPU_OP_SUB, NULL, places, onnx_integer(n, depth));
	hot = ONNX_EMIT(n, ZDPU_OP_OR, NULL, hot, ONNX_EMIT(n, ZDPU_OP_EQUAL, NULL, x, places));
	off = onnx_slice(n, values, 0, 0, 1);
	return ONNX_EMIT(n, ZDPU_OP_WHERE, NULL, hot, onnx_slice(n, values, 0, 1, 1), off);
}

/* For the last two axes of the first input, which diagonal each element is on. */
static struct zdpu_tensor *diagonals(const struct onnx_node *n)
{
	const struct zdpu_shape *shape = &n->in[0]->shape;
	int rows = onnx_axis(n, -2, shape->rank);
	struct zdpu_tensor *column = iota_along(n, shape->dim[rows + 1], 1, 2);

	return ONNX_EMIT(n, ZDPU_OP_SUB, NULL, column, iota_along(n, shape->dim[rows], 0, 2));
}

static struct zdpu_tensor *triangle(struct onnx_node *n)
{
	struct zdpu_tensor *k = n->in[1] ?: onnx_integer(n, 0);
	struct zdpu_tensor *diagonal = diagonals(n), *kept;

	kept = onnx_int(n, "upper", 1) ? ONNX_EMIT(n, ZDPU_OP_LESS_EQUAL, NULL, k, diagonal) :
					 ONNX_EMIT(n, ZDPU_OP_LESS_EQUAL, NULL, diagonal, k);
	return ONNX_EMIT(n, ZDPU_OP_WHERE, NULL, kept, n->in[0],
			 zdpu_emit_constant(n->b, n->in[0]->dtype, ONNX_SCALAR, NULL));
}

static struct zdpu_tensor *eye_like(struct onnx_node *n)
{
	int64_t type = onnx_int(n, "dtype", zdpu_onnx_type_of(n->in[0]->dtype));
	struct zdpu_tensor *k = onnx_integer(n, onnx_int(n, "k", 0));
	enum zdpu_dtype dtype;

	if (onnx_dtype(type, &dtype, n->b->err))
		return NULL;
	return onnx_cast(n, ONNX_EMIT(n, ZDPU_OP_EQUAL, NULL, diagonals(n), k),
			 onnx_working_dtype(dtype));
}

/* Only of a constant, where it is how old exporters wrote arange(). */
static struct zdpu_tensor *non_zero(struct onnx_node *n)
{
	const struct zdpu_shape *shape = &n->in[0]->shape;
	struct onnx_floats x = onnx_floats(n, 0, "the tensor");
	struct zdpu_tensor *result;
	int64_t count = 0, *next;

	for (size_t i = 0; i < x.count; i++)
		count += x.items[i] != 0;
	result = onnx_int_constant(n, ZDPU_SHAPE(shape->rank, count), NULL);
	if (!result)
		return NULL;
	next = result->data->data;
	for (int axis = 0; axis < shape->rank; axis++) {
		int64_t stride = zdpu_shape_product(shape, axis + 1, shape->rank);

		for (int64_t i = 0; i < x.count; i++)
			if (x.items[i] != 0)
				*next++ = i / stride % shape->dim[axis];
	}
	return result;
}

/* Not folded here, where only a first result could be given back. */
static struct zdpu_tensor *top_k(struct onnx_node *n)
{
	struct zdpu_attrs attrs = {
		.axis = onnx_axis(n, onnx_int(n, "axis", -1), n->in[0]->shape.rank),
		.count = onnx_int_operand(n, 1, "k", -1),
		.smallest = !onnx_int(n, "largest", 1),
	};
	struct zdpu_tensor *values =
		onnx_failed(n) ? NULL : ZDPU_EMIT(n->b, ZDPU_OP_TOP_K, &attrs, n->in[0]);

	if (values)
		n->out[1] = values->producer->outputs[1];
	return values;
}

/* The list has a fixed length, so the model gains an output that says how much of it is real. */
static struct zdpu_tensor *suppress(struct onnx_node *n)
{
	struct zdpu_attrs attrs = {
		.count = zdpu_clamp(onnx_int_operand(n, 2, "max_output_boxes_per_class", 0), 0,
				    n->in[0]->shape.dim[1]),
		.alpha = onnx_float_operand(n, 3, "iou_threshold", 0),
		.beta = onnx_float_operand(n, 4, "score_threshold", -INFINITY),
		.centered = onnx_int(n, "center_point_box", 0),
	};
	struct zdpu_tensor *selected =
		onnx_failed(n) ? NULL :
				 zdpu_emit(n->b, ZDPU_OP_NON_MAX_SUPPRESSION, &attrs, 2, n->in);
	struct zdpu_error *err = n->b->err;
	struct zdpu_port count;

	if (!selected)
		return NULL;
	count.tensor = selected->producer->outputs[1];
	count.name = zdpu_arena_printf(&n->reader->arena, err, "%s_count", n->proto->output[0]);
	if (!count.name || zdpu_vec_push(&n->reader->extra_outputs, count, err) ||
	    zdpu_graph_note(n->b->graph, err, "fixed-rows",
			    "NonMaxSuppression '%s' always gives %" PRId64
			    " rows; the added output '%s' says how many of them are real.",
			    n->b->name, selected->shape.dim[0], count.name))
		return NULL;
	return selected;
}

const struct onnx_op onnx_index_ops[] = {
	{ "Gather", 2, gather, ZDPU_OP_GATHER, ONNX_SELECTS },
	{ "GatherElements", 2, gather, ZDPU_OP_GATHER_ELEMENTS, ONNX_SELECTS },
	{ "GatherND", 2, gather_nd, .flags = ONNX_SELECTS },
	{ "ScatterND", 3, scatter_nd },
	{ "ScatterElements", 3, scatter_elements },
	{ "Scatter", 3, scatter_elements },
	{ "OneHot", 3, one_hot },
	{ "Trilu", 1, triangle },
	{ "EyeLike", 1, eye_like },
	{ "NonZero", 1, non_zero },
	{ "TopK", 1, top_k },
	{ "NonMaxSuppression", 2, suppress },
	{ NULL },
};
