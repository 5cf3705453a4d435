// SPDX-License-Identifier: MIT
/*
 * Parts take turns between the two devices, and every node goes into the earliest that it can.
 * No order has fewer parts, and none of them can depend on a later one.
 */
#include "partition/partition.h"

#include "dpu/capabilities.h"
#include "dpu/cost.h"
#include "dpu/rules.h"
#include "isa/timing.h"

/* How many nodes may stand between some arithmetic and the conversion that it is part of. */
#define MAX_CONVERSIONS 8

enum place {
	ON_DPU,
	ON_CPU,
	AT_INPUT, /* conversions at the ends, which are not parts */
	AT_OUTPUT,
};

struct node_slot {
	enum place place;
	int stage;
	const struct zdpu_rule_info *broken; /* the limit of the DPU that put it on the CPU */

	/* DPU nodes that are joined within a stage form an island, which one of them stands for. */
	struct node_slot *island;
	bool weighted, meets_cpu;
	double cpu_ns, dpu_ns;
};

struct stage {
	bool needed; /* some island will start the DPU anyway */
	double gain; /* from the other islands that are quicker there */
	struct zdpu_node *last;
	int part;
};

struct partitioner {
	struct zdpu_executable *exe;
	struct zdpu_graph *graph;
	const struct zdpu_machine *machine;
	struct node_slot *slots; /* by the id of a node */
	struct stage *stages;	 /* room for one for each node, and an empty first */
	int stage_count;
	struct zdpu_error *err;
};

bool zdpu_is_conversion(const struct zdpu_node *node)
{
	switch (node->op) {
	case ZDPU_OP_CONVERT:
		return node->inputs[0]->dtype != node->outputs[0]->dtype &&
		       node->attrs.act == ZDPU_ACT_NONE;
	case ZDPU_OP_CAST:
	case ZDPU_OP_QUANTIZE_LINEAR:
	case ZDPU_OP_DEQUANTIZE_LINEAR:
	case ZDPU_OP_RESHAPE:
	case ZDPU_OP_TRANSPOSE:
		return true;
	default:
		return false;
	}
}

static struct node_slot *slot_of(const struct partitioner *p, const struct zdpu_node *node)
{
	return &p->slots[node->id];
}

static bool is_at(const struct partitioner *p, const struct zdpu_node *node, enum place place)
{
	return node && slot_of(p, node)->place == place;
}

static bool in_a_part(const struct partitioner *p, const struct zdpu_node *node)
{
	return is_at(p, node, ON_DPU) || is_at(p, node, ON_CPU);
}

/* The next node away from the model's end, if that is the only one. */
static const struct zdpu_node *step_inwards(const struct zdpu_node *node, enum place end)
{
	if (end == AT_INPUT)
		return zdpu_sole_user(node->outputs[0]);
	return (zdpu_arithmetic_operand(node) ?: node->inputs[0])->producer;
}

/* Scales and offsets are part of a conversion to or from fix8, if nothing else comes between. */
static bool converts_end(const struct partitioner *p, const struct zdpu_node *node, enum place end)
{
	if (zdpu_is_conversion(node))
		return true;
	for (int i = 0; node && p->machine && !p->machine->plain_ends && i < MAX_CONVERSIONS; i++) {
		if (!zdpu_is_conversion(node) && !zdpu_arithmetic_operand(node))
			return false;
		if (node->op == ZDPU_OP_CONVERT)
			return (end == AT_INPUT ? node->outputs : node->inputs)[0]->dtype ==
			       ZDPU_FIX8;
		node = step_inwards(node, end);
	}
	return false;
}

static void find_ends(struct partitioner *p)
{
	zdpu_for_each_node(node, p->graph) {
		bool at_end = converts_end(p, node, AT_INPUT);

		for (int i = 0; at_end && i < node->input_count; i++)
			at_end = !in_a_part(p, node->inputs[i]->producer);
		slot_of(p, node)->place = at_end ? AT_INPUT : ON_DPU;
	}
	zdpu_for_each_node_reverse(node, p->graph) {
		bool at_end = converts_end(p, node, AT_OUTPUT) && in_a_part(p, node);

		zdpu_for_each_use(use, node->outputs[0])
			at_end = at_end && is_at(p, use->node, AT_OUTPUT);
		if (at_end)
			slot_of(p, node)->place = AT_OUTPUT;
	}
}

static void send_to_cpu(struct partitioner *p, struct zdpu_node *node, enum zdpu_cpu_rule rule)
{
	slot_of(p, node)->place = ON_CPU;
	node->placement = zdpu_on_cpu(rule);
}

static int refuse(struct partitioner *p, struct zdpu_node *node, const struct zdpu_refusal *why)
{
	slot_of(p, node)->place = ON_CPU;
	slot_of(p, node)->broken = why->rule;
	node->placement = (struct zdpu_node_placement){
		.device = ZDPU_PLACED_ON_CPU,
		.rule = why->rule->name,
		.reason = zdpu_graph_string(p->graph, why->reason, p->err),
		.remedy = why->rule->remedy,
	};
	return node->placement.reason ? 0 : -ENOMEM;
}

/* A change of layout is no node of the user's. It makes a cut on behalf of the reshape beside it.
 */
static int blame_reshape(struct partitioner *p, struct zdpu_node *node)
{
	const struct zdpu_node *next, *previous;

	if (node->op != ZDPU_OP_TRANSPOSE || node->source_count)
		return 0;
	next = zdpu_sole_user(node->outputs[0]);
	previous = node->inputs[0]->producer;
	if (next && next->op == ZDPU_OP_RESHAPE && next->source_count)
		return zdpu_node_absorb(p->graph, node, next, p->err);
	if (previous && previous->op == ZDPU_OP_RESHAPE)
		return zdpu_node_absorb(p->graph, node, previous, p->err);
	return 0;
}

/* A plain conversion needs no reason. Arithmetic keeps the quantizer's, if it gave one. */
static void explain_end(struct zdpu_node *node)
{
	if (zdpu_is_conversion(node))
		node->placement = (struct zdpu_node_placement){ 0 };
	else if (!zdpu_needs_cpu(node) || zdpu_placed_by(&node->placement, ZDPU_CPU_FLOAT_INPUTS) ||
		 zdpu_placed_by(&node->placement, ZDPU_CPU_NO_OUTPUT_SCALE))
		node->placement = zdpu_on_cpu(ZDPU_CPU_MODEL_END);
}

static int apply_rules(struct partitioner *p)
{
	struct zdpu_refusal why;
	int ret = 0;

	for (struct zdpu_node *node = p->graph->first; node && !ret; node = node->next) {
		if (!in_a_part(p, node))
			explain_end(node);
		else if (zdpu_needs_cpu(node))
			slot_of(p, node)->place = ON_CPU;
		else if (!p->machine)
			send_to_cpu(p, node, ZDPU_CPU_NOT_QUANTIZED);
		else if (!zdpu_runs_on_dpu(node, p->machine, &why))
			ret = refuse(p, node, &why) ?: blame_reshape(p, node);
	}
	return ret;
}

/* Gives a figure that is lower for fewer starts of the DPU, and then for fewer parts. */
static int64_t assign_stages(struct partitioner *p, enum place first)
{
	int64_t figure = 0;

	p->stage_count = 0;
	for (size_t i = 0; i <= p->graph->node_count; i++)
		p->stages[i] = (struct stage){ 0 };
	zdpu_for_each_node(node, p->graph) {
		struct node_slot *slot = slot_of(p, node);

		if (!in_a_part(p, node))
			continue;
		slot->stage = 0;
		for (int i = 0; i < node->input_count; i++) {
			const struct zdpu_node *producer = node->inputs[i]->producer;

			if (in_a_part(p, producer))
				slot->stage =
					(int)zdpu_max(slot->stage, slot_of(p, producer)->stage);
		}
		slot->stage += (slot->stage % 2 == 0) != (slot->place == first);
		if (!p->stages[slot->stage].last)
			figure += slot->place == ON_DPU ? ZDPU_MAX_NODES : 1;
		p->stages[slot->stage].last = node;
		p->stage_count = (int)zdpu_max(p->stage_count, slot->stage + 1);
	}
	return figure;
}

static void choose_stages(struct partitioner *p)
{
	int64_t dpu_first = assign_stages(p, ON_DPU);

	if (assign_stages(p, ON_CPU) >= dpu_first)
		assign_stages(p, ON_DPU);
}

static struct node_slot *island_of(struct node_slot *slot)
{
	while (slot->island != slot)
		slot = slot->island = slot->island->island;
	return slot;
}

static void find_islands(struct partitioner *p)
{
	zdpu_for_each_node(node, p->graph) {
		struct node_slot *slot = slot_of(p, node);

		*slot = (struct node_slot){ slot->place, slot->stage, slot->broken, slot };
		for (int i = 0; slot->place == ON_DPU && i < node->input_count; i++) {
			const struct zdpu_node *producer = node->inputs[i]->producer;

			if (is_at(p, producer, ON_DPU) &&
			    slot_of(p, producer)->stage == slot->stage)
				island_of(slot_of(p, producer))->island = island_of(slot);
		}
	}
}

/* A tensor crosses over if the node and its neighbour are on different devices. */
static void weigh_edge(const struct partitioner *p, struct node_slot *island,
		       const struct zdpu_node *neighbour, const struct zdpu_tensor *tensor)
{
	if (is_at(p, neighbour, ON_CPU)) {
		island->meets_cpu = true;
		island->dpu_ns += zdpu_transfer_ns(tensor);
	} else if (is_at(p, neighbour, ON_DPU) && island_of(slot_of(p, neighbour)) != island) {
		island->cpu_ns += zdpu_transfer_ns(tensor);
	}
}

static void weigh_node(const struct partitioner *p, const struct zdpu_node *node)
{
	struct node_slot *island = island_of(slot_of(p, node));

	/* A curve's form and the need to rescale depend on calibration, so neither counts. */
	island->weighted |=
		zdpu_node_macs(node) || (p->machine->approximate && node->op == ZDPU_OP_AFFINE);
	if (node->op != ZDPU_OP_CONVERT) {
		island->cpu_ns += zdpu_cpu_node_ns(node);
		island->dpu_ns += zdpu_light_node_ns(node, &p->machine->target);
	}
	for (int i = 0; i < node->input_count; i++)
		weigh_edge(p, island, node->inputs[i]->producer, node->inputs[i]);
	zdpu_for_each_use(use, node->outputs[0])
		weigh_edge(p, island, use->node, node->outputs[0]);
}

/* Layers with weights are what the DPU is for, and a model that needs no CPU is kept whole. */
static bool must_stay(const struct node_slot *island)
{
	return island->weighted || !island->meets_cpu;
}

static int demote(struct partitioner *p, struct zdpu_node *node, double cpu_ns, double dpu_ns)
{
	const char *reason = zdpu_arena_printf(
		&p->graph->arena, p->err,
		"it is next to CPU nodes, and takes about %.0f us with them, against %.0f us for a trip to the DPU",
		cpu_ns / 1000, dpu_ns / 1000);

	if (!reason)
		return -ENOMEM;
	send_to_cpu(p, node, ZDPU_CPU_NOT_WORTH_A_TRIP);
	node->placement.reason = reason;
	return 0;
}

/* Leaves to the CPU the islands that do not repay their transfers, and the start of their part. */
static int demote_islands(struct partitioner *p)
{
	double start_ns = ZDPU_LAUNCH_NS + ZDPU_START_CYCLES * 1000.0 / ZDPU_USUAL_CLOCK_MHZ;

	find_islands(p);
	zdpu_for_each_node(node, p->graph)
		if (is_at(p, node, ON_DPU))
			weigh_node(p, node);
	zdpu_for_each_node(node, p->graph) {
		const struct node_slot *slot = slot_of(p, node);

		if (slot->place != ON_DPU || slot->island != slot)
			continue;
		p->stages[slot->stage].needed |= must_stay(slot);
		p->stages[slot->stage].gain += fmax(slot->cpu_ns - slot->dpu_ns, 0);
	}
	zdpu_for_each_node(node, p->graph) {
		const struct node_slot *island = island_of(slot_of(p, node));
		const struct stage *stage = &p->stages[island->stage];
		bool starts = stage->needed || stage->gain > start_ns;

		if (is_at(p, node, ON_DPU) && !must_stay(island) &&
		    (!starts || island->cpu_ns <= island->dpu_ns) &&
		    demote(p, node, island->cpu_ns, island->dpu_ns + (starts ? 0 : start_ns)))
			return -ENOMEM;
	}
	return 0;
}

/* The first rank is the inputs' conversions and the last the outputs'. */
static int rank_of(const struct partitioner *p, const struct zdpu_node *node)
{
	if (in_a_part(p, node))
		return slot_of(p, node)->stage + 1;
	return is_at(p, node, AT_INPUT) ? 0 : p->stage_count + 1;
}

static int make_parts(struct partitioner *p)
{
	size_t *next = zdpu_calloc(p->stage_count + 3, sizeof(*next), p->err);
	struct zdpu_node **order = zdpu_calloc(p->graph->node_count, sizeof(void *), p->err);
	int ret = next && order ? 0 : -ENOMEM;

	for (int i = 0; !ret && i < p->stage_count; i++) {
		struct zdpu_part part = { .on_dpu = is_at(p, p->stages[i].last, ON_DPU) };

		p->stages[i].part = (int)p->exe->parts.count;
		if (p->stages[i].last)
			ret = zdpu_vec_push(&p->exe->parts, part, p->err);
	}
	if (!ret) {
		zdpu_for_each_node(node, p->graph) {
			next[rank_of(p, node) + 1]++;
			node->part = in_a_part(p, node) ? p->stages[slot_of(p, node)->stage].part :
							  ZDPU_NO_PART;
		}
		for (int i = 1; i < p->stage_count + 2; i++)
			next[i] += next[i - 1];
		zdpu_for_each_node(node, p->graph)
			order[next[rank_of(p, node)]++] = node;
		for (size_t i = 0; i < p->graph->node_count; i++)
			zdpu_node_move(p->graph, order[i], NULL);
	}
	free(next);
	free(order);
	return ret;
}

/* The first node that a file has on the DPU and this machine cannot run, or NULL. */
static const struct zdpu_node *find_misplaced(const struct partitioner *p, struct zdpu_refusal *why)
{
	zdpu_for_each_node(node, p->graph)
		if (node->part != ZDPU_NO_PART && !zdpu_needs_cpu(node) &&
		    !zdpu_runs_on_dpu(node, p->machine, why))
			return node;
	return NULL;
}

static int keep_parts(struct partitioner *p)
{
	int previous = ZDPU_NO_PART;

	zdpu_for_each_node(node, p->graph) {
		struct zdpu_part part = { .on_dpu = !zdpu_needs_cpu(node) };
		bool continues =
			node->part == previous && zdpu_is_on_dpu(p->exe, node->prev) == part.on_dpu;

		previous = node->part;
		if (node->part == ZDPU_NO_PART)
			continue;
		if (!continues && zdpu_vec_push(&p->exe->parts, part, p->err))
			return -ENOMEM;
		node->part = (int)p->exe->parts.count - 1;
	}
	return 0;
}

/* What follows the last DPU part makes no cut, so there is nothing to cure. */
static void advise_on_tail(struct partitioner *p)
{
	zdpu_for_each_node(node, p->graph) {
		const struct node_slot *slot = slot_of(p, node);

		if (slot->broken && slot->broken->final && slot->stage == p->stage_count - 1)
			node->placement.remedy =
				"none needed, as no DPU work follows it; {outputs} can end the model before it";
	}
}

static int place_nodes(struct partitioner *p)
{
	const struct zdpu_node *misplaced;
	struct zdpu_refusal why;
	bool has_cuts = false;

	zdpu_for_each_node(node, p->graph)
		has_cuts |= node->part != ZDPU_NO_PART;
	if (has_cuts && p->machine) {
		misplaced = find_misplaced(p, &why);
		if (!misplaced)
			return keep_parts(p);
		if (zdpu_graph_note(p->graph, p->err, "cuts-not-kept",
				    "The file's cuts are not kept, for '%s': %s.", misplaced->name,
				    why.reason))
			return -ENOMEM;
	}
	find_ends(p);
	if (apply_rules(p))
		return p->err->code;
	choose_stages(p);
	if (p->machine && !has_cuts) {
		if (demote_islands(p))
			return p->err->code;
		choose_stages(p);
		advise_on_tail(p);
	}
	if (make_parts(p))
		return -ENOMEM;
	if (!has_cuts)
		zdpu_name_ends(p->graph);
	return 0;
}

int zdpu_partition(struct zdpu_executable *exe, const struct zdpu_machine *machine,
		   struct zdpu_error *err)
{
	struct zdpu_graph *graph = exe->graph;
	struct partitioner p = {
		.exe = exe,
		.graph = graph,
		.machine = machine,
		.slots = zdpu_calloc(graph->node_ids, sizeof(*p.slots), err),
		.stages = zdpu_calloc(graph->node_count + 1, sizeof(*p.stages), err),
		.err = err,
	};
	int ret = p.slots && p.stages ? place_nodes(&p) : -ENOMEM;

	free(p.slots);
	free(p.stages);
	return ret;
}
