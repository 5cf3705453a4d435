// SPDX-License-Identifier: MIT
/*
 * Each tensor's harm is known, and how much of it is the rounding of the tensor itself. That says
 * what each remedy would remove. They are taken in the order of what they remove for their cost.
 */
#include "compiler/repair.h"

#include <math.h>
#include <string.h>

#include "base/buffer.h"
#include "dpu/cost.h"
#include "isa/target.h"
#include "quant/curves.h"
#include "quant/remedies.h"
#include "quant/twins.h"

/* The share of an error that a remedy is expected to remove. */
#define CURVE_EFFECT 0.7
#define TERMS_EFFECT 0.8
#define TWINS_EFFECT 0.6
/* A sum of two terms rounds both, which adds this much to the rounding of the result. */
#define TERMS_ROUNDING 1.25
/* The passes of the host that cut an input into two terms. */
#define TERMS_PASSES 6
/* What a layer's time grows by when it is cut into groups, which each load the input. */
#define GROUPS_COST 0.25
/* A remedy must remove at least this share of its tensor's harm, and of the mean harm. */
#define LEAST_EFFECT 0.3
/* Cheap repairs get a round to themselves if they remove this share of what must go. */
#define PROMISING 0.3
/* Nodes that go to the CPU together. A tensor with more readers keeps some of its error. */
#define MAX_NODES 16

struct candidate {
	size_t layer; /* in the errors */
	unsigned int flag;
	double gain, ns;
	int count;
	const struct zdpu_node *nodes[MAX_NODES];
};

struct repair_chooser {
	const struct zdpu_repair_request *request;
	struct zdpu_target target;
	struct zdpu_error *err;
	struct zdpu_arena *arena;
	ZDPU_VEC(struct candidate) candidates;
	zdpu_remedies *chosen;
	size_t first_chosen;
	double least_gain;

	size_t *bundles; /* by tensor of the exact graph */
	double *harm;	 /* that is left, by layer */
	double removed;
	double spare_ns, spare_macs; /* that repairs may still take from the DPU */
};

/* The name of a node of the user's that @node stands for, or NULL. */
static const char *users_name(const struct zdpu_graph *graph, const struct zdpu_node *node)
{
	for (int i = 0; i < node->source_count; i++)
		if (!strcmp(graph->sources.items[node->sources[i]].name, node->name))
			return node->name;
	if (node->source_count)
		return graph->sources.items[node->sources[0]].name;
	return graph->sources.count || !*node->name ? NULL : node->name;
}

const char *zdpu_maker_name(const struct zdpu_graph *graph, const struct zdpu_tensor *tensor)
{
	while (tensor->producer && tensor->producer->input_count &&
	       !users_name(graph, tensor->producer))
		tensor = tensor->producer->inputs[0];
	return (tensor->producer ? users_name(graph, tensor->producer) : NULL) ?: tensor->name;
}

static bool is_layer(const struct zdpu_node *node)
{
	return zdpu_role_of(node) == ZDPU_ROLE_LAYER;
}

bool zdpu_is_trifling(const struct zdpu_graph *graph)
{
	double ns = 0;

	zdpu_for_each_node(node, graph)
		ns += zdpu_node_macs(node) ? zdpu_cpu_node_ns(node) : 0;
	return ns < ZDPU_LAUNCH_NS;
}

static bool can_change(const struct repair_chooser *c, const struct zdpu_node *node)
{
	return zdpu_role_of(node) != ZDPU_ROLE_FLOAT && !zdpu_needs_cpu(node) &&
	       users_name(c->request->exact, node);
}

static unsigned int repairs_of(const struct repair_chooser *c, const struct zdpu_node *node)
{
	return zdpu_spec_repairs(c->request->spec, c->request->exact, node);
}

static void add_node(const struct repair_chooser *c, struct candidate *to,
		     const struct zdpu_node *node)
{
	for (int i = 0; i < to->count; i++)
		if (to->nodes[i] == node)
			return;
	if (to->count < MAX_NODES && can_change(c, node))
		to->nodes[to->count++] = node;
}

/* Adds the readers of @tensor, and theirs if they merely pass its values on. */
static void add_readers(const struct repair_chooser *c, struct candidate *to,
			const struct zdpu_tensor *tensor, int depth)
{
	zdpu_for_each_use(use, tensor) {
		add_node(c, to, use->node);
		if (depth < MAX_NODES && to->count < MAX_NODES && zdpu_copies_values(use->node) &&
		    !zdpu_needs_cpu(use->node))
			add_readers(c, to, use->node->outputs[0], depth + 1);
	}
}

static double dpu_node_ns(const struct zdpu_node *node, const struct zdpu_target *target)
{
	struct zdpu_conv_form form;
	int64_t cycles;

	if (!zdpu_node_macs(node) || node->op == ZDPU_OP_MATMUL || node->op == ZDPU_OP_AFFINE)
		return zdpu_light_node_ns(node, target);
	form = zdpu_conv_form_of(node);
	if (node->attrs.groups > 1 && form.channels == 1)
		cycles = zdpu_alu_cycles(form.out, form.kernel[0] * form.kernel[1],
					 zdpu_channels(node->outputs[0]), target);
	else
		cycles = zdpu_conv_cycles(&form, target) * zdpu_max(node->attrs.groups, 1);
	return (double)cycles * 1000 / ZDPU_USUAL_CLOCK_MHZ;
}

/* Repairs are chosen for one target, so that the result is the same on all. */
static struct zdpu_target usual_target(void)
{
	struct zdpu_target target;
	struct zdpu_error never;

	zdpu_target_init(&target, ZDPU_FINGERPRINT_B4096, &never);
	return target;
}

double zdpu_rough_ns(const struct zdpu_graph *quantized)
{
	struct zdpu_target target = usual_target();
	double ns = 0;

	zdpu_for_each_node(node, quantized)
		if (node->output_count)
			ns += node->outputs[0]->dtype == ZDPU_FIX8 ? dpu_node_ns(node, &target) :
								     zdpu_cpu_node_ns(node);
	return ns;
}

static double remedy_ns(const struct repair_chooser *c, const struct zdpu_node *node,
			unsigned int flag)
{
	double own = dpu_node_ns(node, &c->target), pass = zdpu_light_node_ns(node, &c->target);
	double ramps = (zdpu_is_gated(node) ? 2 : 4) / (c->request->approximate ? 2.0 : 1);

	switch (flag) {
	case ZDPU_SPEC_FINER_CURVE:
		return 2 * ramps * pass;
	case ZDPU_SPEC_FINEST_CURVE:
		return 4 * ramps * pass;
	case ZDPU_SPEC_GROUP_SHIFTS:
		return GROUPS_COST * own;
	case ZDPU_SPEC_TWO_TERM_WEIGHTS:
		return own + pass;
	case ZDPU_SPEC_TWO_TERM_INPUT:
		return own + pass + TERMS_PASSES * 2 * zdpu_transfer_ns(node->inputs[0]);
	default:
		return zdpu_cpu_node_ns(node) + zdpu_transfer_ns(node->outputs[0]) +
		       (is_layer(node) ? ZDPU_LAUNCH_NS : 0);
	}
}

/* @effect is the share of the tensor's harm that the candidate removes. */
static int offer(struct repair_chooser *c, struct candidate offered, unsigned int flag,
		 double effect)
{
	offered.flag = flag;
	offered.gain = effect * c->harm[offered.layer];
	if (!offered.count || !(effect >= LEAST_EFFECT) || !(offered.gain > c->least_gain) ||
	    repairs_of(c, offered.nodes[0]) & flag & ZDPU_SPEC_REPAIRS)
		return 0;
	for (int i = 0; i < offered.count; i++)
		offered.ns += remedy_ns(c, offered.nodes[i], flag);
	return zdpu_vec_push(&c->candidates, offered, c->err);
}

/* The share of the error of its weights that a layer loses if each group has its own position. */
static double groups_effect(const struct zdpu_node *layer)
{
	int64_t count = zdpu_tensor_elements(layer->inputs[1]);
	int64_t size = zdpu_shift_group_size(layer) * count / zdpu_channels(layer->outputs[0]);
	double left = 0;
	int shared;

	if (!size)
		return 0;
	shared = zdpu_least_squares_position(zdpu_floats(layer->inputs[1]), count);
	for (int64_t first = 0; first < count; first += size) {
		int64_t length = zdpu_min(size, count - first);
		int own =
			zdpu_least_squares_position(zdpu_floats(layer->inputs[1]) + first, length);

		left += ldexp((double)length / (double)count, 2 * (shared - own));
	}
	return 1 - left;
}

static int offer_for_layer(struct repair_chooser *c, struct candidate own, double rounding)
{
	const struct zdpu_node *layer = own.nodes[0];

	if (repairs_of(c, layer) & ZDPU_SPEC_TWO_TERM_WEIGHTS)
		return 0;
	return offer(c, own, ZDPU_SPEC_GROUP_SHIFTS, (1 - rounding) * groups_effect(layer)) ?:
		       offer(c, own, ZDPU_SPEC_TWO_TERM_WEIGHTS,
			     1 - rounding - TERMS_ROUNDING * rounding);
}

static int offer_for_conversion(struct repair_chooser *c, const struct candidate *readers)
{
	struct candidate layers = { readers->layer };

	for (int i = 0; i < readers->count; i++) {
		if (is_layer(readers->nodes[i]))
			add_node(c, &layers, readers->nodes[i]);
		else if (zdpu_role_of(readers->nodes[i]) != ZDPU_ROLE_MOVEMENT)
			return 0;
	}
	return offer(c, layers, ZDPU_SPEC_TWO_TERM_INPUT, TERMS_EFFECT);
}

/* In the exact graph the gains of a curve's result are a node of their own, with the same name. */
static const struct zdpu_node *maker_of(const struct zdpu_tensor *tensor)
{
	const struct zdpu_node *node = tensor->producer, *before;

	before = node && node->op == ZDPU_OP_MUL ? node->inputs[0]->producer : NULL;
	if (before && (zdpu_is_gated(before) || zdpu_is_step(before)) &&
	    !strcmp(before->name, node->name))
		return before;
	return node;
}

static double rounding_share(const struct zdpu_layer_error *error)
{
	return fmin(error->rounding / error->added.noise, 1);
}

static int offer_on_dpu(struct repair_chooser *c, const struct candidate *own,
			const struct candidate *readers)
{
	const struct zdpu_layer_error *error = &c->request->errors->layers.items[own->layer];
	const struct zdpu_node *node = own->nodes[0];
	double rounding = rounding_share(error);

	if (c->request->spec && c->request->spec->placement == ZDPU_PLACEMENT_INPUTS)
		return 0;
	if (!own->count)
		return offer_for_conversion(c, readers);
	if (is_layer(node))
		return offer_for_layer(c, *own, rounding);
	if (!zdpu_is_smooth(node))
		return 0;
	return offer(c, *own,
		     repairs_of(c, node) & ZDPU_SPEC_FINER_CURVE ? ZDPU_SPEC_FINEST_CURVE :
								   ZDPU_SPEC_FINER_CURVE,
		     CURVE_EFFECT * (1 - rounding));
}

/* A tensor is in float only if its maker and its readers are. What a spec names stays as it is. */
static int offer_on_cpu(struct repair_chooser *c, const struct candidate *own,
			const struct candidate *readers)
{
	struct candidate all = { own->layer };

	for (int i = 0; i < own->count + readers->count; i++) {
		const struct zdpu_node *node =
			i < own->count ? own->nodes[i] : readers->nodes[i - own->count];

		if (!zdpu_spec_find(c->request->spec, c->request->exact, node))
			add_node(c, &all, node);
	}
	return offer(c, all, ZDPU_SPEC_FLOAT, 1);
}

/* What twins would remove and cost in one bundle. */
struct bundle {
	struct candidate offer; /* for its most harmful tensor that the user has a name for */
	double harm;
	bool has_twins;
};

static struct bundle *bundle_of(const struct repair_chooser *c, struct bundle *all,
				const struct zdpu_tensor *tensor)
{
	return &all[c->bundles[tensor->id]];
}

/* Each node takes twice as long. The multiplications by gains are not in the quantized graph. */
static void price_twins(const struct repair_chooser *c, struct bundle *all,
			const struct zdpu_node *node)
{
	struct bundle *result = bundle_of(c, all, node->outputs[0]);
	double ns = dpu_node_ns(node, &c->target);

	if (node->op == ZDPU_OP_MUL && node->inputs[1]->data)
		return;
	if (zdpu_is_gated(node) || zdpu_is_step(node))
		ns *= zdpu_is_smooth(node) ? 4 : 2;
	if (is_layer(node))
		bundle_of(c, all, node->inputs[0])->offer.ns += ns;
	result->offer.ns += ns;
	result->has_twins |= repairs_of(c, node) & ZDPU_SPEC_TWO_TERM_RESULT;
}

static int offer_twins(struct repair_chooser *c)
{
	const struct zdpu_graph *exact = c->request->exact;
	struct bundle *all = zdpu_calloc(exact->tensor_ids + 1, sizeof(*all), c->err);
	int ret = 0;

	if (!all)
		return c->err->code;
	zdpu_for_each_node(node, exact)
		if (zdpu_role_of(node) != ZDPU_ROLE_FLOAT)
			price_twins(c, all, node);
	for (size_t i = 0; i < c->request->errors->layers.count; i++) {
		const struct zdpu_layer_error *error = &c->request->errors->layers.items[i];
		struct bundle *bundle = bundle_of(c, all, error->exact);

		bundle->harm += c->harm[i];
		bundle->offer.gain += TWINS_EFFECT * rounding_share(error) * c->harm[i];
		if (bundle->offer.count || !error->exact->producer)
			continue;
		bundle->offer.layer = i;
		add_node(c, &bundle->offer, maker_of(error->exact));
	}
	for (struct bundle *b = all + 1; !ret && b <= all + exact->tensor_ids; b++) {
		b->offer.flag = ZDPU_SPEC_TWO_TERM_RESULT;
		if (b->offer.count && !b->has_twins && b->offer.gain > c->least_gain &&
		    b->offer.gain >= LEAST_EFFECT * b->harm)
			ret = zdpu_vec_push(&c->candidates, b->offer, c->err);
	}
	free(all);
	return ret;
}

static int list_candidates(struct repair_chooser *c)
{
	for (size_t i = 0; i < c->request->errors->layers.count; i++) {
		const struct zdpu_layer_error *error = &c->request->errors->layers.items[i];
		const struct zdpu_node *maker = maker_of(error->exact);
		struct candidate own = { i }, readers = { i };

		if (maker && error->quantized->producer->op != ZDPU_OP_CONVERT)
			add_node(c, &own, maker);
		add_readers(c, &readers, error->exact, 0);
		if (offer_on_dpu(c, &own, &readers) || offer_on_cpu(c, &own, &readers))
			return c->err->code;
	}
	c->bundles = zdpu_find_bundles(c->request->exact, c->request->spec, c->arena, c->err);
	return c->bundles ? offer_twins(c) : c->err->code;
}

static int compare_worth(const void *a, const void *b)
{
	const struct candidate *x = a, *y = b;
	double difference = x->gain * y->ns - y->gain * x->ns;

	if (difference != 0)
		return difference > 0 ? -1 : 1;
	if (x->layer != y->layer)
		return x->layer < y->layer ? -1 : 1;
	return (x->flag > y->flag) - (x->flag < y->flag);
}

static bool is_chosen(const struct repair_chooser *c, const char *name, unsigned int flag)
{
	for (size_t i = c->first_chosen; i < c->chosen->count; i++)
		if (c->chosen->items[i].flag == flag && !strcmp(c->chosen->items[i].name, name))
			return true;
	return false;
}

/* Twins take their share of the harm of all the tensors in their bundle, and others of one. */
static void remove_harm(struct repair_chooser *c, const struct candidate *candidate, double gain)
{
	const struct zdpu_layer_error *layers = c->request->errors->layers.items;
	size_t bundle = c->bundles[layers[candidate->layer].exact->id];

	c->removed += gain;
	if (candidate->flag != ZDPU_SPEC_TWO_TERM_RESULT) {
		c->harm[candidate->layer] -= gain;
		return;
	}
	for (size_t i = 0; i < c->request->errors->layers.count; i++)
		if (c->bundles[layers[i].exact->id] == bundle)
			c->harm[i] *= 1 - TWINS_EFFECT * rounding_share(&layers[i]);
}

static int take(struct repair_chooser *c, const struct candidate *candidate)
{
	bool twins = candidate->flag == ZDPU_SPEC_TWO_TERM_RESULT;
	double gain = fmin(candidate->gain, twins ? INFINITY : c->harm[candidate->layer]), macs = 0;

	for (int i = 0; candidate->flag == ZDPU_SPEC_FLOAT && i < candidate->count; i++)
		if (!is_chosen(c, users_name(c->request->exact, candidate->nodes[i]),
			       candidate->flag))
			macs += (double)zdpu_node_macs(candidate->nodes[i]);
	if (gain < candidate->gain * CURVE_EFFECT && candidate->flag != ZDPU_SPEC_FLOAT)
		return 0;
	if (candidate->ns > c->spare_ns || (macs && macs > c->spare_macs))
		return 0;
	c->spare_ns -= candidate->ns;
	c->spare_macs -= macs;
	remove_harm(c, candidate, gain);
	for (int i = 0; i < candidate->count; i++) {
		const char *name = users_name(c->request->exact, candidate->nodes[i]);
		struct zdpu_remedy remedy = {
			NULL, candidate->flag,
			twins ? candidate->ns : remedy_ns(c, candidate->nodes[i], candidate->flag)
		};

		if (is_chosen(c, name, remedy.flag))
			continue;
		remedy.name = zdpu_arena_printf(c->arena, c->err, "%s", name);
		if (!remedy.name || zdpu_vec_push(c->chosen, remedy, c->err))
			return c->err->code;
	}
	return 0;
}

static int take_until(struct repair_chooser *c, double enough, bool on_cpu)
{
	zdpu_vec_for_each(candidate, &c->candidates)
		if (c->removed < enough && (candidate->flag == ZDPU_SPEC_FLOAT) == on_cpu &&
		    take(c, candidate))
			return c->err->code;
	return 0;
}

static void set_allowances(struct repair_chooser *c)
{
	const struct zdpu_repair_request *request = c->request;

	c->spare_ns = request->budget;
	zdpu_for_each_node(node, request->exact)
		if (is_layer(node))
			c->spare_macs +=
				(double)zdpu_node_macs(node) * (zdpu_needs_cpu(node) ? -0.5 : 0.5);
	if (request->any_share || zdpu_is_trifling(request->exact))
		c->spare_macs = INFINITY;
}

static int choose(struct repair_chooser *c)
{
	const struct zdpu_repair_request *request = c->request;
	size_t count = request->errors->layers.count;

	for (size_t i = 0; i < count; i++) {
		c->harm[i] = request->errors->layers.items[i].harm;
		c->least_gain += LEAST_EFFECT * c->harm[i] / (double)count;
	}
	set_allowances(c);
	if (list_candidates(c))
		return c->err->code;
	if (c->candidates.count)
		qsort(c->candidates.items, c->candidates.count, sizeof(*c->candidates.items),
		      compare_worth);
	if (!request->cpu_first && take_until(c, request->wanted, false))
		return c->err->code;
	if (c->removed >= PROMISING * request->needed)
		return 0;
	return take_until(c, request->needed, true) ?: take_until(c, request->needed, false);
}

int zdpu_choose_repairs(zdpu_remedies *chosen, const struct zdpu_repair_request *request,
			struct zdpu_arena *arena, struct zdpu_error *err)
{
	struct repair_chooser c = {
		.request = request, .err = err, .arena = arena, .chosen = chosen
	};
	int ret;

	c.target = usual_target();
	c.first_chosen = chosen->count;
	c.harm = zdpu_calloc(request->errors->layers.count, sizeof(*c.harm), err);
	ret = c.harm ? choose(&c) : err->code;
	zdpu_vec_fini(&c.candidates);
	free(c.harm);
	return ret;
}

static const struct {
	unsigned int flag;
	const char *words;
} kinds[] = {
	{ ZDPU_SPEC_FINER_CURVE, "a finer curve" },
	{ ZDPU_SPEC_FINEST_CURVE, "the finest curve" },
	{ ZDPU_SPEC_HOST_SCALES,
	  "a scale for each channel that passes between the host and the DPU" },
	{ ZDPU_SPEC_GROUP_SHIFTS, "separate shifts for groups of output channels" },
	{ ZDPU_SPEC_TWO_TERM_WEIGHTS, "weights as two int8 terms" },
	{ ZDPU_SPEC_TWO_TERM_INPUT, "the input as two int8 terms" },
	{ ZDPU_SPEC_TWO_TERM_RESULT, "the result as two int8 terms" },
	{ ZDPU_SPEC_FLOAT, "float on the CPU" },
};

/* Whether a later round left the node in float after all. */
static bool is_overtaken(const zdpu_remedies *remedies, const struct zdpu_remedy *remedy)
{
	for (const struct zdpu_remedy *later = remedy + 1;
	     remedy->name && later < remedies->items + remedies->count; later++)
		if (later->flag == ZDPU_SPEC_FLOAT && !strcmp(later->name, remedy->name))
			return true;
	return false;
}

int zdpu_note_repairs(struct zdpu_graph *graph, const zdpu_remedies *remedies,
		      struct zdpu_error *err)
{
	int ret = 0;

	for (size_t i = 0; !ret && i < ARRAY_SIZE(kinds); i++) {
		struct zdpu_buffer list = { 0 };
		double ns = 0;

		zdpu_vec_for_each(remedy, remedies) {
			if (remedy->flag != kinds[i].flag || is_overtaken(remedies, remedy))
				continue;
			if (remedy->name)
				zdpu_buffer_printf(&list, "%s'%s' (%.0f us)", list.size ? ", " : "",
						   remedy->name, ceil(remedy->ns / 1e3));
			else
				zdpu_buffer_printf(&list, "throughout the model");
			ns += remedy->ns;
		}
		ret = zdpu_buffer_status(&list, err);
		if (!ret && list.size)
			ret = zdpu_graph_note(
				graph, err, "repaired",
				"Repaired for accuracy with %s, which is modelled to cost about %.3f ms on a B4096: %s.",
				kinds[i].words, ns / 1e6, list.data);
		zdpu_buffer_fini(&list);
	}
	return ret;
}
