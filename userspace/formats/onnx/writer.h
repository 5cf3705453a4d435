/* SPDX-License-Identifier: MIT */
/*
 * What the two halves of the QDQ writer share. ONNX wants channels first where the IR has them
 * last, so a TRANSPOSE only changes how a tensor views a value of the file. A real Transpose is
 * written when a node needs an order that the value does not have.
 */
#ifndef ZDPU_FORMATS_ONNX_WRITER_H
#define ZDPU_FORMATS_ONNX_WRITER_H

#include "cpu/fake_quant.h"
#include "formats/onnx/out.h"

/* Axis i in the file is axis of[i] of a tensor. */
struct zdpu_order {
	int of[ZDPU_MAX_RANK];
};

#define ZDPU_PLAIN_ORDER ((struct zdpu_order){ { 0, 1, 2, 3, 4, 5, 6, 7 } })

struct zdpu_qdq_view {
	struct zdpu_qdq_value *value;
	struct zdpu_order order;
};

struct zdpu_qdq_writer {
	struct zdpu_onnx_out out;
	const struct zdpu_graph *graph;
	const struct zdpu_node *node;		   /* being written */
	const char **names;			   /* by node */
	struct zdpu_names taken;		   /* by those */
	struct zdpu_qdq_view *views;		   /* by tensor */
	ZDPU_VEC(struct zdpu_qdq_value *) weights; /* the fake-quantized constants written so far */
};

/* The order in which @tensor can be had without a Transpose. */
struct zdpu_order zdpu_qdq_order(const struct zdpu_qdq_writer *w, const struct zdpu_tensor *tensor);
/* Its name in the file, in @order. */
char *zdpu_qdq_read(struct zdpu_qdq_writer *w, const struct zdpu_tensor *tensor,
		    struct zdpu_order order);
/* A constant, or its FAKE_QUANT, taken to have @shape, put in @order and then given @final's shape.
 */
char *zdpu_qdq_read_constant(struct zdpu_qdq_writer *w, const struct zdpu_tensor *tensor,
			     const struct zdpu_shape *shape, struct zdpu_order order,
			     const struct zdpu_shape *final);
/* What the names of @tensor and of the values that help to make it begin with. */
const char *zdpu_qdq_stem(struct zdpu_qdq_writer *w, const struct zdpu_tensor *tensor);
/* The name under which a node is to write @tensor in @order. */
char *zdpu_qdq_define(struct zdpu_qdq_writer *w, const struct zdpu_tensor *tensor,
		      struct zdpu_order order);

/* The constant that @tensor is or is the FAKE_QUANT of, or NULL. */
const struct zdpu_tensor *zdpu_qdq_constant(const struct zdpu_tensor *tensor);
struct zdpu_shape zdpu_shape_in_order(const struct zdpu_shape *shape, struct zdpu_order order);
/* Whether @order moves only axes of length 1. */
bool zdpu_order_moves_nothing(const struct zdpu_shape *shape, struct zdpu_order order);
/* Where @axis of a tensor is in the file. */
int zdpu_axis_in_order(struct zdpu_order order, int axis);

/* Fails the file, because of w->node. */
void zdpu_qdq_refuse(struct zdpu_qdq_writer *w, const char *why);
/* Writes w->node, a recurrent layer, as an operator of @type. */
void zdpu_qdq_write_recurrent(struct zdpu_qdq_writer *w, const char *type);

/* Writes w->node, which is neither a FAKE_QUANT nor a TRANSPOSE. */
void zdpu_qdq_write_node(struct zdpu_qdq_writer *w);

#endif
