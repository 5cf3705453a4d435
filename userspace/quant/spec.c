// SPDX-License-Identifier: MIT
/* Building a spec, and matching it against a graph. */
#include "quant/spec.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "base/buffer.h"
#include "quant/rules.h"

#define SUGGESTIONS 3
/* Longer names are compared by their ends, which is where exporters' names differ. */
#define COMPARED_LENGTH 96

static const char *const classes[] = {
	"conv", "depthwise", "conv_transpose", "dense",	 "batchnorm",  "add",
	"mul",	"concat",    "pool",	       "resize", "activation",
};

struct zdpu_spec *zdpu_spec_new(enum zdpu_spec_mode mode, enum zdpu_spec_placement placement,
				struct zdpu_error *err)
{
	struct zdpu_spec *spec;

	err = zdpu_error_or_local(err);
	if ((unsigned int)mode > ZDPU_SPEC_PARTIAL ||
	    (unsigned int)placement > ZDPU_PLACEMENT_INPUTS) {
		zdpu_error_set(err, -EINVAL, "a spec has no mode %d with placement %d", mode,
			       placement);
		return NULL;
	}
	spec = zdpu_calloc(1, sizeof(*spec), err);
	if (spec) {
		spec->mode = mode;
		spec->placement = placement;
	}
	return spec;
}

void zdpu_spec_del(struct zdpu_spec *spec)
{
	if (!spec)
		return;
	zdpu_vec_fini(&spec->entries);
	zdpu_arena_fini(&spec->arena);
	free(spec);
}

static int check_class(const char *name, struct zdpu_error *err)
{
	struct zdpu_buffer known = { 0 };
	int ret;

	for (int i = 0; i < ARRAY_SIZE(classes); i++)
		if (!strcmp(classes[i], name))
			return 0;
	for (int i = 0; i < ARRAY_SIZE(classes); i++)
		zdpu_buffer_printf(&known, "%s%s", i ? ", " : "", classes[i]);
	ret = zdpu_buffer_status(&known, err);
	if (!ret)
		ret = zdpu_fail(err, -EINVAL, "there is no class '%s'; the classes are %s", name,
				known.data);
	zdpu_buffer_fini(&known);
	return ret;
}

static int check_entry(const struct zdpu_spec_entry *entry, struct zdpu_error *err)
{
	if (!entry || entry->size < sizeof(*entry))
		return zdpu_fail(err, -EINVAL, "set the size of a zdpu_spec_entry");
	for (size_t i = sizeof(*entry); i < entry->size; i++)
		if (((const char *)entry)[i])
			return zdpu_fail(err, -E2BIG, "this zdpu_spec_entry needs a newer library");
	if ((unsigned int)entry->selector > ZDPU_SELECT_CLASS ||
	    entry->flags & ~(ZDPU_SPEC_FLOAT | ZDPU_SPEC_REPAIRS))
		return zdpu_fail(err, -EINVAL, "unknown selector %d or flags %#x", entry->selector,
				 entry->flags);
	if (!entry->pattern || !*entry->pattern)
		return zdpu_fail(err, -EINVAL, "the name, glob or class is empty");
	if (entry->flags & ZDPU_SPEC_REPAIRS && (entry->flags & ZDPU_SPEC_FLOAT || entry->inputs))
		return zdpu_fail(err, -EINVAL, "the repairs of '%s' need an entry of their own",
				 entry->pattern);
	if (entry->inputs && entry->flags & ZDPU_SPEC_FLOAT_INPUT)
		return zdpu_fail(err, -EINVAL, "'%s' both chooses inputs and switches them off",
				 entry->pattern);
	for (size_t i = 0; entry->inputs && i < entry->input_count; i++)
		if (entry->inputs[i] < 0)
			return zdpu_fail(err, -EINVAL,
					 "input index %d of '%s' is out of range: they start at 0",
					 entry->inputs[i], entry->pattern);
	return entry->selector == ZDPU_SELECT_CLASS ? check_class(entry->pattern, err) : 0;
}

int zdpu_spec_add(struct zdpu_spec *spec, const struct zdpu_spec_entry *entry,
		  struct zdpu_error *err)
{
	struct zdpu_spec_entry copy;

	err = zdpu_error_or_local(err);
	if (check_entry(entry, err))
		return err->code;
	spec->fitted = false;
	copy = *entry;
	copy.size = sizeof(copy);
	copy.pattern = zdpu_arena_printf(&spec->arena, err, "%s", entry->pattern);
	if (!copy.pattern)
		return err->code;
	if (entry->inputs) {
		int *inputs = zdpu_arena_alloc(&spec->arena, entry->input_count, sizeof(int), err);

		if (!inputs)
			return err->code;
		copy.inputs = memcpy(inputs, entry->inputs, entry->input_count * sizeof(int));
	}
	return zdpu_vec_push(&spec->entries, copy, err);
}

struct zdpu_spec *zdpu_spec_clone(const struct zdpu_spec *spec, struct zdpu_error *err)
{
	struct zdpu_spec *copy;

	if (!spec)
		return zdpu_spec_new(ZDPU_SPEC_FULL, ZDPU_PLACEMENT_DPU, err);
	copy = zdpu_spec_new(spec->mode, spec->placement, err);
	for (size_t i = 0; copy && i < spec->entries.count; i++) {
		if (zdpu_spec_add(copy, &spec->entries.items[i], err)) {
			zdpu_spec_del(copy);
			return NULL;
		}
	}
	return copy;
}

static const char *class_of(const struct zdpu_node *node)
{
	switch (node->op) {
	case ZDPU_OP_CONV:
		return node->attrs.groups > 1 && node->inputs[1]->shape.dim[ZDPU_AXIS_C] == 1 ?
			       "depthwise" :
			       "conv";
	case ZDPU_OP_AFFINE:
		return "batchnorm";
	case ZDPU_OP_ADD:
	case ZDPU_OP_SUB:
		return "add";
	case ZDPU_OP_CONV_TRANSPOSE:
	case ZDPU_OP_DENSE:
	case ZDPU_OP_MUL:
	case ZDPU_OP_CONCAT:
	case ZDPU_OP_RESIZE:
		return zdpu_op_info(node->op)->name;
	default:
		if (zdpu_role_of(node) == ZDPU_ROLE_POOL)
			return "pool";
		return zdpu_is_activation(node) ? "activation" : NULL;
	}
}

/* Whether @text is @name with spaces around it, as a name that was pasted often is. */
static bool is_padded(const char *text, const char *name)
{
	size_t length = strlen(name);

	text += strspn(text, " ");
	return length && !strncmp(text, name, length) && !text[length + strspn(text + length, " ")];
}

static bool matches_name(const struct zdpu_spec_entry *entry, const char *name)
{
	if (entry->selector == ZDPU_SELECT_GLOB)
		return !fnmatch(entry->pattern, name, 0);
	return !strcmp(entry->pattern, name) || is_padded(entry->pattern, name);
}

static bool selects(const struct zdpu_spec_entry *entry, const struct zdpu_graph *graph,
		    const struct zdpu_node *node)
{
	if (entry->selector == ZDPU_SELECT_CLASS) {
		const char *class = class_of(node);

		return class && !strcmp(class, entry->pattern);
	}
	if (!graph->sources.count)
		return matches_name(entry, node->name);
	for (int i = 0; i < node->source_count; i++)
		if (matches_name(entry, graph->sources.items[node->sources[i]].name))
			return true;
	return false;
}

const struct zdpu_spec_entry *zdpu_spec_find(const struct zdpu_spec *spec,
					     const struct zdpu_graph *graph,
					     const struct zdpu_node *node)
{
	for (size_t i = spec ? spec->entries.count : 0; i--;)
		if (!(spec->entries.items[i].flags & ZDPU_SPEC_REPAIRS) &&
		    selects(&spec->entries.items[i], graph, node))
			return &spec->entries.items[i];
	return NULL;
}

unsigned int zdpu_spec_repairs(const struct zdpu_spec *spec, const struct zdpu_graph *graph,
			       const struct zdpu_node *node)
{
	unsigned int repairs = 0;

	for (size_t i = 0; spec && i < spec->entries.count; i++)
		if (spec->entries.items[i].flags & ZDPU_SPEC_REPAIRS &&
		    selects(&spec->entries.items[i], graph, node))
			repairs |= spec->entries.items[i].flags;
	return repairs;
}

bool zdpu_spec_has_repairs(const struct zdpu_spec *spec)
{
	for (size_t i = 0; spec && i < spec->entries.count; i++)
		if (spec->entries.items[i].flags & ZDPU_SPEC_REPAIRS)
			return true;
	return false;
}

bool zdpu_spec_keeps(void *spec, const struct zdpu_graph *graph, const struct zdpu_node *node)
{
	const struct zdpu_spec_entry *entry = zdpu_spec_find(spec, graph, node);
	const struct zdpu_node *before = node->input_count ? node->inputs[0]->producer : NULL;

	if (!entry)
		return false;
	if (node->op == ZDPU_OP_CONCAT)
		return entry->inputs;
	/* Layout changes come between a layer and what follows it until they cancel. */
	while (before && !before->source_count && before->input_count)
		before = before->inputs[0]->producer;
	if (before && entry->selector == ZDPU_SELECT_GLOB && selects(entry, graph, before))
		return false;
	if (zdpu_is_activation(node))
		return entry->flags & ZDPU_SPEC_FLOAT_INPUT;
	if (zdpu_role_of(node) == ZDPU_ROLE_ARITHMETIC && node->op != ZDPU_OP_AFFINE)
		return entry->selector == ZDPU_SELECT_NAME;
	return node->op == ZDPU_OP_AFFINE;
}

static const char *end_of(const char *name)
{
	size_t length = strlen(name);

	return length > COMPARED_LENGTH ? name + length - COMPARED_LENGTH : name;
}

static int edit_distance(const char *a, const char *b)
{
	int row[COMPARED_LENGTH + 1], length = (int)strlen(b);

	for (int j = 0; j <= length; j++)
		row[j] = j;
	for (; *a; a++) {
		int diagonal = row[0]++;

		for (int j = 1; j <= length; j++) {
			bool differs =
				tolower((unsigned char)*a) != tolower((unsigned char)b[j - 1]);
			int best =
				(int)zdpu_min(zdpu_min(row[j - 1], row[j]) + 1, diagonal + differs);

			diagonal = row[j];
			row[j] = best;
		}
	}
	return row[length];
}

static void list_nearest(struct zdpu_buffer *text, const struct zdpu_graph *graph, const char *name)
{
	struct {
		const char *name;
		int distance;
	} best[SUGGESTIONS + 1] = { 0 };

	zdpu_vec_for_each(source, &graph->sources) {
		int distance = edit_distance(end_of(name), end_of(source->name)), i = SUGGESTIONS;

		if (strstr(source->name, name))
			distance = (int)zdpu_min(distance, 1);
		for (; i && (!best[i - 1].name || distance < best[i - 1].distance); i--)
			best[i] = best[i - 1];
		best[i].name = source->name;
		best[i].distance = distance;
	}
	for (int i = 0; i < SUGGESTIONS && best[i].name; i++)
		zdpu_buffer_printf(text, "%s'%s'", i ? ", " : "; the nearest names are ",
				   best[i].name);
}

static int note_unmatched(const struct zdpu_spec_entry *entry, struct zdpu_graph *graph,
			  struct zdpu_error *err)
{
	struct zdpu_buffer text = { 0 };
	int ret;

	if (entry->selector == ZDPU_SELECT_CLASS)
		return zdpu_graph_warn(graph, err, "spec-unmatched",
				       "the spec's class '%s' matches no node", entry->pattern);
	zdpu_vec_for_each(source, &graph->sources)
		if (matches_name(entry, source->name))
			return zdpu_graph_warn(
				graph, err, "spec-folded",
				"the spec's '%s' has no effect: node '%s' was folded away",
				entry->pattern, source->name);
	zdpu_buffer_printf(&text, "the spec's '%s' matches no node", entry->pattern);
	list_nearest(&text, graph, entry->pattern);
	ret = zdpu_buffer_status(&text, err) ?:
		      zdpu_graph_warn(graph, err, "spec-unmatched", "%s", text.data);
	zdpu_buffer_fini(&text);
	return ret;
}

static int check_indices(const struct zdpu_spec_entry *entry, const struct zdpu_node *node,
			 struct zdpu_error *err)
{
	if (!entry->inputs)
		return 0;
	if (!zdpu_joins_inputs(node)) {
		if (entry->selector == ZDPU_SELECT_GLOB)
			return 0;
		return zdpu_fail(
			err, -EINVAL,
			"the spec chooses inputs of node '%s', which is a %s; only those of an Add, Mul or Concat can be chosen",
			node->name, zdpu_op_info(node->op)->name);
	}
	for (size_t i = 0; i < entry->input_count; i++)
		if (entry->inputs[i] >= node->input_count)
			return zdpu_fail(
				err, -EINVAL,
				"the spec's input index %d is out of range: node '%s' has inputs 0 to %d",
				entry->inputs[i], node->name, node->input_count - 1);
	return 0;
}

int zdpu_spec_check(const struct zdpu_spec *spec, struct zdpu_graph *graph, struct zdpu_error *err)
{
	if (!spec)
		return 0;
	zdpu_vec_for_each(entry, &spec->entries) {
		bool matched = false;

		zdpu_for_each_node(node, graph) {
			if (!selects(entry, graph, node))
				continue;
			if (check_indices(entry, node, err))
				return err->code;
			matched = true;
		}
		if (!matched && note_unmatched(entry, graph, err))
			return err->code;
	}
	return 0;
}
