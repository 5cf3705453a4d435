// SPDX-License-Identifier: MIT
/*
 * Some samples are held back from the quantizer, and the result is judged on those. While it is
 * below the floor, a round measures the harm of each layer, adds repairs to the spec, and quantizes
 * afresh. What stays below is refused.
 */
#include "compiler/check.h"

#include <math.h>

#include <zdpu/compiler.h>

#include "compiler/search.h"
#include "quant/rules.h"
#include "quant/spec.h"

#define HELD_ONE_IN 5
#define LEAST_HELD 3
#define MOST_HELD 64

/*
 * In a model so small that the CPU's share costs next to nothing, repairs go on until so many dB
 * above the floor.
 */
#define TRIFLING_MARGIN 8.0
#define POLE_MARGIN 14.0
/* Below here other samples might not reach the floor, so repairs start, and must not end. */
#define DOUBTFUL_MARGIN 3.0
#define MAX_ROUNDS 6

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
static double required(const struct zdpu_search *s)
{
	if (!zdpu_is_trifling(s->check->graph))
		return s->floor;
	if (has_pole(s->check->graph))
		return s->floor + POLE_MARGIN;
	return s->floor + (s->best.fidelity < s->floor + DOUBTFUL_MARGIN ? TRIFLING_MARGIN : 0);
}

/* The last resort for a model that loses no time by it. */
static int leave_in_float(struct zdpu_search *s)
{
	const struct zdpu_remedy remedy = { .flag = ZDPU_SPEC_FLOAT };
	struct zdpu_attempt attempt;

	s->remedies.count = 0;
	if (zdpu_vec_push(&s->remedies, remedy, s->err) || zdpu_search_attempt(s, &attempt))
		return s->err->code;
	zdpu_search_keep(s, &attempt);
	return 0;
}

static int reach_floor(struct zdpu_search *s)
{
	double enough = required(s);
	double cheap = zdpu_loss_at(enough + ZDPU_CHEAP_MARGIN),
	       at_any_cost = zdpu_loss_at(enough + ZDPU_CPU_MARGIN);
	int ret = zdpu_search_try_host_scales(s) ?: 1;

	for (int round = 0; ret > 0 && round < MAX_ROUNDS && s->best.fidelity < enough; round++) {
		struct zdpu_repair_request request = { .budget = INFINITY,
						       .cpu_first = round >= ZDPU_CHEAP_ROUNDS };

		zdpu_quant_progress(s->check->options, "repairing layers", round, MAX_ROUNDS);
		ret = zdpu_search_repair(s, request, cheap, at_any_cost);
	}
	if (ret < 0)
		return ret;
	if (s->best.fidelity < s->floor + DOUBTFUL_MARGIN && !s->check->options->spec &&
	    zdpu_is_trifling(s->check->graph))
		return leave_in_float(s);
	return 0;
}

/* Such as "class probabilities of 'logits'". */
static const char *describe_worst(struct zdpu_search *s)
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

static int refuse(struct zdpu_search *s)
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

static int note_verdict(struct zdpu_search *s, struct zdpu_graph *graph)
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

static int search(struct zdpu_search *s)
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
	if (zdpu_search_quantize(s, &s->best.graphs) ||
	    zdpu_sampler_open(&s->held, &s->judging.source, check->source, s->err) ||
	    zdpu_judge_init(&s->judge, check->source, &s->all, check->options, s->err))
		return s->err->code;
	if (!s->judge.groups.count)
		return 0;
	if (zdpu_search_assess(s, &s->best))
		return s->err->code;
	if (s->best.fidelity < required(s) && reach_floor(s))
		return s->err->code;
	if (zdpu_search_improve(s))
		return s->err->code;
	if (check->demand && zdpu_search_meet_demand(s))
		return s->err->code;
	if (s->best.fidelity < s->floor && !check->lenient)
		return refuse(s);
	if (s->best.fidelity < s->floor &&
	    zdpu_graph_warn(s->best.graphs.fixed, s->err, "below-floor",
			    "this is below the floor, so compiling is refused"))
		return s->err->code;
	return note_verdict(s, s->best.graphs.fake) ?: note_verdict(s, s->best.graphs.fixed);
}

static int note_unchecked(const struct zdpu_search *s, struct zdpu_graph *graph)
{
	char text[256];

	zdpu_spell_options(
		text, sizeof(text),
		s->check->options->placeholders ?
			"not checked without samples ({calibration}); this is the placement before any repair" :
			"the conversion was not checked against the source; give samples ({calibration}) to check it");
	return zdpu_graph_note(graph, s->err, ZDPU_NOTE_UNCHECKED, "%s", text);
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

static int run(struct zdpu_search *s)
{
	struct zdpu_quantized *graphs = &s->best.graphs;

	if (s->check->demand)
		return search(s);
	if (has_its_positions(s->check))
		return zdpu_search_quantize(s, graphs);
	if (s->check->options->calibration)
		return search(s);
	if (s->check->options->origin.converted ? zdpu_search_without_samples(s) :
						  zdpu_search_quantize(s, graphs))
		return s->err->code;
	return note_unchecked(s, graphs->fake) ?: note_unchecked(s, graphs->fixed);
}

int zdpu_quantize_and_check(struct zdpu_quantized *result, const struct zdpu_check *check,
			    struct zdpu_error *err)
{
	struct zdpu_search s = { .check = check, .err = err };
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
