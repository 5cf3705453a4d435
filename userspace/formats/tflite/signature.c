// SPDX-License-Identifier: MIT
/*
 * Signatures. Each names a subgraph and its ends as the model's author knows them. The subgraph's
 * own lists have the converter's names, in an order that it does not keep.
 */
#include <ctype.h>

#include "base/buffer.h"
#include "formats/tflite/model.h"

/* Fields of the schema's tables. */
enum {
	MODEL_SIGNATURES = 7
};
enum {
	SIGNATURE_INPUTS,
	SIGNATURE_OUTPUTS,
	SIGNATURE_KEY,
	SIGNATURE_SUBGRAPH = 4
};
enum {
	MAP_NAME,
	MAP_TENSOR
};

#define DEFAULT_KEY "serving_default"
#define KEYS_LISTED 16

static const char *key_at(struct zdpu_fb_vector signatures, size_t index)
{
	return zdpu_fb_string(zdpu_fb_table_at(signatures, index), SIGNATURE_KEY);
}

static int refuse_key(struct zdpu_tflite *t, struct zdpu_fb_vector signatures, const char *key)
{
	struct zdpu_buffer keys = { 0 };
	int ret;

	if (!signatures.count)
		return zdpu_fail(t->b.err, -ENOENT, "the model has no signatures, so none is '%s'",
				 key);
	for (size_t i = 0; i < signatures.count && i < KEYS_LISTED; i++)
		zdpu_buffer_printf(&keys, "%s'%.64s'", i ? ", " : "", key_at(signatures, i));
	ret = zdpu_buffer_status(&keys, t->b.err);
	if (!ret)
		ret = zdpu_fail(t->b.err, -ENOENT,
				"the model has no signature '%s'; give {signature} one of %s", key,
				keys.data);
	zdpu_buffer_fini(&keys);
	return ret;
}

int zdpu_tflite_choose_signature(struct zdpu_tflite *t)
{
	struct zdpu_fb_vector signatures =
		zdpu_fb_vector(zdpu_fb_root(&t->file), MODEL_SIGNATURES, sizeof(int32_t));
	const char *key = t->options->signature;
	size_t index = 0;

	t->signature = (struct zdpu_fb_table){ &t->file };
	if (!key && !signatures.count)
		return 0;
	if (key || signatures.count > 1) {
		key = key ?: DEFAULT_KEY;
		while (index < signatures.count && strcmp(key_at(signatures, index), key) != 0)
			index++;
		if (index == signatures.count)
			return refuse_key(t, signatures, key);
	}
	t->signature = zdpu_fb_table_at(signatures, index);
	t->subgraph = (uint32_t)zdpu_fb_int(t->signature, SIGNATURE_SUBGRAPH);
	return 0;
}

static size_t stem_length(const char *name)
{
	size_t length = strlen(name);

	while (length && isdigit((unsigned char)name[length - 1]))
		length--;
	return length;
}

static int compare_numbers(const void *a, const void *b)
{
	return strverscmp(((const struct zdpu_tflite_port *)a)->name,
			  ((const struct zdpu_tflite_port *)b)->name);
}

/* The converter numbers the items of a list and then sorts their names, with output_10 third. */
static void restore_list_order(struct zdpu_tflite_ports *ports)
{
	size_t stem = ports->count ? stem_length(ports->items[0].name) : 0;

	for (size_t i = 0; i < ports->count; i++) {
		const char *name = ports->items[i].name;

		if (stem_length(name) != stem || strncmp(name, ports->items[0].name, stem) != 0 ||
		    (i && strcmp(ports->items[i - 1].name, name) >= 0))
			return;
	}
	qsort(ports->items, ports->count, sizeof(*ports->items), compare_numbers);
}

static int add_port(struct zdpu_tflite *t, struct zdpu_tflite_ports *ports, const char *name,
		    size_t tensor)
{
	if (tensor >= t->tensors.count)
		return zdpu_fail(t->b.err, -EINVAL,
				 "the signature has tensor %zu, and the model only %zu", tensor,
				 t->tensors.count);
	name = *name ? name : zdpu_tflite_name(t, tensor);
	ports->items[ports->count++] = (struct zdpu_tflite_port){ name, tensor };
	return name ? 0 : -ENOMEM;
}

int zdpu_tflite_list_ports(struct zdpu_tflite *t, bool outputs, struct zdpu_tflite_ports *ports)
{
	struct zdpu_fb_vector own = outputs ? t->outputs : t->inputs;
	struct zdpu_fb_vector named = zdpu_fb_vector(
		t->signature, outputs ? SIGNATURE_OUTPUTS : SIGNATURE_INPUTS, sizeof(int32_t));
	bool *listed = zdpu_arena_alloc(&t->arena, t->tensors.count, sizeof(*listed), t->b.err);

	ports->count = 0;
	ports->items = zdpu_arena_alloc(&t->arena, named.count + own.count, sizeof(*ports->items),
					t->b.err);
	if (!listed || !ports->items)
		return -ENOMEM;
	for (size_t i = 0; i < named.count; i++) {
		struct zdpu_fb_table map = zdpu_fb_table_at(named, i);
		uint32_t tensor = zdpu_fb_int(map, MAP_TENSOR);

		if (add_port(t, ports, zdpu_fb_string(map, MAP_NAME), tensor))
			return t->b.err->code;
		listed[tensor] = true;
	}
	restore_list_order(ports);
	for (size_t i = 0; i < own.count; i++) {
		size_t tensor = zdpu_fb_integer_at(own, i);

		if (!listed[tensor] && add_port(t, ports, "", tensor))
			return t->b.err->code;
	}
	return 0;
}
