// SPDX-License-Identifier: MIT
/* The steps of a search: choosing remedies, quantizing afresh with them, and judging the result. */
#include "compiler/search.h"

#include <math.h>

#include "legalize/legalize.h"
#include "quant/rules.h"
#include "quant/spec.h"

/* The dB for which scales on the host are kept. */
#define WORTH_HOST_SCALES 1.0
/* Harm takes a run for each layer and sample, so it gets about this many, in 2 to 16 samples. */
#define HARM_RUNS 512
#define NAMED_LAYERS 4
#define HIGHEST_DB 99.0

static struct zdpu_spec *spec_with_remedies(const struct zdpu_search *s)
{
	struct zdpu_spec *spec = zdpu_spec_clone(s->check->options->spec, s->err);

	zdpu_vec_for_each(remedy, &s->remedies) {
		const struct zdpu_spec_entry entry = {
			.size = sizeof(entry),
			.selector = remedy->name ? ZDPU_SELECT_NAME : ZDPU_SELECT_GLOB,
			.flags = remedy->flag,
			.pattern = remedy->name ?: "*",
		};

		if (spec && remedy->flag && zdpu_spec_add(spec, &entry, s->err)) {
			zdpu_spec_del(spec);
			return NULL;
		}
	}
	return spec;
}

/* The user wrote no entry for the nodes that a repair left in float. */
static void explain_float_nodes(const struct zdpu_search *s, struct zdpu_graph *graph)
{
	zdpu_for_each_node(node, graph)
		if (zdpu_placed_by(&node->placement, ZDPU_CPU_SPEC_ENTRY) &&
		    !zdpu_spec_find(s->check->options->spec, graph, node))
			node->placement = zdpu_on_cpu(ZDPU_CPU_ACCURACY);
}

int zdpu_search_quantize(const struct zdpu_search *s, struct zdpu_quantized *graphs)
{
	struct zdpu_quant_options options = *s->check->options;

	if (s->fitting.whole)
		options.calibration = &s->fitting.source;
	if (s->has_pictures)
		options.made_up = &s->made_up.source;
	if (s->remedies.count) {
		options.spec = graphs->spec = spec_with_remedies(s);
		if (!graphs->spec)
			return s->err->code;
	}
	graphs->fake = zdpu_graph_clone(s->check->graph, s->err);
	if (!graphs->fake || zdpu_fake_quantize(graphs->fake, &options, &graphs->floats, s->err))
		return s->err->code;
	explain_float_nodes(s, graphs->fake);
	graphs->fixed = zdpu_graph_clone(graphs->fake, s->err);
	return graphs->fixed ? zdpu_materialize(graphs->fixed, s->err) : s->err->code;
}

/* The rounded weights of a resize are the same on every target, so they are part of the result. */
int zdpu_search_judge(struct zdpu_search *s, const struct zdpu_graph *fixed,
		      struct zdpu_sampler *samples, double *losses)
{
	struct zdpu_graph *graph = zdpu_graph_clone(fixed, s->err);
	int ret = 0;

	if (!graph)
		return s->err->code;
	zdpu_for_each_node_safe(node, graph) {
		struct zdpu_builder b = zdpu_builder_at(graph, node, s->err);

		if (!ret && node->op == ZDPU_OP_RESIZE && !zdpu_needs_cpu(node) &&
		    node->inputs[0]->dtype == ZDPU_FIX8)
			ret = zdpu_round_resize(&b, node);
	}
	ret = ret ?: zdpu_judge_graph(&s->judge, graph, samples, losses);
	zdpu_graph_del(graph);
	return ret;
}

int zdpu_search_assess(struct zdpu_search *s, struct zdpu_attempt *attempt)
{
	size_t count = s->judge.groups.count;

	attempt->losses = zdpu_arena_alloc(&s->arena, count + 1, sizeof(double), s->err);
	if (!attempt->losses ||
	    zdpu_search_judge(s, attempt->graphs.fixed, &s->held, attempt->losses))
		return s->err->code;
	for (size_t i = 0; i < count; i++)
		if (attempt->losses[i] > attempt->losses[attempt->worst])
			attempt->worst = i;
	attempt->fidelity = fmin(-10 * log10(attempt->losses[attempt->worst]), HIGHEST_DB);
	return 0;
}

int zdpu_search_attempt(struct zdpu_search *s, struct zdpu_attempt *attempt)
{
	*attempt = (struct zdpu_attempt){ 0 };
	if (!zdpu_search_quantize(s, &attempt->graphs) && !zdpu_search_assess(s, attempt))
		return 0;
	zdpu_quantized_fini(&attempt->graphs);
	return s->err->code;
}

void zdpu_search_keep(struct zdpu_search *s, const struct zdpu_attempt *attempt)
{
	zdpu_quantized_fini(&s->best.graphs);
	s->best = *attempt;
}

static int name_culprits(struct zdpu_search *s, const struct zdpu_graph *exact,
			 const struct zdpu_errors *errors)
{
	zdpu_buffer_fini(&s->culprits);
	s->culprits = (struct zdpu_buffer){ 0 };
	for (size_t i = 0; i < errors->layers.count && i < NAMED_LAYERS; i++)
		zdpu_buffer_printf(&s->culprits, "%s'%.120s'", i ? ", " : "",
				   zdpu_maker_name(exact, errors->layers.items[i].exact));
	return zdpu_buffer_status(&s->culprits, s->err);
}

static int choose_from_errors(struct zdpu_search *s, struct zdpu_repair_request *request,
			      struct zdpu_errors *errors)
{
	int64_t count = zdpu_clamp(HARM_RUNS / (int64_t)(request->exact->node_count + 1), 2, 16);
	const struct zdpu_float_forms floats = { request->exact, request->exact };
	struct zdpu_sampler samples;
	int ret;

	zdpu_subset_init(&s->probing, &s->judging.source, s->held.count,
			 zdpu_min(count, (int64_t)s->held.count), true);
	ret = zdpu_sampler_open(&samples, &s->probing.source, s->check->source, s->err) ?:
		      zdpu_measure_errors(errors, request->exact, &floats, request->quantized,
					  &samples, s->check->options, s->err);
	zdpu_sampler_close(&samples);
	request->errors = errors;
	if (ret || name_culprits(s, request->exact, errors))
		return s->err->code;
	return zdpu_choose_repairs(&s->remedies, request, &s->arena, s->err);
}

int zdpu_search_add_remedies(struct zdpu_search *s, struct zdpu_repair_request request,
			     double cheap, double at_any_cost)
{
	size_t groups = s->judge.groups.count, before = s->remedies.count;
	double *weights = zdpu_arena_alloc(&s->arena, groups, sizeof(*weights), s->err);
	struct zdpu_errors errors = { .judge = &s->judge, .losses = weights };
	struct zdpu_graph *exact = NULL, *fixed = NULL;
	int ret;

	for (size_t i = 0; weights && i < groups; i++) {
		weights[i] = s->best.losses[i] > cheap ? s->best.losses[i] : 0;
		request.wanted += fmax(weights[i] - cheap, 0);
		request.needed += fmax(weights[i] - at_any_cost, 0);
	}
	request.exact = exact =
		weights ? zdpu_judged_part(&s->judge, s->best.graphs.floats.tuned) : NULL;
	request.quantized = fixed =
		exact ? zdpu_judged_part(&s->judge, s->best.graphs.fixed) : NULL;
	request.spec = s->best.graphs.spec ?: s->check->options->spec;
	request.approximate = s->check->options->approximate;
	ret = fixed ? choose_from_errors(s, &request, &errors) : s->err->code;
	zdpu_errors_fini(&errors);
	zdpu_graph_del(exact);
	zdpu_graph_del(fixed);
	return ret ?: (int)(s->remedies.count - before);
}

double zdpu_loss_at(double decibels)
{
	return pow(10, -decibels / 10);
}

int zdpu_search_repair(struct zdpu_search *s, struct zdpu_repair_request request, double cheap,
		       double at_any_cost)
{
	int added = zdpu_search_add_remedies(s, request, cheap, at_any_cost);
	struct zdpu_attempt attempt;

	if (added <= 0)
		return added;
	if (zdpu_search_attempt(s, &attempt))
		return s->err->code;
	zdpu_search_keep(s, &attempt);
	return 1;
}

void zdpu_search_settle(struct zdpu_search *s, struct zdpu_attempt *attempt, size_t count,
			bool better)
{
	if (better) {
		zdpu_search_keep(s, attempt);
	} else {
		zdpu_quantized_fini(&attempt->graphs);
		s->remedies.count -= count;
	}
}

/* One boundary without them holds back a whole residual stream, so all get them or none. */
int zdpu_search_try_host_scales(struct zdpu_search *s)
{
	const struct zdpu_remedy remedy = { .flag = ZDPU_SPEC_HOST_SCALES };
	double before = zdpu_rough_ns(s->best.graphs.fixed);
	struct zdpu_attempt attempt;

	if (zdpu_vec_push(&s->remedies, remedy, s->err) || zdpu_search_attempt(s, &attempt))
		return s->err->code;
	zdpu_search_settle(s, &attempt, 1, attempt.fidelity > s->best.fidelity + WORTH_HOST_SCALES);
	if (s->remedies.count)
		s->remedies.items[0].ns = fmax(zdpu_rough_ns(s->best.graphs.fixed) - before, 0);
	return 0;
}

bool zdpu_returns_to_dpu(const struct zdpu_graph *fixed)
{
	bool left = false;

	zdpu_for_each_node(node, fixed) {
		if (node->op != ZDPU_OP_CONVERT)
			continue;
		if (left && node->inputs[0]->dtype == ZDPU_FLOAT32)
			return true;
		left |= node->outputs[0]->dtype == ZDPU_FLOAT32;
	}
	return false;
}
