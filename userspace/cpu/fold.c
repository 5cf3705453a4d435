// SPDX-License-Identifier: MIT
#include "cpu/fold.h"

#include <inttypes.h>
#include <string.h>

#include "cpu/cpu.h"
#include "cpu/element.h"

/* Above this size, a result is stored only if it is no more than its inputs in a wider type. */
#define LARGE_RESULT (16 << 20)
#define WIDEST_TYPE 8
#define FEW_ELEMENTS 1024

/* A tiny file could otherwise ask for all the memory, or for hours. Work counts as bytes too. */
#define BUDGET_BYTES (INT64_C(512) << 20)
#define BUDGET_PER_GIVEN_BYTE 64
#define STEPS_PER_BYTE 2

static bool can_fold(const struct zdpu_node *node)
{
	uint64_t input_bytes = 0;

	if (node->op == ZDPU_OP_FAKE_QUANT || node->op == ZDPU_OP_CUSTOM ||
	    node->op == ZDPU_OP_ROI_ALIGN) /* whose work cannot be told from its shapes */
		return false;
	for (int i = 0; i < node->input_count; i++) {
		if (!node->inputs[i]->data)
			return false;
		input_bytes += node->inputs[i]->data->size;
	}
	return zdpu_tensor_bytes(node->outputs[0]) <= LARGE_RESULT + WIDEST_TYPE * input_bytes;
}

static bool keeps_bytes(const struct zdpu_node *node)
{
	return node->op == ZDPU_OP_RESHAPE &&
	       node->inputs[0]->position == node->outputs[0]->position;
}

/* Takes the cost of @node from the graph's budget, before anything is allocated. */
static int pay_for(struct zdpu_graph *graph, const struct zdpu_node *node, struct zdpu_error *err)
{
	const int *kernel = node->attrs.window.kernel;
	int64_t budget = BUDGET_BYTES + BUDGET_PER_GIVEN_BYTE * graph->given_bytes;
	double steps = (double)zdpu_node_macs(node), bytes = 0, cost;

	if (node->op == ZDPU_OP_MAX_POOL || node->op == ZDPU_OP_AVG_POOL ||
	    node->op == ZDPU_OP_MAX_POOL_INDEX)
		steps = (double)zdpu_tensor_elements(node->outputs[0]) * kernel[0] * kernel[1];
	for (int i = 0; i < node->output_count; i++)
		bytes += (double)zdpu_tensor_bytes(node->outputs[i]);
	cost = keeps_bytes(node) ? 0 : bytes + steps / STEPS_PER_BYTE;
	if (cost > (double)(budget - graph->folded_bytes))
		return zdpu_fail(err, -E2BIG,
				 "computing the model's constants is over the limit of %" PRId64
				 " MiB, or of as much work; store their values in the file",
				 budget >> 20);
	graph->folded_bytes += (int64_t)cost;
	graph->given_bytes -= (int64_t)bytes; /* which the new constants will add */
	return 0;
}

/* For large constants such as weights, where a tuned kernel repays the time to plan it. */
static int run_kernel(const struct zdpu_node *node, const void *const *inputs, void *const *outputs,
		      struct zdpu_error *err)
{
	struct zdpu_kernel *kernel = zdpu_kernel_new(node, zdpu_simd_best(), err);
	void *scratch = kernel ? zdpu_calloc(zdpu_kernel_scratch(kernel, 1), 1, err) : NULL;
	int ret =
		scratch ? zdpu_kernel_run(kernel, inputs, outputs, scratch, NULL, err) : err->code;

	free(scratch);
	zdpu_kernel_del(kernel);
	return ret;
}

static int compute(const struct zdpu_node *node, struct zdpu_tensor *const *constants,
		   struct zdpu_error *err)
{
	const void **inputs = zdpu_calloc(node->input_count, sizeof(*inputs), err);
	void *outputs[ZDPU_MAX_INFERRED];
	int ret;

	if (!inputs)
		return err->code;
	for (int i = 0; i < node->input_count; i++)
		inputs[i] = node->inputs[i]->data->data;
	for (int i = 0; i < node->output_count; i++)
		outputs[i] = constants[i]->data->data;
	if (zdpu_tensor_elements(constants[0]) > FEW_ELEMENTS)
		ret = run_kernel(node, inputs, outputs, err);
	else
		ret = zdpu_reference_run(node, inputs, outputs, err);
	free(inputs);
	return ret;
}

struct zdpu_tensor *zdpu_fold(struct zdpu_builder *b, struct zdpu_tensor *result)
{
	struct zdpu_node *node = result ? result->producer : NULL;
	struct zdpu_tensor *constants[ZDPU_MAX_INFERRED] = { NULL };

	if (!node || !can_fold(node))
		return result;
	if (pay_for(b->graph, node, b->err))
		return NULL;
	for (int i = 0; i < node->output_count; i++) {
		const struct zdpu_tensor *old = node->outputs[i];

		constants[i] =
			zdpu_constant_new(b->graph, "", old->dtype, &old->shape,
					  keeps_bytes(node) ? node->inputs[0]->data : NULL, b->err);
		if (!constants[i])
			return NULL;
		constants[i]->name = *old->name ? old->name : node->inputs[0]->name;
		constants[i]->position = old->position;
	}
	if (!keeps_bytes(node) && compute(node, constants, b->err))
		return NULL;
	for (int i = 0; i < node->output_count; i++) {
		zdpu_replace_uses(b->graph, node->outputs[i], constants[i]);
		if (result == node->outputs[i])
			result = constants[i];
	}
	if (b->before == node)
		b->before = node->next;
	zdpu_node_remove(b->graph, node);
	return result;
}

struct zdpu_tensor *zdpu_weights_of(struct zdpu_tensor *x)
{
	const struct zdpu_node *node = x->producer;

	if (node && node->op == ZDPU_OP_FAKE_QUANT && node->inputs[1]->data &&
	    node->inputs[2]->data)
		x = node->inputs[0];
	return x->data ? x : NULL;
}

bool zdpu_same_value(const struct zdpu_tensor *a, const struct zdpu_tensor *b)
{
	return a == b || (a->data && b->data && a->dtype == b->dtype &&
			  a->position == b->position && zdpu_shape_equal(&a->shape, &b->shape) &&
			  !memcmp(a->data->data, b->data->data, a->data->size));
}

bool zdpu_is_per_axis(const struct zdpu_node *node)
{
	return zdpu_tensor_elements(node->inputs[1]) != 1 ||
	       zdpu_tensor_elements(node->inputs[2]) != 1;
}

/* The FAKE_QUANT that makes @x, if @x is quantized weights. */
static const struct zdpu_node *quantizer_of(struct zdpu_tensor *x)
{
	return x && zdpu_weights_of(x) ? x->producer : NULL;
}

/* A copy of @old, under the same name and sources, for rearranged operands. */
static struct zdpu_tensor *quantize_again(const struct zdpu_builder *b, const struct zdpu_node *old,
					  int axis, struct zdpu_tensor *weights,
					  struct zdpu_tensor *scale, struct zdpu_tensor *zero_point)
{
	struct zdpu_builder as_old = *b;
	struct zdpu_attrs attrs = old->attrs;
	struct zdpu_tensor *result;

	as_old.name = old->name;
	as_old.source_count = old->source_count;
	as_old.sources = old->sources;
	attrs.axis = zdpu_is_per_axis(old) ? axis : 0;
	result = ZDPU_EMIT(&as_old, ZDPU_OP_FAKE_QUANT, &attrs, weights, scale, zero_point);
	if (result)
		result->name = old->outputs[0]->name;
	return result;
}

/* The axis of @to that a reshape makes of @axis of @from, or -1 if it is split or merged. */
static int axis_after_reshape(const struct zdpu_shape *from, int axis, const struct zdpu_shape *to)
{
	for (int i = 0; i < to->rank; i++)
		if (to->dim[i] == from->dim[axis] &&
		    zdpu_shape_product(to, 0, i) == zdpu_shape_product(from, 0, axis))
			return i;
	return -1;
}

struct zdpu_tensor *zdpu_fold_reshape(struct zdpu_builder *b, struct zdpu_tensor *x,
				      struct zdpu_shape shape)
{
	const struct zdpu_node *old = quantizer_of(x);
	struct zdpu_tensor *weights;
	int axis = 0;

	if (!x || zdpu_shape_equal(&x->shape, &shape))
		return x;
	if (zdpu_shape_check(&shape, x->dtype, b->err))
		return NULL;
	if (old && zdpu_is_per_axis(old))
		axis = axis_after_reshape(&x->shape, old->attrs.axis, &shape);
	if (!old || axis < 0)
		return zdpu_fold(b, zdpu_emit_reshape(b, x, shape));
	weights = zdpu_fold(b, zdpu_emit_reshape(b, old->inputs[0], shape));
	return quantize_again(b, old, axis, weights, old->inputs[1], old->inputs[2]);
}

struct zdpu_tensor *zdpu_fold_transpose(struct zdpu_builder *b, struct zdpu_tensor *x,
					const int *perm)
{
	const struct zdpu_node *old = quantizer_of(x);
	struct zdpu_tensor *from = old ? old->inputs[0] : x;
	struct zdpu_tensor *moved = zdpu_emit_transpose(b, from, perm);
	int axis = 0;

	if (moved == from)
		return x;
	moved = zdpu_fold(b, moved);
	if (!old)
		return moved;
	while (axis < x->shape.rank && perm[axis] != old->attrs.axis)
		axis++;
	return quantize_again(b, old, axis, moved, old->inputs[1], old->inputs[2]);
}

struct zdpu_tensor *zdpu_fold_gather(struct zdpu_builder *b, struct zdpu_tensor *x, int axis,
				     struct zdpu_tensor *indices)
{
	const struct zdpu_node *old = quantizer_of(x);
	struct zdpu_tensor *picked = ZDPU_FOLD(b, ZDPU_OP_GATHER, ZDPU_ATTRS(.axis = axis),
					       old ? old->inputs[0] : x, indices);
	struct zdpu_tensor *parameters[2];

	if (!old || !picked)
		return picked;
	for (int i = 0; i < 2; i++) {
		parameters[i] = old->inputs[1 + i];
		if (old->attrs.axis == axis && zdpu_tensor_elements(parameters[i]) != 1)
			parameters[i] = ZDPU_FOLD(b, ZDPU_OP_GATHER, NULL, parameters[i], indices);
	}
	return quantize_again(b, old, old->attrs.axis, picked, parameters[0], parameters[1]);
}
