// SPDX-License-Identifier: MIT
/* The quantizer's steps, in their order. */
#include "ir/names.h"
#include "quant/prepare.h"
#include "quant/curves.h"
#include "quant/remedies.h"
#include "quant/twins.h"

#define KNOWN_FLAGS \
	(ZDPU_QUANTIZE_FINETUNE | ZDPU_QUANTIZE_NO_EQUALISE | ZDPU_QUANTIZE_NO_BIAS_CORRECTION)

static bool has_own_float_weights(const struct zdpu_quantizer *q, const struct zdpu_node *node)
{
	const struct zdpu_spec *spec = q->options->spec;
	const struct zdpu_spec_entry *entry;

	if (zdpu_role_of(node) != ZDPU_ROLE_LAYER || !node->inputs[1]->data ||
	    !zdpu_sole_user(node->inputs[1]))
		return false;
	entry = zdpu_spec_find(spec, q->graph, node);
	return entry ? !entry->flags : !spec || spec->mode == ZDPU_SPEC_FULL;
}

/* A layer needs a bias of its own to correct or rescale, but equal biases have been merged. */
static int separate_biases(struct zdpu_quantizer *q)
{
	bool corrects = !(q->options->flags & ZDPU_QUANTIZE_NO_BIAS_CORRECTION);

	zdpu_for_each_node_safe(node, q->graph) {
		struct zdpu_builder b = zdpu_builder_at(q->graph, node, q->err);
		struct zdpu_tensor *bias = node->input_count > 2 ? node->inputs[2] : NULL;

		if (!has_own_float_weights(q, node) ||
		    (bias ? !bias->data || zdpu_sole_user(bias) :
			    !corrects || node->op == ZDPU_OP_DENSE))
			continue;
		bias = zdpu_emit_constant(&b, ZDPU_FLOAT32,
					  ZDPU_SHAPE(zdpu_channels(node->outputs[0])),
					  bias ? bias->data->data : NULL);
		if (zdpu_replace_node(&b, node,
				      ZDPU_EMIT(&b, node->op, &node->attrs, node->inputs[0],
						node->inputs[1], bias)))
			return q->err->code;
	}
	return 0;
}

/* A second call keeps what is known of the model's own quantization, and forgets the plan. */
static int make_tables(struct zdpu_quantizer *q)
{
	struct zdpu_quant_tensor *tensors;

	tensors = zdpu_arena_alloc(&q->arena, q->graph->tensor_ids, sizeof(*tensors), q->err);
	q->nodes = zdpu_arena_alloc(&q->arena, q->graph->node_ids, sizeof(*q->nodes), q->err);
	if (!tensors || !q->nodes)
		return q->err->code;
	for (size_t id = 0; id < q->graph->tensor_ids; id++) {
		if (id < q->tensor_count)
			tensors[id] = q->tensors[id];
		tensors[id].wanted = tensors[id].related = false;
		tensors[id].leader = id;
	}
	q->tensors = tensors;
	q->tensor_count = q->graph->tensor_ids;
	q->node_count = q->graph->node_ids;
	q->wanted.count = 0;
	return 0;
}

static int list_activations(struct zdpu_quantizer *q)
{
	zdpu_vec_for_each(port, &q->graph->inputs)
		if (zdpu_vec_push(&q->activations, port->tensor, q->err))
			return q->err->code;
	zdpu_for_each_node(node, q->graph)
		for (int i = 0; i < node->output_count; i++)
			if (zdpu_vec_push(&q->activations, node->outputs[i], q->err))
				return q->err->code;
	return 0;
}

static int check_constants(const struct zdpu_quantizer *q)
{
	zdpu_for_each_node(node, q->graph) {
		for (int i = 0; i < node->input_count; i++) {
			const struct zdpu_tensor *x = node->inputs[i];
			const char *flaw;

			if (!x->data || x->dtype != ZDPU_FLOAT32 ||
			    (!zdpu_state(q, x)->wanted && !q->nodes[node->id].fixed))
				continue;
			flaw = zdpu_find_non_finite(zdpu_floats(x), zdpu_tensor_elements(x));
			if (flaw)
				return zdpu_fail(
					q->err, -EDOM,
					"constant '%s' of node '%s' holds %s, which cannot be quantized",
					x->name, node->name, flaw);
		}
	}
	return 0;
}

/* Without data, what has no range stays as it is. So do the weights of a layer that reads it. */
static void forget_unknown(struct zdpu_quantizer *q)
{
	size_t kept = 0;

	zdpu_vec_for_each(tensor, &q->wanted) {
		struct zdpu_quant_tensor *state = zdpu_state(q, *tensor);

		state->wanted = !(*tensor)->data && state->channels;
	}
	zdpu_for_each_node(node, q->graph) {
		struct zdpu_quant_node *plan = &q->nodes[node->id];

		for (int i = 0; plan->fixed && i < zdpu_data_inputs(node); i++) {
			const struct zdpu_tensor *input = node->inputs[i];

			plan->fixed = input->data || zdpu_state(q, input)->channels ||
				      zdpu_state(q, input)->pinned;
		}
	}
	zdpu_for_each_node(node, q->graph)
		if (zdpu_ramps_of(q, node) && (!zdpu_state(q, node->inputs[0])->wanted ||
					       !zdpu_state(q, node->outputs[0])->wanted))
			q->nodes[node->id].ramps = NULL;
	zdpu_vec_for_each(tensor, &q->wanted) {
		struct zdpu_quant_tensor *state = zdpu_state(q, *tensor);

		if ((*tensor)->data)
			zdpu_for_each_use(use, *tensor)
				state->wanted |= q->nodes[use->node->id].fixed;
		if (state->wanted)
			q->wanted.items[kept++] = *tensor;
	}
	q->wanted.count = kept;
}

static bool wants_activations(const struct zdpu_quantizer *q)
{
	zdpu_vec_for_each(tensor, &q->wanted)
		if (!(*tensor)->data)
			return true;
	return false;
}

static int gather_statistics(struct zdpu_quantizer *q, bool quantized)
{
	const struct zdpu_quant_options *options = q->options;

	if (options->calibration)
		return zdpu_sampler_open(&q->samples, options->calibration, q->graph, q->err) ?:
			       zdpu_measure_channels(q);
	if (quantized) {
		if (zdpu_estimate_channels(q))
			return q->err->code;
		forget_unknown(q);
		if (options->made_up)
			return zdpu_sampler_open(&q->samples, options->made_up, q->graph, q->err) ?:
				       zdpu_measure_channels(q);
	} else if (!options->placeholders && wants_activations(q)) {
		return zdpu_fail(
			q->err, -ENODATA,
			"the model is in float, so quantizing it needs sample inputs ({calibration})");
	}
	return 0;
}

/* The rewrites that need no plan. */
static int prepare(struct zdpu_quantizer *q)
{
	if (!q->final && (zdpu_place_masks(q->graph, q->options, q->err) ||
			  zdpu_place_ends(q->graph, q->options, q->err) ||
			  zdpu_fold_sums(q->graph, q->options, q->err) ||
			  zdpu_split_into_groups(q->graph, q->options->spec, q->err) ||
			  separate_biases(q) || zdpu_make_twins(q)))
		return q->err->code;
	zdpu_graph_prune(q->graph);
	zdpu_hoist_fake_quants(q->graph);
	return 0;
}

static int plan(struct zdpu_quantizer *q)
{
	if (make_tables(q) || zdpu_adopt_ranges(q) || zdpu_name_tensors(q->graph, q->err) ||
	    zdpu_spec_check(q->options->spec, q->graph, q->err) || zdpu_plan(q) ||
	    (!q->final && zdpu_add_host_scales(q)))
		return q->err->code;
	if (q->graph->node_ids > q->node_count &&
	    (make_tables(q) || zdpu_name_tensors(q->graph, q->err) || zdpu_plan(q)))
		return q->err->code;
	zdpu_plan_terms(q);
	return 0;
}

static int decide(struct zdpu_quantizer *q)
{
	unsigned int flags = q->options->flags;
	bool quantized = q->options->origin.quantized;

	q->converted = q->options->origin.converted;
	q->learned = q->options->origin.learned;
	q->final = quantized && !q->converted && !q->options->calibration;
	if (prepare(q) || plan(q))
		return q->err->code;
	if (q->final || !q->wanted.count)
		return 0;
	if (list_activations(q) || check_constants(q) || zdpu_plan_curves(q) || zdpu_absorb(q) ||
	    gather_statistics(q, quantized) || zdpu_absorb_ceilings(q) ||
	    zdpu_find_detector_head(q))
		return q->err->code;
	zdpu_tie_copies(q);
	if (flags & ZDPU_QUANTIZE_NO_EQUALISE || (!q->samples.count && !q->converted) ?
		    zdpu_make_histograms(q) :
		    zdpu_equalise(q))
		return q->err->code;
	return zdpu_choose(q) ?: zdpu_tune(q);
}

static struct zdpu_graph *copy_without_fake_quants(const struct zdpu_quantizer *q)
{
	struct zdpu_graph *copy = zdpu_graph_clone(q->graph, q->err);

	if (!copy || zdpu_spell_out_gains(q, copy)) {
		zdpu_graph_del(copy);
		return NULL;
	}
	zdpu_for_each_node(node, copy)
		if (zdpu_is_fix8_quant(node, NULL))
			zdpu_replace_uses(copy, node->outputs[0], node->inputs[0]);
	zdpu_graph_prune(copy);
	return copy;
}

static int make_float_forms(struct zdpu_quantizer *q, struct zdpu_float_forms *forms)
{
	forms->exact = copy_without_fake_quants(q);
	if (!forms->exact)
		return q->err->code;
	zdpu_vec_for_each(constant, &q->wanted) {
		struct zdpu_blob *tuned = zdpu_state(q, *constant)->tuned;

		if (tuned) {
			zdpu_blob_put((*constant)->data);
			(*constant)->data = zdpu_blob_get(tuned);
		}
	}
	forms->tuned = copy_without_fake_quants(q);
	return forms->tuned ? 0 : q->err->code;
}

void zdpu_float_forms_fini(struct zdpu_float_forms *forms)
{
	zdpu_graph_del(forms->exact);
	zdpu_graph_del(forms->tuned);
	*forms = (struct zdpu_float_forms){ 0 };
}

int zdpu_fake_quantize(struct zdpu_graph *graph, const struct zdpu_quant_options *options,
		       struct zdpu_float_forms *forms, struct zdpu_error *err)
{
	struct zdpu_quantizer q = { .graph = graph, .options = options, .err = err };
	int ret;

	if (options->flags & ~KNOWN_FLAGS)
		return zdpu_fail(err, -EINVAL, "unknown quantizer flags %#x",
				 options->flags & ~KNOWN_FLAGS);
	ret = decide(&q);
	if (!ret && forms)
		ret = make_float_forms(&q, forms);
	if (!ret)
		ret = zdpu_insert_fake_quants(&q)    ?:
			      zdpu_expand_curves(&q) ?:
						       zdpu_expand_terms(&q);
	for (size_t id = 0; id < q.tensor_count; id++) {
		zdpu_blob_put(q.tensors[id].tuned);
		zdpu_blob_put(q.tensors[id].rounded);
	}
	zdpu_graph_del(q.unscaled);
	zdpu_sampler_close(&q.samples);
	zdpu_vec_fini(&q.wanted);
	zdpu_vec_fini(&q.restated);
	zdpu_vec_fini(&q.activations);
	zdpu_arena_fini(&q.arena);
	return ret;
}

int zdpu_quantize_graph(struct zdpu_graph *graph, const struct zdpu_quant_options *options,
			struct zdpu_error *err)
{
	return zdpu_fake_quantize(graph, options, NULL, err) ?: zdpu_materialize(graph, err);
}
