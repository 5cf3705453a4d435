// SPDX-License-Identifier: MIT
#include "formats/cut.h"

#include <stdio.h>
#include <string.h>

#include "base/buffer.h"

/* More would not fit a message. */
#define MAX_NAMES 256

enum zdpu_origin zdpu_origin_join(enum zdpu_origin so_far, enum zdpu_origin operand)
{
	if (operand == ZDPU_ORIGIN_INPUT || operand == ZDPU_ORIGIN_KEPT)
		operand = ZDPU_ORIGIN_COMPUTED;
	return operand > so_far ? operand : so_far;
}

int zdpu_cut_keep(struct zdpu_cut *cut, enum zdpu_origin *origin, const char *name,
		  struct zdpu_error *err)
{
	if (*origin != ZDPU_ORIGIN_COMPUTED || cut->names.count > MAX_NAMES)
		return 0;
	*origin = ZDPU_ORIGIN_KEPT;
	zdpu_vec_for_each(kept, &cut->names)
		if (!strcmp(*kept, name))
			return 0;
	name = zdpu_arena_printf(&cut->arena, err, "%s", name);
	return name ? zdpu_vec_push(&cut->names, name, err) : -ENOMEM;
}

void zdpu_cut_fini(struct zdpu_cut *cut)
{
	zdpu_vec_fini(&cut->names);
	zdpu_arena_fini(&cut->arena);
}

/* A tensor without a name is known by its node, unless that is a change of layout that we added. */
static int keep_tensor(struct zdpu_cut *cut, enum zdpu_origin *origins,
		       const struct zdpu_tensor *tensor, struct zdpu_error *err)
{
	while (origins[tensor->id] == ZDPU_ORIGIN_COMPUTED && !*tensor->name &&
	       !tensor->producer->source_count) {
		origins[tensor->id] = ZDPU_ORIGIN_KEPT;
		tensor = tensor->producer->inputs[0];
	}
	return zdpu_cut_keep(
		cut, &origins[tensor->id],
		*tensor->name || !tensor->producer ? tensor->name : tensor->producer->name, err);
}

int zdpu_cut_graph(struct zdpu_cut *cut, const struct zdpu_graph *graph, zdpu_avoid_fn *avoid,
		   const void *context, struct zdpu_error *err)
{
	enum zdpu_origin *origins = zdpu_calloc(graph->tensor_ids, sizeof(*origins), err);
	int ret = 0;

	if (!origins)
		return -ENOMEM;
	zdpu_vec_for_each(port, &graph->inputs)
		origins[port->tensor->id] = ZDPU_ORIGIN_INPUT;
	zdpu_for_each_node(node, graph) {
		enum zdpu_origin origin =
			avoid(context, node) ? ZDPU_ORIGIN_AVOIDED : ZDPU_ORIGIN_CONSTANT;

		for (int i = 0; i < node->input_count; i++)
			origin = zdpu_origin_join(origin, origins[node->inputs[i]->id]);
		for (int i = 0; origin == ZDPU_ORIGIN_AVOIDED && i < node->input_count; i++)
			ret = ret ?: keep_tensor(cut, origins, node->inputs[i], err);
		for (int i = 0; i < node->output_count; i++)
			origins[node->outputs[i]->id] = origin;
	}
	zdpu_vec_for_each(port, &graph->outputs)
		ret = ret ?: zdpu_cut_keep(cut, &origins[port->tensor->id], port->name, err);
	free(origins);
	return ret;
}

static bool needs_quotes(const char *name)
{
	static const char plain[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./:+-";

	return name[strspn(name, plain)];
}

struct zdpu_cut_text zdpu_cut_text(const struct zdpu_cut *cut)
{
	bool quoted = false, usable = cut->names.count && cut->names.count <= MAX_NAMES;
	struct zdpu_cut_text result = { "" };
	struct zdpu_buffer list = { 0 };

	zdpu_vec_for_each(name, &cut->names) {
		usable &= **name && !strchr(*name, ',');
		quoted |= needs_quotes(*name);
		zdpu_buffer_printf(&list, "%s", list.size ? "," : "");
		for (const char *c = *name; *c; c++)
			zdpu_buffer_append(&list, *c == '\'' ? "'\\''" : c, *c == '\'' ? 4 : 1);
	}
	if (usable && !list.failed && list.size + 2 < sizeof(result.text))
		snprintf(result.text, sizeof(result.text), quoted ? "'%s'" : "%s", list.data);
	zdpu_buffer_fini(&list);
	return result;
}

int zdpu_cut_advise(const struct zdpu_cut *cut, struct zdpu_error *err)
{
	const struct zdpu_cut_text names = zdpu_cut_text(cut);
	const struct zdpu_error cause = *err;

	/* The advice is of no use unless it is whole, so the cause gives way. */
	if (*names.text)
		zdpu_error_set(err, cause.code, "%.*s, or end the model earlier with {outputs} %s",
			       (int)(sizeof(cause.message) - 300 - strlen(names.text)),
			       cause.message, names.text);
	return err->code;
}
