// SPDX-License-Identifier: MIT
#include "quant/quantizer.h"

#include "quant/lanes.h"

/*
 * How much worse saturation is than rounding error of the same energy. It has one sign, falls on
 * the values that matter most, and is larger on new data than on the samples.
 */
#define CAUTION 3.0
/*
 * On a large map in the first half of a model it is the other way round. Neighbours are rounded
 * alike, so those errors add up, while the peaks lie on edges so sharp that a little less contrast
 * changes nothing. Further on, the peaks are the objects that the model looks for.
 */
#define MAP_CAUTION 0.5
#define LARGE_MAP 400
/* In a detector's head, rounding harms only the few pixels of objects, and those have the peaks. */
#define HEAD_CAUTION 100.0

struct zdpu_quant_tensor *zdpu_leader(const struct zdpu_quantizer *q,
				      const struct zdpu_tensor *tensor)
{
	size_t id = tensor->id;

	while (q->tensors[id].leader != id)
		id = q->tensors[id].leader = q->tensors[q->tensors[id].leader].leader;
	return &q->tensors[id];
}

void zdpu_tie(struct zdpu_quantizer *q, const struct zdpu_tensor *a, const struct zdpu_tensor *b)
{
	size_t leader = zdpu_leader(q, a)->leader;

	zdpu_leader(q, b)->leader = leader;
}

float *zdpu_own_floats(struct zdpu_tensor *constant, struct zdpu_error *err)
{
	struct zdpu_blob *copy = zdpu_blob_copy(constant->data->data, constant->data->size, err);

	if (!copy)
		return NULL;
	zdpu_blob_put(constant->data);
	constant->data = copy;
	return copy->data;
}

bool zdpu_owns_weights(const struct zdpu_quantizer *q, const struct zdpu_node *node)
{
	return q->nodes[node->id].fixed && zdpu_op_is(node->op, ZDPU_OPF_WEIGHTED) &&
	       zdpu_state(q, node->inputs[1])->wanted && !zdpu_state(q, node->inputs[1])->related &&
	       zdpu_sole_user(node->inputs[1]);
}

int zdpu_add_channels(struct zdpu_quantizer *q, const struct zdpu_tensor *tensor)
{
	struct zdpu_quant_tensor *state = zdpu_state(q, tensor);
	int64_t count = zdpu_channels(tensor);

	state->channels = zdpu_arena_alloc(&q->arena, count, sizeof(*state->channels), q->err);
	state->gains = zdpu_arena_alloc(&q->arena, count, sizeof(*state->gains), q->err);
	if (!state->channels || !state->gains)
		return q->err->code;
	for (int64_t c = 0; c < count; c++)
		state->gains[c] = 1;
	return 0;
}

void zdpu_add_gain(const struct zdpu_quant_tensor *state, int64_t channel, float gain)
{
	state->channels[channel].peak *= gain;
	state->channels[channel].mean *= gain;
	state->channels[channel].power *= gain * gain;
	state->gains[channel] *= gain;
}

void zdpu_scale_channels(const struct zdpu_quantizer *q, const struct zdpu_tensor *tensor,
			 float *values, int64_t count, bool divide)
{
	const float *gains = zdpu_state(q, tensor)->gains;
	int64_t channels = zdpu_channels(tensor);

	for (int64_t row = 0; gains && row < count; row += channels) {
		for (int64_t c = 0; c < channels; c += ZDPU_QUAD) {
			zdpu_quad value = zdpu_quad_load(values + row + c, channels - c);
			zdpu_quad gain = zdpu_quad_load(gains + c, channels - c);

			zdpu_quad_store(values + row + c, divide ? value / gain : value * gain,
					channels - c);
		}
	}
}

double zdpu_caution(const struct zdpu_quantizer *q, const struct zdpu_tensor *tensor)
{
	const struct zdpu_quant_tensor *state = zdpu_state(q, tensor);

	if (tensor->data)
		return 1;
	if (state->in_head)
		return HEAD_CAUTION;
	if (!state->tail || 2 * state->layers_ahead < zdpu_max(q->depth, 1) ||
	    tensor->shape.rank != 4)
		return CAUTION;
	return zdpu_tensor_elements(tensor) > LARGE_MAP * zdpu_channels(tensor) ? MAP_CAUTION :
										  CAUTION;
}
