// SPDX-License-Identifier: MIT
#include "codegen/machine/graph.h"

#include <string.h>

#include "codegen/machine/views.h"
#include "isa/check.h"

#define NARROW_COLUMNS 12

struct builder {
	struct zdpu_machine_graph *mg;
	struct zdpu_placed_tensor *placed;
	int source; /* of the node at hand */
	const char *name;
	struct zdpu_error *err;
};

struct zdpu_store *zdpu_machine_graph_store(struct zdpu_machine_graph *mg,
					    enum zdpu_store_kind kind, int64_t size,
					    struct zdpu_error *err)
{
	struct zdpu_store *store = zdpu_arena_alloc(&mg->arena, 1, sizeof(*store), err);

	if (!store || zdpu_vec_push(&mg->stores, store, err))
		return NULL;
	store->kind = kind;
	store->size = size;
	return store;
}

struct zdpu_map *zdpu_machine_graph_map(struct zdpu_machine_graph *mg, int height, int width,
					int channels, struct zdpu_error *err)
{
	struct zdpu_map *map = zdpu_arena_alloc(&mg->arena, 1, sizeof(*map), err);

	if (!map || zdpu_vec_push(&mg->maps, map, err))
		return NULL;
	*map = (struct zdpu_map){
		.height = height,
		.width = width,
		.channels = channels,
		.groups = zdpu_ceil_div(channels, mg->target->cp),
		.last_reader = -1,
	};
	return map;
}

void zdpu_machine_graph_fini(struct zdpu_machine_graph *mg)
{
	zdpu_vec_for_each(map, &mg->maps)
		zdpu_vec_fini(&(*map)->destinations);
	zdpu_vec_for_each(store, &mg->stores)
		zdpu_blob_put((*store)->data);
	for (size_t i = 0; i < ZDPU_CONSTANT_BUCKETS; i++)
		zdpu_vec_fini(&mg->constants[i]);
	zdpu_vec_fini(&mg->layers);
	zdpu_vec_fini(&mg->maps);
	zdpu_vec_fini(&mg->stores);
	zdpu_arena_fini(&mg->arena);
}

/* A plain copy, until it is described as something else. */
static struct zdpu_layer blank_layer(const struct builder *b, struct zdpu_map *from,
				     struct zdpu_map *to)
{
	return (struct zdpu_layer){
		.source = b->source,
		.name = b->name,
		.opcode = ZDPU_INSN_ELEW,
		.input_count = 1,
		.inputs = { from },
		.output = to,
		.window = { .kernel = { 1, 1 }, .stride = { 1, 1 }, .dilation = { 1, 1 } },
		.after = -1,
	};
}

/* Returns the index of the new layer. */
static int append(struct builder *b, const struct zdpu_layer *contents)
{
	struct zdpu_machine_graph *mg = b->mg;
	struct zdpu_layer *layer = zdpu_arena_alloc(&mg->arena, 1, sizeof(*layer), b->err);

	if (!layer || zdpu_vec_push(&mg->layers, layer, b->err))
		return -ENOMEM;
	*layer = *contents;
	layer->index = mg->layers.count - 1;
	layer->output->producer = layer;
	for (int i = 0; i < layer->input_count; i++)
		layer->inputs[i]->last_reader = layer->index;
	return layer->index;
}

/* Each row costs instructions, so a copy of a few long columns is quicker with those as its rows.
 */
static bool is_narrow(const struct zdpu_machine_graph *mg, const struct zdpu_map *from,
		      const struct zdpu_map *to)
{
	int64_t longest = from->home.row_stride;

	zdpu_vec_for_each(view, &to->destinations)
		longest = zdpu_max(longest, view->row_stride);
	return zdpu_optimises(mg->options, ZDPU_OPT_FOLD) && longest <= ZDPU_MAX_DDR_JUMP &&
	       from->width > 1 && from->width <= NARROW_COLUMNS && from->height >= 4 * from->width;
}

static struct zdpu_view transposed(struct zdpu_view view)
{
	return (struct zdpu_view){ view.store, view.offset, view.pixel_stride, view.row_stride };
}

static int transpose_copy(struct builder *b, struct zdpu_layer *copy)
{
	const struct zdpu_map *old = copy->inputs[0];
	struct zdpu_map *from =
		zdpu_machine_graph_map(b->mg, old->width, old->height, old->channels, b->err);

	if (!from)
		return -ENOMEM;
	from->home = transposed(old->home);
	copy->inputs[0] = from;
	copy->output->height = from->height;
	copy->output->width = from->width;
	zdpu_vec_for_each(view, &copy->output->destinations)
		*view = transposed(*view);
	return 0;
}

static int append_copy(struct builder *b, struct zdpu_placed_tensor *placed)
{
	struct zdpu_layer layer = blank_layer(b, placed->map, placed->copy);

	if (!placed->copy || placed->begun)
		return 0;
	if (is_narrow(b->mg, placed->map, placed->copy) && transpose_copy(b, &layer))
		return -ENOMEM;
	layer.after = placed->written_by;
	placed->begun = true;
	placed->written_by = append(b, &layer);
	return zdpu_min(placed->written_by, 0);
}

bool zdpu_can_augment(const struct zdpu_target *target, const struct zdpu_codegen_options *options,
		      const struct zdpu_window *window, int64_t channels, int64_t results)
{
	int64_t columns = window->kernel[1], bytes = columns * channels;

	return zdpu_optimises(options, ZDPU_OPT_AUGMENT) &&
	       target->features & ZDPU_FEATURE_AUGMENTATION && bytes <= 2L * target->cp &&
	       window->stride[1] <= columns && results >= ZDPU_LEAST_PADDED_PIXELS &&
	       zdpu_ceil_div(bytes, target->cp) < columns * zdpu_ceil_div(channels, target->cp);
}

static bool gains_by_augmentation(const struct zdpu_machine_graph *mg,
				  const struct zdpu_layer *layer)
{
	const struct zdpu_map *in = layer->inputs[0];

	return layer->opcode == ZDPU_INSN_CONV && !in->producer &&
	       in->home.pixel_stride == in->channels &&
	       zdpu_can_augment(mg->target, mg->options, &layer->window, in->channels,
				layer->output->width);
}

/* Masked bytes count as read, so they must lie inside the region. */
static void reserve_margins(const struct zdpu_map *wide)
{
	struct zdpu_store *store = wide->home.store;
	int last_row = (wide->height - 1) / (1 + wide->home.row_copies);
	int64_t end = wide->home.offset + last_row * wide->home.row_stride +
		      (wide->width - 1) * wide->home.pixel_stride + wide->channels;

	store->headroom = zdpu_max(store->headroom, -wide->home.offset);
	store->tailroom = zdpu_max(store->tailroom, end - store->size);
}

/* Makes the bytes under each kernel row one wide pixel, so that the kernel is one column. */
static int augment(struct builder *b, struct zdpu_layer *layer)
{
	const struct zdpu_map *in = layer->inputs[0];
	struct zdpu_window *window = &layer->window;
	struct zdpu_map *wide = zdpu_machine_graph_map(b->mg, in->height, layer->output->width,
						       window->kernel[1] * in->channels, b->err);

	if (!wide)
		return -ENOMEM;
	wide->lead = window->pad_before[1] * in->channels;
	wide->row_bytes = in->width * in->channels;
	wide->home = in->home;
	wide->home.offset -= wide->lead;
	wide->home.pixel_stride *= window->stride[1];

	layer->inputs[0] = wide;
	window->kernel[1] = 1;
	window->stride[1] = 1;
	window->pad_before[1] = 0;
	window->pad_after[1] = 0;
	reserve_margins(wide);
	return 0;
}

/* Settles the engine and the window of @layer, and lays out its weights for those. */
static int pack_layer(struct builder *b, struct zdpu_layer *layer, const struct zdpu_node *node)
{
	struct zdpu_machine_graph *mg = b->mg;
	int ret = mg->unrolls ? zdpu_layer_unroll(mg, layer, node, b->err) : 0;

	if (ret)
		return zdpu_min(ret, 0);
	if (mg->adds_on_conv && zdpu_conv_can_add(mg->target, node))
		return zdpu_layer_add_on_conv(mg, layer, node, b->err);
	if (gains_by_augmentation(mg, layer))
		ret = augment(b, layer);
	return ret ?: zdpu_layer_pack(mg, layer, node, b->err);
}

static int append_operation(struct builder *b, const struct zdpu_node *node)
{
	struct zdpu_placed_tensor *result = &b->placed[node->outputs[0]->id];
	struct zdpu_layer layer = blank_layer(b, NULL, result->map);
	const struct zdpu_node *holder = zdpu_operand_holder(b->mg, node);
	int ret = zdpu_layer_describe(&layer, node, b->mg->target, b->err);

	if (ret)
		return ret;
	if (holder != node)
		layer.input_count = holder->input_count;
	for (int i = 0; i < zdpu_map_inputs(holder); i++) {
		const struct zdpu_placed_tensor *input = &b->placed[holder->inputs[i]->id];
		bool gate = i >= layer.input_count;

		if (gate)
			layer.weights = input->map->home;
		else
			layer.inputs[i] = input->map;
		if (gate || !input->map->producer)
			layer.after = zdpu_max(layer.after, input->written_by);
	}
	ret = pack_layer(b, &layer, node);
	if (ret)
		return ret;
	result->written_by = append(b, &layer);
	return zdpu_min(result->written_by, 0);
}

/* The machine graph outlives the graph that it was built from. */
static const char *keep_name(struct builder *b, const char *name)
{
	size_t size = strlen(name) + 1;
	char *copy = zdpu_arena_alloc(&b->mg->arena, size, 1, b->err);

	return copy ? memcpy(copy, name, size) : NULL;
}

static int append_node(struct builder *b, const struct zdpu_node *node)
{
	struct zdpu_placed_tensor *result = &b->placed[node->outputs[0]->id];

	b->source = node->layer;
	b->name = keep_name(b, node->name);
	if (!b->name)
		return -ENOMEM;
	for (int i = 0; i < zdpu_map_inputs(node); i++) {
		struct zdpu_placed_tensor *input = &b->placed[node->inputs[i]->id];
		int ret = append_copy(b, input);

		if (ret)
			return ret;
		result->written_by = zdpu_max(result->written_by, input->written_by);
	}
	return zdpu_op_is_view(node->op) ? append_copy(b, result) : append_operation(b, node);
}

int zdpu_machine_graph_build(struct zdpu_machine_graph *mg, const struct zdpu_graph *graph,
			     struct zdpu_error *err)
{
	struct builder b = { mg, zdpu_place_tensors(mg, graph, err), -1, "", err };
	int ret = 0;

	if (!b.placed)
		return err->code;
	zdpu_for_each_node(node, graph)
		if (append_node(&b, node))
			return zdpu_wrap(err, "node \"%s\"", node->name);
	b.source = -1;
	b.name = "";
	zdpu_vec_for_each(port, &graph->outputs)
		ret = ret ?: append_copy(&b, &b.placed[port->tensor->id]);
	return ret;
}
