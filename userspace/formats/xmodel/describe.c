// SPDX-License-Identifier: MIT
/* A whole .xmodel as JSON. It follows protobuf-c's tables, so xmodel.proto decides what is there.
 */
#include <float.h>

#include "base/json_write.h"
#include "formats/xmodel/file.h"
#include "formats/xmodel/xmodel.h"

struct describer {
	struct zdpu_json json;
	struct zdpu_buffer bytes;
	int depth; /* of subgraphs */
	struct zdpu_error *err;
};

static int put_message(struct describer *d, const char *key, const ProtobufCMessage *message);

static const void *member(const ProtobufCMessage *message, size_t offset)
{
	return (const char *)message + offset;
}

static int put_subgraph(struct describer *d, const ProtobufCBinaryData *packed)
{
	ProtobufCMessage *child;
	int ret;

	if (d->depth == ZDPU_XMODEL_MAX_DEPTH)
		return zdpu_fail(d->err, -E2BIG, "subgraphs nest deeper than the limit of %d",
				 ZDPU_XMODEL_MAX_DEPTH);
	child = zdpu_xmodel_unpack(&zdpu__xmodel__subgraph__descriptor, packed->data, packed->len,
				   d->err);
	if (!child)
		return d->err->code;
	d->depth++;
	ret = put_message(d, NULL, child);
	d->depth--;
	protobuf_c_message_free_unpacked(child, NULL);
	return ret;
}

static void put_bytes(struct describer *d, const char *key, const ProtobufCBinaryData *bytes)
{
	zdpu_json_open(&d->json, key, '[');
	zdpu_json_unsigned(&d->json, NULL, d->bytes.size);
	zdpu_json_unsigned(&d->json, NULL, bytes->len);
	zdpu_json_close(&d->json, ']');
	zdpu_buffer_append(&d->bytes, bytes->data, bytes->len);
}

/* Prints item @index of the C array at @items. A field that is not repeated is an array of one. */
static int put_item(struct describer *d, const char *key, const ProtobufCFieldDescriptor *field,
		    const void *items, size_t index)
{
	struct zdpu_json *json = &d->json;

	switch (field->type) {
	case PROTOBUF_C_TYPE_MESSAGE:
		return put_message(d, key, ((ProtobufCMessage *const *)items)[index]);
	case PROTOBUF_C_TYPE_BYTES:
		if (!strcmp(field->name, "children"))
			return put_subgraph(d, (const ProtobufCBinaryData *)items + index);
		put_bytes(d, key, (const ProtobufCBinaryData *)items + index);
		break;
	case PROTOBUF_C_TYPE_STRING:
		zdpu_json_string(json, key, ((char *const *)items)[index]);
		break;
	case PROTOBUF_C_TYPE_BOOL:
		zdpu_json_bool(json, key, ((const protobuf_c_boolean *)items)[index]);
		break;
	case PROTOBUF_C_TYPE_INT32:
		zdpu_json_integer(json, key, ((const int32_t *)items)[index]);
		break;
	case PROTOBUF_C_TYPE_INT64:
		zdpu_json_integer(json, key, ((const int64_t *)items)[index]);
		break;
	case PROTOBUF_C_TYPE_UINT32:
		zdpu_json_unsigned(json, key, ((const uint32_t *)items)[index]);
		break;
	case PROTOBUF_C_TYPE_UINT64:
		zdpu_json_unsigned(json, key, ((const uint64_t *)items)[index]);
		break;
	case PROTOBUF_C_TYPE_FLOAT:
		zdpu_json_exact(json, key, ((const float *)items)[index], DBL_DECIMAL_DIG);
		break;
	case PROTOBUF_C_TYPE_DOUBLE:
		zdpu_json_exact(json, key, ((const double *)items)[index], DBL_DECIMAL_DIG);
		break;
	default:
		return zdpu_fail(d->err, -ENOTSUP, "field '%s' has no form in JSON", field->name);
	}
	return 0;
}

/* A map is a list of messages with the two fields "key" and "value". */
static bool is_map(const ProtobufCFieldDescriptor *field)
{
	const ProtobufCMessageDescriptor *item = field->descriptor;

	return field->type == PROTOBUF_C_TYPE_MESSAGE && !strcmp(item->fields->name, "key");
}

static int put_pair(struct describer *d, const ProtobufCMessage *pair)
{
	const ProtobufCFieldDescriptor *key = pair->descriptor->fields, *value = key + 1;

	return put_item(d, *(char *const *)member(pair, key->offset), value,
			member(pair, value->offset), 0);
}

static int put_field(struct describer *d, const char *key, const ProtobufCMessage *message,
		     const ProtobufCFieldDescriptor *field)
{
	const void *items = member(message, field->offset);
	bool map = is_map(field);
	size_t count;
	int ret = 0;

	if (field->label != PROTOBUF_C_LABEL_REPEATED)
		return put_item(d, key, field, items, 0);
	count = *(const size_t *)member(message, field->quantifier_offset);
	items = *(void *const *)items;
	zdpu_json_open(&d->json, key, map ? '{' : '[');
	for (size_t i = 0; !ret && i < count; i++)
		ret = map ? put_pair(d, ((ProtobufCMessage *const *)items)[i]) :
			    put_item(d, NULL, field, items, i);
	zdpu_json_close(&d->json, map ? '}' : ']');
	return ret;
}

static bool is_present(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
	if (field->type == PROTOBUF_C_TYPE_MESSAGE || field->type == PROTOBUF_C_TYPE_STRING)
		return *(void *const *)member(message, field->offset);
	return *(const protobuf_c_boolean *)member(message, field->quantifier_offset);
}

static int put_message(struct describer *d, const char *key, const ProtobufCMessage *message)
{
	const ProtobufCMessageDescriptor *type = message ? message->descriptor : NULL;
	int ret = 0;

	if (!message) {
		zdpu_json_string(&d->json, key, NULL);
		return 0;
	}
	/* It only wraps a list, a map or bytes. */
	if (type->n_fields == 1)
		return put_field(d, key, message, type->fields);
	zdpu_json_open(&d->json, key, '{');
	for (size_t i = 0; !ret && i < type->n_fields; i++) {
		if (type != &zdpu__xmodel__value__descriptor ||
		    is_present(message, &type->fields[i]))
			ret = put_field(d, type->fields[i].name, message, &type->fields[i]);
	}
	zdpu_json_close(&d->json, '}');
	return ret;
}

static int describe(struct describer *d, const struct zdpu_xfile *file)
{
	if (!file->op_count)
		return zdpu_fail(d->err, -EINVAL, "the .xmodel has no ops");
	if (put_message(d, NULL, &file->message->base) || zdpu_buffer_status(&d->bytes, d->err))
		return d->err->code;
	zdpu_buffer_append(&d->json.text, NULL, 1);
	zdpu_buffer_append(&d->json.text, d->bytes.data, d->bytes.size);
	return zdpu_buffer_status(&d->json.text, d->err);
}

char *zdpu_xmodel_to_json(const void *data, size_t size, struct zdpu_error *err)
{
	const struct zdpu_blob bytes = { (void *)data, size };
	struct describer d = { .json.lossless = true, .err = err };
	struct zdpu_xfile file = { 0 };

	if (zdpu_xfile_parse(&file, &bytes, false, err) || describe(&d, &file))
		zdpu_buffer_fini(&d.json.text);
	zdpu_xfile_fini(&file);
	zdpu_buffer_fini(&d.bytes);
	return d.json.text.data;
}
