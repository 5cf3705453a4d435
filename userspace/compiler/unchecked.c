// SPDX-License-Identifier: MIT
/* The repairs of another tool's model that can be chosen without samples. */
#include "compiler/search.h"
#include "compiler/starved.h"

/* Without samples, one kind of ruin can still be seen in the weights. */
static int spare_starved(struct zdpu_search *s)
{
	size_t before = s->remedies.count;

	if (zdpu_find_starved_layers(&s->remedies, s->check, &s->best.graphs, &s->arena, s->err))
		return s->err->code;
	if (s->remedies.count == before)
		return 0;
	zdpu_quantized_fini(&s->best.graphs);
	return zdpu_search_quantize(s, &s->best.graphs);
}

/* Made-up pictures cannot tell how good a model is, but they can tell the better of two. */
static int try_on_pictures(struct zdpu_search *s)
{
	const struct zdpu_check *check = s->check;

	if (zdpu_sampler_open(&s->held, &s->made_up.source, check->source, s->err) ||
	    zdpu_judge_init(&s->judge, check->source, &s->held, check->options, s->err))
		return s->err->code;
	if (!s->judge.groups.count)
		return 0;
	return zdpu_search_assess(s, &s->best) ?: zdpu_search_try_host_scales(s);
}

int zdpu_search_without_samples(struct zdpu_search *s)
{
	const struct zdpu_quant_options *options = s->check->options;
	struct zdpu_quantized *graphs = &s->best.graphs;

	s->has_pictures =
		!options->placeholders && zdpu_synthetic_init(&s->made_up, s->check->graph);
	if (zdpu_search_quantize(s, graphs))
		return s->err->code;
	if (s->has_pictures && zdpu_returns_to_dpu(graphs->fixed) && try_on_pictures(s))
		return s->err->code;
	if (spare_starved(s) || zdpu_note_repairs(graphs->fake, &s->remedies, s->err))
		return s->err->code;
	return zdpu_note_repairs(graphs->fixed, &s->remedies, s->err);
}
