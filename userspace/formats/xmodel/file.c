// SPDX-License-Identifier: MIT
#include "formats/xmodel/file.h"

#include <limits.h>
#include <string.h>

#include "formats/xmodel/xmodel.h"

#define WIRE_TAG(field) ((field) << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
#define FIELD_NAME 1
#define FIELD_OP_TYPE 2
#define FIELD_OP 5

#define ATTRS_OF(message) ((struct zdpu_xattrs){ (message)->n_attrs, (message)->attrs })

const char *const zdpu_xmodel_round_modes[] = {
	[ZDPU_ROUND_HALF_UP] = "DPU_ROUND",
	[ZDPU_ROUND_HALF_EVEN] = "PY3_ROUND",
	[ZDPU_ROUND_HALF_AWAY] = "STD_ROUND",
};

static const struct {
	enum zdpu_dtype dtype;
	int type, bits;
} dtypes[] = {
	{ ZDPU_FIX8, ZDPU_XTYPE_FIXED, 8 },	{ ZDPU_FLOAT32, ZDPU_XTYPE_FLOAT, 32 },
	{ ZDPU_FLOAT16, ZDPU_XTYPE_FLOAT, 16 }, { ZDPU_FLOAT64, ZDPU_XTYPE_FLOAT, 64 },
	{ ZDPU_INT8, ZDPU_XTYPE_INT, 8 },	{ ZDPU_UINT8, ZDPU_XTYPE_UINT, 8 },
	{ ZDPU_INT16, ZDPU_XTYPE_INT, 16 },	{ ZDPU_UINT16, ZDPU_XTYPE_UINT, 16 },
	{ ZDPU_INT32, ZDPU_XTYPE_INT, 32 },	{ ZDPU_UINT32, ZDPU_XTYPE_UINT, 32 },
	{ ZDPU_INT64, ZDPU_XTYPE_INT, 64 },	{ ZDPU_UINT64, ZDPU_XTYPE_UINT, 64 },
};

/* Moves the contents of field @number, as far as they are there, from the front of @rest. */
static bool take_field(ProtobufCBinaryData *rest, int number, ProtobufCBinaryData *field)
{
	uint64_t length = 0;
	size_t used = 1;

	if (!rest->len || rest->data[0] != WIRE_TAG(number))
		return false;
	do {
		if (used == rest->len || used > 5)
			return false;
		length |= (uint64_t)(rest->data[used] & 0x7f) << 7 * (used - 1);
	} while (rest->data[used++] & 0x80);

	field->data = rest->data + used;
	field->len = length < rest->len - used ? length : rest->len - used;
	rest->data += used + field->len;
	rest->len -= used + field->len;
	return true;
}

static bool ends_with(ProtobufCBinaryData text, const char *suffix)
{
	size_t length = strlen(suffix);

	return text.len >= length && !memcmp(text.data + text.len - length, suffix, length);
}

/* The ops come first, so a file that is cut off is still recognised, and refused as such. */
enum zdpu_xmodel_kind zdpu_xmodel_kind(const struct zdpu_blob *file)
{
	ProtobufCBinaryData rest = { file->size, file->data }, op, text;
	enum zdpu_xmodel_kind kind = ZDPU_XMODEL_NONE;

	take_field(&rest, FIELD_NAME, &text);
	while (take_field(&rest, FIELD_OP, &op) && take_field(&op, FIELD_NAME, &text) &&
	       take_field(&op, FIELD_OP_TYPE, &text)) {
		if (ends_with(text, "-fix") || ends_with(text, "upload"))
			return ZDPU_XMODEL_COMPILED;
		kind = ZDPU_XMODEL_QUANTIZED;
	}
	return kind;
}

const Zdpu__Xmodel__Value *zdpu_xattr(struct zdpu_xattrs attrs, const char *name)
{
	static const Zdpu__Xmodel__Value empty = ZDPU__XMODEL__VALUE__INIT;

	for (size_t i = 0; i < attrs.count; i++)
		if (attrs.items[i]->value && !strcmp(attrs.items[i]->key, name))
			return attrs.items[i]->value;
	return &empty;
}

int zdpu_xattr_int(struct zdpu_xattrs attrs, const char *name, int fallback)
{
	const Zdpu__Xmodel__Value *value = zdpu_xattr(attrs, name);

	if (value->has_flag)
		return value->flag;
	if (value->has_u32)
		return (int)zdpu_min(value->u32, INT_MAX);
	if (value->has_i64)
		return (int)zdpu_clamp(value->i64, INT_MIN, INT_MAX);
	return value->has_i32 ? value->i32 : fallback;
}

float zdpu_xattr_float(struct zdpu_xattrs attrs, const char *name, float fallback)
{
	const Zdpu__Xmodel__Value *value = zdpu_xattr(attrs, name);

	if (value->has_f64)
		return (float)value->f64;
	/* Python writes a whole number as an integer. */
	if (value->has_i32)
		return (float)value->i32;
	return value->has_f32 ? value->f32 : fallback;
}

int zdpu_xattr_item(struct zdpu_xattrs attrs, const char *name, size_t index, int fallback)
{
	const Zdpu__Xmodel__Ints *ints = zdpu_xattr(attrs, name)->ints;

	if (ints && index < ints->n_values)
		return ints->values[index];
	/* Writers differ on whether an axis is a number or a list of one. */
	return index ? fallback : zdpu_xattr_int(attrs, name, fallback);
}

const char *zdpu_xattr_text(struct zdpu_xattrs attrs, const char *name)
{
	return zdpu_xattr(attrs, name)->text ?: "";
}

ProtobufCBinaryData zdpu_xattr_bytes(struct zdpu_xattrs attrs, const char *name)
{
	const Zdpu__Xmodel__Bytes *bytes = zdpu_xattr(attrs, name)->bytes;

	return bytes ? bytes->value : (ProtobufCBinaryData){ 0 };
}

bool zdpu_xop_is(const struct zdpu_xop *op, const char *type)
{
	size_t length = strlen(type);

	return !strncmp(op->type, type, length) &&
	       (!op->type[length] || !strcmp(op->type + length, "-fix"));
}

int zdpu_xop_dtype(const struct zdpu_xop *op, enum zdpu_dtype *dtype, struct zdpu_error *err)
{
	const Zdpu__Xmodel__Tensor *tensor = op->message->tensor;

	for (size_t i = 0; i < ARRAY_SIZE(dtypes); i++) {
		if (dtypes[i].type == tensor->type && dtypes[i].bits == tensor->bits) {
			*dtype = dtypes[i].dtype;
			return 0;
		}
	}
	return zdpu_fail(err, -ENOTSUP,
			 "its tensor has data type %d of %d bits; fixed point must be signed 8-bit",
			 tensor->type, tensor->bits);
}

bool zdpu_xtype_of(enum zdpu_dtype dtype, int32_t *type, int32_t *bits)
{
	for (size_t i = 0; i < ARRAY_SIZE(dtypes); i++) {
		if (dtypes[i].dtype == dtype) {
			*type = dtypes[i].type;
			*bits = dtypes[i].bits;
			return true;
		}
	}
	return false;
}

int zdpu_xop_shape(const struct zdpu_xop *op, struct zdpu_shape *shape, struct zdpu_error *err)
{
	const Zdpu__Xmodel__Tensor *tensor = op->message->tensor;

	if (tensor->n_shape > ZDPU_MAX_RANK)
		return zdpu_fail(err, -E2BIG, "its tensor has %zu dimensions, and the limit is %d",
				 tensor->n_shape, ZDPU_MAX_RANK);
	*shape = (struct zdpu_shape){ .rank = (int)tensor->n_shape };
	for (int axis = 0; axis < shape->rank; axis++)
		shape->dim[axis] = tensor->shape[axis];
	return zdpu_shape_check(shape, ZDPU_INT8, err);
}

static int compare_ops(const void *a, const void *b)
{
	return strcmp((*(struct zdpu_xop *const *)a)->name, (*(struct zdpu_xop *const *)b)->name);
}

struct zdpu_xop *zdpu_xfile_find(const struct zdpu_xfile *file, const char *name)
{
	const struct zdpu_xop wanted = { .name = name }, *key = &wanted;
	struct zdpu_xop **found =
		bsearch(&key, file->by_name, file->op_count, sizeof(key), compare_ops);

	return found ? *found : NULL;
}

struct zdpu_xop *zdpu_xop_operand(const struct zdpu_xfile *file, const struct zdpu_xop *op,
				  const char *role, size_t index)
{
	for (size_t i = 0; i < op->message->n_args; i++) {
		const Zdpu__Xmodel__Argument *arg = op->message->args[i];

		if (!strcmp(arg->role, role))
			return index < arg->n_ops ? zdpu_xfile_find(file, arg->ops[index]) : NULL;
	}
	return NULL;
}

static void *watched_malloc(void *exhausted, size_t size)
{
	void *memory = malloc(size);

	*(bool *)exhausted |= !memory;
	return memory;
}

static void watched_free(void *exhausted, void *memory)
{
	free(memory);
}

void *zdpu_xmodel_unpack(const ProtobufCMessageDescriptor *descriptor, const void *data,
			 size_t size, struct zdpu_error *err)
{
	bool exhausted = false;
	ProtobufCAllocator allocator = { watched_malloc, watched_free, &exhausted };
	void *message = protobuf_c_message_unpack(descriptor, &allocator, size, data);

	if (!message && exhausted)
		zdpu_no_memory(err);
	else if (!message)
		zdpu_error_set(err, -EINVAL, "the .xmodel is cut off or damaged");
	return message;
}

static int index_ops(struct zdpu_xfile *file, struct zdpu_error *err)
{
	size_t count = file->message->n_ops;

	if (count > ZDPU_MAX_NODES)
		return zdpu_fail(err, -E2BIG, "%zu ops, and the limit is %d", count,
				 ZDPU_MAX_NODES);
	file->ops = zdpu_calloc(count, sizeof(*file->ops), err);
	file->by_name = zdpu_calloc(count, sizeof(*file->by_name), err);
	if (!file->ops || !file->by_name)
		return -ENOMEM;
	file->op_count = count;

	for (size_t i = 0; i < count; i++) {
		const Zdpu__Xmodel__Op *op = file->message->ops[i];

		if (!op->tensor)
			return zdpu_fail(err, -EINVAL, "op '%s' has no tensor", op->name);
		file->ops[i] = (struct zdpu_xop){
			.message = op,
			.name = op->name,
			.type = op->type,
			.tensor_name = op->tensor->name,
			.attrs = ATTRS_OF(op),
			.tensor_attrs = ATTRS_OF(op->tensor),
		};
		file->by_name[i] = &file->ops[i];
	}
	qsort(file->by_name, count, sizeof(*file->by_name), compare_ops);
	for (size_t i = 1; i < count; i++)
		if (!compare_ops(&file->by_name[i - 1], &file->by_name[i]))
			return zdpu_fail(err, -EINVAL, "two ops are named '%s'",
					 file->by_name[i]->name);
	return 0;
}

/* Gives @owner the ops of @tree and of all its descendants. */
static int claim_ops(struct zdpu_xfile *file, struct zdpu_xsubgraph *owner,
		     const Zdpu__Xmodel__Subgraph *tree, int depth, struct zdpu_error *err)
{
	int ret = 0;

	if (depth > ZDPU_XMODEL_MAX_DEPTH)
		return zdpu_fail(err, -E2BIG, "subgraphs nest deeper than the limit of %d",
				 ZDPU_XMODEL_MAX_DEPTH);
	for (size_t i = 0; i < tree->n_ops; i++) {
		struct zdpu_xop *op = zdpu_xfile_find(file, tree->ops[i]);

		if (!op || op->subgraph)
			return zdpu_fail(err, -EINVAL, "subgraph '%s' lists op '%s', which %s",
					 tree->name, tree->ops[i],
					 op ? "is listed already" : "does not exist");
		op->subgraph = owner;
	}
	for (size_t i = 0; !ret && i < tree->n_children; i++) {
		Zdpu__Xmodel__Subgraph *child =
			zdpu_xmodel_unpack(&zdpu__xmodel__subgraph__descriptor,
					   tree->children[i].data, tree->children[i].len, err);

		if (!child)
			return err->code;
		ret = claim_ops(file, owner, child, depth + 1, err);
		zdpu__xmodel__subgraph__free_unpacked(child, NULL);
	}
	return ret;
}

static int read_subgraph(struct zdpu_xfile *file, struct zdpu_xsubgraph *subgraph,
			 ProtobufCBinaryData bytes, struct zdpu_error *err)
{
	const char *device;

	subgraph->message =
		zdpu_xmodel_unpack(&zdpu__xmodel__subgraph__descriptor, bytes.data, bytes.len, err);
	if (!subgraph->message)
		return err->code;
	subgraph->attrs = ATTRS_OF(subgraph->message);
	device = zdpu_xattr_text(subgraph->attrs, "device");
	if (!strcmp(device, "DPU"))
		subgraph->device = ZDPU_XDEVICE_DPU;
	else if (!strcmp(device, "CPU"))
		subgraph->device = ZDPU_XDEVICE_CPU;
	else if (strcmp(device, "USER"))
		return zdpu_fail(err, -ENOTSUP,
				 "subgraph '%s' is for device '%s', which is not DPU, CPU or USER",
				 subgraph->message->name, device);
	return claim_ops(file, subgraph, subgraph->message, 1, err);
}

static int read_subgraphs(struct zdpu_xfile *file, struct zdpu_error *err)
{
	const Zdpu__Xmodel__Subgraph *root = file->message->root;

	file->subgraphs = zdpu_calloc(root->n_children, sizeof(*file->subgraphs), err);
	if (!file->subgraphs)
		return -ENOMEM;
	file->subgraph_count = root->n_children;
	for (size_t i = 0; i < root->n_children; i++)
		if (read_subgraph(file, &file->subgraphs[i], root->children[i], err))
			return err->code;

	for (size_t i = file->op_count; i--;) {
		struct zdpu_xop *op = &file->ops[i];

		if (!op->subgraph)
			return zdpu_fail(err, -EINVAL, "op '%s' is not placed on any device",
					 op->name);
		op->next = op->subgraph->first;
		op->subgraph->first = op;
	}
	return 0;
}

static int link_argument(struct zdpu_xfile *file, struct zdpu_xop *op,
			 const Zdpu__Xmodel__Argument *arg, struct zdpu_error *err)
{
	/* These only repeat the shape of the op's tensor. */
	bool redundant = !strcmp(arg->role, "shape") || !strcmp(arg->role, "size");

	for (size_t i = 0; i < arg->n_ops; i++) {
		struct zdpu_xop *operand = zdpu_xfile_find(file, arg->ops[i]);

		if (!operand || operand >= op)
			return zdpu_fail(err, -EINVAL, "op '%s' reads '%s', which %s", op->name,
					 arg->ops[i],
					 operand ? "comes after it" : "does not exist");
		operand->readers++;
		if (redundant || !op->needed)
			continue;
		operand->needed = true;
		if (op->subgraph && operand->subgraph != op->subgraph) {
			operand->exported = true;
			op->subgraph->dependent |= operand->subgraph->device != ZDPU_XDEVICE_USER;
		}
	}
	return 0;
}

static int link_ops(struct zdpu_xfile *file, struct zdpu_error *err)
{
	for (size_t i = file->op_count; i--;) {
		struct zdpu_xop *op = &file->ops[i];

		op->needed |=
			zdpu_xop_is(op, "data") || (!op->readers && !zdpu_xop_is(op, "const"));
		for (size_t j = 0; j < op->message->n_args; j++)
			if (link_argument(file, op, op->message->args[j], err))
				return err->code;
	}
	return 0;
}

int zdpu_xfile_parse(struct zdpu_xfile *file, const struct zdpu_blob *bytes, bool compiled,
		     struct zdpu_error *err)
{
	if (bytes->size > INT_MAX)
		return zdpu_fail(err, -EFBIG, "the .xmodel is larger than the format's 2 GiB");
	file->message =
		zdpu_xmodel_unpack(&zdpu__xmodel__graph__descriptor, bytes->data, bytes->size, err);
	if (!file->message)
		return err->code;
	if (!file->message->root)
		return zdpu_fail(err, -EINVAL,
				 "the .xmodel is cut off: it ends before its subgraphs");
	if (index_ops(file, err) || (compiled && read_subgraphs(file, err)))
		return err->code;
	return link_ops(file, err);
}

void zdpu_xfile_fini(struct zdpu_xfile *file)
{
	for (size_t i = 0; i < file->subgraph_count; i++)
		zdpu__xmodel__subgraph__free_unpacked(file->subgraphs[i].message, NULL);
	zdpu__xmodel__graph__free_unpacked(file->message, NULL);
	free(file->subgraphs);
	free(file->by_name);
	free(file->ops);
}
