// SPDX-License-Identifier: MIT
/* The order of the simplifying passes. */
#include "simplify/rules.h"

/* A pass finishes its own work in one sweep, so real models need only a few rounds. */
#define MAX_ROUNDS 16
/* Far more than any graph needs. It bounds the time, should two rules ever undo each other. */
#define REWRITES_PER_NODE 64

static simplify_rule_fn *const layout_rules[] = {
	simplify_drop_identity,
	simplify_drop_empty_parts,
	simplify_drop_fake_quant,
	simplify_move_weights,
	simplify_find_dilation,
	simplify_find_shuffle,
	simplify_compose_pair,
	simplify_canonicalise,
	simplify_gather_to_slice,
	simplify_slice_concat,
	simplify_join_slices,
	simplify_unstack_sum,
	simplify_matmul_to_dense,
	simplify_unwrap_dense,
	simplify_reshape_before_transpose,
	simplify_sink_view,
	simplify_sink_reshape,
	simplify_finish_layout,
	simplify_join_transposes,
	NULL,
};

/* These come before fusion, which would take the "+ 3" of a hard sigmoid for a bias. */
static simplify_rule_fn *const idiom_rules[] = {
	simplify_find_gated,	 simplify_find_hard_sigmoid,   simplify_find_leaky_relu,
	simplify_find_normalize, simplify_find_space_to_depth, NULL,
};

static simplify_rule_fn *const fusion_rules[] = {
	simplify_fuse_scale_and_bias,
	simplify_fuse_average_factor,
	simplify_fuse_activation,
	simplify_fuse_pad,
	simplify_fuse_crop,
	simplify_permute_dense_input,
	simplify_permute_dense_output,
	simplify_permute_filters,
	NULL,
};

static int fold_constants(struct simplifier *s)
{
	struct zdpu_builder b = zdpu_builder_append(s->graph, s->err);

	zdpu_for_each_node_safe(node, s->graph)
		if (node->output_count && !zdpu_fold(&b, node->outputs[0]))
			return s->err->code;
	return 0;
}

static int run_round(struct simplifier *s)
{
	s->changed = false;
	if (fold_constants(s) || simplify_find_destinations(s) || simplify_sweep(s, layout_rules) ||
	    simplify_merge(s) || simplify_sweep(s, idiom_rules) || simplify_sweep(s, fusion_rules))
		return s->err->code;
	return 0;
}

static int run_to_fixed_point(struct simplifier *s)
{
	int rounds = 0;

	do {
		if (run_round(s))
			return s->err->code;
	} while (s->changed && ++rounds < MAX_ROUNDS);
	return 0;
}

int zdpu_simplify(struct zdpu_graph *graph, const struct zdpu_simplify_options *options,
		  struct zdpu_error *err)
{
	static const struct zdpu_simplify_options defaults;
	struct simplifier s = { .graph = graph, .options = options ?: &defaults, .err = err };
	int ret;

	err->code = 0;
	zdpu_graph_prune(graph);
	s.budget = REWRITES_PER_NODE * graph->node_count;
	ret = run_to_fixed_point(&s);
	/* Transposes that move nothing were kept as hints of the layout. Now they can go. */
	s.layout_is_final = true;
	if (!ret)
		ret = run_to_fixed_point(&s);
	zdpu_vec_fini(&s.hashes);
	zdpu_vec_fini(&s.destinations);
	zdpu_vec_fini(&s.unused);
	return ret;
}
