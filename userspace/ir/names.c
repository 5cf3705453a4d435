// SPDX-License-Identifier: MIT
#include "ir/names.h"

#include <search.h>
#include <string.h>

struct name {
	char *text;
	size_t repeats;
};

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct name *)a)->text, ((const struct name *)b)->text);
}

/* The entry for @text, which is @name itself if that was free. */
static struct name *enter(struct zdpu_names *names, struct name *name, struct zdpu_error *err)
{
	struct name **found = name->text ? tsearch(name, &names->tree, compare_names) : NULL;

	if (!found)
		zdpu_no_memory(err);
	return found ? *found : NULL;
}

char *zdpu_names_claim(struct zdpu_names *names, const char *stem, const char *suffix,
		       struct zdpu_error *err)
{
	struct name *name = zdpu_arena_alloc(&names->arena, 1, sizeof(*name), err), *first, *found;

	if (!name)
		return NULL;
	name->text = zdpu_arena_printf(&names->arena, err, "%s%s", stem, suffix);
	for (found = first = enter(names, name, err); found && found != name;) {
		name->text = zdpu_arena_printf(&names->arena, err, "%s_%zu", first->text,
					       ++first->repeats);
		found = enter(names, name, err);
	}
	return found ? name->text : NULL;
}

static void leave_to_arena(void *name)
{
}

void zdpu_names_fini(struct zdpu_names *names)
{
	tdestroy(names->tree, leave_to_arena);
	zdpu_arena_fini(&names->arena);
}

static int name_tensor(struct zdpu_graph *graph, struct zdpu_names *names,
		       struct zdpu_tensor *tensor, struct zdpu_error *err)
{
	const char *name = *tensor->name || !tensor->producer ?
				   zdpu_names_claim(names, tensor->name, "", err) :
				   zdpu_names_claim(names, tensor->producer->name, "_output", err);

	if (name && strcmp(name, tensor->name) != 0) {
		name = zdpu_graph_string(graph, name, err);
		tensor->name = name ?: "";
	}
	return name ? 0 : err->code;
}

int zdpu_name_tensors(struct zdpu_graph *graph, struct zdpu_error *err)
{
	struct zdpu_names names = { 0 };
	int ret = 0;

	zdpu_vec_for_each(port, &graph->inputs)
		ret = ret ?: name_tensor(graph, &names, port->tensor, err);
	zdpu_for_each_node(node, graph)
		for (int i = 0; !ret && i < node->output_count; i++)
			ret = name_tensor(graph, &names, node->outputs[i], err);
	zdpu_names_fini(&names);
	return ret;
}
