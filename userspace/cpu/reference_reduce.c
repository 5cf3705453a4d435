// SPDX-License-Identifier: MIT
/* The reference for operators that gather sums over axes. */
#include "cpu/reference.h"

/* The shape of the first input with 1 for each of the node's axes, and what those held. */
static int64_t collapse_axes(const struct zdpu_node *node, struct zdpu_shape *kept)
{
	int64_t count = 1;

	*kept = node->inputs[0]->shape;
	for (int axis = 0; axis < kept->rank; axis++) {
		if (node->attrs.axes >> axis & 1) {
			count *= kept->dim[axis];
			kept->dim[axis] = 1;
		}
	}
	return count;
}

/* The place of @at in the first input. Each call steps it on over the node's axes, cyclically. */
static int64_t next_reduced(const struct zdpu_node *node, int64_t *at)
{
	const struct zdpu_shape *shape = &node->inputs[0]->shape;
	int64_t offset = zdpu_index_offset(shape, at, shape->rank);

	zdpu_index_next(shape, node->attrs.axes, at);
	return offset;
}

static double reduce_reals(const struct zdpu_call *call, int64_t *at, int64_t count)
{
	enum zdpu_op op = call->node->op;
	double result = op == ZDPU_OP_REDUCE_PROD;

	if (op == ZDPU_OP_REDUCE_MAX || op == ZDPU_OP_REDUCE_MIN)
		result = op == ZDPU_OP_REDUCE_MAX ? -INFINITY : INFINITY;
	while (count--) {
		double value = zdpu_input_real(call, 0, next_reduced(call->node, at));

		if (op == ZDPU_OP_REDUCE_MAX)
			result = value > result ? value : result;
		else if (op == ZDPU_OP_REDUCE_MIN)
			result = value < result ? value : result;
		else
			result = op == ZDPU_OP_REDUCE_PROD ? result * value : result + value;
	}
	return result;
}

static int64_t reduce_integers(const struct zdpu_call *call, int64_t *at, int64_t count)
{
	enum zdpu_dtype dtype = call->node->inputs[0]->dtype;
	enum zdpu_op op = call->node->op;
	int64_t result = op == ZDPU_OP_REDUCE_PROD;

	if (op == ZDPU_OP_REDUCE_MAX)
		result = dtype == ZDPU_BOOL ? 0 : zdpu_dtype_min(dtype);
	if (op == ZDPU_OP_REDUCE_MIN)
		result = dtype == ZDPU_UINT64 ? -1 : zdpu_dtype_max(dtype);
	for (int64_t i = 0; i < count; i++) {
		int64_t value = zdpu_input_integer(call, 0, next_reduced(call->node, at));

		if (op == ZDPU_OP_REDUCE_MAX)
			result = zdpu_integer_less(dtype, result, value) ? value : result;
		else if (op == ZDPU_OP_REDUCE_MIN)
			result = zdpu_integer_less(dtype, value, result) ? value : result;
		else if (op == ZDPU_OP_REDUCE_PROD)
			result = (uint64_t)result * value;
		else
			result = (uint64_t)result + value;
	}
	return op == ZDPU_OP_REDUCE_MEAN && count ? result / count : result;
}

void zdpu_reference_reduction(const struct zdpu_call *call)
{
	struct zdpu_shape kept;
	int64_t count = collapse_axes(call->node, &kept);

	zdpu_for_each_index(at, i, &kept) {
		if (zdpu_is_integral(call->node->inputs[0]))
			zdpu_output_integer(call, i, reduce_integers(call, at, count));
		else if (call->node->op == ZDPU_OP_REDUCE_MEAN)
			zdpu_output_average(call, i, reduce_reals(call, at, count), count);
		else
			zdpu_output_real(call, i, reduce_reals(call, at, count));
	}
}

void zdpu_reference_normalize(const struct zdpu_call *call)
{
	const struct zdpu_node *node = call->node;
	struct zdpu_shape kept;
	int64_t count = collapse_axes(node, &kept);

	zdpu_for_each_index(at, group, &kept) {
		double mean = reduce_reals(call, at, count) / count, squares = 0, scale;

		for (int64_t i = 0; i < count; i++) {
			double centred = zdpu_input_real(call, 0, next_reduced(node, at)) - mean;

			squares += centred * centred;
		}
		scale = 1 / sqrt(squares / count + node->attrs.alpha);
		for (int64_t i = 0; i < count; i++) {
			int64_t offset = next_reduced(node, at);

			zdpu_output_real(call, offset,
					 (zdpu_input_real(call, 0, offset) - mean) * scale);
		}
	}
}

/* The elements along one axis. */
struct axis_line {
	const struct zdpu_call *call;
	int64_t first, step, length;
};

static double line_value(const struct axis_line *line, int64_t i)
{
	return zdpu_input_real(line->call, 0, line->first + i * line->step);
}

static void line_store(const struct axis_line *line, int64_t i, double value)
{
	zdpu_output_real(line->call, line->first + i * line->step, value);
}

static double line_largest(const struct axis_line *line)
{
	double largest = -INFINITY;

	for (int64_t i = 0; i < line->length; i++)
		largest = fmax(largest, line_value(line, i));
	return largest;
}

static void softmax(const struct axis_line *line)
{
	bool logarithm = line->call->node->op == ZDPU_OP_LOG_SOFTMAX;
	double largest = line_largest(line), sum = 0;

	for (int64_t i = 0; i < line->length; i++)
		sum += exp(line_value(line, i) - largest);
	for (int64_t i = 0; i < line->length; i++) {
		double x = line_value(line, i) - largest;

		line_store(line, i, logarithm ? x - log(sum) : exp(x) / sum);
	}
}

static void cumulative_sum(const struct axis_line *line)
{
	uint64_t integer = 0;
	double real = 0;

	for (int64_t i = 0; i < line->length; i++) {
		int64_t offset = line->first + i * line->step;

		if (zdpu_is_integral(line->call->node->inputs[0])) {
			integer += zdpu_input_integer(line->call, 0, offset);
			zdpu_output_integer(line->call, offset, (int64_t)integer);
		} else {
			real += line_value(line, i);
			line_store(line, i, real);
		}
	}
}

static void local_response(const struct axis_line *line)
{
	const struct zdpu_attrs *a = &line->call->node->attrs;

	for (int64_t i = 0; i < line->length; i++) {
		int64_t last = zdpu_min(i + a->count / 2, line->length - 1);
		double squares = 0;

		for (int64_t j = zdpu_max(i - (a->count - 1) / 2, 0); j <= last; j++)
			squares += line_value(line, j) * line_value(line, j);
		line_store(line, i,
			   line_value(line, i) /
				   pow(a->value + a->alpha * squares / a->count, a->beta));
	}
}

void zdpu_reference_along_axis(const struct zdpu_call *call)
{
	const struct zdpu_node *node = call->node;
	struct zdpu_lines lines = zdpu_lines_along(&node->inputs[0]->shape, node->attrs.axis);

	for (int64_t i = 0; i < lines.outer * lines.inner; i++) {
		struct axis_line line = { call, zdpu_line_offset(&lines, i, 0), lines.inner,
					  lines.length };

		if (node->op == ZDPU_OP_CUMSUM)
			cumulative_sum(&line);
		else if (node->op == ZDPU_OP_LRN)
			local_response(&line);
		else
			softmax(&line);
	}
}
