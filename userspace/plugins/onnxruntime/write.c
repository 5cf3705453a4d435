// SPDX-License-Identifier: MIT
/* From ONNX Runtime's nodes back to an ONNX file, which is what the compiler reads. */
#include <search.h>

#include "graph.h"
#include "onnx.pb-c.h"

/* The numbers of ONNX's AttributeProto.AttributeType. */
enum {
	ATTRIBUTE_FLOAT = 1,
	ATTRIBUTE_INT,
	ATTRIBUTE_STRING,
	ATTRIBUTE_TENSOR,
	ATTRIBUTE_FLOATS = 6,
	ATTRIBUTE_INTS,
};

struct writer {
	struct task *task;
	Zdpu__Onnx__Graph graph;
	void *defined; /* a tree of the names of values */
};

/* Every function here gives NULL or false for what the compiler has no use for, or on failure. */

static void *new_message(struct task *task, const ProtobufCMessageDescriptor *descriptor)
{
	void *message = task_alloc(task, 1, descriptor->sizeof_message);

	if (message)
		protobuf_c_message_init(descriptor, message);
	return message;
}

#define NEW(task, name) new_message(task, &zdpu__onnx__##name##__descriptor)

static void *copy_of(struct task *task, const void *data, size_t size)
{
	void *copy = task_alloc(task, size, 1);

	return copy && size ? memcpy(copy, data, size) : copy;
}

/* It refers to the data of @value. */
static Zdpu__Onnx__Tensor *write_tensor(struct task *task, const OrtValue *value)
{
	Zdpu__Onnx__Tensor *tensor = NEW(task, tensor);
	struct tensor_type type;
	const void *data = NULL;

	if (!tensor || !value || !task_tensor_type(task, value, &type) ||
	    type.element == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING ||
	    !ORT(task, GetTensorSizeInBytes, value, &tensor->raw_data.len) ||
	    !ORT(task, GetTensorData, value, &data))
		return NULL;
	tensor->has_data_type = tensor->has_raw_data = true;
	tensor->data_type = type.element;
	tensor->raw_data.data = (uint8_t *)data;
	tensor->n_dims = type.rank;
	tensor->dims = copy_of(task, type.shape, sizeof(type.shape));
	return tensor->dims ? tensor : NULL;
}

static Zdpu__Onnx__Shape *write_shape(struct task *task, const struct tensor_type *type)
{
	Zdpu__Onnx__Dimension **sizes = task_alloc(task, type->rank, sizeof(void *));
	Zdpu__Onnx__Shape *shape = NEW(task, shape);

	if (!sizes || !shape)
		return NULL;
	for (size_t axis = 0; axis < type->rank; axis++) {
		sizes[axis] = NEW(task, dimension);
		if (!sizes[axis])
			return NULL;
		sizes[axis]->has_dim_value = type->shape[axis] >= 0;
		sizes[axis]->dim_value = type->shape[axis];
	}
	shape->n_dim = type->rank;
	shape->dim = sizes;
	return shape;
}

static Zdpu__Onnx__ValueInfo *write_port(struct task *task, const OrtValueInfo *value)
{
	Zdpu__Onnx__TensorType *tensor = NEW(task, tensor_type);
	Zdpu__Onnx__ValueInfo *port = NEW(task, value_info);
	struct tensor_type type;

	if (!tensor || !port || !task_declared_type(task, value, &type))
		return NULL;
	tensor->has_elem_type = true;
	tensor->elem_type = type.element;
	tensor->shape = write_shape(task, &type);
	port->name = (char *)task_value_name(task, value);
	port->type = NEW(task, type);
	if (!port->type)
		return NULL;
	port->type->tensor_type = tensor;
	return port;
}

static bool write_tensor_attribute(struct task *task, Zdpu__Onnx__Attribute *to,
				   const OrtOpAttr *from)
{
	OrtValue *value = NULL;

	ORT(task, OpAttr_GetTensorAttributeAsOrtValue, from, &value);
	to->type = ATTRIBUTE_TENSOR;
	to->t = write_tensor(task, value);
	if (to->t)
		to->t->raw_data.data = copy_of(task, to->t->raw_data.data, to->t->raw_data.len);
	task->api->ReleaseValue(value);
	return to->t && !task->status;
}

static bool write_attribute(struct task *task, Zdpu__Onnx__Attribute *to, const OrtOpAttr *from)
{
	OrtOpAttrType type = ORT_OP_ATTR_UNDEFINED;
	size_t size = 0;

	ORT(task, OpAttr_GetName, from, (const char **)&to->name);
	ORT(task, OpAttr_GetType, from, &type);
	to->has_type = true;
	switch (type) {
	case ORT_OP_ATTR_INT:
		to->type = ATTRIBUTE_INT;
		to->has_i = true;
		return ORT(task, ReadOpAttr, from, type, &to->i, sizeof(to->i), &size);
	case ORT_OP_ATTR_FLOAT:
		to->type = ATTRIBUTE_FLOAT;
		to->has_f = true;
		return ORT(task, ReadOpAttr, from, type, &to->f, sizeof(to->f), &size);
	case ORT_OP_ATTR_INTS:
		to->type = ATTRIBUTE_INTS;
		to->ints = task_read_attribute(task, from, type, &size);
		to->n_ints = size / sizeof(*to->ints);
		return to->ints;
	case ORT_OP_ATTR_FLOATS:
		to->type = ATTRIBUTE_FLOATS;
		to->floats = task_read_attribute(task, from, type, &size);
		to->n_floats = size / sizeof(*to->floats);
		return to->floats;
	case ORT_OP_ATTR_STRING:
		to->type = ATTRIBUTE_STRING;
		to->has_s = true;
		to->s.data = task_read_attribute(task, from, type, &to->s.len);
		return to->s.data;
	case ORT_OP_ATTR_TENSOR:
		return write_tensor_attribute(task, to, from);
	default:
		return false;
	}
}

static bool write_attributes(struct task *task, Zdpu__Onnx__Node *to, const OrtNode *from)
{
	const OrtOpAttr **attributes;
	size_t count = 0;

	ORT(task, Node_GetNumAttributes, from, &count);
	attributes = task_alloc(task, count, sizeof(void *));
	to->attribute = task_alloc(task, count, sizeof(void *));
	if (!attributes || !to->attribute ||
	    !ORT(task, Node_GetAttributes, from, attributes, count))
		return false;
	for (size_t i = 0; i < count; i++) {
		to->attribute[i] = NEW(task, attribute);
		if (!to->attribute[i] || !write_attribute(task, to->attribute[i], attributes[i]))
			return false;
	}
	to->n_attribute = count;
	return true;
}

static char **write_names(struct task *task, struct values values)
{
	char **names = task_alloc(task, values.count, sizeof(void *));

	for (size_t i = 0; names && i < values.count; i++)
		names[i] = (char *)task_value_name(task, values.items[i]);
	return names;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(a, b);
}

static void keep_name(void *name)
{
}

static bool define(struct writer *w, const char *name)
{
	return tsearch(name, &w->defined, compare_names) || task_fail(w->task, "out of memory");
}

/* What no earlier node has made is an initializer or an input. */
static bool write_operand(struct writer *w, const OrtValueInfo *value)
{
	const char *name = task_value_name(w->task, value);
	Zdpu__Onnx__Graph *graph = &w->graph;
	const OrtValue *constant = NULL;
	Zdpu__Onnx__Tensor *tensor;

	if (!value || tfind(name, &w->defined, compare_names))
		return true;
	if (!task_is_constant(w->task, value)) {
		Zdpu__Onnx__ValueInfo *port = write_port(w->task, value);

		/* ONNX Runtime 1.23 shows a tensor of unknown rank as a scalar. */
		if (!port || !port->type->tensor_type->shape ||
		    !port->type->tensor_type->shape->n_dim)
			return false;
		graph->input[graph->n_input++] = port;
		return define(w, name);
	}
	ORT(w->task, ValueInfo_GetInitializerValue, value, &constant);
	tensor = write_tensor(w->task, constant);
	if (!tensor)
		return false;
	tensor->name = (char *)name;
	graph->initializer[graph->n_initializer++] = tensor;
	return define(w, name);
}

static bool write_node(struct writer *w, const struct node *from)
{
	Zdpu__Onnx__Node *node = NEW(w->task, node);

	if (!node || !write_attributes(w->task, node, from->handle))
		return false;
	ORT(w->task, Node_GetName, from->handle, (const char **)&node->name);
	ORT(w->task, Node_GetOperatorType, from->handle, (const char **)&node->op_type);
	ORT(w->task, Node_GetDomain, from->handle, (const char **)&node->domain);
	node->n_input = from->inputs.count;
	node->input = write_names(w->task, from->inputs);
	node->n_output = from->outputs.count;
	node->output = write_names(w->task, from->outputs);
	if (!node->input || !node->output)
		return false;
	w->graph.node[w->graph.n_node++] = node;
	for (size_t i = 0; i < node->n_input; i++)
		if (!write_operand(w, from->inputs.items[i]))
			return false;
	for (size_t i = 0; i < node->n_output; i++)
		if (!define(w, node->output[i]))
			return false;
	return true;
}

static bool write_outputs(struct writer *w, const struct graph *graph, const struct node *node,
			  int stretch)
{
	for (size_t i = 0; i < node->outputs.count; i++) {
		const OrtValueInfo *value = node->outputs.items[i];
		Zdpu__Onnx__ValueInfo *port;

		if (!value ||
		    (stretch != NO_STRETCH && graph_readers(w->task, graph, value) == stretch))
			continue;
		port = write_port(w->task, value);
		if (!port)
			return false;
		w->graph.output[w->graph.n_output++] = port;
	}
	return true;
}

static bool write_graph(struct writer *w, const struct graph *graph, struct node *const *nodes,
			size_t count, int stretch)
{
	size_t values = 0;

	for (size_t i = 0; i < count; i++)
		values += nodes[i]->inputs.count + nodes[i]->outputs.count;
	w->graph.node = task_alloc(w->task, count, sizeof(void *));
	w->graph.input = task_alloc(w->task, values, sizeof(void *));
	w->graph.initializer = task_alloc(w->task, values, sizeof(void *));
	w->graph.output = task_alloc(w->task, values, sizeof(void *));
	if (!w->graph.node || !w->graph.input || !w->graph.initializer || !w->graph.output)
		return false;
	for (size_t i = 0; i < count; i++)
		if (!write_node(w, nodes[i]) || ((stretch != NO_STRETCH || i + 1 == count) &&
						 !write_outputs(w, graph, nodes[i], stretch)))
			return false;
	return true;
}

static bool write_opsets(struct task *task, Zdpu__Onnx__Model *model, const OrtGraph *graph)
{
	const char **domains;
	int64_t *versions;
	size_t count = 0;

	ORT(task, Graph_GetNumOperatorSets, graph, &count);
	domains = task_alloc(task, count, sizeof(*domains));
	versions = task_alloc(task, count, sizeof(*versions));
	model->opset_import = task_alloc(task, count, sizeof(void *));
	if (!domains || !versions || !model->opset_import ||
	    !ORT(task, Graph_GetOperatorSets, graph, domains, versions, count))
		return false;
	for (size_t i = 0; i < count; i++) {
		Zdpu__Onnx__Opset *opset = NEW(task, opset);

		if (!opset)
			return false;
		opset->domain = (char *)domains[i];
		opset->has_version = true;
		opset->version = versions[i];
		model->opset_import[model->n_opset_import++] = opset;
	}
	return true;
}

struct file graph_write(struct task *task, const struct graph *graph, struct node *const *nodes,
			size_t count, int stretch)
{
	struct writer w = { task, ZDPU__ONNX__GRAPH__INIT };
	Zdpu__Onnx__Model model = ZDPU__ONNX__MODEL__INIT;
	struct file file = { 0 };

	model.graph = &w.graph;
	model.has_ir_version = true;
	if (write_graph(&w, graph, nodes, count, stretch) &&
	    write_opsets(task, &model, graph->handle) &&
	    ORT(task, Graph_GetOnnxIRVersion, graph->handle, &model.ir_version))
		file.data = task_alloc(task, zdpu__onnx__model__get_packed_size(&model), 1);
	if (file.data)
		file.size = zdpu__onnx__model__pack(&model, file.data);
	tdestroy(w.defined, keep_name);
	return file;
}
