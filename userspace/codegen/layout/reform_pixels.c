// SPDX-License-Identifier: MIT
/*
 * Choosing a form for every tensor. A reader that wants another form than its input was made in has
 * to go through DDR, so the choices hang together. On a tree, dynamic programming finds the best;
 * on a graph, the cost of a tensor is shared among its readers, as in technology mapping.
 */
#include <math.h>

#include "codegen/layout/form.h"
#include "codegen/machine/views.h"
#include "isa/timing.h"

/* In cycles of the conv engine. Transfers mostly hide behind operations, so they count for less. */
#define LINE_TRANSFER_COST (0.5 * ZDPU_LOAD_LINE_RATE / ZDPU_RATE_UNIT)
/* A trip through DDR takes the bus both ways, and the engines run dry at the cut. */
#define DETOUR_BYTE_COST \
	(0.8 * (ZDPU_LOAD_BEAT_RATE + ZDPU_SAVE_BEAT_RATE) / ZDPU_RATE_UNIT / ZDPU_BEAT_BYTES)
#define DETOUR_COST (2 * ZDPU_DDR_LATENCY + 5 * ZDPU_OPERATION_CYCLES)

struct choice {
	double cost[ZDPU_FORMS];	 /* of making it in that form, and of all before it */
	struct zdpu_way way[ZDPU_FORMS]; /* that has that cost */
	uint32_t wanted;		 /* the forms that its readers have chosen */
	int readers, form;
};

struct chooser {
	const struct zdpu_reformer *r;
	struct choice *choices; /* by tensor */
	double misc_price;
};

static bool is_computed(const struct zdpu_tensor *tensor)
{
	return tensor->producer && !zdpu_op_is_view(tensor->producer->op);
}

static double count_lines(const struct zdpu_target *target, const struct zdpu_shape *shape)
{
	return (double)shape->dim[ZDPU_AXIS_H] * shape->dim[ZDPU_AXIS_W] *
	       zdpu_ceil_div(shape->dim[ZDPU_AXIS_C], target->cp);
}

static double transfer_cost(const struct chooser *c, const struct zdpu_tensor *tensor, int form)
{
	struct zdpu_shape shape;

	zdpu_form_shape(c->r->target, tensor, form, &shape);
	return LINE_TRANSFER_COST * count_lines(c->r->target, &shape);
}

static double detour_cost(const struct chooser *c, const struct zdpu_tensor *tensor, int from,
			  int to)
{
	return DETOUR_COST + DETOUR_BYTE_COST * zdpu_tensor_bytes(tensor) +
	       transfer_cost(c, tensor, from) + transfer_cost(c, tensor, to);
}

static int count_readers(const struct zdpu_tensor *tensor)
{
	int count = 0;

	zdpu_for_each_use(use, tensor)
		count++;
	return count;
}

/* What it costs one reader to have @tensor in @form. */
static double operand_cost(const struct chooser *c, const struct zdpu_tensor *tensor, int form)
{
	const struct choice *choice = &c->choices[tensor->id];
	double least = INFINITY;

	if (!is_computed(tensor)) {
		bool gaps = zdpu_made_by(tensor, ZDPU_OP_SLICE) && form != 1;

		return transfer_cost(c, tensor, form) +
		       (gaps ? 2 * detour_cost(c, tensor, 1, form) : 0);
	}
	for (int made = 0; made < ZDPU_FORMS; made++)
		if (isfinite(choice->cost[made]))
			least = fmin(
				least,
				choice->cost[made] / choice->readers +
					(made == form ? 0 : detour_cost(c, tensor, made, form)));
	return least;
}

/* What the views and ports that take @tensor pay if it is made in @form. */
static double delivery_cost(const struct chooser *c, const struct zdpu_tensor *tensor, int form)
{
	double cost = tensor->output_count * transfer_cost(c, tensor, form);

	zdpu_for_each_use(use, tensor) {
		if (zdpu_op_is_view(use->node->op))
			cost += transfer_cost(c, tensor, form);
		if (zdpu_joins_with_gaps(use->node) && form != 1)
			cost += 2 * detour_cost(c, tensor, form, 1);
	}
	return cost;
}

static int64_t filter_lines(const struct chooser *c, const struct zdpu_node *node,
			    const struct zdpu_window *window, int64_t channels, int64_t results)
{
	const struct zdpu_target *target = c->r->target;
	int64_t lines = window->kernel[1] * zdpu_ceil_div(channels, target->cp);

	if (!is_computed(node->inputs[0]) &&
	    zdpu_can_augment(target, c->r->options, window, channels, results))
		lines = zdpu_ceil_div(window->kernel[1] * channels, target->cp);
	return window->kernel[0] * lines;
}

static double band_cycles(int64_t rows, int lanes, int64_t results, int64_t steps, int ports)
{
	int64_t full = rows / lanes;
	double cycles = (double)full * zdpu_operation_work(results, steps, lanes, ports);

	return cycles +
	       (rows % lanes ? zdpu_operation_work(results, steps, rows % lanes, ports) : 0);
}

static double way_cost(const struct chooser *c, const struct zdpu_node *node, struct zdpu_way way)
{
	const struct zdpu_target *target = c->r->target;
	struct zdpu_window window;
	struct zdpu_shape in, out;
	int64_t groups, steps;

	if (!zdpu_form_shape(target, node->inputs[0], way.in, &in) ||
	    !zdpu_form_shape(target, node->outputs[0], way.out, &out) ||
	    !zdpu_way_window(target, node, way, &window))
		return INFINITY;
	groups = zdpu_ceil_div(out.dim[ZDPU_AXIS_C], target->cp);
	if (!way.on_conv)
		return c->misc_price * band_cycles(out.dim[ZDPU_AXIS_H], target->ap,
						   out.dim[ZDPU_AXIS_W] * groups,
						   (int64_t)window.kernel[0] * window.kernel[1],
						   target->alu_write_parallel);
	steps = filter_lines(c, node, &window, in.dim[ZDPU_AXIS_C], out.dim[ZDPU_AXIS_W]);
	return groups * band_cycles(out.dim[ZDPU_AXIS_H], target->pp, out.dim[ZDPU_AXIS_W], steps,
				    target->conv_write_parallel) +
	       zdpu_min(out.dim[ZDPU_AXIS_C], target->cp) *
		       (ZDPU_INSN_FETCH_CYCLES + LINE_TRANSFER_COST * groups * steps);
}

static bool is_plain(const struct zdpu_node *node, struct zdpu_way way)
{
	return way.in == 1 && way.out == 1 && way.on_conv == zdpu_is_full_conv(node);
}

static bool is_allowed(const struct chooser *c, const struct zdpu_node *node, struct zdpu_way way)
{
	const struct zdpu_codegen_options *options = c->r->options;

	return (zdpu_optimises(options, ZDPU_OPT_FOLD) || (way.in == 1 && way.out == 1)) &&
	       (zdpu_optimises(options, ZDPU_OPT_BALANCE) ||
		way.on_conv == zdpu_is_full_conv(node));
}

static void price_form(const struct chooser *c, const struct zdpu_node *node, int in)
{
	struct choice *choice = &c->choices[node->outputs[0]->id];
	double operands = NAN;

	for (int i = 0; i < 2 * ZDPU_FORMS; i++) {
		struct zdpu_way way = { (int8_t)in, (int8_t)(i / 2), i % 2 };
		double cost = is_allowed(c, node, way) ? way_cost(c, node, way) : INFINITY;

		if (isinf(cost))
			continue;
		if (isnan(operands)) {
			operands = 0;
			for (int j = 0; j < zdpu_map_inputs(node); j++)
				operands += operand_cost(c, node->inputs[j], in);
		}
		/* The estimate is rough, so a change must gain something. */
		cost = cost * (is_plain(node, way) ? 1 : 1.03) + operands +
		       delivery_cost(c, node->outputs[0], way.out);
		if (cost < choice->cost[way.out]) {
			choice->cost[way.out] = cost;
			choice->way[way.out] = way;
		}
	}
}

static void price_node(const struct chooser *c, const struct zdpu_node *node)
{
	struct choice *choice = &c->choices[node->outputs[0]->id];
	struct zdpu_shape shape;

	choice->readers = zdpu_max(count_readers(node->outputs[0]), 1);
	for (int form = 0; form < ZDPU_FORMS; form++)
		choice->cost[form] = INFINITY;
	for (int in = 0; in < ZDPU_FORMS; in++)
		if (zdpu_form_shape(c->r->target, node->inputs[0], in, &shape))
			price_form(c, node, in);
}

static void choose_node(const struct chooser *c, const struct zdpu_node *node)
{
	struct choice *choice = &c->choices[node->outputs[0]->id];
	double least = INFINITY;

	for (int form = 0; form < ZDPU_FORMS; form++) {
		double cost = choice->cost[form];

		for (int other = 0; isfinite(cost) && other < ZDPU_FORMS; other++)
			if (other != form && choice->wanted & 1U << other)
				cost += detour_cost(c, node->outputs[0], form, other);
		if (cost < least) {
			least = cost;
			choice->form = form;
		}
	}
	for (int i = 0; i < zdpu_map_inputs(node); i++)
		c->choices[node->inputs[i]->id].wanted |= 1U << choice->way[choice->form].in;
}

int zdpu_reform_pixels(const struct zdpu_reformer *r, double misc_price, uint64_t *signature)
{
	struct chooser c = { r, zdpu_calloc(r->graph->tensor_ids, sizeof(struct choice), r->err),
			     misc_price };
	int ret = 0;

	*signature = 0;
	if (!c.choices)
		return -ENOMEM;
	zdpu_for_each_node(node, r->graph)
		if (!zdpu_op_is_view(node->op))
			price_node(&c, node);
	zdpu_for_each_node_reverse(node, r->graph)
		if (!zdpu_op_is_view(node->op))
			choose_node(&c, node);
	zdpu_for_each_node_safe(node, r->graph) {
		const struct choice *choice = &c.choices[node->outputs[0]->id];
		struct zdpu_way way = choice->way[choice->form];

		if (ret || zdpu_op_is_view(node->op) || is_plain(node, way))
			continue;
		*signature = *signature * 1000003 + (node->id << 16) +
			     (way.in << 8 | way.out << 1 | way.on_conv) + 1;
		ret = zdpu_way_apply(r, node, way);
	}
	free(c.choices);
	return ret;
}
