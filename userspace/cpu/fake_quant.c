// SPDX-License-Identifier: MIT
#include "cpu/fake_quant.h"

#include <math.h>

#include "cpu/element.h"
#include "ir/infer.h"

uint64_t zdpu_unordered_hash(const struct zdpu_tensor *constant)
{
	const uint32_t *bits = constant->data->data;
	int64_t count = zdpu_tensor_elements(constant);
	uint64_t sum = 0;

	for (int64_t i = 0; i < count; i++) {
		uint64_t mixed = (bits[i] + UINT64_C(1)) * UINT64_C(0x9e3779b97f4a7c15);

		sum += (mixed ^ mixed >> 29) * (mixed | 1);
	}
	return sum;
}

static bool is_uniform(const struct zdpu_tensor *constant)
{
	if (!constant->data || !zdpu_tensor_elements(constant))
		return false;
	for (int64_t i = 1; i < zdpu_tensor_elements(constant); i++)
		if (zdpu_load_real(constant, constant->data->data, i) !=
		    zdpu_load_real(constant, constant->data->data, 0))
			return false;
	return true;
}

bool zdpu_affine_range(const struct zdpu_node *node, struct zdpu_affine_range *range)
{
	const struct zdpu_tensor *scale = node->inputs[1], *zero = node->inputs[2];
	int64_t point;

	if (!is_uniform(scale) || !is_uniform(zero) || zdpu_dtype_size(zero->dtype) > 2)
		return false;
	point = zdpu_load_integer(zero, zero->data->data, 0);
	range->scale = zdpu_floats(scale)[0];
	range->below = point - zdpu_dtype_min(zero->dtype);
	range->above = zdpu_dtype_max(zero->dtype) - point;
	return range->scale > 0 && isfinite(range->scale);
}

bool zdpu_is_fix_range(const struct zdpu_affine_range *range, int *position)
{
	int exponent;

	if (range->below != -INT8_MIN || range->above != INT8_MAX ||
	    frexp(range->scale, &exponent) != 0.5 || abs(1 - exponent) > ZDPU_MAX_POSITION)
		return false;
	if (position)
		*position = 1 - exponent;
	return true;
}

bool zdpu_is_fix8_quant(const struct zdpu_node *node, int *position)
{
	struct zdpu_affine_range range;

	return node && node->op == ZDPU_OP_FAKE_QUANT && node->inputs[0]->dtype == ZDPU_FLOAT32 &&
	       zdpu_affine_range(node, &range) && zdpu_is_fix_range(&range, position);
}

struct zdpu_tensor *zdpu_emit_fix8_quant(struct zdpu_builder *b, struct zdpu_tensor *x,
					 int position)
{
	struct zdpu_tensor *scale = zdpu_emit_scalar(b, ldexpf(1, -position));
	struct zdpu_tensor *zero = zdpu_emit_constant(b, ZDPU_INT8, (struct zdpu_shape){ 0 }, NULL);

	return ZDPU_EMIT(b, ZDPU_OP_FAKE_QUANT, NULL, x, scale, zero);
}
