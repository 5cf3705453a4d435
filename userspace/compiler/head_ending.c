// SPDX-License-Identifier: MIT
/* Where the layers of a detector end, and cutting it there. */
#include <stdio.h>

#include "compiler/heads.h"
#include "ir/builder.h"

/*
 * Beyond the logits that fix8 holds at this position, a sigmoid is within 0.0004 of its ends.
 * Calibration spends most steps on the very low scores of empty cells.
 */
#define LOGIT_POSITION 4

static const int to_nchw[] = { 0, 3, 1, 2 }, to_nhwc[] = { 0, 2, 3, 1 };

static bool only_moves(const struct zdpu_node *node)
{
	return zdpu_op_is(node->op, ZDPU_OPF_MOVEMENT | ZDPU_OPF_CONVERSION);
}

/* A convolution of a softmax only takes the mean of a box's bins. */
static bool is_layer(const struct zdpu_node *node)
{
	const struct zdpu_node *source;

	if (!zdpu_node_macs(node))
		return node->op == ZDPU_OP_CUSTOM;
	for (source = node->inputs[0]->producer; source && only_moves(source);)
		source = source->inputs[0]->producer;
	return !source || source->op != ZDPU_OP_SOFTMAX;
}

/* Dynamic quantization scales each layer by a number that comes from its input. */
static bool is_dynamic_scale(const struct zdpu_node *node, int input)
{
	return node->op == ZDPU_OP_MUL && zdpu_tensor_elements(node->inputs[input]) == 1 &&
	       zdpu_tensor_elements(node->outputs[0]) > 1;
}

/* Whether @node belongs to the layer before it, as a bias or a rounding does. */
static bool finishes_layer(const struct zdpu_node *node, const struct zdpu_head_map *map)
{
	if ((!zdpu_op_is(node->op, ZDPU_OPF_CONVERSION) || node->op == ZDPU_OP_CONVERT) &&
	    node->op != ZDPU_OP_AFFINE && node->op != ZDPU_OP_ADD && node->op != ZDPU_OP_MUL)
		return false;
	for (int i = 0, variables = 0; i < node->input_count; i++)
		if (node->inputs[i]->data ? zdpu_tensor_elements(node->inputs[i]) > map->channels :
					    !is_dynamic_scale(node, i) && variables++)
			return false;
	return node->outputs[0]->shape.rank == 4 &&
	       zdpu_tensor_elements(node->outputs[0]) == zdpu_tensor_elements(map->tensor);
}

static struct zdpu_head_map map_of(struct zdpu_tensor *x)
{
	struct zdpu_head_map map = { x, .rows = x->shape.dim[ZDPU_AXIS_H],
				     .columns = x->shape.dim[ZDPU_AXIS_W],
				     .channels = x->shape.dim[ZDPU_AXIS_C] };
	const struct zdpu_node *user;
	bool planar = false;

	for (; (user = zdpu_sole_user(x)); x = user->outputs[0]) {
		if (user->op == ZDPU_OP_TRANSPOSE &&
		    !memcmp(user->attrs.perm, planar ? to_nhwc : to_nchw, sizeof(to_nchw))) {
			planar = !planar;
		} else if (!finishes_layer(user, &map)) {
			break;
		} else if (user->outputs[0]->dtype == ZDPU_FLOAT32 ||
			   user->outputs[0]->dtype == ZDPU_FIX8) {
			map.tensor = user->outputs[0];
			map.planar = planar;
		}
	}
	return map;
}

/* Which operand the map is of the first concatenation that it meets. */
static int place_in_concat(const struct zdpu_head_map *map)
{
	const struct zdpu_tensor *x = map->tensor;
	const struct zdpu_node *user;

	while ((user = zdpu_sole_user(x)) && user->op != ZDPU_OP_CONCAT)
		x = user->outputs[0];
	return user ? x->uses->index : 0;
}

static bool comes_before(const struct zdpu_head_map *a, const struct zdpu_head_map *b)
{
	return a->rows != b->rows ? a->rows > b->rows : place_in_concat(a) < place_in_concat(b);
}

/* False if @x cannot be a map. */
static bool add_map(struct zdpu_ending *ending, struct zdpu_tensor *x)
{
	size_t at = ending->map_count;
	struct zdpu_head_map map;

	if (at == ZDPU_HEAD_MAPS || x->shape.rank != 4 || x->shape.dim[ZDPU_AXIS_N] != 1 ||
	    !zdpu_tensor_elements(x) || (x->dtype != ZDPU_FLOAT32 && x->dtype != ZDPU_FIX8))
		return false;
	map = map_of(x);
	for (; at && comes_before(&map, &ending->maps[at - 1]); at--)
		ending->maps[at] = ending->maps[at - 1];
	ending->maps[at] = map;
	ending->map_count++;
	return true;
}

/* Marks, by tensor, what the outputs need up to the layers, or up to the maps once they are known.
 */
static void mark_needed(const struct zdpu_ending *ending, bool *needed)
{
	memset(needed, 0, ending->graph->tensor_ids * sizeof(*needed));
	zdpu_vec_for_each(port, &ending->graph->outputs)
		needed[port->tensor->id] = true;
	zdpu_for_each_node_reverse(node, ending->graph) {
		bool wanted = false;

		for (int i = 0; i < node->output_count; i++)
			wanted |= needed[node->outputs[i]->id];
		for (size_t i = 0; i < ending->map_count; i++)
			wanted &= ending->maps[i].tensor->producer != node;
		for (int i = 0; wanted && !is_layer(node) && i < node->input_count; i++)
			needed[node->inputs[i]->id] |=
				ending->map_count || !is_dynamic_scale(node, i);
	}
}

static bool find_maps(struct zdpu_ending *ending, bool *needed)
{
	mark_needed(ending, needed);
	zdpu_vec_for_each(port, &ending->graph->inputs)
		if (needed[port->tensor->id])
			return false;
	zdpu_for_each_node(node, ending->graph)
		for (int i = 0; i < node->output_count; i++)
			if (needed[node->outputs[i]->id] && is_layer(node) &&
			    !add_map(ending, node->outputs[i]))
				return false;
	return true;
}

static int list_tail(struct zdpu_ending *ending, bool *needed, struct zdpu_error *err)
{
	mark_needed(ending, needed);
	for (size_t i = 0; i < ending->map_count; i++)
		needed[ending->maps[i].tensor->id] = false;
	/* The probe can feed a tail nothing but the maps. */
	zdpu_vec_for_each(port, &ending->graph->inputs)
		if (needed[port->tensor->id])
			ending->map_count = 0;
	zdpu_for_each_node(node, ending->graph) {
		bool wanted = false;

		for (int i = 0; i < node->output_count; i++)
			wanted |= needed[node->outputs[i]->id];
		if (wanted && is_layer(node))
			ending->map_count = 0;
		if (wanted && zdpu_vec_push(&ending->tail, node, err))
			return -ENOMEM;
	}
	return 0;
}

int zdpu_ending_init(struct zdpu_ending *ending, struct zdpu_graph *graph, struct zdpu_error *err)
{
	bool *needed = zdpu_calloc(graph->tensor_ids, sizeof(*needed), err);
	int ret = 0;

	*ending = (struct zdpu_ending){ graph };
	if (!needed)
		return -ENOMEM;
	if (find_maps(ending, needed))
		ret = list_tail(ending, needed, err);
	else
		ending->map_count = 0;
	free(needed);
	return ret;
}

void zdpu_ending_fini(struct zdpu_ending *ending)
{
	zdpu_vec_fini(&ending->tail);
}

bool zdpu_tail_has(const struct zdpu_ending *ending, enum zdpu_op op)
{
	zdpu_vec_for_each(node, &ending->tail)
		if ((*node)->op == op)
			return true;
	return false;
}

bool zdpu_tail_decodes(const struct zdpu_ending *ending)
{
	zdpu_vec_for_each(node, &ending->tail)
		if (!only_moves(*node) && (*node)->op != ZDPU_OP_SIGMOID)
			return true;
	return false;
}

/* Where the channels of a map are in an NHWC output that has @pitch of them. */
struct map_place {
	uint32_t output, first, pitch;
};

static void move_fields(struct zdpu_head *head, const struct map_place *places)
{
	for (size_t i = 0; i < head->level_count; i++) {
		for (size_t k = 0; k < ZDPU_HEAD_FIELDS; k++) {
			struct zdpu_head_field *field = &head->levels[i].fields[k];
			const struct map_place *place = &places[field->output];

			if (!zdpu_head_has_field(head, k))
				continue;
			*field = (struct zdpu_head_field){
				place->output, place->first + field->offset / field->step,
				place->pitch, field->anchor_step / field->step, 1
			};
		}
	}
}

static bool find_place(const struct zdpu_graph *graph, const struct zdpu_head_map *map,
		       struct map_place *place)
{
	const struct zdpu_tensor *x = map->tensor;
	const struct zdpu_node *user;

	*place = (struct map_place){ 0 };
	for (; (user = zdpu_sole_user(x)); x = user->outputs[0]) {
		if (user->op == ZDPU_OP_CONCAT && user->attrs.axis == ZDPU_AXIS_C)
			for (int i = 0; user->inputs[i] != x; i++)
				place->first += user->inputs[i]->shape.dim[ZDPU_AXIS_C];
		else if (user->op != ZDPU_OP_CONVERT || user->attrs.act)
			return false;
	}
	place->pitch = x->shape.dim[ZDPU_AXIS_C];
	while (place->output < graph->outputs.count &&
	       graph->outputs.items[place->output].tensor != x)
		place->output++;
	return !map->planar && place->output < graph->outputs.count;
}

bool zdpu_head_find_in_outputs(struct zdpu_head *head, const struct zdpu_ending *ending)
{
	struct map_place places[ZDPU_HEAD_MAPS];

	for (size_t i = 0; i < ending->map_count; i++)
		if (!find_place(ending->graph, &ending->maps[i], &places[i]))
			return false;
	move_fields(head, places);
	return true;
}

/* The fields that @map holds, as bits. */
static unsigned int fields_in(const struct zdpu_head *head, size_t map)
{
	unsigned int fields = 0;

	for (size_t i = 0; i < head->level_count; i++)
		for (size_t k = 0; k < ZDPU_HEAD_FIELDS; k++)
			if (zdpu_head_has_field(head, k) && head->levels[i].fields[k].output == map)
				fields |= 1U << k;
	return fields;
}

static int add_output(struct zdpu_builder *b, const struct zdpu_head_map *map, unsigned int fields)
{
	struct zdpu_tensor *x = map->tensor;
	char name[64];

	snprintf(name, sizeof(name), "%s_%ux%u",
		 fields & (fields - 1) ? "head" : zdpu_field_name(__builtin_ctz(fields)), map->rows,
		 map->columns);
	b->name = x->producer->name;
	if (map->planar)
		x = zdpu_emit_transpose(b, x, to_nhwc);
	return x ? zdpu_graph_add_output(b->graph, name, x, b->err) : b->err->code;
}

int zdpu_head_cut(struct zdpu_head *head, const struct zdpu_ending *ending, struct zdpu_error *err)
{
	struct zdpu_builder b = zdpu_builder_append(ending->graph, err);
	struct map_place places[ZDPU_HEAD_MAPS];

	zdpu_vec_for_each(port, &b.graph->outputs)
		port->tensor->output_count--;
	b.graph->outputs.count = 0;
	for (size_t i = 0; i < ending->map_count; i++) {
		places[i] = (struct map_place){ i, 0, ending->maps[i].channels };
		if (add_output(&b, &ending->maps[i], fields_in(head, i)))
			return err->code;
	}
	move_fields(head, places);
	zdpu_graph_prune(b.graph);
	return 0;
}

static bool only_dequantizes(const struct zdpu_node *node)
{
	return node && node->op == ZDPU_OP_CONVERT && !node->attrs.act &&
	       node->outputs[0]->dtype == ZDPU_FLOAT32;
}

/* With anchors, the values of a box go through sigmoids too, or an exponential that is as small. */
static bool holds_only_logits(const struct zdpu_head *head, size_t output)
{
	return head->score_coding == ZDPU_SCORE_SIGMOID &&
	       (zdpu_head_has_anchors(head) || !(fields_in(head, output) & 1U << ZDPU_FIELD_BOX));
}

/*
 * The logits get their finer steps only now. Clipped before, the classes that the samples lack
 * would be constant, and the quantizer would not weigh their errors.
 */
void zdpu_head_keep_integers(const struct zdpu_head *head, struct zdpu_graph *graph)
{
	for (size_t i = 0; i < graph->outputs.count; i++) {
		const struct zdpu_node *last = graph->outputs.items[i].tensor->producer;

		if (only_dequantizes(last))
			zdpu_graph_set_output(graph, i, last->inputs[0]);
	}
	zdpu_graph_prune(graph);
	for (size_t i = 0; i < graph->outputs.count; i++) {
		struct zdpu_tensor *x = graph->outputs.items[i].tensor;

		if (holds_only_logits(head, i) && x->dtype == ZDPU_FIX8 && !x->uses &&
		    x->output_count == 1 && x->producer && x->producer->op == ZDPU_OP_CONV &&
		    !x->producer->attrs.act)
			x->position = (int)zdpu_max(x->position, LOGIT_POSITION);
	}
}
