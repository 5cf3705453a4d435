// SPDX-License-Identifier: MIT
#include "container/metadata.h"

int zdpu_strings_add(zdpu_strings *strings, const char *text, size_t length, struct zdpu_error *err)
{
	char *copy = zdpu_vec_reserve(strings, 1, err) ? NULL : zdpu_calloc(length + 1, 1, err);

	if (!copy)
		return -ENOMEM;
	strings->items[strings->count++] = length ? memcpy(copy, text, length) : copy;
	return 0;
}

void zdpu_strings_fini(zdpu_strings *strings)
{
	zdpu_vec_for_each(text, strings)
		free(*text);
	zdpu_vec_fini(strings);
}

static int copy_strings(zdpu_strings *to, const zdpu_strings *from, struct zdpu_error *err)
{
	zdpu_vec_for_each(text, from)
		if (zdpu_strings_add(to, *text, strlen(*text), err))
			return -ENOMEM;
	return 0;
}

void zdpu_metadata_fini(struct zdpu_metadata *metadata)
{
	zdpu_vec_fini(&metadata->preprocess);
	zdpu_strings_fini(&metadata->classes);
	zdpu_strings_fini(&metadata->options);
}

int zdpu_metadata_copy(struct zdpu_metadata *to, const struct zdpu_metadata *from,
		       struct zdpu_error *err)
{
	zdpu_metadata_fini(to);
	zdpu_vec_for_each(preprocess, &from->preprocess)
		if (zdpu_vec_push(&to->preprocess, *preprocess, err))
			return -ENOMEM;
	return copy_strings(&to->classes, &from->classes, err) ?:
		       copy_strings(&to->options, &from->options, err);
}

const struct zdpu_preprocess *zdpu_metadata_preprocess(const struct zdpu_metadata *metadata,
						       size_t input)
{
	if (input >= metadata->preprocess.count || !metadata->preprocess.items[input].size)
		return NULL;
	return &metadata->preprocess.items[input];
}

int zdpu_metadata_set_preprocess(struct zdpu_metadata *metadata, size_t input,
				 const struct zdpu_preprocess *preprocess, struct zdpu_error *err)
{
	struct zdpu_preprocess copy = { 0 };

	if (preprocess) {
		copy = *preprocess;
		copy.size = sizeof(copy);
	}
	while (metadata->preprocess.count <= input)
		if (zdpu_vec_push(&metadata->preprocess, (struct zdpu_preprocess){ 0 }, err))
			return -ENOMEM;
	metadata->preprocess.items[input] = copy;
	return 0;
}
