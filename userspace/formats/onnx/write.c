// SPDX-License-Identifier: MIT
/* The values of a QDQ file: their orders, their Q/DQ pairs, and the weights that they share. */
#include "formats/onnx/write.h"

#include <string.h>

#include "cpu/fold.h"
#include "formats/onnx/writer.h"

#define OPSET 19
#define AFTER_PAIR "_dequantized"
/* Layers have weights of up to four axes, which have this many orders. */
#define MAX_WEIGHT_RANK 4
#define WEIGHT_ORDERS (4 * 4 * 4 * 4)

/* A value as it has been written, with axes in some order of its own. */
struct form {
	struct zdpu_order order;
	char *name;
	struct form *next;
};

struct zdpu_qdq_value {
	struct zdpu_shape shape;
	char *name;			    /* NULL for a constant, which is written on demand */
	const struct zdpu_tensor *constant; /* or NULL */
	const struct zdpu_node *fake_quant; /* whose values it has, or NULL */
	bool pending;			    /* @name is still the value before the FAKE_QUANT */
	struct form *forms;

	/* A fake-quantized constant, as it was written. */
	struct zdpu_shape written_shape;
	const void *written;
	uint64_t hash;
};

struct zdpu_shape zdpu_shape_in_order(const struct zdpu_shape *shape, struct zdpu_order order)
{
	struct zdpu_shape result = { .rank = shape->rank };

	for (int i = 0; i < shape->rank; i++)
		result.dim[i] = shape->dim[order.of[i]];
	return result;
}

int zdpu_axis_in_order(struct zdpu_order order, int axis)
{
	int i = 0;

	while (i < ZDPU_MAX_RANK - 1 && order.of[i] != axis)
		i++;
	return i;
}

bool zdpu_order_moves_nothing(const struct zdpu_shape *shape, struct zdpu_order order)
{
	int last = -1;

	for (int i = 0; i < shape->rank; i++) {
		if (shape->dim[order.of[i]] == 1)
			continue;
		if (order.of[i] < last)
			return false;
		last = order.of[i];
	}
	return true;
}

static bool same_order(struct zdpu_order a, struct zdpu_order b, int rank)
{
	return !memcmp(a.of, b.of, rank * sizeof(a.of[0]));
}

const struct zdpu_tensor *zdpu_qdq_constant(const struct zdpu_tensor *tensor)
{
	return zdpu_weights_of((struct zdpu_tensor *)tensor);
}

/* Where element @i of an array of @shape in @order lies in the array itself. */
static int64_t source_index(const struct zdpu_shape *shape, struct zdpu_order order, int64_t i)
{
	int64_t at[ZDPU_MAX_RANK] = { 0 }, index = 0;

	for (int axis = shape->rank; axis--;) {
		at[order.of[axis]] = i % shape->dim[order.of[axis]];
		i /= shape->dim[order.of[axis]];
	}
	for (int axis = 0; axis < shape->rank; axis++)
		index = index * shape->dim[axis] + at[axis];
	return index;
}

static const void *rearranged(struct zdpu_qdq_writer *w, const struct zdpu_tensor *constant,
			      const struct zdpu_shape *shape, struct zdpu_order order)
{
	size_t size = zdpu_dtype_size(constant->dtype);
	const char *from = constant->data->data;
	char *to;

	if (zdpu_order_moves_nothing(shape, order))
		return from;
	to = zdpu_onnx_alloc(&w->out, constant->data->size, 1);
	for (int64_t i = 0, count = zdpu_shape_elements(shape); to && i < count; i++)
		memcpy(to + i * size, from + source_index(shape, order, i) * size, size);
	return to;
}

static char *write_parameter(struct zdpu_qdq_writer *w, const char *stem, const char *suffix,
			     const struct zdpu_tensor *constant)
{
	return zdpu_onnx_constant(&w->out, zdpu_onnx_name(&w->out, stem, suffix), constant->dtype,
				  &(struct zdpu_shape){ 0 }, constant->data->data);
}

static char *write_pair(struct zdpu_qdq_writer *w, char *x, const struct zdpu_node *fake_quant)
{
	char *scale = write_parameter(w, x, "_scale", fake_quant->inputs[1]);
	char *zero = write_parameter(w, x, "_zero_point", fake_quant->inputs[2]);
	char *levels = zdpu_onnx_name(&w->out, x, "_quantized");
	char *result = zdpu_onnx_name(&w->out, x, AFTER_PAIR);

	ZDPU_ONNX_OP(&w->out, "QuantizeLinear", "", levels, x, scale, zero);
	return ZDPU_ONNX_OP(&w->out, "DequantizeLinear", "", result, levels, scale, zero);
}

static char *write_transpose(struct zdpu_qdq_writer *w, char *x, struct zdpu_order order, int rank)
{
	if (same_order(order, ZDPU_PLAIN_ORDER, rank))
		return x;
	x = ZDPU_ONNX_OP(&w->out, "Transpose", "", zdpu_onnx_name(&w->out, x, "_transposed"), x);
	zdpu_onnx_set_ints(&w->out, "perm", order.of, rank);
	return x;
}

static char *write_reshape(struct zdpu_qdq_writer *w, char *x, struct zdpu_shape from,
			   struct zdpu_shape to)
{
	char *shape;

	if (zdpu_shape_equal(&from, &to))
		return x;
	shape = zdpu_onnx_integers(&w->out, x, to.dim, to.rank);
	return ZDPU_ONNX_OP(&w->out, "Reshape", "", zdpu_onnx_name(&w->out, x, "_reshaped"), x,
			    shape);
}

/* Finds the @order of @a's axes in which its values lie as those of @b do. */
static bool find_order(const float *a, const struct zdpu_shape *shape, const float *b,
		       struct zdpu_order *order)
{
	int64_t count = zdpu_shape_elements(shape);

	for (int code = 0; shape->rank <= MAX_WEIGHT_RANK && code < WEIGHT_ORDERS; code++) {
		unsigned int seen = 0;
		int64_t i = 0;

		/* Counted from the plain order, so that this is tried first. */
		for (int axis = 0; axis < MAX_WEIGHT_RANK; axis++)
			order->of[axis] = (axis + (code >> 2 * axis)) % MAX_WEIGHT_RANK;
		for (int axis = 0; axis < shape->rank; axis++)
			seen |= 1u << order->of[axis];
		if (seen != (1u << shape->rank) - 1)
			continue;
		while (i < count && a[source_index(shape, *order, i)] == b[i])
			i++;
		if (i == count)
			return true;
	}
	return false;
}

/* Makes @value out of the Q/DQ pair of @earlier, if a transpose and a reshape can. */
static char *derive_weights(struct zdpu_qdq_writer *w, const struct zdpu_qdq_value *value,
			    const struct zdpu_qdq_value *earlier)
{
	struct zdpu_shape from = earlier->written_shape, to = value->written_shape;
	struct zdpu_order order = ZDPU_PLAIN_ORDER, inverse = ZDPU_PLAIN_ORDER;
	int own, other;

	if (earlier->hash != value->hash ||
	    zdpu_shape_elements(&from) != zdpu_shape_elements(&to) ||
	    !zdpu_is_fix8_quant(value->fake_quant, &own) ||
	    !zdpu_is_fix8_quant(earlier->fake_quant, &other) || own != other)
		return NULL;
	if (find_order(earlier->written, &from, value->written, &order))
		return write_reshape(w, write_transpose(w, earlier->name, order, from.rank),
				     zdpu_shape_in_order(&from, order), to);
	if (!find_order(value->written, &to, earlier->written, &order))
		return NULL;
	for (int i = 0; i < to.rank; i++)
		inverse.of[order.of[i]] = i;
	return write_transpose(
		w, write_reshape(w, earlier->name, from, zdpu_shape_in_order(&to, order)), inverse,
		to.rank);
}

static bool is_layer_weights(const struct zdpu_qdq_writer *w, const struct zdpu_qdq_value *value)
{
	return value->fake_quant && w->node && zdpu_op_is(w->node->op, ZDPU_OPF_WEIGHTED) &&
	       w->node->op != ZDPU_OP_AFFINE && w->node->inputs[1]->producer == value->fake_quant;
}

static char *write_constant(struct zdpu_qdq_writer *w, const struct zdpu_qdq_value *value,
			    const void *data, const struct zdpu_shape *shape)
{
	const char *own = value->constant->name;
	char *name = *own || !w->node ? zdpu_onnx_name(&w->out, own, "") :
					zdpu_onnx_name(&w->out, w->node->name, "_parameter");

	name = zdpu_onnx_constant(&w->out, name, value->constant->dtype, shape, data);
	return value->fake_quant ? write_pair(w, name, value->fake_quant) : name;
}

/* Weights get one pair, however many layers read them and in whatever arrangement. */
static char *write_weights(struct zdpu_qdq_writer *w, const struct zdpu_qdq_value *value,
			   const void *data, const struct zdpu_shape *shape)
{
	struct zdpu_qdq_value *record = zdpu_onnx_alloc(&w->out, 1, sizeof(*record));

	if (!record)
		return NULL;
	*record = *value;
	record->written = data;
	record->written_shape = *shape;
	record->hash = zdpu_unordered_hash(value->constant);
	zdpu_vec_for_each(earlier, &w->weights) {
		char *name = derive_weights(w, record, *earlier);

		if (name)
			return name;
	}
	record->name = write_constant(w, value, data, shape);
	w->out.failed = w->out.failed || zdpu_vec_push(&w->weights, record, w->out.err);
	return record->name;
}

static struct zdpu_qdq_value *new_value(struct zdpu_qdq_writer *w, const struct zdpu_tensor *tensor,
					struct zdpu_order order)
{
	struct zdpu_qdq_value *value = zdpu_onnx_alloc(&w->out, 1, sizeof(*value));

	if (value) {
		value->shape = zdpu_shape_in_order(&tensor->shape, order);
		w->views[tensor->id] = (struct zdpu_qdq_view){ value, order };
	}
	return value;
}

static struct zdpu_qdq_value *value_of(struct zdpu_qdq_writer *w, const struct zdpu_tensor *tensor)
{
	struct zdpu_qdq_value *value = w->views[tensor->id].value;

	if (!value && tensor->data) {
		value = new_value(w, tensor, ZDPU_PLAIN_ORDER);
		if (value)
			value->constant = tensor;
	}
	return w->out.failed ? NULL : value;
}

static char *write_arranged(struct zdpu_qdq_writer *w, const struct zdpu_qdq_value *value,
			    const struct zdpu_shape *shape, struct zdpu_order order,
			    const struct zdpu_shape *final)
{
	const void *data = rearranged(w, value->constant, shape, order);

	return is_layer_weights(w, value) ? write_weights(w, value, data, final) :
					    write_constant(w, value, data, final);
}

char *zdpu_qdq_read_constant(struct zdpu_qdq_writer *w, const struct zdpu_tensor *tensor,
			     const struct zdpu_shape *shape, struct zdpu_order order,
			     const struct zdpu_shape *final)
{
	const struct zdpu_qdq_value *value = value_of(w, tensor);

	return value ? write_arranged(w, value, shape, order, final) : NULL;
}

static char *write_form(struct zdpu_qdq_writer *w, const struct zdpu_qdq_value *value,
			struct zdpu_order order)
{
	struct zdpu_shape shape = zdpu_shape_in_order(&value->shape, order);
	char *name;

	if (value->constant)
		return write_arranged(w, value, &value->shape, order, &shape);
	name = write_transpose(w, value->name, order, shape.rank);
	/* Runtimes look for the pair right beside the node that reads it. */
	if (value->fake_quant && (value->pending || name != value->name))
		return write_pair(w, name, value->fake_quant);
	return name;
}

char *zdpu_qdq_read(struct zdpu_qdq_writer *w, const struct zdpu_tensor *tensor,
		    struct zdpu_order order)
{
	struct zdpu_qdq_value *value = value_of(w, tensor);
	struct zdpu_order own = ZDPU_PLAIN_ORDER;
	struct form *form;

	if (!value)
		return NULL;
	for (int i = 0; i < tensor->shape.rank; i++)
		own.of[i] = zdpu_axis_in_order(w->views[tensor->id].order, order.of[i]);
	for (form = value->forms; form; form = form->next)
		if (same_order(form->order, own, tensor->shape.rank))
			return form->name;
	form = zdpu_onnx_alloc(&w->out, 1, sizeof(*form));
	if (!form)
		return NULL;
	*form = (struct form){ own, write_form(w, value, own), value->forms };
	value->forms = form;
	return form->name;
}

struct zdpu_order zdpu_qdq_order(const struct zdpu_qdq_writer *w, const struct zdpu_tensor *tensor)
{
	return w->views[tensor->id].value ? w->views[tensor->id].order : ZDPU_PLAIN_ORDER;
}

/* In a file of ours that is read again, a result may have taken the name after its pair. */
const char *zdpu_qdq_stem(struct zdpu_qdq_writer *w, const struct zdpu_tensor *tensor)
{
	const char *suffix = strstr(tensor->name, AFTER_PAIR);
	char *stem = suffix ? zdpu_onnx_alloc(&w->out, suffix - tensor->name + 1, 1) : NULL;

	return stem ? memcpy(stem, tensor->name, suffix - tensor->name) : tensor->name;
}

char *zdpu_qdq_define(struct zdpu_qdq_writer *w, const struct zdpu_tensor *tensor,
		      struct zdpu_order order)
{
	struct zdpu_qdq_value *value = new_value(w, tensor, order);

	if (value)
		value->name = zdpu_onnx_name(&w->out, zdpu_qdq_stem(w, tensor), "");
	return value ? value->name : NULL;
}

static bool is_input(const struct zdpu_qdq_writer *w, const struct zdpu_qdq_value *value)
{
	zdpu_vec_for_each(port, &w->graph->inputs)
		if (w->views[port->tensor->id].value == value)
			return true;
	return false;
}

/* The pair of a constant or an input waits until it is known in which order it is read. */
static void write_fake_quant(struct zdpu_qdq_writer *w, const struct zdpu_node *fake_quant,
			     int position)
{
	const struct zdpu_tensor *x = fake_quant->inputs[0];
	const struct zdpu_qdq_value *from = value_of(w, x);
	struct zdpu_order order = zdpu_qdq_order(w, x);
	struct zdpu_qdq_value *value;
	int before;

	if (from && zdpu_is_fix8_quant(from->fake_quant, &before) && before == position) {
		w->views[fake_quant->outputs[0]->id] = w->views[x->id];
		return;
	}
	value = new_value(w, fake_quant->outputs[0], order);
	if (!from || !value)
		return;
	value->fake_quant = fake_quant;
	value->pending = is_input(w, from);
	if (from->constant && !from->fake_quant)
		value->constant = from->constant;
	else
		value->name = value->pending ?
				      from->name :
				      write_pair(w, zdpu_qdq_read(w, x, order), fake_quant);
}

/* Makes the result of @node a view of its input. Axis i of it is axis perm[i] of that. */
static void write_view(struct zdpu_qdq_writer *w, const struct zdpu_node *node, const int *perm)
{
	struct zdpu_qdq_view view = { value_of(w, node->inputs[0]), ZDPU_PLAIN_ORDER };
	struct zdpu_order from = zdpu_qdq_order(w, node->inputs[0]);

	for (int i = 0; i < node->inputs[0]->shape.rank; i++)
		view.order.of[zdpu_axis_in_order(from, perm[i])] = i;
	w->views[node->outputs[0]->id] = view;
}

/* With one channel, or one pixel, a change of layout is a mere reshape in the IR. */
static const int *as_layout_change(const struct zdpu_node *node)
{
	static const struct zdpu_order changes[] = { { { 0, 2, 3, 1 } }, { { 0, 3, 1, 2 } } };
	const struct zdpu_shape *shape = &node->inputs[0]->shape;

	for (int i = 0; shape->rank == 4 && i < ARRAY_SIZE(changes); i++) {
		struct zdpu_shape changed = zdpu_shape_in_order(shape, changes[i]);

		if (zdpu_order_moves_nothing(shape, changes[i]) &&
		    zdpu_shape_equal(&changed, &node->outputs[0]->shape))
			return changes[i].of;
	}
	return NULL;
}

static void write_node(struct zdpu_qdq_writer *w, const struct zdpu_node *node)
{
	int position;

	w->node = node;
	if (zdpu_is_fix8_quant(node, &position))
		write_fake_quant(w, node, position);
	else if (node->op == ZDPU_OP_TRANSPOSE)
		write_view(w, node, node->attrs.perm);
	else if (node->op == ZDPU_OP_RESHAPE && as_layout_change(node))
		write_view(w, node, as_layout_change(node));
	else
		zdpu_qdq_write_node(w);
}

static void write_outputs(struct zdpu_qdq_writer *w, char *const *names)
{
	size_t count = w->graph->outputs.count;
	char **values = zdpu_onnx_alloc(&w->out, count, sizeof(*values));

	w->node = NULL;
	for (size_t i = 0; values && i < count; i++)
		values[i] = zdpu_qdq_read(w, w->graph->outputs.items[i].tensor, ZDPU_PLAIN_ORDER);
	for (size_t i = 0; values && i < count; i++) {
		const struct zdpu_port *port = &w->graph->outputs.items[i];

		/* An input that is an output too has its name already. */
		if (values[i] && !strcmp(values[i], port->name)) {
			zdpu_onnx_declare(&w->out, &w->out.outputs, values[i], port->tensor);
			continue;
		}
		zdpu_onnx_declare(&w->out, &w->out.outputs, names[i], port->tensor);
		for (size_t later = i + 1; later < count; later++)
			values[later] = values[later] == values[i] ? names[i] : values[later];
		for (size_t earlier = 0; earlier < i; earlier++)
			if (values[i] == names[earlier])
				values[i] =
					ZDPU_ONNX_OP(&w->out, "Identity", "", names[i], values[i]);
		if (values[i] != names[i] && !zdpu_onnx_rename(&w->out, values[i], names[i]))
			ZDPU_ONNX_OP(&w->out, "Identity", "", names[i], values[i]);
	}
}

/* Several nodes may stand for one of the user's. The one that does its work has the first claim. */
static int claim_to_name(const struct zdpu_node *node)
{
	if (zdpu_op_is(node->op, ZDPU_OPF_WEIGHTED))
		return 0;
	if (node->op == ZDPU_OP_TRANSPOSE || node->op == ZDPU_OP_FAKE_QUANT)
		return 4;
	if (node->op == ZDPU_OP_RESHAPE)
		return 3;
	return zdpu_op_is(node->op, ZDPU_OPF_MOVEMENT) ? 2 : 1;
}

static void name_nodes(struct zdpu_qdq_writer *w)
{
	w->names = zdpu_onnx_alloc(&w->out, w->graph->node_ids, sizeof(*w->names));
	for (int claim = 0; claim <= 4; claim++) {
		zdpu_for_each_node(node, w->graph) {
			if (w->out.failed || claim_to_name(node) != claim)
				continue;
			w->names[node->id] = *node->name ? zdpu_names_claim(&w->taken, node->name,
									    "", w->out.err) :
							   "";
			w->out.failed = !w->names[node->id];
		}
	}
}

static void write_graph(struct zdpu_qdq_writer *w)
{
	const struct zdpu_graph *graph = w->graph;
	char **output_names = zdpu_onnx_alloc(&w->out, graph->outputs.count, sizeof(char *));

	w->views = zdpu_onnx_alloc(&w->out, graph->tensor_ids, sizeof(*w->views));
	if (!output_names || !w->views)
		return;
	zdpu_vec_for_each(port, &graph->inputs) {
		struct zdpu_qdq_value *value = new_value(w, port->tensor, ZDPU_PLAIN_ORDER);

		if (!value)
			return;
		value->name = zdpu_onnx_name(&w->out, port->name, "");
		zdpu_onnx_declare(&w->out, &w->out.inputs, value->name, port->tensor);
	}
	for (size_t i = 0; i < graph->outputs.count; i++)
		output_names[i] = zdpu_onnx_name(&w->out, graph->outputs.items[i].name, "");
	for (const struct zdpu_node *node = graph->first; node && !w->out.failed; node = node->next)
		write_node(w, node);
	write_outputs(w, output_names);
}

void *zdpu_qdq_write(const struct zdpu_graph *graph, const struct zdpu_metadata *metadata,
		     size_t *size, struct zdpu_error *err)
{
	struct zdpu_qdq_writer w = { .out = { .err = err, .opset = OPSET }, .graph = graph };
	void *file;

	w.out.failed = zdpu_metadata_print(&w.out.metadata, metadata, graph, err);
	name_nodes(&w);
	write_graph(&w);
	file = zdpu_onnx_out_pack(&w.out, size);
	zdpu_vec_fini(&w.weights);
	zdpu_names_fini(&w.taken);
	zdpu_onnx_out_fini(&w.out);
	return file;
}
