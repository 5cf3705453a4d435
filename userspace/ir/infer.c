// SPDX-License-Identifier: MIT
/* The checks that every operator gets, and the dispatch to its own rule. */
#include "ir/custom.h"
#include "ir/infer_rules.h"

static const struct {
	unsigned int types;
	zdpu_infer_fn *infer;
} rules[] = {
#define ZDPU_OP(NAME, name, least, most, results, class, data, keys, shape) \
	{ ZDPU_TYPES_##data, zdpu_infer_##shape },
#include "ir/ops.def"
};

unsigned int zdpu_op_types(enum zdpu_op op)
{
	return rules[op].types;
}

int64_t zdpu_dtype_min(enum zdpu_dtype dtype)
{
	bool is_unsigned = dtype == ZDPU_UINT8 || dtype == ZDPU_UINT16 || dtype == ZDPU_UINT32 ||
			   dtype == ZDPU_UINT64;

	return is_unsigned ? 0 : -1 - (INT64_MAX >> (64 - 8 * zdpu_dtype_size(dtype)));
}

int64_t zdpu_dtype_max(enum zdpu_dtype dtype)
{
	int64_t signed_max = INT64_MAX >> (64 - 8 * zdpu_dtype_size(dtype));

	return zdpu_dtype_min(dtype) || dtype == ZDPU_UINT64 ? signed_max : 2 * signed_max + 1;
}

bool zdpu_broadcast(struct zdpu_shape *shape, const struct zdpu_shape *other)
{
	struct zdpu_shape result = { .rank = (int)zdpu_max(shape->rank, other->rank) };

	for (int back = 1; back <= result.rank; back++) {
		int64_t a = back <= shape->rank ? shape->dim[shape->rank - back] : 1;
		int64_t b = back <= other->rank ? other->dim[other->rank - back] : 1;

		if (a != b && a != 1 && b != 1)
			return false;
		result.dim[result.rank - back] = a == 1 ? b : a;
	}
	*shape = result;
	return true;
}

int zdpu_expect_type(const struct zdpu_inference *node, int input, unsigned int types)
{
	enum zdpu_dtype dtype = node->in[input]->dtype;

	if (!zdpu_dtype_is(dtype, types))
		return zdpu_invalid(node, "input %d cannot be of type %s", input,
				    zdpu_dtype_name(dtype));
	return 0;
}

int zdpu_expect_same_types(const struct zdpu_inference *node, int first)
{
	for (int i = first + 1; i < node->count; i++)
		if (node->in[i]->dtype != node->in[first]->dtype)
			return zdpu_invalid(node, "input %d is %s, but input %d is %s", i,
					    zdpu_dtype_name(node->in[i]->dtype), first,
					    zdpu_dtype_name(node->in[first]->dtype));
	return 0;
}

int zdpu_expect_rank(const struct zdpu_inference *node, int input, int low, int high)
{
	int rank = node->in[input]->shape.rank;

	if (rank < low || rank > high)
		return zdpu_invalid(node, "input %d has shape %s, but needs %s%d dimension%s",
				    input, SHAPE_OF(node->in[input]),
				    low == high ? "" : "at least ", low, low == 1 ? "" : "s");
	return 0;
}

int zdpu_expect_axis(const struct zdpu_inference *node)
{
	if (node->attrs->axis < 0 || node->attrs->axis >= node->in[0]->shape.rank)
		return zdpu_invalid(node, "an input of shape %s has no axis %d",
				    SHAPE_OF(node->in[0]), node->attrs->axis);
	return 0;
}

int zdpu_expect_range(const struct zdpu_inference *node, const char *what, int64_t value,
		      int64_t low, int64_t high)
{
	if (value < low || value > high)
		return zdpu_invalid(node, "%s is %" PRId64 ", outside %" PRId64 " to %" PRId64,
				    what, value, low, high);
	return 0;
}

int zdpu_expect_factor(const struct zdpu_inference *node)
{
	if (zdpu_expect_range(node, "the factor", node->attrs->factor, INT16_MIN, INT16_MAX))
		return -EINVAL;
	return zdpu_expect_range(node, "the shift", node->attrs->shift, -ZDPU_MAX_POSITION,
				 ZDPU_MAX_POSITION);
}

/* All are checked, even those that the operator ignores, as printing looks up their names. */
static int check_enums(const struct zdpu_inference *node)
{
	const struct zdpu_attrs *a = node->attrs;

	if (zdpu_expect_range(node, "the activation", a->act, 0, ZDPU_ACT_LEAKY) ||
	    zdpu_expect_range(node, "the pad mode", a->pad_mode, 0, ZDPU_PAD_WRAP) ||
	    zdpu_expect_range(node, "the filter", a->filter, 0, ZDPU_FILTER_CUBIC) ||
	    zdpu_expect_range(node, "the coordinate mode", a->coordinates, 0,
			      ZDPU_COORD_ALIGN_CORNERS) ||
	    zdpu_expect_range(node, "the gate", a->gate, 0, ZDPU_CELL_RELU) ||
	    zdpu_expect_range(node, "the candidate", a->candidate, 0, ZDPU_CELL_RELU) ||
	    zdpu_expect_range(node, "the type", a->dtype, 0, ZDPU_FLOAT64) ||
	    zdpu_expect_range(node, "the rounding", a->rounding, 0, ZDPU_ROUND_CEIL) ||
	    zdpu_expect_range(node, "the rank", a->shape.rank, 0, ZDPU_MAX_RANK))
		return -EINVAL;
	return 0;
}

int zdpu_infer_custom(const struct zdpu_inference *node)
{
	int keys = zdpu_custom_key_count(node->attrs);

	if (!node->attrs->text)
		return zdpu_invalid(node, "the operator has no type");
	if (zdpu_expect_range(node, "the number of attributes", keys, 0,
			      zdpu_min(node->count, ZDPU_MAX_CUSTOM_ATTRIBUTES)))
		return -EINVAL;
	for (int i = node->count - keys; i < node->count; i++)
		if (!node->in[i]->data)
			return zdpu_invalid(node, "an attribute is not a constant");
	return 0;
}

static int infer(const struct zdpu_inference *node)
{
	const struct zdpu_op_info *info = zdpu_op_info(node->op);
	int ret;

	if (zdpu_expect_range(node, "the number of inputs", node->count, info->min_inputs,
			      info->max_inputs) ||
	    check_enums(node))
		return -EINVAL;
	if (info->outputs) {
		if (zdpu_expect_type(node, 0, rules[node->op].types))
			return -EINVAL;
		node->out[0] = (struct zdpu_type){ node->in[0]->dtype, node->in[0]->shape };
	}
	ret = rules[node->op].infer(node);
	for (int i = 0; !ret && i < info->outputs; i++) {
		struct zdpu_shape *shape = &node->out[i].shape;

		ret = zdpu_shape_check(shape, node->out[i].dtype, node->err);
		for (int axis = shape->rank; axis < ZDPU_MAX_RANK; axis++)
			shape->dim[axis] = 0;
	}
	return ret;
}

int zdpu_infer(enum zdpu_op op, const struct zdpu_attrs *attrs, int input_count,
	       struct zdpu_tensor *const *inputs, struct zdpu_type results[ZDPU_MAX_INFERRED],
	       struct zdpu_error *err)
{
	const struct zdpu_inference node = { op, attrs, input_count, inputs, results, err };

	if ((unsigned int)op >= ZDPU_OP_COUNT)
		return zdpu_fail(err, -EINVAL, "there is no operator %u", op);
	return infer(&node) ? zdpu_wrap(err, "%s", zdpu_op_info(op)->name) : 0;
}
