// SPDX-License-Identifier: MIT
/* Rewrites that placement has to see, because they change a result or where a node can run. */
#include "dpu/emit.h"
#include "dpu/positions.h"
#include "dpu/rules.h"
#include "legalize/legalize.h"

struct legalizer {
	struct zdpu_builder b;
	const struct zdpu_machine *machine;
};

/* The save engine writes one byte for each pixel. Widening it is left to the host. */
static int narrow_arg_max(struct legalizer *s, struct zdpu_node *node)
{
	struct zdpu_tensor *x = node->inputs[0], *out = node->outputs[0];
	struct zdpu_builder *b = &s->b;
	struct zdpu_refusal why;

	if (!zdpu_runs_on_dpu(node, s->machine, &why) ||
	    (out->dtype == ZDPU_INT8 && node->attrs.keep_dims &&
	     node->attrs.axis == x->shape.rank - 1))
		return 0;
	x = ZDPU_EMIT(b, ZDPU_OP_ARG_MAX,
		      ZDPU_ATTRS(.axis = ZDPU_AXIS_C, .keep_dims = true, .dtype = ZDPU_INT8),
		      zdpu_view_pixels(b, x, x->shape.dim[node->attrs.axis]));
	b->source_count = 0;
	if (out->dtype == ZDPU_FIX8)
		x = zdpu_emit_fix(b,
				  ZDPU_EMIT(b, ZDPU_OP_CAST, ZDPU_ATTRS(.dtype = ZDPU_FLOAT32), x),
				  out->position);
	else if (out->dtype != ZDPU_INT8)
		x = ZDPU_EMIT(b, ZDPU_OP_CAST, ZDPU_ATTRS(.dtype = out->dtype), x);
	return zdpu_replace_node(b, node, zdpu_emit_reshape(b, x, out->shape));
}

/* A vector of the nearest value that eight bits can hold, which replaces *@value. */
static struct zdpu_tensor *emit_coefficient(struct zdpu_builder *b, float *value, int64_t count)
{
	int factor, shift;

	*value = zdpu_nearest_slope(*value, &factor, &shift);
	return zdpu_emit_filled(b, ZDPU_SHAPE(count), shift, factor);
}

static int round_hard_sigmoid(struct legalizer *s, struct zdpu_node *node)
{
	struct zdpu_tensor *x = node->inputs[0], *scale, *bias;
	float alpha = node->attrs.alpha, beta = node->attrs.beta;
	int position = node->outputs[0]->position;
	struct zdpu_builder *b = &s->b;

	if (zdpu_is_dpu_hard_sigmoid(&node->attrs) || !x->shape.rank)
		return 0;
	scale = emit_coefficient(b, &alpha, zdpu_channels(x));
	bias = emit_coefficient(b, &beta, zdpu_channels(x));
	x = ZDPU_EMIT(b, ZDPU_OP_AFFINE,
		      ZDPU_ATTRS(.axis = x->shape.rank - 1, .act = ZDPU_ACT_RELU), x, scale, bias);
	x = ZDPU_EMIT(b, ZDPU_OP_CLIP, ZDPU_ATTRS(.alpha = 0, .beta = 1),
		      zdpu_with_position(x, position));
	if (x && (alpha != node->attrs.alpha || beta != node->attrs.beta) &&
	    zdpu_graph_note(b->graph, b->err, "rounded-hard-sigmoid",
			    "The hard sigmoid '%s' runs as %g x + %g in place of %g x + %g.",
			    node->name, alpha, beta, node->attrs.alpha, node->attrs.beta))
		return -ENOMEM;
	return zdpu_replace_node(b, node, x);
}

/* Only the engines with weights apply the slope before they round. */
static bool leaky_is_exact(const struct legalizer *s, const struct zdpu_node *node)
{
	int first, second;

	if (node->op == ZDPU_OP_CONVERT)
		return true;
	if (!(s->machine->target.features & ZDPU_FEATURE_CONV_LEAKY_RELU) ||
	    node->op == ZDPU_OP_MUL)
		return false;
	if (zdpu_op_is(node->op, ZDPU_OPF_WEIGHTED))
		return true;
	first = node->inputs[0]->position;
	second = node->inputs[1]->position;
	return node->outputs[0]->position <= zdpu_min(first, second) + ZDPU_UNIT_POSITION &&
	       (node->op == ZDPU_OP_SUB || abs(first - second) <= ZDPU_ADD_GUARD_BITS);
}

static int unfuse_leaky(struct legalizer *s, struct zdpu_node *node)
{
	struct zdpu_tensor *x;

	if (leaky_is_exact(s, node))
		return 0;
	node->attrs.act = ZDPU_ACT_NONE;
	x = zdpu_emit(&s->b, node->op, &node->attrs, node->input_count, node->inputs);
	x = ZDPU_EMIT(&s->b, ZDPU_OP_LEAKY_RELU, ZDPU_ATTRS(.alpha = ZDPU_LEAKY_SLOPE),
		      zdpu_with_position(x, node->outputs[0]->position));
	if (x && zdpu_graph_note(s->b.graph, s->b.err, "unfused-leaky",
				 "'%s' is rounded to int8 before its leaky ReLU as well as after.",
				 node->name))
		return -ENOMEM;
	return zdpu_replace_node(&s->b, node, x);
}

static int legalize_node(struct legalizer *s, struct zdpu_node *node)
{
	if (zdpu_needs_cpu(node) || !node->input_count || node->inputs[0]->dtype != ZDPU_FIX8)
		return 0;
	if (node->op == ZDPU_OP_ARG_MAX)
		return narrow_arg_max(s, node);
	if (node->op == ZDPU_OP_RESIZE)
		return zdpu_round_resize(&s->b, node);
	if (node->op == ZDPU_OP_HARD_SIGMOID)
		return round_hard_sigmoid(s, node);
	if (zdpu_op_is(node->op, ZDPU_OPF_FUSES_ACT) && node->attrs.act == ZDPU_ACT_LEAKY)
		return unfuse_leaky(s, node);
	return 0;
}

int zdpu_legalize(struct zdpu_graph *graph, const struct zdpu_machine *machine,
		  struct zdpu_error *err)
{
	struct legalizer s = { .machine = machine };

	zdpu_for_each_node_safe(node, graph) {
		s.b = zdpu_builder_at(graph, node, err);
		if (legalize_node(&s, node))
			return err->code;
	}
	zdpu_graph_prune(graph);
	return 0;
}
