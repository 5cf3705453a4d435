// SPDX-License-Identifier: MIT
#include "codegen/tiling/variants.h"

#include "codegen/emit/rehearse.h"
#include "codegen/layout/reform.h"
#include "codegen/tiling/tiling.h"

/* Rewrites that gain only sometimes. They are made in this order. */
enum rewrite {
	REWRITE_COLUMN_PHASES,
	REWRITE_ROW_PHASES,
	REWRITE_DEPTHWISE_CONCATS,
	REWRITE_FORMS,
	REWRITE_UNROLL,
	REWRITE_SIGNAL_STRIDES,
	REWRITE_ORDER,
	REWRITES
};

/* How to derive a variant from the graph. A @misc_price of 0 leaves the pixels as they are. */
struct recipe {
	struct zdpu_pixel_policy policy;
	bool rewrites[REWRITES];
	bool stacks, adds_on_conv;
	int unroll_percent; /* the least gain for which a convolution is unrolled */
};

/* The first is for an even load on the engines, and is the one to take without a search. */
static const double misc_prices[] = { 0.5, 1.2, 0.15, 0 };
/* The lower ones are for networks that leave the bus idle. */
static const double transfer_prices[] = { 0.6, 0.15, 0.04 };

static const int unroll_percents[] = { 15, 8, 4 };

#define REMEMBERED_VARIANTS 64
/* The best few variants are refined and timed, if they are estimated within so many percent. */
#define FINALISTS 3
#define DOUBT_PERCENT 3
/* Each takes about as long again as the first, so a long program has no rivals. */
#define MOST_RIVALLED_WORDS 60000

struct contest {
	struct zdpu_reformer r;
	struct zdpu_memo *memo;
	struct zdpu_variant *finalists[FINALISTS]; /* best first */
	struct recipe best_recipe;
	uint64_t tried[REMEMBERED_VARIANTS];
	size_t tries;
	int close_calls; /* in the last variant */
};

void zdpu_variant_del(struct zdpu_variant *variant)
{
	if (!variant)
		return;
	zdpu_vec_fini(&variant->steps.list);
	zdpu_vec_fini(&variant->plan.segments);
	zdpu_machine_graph_fini(&variant->mg);
	free(variant);
}

static bool any_node(const struct zdpu_reformer *r,
		     bool (*holds)(const struct zdpu_target *target, const struct zdpu_node *node))
{
	zdpu_for_each_node(node, r->graph)
		if (holds(r->target, node))
			return true;
	return false;
}

/* Returns whether @signature is new. */
static bool remember(struct contest *c, uint64_t signature)
{
	for (size_t i = 0; i < c->tries; i++)
		if (c->tried[i] == signature)
			return false;
	if (c->tries < ARRAY_SIZE(c->tried))
		c->tried[c->tries++] = signature;
	return true;
}

static int choose_forms(const struct zdpu_reformer *r, struct zdpu_pixel_policy *policy)
{
	int ret = policy->misc_price ? zdpu_reform_pixels(r, policy) : 0;

	zdpu_graph_prune(r->graph);
	if (!ret && zdpu_optimises(r->options, ZDPU_OPT_FOLD))
		ret = zdpu_reform_signals_to_columns(r);
	if (zdpu_optimises(r->options, ZDPU_OPT_VIEWS))
		zdpu_reform_equal_reshapes(r);
	return ret;
}

/* Returns a number that stands for what it changed and is 0 if nothing, or an error. */
static int apply(const struct zdpu_reformer *r, struct recipe *recipe, enum rewrite which)
{
	switch (which) {
	case REWRITE_COLUMN_PHASES:
		return zdpu_reform_dilation(r, ZDPU_AXIS_W);
	case REWRITE_ROW_PHASES:
		return zdpu_reform_dilation(r, ZDPU_AXIS_H);
	case REWRITE_DEPTHWISE_CONCATS:
		return zdpu_reform_depthwise_concats(r);
	case REWRITE_FORMS:
		return choose_forms(r, &recipe->policy);
	case REWRITE_UNROLL:
		return zdpu_reform_unroll(r, recipe->unroll_percent);
	case REWRITE_SIGNAL_STRIDES:
		return zdpu_reform_signal_strides(r);
	default:
		return zdpu_reform_order(r);
	}
}

/* Returns whether the result is a graph that has not been planned yet, or an error. */
static int follow(struct contest *c, const struct zdpu_reformer *r, struct recipe *recipe)
{
	uint64_t signature = 0;

	for (enum rewrite which = 0; which < REWRITES; which++) {
		int changes = recipe->rewrites[which] ? apply(r, recipe, which) : 0;

		if (changes < 0)
			return changes;
		zdpu_graph_prune(r->graph);
		signature = signature * 1000003 + changes;
	}
	signature = signature * 1000003 + recipe->policy.signature;
	signature = 2 * signature + (recipe->stacks && any_node(r, zdpu_can_stack));
	signature = 2 * signature + (recipe->adds_on_conv && any_node(r, zdpu_conv_can_add));
	return remember(c, signature);
}

/*
 * Returns the place of @variant among the finalists, and leaves in it the one that drops out, or
 * NULL. One that costs the same as a finalist is taken for the same code, and drops out itself.
 */
static int rank(struct contest *c, struct zdpu_variant **variant)
{
	struct zdpu_variant **list = c->finalists, *entrant = *variant;
	int place = 0;

	while (place < FINALISTS && list[place] && list[place]->plan.cost < entrant->plan.cost)
		place++;
	if (place == FINALISTS || (list[place] && list[place]->plan.cost == entrant->plan.cost))
		return FINALISTS;
	*variant = list[FINALISTS - 1];
	for (int i = FINALISTS - 1; i > place; i--)
		list[i] = list[i - 1];
	list[place] = entrant;
	return place;
}

static int enter(struct contest *c, const struct zdpu_graph *graph, struct recipe recipe)
{
	struct zdpu_variant *variant = zdpu_calloc(1, sizeof(*variant), c->r.err);
	int ret;

	if (!variant)
		return -ENOMEM;
	variant->mg.target = c->r.target;
	variant->mg.options = c->r.options;
	variant->mg.splits_pixels = recipe.policy.trims;
	variant->mg.stacks = recipe.stacks;
	variant->mg.unrolls = recipe.rewrites[REWRITE_UNROLL];
	variant->mg.adds_on_conv = recipe.adds_on_conv;
	ret = zdpu_machine_graph_build(&variant->mg, graph, c->r.err);
	ret = ret ?: zdpu_plan_graph(&variant->mg, c->memo, &variant->plan, c->r.err);
	if (!ret && rank(c, &variant) == 0)
		c->best_recipe = recipe;
	zdpu_variant_del(variant);
	return ret;
}

static int try_recipe(struct contest *c, struct recipe recipe)
{
	struct zdpu_reformer r = c->r;
	int ret;

	r.graph = zdpu_graph_clone(c->r.graph, r.err);
	if (!r.graph)
		return r.err->code;
	ret = follow(c, &r, &recipe);
	c->close_calls = recipe.policy.close_calls;
	if (ret > 0)
		ret = enter(c, r.graph, recipe);
	zdpu_graph_del(r.graph);
	return ret;
}

/* The rewrites that gain by themselves, and so are made for all variants. */
static int reform_always(const struct zdpu_reformer *r)
{
	static const struct {
		enum zdpu_optimisation optimisation;
		int (*reform)(const struct zdpu_reformer *r);
	} passes[] = {
		{ ZDPU_OPT_VIEWS, zdpu_reform_views },
		{ ZDPU_OPT_VIEWS, zdpu_reform_upsampling },
		{ ZDPU_OPT_POOLS, zdpu_reform_pools },
		{ ZDPU_OPT_BALANCE, zdpu_reform_products },
		{ ZDPU_OPT_STRIDES, zdpu_reform_strides },
		{ ZDPU_OPT_FOLD, zdpu_reform_phases },
		{ ZDPU_OPT_FOLD, zdpu_reform_signals_to_rows },
		{ ZDPU_OPT_FOLD, zdpu_reform_subsampling },
	};
	int ret = 0;

	zdpu_graph_prune(r->graph);
	zdpu_for_each_node(node, r->graph)
		for (int i = 0; i < 2; i++)
			if (node->attrs.window.kernel[i] == 1)
				node->attrs.window.dilation[i] = 1;
	for (size_t i = 0; !ret && i < ARRAY_SIZE(passes); i++) {
		if (zdpu_optimises(r->options, passes[i].optimisation))
			ret = passes[i].reform(r);
		zdpu_graph_prune(r->graph);
	}
	return ret;
}

/* By the lines that each has to write, with no depthwise layer shared. */
static bool is_bound_by_misc_engine(const struct zdpu_machine_graph *mg)
{
	int64_t lines[ZDPU_ENGINES] = { 0 };

	zdpu_vec_for_each(layer, &mg->layers) {
		const struct zdpu_map *map = (*layer)->output;

		lines[zdpu_layer_engine(*layer)] +=
			(int64_t)map->height * map->width * map->groups *
			zdpu_max((*layer)->filters.lines / mg->target->pp, 1);
	}
	return lines[ZDPU_ENGINE_MISC] > 2 * lines[ZDPU_ENGINE_CONV];
}

static int try_unrolling(struct contest *c)
{
	struct recipe recipe = c->best_recipe;
	int ret = 0;

	recipe.rewrites[REWRITE_UNROLL] = true;
	for (size_t i = 0; !ret && i < ARRAY_SIZE(unroll_percents); i++) {
		recipe.unroll_percent = unroll_percents[i];
		ret = try_recipe(c, recipe);
	}
	return ret;
}

static int try_adding(struct contest *c, enum rewrite which, enum zdpu_optimisation optimisation)
{
	struct recipe recipe = c->best_recipe;

	if (!zdpu_optimises(c->r.options, optimisation))
		return 0;
	recipe.rewrites[which] = true;
	recipe.stacks |= which == REWRITE_DEPTHWISE_CONCATS;
	return try_recipe(c, recipe);
}

static int try_rewrites(struct contest *c)
{
	int ret = try_adding(c, REWRITE_DEPTHWISE_CONCATS, ZDPU_OPT_VIEWS);
	struct recipe recipe;

	ret = ret ?: try_adding(c, REWRITE_SIGNAL_STRIDES, ZDPU_OPT_STRIDES);
	ret = ret ?: try_adding(c, REWRITE_COLUMN_PHASES, ZDPU_OPT_PHASES);
	ret = ret ?: try_adding(c, REWRITE_ROW_PHASES, ZDPU_OPT_PHASES);
	if (ret)
		return ret;
	/* Work moves to the engine that has time for it. */
	if (!is_bound_by_misc_engine(&c->finalists[0]->mg))
		return zdpu_optimises(c->r.options, ZDPU_OPT_UNROLL) ? try_unrolling(c) : 0;
	recipe = c->best_recipe;
	recipe.adds_on_conv = zdpu_optimises(c->r.options, ZDPU_OPT_BALANCE);
	return try_recipe(c, recipe);
}

/* The prices are the same for all layers, but some hide a transfer and others do not. */
static int try_close_calls(struct contest *c)
{
	int ret = 0, count = 1;

	for (int i = 0; !ret && i < 2 * count; i++) {
		struct recipe recipe = c->best_recipe;

		recipe.policy.misc_price = recipe.policy.misc_price ?: misc_prices[0];
		recipe.policy.trims = zdpu_optimises(c->r.options, ZDPU_OPT_TRIM);
		recipe.policy.eager &= ~(1U << i / 2);
		*(i % 2 ? &recipe.policy.plain : &recipe.policy.eager) |= 1U << i / 2;
		ret = try_recipe(c, recipe);
		count = c->close_calls;
	}
	return ret;
}

/* Varies one thing at a time, from the best so far. */
static int search_recipes(struct contest *c, struct recipe recipe)
{
	int ret = 0;

	for (size_t i = 1; !ret && i < ARRAY_SIZE(misc_prices); i++) {
		recipe.policy.misc_price = misc_prices[i];
		ret = try_recipe(c, recipe);
	}
	recipe.policy.misc_price = c->best_recipe.policy.misc_price ?: misc_prices[0];
	recipe.policy.trims = zdpu_optimises(c->r.options, ZDPU_OPT_TRIM);
	for (size_t i = 0; !ret && i < ARRAY_SIZE(transfer_prices); i++) {
		recipe.policy.transfer_price = transfer_prices[i];
		ret = try_recipe(c, recipe);
	}
	recipe = c->best_recipe;
	recipe.rewrites[REWRITE_ORDER] = false;
	ret = ret ?: try_recipe(c, recipe);
	recipe = c->best_recipe;
	recipe.stacks = zdpu_optimises(c->r.options, ZDPU_OPT_VIEWS);
	ret = ret ?: try_recipe(c, recipe);
	ret = ret ?: try_rewrites(c);
	return ret || !zdpu_optimises(c->r.options, ZDPU_OPT_FOLD) ? ret : try_close_calls(c);
}

static bool has_rival(const struct contest *c, int place)
{
	const struct zdpu_variant *first = c->finalists[0];

	return zdpu_optimises(c->r.options, ZDPU_OPT_REHEARSE) && c->finalists[place] &&
	       first->plan.words <= MOST_RIVALLED_WORDS &&
	       100 * c->finalists[place]->plan.cost <= (100 + DOUBT_PERCENT) * first->plan.cost;
}

/* Gives the finalists their steps, and returns the place of the quickest, or an error. */
static int hold_final(const struct contest *c)
{
	int64_t least = INT64_MAX;
	int winner = 0;

	for (int i = 0; !i || (i < FINALISTS && has_rival(c, i)); i++) {
		struct zdpu_variant *v = c->finalists[i];
		int ret = zdpu_plan_steps(&v->mg, &v->plan, &v->steps, c->r.err);
		struct zdpu_modelled_cycles cycles;
		int64_t cost;

		if (ret || !has_rival(c, 1))
			return ret;
		ret = zdpu_rehearse(&v->mg, &v->steps, 0, &cycles, c->r.err);
		if (ret)
			return ret == -ENOSPC ? winner : ret;
		cost = zdpu_tiling_cost(cycles.alone, cycles.contended, v->plan.bytes);
		if (cost < least) {
			least = cost;
			winner = i;
		}
	}
	return winner;
}

struct zdpu_variant *zdpu_best_variant(struct zdpu_graph *primitives,
				       const struct zdpu_target *target,
				       const struct zdpu_codegen_options *options,
				       struct zdpu_error *err)
{
	struct contest c = { { primitives, target, options, err },
			     zdpu_calloc(1, sizeof(*c.memo), err) };
	struct recipe first = {
		.policy = { misc_prices[0], transfer_prices[0] },
		.rewrites = { [REWRITE_FORMS] = true,
			      [REWRITE_ORDER] = zdpu_optimises(options, ZDPU_OPT_REORDER) },
	};
	int ret = c.memo ? reform_always(&c.r) : -ENOMEM;

	ret = ret ?: try_recipe(&c, first);
	if (!ret && zdpu_optimises(options, ZDPU_OPT_SEARCH))
		ret = search_recipes(&c, first);
	free(c.memo);
	ret = ret ?: hold_final(&c);
	for (int i = 0; i < FINALISTS; i++)
		if (i != ret)
			zdpu_variant_del(c.finalists[i]);
	return ret < 0 ? NULL : c.finalists[ret];
}
