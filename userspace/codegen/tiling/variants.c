// SPDX-License-Identifier: MIT
#include "codegen/tiling/variants.h"

#include "codegen/layout/reform.h"

/* How to derive a variant from the graph. */
struct recipe {
	double misc_price; /* 0 leaves the pixels as they are */
	bool reorder;
};

static const double misc_prices[] = { 0.5, 1.2, 0.15, 0 };

struct contest {
	struct zdpu_reformer r;
	struct zdpu_variant *best;
	struct recipe best_recipe;
	uint64_t tried[ARRAY_SIZE(misc_prices) + 1];
	size_t tries;
};

void zdpu_variant_del(struct zdpu_variant *variant)
{
	if (!variant)
		return;
	zdpu_vec_fini(&variant->plan.segments);
	zdpu_machine_graph_fini(&variant->mg);
	free(variant);
}

/* Returns whether the result is a graph that has not been planned yet, or an error. */
static int follow(struct contest *c, const struct zdpu_reformer *r, struct recipe recipe)
{
	uint64_t signature = 0;
	int ret = recipe.misc_price ? zdpu_reform_pixels(r, recipe.misc_price, &signature) : 0;

	if (ret)
		return ret;
	zdpu_graph_prune(r->graph);
	if (recipe.reorder)
		ret = zdpu_reform_order(r);
	if (ret < 0)
		return ret;
	signature = 2 * signature + ret;
	for (size_t i = 0; i < c->tries; i++)
		if (c->tried[i] == signature)
			return false;
	c->tried[c->tries++] = signature;
	return true;
}

static int enter(struct contest *c, const struct zdpu_graph *graph, struct recipe recipe)
{
	struct zdpu_variant *variant = zdpu_calloc(1, sizeof(*variant), c->r.err);
	int ret;

	if (!variant)
		return -ENOMEM;
	variant->mg.target = c->r.target;
	variant->mg.options = c->r.options;
	ret = zdpu_machine_graph_build(&variant->mg, graph, c->r.err);
	ret = ret ?: zdpu_plan_graph(&variant->mg, &variant->plan, c->r.err);
	if (ret || (c->best && c->best->plan.cost <= variant->plan.cost)) {
		zdpu_variant_del(variant);
		return ret;
	}
	zdpu_variant_del(c->best);
	c->best = variant;
	c->best_recipe = recipe;
	return 0;
}

static int try_recipe(struct contest *c, struct recipe recipe)
{
	struct zdpu_reformer r = c->r;
	int ret;

	r.graph = zdpu_graph_clone(c->r.graph, r.err);
	if (!r.graph)
		return r.err->code;
	ret = follow(c, &r, recipe);
	if (ret > 0)
		ret = enter(c, r.graph, recipe);
	zdpu_graph_del(r.graph);
	return ret;
}

static int reform_windows(const struct zdpu_reformer *r)
{
	int ret = 0;

	zdpu_graph_prune(r->graph);
	zdpu_for_each_node(node, r->graph)
		for (int i = 0; i < 2; i++)
			if (node->attrs.window.kernel[i] == 1)
				node->attrs.window.dilation[i] = 1;
	if (zdpu_optimises(r->options, ZDPU_OPT_POOLS))
		ret = zdpu_reform_pools(r);
	if (zdpu_optimises(r->options, ZDPU_OPT_FOLD))
		ret = ret				 ?:
			      zdpu_reform_subsampling(r) ?:
			      zdpu_reform_phases(r)	 ?:
							   zdpu_reform_flat_maps(r);
	zdpu_graph_prune(r->graph);
	return ret;
}

struct zdpu_variant *zdpu_best_variant(struct zdpu_graph *primitives,
				       const struct zdpu_target *target,
				       const struct zdpu_codegen_options *options,
				       struct zdpu_error *err)
{
	struct contest c = { .r = { primitives, target, options, err } };
	bool search = zdpu_optimises(options, ZDPU_OPT_SEARCH);
	bool reorder = zdpu_optimises(options, ZDPU_OPT_REORDER);
	int ret = reform_windows(&c.r);

	for (size_t i = 0; !ret && i < (search ? ARRAY_SIZE(misc_prices) : 1); i++)
		ret = try_recipe(&c, (struct recipe){ misc_prices[i], reorder });
	if (!ret && search && reorder)
		ret = try_recipe(&c, (struct recipe){ c.best_recipe.misc_price, false });
	if (!ret)
		return c.best;
	zdpu_variant_del(c.best);
	return NULL;
}
