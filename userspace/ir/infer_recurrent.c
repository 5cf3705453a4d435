// SPDX-License-Identifier: MIT
/* Shape inference for recurrent layers. */
#include <limits.h>
#include <math.h>

#include "ir/infer_rules.h"
#include "ir/recurrent.h"

static int expect_operand(const struct zdpu_inference *node, int input, const char *what,
			  enum zdpu_dtype dtype, struct zdpu_shape shape)
{
	if (input >= node->count)
		return 0;
	if (!zdpu_shape_equal(&node->in[input]->shape, &shape))
		return zdpu_invalid(node, "the shape of the %s is %s, but should be %s", what,
				    SHAPE_OF(node->in[input]), zdpu_shape_text(&shape).text);
	return zdpu_expect_type(node, input, ZDPU_TYPE(dtype));
}

static int expect_limits(const struct zdpu_inference *node)
{
	const struct zdpu_attrs *a = node->attrs;

	if (!(a->value >= 0 && a->cell_limit >= 0) || !isfinite(a->alpha) || !isfinite(a->beta))
		return zdpu_invalid(node, "a limit is negative, or a coefficient is not a number");
	return 0;
}

int zdpu_infer_recurrent(const struct zdpu_inference *node)
{
	const int64_t *x = node->in[ZDPU_RECURRENT_X]->shape.dim;
	int gates = zdpu_gate_count(node->op);
	struct zdpu_shape state;
	int64_t width;

	if (zdpu_expect_rank(node, ZDPU_RECURRENT_X, 3, 3) ||
	    zdpu_expect_rank(node, ZDPU_RECURRENT_WEIGHTS, 2, 2) ||
	    zdpu_expect_range(node, "the axis of time", node->attrs->axis, 0, 1) ||
	    expect_limits(node))
		return -EINVAL;
	width = node->in[ZDPU_RECURRENT_WEIGHTS]->shape.dim[1];
	if (zdpu_expect_range(node, "the number of units", width, 1, INT_MAX))
		return -EINVAL;
	if (x[2] != gates * width)
		return zdpu_invalid(node,
				    "an input of shape %s does not fit %d x %" PRId64 " units",
				    SHAPE_OF(node->in[0]), gates, width);
	state = ZDPU_SHAPE(x[!node->attrs->axis], width);
	if (expect_operand(node, ZDPU_RECURRENT_WEIGHTS, "weights", ZDPU_FLOAT32,
			   ZDPU_SHAPE(x[2], width)) ||
	    expect_operand(node, ZDPU_RECURRENT_LENGTHS, "lengths", ZDPU_INT32,
			   ZDPU_SHAPE(state.dim[0])) ||
	    expect_operand(node, ZDPU_RECURRENT_STATE, "first state", ZDPU_FLOAT32, state))
		return -EINVAL;

	node->out[0].shape.dim[2] = width;
	for (int i = 1; i < zdpu_op_info(node->op)->outputs; i++)
		node->out[i] = (struct zdpu_type){ ZDPU_FLOAT32, state };
	if (node->op == ZDPU_OP_GRU)
		return expect_operand(node, ZDPU_GRU_BIAS, "bias", ZDPU_FLOAT32, ZDPU_SHAPE(width));
	return expect_operand(node, ZDPU_LSTM_CELL, "first cell state", ZDPU_FLOAT32, state) ?:
		       expect_operand(node, ZDPU_LSTM_PEEPHOLES, "peepholes", ZDPU_FLOAT32,
				      ZDPU_SHAPE(3 * width));
}
