// SPDX-License-Identifier: MIT
#include "ir/custom.h"

#include <string.h>

int zdpu_custom_begin(struct zdpu_custom_draft *draft, struct zdpu_builder *b, const char *type,
		      int input_count, struct zdpu_tensor *const *inputs)
{
	size_t room = (size_t)input_count + ZDPU_MAX_CUSTOM_ATTRIBUTES;

	*draft = (struct zdpu_custom_draft){ .b = b, .attrs.text = type };
	draft->inputs = zdpu_arena_alloc(&b->graph->arena, room, sizeof(void *), b->err);
	if (!draft->inputs)
		return -ENOMEM;
	for (int i = 0; i < input_count; i++)
		if (inputs[i])
			draft->inputs[draft->input_count++] = inputs[i];
	return 0;
}

int zdpu_custom_set(struct zdpu_custom_draft *draft, const char *name, struct zdpu_tensor *value)
{
	const char *keys = draft->attrs.keys;
	struct zdpu_builder *b = draft->b;

	if (!value)
		return b->err->code;
	if (!*name || strchr(name, ','))
		return zdpu_fail(b->err, -EINVAL, "'%s' cannot be the name of an attribute", name);
	if (zdpu_custom_key_count(&draft->attrs) == ZDPU_MAX_CUSTOM_ATTRIBUTES)
		return zdpu_fail(b->err, -E2BIG, "it has more than %d attributes",
				 ZDPU_MAX_CUSTOM_ATTRIBUTES);
	draft->inputs[draft->input_count++] = value;
	draft->attrs.keys = zdpu_arena_printf(&b->graph->arena, b->err, "%s%s%s", keys ?: "",
					      keys ? "," : "", name);
	return draft->attrs.keys ? 0 : -ENOMEM;
}

struct zdpu_node *zdpu_custom_emit(const struct zdpu_custom_draft *draft, int output_count,
				   struct zdpu_tensor *const *outputs)
{
	return zdpu_emit_custom(draft->b, &draft->attrs, draft->input_count, draft->inputs,
				output_count, outputs);
}

static const char *next_key(const char *key)
{
	key = strchr(key, ',');
	return key ? key + 1 : NULL;
}

int zdpu_custom_key_count(const struct zdpu_attrs *attrs)
{
	int count = 0;

	for (const char *key = attrs->keys; key; key = next_key(key))
		count++;
	return count;
}

int zdpu_custom_key_index(const struct zdpu_attrs *attrs, const char *name)
{
	size_t length = strlen(name);
	int index = 0;

	for (const char *key = attrs->keys; key; key = next_key(key), index++)
		if (strcspn(key, ",") == length && !memcmp(key, name, length))
			return index;
	return -1;
}

const char *zdpu_custom_key(const struct zdpu_attrs *attrs, int index, struct zdpu_arena *arena,
			    struct zdpu_error *err)
{
	const char *key = attrs->keys;

	while (index--)
		key = next_key(key);
	return zdpu_arena_printf(arena, err, "%.*s", (int)strcspn(key, ","), key);
}
