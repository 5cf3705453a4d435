// SPDX-License-Identifier: MIT
/* A classifier that is above the floor, but not by much, gets one round of cheap repairs. */
#include <math.h>

#include "compiler/search.h"
#include "dpu/cost.h"
#include "quant/spec.h"

/* What they may cost: a share of the time, or so many ns. */
#define OPTIONAL_SHARE 0.1
#define OPTIONAL_NS 5e5
/* Two attempts are compared on up to so many samples, and differ by chance by up to so many dB. */
#define COMPARED_SAMPLES 128
#define CHANCE_DB 0.3

/* Every dB of divergence costs a classifier some right answers, however far above the floor. */
static bool is_worth_improving(const struct zdpu_search *s)
{
	const struct zdpu_quant_options *options = s->check->options;

	return s->best.fidelity >= s->floor && s->best.fidelity < s->floor + ZDPU_CHEAP_MARGIN &&
	       !options->approximate && !zdpu_spec_has_repairs(options->spec) &&
	       zdpu_measures_classes(s->judge.groups.items[s->best.worst].measure);
}

/*
 * By how many dB @attempt betters the worst group. The few samples that were held back cannot tell
 * a dB from chance, and the others flatter both attempts alike, so all count.
 */
static int measure_gain(struct zdpu_search *s, const struct zdpu_attempt *attempt, double *gain)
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
		      zdpu_search_judge(s, s->best.graphs.fixed, &samples, losses)	?:
		      zdpu_search_judge(s, attempt->graphs.fixed, &samples, losses + groups);
	zdpu_sampler_close(&samples);
	*gain = 10 * log10(losses[s->best.worst] / losses[groups + s->best.worst]);
	return ret;
}

/* The last @count remedies stay if the error falls by a larger factor than the time grows by. */
static int try_optional(struct zdpu_search *s, size_t count)
{
	double before = zdpu_rough_ns(s->best.graphs.fixed) + ZDPU_LAUNCH_NS, price, gain = 0;
	struct zdpu_attempt attempt;
	int ret;

	if (zdpu_search_attempt(s, &attempt))
		return s->err->code;
	price = 10 * log10((zdpu_rough_ns(attempt.graphs.fixed) + ZDPU_LAUNCH_NS) / before);
	ret = measure_gain(s, &attempt, &gain);
	zdpu_search_settle(s, &attempt, count,
			   !ret && attempt.fidelity >= s->floor && gain > fmax(price, CHANCE_DB));
	return ret;
}

int zdpu_search_improve(struct zdpu_search *s)
{
	struct zdpu_repair_request request = { 0 };
	int added;

	if (!is_worth_improving(s))
		return 0;
	if (!s->remedies.count && zdpu_returns_to_dpu(s->best.graphs.fixed) &&
	    zdpu_search_try_host_scales(s))
		return s->err->code;
	if (!is_worth_improving(s))
		return 0;
	request.budget = fmax(OPTIONAL_SHARE * zdpu_rough_ns(s->best.graphs.fixed), OPTIONAL_NS);
	added = zdpu_search_add_remedies(
		s, request, zdpu_loss_at(s->floor + ZDPU_CHEAP_MARGIN + ZDPU_CPU_MARGIN), INFINITY);
	return added <= 0 ? added : try_optional(s, added);
}
