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
	zdpu_strings_fini(&metadata->head_outputs);
	metadata->head = (struct zdpu_head){ 0 };
}

int zdpu_metadata_copy(struct zdpu_metadata *to, const struct zdpu_metadata *from,
		       struct zdpu_error *err)
{
	zdpu_metadata_fini(to);
	zdpu_vec_for_each(preprocess, &from->preprocess)
		if (zdpu_vec_push(&to->preprocess, *preprocess, err))
			return -ENOMEM;
	to->head = from->head;
	if (copy_strings(&to->head_outputs, &from->head_outputs, err))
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

int zdpu_metadata_set_head(struct zdpu_metadata *metadata, const struct zdpu_head *head,
			   const struct zdpu_graph *graph, struct zdpu_error *err)
{
	if (zdpu_head_verify(head, graph, err))
		return err->code;
	metadata->head.level_count = 0;
	zdpu_strings_fini(&metadata->head_outputs);
	zdpu_vec_for_each(port, &graph->outputs)
		if (zdpu_strings_add(&metadata->head_outputs, port->name, strlen(port->name), err))
			return -ENOMEM;
	metadata->head = *head;
	return 0;
}

/* UINT32_MAX if @graph has no output with the name at @index. */
static uint32_t find_output(const zdpu_strings *names, size_t index, const struct zdpu_graph *graph)
{
	for (size_t i = 0; index < names->count && i < graph->outputs.count; i++)
		if (!strcmp(graph->outputs.items[i].name, names->items[index]))
			return i;
	return UINT32_MAX;
}

int zdpu_metadata_head(const struct zdpu_metadata *metadata, const struct zdpu_graph *graph,
		       struct zdpu_head *head, struct zdpu_error *err)
{
	*head = metadata->head;
	for (size_t i = 0; i < head->level_count; i++) {
		for (size_t k = 0; k < ZDPU_HEAD_FIELDS; k++) {
			uint32_t *output = &head->levels[i].fields[k].output;

			*output = find_output(&metadata->head_outputs, *output, graph);
		}
	}
	return zdpu_head_verify(head, graph, err);
}
