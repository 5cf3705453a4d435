// SPDX-License-Identifier: MIT
#include "formats/xmodel/draft.h"

#include <limits.h>
#include <search.h>
#include <string.h>

void *zdpu_xdraft_alloc(struct zdpu_xdraft *draft, size_t count, size_t size)
{
	void *memory =
		draft->failed ? NULL : zdpu_arena_alloc(&draft->arena, count, size, draft->err);

	draft->failed = !memory;
	return memory;
}

static void *new_message(struct zdpu_xdraft *draft, const ProtobufCMessageDescriptor *descriptor)
{
	void *message = zdpu_xdraft_alloc(draft, 1, descriptor->sizeof_message);

	if (message)
		protobuf_c_message_init(descriptor, message);
	return message;
}

#define NEW_MESSAGE(draft, name) new_message(draft, &zdpu__xmodel__##name##__descriptor)

Zdpu__Xmodel__Value *zdpu_xdraft_value(struct zdpu_xdraft_attrs *attrs, const char *name)
{
	Zdpu__Xmodel__Attribute *attribute = NEW_MESSAGE(attrs->draft, attribute);
	Zdpu__Xmodel__Value *value = NEW_MESSAGE(attrs->draft, value);

	if (!attribute || !value || attrs->count == ZDPU_XDRAFT_ATTRS) {
		attrs->draft->failed = true;
		return &attrs->draft->spare_value;
	}
	attribute->key = (char *)name;
	attribute->value = value;
	attrs->items[attrs->count++] = attribute;
	return value;
}

void zdpu_xdraft_flag(struct zdpu_xdraft_attrs *attrs, const char *name, bool flag)
{
	Zdpu__Xmodel__Value *value = zdpu_xdraft_value(attrs, name);

	value->has_flag = true;
	value->flag = flag;
}

void zdpu_xdraft_int(struct zdpu_xdraft_attrs *attrs, const char *name, int number)
{
	Zdpu__Xmodel__Value *value = zdpu_xdraft_value(attrs, name);

	value->has_i32 = true;
	value->i32 = number;
}

void zdpu_xdraft_float(struct zdpu_xdraft_attrs *attrs, const char *name, float number)
{
	Zdpu__Xmodel__Value *value = zdpu_xdraft_value(attrs, name);

	value->has_f32 = true;
	value->f32 = number;
}

void zdpu_xdraft_text(struct zdpu_xdraft_attrs *attrs, const char *name, const char *text)
{
	zdpu_xdraft_value(attrs, name)->text = (char *)text;
}

static Zdpu__Xmodel__Bytes *wrap_bytes(struct zdpu_xdraft *draft, const void *data, size_t size)
{
	Zdpu__Xmodel__Bytes *bytes = NEW_MESSAGE(draft, bytes);

	if (bytes) {
		bytes->has_value = size > 0;
		bytes->value = (ProtobufCBinaryData){ size, (uint8_t *)data };
	}
	return bytes;
}

void zdpu_xdraft_bytes(struct zdpu_xdraft_attrs *attrs, const char *name, const void *data,
		       size_t size)
{
	zdpu_xdraft_value(attrs, name)->bytes = wrap_bytes(attrs->draft, data, size);
}

void zdpu_xdraft_ints(struct zdpu_xdraft_attrs *attrs, const char *name, size_t count,
		      const int64_t *values)
{
	Zdpu__Xmodel__Ints *list = NEW_MESSAGE(attrs->draft, ints);
	int32_t *copies = zdpu_xdraft_alloc(attrs->draft, count, sizeof(*copies));

	if (!list || !copies)
		return;
	for (size_t i = 0; i < count; i++)
		copies[i] = (int32_t)values[i];
	list->n_values = count;
	list->values = copies;
	zdpu_xdraft_value(attrs, name)->ints = list;
}

void zdpu_xdraft_floats(struct zdpu_xdraft_attrs *attrs, const char *name, size_t count,
			const float *values)
{
	Zdpu__Xmodel__Floats *list = NEW_MESSAGE(attrs->draft, floats);
	float *copies = zdpu_xdraft_alloc(attrs->draft, count, sizeof(*copies));

	if (!list || !copies)
		return;
	list->n_values = count;
	list->values = memcpy(copies, values, count * sizeof(*copies));
	zdpu_xdraft_value(attrs, name)->floats = list;
}

void zdpu_xdraft_text_map(struct zdpu_xdraft_attrs *attrs, const char *name, size_t count,
			  const char *const *pairs)
{
	Zdpu__Xmodel__StringMap *map = NEW_MESSAGE(attrs->draft, string_map);
	Zdpu__Xmodel__StringPair **items = zdpu_xdraft_alloc(attrs->draft, count, sizeof(*items));

	if (!map || !items)
		return;
	for (size_t i = 0; i < count; i++) {
		items[i] = NEW_MESSAGE(attrs->draft, string_pair);
		if (!items[i])
			return;
		items[i]->key = (char *)pairs[2 * i];
		items[i]->value = (char *)pairs[2 * i + 1];
	}
	map->n_pairs = count;
	map->pairs = items;
	zdpu_xdraft_value(attrs, name)->string_map = map;
}

static const char *const region_keys[ZDPU_PROGRAM_REGIONS] = {
	"REG_0", "REG_1", "REG_2", "REG_3", "REG_4", "REG_5", "REG_6", "REG_7",
};

static void add_region_contents(struct zdpu_xdraft_attrs *attrs, const struct zdpu_program *program)
{
	struct zdpu_xdraft *draft = attrs->draft;
	Zdpu__Xmodel__IntMap *sizes = NEW_MESSAGE(draft, int_map);
	Zdpu__Xmodel__BytesMap *blobs = NEW_MESSAGE(draft, bytes_map);

	if (!sizes || !blobs)
		return;
	sizes->pairs = zdpu_xdraft_alloc(draft, ZDPU_PROGRAM_REGIONS, sizeof(*sizes->pairs));
	blobs->pairs = zdpu_xdraft_alloc(draft, ZDPU_PROGRAM_REGIONS, sizeof(*blobs->pairs));
	for (int i = 0; i < ZDPU_PROGRAM_REGIONS; i++) {
		const struct zdpu_program_region *region = &program->regions[i];
		Zdpu__Xmodel__IntPair *size = NEW_MESSAGE(draft, int_pair);
		Zdpu__Xmodel__BytesPair *blob = NEW_MESSAGE(draft, bytes_pair);

		if (!sizes->pairs || !blobs->pairs || !size || !blob)
			return;
		if (!region->size)
			continue;
		size->key = blob->key = (char *)region_keys[i];
		size->has_value = true;
		size->value = (int32_t)region->size;
		sizes->pairs[sizes->n_pairs++] = size;
		if (region->data) {
			blob->value = wrap_bytes(draft, region->data->data, region->size);
			blobs->pairs[blobs->n_pairs++] = blob;
		}
	}
	zdpu_xdraft_value(attrs, "reg_id_to_size")->int_map = sizes;
	if (blobs->n_pairs)
		zdpu_xdraft_value(attrs, "reg_id_to_parameter_value")->bytes_map = blobs;
}

void zdpu_xdraft_regions(struct zdpu_xdraft_attrs *attrs, const struct zdpu_program *program)
{
	/* By enum zdpu_region_kind. */
	static const struct {
		const char *name, *values[ZDPU_REGION_INTERFACE + 1];
	} maps[] = {
		{ "reg_id_to_context_type", { "DATA", "CONST", "DATA", "DATA" } },
		{ "reg_id_to_context_type_v2", { "WORKSPACE", "CONST", "WORKSPACE", "INTERFACE" } },
		{ "reg_id_to_hw_segment", { "D0", "W0", "D0", "D0" } },
	};

	for (size_t map = 0; map < ARRAY_SIZE(maps); map++) {
		const char *pairs[2 * ZDPU_PROGRAM_REGIONS];
		size_t count = 0;

		for (int i = 0; i < ZDPU_PROGRAM_REGIONS; i++) {
			pairs[2 * count] = region_keys[i];
			pairs[2 * count + 1] = maps[map].values[program->regions[i].kind];
			count += program->regions[i].size > 0;
		}
		zdpu_xdraft_text_map(attrs, maps[map].name, count, pairs);
	}
	add_region_contents(attrs, program);
}

struct zdpu_xdraft_attrs *zdpu_xdraft_begin_subgraph(struct zdpu_xdraft *draft, const char *device)
{
	struct zdpu_xdraft_subgraph *subgraph = zdpu_xdraft_alloc(draft, 1, sizeof(*subgraph));

	if (!subgraph || zdpu_vec_push(&draft->subgraphs, subgraph, draft->err)) {
		draft->failed = true;
		subgraph = &draft->spare_subgraph;
	}
	*subgraph = (struct zdpu_xdraft_subgraph){ draft->ops.count, { draft } };
	zdpu_xdraft_text(&subgraph->attrs, "device", device);
	return &subgraph->attrs;
}

struct zdpu_xdraft_op *zdpu_xdraft_op(struct zdpu_xdraft *draft, const char *type, const char *name,
				      struct zdpu_type result, int position)
{
	struct zdpu_xdraft_op *op = zdpu_xdraft_alloc(draft, 1, sizeof(*op));

	if (!op || zdpu_vec_push(&draft->ops, op, draft->err)) {
		draft->failed = true;
		op = &draft->spare_op;
	}
	*op = (struct zdpu_xdraft_op){
		.type = type,
		.name = *name ? name : type,
		.result = result,
		.position = position,
		.attrs.draft = draft,
		.tensor_attrs.draft = draft,
	};
	if (result.dtype == ZDPU_FIX8)
		zdpu_xdraft_rounding(&op->tensor_attrs, position, ZDPU_ROUND_HALF_UP);
	return op;
}

void zdpu_xdraft_rounding(struct zdpu_xdraft_attrs *attrs, int position,
			  enum zdpu_rounding rounding)
{
	zdpu_xdraft_int(attrs, "fix_point", position);
	zdpu_xdraft_int(attrs, "bit_width", 8);
	zdpu_xdraft_flag(attrs, "if_signed", true);
	zdpu_xdraft_text(attrs, "round_mode", zdpu_xmodel_round_modes[rounding]);
}

void zdpu_xdraft_role(struct zdpu_xdraft_op *op, const char *role, size_t count,
		      struct zdpu_xdraft_op *const *operands)
{
	struct zdpu_xdraft_op **copies = zdpu_xdraft_alloc(op->attrs.draft, count, sizeof(*copies));

	if (!copies)
		return;
	for (size_t i = 0; i < count; i++) {
		copies[i] = operands[i];
		copies[i]->readers++;
	}
	op->roles[op->role_count++] = (struct zdpu_xdraft_role){ role, count, copies };
}

const char *zdpu_xdraft_type_name(struct zdpu_xdraft *draft, enum zdpu_dtype dtype)
{
	static const char *const families[] = { "INT", "UINT", "XINT", "XUINT", "FLOAT" };
	int32_t type = 0, bits = 0;
	const char *name;

	zdpu_xtype_of(dtype, &type, &bits);
	name = zdpu_arena_printf(&draft->arena, draft->err, "%s%d", families[type], bits);
	draft->failed |= !name;
	return name ?: "";
}

void zdpu_xdraft_declare(struct zdpu_xdraft_op *op)
{
	zdpu_xdraft_ints(&op->attrs, "shape", op->result.shape.rank, op->result.shape.dim);
	zdpu_xdraft_text(&op->attrs, "data_type",
			 zdpu_xdraft_type_name(op->attrs.draft, op->result.dtype));
}

void zdpu_xdraft_locate(struct zdpu_xdraft_op *op, int region, size_t offset)
{
	const struct zdpu_shape *shape = &op->result.shape;
	int64_t strides[ZDPU_MAX_RANK], stride = 1;

	for (int axis = shape->rank; axis--; stride *= shape->dim[axis])
		strides[axis] = stride;
	op->located = true;
	zdpu_xdraft_int(&op->tensor_attrs, "location", 1);
	zdpu_xdraft_int(&op->tensor_attrs, "reg_id", region);
	zdpu_xdraft_int(&op->tensor_attrs, "ddr_addr", (int)offset);
	zdpu_xdraft_ints(&op->tensor_attrs, "stride", shape->rank, strides);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(a, b);
}

/* @name, or a variant of it that is not yet in @taken. @serial tells this caller from others. */
static const char *claim_name(struct zdpu_xdraft *draft, void **taken, const char *name,
			      size_t serial)
{
	while (name && tfind(name, taken, compare_names))
		name = zdpu_arena_printf(&draft->arena, draft->err, "%s_%zu", name, serial);
	draft->failed |= !name || !tsearch(name, taken, compare_names);
	return name ?: "";
}

static void keep_name(void *name)
{
}

static int assign_names(struct zdpu_xdraft *draft)
{
	void *ops = NULL, *tensors = NULL;
	int ret = 0;

	zdpu_vec_for_each(op, &draft->ops)
		if ((*op)->port && !ret && !draft->failed &&
		    claim_name(draft, &tensors, (*op)->tensor_name, 0) != (*op)->tensor_name)
			ret = zdpu_fail(draft->err, -ENOTSUP,
					"an .xmodel cannot have two inputs or outputs named '%s'",
					(*op)->tensor_name);
	for (size_t i = 0; i < draft->ops.count; i++) {
		struct zdpu_xdraft_op *op = draft->ops.items[i];
		bool named = op->tensor_name && *op->tensor_name;

		op->name = claim_name(draft, &ops, op->name, i);
		if (!op->port)
			op->tensor_name =
				claim_name(draft, &tensors, named ? op->tensor_name : op->name, i);
	}
	tdestroy(ops, keep_name);
	tdestroy(tensors, keep_name);
	return draft->failed ? zdpu_no_memory(draft->err) : ret;
}

static char **op_names(struct zdpu_xdraft *draft, struct zdpu_xdraft_op *const *ops, size_t count)
{
	char **names = zdpu_xdraft_alloc(draft, count, sizeof(*names));

	for (size_t i = 0; names && i < count; i++)
		names[i] = (char *)ops[i]->name;
	return names;
}

static Zdpu__Xmodel__Tensor *tensor_message(struct zdpu_xdraft *draft, struct zdpu_xdraft_op *op)
{
	Zdpu__Xmodel__Tensor *tensor = NEW_MESSAGE(draft, tensor);
	uint32_t *shape = zdpu_xdraft_alloc(draft, op->result.shape.rank, sizeof(*shape));

	if (!tensor || !shape)
		return NULL;
	for (int axis = 0; axis < op->result.shape.rank; axis++)
		shape[axis] = op->result.shape.dim[axis];
	tensor->name = (char *)op->tensor_name;
	tensor->n_shape = op->result.shape.rank;
	tensor->shape = shape;
	tensor->has_bits = zdpu_xtype_of(op->result.dtype, &tensor->type, &tensor->bits);
	tensor->has_type = tensor->type != 0;
	tensor->n_attrs = op->tensor_attrs.count;
	tensor->attrs = op->tensor_attrs.items;
	return tensor;
}

static Zdpu__Xmodel__Op *op_message(struct zdpu_xdraft *draft, struct zdpu_xdraft_op *op)
{
	Zdpu__Xmodel__Op *message = NEW_MESSAGE(draft, op);
	Zdpu__Xmodel__Argument **args = zdpu_xdraft_alloc(draft, op->role_count, sizeof(*args));

	if (!message || !args)
		return NULL;
	for (size_t i = 0; i < op->role_count; i++) {
		args[i] = NEW_MESSAGE(draft, argument);
		if (!args[i])
			return NULL;
		args[i]->role = (char *)op->roles[i].name;
		args[i]->n_ops = op->roles[i].count;
		args[i]->ops = op_names(draft, op->roles[i].ops, op->roles[i].count);
	}
	message->name = (char *)op->name;
	message->type = (char *)op->type;
	message->n_attrs = op->attrs.count;
	message->attrs = op->attrs.items;
	message->n_args = op->role_count;
	message->args = args;
	message->tensor = tensor_message(draft, op);
	return message;
}

static ProtobufCBinaryData pack_subgraph(struct zdpu_xdraft *draft, size_t index)
{
	struct zdpu_xdraft_subgraph *subgraph = draft->subgraphs.items[index];
	struct zdpu_xdraft_op **ops = draft->ops.items + subgraph->first_op;
	size_t end = index + 1 < draft->subgraphs.count ?
			     draft->subgraphs.items[index + 1]->first_op :
			     draft->ops.count;
	Zdpu__Xmodel__Subgraph message = ZDPU__XMODEL__SUBGRAPH__INIT;
	ProtobufCBinaryData bytes = { 0 };

	message.n_ops = end - subgraph->first_op;
	message.ops = op_names(draft, ops, message.n_ops);
	message.name = zdpu_arena_printf(&draft->arena, draft->err, "subgraph_%s",
					 ops[message.n_ops - 1]->name);
	message.n_attrs = subgraph->attrs.count;
	message.attrs = subgraph->attrs.items;
	draft->failed |= !message.name;
	if (!draft->failed)
		bytes.data = zdpu_xdraft_alloc(
			draft, zdpu__xmodel__subgraph__get_packed_size(&message), 1);
	if (bytes.data)
		bytes.len = zdpu__xmodel__subgraph__pack(&message, bytes.data);
	return bytes;
}

int zdpu_xdraft_pack(struct zdpu_xdraft *draft, struct zdpu_buffer *file)
{
	Zdpu__Xmodel__Subgraph root = ZDPU__XMODEL__SUBGRAPH__INIT;
	Zdpu__Xmodel__Graph graph = ZDPU__XMODEL__GRAPH__INIT;
	size_t size;

	if (draft->failed)
		return zdpu_no_memory(draft->err);
	if (assign_names(draft))
		return draft->err->code;
	graph.name = "zdpu";
	graph.root = &root;
	graph.n_attrs = draft->attrs.count;
	graph.attrs = draft->attrs.items;
	graph.ops = zdpu_xdraft_alloc(draft, draft->ops.count, sizeof(*graph.ops));
	for (; graph.ops && graph.n_ops < draft->ops.count; graph.n_ops++)
		graph.ops[graph.n_ops] = op_message(draft, draft->ops.items[graph.n_ops]);
	root.name = "root";
	root.children = zdpu_xdraft_alloc(draft, draft->subgraphs.count, sizeof(*root.children));
	for (; root.children && root.n_children < draft->subgraphs.count; root.n_children++)
		root.children[root.n_children] = pack_subgraph(draft, root.n_children);
	if (draft->failed)
		return zdpu_no_memory(draft->err);

	size = zdpu__xmodel__graph__get_packed_size(&graph);
	if (size > INT_MAX)
		return zdpu_fail(draft->err, -EFBIG,
				 "the .xmodel would have %zu bytes, and the format ends at 2 GiB",
				 size);
	zdpu_buffer_append(file, NULL, size);
	if (zdpu_buffer_status(file, draft->err))
		return -ENOMEM;
	zdpu__xmodel__graph__pack(&graph, (uint8_t *)file->data + file->size - size);
	return 0;
}

void zdpu_xdraft_fini(struct zdpu_xdraft *draft)
{
	zdpu_vec_fini(&draft->ops);
	zdpu_vec_fini(&draft->subgraphs);
	zdpu_arena_fini(&draft->arena);
}
