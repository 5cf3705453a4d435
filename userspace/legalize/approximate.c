// SPDX-License-Identifier: MIT
/* Curves whose positions are fixed, as the nodes that compute them: nearly, or exactly. */
#include <string.h>

#include "cpu/cpu.h"
#include "dpu/capabilities.h"
#include "dpu/cost.h"
#include "dpu/curve.h"
#include "dpu/emit.h"
#include "dpu/rules.h"
#include "legalize/legalize.h"

/* Beyond this, a curve's own positions might leave the IR's range. */
#define MAX_CURVE_POSITION 24
/* No ramp is steep enough for a coarser sigmoid or tanh, and both are flat beyond this range. */
#define COARSEST_STEP_INPUT 4

bool zdpu_can_approximate(const struct zdpu_node *node)
{
	return zdpu_is_curve(node) && node->inputs[0]->dtype == ZDPU_FIX8 &&
	       !zdpu_needs_cpu(node) && zdpu_tensor_elements(node->inputs[0]);
}

static struct zdpu_tensor *emit_ramp(struct zdpu_builder *b, struct zdpu_tensor *x,
				     const struct zdpu_ramp *ramp, enum zdpu_activation act)
{
	struct zdpu_shape vector = ZDPU_SHAPE(zdpu_channels(x));
	int sum = ZDPU_RAMP_POSITION + ramp->shift;
	struct zdpu_tensor *factor = zdpu_emit_filled(b, vector, sum - x->position, ramp->factor);
	struct zdpu_tensor *bias = zdpu_emit_filled(b, vector, sum - ramp->bias_shift, ramp->bias);

	x = ZDPU_EMIT(b, ZDPU_OP_AFFINE, ZDPU_ATTRS(.axis = ZDPU_AXIS_C, .act = act), x, factor,
		      bias);
	return zdpu_with_position(x, ZDPU_RAMP_POSITION);
}

/* The ramps become neighbouring rows, so that one window weighs and adds them all. */
static struct zdpu_tensor *emit_sum(struct zdpu_builder *b, struct zdpu_tensor *x,
				    const struct zdpu_curve *curve)
{
	const int64_t phases[2] = { curve->count, 1 }, channels = zdpu_channels(x);
	const int64_t size[2] = { x->shape.dim[ZDPU_AXIS_H] * curve->count,
				  x->shape.dim[ZDPU_AXIS_W] };
	struct zdpu_attrs attrs = { .window.stride = { curve->count, 1 }, .groups = (int)channels };
	struct zdpu_tensor *ramps[ZDPU_MAX_RAMPS] = { NULL }, *weights, *bias;
	int sum = curve->output_position + curve->shift;

	for (int i = 0; i < curve->count; i++)
		ramps[i] = emit_ramp(b, x, &curve->ramps[i],
				     curve->ramps[i].rectified ? ZDPU_ACT_RELU : ZDPU_ACT_NONE);
	weights = zdpu_emit_filled(b, ZDPU_SHAPE(channels, curve->count, 1, 1),
				   sum - ZDPU_RAMP_POSITION, 0);
	bias = zdpu_emit_filled(b, ZDPU_SHAPE(channels), sum - curve->bias_shift, curve->bias);
	if (!weights || !bias)
		return NULL;
	for (int64_t i = 0; i < channels * curve->count; i++)
		zdpu_values(weights)[i] = (int8_t)curve->weights[i % curve->count];
	return zdpu_emit_conv(b, &attrs, zdpu_emit_interleave(b, phases, ramps, size), weights,
			      bias, curve->output_position);
}

static int replace_by_curve(struct zdpu_builder *b, struct zdpu_node *node,
			    const struct zdpu_curve *curve)
{
	struct zdpu_tensor *x = zdpu_view_image(b, node->inputs[0]), *out = node->outputs[0];

	x = zdpu_emit_fix(b, x, curve->input_position);
	if (x && curve->gated)
		x = ZDPU_EMIT(b, ZDPU_OP_MUL, NULL, x,
			      emit_ramp(b, x, curve->ramps, ZDPU_ACT_RELU));
	else if (x)
		x = emit_sum(b, x, curve);
	x = zdpu_emit_fix(b, zdpu_with_position(x, curve->output_position), out->position);
	return zdpu_replace_node(b, node, zdpu_emit_reshape(b, x, out->shape));
}

struct approximator {
	ZDPU_VEC(struct zdpu_curve) curves; /* a model has many curves, but few positions */
	int count;
	double error;
	const char *worst;
};

static const struct zdpu_curve *curve_for(struct approximator *a, const struct zdpu_node *node,
					  struct zdpu_error *err)
{
	int coarsest = node->op == ZDPU_OP_SILU ? -MAX_CURVE_POSITION : COARSEST_STEP_INPUT;
	struct zdpu_curve wanted = {
		node->op,
		(int)zdpu_clamp(node->inputs[0]->position, coarsest, MAX_CURVE_POSITION),
		(int)zdpu_clamp(node->outputs[0]->position, -MAX_CURVE_POSITION,
				MAX_CURVE_POSITION),
	};

	zdpu_vec_for_each(curve, &a->curves)
		if (curve->op == wanted.op && curve->input_position == wanted.input_position &&
		    curve->output_position == wanted.output_position)
			return curve;
	zdpu_fit_curve(&wanted);
	return zdpu_vec_push(&a->curves, wanted, err) ? NULL :
							&a->curves.items[a->curves.count - 1];
}

static int approximate_all(struct approximator *a, struct zdpu_graph *graph, struct zdpu_error *err)
{
	zdpu_for_each_node_safe(node, graph) {
		struct zdpu_builder b = zdpu_builder_at(graph, node, err);
		const struct zdpu_curve *curve;

		if (!zdpu_can_approximate(node))
			continue;
		curve = curve_for(a, node, err);
		if (!curve || replace_by_curve(&b, node, curve))
			return err->code;
		a->count++;
		if (curve->error >= a->error) {
			a->error = curve->error;
			a->worst = node->name;
		}
	}
	return 0;
}

int zdpu_approximate(struct zdpu_graph *graph, struct zdpu_error *err)
{
	struct approximator a = { 0 };
	int ret = approximate_all(&a, graph, err);

	zdpu_vec_fini(&a.curves);
	if (ret || !a.count)
		return ret;
	zdpu_graph_prune(graph);
	return zdpu_graph_note(
		graph, err, "approximated",
		"%d activation%s approximated on the DPU. The largest error over the calibrated range is %.2f output steps, in '%s'.",
		a.count, a.count == 1 ? " is" : "s are", a.error, a.worst);
}

#define LEVELS 256

struct exact_form {
	int8_t table[LEVELS];
	struct zdpu_curve curve;
};

typedef ZDPU_VEC(struct exact_form) exact_forms;

static int tabulate(const struct zdpu_node *node, int8_t *table, struct zdpu_error *err)
{
	struct zdpu_tensor x = *node->inputs[0], y = *node->outputs[0];
	struct zdpu_node all = *node;
	int8_t inputs[LEVELS];

	x.shape = y.shape = ZDPU_SHAPE(LEVELS);
	all.inputs = (struct zdpu_tensor *[]){ &x };
	all.outputs = (struct zdpu_tensor *[]){ &y };
	for (int i = 0; i < LEVELS; i++)
		inputs[i] = (int8_t)(i + INT8_MIN);
	return zdpu_reference_run(&all, (const void *[]){ inputs }, (void *[]){ table }, err);
}

static int find_exact_form(exact_forms *known, const struct zdpu_node *node,
			   struct zdpu_curve *curve, struct zdpu_error *err)
{
	struct exact_form form = { 0 };

	if (tabulate(node, form.table, err))
		return err->code;
	zdpu_vec_for_each(other, known) {
		if (!memcmp(other->table, form.table, LEVELS)) {
			*curve = other->curve;
			return 0;
		}
	}
	if (zdpu_fit_exact_curve(&form.curve, form.table, err))
		return err->code;
	*curve = form.curve;
	return zdpu_vec_push(known, form, err);
}

static bool is_for_dpu(const struct zdpu_node *node, const struct zdpu_machine *machine)
{
	struct zdpu_refusal why;

	return node && !zdpu_needs_cpu(node) && zdpu_runs_on_dpu(node, machine, &why);
}

/* Whether @node is a table that stands between two nodes of the DPU. */
static bool cuts_the_model(const struct zdpu_node *node, const struct zdpu_machine *machine)
{
	bool read = false;

	if (zdpu_capability(node->op)->role != ZDPU_ROLE_CURVE || zdpu_needs_cpu(node) ||
	    node->inputs[0]->dtype != ZDPU_FIX8 || !zdpu_tensor_elements(node->inputs[0]) ||
	    abs(node->inputs[0]->position) > MAX_CURVE_POSITION ||
	    abs(node->outputs[0]->position) > MAX_CURVE_POSITION)
		return false;
	zdpu_for_each_use(use, node->outputs[0])
		read |= is_for_dpu(use->node, machine) &&
			!zdpu_op_is(use->node->op, ZDPU_OPF_CONVERSION);
	return read && is_for_dpu(node->inputs[0]->producer, machine);
}

/* Each ramp is a pass over the tensor, and so is reading it again for the sum. */
static bool beats_the_cut(const struct zdpu_node *node, int ramps,
			  const struct zdpu_machine *machine)
{
	return 2 * ramps * zdpu_light_node_ns(node, &machine->target) <
	       zdpu_cpu_node_ns(node) + 2 * zdpu_transfer_ns(node->inputs[0]) + ZDPU_LAUNCH_NS;
}

int zdpu_lower_tables(struct zdpu_graph *graph, const struct zdpu_machine *machine,
		      struct zdpu_error *err)
{
	exact_forms known = { 0 };
	int ret = 0;

	zdpu_for_each_node_safe(node, graph) {
		struct zdpu_builder b = zdpu_builder_at(graph, node, err);
		struct zdpu_curve curve = { 0 };

		if (ret || !cuts_the_model(node, machine))
			continue;
		ret = find_exact_form(&known, node, &curve, err);
		curve.input_position = node->inputs[0]->position;
		curve.output_position = node->outputs[0]->position;
		if (!ret && curve.count && beats_the_cut(node, curve.count, machine))
			ret = replace_by_curve(&b, node, &curve);
	}
	zdpu_vec_fini(&known);
	return ret;
}
