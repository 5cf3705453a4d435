// SPDX-License-Identifier: MIT
/*
 * Some samples are held back from the quantizer, and the result is judged on those. While it is
 * below the floor, a round measures the harm of each layer, adds repairs to the spec, and quantizes
 * afresh. A classifier that is above the floor but not by much gets one round of cheap repairs.
 */
#include "compiler/check.h"

#include <math.h>
#include <string.h>

#include <zdpu/compiler.h>

#include "base/buffer.h"
#include "compiler/starved.h"
#include "dpu/cost.h"
#include "legalize/legalize.h"
#include "quant/rules.h"
#include "quant/spec.h"
#include "quant/synthetic.h"

#define HELD_ONE_IN 5
#define LEAST_HELD 3
#define MOST_HELD 64

/* In dB above the floor: what cheap repairs aim for, and what those on the CPU do. */
#define CHEAP_MARGIN 6.0
#define CPU_MARGIN 2.0
/* In a model so small that the CPU's share costs next to nothing, repairs go on until here. */
#define TRIFLING_MARGIN 8.0
#define POLE_MARGIN 14.0
/* They start below here, where other samples might not reach the floor. */
#define DOUBTFUL_MARGIN 3.0
/* What repairs that the floor does not call for may cost: a share of the time, or so many ns. */
#define OPTIONAL_SHARE 0.1
#define OPTIONAL_NS 5e5
/* Two attempts are compared on up to so many samples, and differ by chance by up to so many dB. */
#define COMPARED_SAMPLES 128
#define CHANCE_DB 0.3
/* The dB for which scales on the host are kept. */
#define WORTH_HOST_SCALES 1.0
#define CHEAP_ROUNDS 3
#define MAX_ROUNDS 6
/* Repairs for a demand aim to leave this share of the loss, in each of so many rounds. */
#define DEMAND_SHARE 0.4
#define DEMAND_ROUNDS 12
/* So many of them are tried without, one at a time. */
#define MAX_PRUNED 8
/* Harm takes a run for each layer and sample, so it gets about this many, in 2 to 16 samples. */
#define HARM_RUNS 512
#define NAMED_LAYERS 4
#define HIGHEST_DB 99.0

struct attempt {
	struct zdpu_quantized graphs;
	double *losses; /* by group */
	size_t worst;
	double fidelity; /* of the worst, in dB */
};

struct search {
	const struct zdpu_check *check;
	struct zdpu_error *err;
	double floor;
	struct zdpu_subset fitting, judging, probing;
	struct zdpu_synthetic made_up;
	bool has_pictures; /* those stand in for the samples */
	struct zdpu_sampler all, held;
	struct zdpu_judge judge;
	zdpu_remedies remedies;
	struct attempt best;
	struct zdpu_buffer culprits; /* the most harmful layers of the latest round */
	struct zdpu_arena arena;
};

void zdpu_quantized_fini(struct zdpu_quantized *quantized)
{
	zdpu_graph_del(quantized->fake);
	zdpu_float_forms_fini(&quantized->floats);
	zdpu_graph_del(quantized->fixed);
	zdpu_spec_del(quantized->spec);
	*quantized = (struct zdpu_quantized){ 0 };
}

struct zdpu_graph *zdpu_quantized_keep(struct zdpu_quantized *quantized, struct zdpu_graph **form)
{
	struct zdpu_graph *kept = *form;

	*form = NULL;
	zdpu_quantized_fini(quantized);
	return kept;
}

static struct zdpu_spec *spec_with_remedies(const struct search *s)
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
static void explain_float_nodes(const struct search *s, struct zdpu_graph *graph)
{
	zdpu_for_each_node(node, graph)
		if (zdpu_placed_by(&node->placement, ZDPU_CPU_SPEC_ENTRY) &&
		    !zdpu_spec_find(s->check->options->spec, graph, node))
			node->placement = zdpu_on_cpu(ZDPU_CPU_ACCURACY);
}

static int quantize(const struct search *s, struct zdpu_quantized *graphs)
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
static int judge_as_it_will_run(struct search *s, const struct zdpu_graph *fixed,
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

static int assess(struct search *s, struct attempt *attempt)
{
	size_t count = s->judge.groups.count;

	attempt->losses = zdpu_arena_alloc(&s->arena, count + 1, sizeof(double), s->err);
	if (!attempt->losses ||
	    judge_as_it_will_run(s, attempt->graphs.fixed, &s->held, attempt->losses))
		return s->err->code;
	for (size_t i = 0; i < count; i++)
		if (attempt->losses[i] > attempt->losses[attempt->worst])
			attempt->worst = i;
	attempt->fidelity = fmin(-10 * log10(attempt->losses[attempt->worst]), HIGHEST_DB);
	return 0;
}

static int make_attempt(struct search *s, struct attempt *attempt)
{
	*attempt = (struct attempt){ 0 };
	if (!quantize(s, &attempt->graphs) && !assess(s, attempt))
		return 0;
	zdpu_quantized_fini(&attempt->graphs);
	return s->err->code;
}

static void keep(struct search *s, const struct attempt *attempt)
{
	zdpu_quantized_fini(&s->best.graphs);
	s->best = *attempt;
}

static int name_culprits(struct search *s, const struct zdpu_graph *exact,
			 const struct zdpu_errors *errors)
{
	zdpu_buffer_fini(&s->culprits);
	s->culprits = (struct zdpu_buffer){ 0 };
	for (size_t i = 0; i < errors->layers.count && i < NAMED_LAYERS; i++)
		zdpu_buffer_printf(&s->culprits, "%s'%.120s'", i ? ", " : "",
				   zdpu_maker_name(exact, errors->layers.items[i].exact));
	return zdpu_buffer_status(&s->culprits, s->err);
}

static int choose_from_errors(struct search *s, struct zdpu_repair_request *request,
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

/* Adds remedies for the groups whose loss exceeds the @cheap aim. Returns how many, or an errno. */
static int add_remedies(struct search *s, struct zdpu_repair_request request, double cheap,
			double at_any_cost)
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

static double loss_at(double decibels)
{
	return pow(10, -decibels / 10);
}

/* Returns whether there was anything to repair, or a negative errno. */
static int repair_once(struct search *s, struct zdpu_repair_request request, double cheap,
		       double at_any_cost)
{
	int added = add_remedies(s, request, cheap, at_any_cost);
	struct attempt attempt;

	if (added <= 0)
		return added;
	if (make_attempt(s, &attempt))
		return s->err->code;
	keep(s, &attempt);
	return 1;
}

/* Keeps @attempt, or else takes back the last @count remedies, which it was made with. */
static void settle(struct search *s, struct attempt *attempt, size_t count, bool better)
{
	if (better) {
		keep(s, attempt);
	} else {
		zdpu_quantized_fini(&attempt->graphs);
		s->remedies.count -= count;
	}
}

/* One boundary without them holds back a whole residual stream, so all get them or none. */
static int try_host_scales(struct search *s)
{
	const struct zdpu_remedy remedy = { .flag = ZDPU_SPEC_HOST_SCALES };
	double before = zdpu_rough_ns(s->best.graphs.fixed);
	struct attempt attempt;

	if (zdpu_vec_push(&s->remedies, remedy, s->err) || make_attempt(s, &attempt))
		return s->err->code;
	settle(s, &attempt, 1, attempt.fidelity > s->best.fidelity + WORTH_HOST_SCALES);
	if (s->remedies.count)
		s->remedies.items[0].ns = fmax(zdpu_rough_ns(s->best.graphs.fixed) - before, 0);
	return 0;
}

/* Whether the host computes something between two layers. */
static bool returns_to_dpu(const struct zdpu_graph *fixed)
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

/* Whether a function with a pole at zero, whose errors are rare but huge, follows the layers. */
static bool has_pole(const struct zdpu_graph *graph)
{
	zdpu_for_each_node_reverse(node, graph) {
		if (node->op == ZDPU_OP_LOG || node->op == ZDPU_OP_RECIPROCAL ||
		    (node->op == ZDPU_OP_DIV && !node->inputs[1]->data))
			return true;
		if (zdpu_role_of(node) == ZDPU_ROLE_LAYER)
			break;
	}
	return false;
}

/* The fidelity that repairs must reach. */
static double required(const struct search *s)
{
	if (!zdpu_is_trifling(s->check->graph))
		return s->floor;
	if (has_pole(s->check->graph))
		return s->floor + POLE_MARGIN;
	return s->floor + (s->best.fidelity < s->floor + DOUBTFUL_MARGIN ? TRIFLING_MARGIN : 0);
}

/* The last resort for a model that loses no time by it. */
static int leave_in_float(struct search *s)
{
	const struct zdpu_remedy remedy = { .flag = ZDPU_SPEC_FLOAT };
	struct attempt attempt;

	s->remedies.count = 0;
	if (zdpu_vec_push(&s->remedies, remedy, s->err) || make_attempt(s, &attempt))
		return s->err->code;
	keep(s, &attempt);
	return 0;
}

static int reach_floor(struct search *s)
{
	double enough = required(s);
	double cheap = loss_at(enough + CHEAP_MARGIN), at_any_cost = loss_at(enough + CPU_MARGIN);
	int ret = try_host_scales(s) ?: 1;

	for (int round = 0; ret > 0 && round < MAX_ROUNDS && s->best.fidelity < enough; round++) {
		struct zdpu_repair_request request = { .budget = INFINITY,
						       .cpu_first = round >= CHEAP_ROUNDS };

		zdpu_quant_progress(s->check->options, "repairing layers", round, MAX_ROUNDS);
		ret = repair_once(s, request, cheap, at_any_cost);
	}
	if (ret < 0)
		return ret;
	if (s->best.fidelity < s->floor && !s->check->options->spec &&
	    zdpu_is_trifling(s->check->graph))
		return leave_in_float(s);
	return 0;
}

/* Every dB of divergence costs a classifier some right answers, however far above the floor. */
static bool is_worth_improving(const struct search *s)
{
	const struct zdpu_quant_options *options = s->check->options;

	return s->best.fidelity >= s->floor && s->best.fidelity < s->floor + CHEAP_MARGIN &&
	       !options->approximate && !zdpu_spec_has_repairs(options->spec) &&
	       zdpu_measures_classes(s->judge.groups.items[s->best.worst].measure);
}

/*
 * By how many dB @attempt betters the worst group. The few samples that were held back cannot tell
 * a dB from chance, and the others flatter both attempts alike, so all count.
 */
static int measure_gain(struct search *s, const struct attempt *attempt, double *gain)
{
	size_t groups = s->judge.groups.count;
	double *losses = zdpu_arena_alloc(&s->arena, 2 * groups, sizeof(*losses), s->err);
	struct zdpu_sampler samples;
	int ret;

	if (!losses)
		return s->err->code;
	zdpu_subset_init(&s->probing, s->all.source, s->all.count,
			 zdpu_min((int64_t)s->all.count, COMPARED_SAMPLES), true);
	ret = zdpu_sampler_open(&samples, &s->probing.source, s->check->source, s->err) ?:
		      judge_as_it_will_run(s, s->best.graphs.fixed, &samples, losses)	?:
		      judge_as_it_will_run(s, attempt->graphs.fixed, &samples, losses + groups);
	zdpu_sampler_close(&samples);
	*gain = 10 * log10(losses[s->best.worst] / losses[groups + s->best.worst]);
	return ret;
}

/* The last @count remedies stay if the error falls by a larger factor than the time grows by. */
static int try_optional(struct search *s, size_t count)
{
	double before = zdpu_rough_ns(s->best.graphs.fixed) + ZDPU_LAUNCH_NS, price, gain = 0;
	struct attempt attempt;
	int ret;

	if (make_attempt(s, &attempt))
		return s->err->code;
	price = 10 * log10((zdpu_rough_ns(attempt.graphs.fixed) + ZDPU_LAUNCH_NS) / before);
	ret = measure_gain(s, &attempt, &gain);
	settle(s, &attempt, count,
	       !ret && attempt.fidelity >= s->floor && gain > fmax(price, CHANCE_DB));
	return ret;
}

static int improve(struct search *s)
{
	struct zdpu_repair_request request = { 0 };
	int added;

	if (!s->remedies.count && returns_to_dpu(s->best.graphs.fixed) && try_host_scales(s))
		return s->err->code;
	if (!is_worth_improving(s))
		return 0;
	request.budget = fmax(OPTIONAL_SHARE * zdpu_rough_ns(s->best.graphs.fixed), OPTIONAL_NS);
	added = add_remedies(s, request, loss_at(s->floor + CHEAP_MARGIN + CPU_MARGIN), INFINITY);
	return added <= 0 ? added : try_optional(s, added);
}

static int meets_demand(const struct search *s, const struct attempt *attempt)
{
	return s->check->demand->is_met(s->check->demand->context, attempt->graphs.fixed);
}

/* Takes back each of the remedies from @first on that leaves a node in float for nothing. */
static int prune(struct search *s, size_t first)
{
	int trials = 0;

	for (size_t i = s->remedies.count; i-- > first && trials < MAX_PRUNED;) {
		struct zdpu_remedy *remedy = &s->remedies.items[i];
		struct attempt attempt;
		int met;

		if (remedy->flag != ZDPU_SPEC_FLOAT)
			continue;
		zdpu_quant_progress(s->check->options, "undoing repairs", trials++, MAX_PRUNED);
		remedy->flag = 0;
		if (make_attempt(s, &attempt))
			return s->err->code;
		met = attempt.fidelity < s->floor ? 0 : meets_demand(s, &attempt);
		if (met > 0) {
			keep(s, &attempt);
			continue;
		}
		zdpu_quantized_fini(&attempt.graphs);
		remedy->flag = ZDPU_SPEC_FLOAT;
		if (met < 0)
			return met;
	}
	return 0;
}

static int meet_demand(struct search *s)
{
	size_t first = s->remedies.count;
	int met = meets_demand(s, &s->best), repaired = 1;

	for (int round = 0; !met && repaired && round < DEMAND_ROUNDS; round++) {
		struct zdpu_repair_request request = { .budget = INFINITY,
						       .cpu_first = round >= CHEAP_ROUNDS - 1,
						       .any_share = true };
		double aim = DEMAND_SHARE * s->best.losses[s->best.worst];

		zdpu_quant_progress(s->check->options, "repairing layers", round, DEMAND_ROUNDS);
		repaired = repair_once(s, request, aim, aim);
		met = repaired > 0 ? meets_demand(s, &s->best) : repaired;
	}
	if (met)
		return met < 0 ? met : prune(s, first);
	return zdpu_fail(s->err, -ERANGE, "no repairs keep top-1 within {max_drop}; allow more");
}

/* Such as "class probabilities of 'logits'". */
static const char *describe_worst(struct search *s)
{
	const struct zdpu_group *group = &s->judge.groups.items[s->best.worst];
	const struct zdpu_judged *head = &s->judge.heads.items[group->head];
	const char *what = zdpu_measures_classes(group->measure) ? "class probabilities" :
			   group->measure != ZDPU_MEASURE_VALUES ? "scores" :
								   "values";

	if (head->group_count == 1 || !group->origin)
		return zdpu_arena_printf(&s->arena, s->err, "the %s of '%.120s'", what, head->name);
	return zdpu_arena_printf(&s->arena, s->err, "the %s of '%.120s' that come from '%.120s'",
				 what, head->name,
				 zdpu_maker_name(s->judge.source, group->origin->outputs[0]));
}

static int refuse(struct search *s)
{
	const char *worst = describe_worst(s);

	if (!worst)
		return s->err->code;
	return zdpu_fail(
		s->err, ZDPU_ERROR_INACCURATE,
		"quantizing would ruin the model: %s keep a fidelity of %.1f dB, below the floor of %g dB, even with the repairs that leave the DPU most of the work\n"
		"  the most harmful layers: %s\n"
		"  see that the samples are typical, varied and preprocessed as in training; or leave more layers in float with {spec}; or train with quantization; or accept the loss with a lower {min_fidelity}",
		worst, s->best.fidelity, s->floor, s->culprits.data ?: "none stands out");
}

static int note_verdict(struct search *s, struct zdpu_graph *graph)
{
	const char *worst = describe_worst(s), *plural = s->held.count == 1 ? "" : "s";
	const char *floor = isinf(s->floor) ?
				    "no floor" :
				    zdpu_arena_printf(&s->arena, s->err, "floor %g dB", s->floor);

	if (!worst || !floor || zdpu_note_repairs(graph, &s->remedies, s->err))
		return s->err->code;
	return zdpu_graph_note(
		graph, s->err, ZDPU_NOTE_CHECKED, "fidelity %.1f dB (%s) on %zu sample%s%s, in %s",
		s->best.fidelity, floor, s->held.count, plural,
		s->held.count < s->all.count ? " held back" : " (too few to hold any back)", worst);
}

static int search(struct search *s)
{
	const struct zdpu_check *check = s->check;
	size_t held;

	if (zdpu_sampler_open(&s->all, check->options->calibration, check->source, s->err))
		return s->err->code;
	held = s->all.count < ZDPU_FEW_SAMPLES ?
		       0 :
		       zdpu_clamp((int64_t)s->all.count / HELD_ONE_IN, LEAST_HELD, MOST_HELD);
	zdpu_subset_init(&s->fitting, s->all.source, s->all.count, held, false);
	zdpu_subset_init(&s->judging, s->all.source, s->all.count, held ?: s->all.count, true);
	if (quantize(s, &s->best.graphs) ||
	    zdpu_sampler_open(&s->held, &s->judging.source, check->source, s->err) ||
	    zdpu_judge_init(&s->judge, check->source, &s->all, check->options, s->err))
		return s->err->code;
	if (!s->judge.groups.count)
		return 0;
	if (assess(s, &s->best))
		return s->err->code;
	if (s->best.fidelity < required(s) && reach_floor(s))
		return s->err->code;
	if (is_worth_improving(s) && improve(s))
		return s->err->code;
	if (check->demand && meet_demand(s))
		return s->err->code;
	if (s->best.fidelity < s->floor && !check->lenient)
		return refuse(s);
	if (s->best.fidelity < s->floor &&
	    zdpu_graph_warn(s->best.graphs.fixed, s->err, "below-floor",
			    "this is below the floor, so compiling is refused"))
		return s->err->code;
	return note_verdict(s, s->best.graphs.fake) ?: note_verdict(s, s->best.graphs.fixed);
}

static int note_unchecked(const struct search *s, struct zdpu_graph *graph)
{
	char text[256];

	zdpu_spell_options(
		text, sizeof(text),
		s->check->options->placeholders ?
			"not checked without samples ({calibration}); this is the placement before any repair" :
			"the conversion was not checked against the source; give samples ({calibration}) to check it");
	return zdpu_graph_note(graph, s->err, ZDPU_NOTE_UNCHECKED, "%s", text);
}

/* Without samples, one kind of ruin can still be seen in the weights. */
static int spare_starved(struct search *s)
{
	size_t before = s->remedies.count;

	if (zdpu_find_starved_layers(&s->remedies, s->check, &s->best.graphs, &s->arena, s->err))
		return s->err->code;
	if (s->remedies.count == before)
		return 0;
	zdpu_quantized_fini(&s->best.graphs);
	return quantize(s, &s->best.graphs);
}

/* Made-up pictures cannot tell how good a model is, but they can tell the better of two. */
static int try_on_pictures(struct search *s)
{
	const struct zdpu_check *check = s->check;

	if (zdpu_sampler_open(&s->held, &s->made_up.source, check->source, s->err) ||
	    zdpu_judge_init(&s->judge, check->source, &s->held, check->options, s->err))
		return s->err->code;
	if (!s->judge.groups.count)
		return 0;
	return assess(s, &s->best) ?: try_host_scales(s);
}

static int convert_without_samples(struct search *s)
{
	const struct zdpu_quant_options *options = s->check->options;
	struct zdpu_quantized *graphs = &s->best.graphs;

	s->has_pictures =
		!options->placeholders && zdpu_synthetic_init(&s->made_up, s->check->graph);
	if (quantize(s, graphs))
		return s->err->code;
	if (s->has_pictures && returns_to_dpu(graphs->fixed) && try_on_pictures(s))
		return s->err->code;
	if (spare_starved(s) || zdpu_note_repairs(graphs->fake, &s->remedies, s->err))
		return s->err->code;
	return zdpu_note_repairs(graphs->fixed, &s->remedies, s->err);
}

/* A model that came with the DPU's positions for all its layers keeps its exact results. */
static bool has_its_positions(const struct zdpu_check *check)
{
	const struct zdpu_history *origin = &check->options->origin;

	if (!origin->quantized || origin->converted)
		return false;
	zdpu_for_each_node(node, check->graph)
		if (check->options->calibration && zdpu_role_of(node) == ZDPU_ROLE_LAYER &&
		    !zdpu_is_quantized_layer(node))
			return false;
	return true;
}

static int run(struct search *s)
{
	struct zdpu_quantized *graphs = &s->best.graphs;

	if (s->check->demand)
		return search(s);
	if (has_its_positions(s->check))
		return quantize(s, graphs);
	if (s->check->options->calibration)
		return search(s);
	if (s->check->options->origin.converted ? convert_without_samples(s) : quantize(s, graphs))
		return s->err->code;
	return note_unchecked(s, graphs->fake) ?: note_unchecked(s, graphs->fixed);
}

int zdpu_quantize_and_check(struct zdpu_quantized *result, const struct zdpu_check *check,
			    struct zdpu_error *err)
{
	struct search s = { .check = check, .err = err };
	int ret;

	s.floor = check->min_fidelity < 0 ? -INFINITY :
					    (check->min_fidelity ?: ZDPU_DEFAULT_FIDELITY);
	ret = run(&s);
	if (ret)
		zdpu_quantized_fini(&s.best.graphs);
	*result = s.best.graphs;
	zdpu_judge_fini(&s.judge);
	zdpu_sampler_close(&s.all);
	zdpu_sampler_close(&s.held);
	zdpu_vec_fini(&s.remedies);
	zdpu_buffer_fini(&s.culprits);
	zdpu_arena_fini(&s.arena);
	return ret;
}
