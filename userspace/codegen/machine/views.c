// SPDX-License-Identifier: MIT
/*
 * Two sweeps. Backwards, CONCAT and INTERLEAVE hand each input its share of every place where their
 * result is wanted, until a layer is reached that can save there. Forwards, SLICE and RESHAPE find
 * their result inside their input. Only where the two kinds meet is a copy needed.
 */
#include "codegen/machine/views.h"

struct tensor_placer {
	struct zdpu_machine_graph *mg;
	struct zdpu_placed_tensor *placed;
	struct zdpu_error *err;
};

int zdpu_map_inputs(const struct zdpu_node *node)
{
	return node->op == ZDPU_OP_CONV || node->op == ZDPU_OP_PRELU ? 1 : node->input_count;
}

static bool is_pointwise_conv(const struct zdpu_node *node)
{
	return node->op == ZDPU_OP_CONV && node->attrs.groups == 1 && zdpu_has_unit_window(node);
}

static bool has_distinct_equal_pieces(const struct zdpu_node *join)
{
	for (int i = 1; i < join->input_count; i++)
		for (int j = 0; j < i; j++)
			if (join->inputs[i] == join->inputs[j] ||
			    !zdpu_shape_equal(&join->inputs[i]->shape, &join->inputs[j]->shape))
				return false;
	return true;
}

bool zdpu_can_stack_for(const struct zdpu_target *target, const struct zdpu_node *node,
			const struct zdpu_tensor *y)
{
	int64_t lines, joined_lines;

	if (node->op != ZDPU_OP_CONCAT || node->attrs.axis != ZDPU_AXIS_C || y->output_count ||
	    node->input_count > ZDPU_MAX_LAYER_INPUTS || y->shape.dim[ZDPU_AXIS_W] == 1 ||
	    !has_distinct_equal_pieces(node))
		return false;
	zdpu_for_each_use(use, y)
		if (use->index || !is_pointwise_conv(use->node))
			return false;
	/* Each piece fills whole lines. More of those are free while the write port is slower. */
	lines = node->input_count *
		zdpu_ceil_div(node->inputs[0]->shape.dim[ZDPU_AXIS_C], target->cp);
	joined_lines = zdpu_ceil_div(y->shape.dim[ZDPU_AXIS_C], target->cp);
	return lines <= zdpu_max(joined_lines, target->pp / target->conv_write_parallel);
}

bool zdpu_can_stack(const struct zdpu_target *target, const struct zdpu_node *node)
{
	return zdpu_can_stack_for(target, node, node->outputs[0]);
}

const struct zdpu_node *zdpu_operand_holder(const struct zdpu_machine_graph *mg,
					    const struct zdpu_node *node)
{
	const struct zdpu_node *join = node->inputs[0]->producer;

	return mg->stacks && join && zdpu_can_stack(mg->target, join) ? join : node;
}

static struct zdpu_view dense_view(const struct zdpu_map *map, struct zdpu_store *store,
				   int64_t offset)
{
	int64_t pixel = map->argmax ? 1 : map->channels;

	return (struct zdpu_view){ store, offset, map->width * pixel, pixel };
}

static bool has_dense_rows(const struct zdpu_map *map, const struct zdpu_view *view)
{
	return map->width == 1 || view->pixel_stride == dense_view(map, NULL, 0).pixel_stride;
}

static bool is_dense(const struct zdpu_map *map, const struct zdpu_view *view)
{
	return has_dense_rows(map, view) &&
	       (map->height == 1 || view->row_stride == dense_view(map, NULL, 0).row_stride);
}

/* Any shape can be moved as an image whose last two axes are its own. */
static struct zdpu_map *new_map(struct tensor_placer *p, const struct zdpu_shape *shape)
{
	int64_t channels = shape->rank > 0 ? shape->dim[shape->rank - 1] : 1;
	int64_t width = shape->rank > 1 ? shape->dim[shape->rank - 2] : 1;
	int64_t elements = zdpu_shape_elements(shape);

	if (elements < 1 || elements > INT32_MAX) {
		zdpu_error_set(p->err, -EINVAL, "the DPU cannot address a tensor of shape %s",
			       zdpu_shape_text(shape).text);
		return NULL;
	}
	return zdpu_machine_graph_map(p->mg, elements / width / channels, width, channels, p->err);
}

static int add_map(struct tensor_placer *p, const struct zdpu_tensor *tensor)
{
	struct zdpu_placed_tensor *placed = &p->placed[tensor->id];
	const struct zdpu_node *producer = tensor->producer;
	bool argmax = producer && producer->op == ZDPU_OP_ARG_MAX;

	if (placed->map)
		return 0;
	placed->map = new_map(p, argmax ? &producer->inputs[0]->shape : &tensor->shape);
	if (!placed->map)
		return p->err->code;
	placed->map->argmax = argmax;
	placed->written_by = -1;
	if (!tensor->data)
		return 0;
	placed->dense = dense_view(
		placed->map, zdpu_machine_graph_constant(p->mg, tensor->data, true, p->err), 0);
	placed->map->home = placed->dense;
	return placed->dense.store ? 0 : -ENOMEM;
}

static int want_at(struct tensor_placer *p, struct zdpu_map *map, struct zdpu_view view)
{
	return zdpu_vec_push(&map->destinations, view, p->err);
}

static int add_port(struct tensor_placer *p, const struct zdpu_tensor *tensor,
		    struct zdpu_store *store)
{
	struct zdpu_placed_tensor *placed = &p->placed[tensor->id];
	int ret = add_map(p, tensor);

	if (ret)
		return ret;
	if (store->kind == ZDPU_STORE_OUTPUT)
		return want_at(p, placed->map, dense_view(placed->map, store, 0));
	placed->dense = dense_view(placed->map, store, 0);
	placed->map->home = placed->dense;
	return 0;
}

static int add_maps(struct tensor_placer *p, const struct zdpu_graph *graph)
{
	size_t ports = graph->inputs.count + graph->outputs.count;
	int ret = 0;

	for (int pass = 0; pass < 2; pass++)
		for (size_t i = 0; !ret && i < ports; i++) {
			bool input = i < graph->inputs.count;
			const struct zdpu_tensor *tensor =
				input ? graph->inputs.items[i].tensor :
					graph->outputs.items[i - graph->inputs.count].tensor;

			/* The ports' stores come before that of any constant. */
			if (pass)
				ret = add_port(p, tensor, p->mg->stores.items[i]);
			else if (!zdpu_machine_graph_store(
					 p->mg, input ? ZDPU_STORE_INPUT : ZDPU_STORE_OUTPUT,
					 zdpu_tensor_bytes(tensor), p->err))
				ret = -ENOMEM;
		}
	zdpu_for_each_node(node, graph) {
		for (int i = 0; !ret && i < zdpu_map_inputs(node); i++)
			ret = add_map(p, node->inputs[i]);
		ret = ret ?: add_map(p, node->outputs[0]);
	}
	return ret;
}

/* Gives @map a home, if it needs one, among the places where it is written anyway if possible. */
static int find_home(struct tensor_placer *p, struct zdpu_placed_tensor *placed,
		     struct zdpu_map *map, bool may_spill)
{
	int64_t size = (int64_t)map->height * map->width * map->channels;
	struct zdpu_store *store;

	if (!placed->read && !placed->viewed)
		return 0;
	zdpu_vec_for_each(view, &map->destinations) {
		if (is_dense(map, view)) {
			placed->dense = dense_view(map, view->store, view->offset);
			map->home = placed->dense;
			return 0;
		}
	}
	if (map->destinations.count && !placed->reshaped) {
		map->home = map->destinations.items[0];
		return 0;
	}

	store = zdpu_machine_graph_store(p->mg, ZDPU_STORE_WORKSPACE, size, p->err);
	if (!store)
		return -ENOMEM;
	placed->dense = dense_view(map, store, 0);
	map->home = placed->dense;
	map->spill = may_spill && !placed->viewed;
	return map->spill ? 0 : want_at(p, map, map->home);
}

/* Moves the tensor's destinations to a copy of it. */
static int add_copy(struct tensor_placer *p, struct zdpu_placed_tensor *placed)
{
	struct zdpu_map *map = placed->map;

	placed->copy =
		zdpu_machine_graph_map(p->mg, map->height, map->width, map->channels, p->err);
	if (!placed->copy)
		return -ENOMEM;
	placed->copy->destinations = map->destinations;
	map->destinations = (__typeof__(map->destinations)){ 0 };
	placed->read = true;
	return 0;
}

static struct zdpu_view share_of(const struct zdpu_node *node, struct zdpu_view view, int index,
				 int64_t start)
{
	const int *stride = node->attrs.window.stride;

	if (node->op == ZDPU_OP_INTERLEAVE) {
		view.offset +=
			index / stride[1] * view.row_stride + index % stride[1] * view.pixel_stride;
		view.row_stride *= stride[0];
		view.pixel_stride *= stride[1];
	} else if (node->attrs.axis == ZDPU_AXIS_H) {
		view.offset += start * view.row_stride;
	} else {
		view.offset += start * (node->attrs.axis == ZDPU_AXIS_W ? view.pixel_stride : 1);
	}
	return view;
}

static int place_join(struct tensor_placer *p, const struct zdpu_node *node)
{
	struct zdpu_placed_tensor *result = &p->placed[node->outputs[0]->id];
	int ret = find_home(p, result, result->map, false);
	int64_t start = 0;

	for (int i = 0; !ret && i < node->input_count; i++) {
		struct zdpu_map *part = p->placed[node->inputs[i]->id].map;

		zdpu_vec_for_each(view, &result->map->destinations)
			ret = ret ?: want_at(p, part, share_of(node, *view, i, start));
		start += node->inputs[i]->shape.dim[node->attrs.axis];
	}
	return ret;
}

/* LOADs can read a row more than once, but not a pixel. Nothing else may look at the result. */
static bool can_repeat_rows(const struct tensor_placer *p, const struct zdpu_node *node)
{
	const struct zdpu_placed_tensor *result = &p->placed[node->outputs[0]->id];

	return zdpu_optimises(p->mg->options, ZDPU_OPT_VIEWS) && zdpu_is_upsampling(node) &&
	       result->read && !result->viewed && !result->map->destinations.count &&
	       result->map->width > 1;
}

static int place_upsampling(struct tensor_placer *p, const struct zdpu_node *node)
{
	struct zdpu_map *large = p->placed[node->outputs[0]->id].map;
	struct zdpu_map *small = p->placed[node->inputs[0]->id].map;
	const int *stride = node->attrs.window.stride;
	struct zdpu_store *store = zdpu_machine_graph_store(
		p->mg, ZDPU_STORE_WORKSPACE,
		(int64_t)small->height * large->width * large->channels, p->err);
	struct zdpu_view column = dense_view(large, store, 0);
	int ret = store ? 0 : -ENOMEM;

	large->home = column;
	large->home.row_copies = stride[0] - 1;
	column.pixel_stride *= stride[1];
	for (int i = 0; !ret && i < stride[1]; i++, column.offset += large->channels)
		ret = want_at(p, small, column);
	return ret;
}

static int place_reshape(struct tensor_placer *p, const struct zdpu_node *node)
{
	struct zdpu_placed_tensor *result = &p->placed[node->outputs[0]->id];
	struct zdpu_placed_tensor *input = &p->placed[node->inputs[0]->id];
	struct zdpu_map *map = result->map;
	size_t left = 0;

	zdpu_vec_for_each(view, &map->destinations) {
		struct zdpu_view before = dense_view(input->map, view->store, view->offset);
		bool same_rows = input->map->height == map->height && has_dense_rows(map, view);

		if (same_rows)
			before.row_stride = view->row_stride;
		if (!same_rows && !is_dense(map, view))
			map->destinations.items[left++] = *view;
		else if (want_at(p, input->map, before))
			return -ENOMEM;
	}
	map->destinations.count = left;
	if (left && add_copy(p, result))
		return -ENOMEM;
	if (result->read || result->viewed) {
		input->viewed = true;
		input->reshaped = true;
	}
	return 0;
}

static struct zdpu_view slice_of(const struct zdpu_attrs *attrs, struct zdpu_view view)
{
	view.offset += attrs->begin[ZDPU_AXIS_H] * view.row_stride +
		       attrs->begin[ZDPU_AXIS_W] * view.pixel_stride + attrs->begin[ZDPU_AXIS_C];
	view.row_stride *= attrs->step[ZDPU_AXIS_H];
	view.pixel_stride *= attrs->step[ZDPU_AXIS_W];
	return view;
}

static int place_slice(struct tensor_placer *p, const struct zdpu_node *node)
{
	struct zdpu_placed_tensor *result = &p->placed[node->outputs[0]->id];
	struct zdpu_placed_tensor *input = &p->placed[node->inputs[0]->id];
	struct zdpu_view within_dense = slice_of(&node->attrs, dense_view(input->map, NULL, 0));
	bool gather = result->reshaped && !is_dense(result->map, &within_dense);

	input->viewed = true;
	if (gather || result->map->destinations.count)
		return add_copy(p, result)	?:
			       result->reshaped ? find_home(p, result, result->copy, false) :
						  0;
	input->reshaped |= result->reshaped;
	return 0;
}

static int place_node(struct tensor_placer *p, const struct zdpu_node *node)
{
	struct zdpu_placed_tensor *result = &p->placed[node->outputs[0]->id];
	const struct zdpu_node *holder = zdpu_operand_holder(p->mg, node);

	if (node->op == ZDPU_OP_RESHAPE)
		return place_reshape(p, node);
	if (node->op == ZDPU_OP_SLICE)
		return place_slice(p, node);
	if (can_repeat_rows(p, node))
		return place_upsampling(p, node);
	if (zdpu_op_is_view(node->op))
		return place_join(p, node);

	for (int i = 0; i < zdpu_map_inputs(holder); i++)
		p->placed[holder->inputs[i]->id].read = true;
	if (zdpu_node_is_gate(node))
		p->placed[node->inputs[1]->id].viewed = true;
	return find_home(p, result, result->map, true);
}

static void find_inside_input(struct tensor_placer *p, const struct zdpu_node *node)
{
	const struct zdpu_placed_tensor *input = &p->placed[node->inputs[0]->id];
	struct zdpu_placed_tensor *result = &p->placed[node->outputs[0]->id];

	if (node->op == ZDPU_OP_RESHAPE)
		result->map->home =
			dense_view(result->map, input->dense.store, input->dense.offset);
	else
		result->map->home =
			slice_of(&node->attrs, input->reshaped ? input->dense : input->map->home);
	if (!result->dense.store)
		result->dense =
			dense_view(result->map, result->map->home.store, result->map->home.offset);
}

/* Inputs and constants are in DDR already, so it takes a copy to have them anywhere else. */
static int copy_if_wanted(struct tensor_placer *p, const struct zdpu_tensor *tensor)
{
	struct zdpu_placed_tensor *placed = &p->placed[tensor->id];

	return !tensor->producer && placed->map->destinations.count ? add_copy(p, placed) : 0;
}

struct zdpu_placed_tensor *zdpu_place_tensors(struct zdpu_machine_graph *mg,
					      const struct zdpu_graph *graph,
					      struct zdpu_error *err)
{
	struct tensor_placer p = { mg, NULL, err };
	int ret;

	p.placed = zdpu_arena_alloc(&mg->arena, graph->tensor_ids, sizeof(*p.placed), err);
	ret = p.placed ? add_maps(&p, graph) : -ENOMEM;
	zdpu_for_each_node_reverse(node, graph)
		ret = ret ?: place_node(&p, node);
	zdpu_vec_for_each(port, &graph->outputs)
		ret = ret ?: copy_if_wanted(&p, port->tensor);
	zdpu_for_each_node(node, graph) {
		for (int i = 0; !ret && i < zdpu_map_inputs(node); i++)
			ret = copy_if_wanted(&p, node->inputs[i]);
		if (!ret && (node->op == ZDPU_OP_RESHAPE || node->op == ZDPU_OP_SLICE))
			find_inside_input(&p, node);
	}
	return ret ? NULL : p.placed;
}
