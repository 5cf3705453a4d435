// SPDX-License-Identifier: MIT
/*
 * Equalising makes such filters alike, but it cannot where a result must keep its scale, as one of
 * two bits must. Samples would show the harm. This finds it from the weights alone.
 */
#include "compiler/starved.h"

#include <math.h>
#include <string.h>

#include "dpu/cost.h"
#include "quant/rules.h"
#include "quant/spec.h"

/* The size of an input that is well alight, in its steps. */
#define INPUT_STEPS 64
/* A filter is lost if its error has this share of its energy, which is the default floor. */
#define LOST_SHARE (1.0 / 16)
/* A layer is starved if it loses one in so many of the filters that move its result by a step. */
#define ONE_IN 4

static bool is_starved(const struct zdpu_node *fixed, const struct zdpu_node *exact)
{
	const struct zdpu_tensor *weights = fixed->inputs[1];
	int64_t rows = weights->shape.dim[0], length = zdpu_tensor_elements(weights) / rows;
	double reach = ldexp(INPUT_STEPS, fixed->outputs[0]->position - fixed->inputs[0]->position);
	double step = ldexp(1, -weights->position);
	const float *wanted = zdpu_floats(exact->inputs[1]);
	const int8_t *levels = weights->data->data;
	int64_t heard = 0, lost = 0;

	for (int64_t row = 0; row < rows; row++) {
		double energy = 0, error = 0;

		for (int64_t i = row * length; i < (row + 1) * length; i++) {
			double miss = wanted[i] - step * levels[i];

			energy += (double)wanted[i] * wanted[i];
			error += miss * miss;
		}
		heard += energy * reach * reach >= 1;
		lost += error * reach * reach >= 1 && error > LOST_SHARE * energy;
	}
	return lost && lost * ONE_IN >= heard;
}

static bool is_fixed_layer(const struct zdpu_node *node)
{
	return zdpu_capability(node->op)->role == ZDPU_ROLE_LAYER && node->inputs[1]->data &&
	       node->inputs[1]->dtype == ZDPU_FIX8 && zdpu_tensor_elements(node->inputs[1]) &&
	       node->outputs[0]->dtype == ZDPU_FIX8;
}

static bool is_counterpart(const struct zdpu_node *exact, const struct zdpu_node *fixed)
{
	return exact->op == fixed->op && exact->inputs[1]->data &&
	       exact->inputs[1]->dtype == ZDPU_FLOAT32 &&
	       zdpu_shape_equal(&exact->inputs[1]->shape, &fixed->inputs[1]->shape) &&
	       !strcmp(exact->outputs[0]->name, fixed->outputs[0]->name);
}

static bool keeps_its_scale(const struct zdpu_graph *source, const struct zdpu_node *layer)
{
	zdpu_for_each_node(node, source)
		if (node->op == layer->op && !strcmp(node->name, layer->name) &&
		    zdpu_fake_quant_after(node->outputs[0], NULL))
			return true;
	return false;
}

int zdpu_find_starved_layers(zdpu_remedies *chosen, const struct zdpu_check *check,
			     const struct zdpu_quantized *graphs, struct zdpu_arena *arena,
			     struct zdpu_error *err)
{
	const struct zdpu_spec *spec = check->options->spec;
	const struct zdpu_graph *floats = graphs->floats.exact;
	const struct zdpu_node *passed = floats->first;

	/* Both graphs have their layers in one order. */
	zdpu_for_each_node(fixed, graphs->fixed) {
		const struct zdpu_node *exact = is_fixed_layer(fixed) ? passed : NULL;
		struct zdpu_remedy remedy = { .flag = ZDPU_SPEC_FLOAT };

		while (exact && !is_counterpart(exact, fixed))
			exact = exact->next;
		passed = exact ?: passed;
		if (!exact || !is_starved(fixed, exact) || !keeps_its_scale(check->graph, exact) ||
		    zdpu_spec_find(spec, floats, exact) || zdpu_spec_repairs(spec, floats, exact))
			continue;
		remedy.name = zdpu_arena_printf(arena, err, "%s",
						zdpu_maker_name(floats, exact->outputs[0]));
		remedy.ns = zdpu_cpu_node_ns(exact) + ZDPU_LAUNCH_NS;
		if (!remedy.name || zdpu_vec_push(chosen, remedy, err))
			return err->code;
	}
	return 0;
}
