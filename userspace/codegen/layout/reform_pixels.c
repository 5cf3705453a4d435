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

#define LINE_CYCLES ((double)ZDPU_LOAD_LINE_RATE / ZDPU_RATE_UNIT)
#define RUN_CYCLES ((double)ZDPU_LOAD_RUN_RATE / ZDPU_RATE_UNIT)
/* A trip through DDR takes the bus both ways, and the engines run dry at the cut. */
#define DETOUR_BYTE_CYCLES \
	((double)(ZDPU_LOAD_BEAT_RATE + ZDPU_SAVE_BEAT_RATE) / ZDPU_RATE_UNIT / ZDPU_BEAT_BYTES)
#define DETOUR_CYCLES (2 * ZDPU_DDR_LATENCY + 5 * ZDPU_OPERATION_CYCLES)

/* A close call could gain more than this share of the time of all the convolutions. */
#define LEAST_STAKE 0.005
#define MOST_CLOSE_CALLS 16
/* How much more the time of an eager layer counts than other costs. */
#define EAGERNESS 4

struct choice {
	double cost[ZDPU_FORMS];	 /* of making it in that form, and of all before it */
	struct zdpu_way way[ZDPU_FORMS]; /* that has that cost */
	uint32_t wanted;		 /* the forms that its readers have chosen */
	double quickest, stake; /* its own least cost, and how far that is below the plain one */
	int readers, form;
	uint32_t close_call; /* its bit, if the node that makes it is one */
};

struct chooser {
	const struct zdpu_reformer *r;
	struct choice *choices; /* by tensor */
	const struct zdpu_pixel_policy *policy;
};

static double count_lines(const struct zdpu_target *target, const struct zdpu_shape *shape)
{
	return (double)shape->dim[ZDPU_AXIS_H] * shape->dim[ZDPU_AXIS_W] *
	       zdpu_ceil_div(shape->dim[ZDPU_AXIS_C], target->cp);
}

static double transfer_cost(const struct chooser *c, const struct zdpu_tensor *tensor, int form)
{
	struct zdpu_shape shape;

	zdpu_form_shape(c->r->target, tensor, form, &shape);
	/* Each pixel of a signal goes to another bank than the last, and so is a run by itself. */
	return c->policy->transfer_price *
	       (LINE_CYCLES * count_lines(c->r->target, &shape) +
		(shape.dim[ZDPU_AXIS_H] == 1 ? RUN_CYCLES * (double)shape.dim[ZDPU_AXIS_W] : 0));
}

static double detour_cost(const struct chooser *c, const struct zdpu_tensor *tensor, int from,
			  int to)
{
	return DETOUR_CYCLES +
	       c->policy->transfer_price * DETOUR_BYTE_CYCLES * zdpu_tensor_bytes(tensor) +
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

	if (!zdpu_is_computed(tensor)) {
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

static bool is_augmented(const struct chooser *c, const struct zdpu_node *node,
			 const struct zdpu_window *window, int64_t channels, int64_t results)
{
	return !zdpu_is_computed(node->inputs[0]) && zdpu_dim(node->inputs[0], ZDPU_AXIS_H) > 1 &&
	       zdpu_can_augment(c->r->target, c->r->options, window, channels, results);
}

/* Layers around one that works in many phases can hardly share a segment with it. */
static double phase_cost(const struct chooser *c, const struct zdpu_node *node, int64_t phases)
{
	return phases > 2 ? detour_cost(c, node->outputs[0], 1, 1) : 0;
}

static double band_cycles(int64_t rows, int lanes, int64_t results, int64_t steps, int ports)
{
	int64_t full = rows / lanes;
	double cycles = (double)full * zdpu_operation_work(results, steps, lanes, ports);

	return cycles +
	       (rows % lanes ? zdpu_operation_work(results, steps, rows % lanes, ports) : 0);
}

/* A node in one way: its window, and the shapes that it reads and makes. */
struct folded {
	struct zdpu_window window;
	struct zdpu_shape in, out;
};

static bool find_trim(const struct chooser *c, const struct zdpu_node *node, struct zdpu_way way,
		      const struct folded *f, struct zdpu_trim *trim)
{
	const struct zdpu_target *target = c->r->target;
	const struct zdpu_trim_problem problem = {
		&f->window,
		(int)f->out.dim[ZDPU_AXIS_H],
		(int)zdpu_ceil_div(f->in.dim[ZDPU_AXIS_C], target->cp),
		(int)zdpu_ceil_div(f->out.dim[ZDPU_AXIS_C], target->cp),
	};

	if (!c->policy->trims || way.out <= 1 || f->in.dim[ZDPU_AXIS_H] == 1 ||
	    f->out.dim[ZDPU_AXIS_W] == 1 ||
	    zdpu_max(problem.depth, problem.groups) > ZDPU_MAX_TRIMMED_GROUPS)
		return false;
	zdpu_way_lines(target, node, way, &f->window, trim);
	return zdpu_trim_choose(trim, &problem, target);
}

/* For one group of filters that have @lines each, and for loading those. */
static double group_cost(const struct chooser *c, const struct zdpu_shape *out, int64_t lines,
			 int phases)
{
	const struct zdpu_target *target = c->r->target;

	return phases * band_cycles(zdpu_ceil_div(out->dim[ZDPU_AXIS_H], phases), target->pp,
				    out->dim[ZDPU_AXIS_W], lines, target->conv_write_parallel) +
	       c->policy->transfer_price * LINE_CYCLES *
		       (double)(zdpu_min(out->dim[ZDPU_AXIS_C], target->cp) * lines);
}

static double conv_cost(const struct chooser *c, const struct zdpu_node *node, struct zdpu_way *way,
			struct folded *f)
{
	int64_t channels = f->in.dim[ZDPU_AXIS_C], filters = f->out.dim[ZDPU_AXIS_C];
	int cp = c->r->target->cp, groups = (int)zdpu_ceil_div(filters, cp), phases;
	double cost = (double)zdpu_min(filters, cp) * ZDPU_INSN_FETCH_CYCLES;
	struct zdpu_window *window = &f->window;
	struct zdpu_trim trim = { 0 };

	if (is_augmented(c, node, window, channels, f->out.dim[ZDPU_AXIS_W])) {
		channels *= window->kernel[1];
		window->kernel[1] = 1;
		window->stride[1] = 1;
	} else {
		way->trimmed = find_trim(c, node, *way, f, &trim);
	}
	phases = zdpu_least_phases(window, way->trimmed ? trim.stride : window->stride[1],
				   f->out.dim[ZDPU_AXIS_H]);
	if (!way->trimmed)
		cost += groups * group_cost(c, &f->out,
					    zdpu_ceil_div(channels, cp) * window->kernel[0] *
						    window->kernel[1],
					    phases);
	for (int g = 0; way->trimmed && g < groups; g++)
		cost += group_cost(c, &f->out,
				   (int64_t)window->kernel[0] * zdpu_range_size(trim.lines[g]),
				   phases);
	return cost + phase_cost(c, node, phases);
}

/* Also notes in @way whether its windows would be trimmed. */
static double way_cost(const struct chooser *c, const struct zdpu_node *node, struct zdpu_way *way)
{
	const struct zdpu_target *target = c->r->target;
	struct folded f;
	int64_t *out = f.out.dim;

	if (!zdpu_form_shape(target, node->inputs[0], way->in, &f.in) ||
	    !zdpu_form_shape(target, node->outputs[0], way->out, &f.out) ||
	    !zdpu_way_window(target, node, *way, &f.window))
		return INFINITY;
	/* A signal will lie in laps round the banks, as a column. */
	if (f.in.dim[ZDPU_AXIS_H] == 1 && f.window.kernel[0] == 1) {
		out[ZDPU_AXIS_H] = zdpu_min(out[ZDPU_AXIS_W], target->pp);
		out[ZDPU_AXIS_W] = zdpu_ceil_div(out[ZDPU_AXIS_W], target->pp);
	}
	if (way->on_conv)
		return conv_cost(c, node, way, &f);
	return c->policy->misc_price *
	       band_cycles(out[ZDPU_AXIS_H], target->ap,
			   out[ZDPU_AXIS_W] * zdpu_ceil_div(out[ZDPU_AXIS_C], target->cp),
			   (int64_t)f.window.kernel[0] * f.window.kernel[1],
			   target->alu_write_parallel);
}

static bool is_plain(const struct zdpu_node *node, struct zdpu_way way)
{
	return way.in == 1 && way.out == 1 && way.on_conv == zdpu_is_full_conv(node);
}

static bool is_allowed(const struct chooser *c, const struct zdpu_node *node, struct zdpu_way way)
{
	const struct zdpu_codegen_options *options = c->r->options;
	bool folds = zdpu_optimises(options, ZDPU_OPT_FOLD) &&
		     !(c->policy->plain & c->choices[node->outputs[0]->id].close_call);

	return (folds || (way.in == 1 && way.out == 1)) &&
	       (zdpu_optimises(options, ZDPU_OPT_BALANCE) ||
		way.on_conv == zdpu_is_full_conv(node));
}

static void price_form(const struct chooser *c, const struct zdpu_node *node, int in)
{
	struct choice *choice = &c->choices[node->outputs[0]->id];
	double operands = NAN;

	for (int i = 0; i < 2 * ZDPU_FORMS; i++) {
		struct zdpu_way way = { (int8_t)in, (int8_t)(i / 2), i % 2 };
		double cost = is_allowed(c, node, way) ? way_cost(c, node, &way) : INFINITY;

		if (isinf(cost))
			continue;
		if (isnan(operands)) {
			operands = 0;
			for (int j = 0; j < zdpu_map_inputs(node); j++)
				operands += operand_cost(c, node->inputs[j], in);
		}
		if (c->policy->eager & choice->close_call)
			cost += EAGERNESS * (cost - choice->quickest);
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

/* Finds what folding could gain for @node, and returns the cost of the plain way. */
static double weigh_conv(const struct chooser *c, const struct zdpu_node *node)
{
	struct choice *choice = &c->choices[node->outputs[0]->id];
	double plain = way_cost(c, node, &(struct zdpu_way){ 1, 1, true });

	choice->quickest = plain;
	for (int in = 1; in < ZDPU_FORMS; in++)
		for (int out = 1; out < ZDPU_FORMS; out++)
			choice->quickest =
				fmin(choice->quickest,
				     way_cost(c, node,
					      &(struct zdpu_way){ (int8_t)in, (int8_t)out, true }));
	choice->stake = plain - choice->quickest;
	return plain;
}

/* Gives the first few a bit each, and returns how many. */
static int find_close_calls(const struct chooser *c)
{
	double total = 0;
	int count = 0;

	zdpu_for_each_node(node, c->r->graph)
		total += zdpu_is_full_conv(node) ? weigh_conv(c, node) : 0;
	zdpu_for_each_node(node, c->r->graph) {
		struct choice *choice = &c->choices[node->outputs[0]->id];

		if (choice->stake > LEAST_STAKE * total && count < MOST_CLOSE_CALLS)
			choice->close_call = 1U << count++;
	}
	return count;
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

int zdpu_reform_pixels(const struct zdpu_reformer *r, struct zdpu_pixel_policy *policy)
{
	struct chooser c = { r, zdpu_calloc(r->graph->tensor_ids, sizeof(struct choice), r->err),
			     policy };
	bool trimmed = false;
	int ret = 0;

	policy->signature = 0;
	if (!c.choices)
		return -ENOMEM;
	policy->close_calls = find_close_calls(&c);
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
		policy->signature = policy->signature * 1000003 + (node->id << 16) +
				    (way.in << 8 | way.out << 2 | way.trimmed << 1 | way.on_conv) +
				    1;
		trimmed |= way.trimmed;
		ret = zdpu_way_apply(r, node, way);
	}
	policy->trims = trimmed;
	free(c.choices);
	return ret;
}
