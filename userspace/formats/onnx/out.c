// SPDX-License-Identifier: MIT
#include "formats/onnx/out.h"

#include <string.h>

#include "cpu/element.h"

#define IR_VERSION 9
#define ATTRIBUTES_AT_A_TIME 8
#define CUSTOM_DOMAIN "zdpu.custom"

void zdpu_onnx_out_fini(struct zdpu_onnx_out *out)
{
	zdpu_vec_fini(&out->nodes);
	zdpu_vec_fini(&out->initializers);
	zdpu_vec_fini(&out->inputs);
	zdpu_vec_fini(&out->outputs);
	zdpu_vec_fini(&out->others);
	zdpu_names_fini(&out->value_names);
	zdpu_names_fini(&out->node_names);
	zdpu_buffer_fini(&out->metadata);
	zdpu_arena_fini(&out->arena);
}

void *zdpu_onnx_alloc(struct zdpu_onnx_out *out, size_t count, size_t size)
{
	void *memory = out->failed ? NULL : zdpu_arena_alloc(&out->arena, count, size, out->err);

	out->failed = !memory;
	return memory;
}

static void *copy_of(struct zdpu_onnx_out *out, const void *data, size_t size)
{
	void *copy = zdpu_onnx_alloc(out, size, 1);

	return copy && size ? memcpy(copy, data, size) : copy;
}

static char *claim(struct zdpu_onnx_out *out, struct zdpu_names *names, const char *stem,
		   const char *suffix)
{
	char *name = out->failed ? NULL : zdpu_names_claim(names, stem, suffix, out->err);

	out->failed = !name;
	return name;
}

char *zdpu_onnx_name(struct zdpu_onnx_out *out, const char *stem, const char *suffix)
{
	return claim(out, &out->value_names, stem && (*stem || *suffix) ? stem : "value", suffix);
}

void zdpu_onnx_declare(struct zdpu_onnx_out *out, zdpu_onnx_infos *list, char *name,
		       const struct zdpu_tensor *type)
{
	struct {
		Zdpu__Onnx__ValueInfo info;
		Zdpu__Onnx__Type type;
		Zdpu__Onnx__TensorType tensor;
		Zdpu__Onnx__Shape shape;
		Zdpu__Onnx__Dimension dims[ZDPU_MAX_RANK], *list[ZDPU_MAX_RANK];
	} *d = zdpu_onnx_alloc(out, 1, sizeof(*d));

	if (!d)
		return;
	zdpu__onnx__value_info__init(&d->info);
	zdpu__onnx__type__init(&d->type);
	zdpu__onnx__tensor_type__init(&d->tensor);
	zdpu__onnx__shape__init(&d->shape);
	for (int i = 0; i < type->shape.rank; i++) {
		zdpu__onnx__dimension__init(&d->dims[i]);
		d->dims[i].has_dim_value = true;
		d->dims[i].dim_value = type->shape.dim[i];
		d->list[i] = &d->dims[i];
	}
	d->shape.n_dim = type->shape.rank;
	d->shape.dim = d->list;
	d->tensor.has_elem_type = true;
	d->tensor.elem_type = zdpu_onnx_type_of(type->dtype);
	d->tensor.shape = &d->shape;
	d->type.tensor_type = &d->tensor;
	d->info.type = &d->type;
	d->info.name = name;
	out->failed = zdpu_vec_push(list, &d->info, out->err);
}

char *zdpu_onnx_constant(struct zdpu_onnx_out *out, char *name, enum zdpu_dtype dtype,
			 const struct zdpu_shape *shape, const void *data)
{
	int64_t *dims = copy_of(out, shape->dim, sizeof(shape->dim));
	Zdpu__Onnx__Tensor *tensor = zdpu_onnx_alloc(out, 1, sizeof(*tensor));

	if (!tensor)
		return NULL;
	zdpu__onnx__tensor__init(tensor);
	tensor->name = name;
	tensor->n_dims = shape->rank;
	tensor->dims = dims;
	tensor->has_data_type = tensor->has_raw_data = true;
	tensor->data_type = zdpu_onnx_type_of(dtype);
	tensor->raw_data.len = zdpu_shape_elements(shape) * zdpu_dtype_size(dtype);
	tensor->raw_data.data = (uint8_t *)data;
	out->failed = zdpu_vec_push(&out->initializers, tensor, out->err);
	return name;
}

char *zdpu_onnx_integers(struct zdpu_onnx_out *out, const char *stem, const int64_t *values,
			 int count)
{
	char *name = zdpu_onnx_name(out, stem, "_argument");

	return zdpu_onnx_constant(out, name, ZDPU_INT64, &ZDPU_SHAPE(count),
				  copy_of(out, values, count * sizeof(*values)));
}

char *zdpu_onnx_filled(struct zdpu_onnx_out *out, const char *stem, enum zdpu_dtype dtype,
		       struct zdpu_shape shape, double value)
{
	const struct zdpu_tensor type = { .dtype = dtype, .shape = shape };
	void *data = zdpu_onnx_alloc(out, zdpu_tensor_bytes(&type), 1);

	for (int64_t i = 0; data && i < zdpu_shape_elements(&shape); i++)
		zdpu_store_real(&type, data, i, value);
	return zdpu_onnx_constant(out, zdpu_onnx_name(out, stem, "_argument"), dtype, &shape, data);
}

void zdpu_onnx_node(struct zdpu_onnx_out *out, const char *type, const char *name, int input_count,
		    char *const *inputs, int output_count, char *const *outputs)
{
	Zdpu__Onnx__Node *node = zdpu_onnx_alloc(out, 1, sizeof(*node));

	if (!node)
		return;
	zdpu__onnx__node__init(node);
	node->op_type = (char *)type;
	node->name = claim(out, &out->node_names, *name ? name : outputs[0], "");
	node->n_input = input_count;
	node->input = copy_of(out, inputs, input_count * sizeof(*inputs));
	node->n_output = output_count;
	node->output = copy_of(out, outputs, output_count * sizeof(*outputs));
	out->failed = out->failed || zdpu_vec_push(&out->nodes, node, out->err);
}

char *zdpu_onnx_op(struct zdpu_onnx_out *out, const char *type, const char *name, char *result,
		   int input_count, char *const *inputs)
{
	zdpu_onnx_node(out, type, name, input_count, inputs, 1, &result);
	return result;
}

static Zdpu__Onnx__Attribute *add_attribute(struct zdpu_onnx_out *out, const char *name,
					    enum zdpu_onnx_attribute_type type)
{
	Zdpu__Onnx__Attribute *attribute = zdpu_onnx_alloc(out, 1, sizeof(*attribute));
	Zdpu__Onnx__Node *node;

	if (!attribute)
		return NULL;
	zdpu__onnx__attribute__init(attribute);
	attribute->name = (char *)name;
	attribute->has_type = true;
	attribute->type = type;
	node = out->nodes.items[out->nodes.count - 1];
	if (!(node->n_attribute % ATTRIBUTES_AT_A_TIME)) {
		Zdpu__Onnx__Attribute **list = zdpu_onnx_alloc(
			out, node->n_attribute + ATTRIBUTES_AT_A_TIME, sizeof(void *));

		if (!list)
			return NULL;
		for (size_t i = 0; i < node->n_attribute; i++)
			list[i] = node->attribute[i];
		node->attribute = list;
	}
	node->attribute[node->n_attribute++] = attribute;
	return attribute;
}

void zdpu_onnx_set_int(struct zdpu_onnx_out *out, const char *name, int64_t value)
{
	Zdpu__Onnx__Attribute *attribute = add_attribute(out, name, ZDPU_ONNX_ATTR_INT);

	if (attribute) {
		attribute->has_i = true;
		attribute->i = value;
	}
}

void zdpu_onnx_set_ints(struct zdpu_onnx_out *out, const char *name, const int *values, int count)
{
	int64_t *wide = zdpu_onnx_alloc(out, count, sizeof(*wide));
	Zdpu__Onnx__Attribute *attribute = add_attribute(out, name, ZDPU_ONNX_ATTR_INTS);

	if (!attribute || !wide)
		return;
	for (int i = 0; i < count; i++)
		wide[i] = values[i];
	attribute->n_ints = count;
	attribute->ints = wide;
}

void zdpu_onnx_set_float(struct zdpu_onnx_out *out, const char *name, float value)
{
	Zdpu__Onnx__Attribute *attribute = add_attribute(out, name, ZDPU_ONNX_ATTR_FLOAT);

	if (attribute) {
		attribute->has_f = true;
		attribute->f = value;
	}
}

void zdpu_onnx_set_floats(struct zdpu_onnx_out *out, const char *name, const float *values,
			  int count)
{
	float *copy = zdpu_onnx_alloc(out, count, sizeof(*copy));
	Zdpu__Onnx__Attribute *attribute = add_attribute(out, name, ZDPU_ONNX_ATTR_FLOATS);

	if (!attribute || !copy)
		return;
	attribute->n_floats = count;
	attribute->floats = memcpy(copy, values, count * sizeof(*copy));
}

void zdpu_onnx_set_strings(struct zdpu_onnx_out *out, const char *name, const char *const *values,
			   int count)
{
	ProtobufCBinaryData *list = zdpu_onnx_alloc(out, count, sizeof(*list));
	Zdpu__Onnx__Attribute *attribute = add_attribute(out, name, ZDPU_ONNX_ATTR_STRINGS);

	if (!attribute || !list)
		return;
	for (int i = 0; i < count; i++)
		list[i] = (ProtobufCBinaryData){ strlen(values[i]), (uint8_t *)values[i] };
	attribute->n_strings = count;
	attribute->strings = list;
}

void zdpu_onnx_set_string(struct zdpu_onnx_out *out, const char *name, const char *value)
{
	Zdpu__Onnx__Attribute *attribute = add_attribute(out, name, ZDPU_ONNX_ATTR_STRING);

	if (attribute) {
		attribute->has_s = true;
		attribute->s = (ProtobufCBinaryData){ strlen(value), (uint8_t *)value };
	}
}

void zdpu_onnx_set_array(struct zdpu_onnx_out *out, const char *name,
			 const struct zdpu_tensor *value)
{
	size_t count = zdpu_tensor_elements(value);
	void *data = value->data->data;
	Zdpu__Onnx__Attribute *attribute;

	if (value->dtype == ZDPU_INT64 && !value->shape.rank) {
		zdpu_onnx_set_int(out, name, *(const int64_t *)data);
		return;
	}
	if (value->dtype == ZDPU_FLOAT32 && !value->shape.rank) {
		zdpu_onnx_set_float(out, name, *(const float *)data);
		return;
	}
	attribute = add_attribute(out, name, ZDPU_ONNX_ATTR_STRING);
	if (!attribute)
		return;
	if (value->dtype == ZDPU_INT64) {
		attribute->type = ZDPU_ONNX_ATTR_INTS;
		attribute->n_ints = count;
		attribute->ints = data;
	} else if (value->dtype == ZDPU_FLOAT32) {
		attribute->type = ZDPU_ONNX_ATTR_FLOATS;
		attribute->n_floats = count;
		attribute->floats = data;
	} else {
		attribute->has_s = true;
		attribute->s = (ProtobufCBinaryData){ zdpu_tensor_bytes(value), data };
	}
}

void zdpu_onnx_set_custom(struct zdpu_onnx_out *out)
{
	if (!out->failed)
		out->nodes.items[out->nodes.count - 1]->domain = CUSTOM_DOMAIN;
	out->has_custom = true;
}

static bool rename_in(char **names, size_t count, const char *old, char *name)
{
	bool found = false;

	for (size_t i = 0; i < count; i++) {
		found |= names[i] == old;
		names[i] = names[i] == old ? name : names[i];
	}
	return found;
}

bool zdpu_onnx_rename(struct zdpu_onnx_out *out, const char *old, char *name)
{
	size_t maker = out->failed ? 0 : out->nodes.count;

	while (maker && !rename_in(out->nodes.items[maker - 1]->output,
				   out->nodes.items[maker - 1]->n_output, old, name))
		maker--;
	for (size_t i = maker; maker && i < out->nodes.count; i++)
		rename_in(out->nodes.items[i]->input, out->nodes.items[i]->n_input, old, name);
	zdpu_vec_for_each(info, &out->others)
		rename_in(&(*info)->name, 1, old, name);
	return maker;
}

void *zdpu_onnx_out_pack(struct zdpu_onnx_out *out, size_t *size)
{
	Zdpu__Onnx__Opset standard = ZDPU__ONNX__OPSET__INIT, custom = ZDPU__ONNX__OPSET__INIT;
	Zdpu__Onnx__Opset *opsets[] = { &standard, &custom };
	Zdpu__Onnx__Entry metadata = ZDPU__ONNX__ENTRY__INIT, *properties[] = { &metadata };
	Zdpu__Onnx__Model model = ZDPU__ONNX__MODEL__INIT;
	Zdpu__Onnx__Graph graph = ZDPU__ONNX__GRAPH__INIT;
	void *file;

	if (out->failed)
		return NULL;
	graph.name = "quantized";
	graph.n_node = out->nodes.count;
	graph.node = out->nodes.items;
	graph.n_initializer = out->initializers.count;
	graph.initializer = out->initializers.items;
	graph.n_input = out->inputs.count;
	graph.input = out->inputs.items;
	graph.n_output = out->outputs.count;
	graph.output = out->outputs.items;
	graph.n_value_info = out->others.count;
	graph.value_info = out->others.items;
	standard.domain = "";
	standard.version = out->opset;
	custom.domain = CUSTOM_DOMAIN;
	custom.version = 1;
	standard.has_version = custom.has_version = model.has_ir_version = true;
	model.ir_version = IR_VERSION;
	model.producer_name = "zdpu";
	model.producer_version = ZDPU_VERSION_STRING;
	model.n_opset_import = 1 + out->has_custom;
	model.opset_import = opsets;
	model.graph = &graph;
	metadata.key = ZDPU_METADATA_KEY;
	metadata.value = out->metadata.data;
	model.n_metadata_props = out->metadata.size > 0;
	model.metadata_props = properties;
	*size = zdpu__onnx__model__get_packed_size(&model);
	if (*size >= ZDPU_MAX_MODEL_BYTES) {
		zdpu_error_set(out->err, -EFBIG,
			       "the ONNX file would have %zu bytes; the limit is 2 GiB", *size);
		return NULL;
	}
	file = zdpu_calloc(*size, 1, out->err);
	if (file)
		zdpu__onnx__model__pack(&model, file);
	return file;
}
