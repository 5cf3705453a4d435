// SPDX-License-Identifier: MIT
/*
 * A detector's scores are low at nearly every pixel, and only its errors at the other few matter.
 * Early layers serve both kinds of pixel alike. In the last ones the objects are the rare peaks,
 * and whatever minimises a mean over the map would give them up for the background.
 */
#include "quant/quantizer.h"

/* The channels of a map of scores have mean logits below this. */
#define BACKGROUND_LOGIT (-6.0f)
/* A head is the last so many layers, with the maps that they read. */
#define HEAD_LAYERS 3

static bool is_score_map(const struct zdpu_quantizer *q, const struct zdpu_tensor *tensor)
{
	const struct zdpu_channel *channels = zdpu_state(q, tensor)->channels;
	int64_t count = zdpu_channels(tensor), low = 0;

	if (!q->options->calibration || !channels || !tensor->producer ||
	    zdpu_role_of(tensor->producer) != ZDPU_ROLE_LAYER || tensor->shape.rank != 4 ||
	    tensor->shape.dim[ZDPU_AXIS_H] * tensor->shape.dim[ZDPU_AXIS_W] == 1)
		return false;
	for (int64_t c = 0; c < count; c++)
		low += channels[c].mean < BACKGROUND_LOGIT;
	return 2 * low > count;
}

int zdpu_find_detector_head(struct zdpu_quantizer *q)
{
	/* By tensor: the layers on its shortest way to an output, as far as they need counting. */
	int *distance = zdpu_arena_alloc(&q->arena, q->tensor_count, sizeof(*distance), q->err);
	bool detects = false;

	if (!distance)
		return q->err->code;
	for (size_t i = q->activations.count; i--;) {
		const struct zdpu_tensor *tensor = q->activations.items[i];
		int64_t least = tensor->output_count ? 0 : HEAD_LAYERS + 1;

		zdpu_for_each_use(use, tensor)
			for (int k = 0; k < use->node->output_count; k++)
				least = zdpu_min(least, distance[use->node->outputs[k]->id] +
								(zdpu_role_of(use->node) ==
								 ZDPU_ROLE_LAYER));
		distance[tensor->id] = (int)least;
		detects |= !least && is_score_map(q, tensor);
	}
	zdpu_vec_for_each(tensor, &q->activations)
		zdpu_state(q, *tensor)->in_head = detects && distance[(*tensor)->id] <= HEAD_LAYERS;
	return 0;
}
