// SPDX-License-Identifier: MIT
/* The walk over the subgraph of a TFLite model that its signature names. */
#include "formats/tflite/tflite.h"

#include <string.h>

#include "formats/tflite/model.h"

/* Fields of the schema's tables. */
enum {
	MODEL_VERSION,
	MODEL_CODES,
	MODEL_SUBGRAPHS,
	MODEL_BUFFERS = 4
};
enum {
	SUBGRAPH_TENSORS,
	SUBGRAPH_INPUTS,
	SUBGRAPH_OUTPUTS,
	SUBGRAPH_OPERATORS
};
enum {
	OPERATOR_CODE,
	OPERATOR_INPUTS,
	OPERATOR_OUTPUTS,
	OPERATOR_OPTIONS = 4,
	OPERATOR_CUSTOM_OPTIONS
};
enum {
	CODE_OLD_BUILTIN,
	CODE_CUSTOM,
	CODE_BUILTIN = 3
};

#define SCHEMA_VERSION 3
#define BUILTIN_CUSTOM 32
#define LEFT_OUT (-1)
#define OPERAND_SLOTS 5
/* Operators and tensors in all steps of all loops, and loops within one another. */
#define MAX_UNROLLED 1000000
#define MAX_NESTING 8

struct operation {
	struct zdpu_fb_table table;
	struct zdpu_fb_vector inputs, outputs;
	const char *type;
	const struct zdpu_tflite_rule *rule; /* NULL unless it can be translated */
	bool needed;
};

struct walk {
	struct zdpu_tflite *t;
	struct operation *operations;
	struct zdpu_tflite_ports ends; /* the tensors that become outputs */
	size_t operands;
};

struct zdpu_tflite_function {
	struct walk walk;
	/* What struct zdpu_tflite holds while the function runs, and else what its caller's is. */
	struct zdpu_fb_vector tensors, operators, inputs, outputs;
	struct zdpu_tensor **values, **stored;
	bool *changed; /* for each tensor, since the last call */
	bool called;
};

static int check_indices(struct walk *w, struct zdpu_fb_vector indices, int64_t least)
{
	struct zdpu_tflite *t = w->t;

	/* Lists may overlap in a file, which would make the work grow as its square. */
	w->operands += indices.count;
	if (w->operands > t->file.size)
		return zdpu_fail(t->b.err, -EINVAL, "the model has more operands than bytes");
	for (size_t i = 0; i < indices.count; i++) {
		int64_t index = zdpu_fb_integer_at(indices, i);

		if (index < least || index >= (int64_t)t->tensors.count)
			return zdpu_fail(t->b.err, -EINVAL,
					 "there is no tensor %" PRId64 "; the model has %zu", index,
					 t->tensors.count);
	}
	return 0;
}

static int read_operation(struct walk *w, size_t index)
{
	struct zdpu_tflite *t = w->t;
	struct operation *op = &w->operations[index];
	struct zdpu_fb_table code;
	int builtin;

	op->table = zdpu_fb_table_at(t->operators, index);
	op->inputs = zdpu_fb_vector(op->table, OPERATOR_INPUTS, sizeof(int32_t));
	op->outputs = zdpu_fb_vector(op->table, OPERATOR_OUTPUTS, sizeof(int32_t));
	if (check_indices(w, op->inputs, LEFT_OUT) || check_indices(w, op->outputs, 0))
		return zdpu_wrap(t->b.err, "operator %zu", index);

	/* The first field ran out at 127, and files have either or both. */
	code = zdpu_fb_table_at(t->codes, zdpu_fb_int(op->table, OPERATOR_CODE));
	builtin = (int)zdpu_max(zdpu_fb_byte(code, CODE_OLD_BUILTIN),
				zdpu_fb_int(code, CODE_BUILTIN));
	if (builtin == BUILTIN_CUSTOM) {
		op->type = zdpu_fb_string(code, CODE_CUSTOM);
		op->rule = zdpu_tflite_custom(op->type);
		return 0;
	}
	op->rule = zdpu_tflite_builtin(builtin);
	op->type = op->rule ? op->rule->name :
			      zdpu_arena_printf(&t->arena, t->b.err, "BUILTIN_%d", builtin);
	if (op->rule && !op->rule->translate)
		op->rule = NULL;
	return op->type ? 0 : -ENOMEM;
}

static int find_tensor(struct zdpu_tflite *t, const struct zdpu_tflite_ports *outputs,
		       const char *name, size_t *index)
{
	for (size_t i = 0; i < outputs->count; i++) {
		*index = outputs->items[i].tensor;
		if (!strcmp(outputs->items[i].name, name))
			return 0;
	}
	for (*index = 0; *index < t->tensors.count; ++*index) {
		const char *own = zdpu_tflite_name(t, *index);

		if (!own)
			return -ENOMEM;
		if (!strcmp(own, name))
			return 0;
	}
	return zdpu_fail(t->b.err, -ENOENT, "the model has no tensor named '%s'", name);
}

static int find_ends(struct walk *w)
{
	struct zdpu_tflite *t = w->t;
	struct zdpu_tflite_ports own;

	if (zdpu_tflite_list_ports(t, true, &own))
		return t->b.err->code;
	if (!t->options->output_count) {
		w->ends = own;
		return own.count ? 0 : zdpu_fail(t->b.err, -EINVAL, "the model has no outputs");
	}
	w->ends.count = t->options->output_count;
	w->ends.items = zdpu_arena_alloc(&t->arena, w->ends.count, sizeof(*own.items), t->b.err);
	if (!w->ends.items)
		return -ENOMEM;
	for (size_t i = 0; i < w->ends.count; i++) {
		w->ends.items[i].name = t->options->outputs[i];
		if (find_tensor(t, &own, t->options->outputs[i], &w->ends.items[i].tensor))
			return t->b.err->code;
	}
	return 0;
}

static int mark_needed(struct walk *w)
{
	struct zdpu_tflite *t = w->t;
	bool *read = zdpu_arena_alloc(&t->arena, t->tensors.count, sizeof(*read), t->b.err);

	if (!read)
		return -ENOMEM;
	for (size_t i = 0; i < w->ends.count; i++)
		read[w->ends.items[i].tensor] = true;
	for (struct operation *op = w->operations + t->operators.count; op != w->operations;) {
		op--;
		for (size_t i = 0; i < op->outputs.count; i++)
			op->needed |= read[zdpu_fb_integer_at(op->outputs, i)];
		for (size_t i = 0; op->needed && i < op->inputs.count; i++)
			if (zdpu_fb_integer_at(op->inputs, i) != LEFT_OUT)
				read[zdpu_fb_integer_at(op->inputs, i)] = true;
	}
	return 0;
}

/* An operator has no name, so it takes that of its first result. */
static const char *operation_name(struct zdpu_tflite *t, const struct operation *op)
{
	return op->outputs.count ? zdpu_tflite_name(t, zdpu_fb_integer_at(op->outputs, 0)) :
				   op->type;
}

static bool is_unknown(const struct zdpu_tflite *t, const struct operation *op)
{
	return op->needed && !op->rule && !zdpu_import_is_custom(t->options, op->type);
}

/* @origins is by tensor. */
static int trace_origin(struct zdpu_tflite *t, const struct operation *op,
			enum zdpu_origin *origins)
{
	enum zdpu_origin origin = is_unknown(t, op) ? ZDPU_ORIGIN_AVOIDED : ZDPU_ORIGIN_CONSTANT;

	for (size_t i = 0; i < op->inputs.count; i++)
		if (zdpu_fb_integer_at(op->inputs, i) != LEFT_OUT)
			origin = zdpu_origin_join(origin,
						  origins[zdpu_fb_integer_at(op->inputs, i)]);
	for (size_t i = 0; origin == ZDPU_ORIGIN_AVOIDED && i < op->inputs.count; i++) {
		int64_t index = zdpu_fb_integer_at(op->inputs, i);
		const char *name;

		if (index == LEFT_OUT)
			continue;
		name = zdpu_tflite_name(t, index);
		if (!name || zdpu_cut_keep(t->options->cut, &origins[index], name, t->b.err))
			return -ENOMEM;
	}
	for (size_t i = 0; i < op->outputs.count; i++)
		origins[zdpu_fb_integer_at(op->outputs, i)] = origin;
	return 0;
}

/* Finds where to end the model so that no unknown operator is needed. */
static int find_cut(struct walk *w)
{
	struct zdpu_tflite *t = w->t;
	enum zdpu_origin *origins =
		zdpu_arena_alloc(&t->arena, t->tensors.count, sizeof(*origins), t->b.err);

	if (!origins)
		return -ENOMEM;
	for (size_t i = 0; i < t->inputs.count; i++)
		origins[zdpu_fb_integer_at(t->inputs, i)] = ZDPU_ORIGIN_INPUT;
	for (struct operation *op = w->operations; op < w->operations + t->operators.count; op++)
		if (op->needed && trace_origin(t, op, origins))
			return -ENOMEM;
	for (size_t i = 0; i < w->ends.count; i++)
		if (zdpu_cut_keep(t->options->cut, &origins[w->ends.items[i].tensor],
				  w->ends.items[i].name, t->b.err))
			return -ENOMEM;
	return 0;
}

/* Such a file holds the whole network as one operator, in the other accelerator's own code. */
static int refuse_compiled(const struct operation *op, struct zdpu_error *err)
{
	static const struct {
		const char *type, *device, *compiler, *suffix;
	} others[] = {
		{ "edgetpu-custom-op", "Google's Edge TPU", "edgetpu_compiler", "_edgetpu" },
		{ "ethos-u", "Arm's Ethos-U", "Vela", "_vela" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		if (!strcmp(op->type, others[i].type))
			return zdpu_fail(
				err, -ENOTSUP,
				"it has been compiled for %s, and no longer holds its layers; give the uncompiled .tflite that %s was run on, whose name usually lacks the '%s'",
				others[i].device, others[i].compiler, others[i].suffix);
	return 0;
}

/* A subgraph that is called has no @cut: the model cannot end inside it. */
static int refuse_unknown(struct walk *w, const struct zdpu_cut *cut)
{
	struct zdpu_tflite *t = w->t;
	struct zdpu_unknown_ops unknown = { .cut = cut };

	for (struct operation *op = w->operations; op < w->operations + t->operators.count; op++) {
		const char *name;

		if (!is_unknown(t, op))
			continue;
		if (refuse_compiled(op, t->b.err))
			return t->b.err->code;
		name = operation_name(t, op);
		if (!name)
			return -ENOMEM;
		zdpu_unknown_ops_add(&unknown, op->type, name);
	}
	if (unknown.count && unknown.cut && find_cut(w))
		return -ENOMEM;
	return zdpu_unknown_ops_report(&unknown, t->b.err);
}

static int translate_custom(struct zdpu_tflite *t, const struct operation *op,
			    struct zdpu_tflite_op *call)
{
	struct zdpu_type *types =
		zdpu_arena_alloc(&t->arena, call->output_count, sizeof(*types), t->b.err);
	struct zdpu_fb_vector options = zdpu_fb_vector(op->table, OPERATOR_CUSTOM_OPTIONS, 1);
	struct zdpu_custom_draft draft;
	struct zdpu_node *node;

	if (!types || zdpu_custom_begin(&draft, &t->b, op->type, call->input_count, call->in))
		return -ENOMEM;
	if (options.count &&
	    zdpu_custom_set(&draft, "custom_options",
			    zdpu_emit_constant(&t->b, ZDPU_UINT8, ZDPU_SHAPE(options.count),
					       t->file.data + options.at)))
		return t->b.err->code;
	for (int i = 0; i < call->output_count; i++) {
		size_t index = zdpu_fb_integer_at(op->outputs, i);

		if (zdpu_tflite_type(t, index, &types[i]))
			return t->b.err->code;
		if (zdpu_tflite_is_real(t, index, types[i].dtype))
			types[i].dtype = ZDPU_FLOAT32;
		/* Converters leave out a shape that they do not know. */
		if (!types[i].shape.rank && t->options->custom_infer)
			types[i].shape.rank = -1;
	}
	node = zdpu_import_custom(&draft, t->options, call->output_count, types);
	if (!node)
		return t->b.err->code;
	memcpy(call->out, node->outputs, call->output_count * sizeof(*call->out));
	return 0;
}

static int translate_known(struct zdpu_tflite *t, const struct operation *op,
			   struct zdpu_tflite_op *call)
{
	const struct zdpu_tflite_rule *rule = op->rule;
	struct zdpu_fb_vector custom = zdpu_fb_vector(op->table, OPERATOR_CUSTOM_OPTIONS, 1);
	int required = rule->inputs == TFLITE_ANY_COUNT ? (int)zdpu_max(call->input_count, 1) :
							  rule->inputs;

	for (int i = 0; i < required; i++)
		if (!call->in[i])
			return zdpu_fail(t->b.err, -EINVAL, "input %d is missing", i);
	if (zdpu_tflite_type(t, zdpu_fb_integer_at(op->outputs, 0), &call->declared))
		return t->b.err->code;
	call->op = rule->op;
	call->options = zdpu_fb_table(op->table, OPERATOR_OPTIONS);
	call->custom_options = (struct zdpu_flatbuffer){ t->file.data + custom.at, custom.count };
	call->out[0] = rule->translate(call);
	if (rule->activation)
		call->out[0] = zdpu_tflite_activate(
			call, call->out[0], zdpu_fb_byte(call->options, rule->activation - 1));
	return call->out[0] ? 0 : t->b.err->code;
}

static int translate(struct zdpu_tflite *t, const struct operation *op)
{
	struct zdpu_tflite_op call = { &t->b, .input_count = (int)op->inputs.count,
				       .output_count = (int)op->outputs.count, .model = t };
	size_t first = zdpu_fb_integer_at(op->outputs, 0);

	call.in = zdpu_arena_alloc(&t->arena, op->inputs.count + OPERAND_SLOTS, sizeof(*call.in),
				   t->b.err);
	call.out = zdpu_arena_alloc(&t->arena, op->outputs.count + OPERAND_SLOTS, sizeof(*call.out),
				    t->b.err);
	if (!call.in || !call.out)
		return -ENOMEM;
	for (int i = 0; i < call.input_count; i++) {
		int64_t index = zdpu_fb_integer_at(op->inputs, i);

		/* A recurrent layer without a first state starts from zeroes. */
		if (index == LEFT_OUT || (op->rule && op->rule->kernel == TFLITE_RECURRENT &&
					  zdpu_tflite_is_variable(t, index)))
			continue;
		call.in[i] = zdpu_tflite_operand(t, op->rule, op->inputs, i, first);
		if (!call.in[i])
			return t->b.err->code;
	}
	if (op->rule ? translate_known(t, op, &call) : translate_custom(t, op, &call))
		return t->b.err->code;
	for (int i = 0; i < call.output_count; i++) {
		size_t index = zdpu_fb_integer_at(op->outputs, i);

		if (!call.out[i])
			return zdpu_fail(t->b.err, -EINVAL, "it has %d results, not %d", i,
					 call.output_count);
		if (op->rule && op->rule->kernel == TFLITE_COPIES)
			call.out[i] = zdpu_tflite_reinterpret(t, call.out[i], first, index);
		if (!call.out[i] || !zdpu_tflite_write(t, index, call.out[i]))
			return t->b.err->code;
	}
	return 0;
}

static int translate_all(struct walk *w)
{
	struct zdpu_tflite *t = w->t;

	for (struct operation *op = w->operations; op < w->operations + t->operators.count; op++) {
		const char *name = operation_name(t, op);

		if (!name)
			return -ENOMEM;
		if (!op->needed && t->options->output_count)
			continue;
		if (zdpu_builder_begin_source(&t->b, name, op->type) < 0 ||
		    (op->needed && translate(t, op)))
			return zdpu_wrap(t->b.err, "node '%s' (%s)", name, op->type);
	}
	return 0;
}

static int open_subgraph(struct walk *w, size_t index)
{
	struct zdpu_tflite *t = w->t;
	struct zdpu_fb_table model = zdpu_fb_root(&t->file);
	struct zdpu_fb_table main =
		zdpu_fb_table_at(zdpu_fb_vector(model, MODEL_SUBGRAPHS, sizeof(int32_t)), index);

	t->codes = zdpu_fb_vector(model, MODEL_CODES, sizeof(int32_t));
	t->buffers = zdpu_fb_vector(model, MODEL_BUFFERS, sizeof(int32_t));
	t->tensors = zdpu_fb_vector(main, SUBGRAPH_TENSORS, sizeof(int32_t));
	t->inputs = zdpu_fb_vector(main, SUBGRAPH_INPUTS, sizeof(int32_t));
	t->outputs = zdpu_fb_vector(main, SUBGRAPH_OUTPUTS, sizeof(int32_t));
	t->operators = zdpu_fb_vector(main, SUBGRAPH_OPERATORS, sizeof(int32_t));
	if (zdpu_fb_int(model, MODEL_VERSION) != SCHEMA_VERSION)
		return zdpu_fail(t->b.err, -ENOTSUP,
				 "the TFLite schema has version %d; only %d is known",
				 zdpu_fb_int(model, MODEL_VERSION), SCHEMA_VERSION);
	if (t->operators.count > ZDPU_MAX_NODES)
		return zdpu_fail(t->b.err, -E2BIG, "%zu operators, limit %d", t->operators.count,
				 ZDPU_MAX_NODES);
	if (check_indices(w, t->inputs, 0) || check_indices(w, t->outputs, 0))
		return -EINVAL;

	t->values = zdpu_arena_alloc(&t->arena, t->tensors.count, sizeof(*t->values), t->b.err);
	t->stored = zdpu_arena_alloc(&t->arena, t->tensors.count, sizeof(*t->stored), t->b.err);
	w->operations =
		zdpu_arena_alloc(&t->arena, t->operators.count, sizeof(*w->operations), t->b.err);
	if (!t->values || !t->stored || !w->operations)
		return -ENOMEM;
	for (size_t i = 0; i < t->operators.count; i++)
		if (read_operation(w, i))
			return t->b.err->code;
	return 0;
}

#define SWAP(a, b)                         \
	do {                               \
		__auto_type swapped = (a); \
		(a) = (b);                 \
		(b) = swapped;             \
	} while (0)

/* Enters the function, or leaves it again. */
static void switch_subgraph(struct zdpu_tflite_function *f)
{
	struct zdpu_tflite *t = f->walk.t;

	SWAP(t->tensors, f->tensors);
	SWAP(t->operators, f->operators);
	SWAP(t->inputs, f->inputs);
	SWAP(t->outputs, f->outputs);
	SWAP(t->values, f->values);
	SWAP(t->stored, f->stored);
}

/* A tiny file could otherwise loop for hours. */
static int pay_for_subgraph(struct zdpu_tflite *t, const struct walk *w)
{
	t->unrolled += 1 + t->operators.count + t->tensors.count + w->operands / OPERAND_SLOTS;
	if (t->nesting >= MAX_NESTING)
		return zdpu_fail(t->b.err, -E2BIG, "loops are nested more than %d deep",
				 MAX_NESTING);
	if (t->unrolled > MAX_UNROLLED)
		return zdpu_fail(
			t->b.err, -E2BIG,
			"the steps of the model's loops have more than %d operators and tensors",
			MAX_UNROLLED);
	return 0;
}

static int open_function(struct zdpu_tflite_function *f, int index, size_t inputs, size_t outputs)
{
	struct walk *w = &f->walk;
	struct zdpu_tflite *t = w->t;

	if (open_subgraph(w, (uint32_t)index) || pay_for_subgraph(t, w))
		return t->b.err->code;
	if (t->inputs.count != inputs || t->outputs.count != outputs)
		return zdpu_fail(
			t->b.err, -EINVAL,
			"subgraph %d has %zu inputs and %zu outputs, but needs %zu and %zu", index,
			t->inputs.count, t->outputs.count, inputs, outputs);
	f->changed = zdpu_arena_alloc(&t->arena, t->tensors.count, sizeof(bool), t->b.err);
	w->ends.items = zdpu_arena_alloc(&t->arena, outputs, sizeof(*w->ends.items), t->b.err);
	if (!f->changed || !w->ends.items)
		return -ENOMEM;
	for (; w->ends.count < outputs; w->ends.count++)
		w->ends.items[w->ends.count].tensor = zdpu_fb_integer_at(t->outputs, w->ends.count);
	return mark_needed(w) ?: refuse_unknown(w, NULL);
}

struct zdpu_tflite_function *zdpu_tflite_open(struct zdpu_tflite *t, int index, size_t inputs,
					      size_t outputs)
{
	struct zdpu_tflite_function *f = zdpu_arena_alloc(&t->arena, 1, sizeof(*f), t->b.err);
	int ret;

	if (!f)
		return NULL;
	f->walk.t = t;
	switch_subgraph(f);
	ret = open_function(f, index, inputs, outputs);
	switch_subgraph(f);
	return ret ? NULL : f;
}

bool zdpu_tflite_passes_on(const struct zdpu_tflite_function *f, size_t i)
{
	return zdpu_fb_integer_at(f->inputs, i) == zdpu_fb_integer_at(f->outputs, i);
}

/* Forgets the results of @op if it has to be translated again, and says so. */
static bool is_stale(struct zdpu_tflite_function *f, const struct operation *op)
{
	bool stale = !f->called;

	for (size_t i = 0; i < op->inputs.count; i++)
		stale |= zdpu_fb_integer_at(op->inputs, i) != LEFT_OUT &&
			 f->changed[zdpu_fb_integer_at(op->inputs, i)];
	for (size_t i = 0; stale && i < op->outputs.count; i++) {
		f->changed[zdpu_fb_integer_at(op->outputs, i)] = true;
		f->walk.t->values[zdpu_fb_integer_at(op->outputs, i)] = NULL;
	}
	return stale;
}

static int run_function(struct zdpu_tflite_function *f, struct zdpu_tensor *const *arguments,
			struct zdpu_tensor **results)
{
	struct zdpu_tflite *t = f->walk.t;

	memset(f->changed, 0, t->tensors.count);
	for (size_t i = 0; i < t->inputs.count; i++) {
		size_t index = zdpu_fb_integer_at(t->inputs, i);

		f->changed[index] |= t->values[index] != arguments[i];
		t->values[index] = arguments[i];
	}
	for (size_t i = 0; i < t->operators.count; i++) {
		const struct operation *op = &f->walk.operations[i];

		if (op->needed && is_stale(f, op) && translate(t, op))
			return zdpu_wrap(t->b.err, "its %s", op->type);
	}
	f->called = true;
	for (size_t i = 0; i < t->outputs.count; i++) {
		results[i] = zdpu_tflite_read(t, zdpu_fb_integer_at(t->outputs, i));
		if (!results[i])
			return t->b.err->code;
	}
	return 0;
}

int zdpu_tflite_call(struct zdpu_tflite_function *f, struct zdpu_tensor *const *arguments,
		     struct zdpu_tensor **results)
{
	struct zdpu_tflite *t = f->walk.t;
	int ret;

	switch_subgraph(f);
	ret = pay_for_subgraph(t, &f->walk);
	t->nesting++;
	if (!ret)
		ret = run_function(f, arguments, results);
	t->nesting--;
	switch_subgraph(f);
	return ret;
}

static int import(struct zdpu_tflite *t)
{
	const struct zdpu_builder plain = t->b;
	struct zdpu_tflite_ports inputs;
	struct walk w = { t };

	if (zdpu_tflite_choose_signature(t) || open_subgraph(&w, t->subgraph) || find_ends(&w) ||
	    mark_needed(&w) || refuse_unknown(&w, t->options->cut) ||
	    zdpu_tflite_list_ports(t, false, &inputs))
		return t->b.err->code;
	for (size_t i = 0; i < inputs.count; i++)
		if (zdpu_tflite_add_input(t, &inputs.items[i]))
			return t->b.err->code;
	if (zdpu_import_check_shapes(t->options, t->b.graph, t->b.err) || translate_all(&w))
		return t->b.err->code;
	t->b = plain;
	for (size_t i = 0; i < w.ends.count; i++)
		if (zdpu_tflite_add_output(t, &w.ends.items[i]))
			return t->b.err->code;
	zdpu_graph_prune(t->b.graph);
	return zdpu_graph_verify(t->b.graph, t->b.err) ?: zdpu_tflite_read_metadata(t);
}

struct zdpu_graph *zdpu_tflite_import(struct zdpu_blob *file,
				      const struct zdpu_import_options *options,
				      struct zdpu_error *err)
{
	struct zdpu_graph *graph = zdpu_graph_new(err);
	struct zdpu_tflite t = { file, { file->data, file->size }, options };
	int ret;

	if (!graph)
		return NULL;
	t.b = zdpu_builder_append(graph, err);
	ret = import(&t);
	zdpu_arena_fini(&t.arena);
	/* Whatever else went wrong may only have followed from this. */
	if (t.file.damaged)
		ret = zdpu_fail(
			err, -EINVAL,
			"the TFLite model is cut off or damaged: it refers to more than its %zu bytes hold",
			file->size);
	if (!ret)
		return graph;
	zdpu_graph_del(graph);
	return NULL;
}
