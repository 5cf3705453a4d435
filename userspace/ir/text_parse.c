// SPDX-License-Identifier: MIT
/* From the text form to a verified graph. The text may come from any file, so none is trusted. */
#include "ir/text.h"

#include <inttypes.h>
#include <limits.h>
#include <locale.h>
#include <search.h>
#include <string.h>

#include "ir/infer.h"
#include "ir/text_attrs.h"
#include "ir/text_scan.h"

/* A tensor being defined. What its definition leaves out is inferred. */
struct symbol {
	struct zdpu_word label;
	const char *name;
	bool has_dtype, has_position, has_shape;
	struct zdpu_type type;
	int position;
	struct zdpu_tensor *tensor;
};

/* What a node's line says besides its operator and operands. */
struct annotations {
	struct zdpu_attrs attrs;
	const char *name;
	struct zdpu_node_placement placement;
	int *sources;
	int64_t source_count, part, layer;
};

struct parser {
	struct zdpu_scanner s;
	struct zdpu_error *err;
	struct zdpu_graph *graph;
	zdpu_text_load_fn *load;
	void *context;

	struct zdpu_arena scratch;
	void *symbols; /* a tsearch() tree */
	ZDPU_VEC(struct symbol *) results;
	ZDPU_VEC(struct zdpu_tensor *) inputs, outputs;
};

static int compare_symbols(const void *a, const void *b)
{
	const struct zdpu_word *x = &((const struct symbol *)a)->label;
	const struct zdpu_word *y = &((const struct symbol *)b)->label;

	if (x->length != y->length)
		return x->length - y->length;
	return memcmp(x->start, y->start, x->length);
}

static void keep_symbol(void *symbol)
{
}

static int parse_label(struct parser *p, struct zdpu_word *label)
{
	if (zdpu_scan_expect(&p->s, '%'))
		return p->err->code;
	*label = zdpu_scan_word(&p->s);
	return label->length ? 0 : zdpu_fail(p->err, -EINVAL, "expected a label after '%%'");
}

static struct zdpu_tensor *parse_use(struct parser *p)
{
	struct symbol key, *const *found;

	if (parse_label(p, &key.label))
		return NULL;
	found = tfind(&key, &p->symbols, compare_symbols);
	if (found && (*found)->tensor)
		return (*found)->tensor;
	zdpu_error_set(p->err, -EINVAL, "%%%.*s is not defined yet", key.label.length,
		       key.label.start);
	return NULL;
}

static int parse_type(struct parser *p, struct symbol *symbol)
{
	int64_t position = 0;

	symbol->has_dtype = true;
	if (zdpu_scan_dtype(&p->s, &symbol->type.dtype))
		return p->err->code;
	symbol->has_position = symbol->type.dtype == ZDPU_FIX8 && zdpu_scan_accept(&p->s, '@');
	if (symbol->has_position &&
	    zdpu_scan_integer(&p->s, -ZDPU_MAX_POSITION, ZDPU_MAX_POSITION, &position))
		return p->err->code;
	symbol->position = (int)position;
	symbol->has_shape = zdpu_scan_peek(&p->s) == '[';
	return symbol->has_shape ? zdpu_scan_shape(&p->s, &symbol->type.shape) : 0;
}

/* A label is also the tensor's name, unless it starts with a digit or a string follows it. */
static const char *parse_name(struct parser *p, struct zdpu_word label)
{
	if (zdpu_scan_peek(&p->s) == '"')
		return zdpu_scan_string(&p->s, &p->scratch);
	if (*label.start >= '0' && *label.start <= '9')
		return "";
	return zdpu_arena_printf(&p->scratch, p->err, "%.*s", label.length, label.start);
}

static struct symbol *parse_definition(struct parser *p)
{
	struct symbol *symbol = zdpu_arena_alloc(&p->scratch, 1, sizeof(*symbol), p->err);
	struct symbol *const *found;

	if (!symbol || parse_label(p, &symbol->label))
		return NULL;
	found = tsearch(symbol, &p->symbols, compare_symbols);
	if (!found) {
		zdpu_no_memory(p->err);
		return NULL;
	}
	if (*found != symbol) {
		zdpu_error_set(p->err, -EINVAL, "%%%.*s is defined twice", symbol->label.length,
			       symbol->label.start);
		return NULL;
	}
	symbol->name = parse_name(p, symbol->label);
	if (!symbol->name || (zdpu_scan_accept(&p->s, ':') && parse_type(p, symbol)))
		return NULL;
	return symbol;
}

static int need_type(struct parser *p, const struct symbol *symbol)
{
	if (!symbol)
		return p->err->code;
	if (!symbol->has_shape)
		return zdpu_fail(p->err, -EINVAL, "%%%.*s needs a type and a shape",
				 symbol->label.length, symbol->label.start);
	return zdpu_shape_check(&symbol->type.shape, symbol->type.dtype, p->err);
}

static int define(struct parser *p, struct symbol *symbol, struct zdpu_tensor *tensor)
{
	if (!tensor)
		return p->err->code;
	symbol->tensor = tensor;
	tensor->position = symbol->position;
	return 0;
}

static const char *parse_port_name(struct parser *p, const struct zdpu_tensor *tensor)
{
	if (zdpu_scan_peek(&p->s) == '\n')
		return tensor->name;
	if (zdpu_word_is(zdpu_scan_word(&p->s), "as"))
		return zdpu_scan_string(&p->s, &p->graph->arena);
	zdpu_error_set(p->err, -EINVAL, "expected 'as' or the end of the line");
	return NULL;
}

static int parse_input(struct parser *p)
{
	struct symbol *symbol = parse_definition(p);
	const char *name;

	if (need_type(p, symbol) ||
	    define(p, symbol,
		   zdpu_graph_add_input(p->graph, symbol->name, symbol->type.dtype,
					&symbol->type.shape, p->err)))
		return p->err->code;
	name = parse_port_name(p, symbol->tensor);
	if (!name)
		return p->err->code;
	p->graph->inputs.items[p->graph->inputs.count - 1].name = name;
	return 0;
}

static int parse_output(struct parser *p)
{
	struct zdpu_tensor *tensor = parse_use(p);
	const char *name = tensor ? parse_port_name(p, tensor) : NULL;

	return name ? zdpu_graph_add_output(p->graph, name, tensor, p->err) : p->err->code;
}

static int parse_remark(struct parser *p, enum zdpu_severity severity)
{
	struct zdpu_note note = { severity, "", zdpu_scan_string(&p->s, &p->graph->arena) };

	if (note.text && zdpu_scan_peek(&p->s) == '"')
		note.code = zdpu_scan_string(&p->s, &p->graph->arena);
	return note.text && note.code ? zdpu_vec_push(&p->graph->notes, note, p->err) :
					p->err->code;
}

static int parse_note(struct parser *p)
{
	return parse_remark(p, ZDPU_SEVERITY_NOTE);
}

static int parse_warning(struct parser *p)
{
	return parse_remark(p, ZDPU_SEVERITY_WARNING);
}

static int parse_source(struct parser *p)
{
	const char *name = zdpu_scan_string(&p->s, &p->scratch);
	const char *op = name ? zdpu_scan_string(&p->s, &p->scratch) : NULL;

	return op && zdpu_graph_add_source(p->graph, name, op, p->err) >= 0 ? 0 : p->err->code;
}

/* SplitMix64. */
static uint64_t next_random(uint64_t *state)
{
	uint64_t z = *state += 0x9e3779b97f4a7c15;

	z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
	z = (z ^ z >> 27) * 0x94d049bb133111eb;
	return z ^ z >> 31;
}

/* "seed" or "seed, low, high". Without bounds, fix8 has its whole range, floats -1 to 1. */
static int parse_random(struct parser *p, enum zdpu_dtype dtype, void *data, int64_t count)
{
	double range[2] = { dtype == ZDPU_FLOAT32 ? -1 : 0, 1 };
	uint64_t state;

	if (dtype == ZDPU_FIX8 || dtype == ZDPU_INT8) {
		range[0] = INT8_MIN;
		range[1] = INT8_MAX;
	}
	if (zdpu_scan_number(&p->s, ZDPU_UINT64, &state, 0))
		return p->err->code;
	for (int i = 0; i < 2 && zdpu_scan_accept(&p->s, ','); i++)
		if (zdpu_scan_number(&p->s, ZDPU_FLOAT64, range, i))
			return p->err->code;
	if (!(range[0] >= INT32_MIN && range[0] <= range[1] && range[1] <= INT32_MAX))
		return zdpu_fail(p->err, -EINVAL, "random() needs ascending bounds within int32");

	for (int64_t i = 0; i < count; i++) {
		double unit = (double)(next_random(&state) >> 11) * 0x1p-53;
		double span = range[1] - range[0];

		if (dtype == ZDPU_FLOAT32)
			((float *)data)[i] = (float)(range[0] + unit * span);
		else
			zdpu_text_set_item(dtype, data, i,
					   (int64_t)range[0] + (int64_t)(unit * (span + 1)));
	}
	return 0;
}

static int parse_fill(struct parser *p, enum zdpu_dtype dtype, char *data, int64_t count)
{
	size_t size = zdpu_dtype_size(dtype);
	uint64_t value;

	if (zdpu_scan_number(&p->s, dtype, &value, 0))
		return p->err->code;
	for (int64_t i = 0; i < count; i++)
		memcpy(data + i * size, &value, size);
	return 0;
}

static int parse_reference(struct parser *p, size_t size, struct zdpu_blob **blob)
{
	uint64_t reference;

	if (zdpu_scan_number(&p->s, ZDPU_UINT64, &reference, 0))
		return p->err->code;
	*blob = p->load(p->context, reference, size, p->err);
	if (!*blob)
		return p->err->code;
	if ((*blob)->size != size)
		return zdpu_fail(p->err, -EINVAL, "constant %" PRIu64 " has %zu bytes, not %zu",
				 reference, (*blob)->size, size);
	return 0;
}

/* Sets @blob even if it then fails. */
static int parse_data(struct parser *p, const struct zdpu_type *type, struct zdpu_blob **blob)
{
	int64_t count = zdpu_shape_elements(&type->shape);
	size_t size = count * zdpu_dtype_size(type->dtype);
	struct zdpu_word form = zdpu_scan_word(&p->s);
	int ret;

	if (!form.length) {
		if (zdpu_scan_list_length(&p->s) != count)
			return zdpu_fail(p->err, -EINVAL, "expected a list of %" PRId64 " numbers",
					 count);
		*blob = zdpu_blob_new(size, p->err);
		if (!*blob || zdpu_scan_list(&p->s, type->dtype, (*blob)->data, count) < 0)
			return p->err->code;
		return 0;
	}
	if (p->load ? !zdpu_word_is(form, "ref") :
		      !zdpu_word_is(form, "random") && !zdpu_word_is(form, "fill"))
		return zdpu_fail(p->err, -EINVAL, "a constant cannot be '%.*s' here", form.length,
				 form.start);
	if (zdpu_scan_expect(&p->s, '('))
		return p->err->code;
	if (p->load) {
		ret = parse_reference(p, size, blob);
	} else {
		*blob = zdpu_blob_new(size, p->err);
		if (!*blob)
			return p->err->code;
		if (zdpu_word_is(form, "fill"))
			ret = parse_fill(p, type->dtype, (*blob)->data, count);
		else
			ret = parse_random(p, type->dtype, (*blob)->data, count);
	}
	return ret ? ret : zdpu_scan_expect(&p->s, ')');
}

static int parse_constant(struct parser *p)
{
	struct symbol *symbol = parse_definition(p);
	struct zdpu_blob *blob = NULL;
	int ret;

	if (need_type(p, symbol) || zdpu_scan_expect(&p->s, '='))
		return p->err->code;
	ret = parse_data(p, &symbol->type, &blob);
	if (!ret)
		ret = define(p, symbol,
			     zdpu_constant_new(p->graph, symbol->name, symbol->type.dtype,
					       &symbol->type.shape, blob, p->err));
	zdpu_blob_put(blob);
	return ret;
}

/* Returns the index of the next word in @names, or a negative errno. */
static int parse_choice(struct parser *p, const char *const *names)
{
	struct zdpu_word word = zdpu_scan_word(&p->s);

	for (int i = 0; names[i]; i++)
		if (zdpu_word_is(word, names[i]))
			return i;
	return zdpu_fail(p->err, -EINVAL, "unknown value '%.*s'", word.length, word.start);
}

static int parse_axes(struct parser *p, unsigned int *mask)
{
	uint8_t axes[32];
	int64_t count = zdpu_scan_list(&p->s, ZDPU_UINT8, axes, ARRAY_SIZE(axes));

	for (int64_t i = 0; i < count; i++) {
		if (axes[i] >= ZDPU_MAX_RANK)
			return zdpu_fail(p->err, -EINVAL, "there is no axis %d", axes[i]);
		*mask |= 1u << axes[i];
	}
	return (int)zdpu_min(count, 0);
}

static int parse_text(struct parser *p, const char **string)
{
	*string = zdpu_scan_string(&p->s, &p->graph->arena);
	return *string ? 0 : p->err->code;
}

static int parse_attr(struct parser *p, const struct zdpu_attr_info *info, void *member)
{
	static const char *const truths[] = { "false", "true", NULL };
	int choice;

	switch (info->kind) {
	case ZDPU_ATTR_BOOL:
		choice = parse_choice(p, truths);
		*(bool *)member = choice > 0;
		return (int)zdpu_min(choice, 0);
	case ZDPU_ATTR_ENUM:
		choice = parse_choice(p, info->names);
		*(int *)member = choice;
		return (int)zdpu_min(choice, 0);
	case ZDPU_ATTR_DTYPE:
		return zdpu_scan_dtype(&p->s, member);
	case ZDPU_ATTR_AXES:
		return parse_axes(p, member);
	case ZDPU_ATTR_SHAPE:
		return zdpu_scan_shape(&p->s, member);
	case ZDPU_ATTR_STRING:
		return parse_text(p, member);
	default:
		if (!info->length)
			return zdpu_scan_number(&p->s, zdpu_attr_dtype(info), member, 0);
		return (int)zdpu_min(
			zdpu_scan_list(&p->s, zdpu_attr_dtype(info), member, info->length), 0);
	}
}

static int parse_sources(struct parser *p, struct annotations *notes)
{
	int64_t length = zdpu_min(zdpu_scan_list_length(&p->s), ZDPU_MAX_NODES);

	notes->sources = zdpu_arena_alloc(&p->graph->arena, length, sizeof(int), p->err);
	if (!notes->sources)
		return p->err->code;
	notes->source_count = zdpu_scan_list(&p->s, ZDPU_INT32, notes->sources, length);
	for (int64_t i = 0; i < notes->source_count; i++)
		if (notes->sources[i] < 0 || (size_t)notes->sources[i] >= p->graph->sources.count)
			return zdpu_fail(p->err, -EINVAL, "there is no source %d",
					 notes->sources[i]);
	return (int)zdpu_min(notes->source_count, 0);
}

static int parse_annotation(struct parser *p, struct annotations *notes)
{
	struct zdpu_word key = zdpu_scan_word(&p->s);

	if (zdpu_scan_expect(&p->s, '='))
		return p->err->code;
	if (zdpu_word_is(key, "name"))
		return parse_text(p, &notes->name);
	if (zdpu_word_is(key, "rule"))
		return parse_text(p, &notes->placement.rule);
	if (zdpu_word_is(key, "reason"))
		return parse_text(p, &notes->placement.reason);
	if (zdpu_word_is(key, "remedy"))
		return parse_text(p, &notes->placement.remedy);
	if (zdpu_word_is(key, "sources"))
		return parse_sources(p, notes);
	if (zdpu_word_is(key, "part"))
		return zdpu_scan_integer(&p->s, ZDPU_NO_PART, ZDPU_MAX_NODES, &notes->part);
	if (zdpu_word_is(key, "layer"))
		return zdpu_scan_integer(&p->s, -1, ZDPU_MAX_NODES, &notes->layer);
	for (const struct zdpu_attr_info *info = zdpu_attr_table; info->name; info++)
		if (zdpu_word_is(key, info->name))
			return parse_attr(p, info, (char *)&notes->attrs + info->offset);
	return zdpu_fail(p->err, -EINVAL, "unknown attribute '%.*s'", key.length, key.start);
}

static int parse_op(struct parser *p, enum zdpu_op *op)
{
	struct zdpu_word word = zdpu_scan_word(&p->s);

	for (*op = 0; *op < ZDPU_OP_COUNT; (*op)++)
		if (zdpu_word_is(word, zdpu_op_info(*op)->name))
			return 0;
	return zdpu_fail(p->err, -EINVAL, "unknown operator '%.*s'", word.length, word.start);
}

static int parse_results(struct parser *p)
{
	p->results.count = 0;
	do {
		struct symbol *symbol = parse_definition(p);

		if (!symbol || zdpu_vec_push(&p->results, symbol, p->err))
			return p->err->code;
	} while (zdpu_scan_accept(&p->s, ',') && p->results.count < INT_MAX);
	return zdpu_scan_expect(&p->s, '=');
}

static int parse_operands(struct parser *p)
{
	p->inputs.count = 0;
	if (zdpu_scan_expect(&p->s, '('))
		return p->err->code;
	while (!zdpu_scan_accept(&p->s, ')')) {
		struct zdpu_tensor *tensor;

		if (p->inputs.count == ZDPU_MAX_NODES)
			return zdpu_fail(p->err, -E2BIG, "more than %d operands", ZDPU_MAX_NODES);
		if (p->inputs.count && zdpu_scan_expect(&p->s, ','))
			return p->err->code;
		tensor = parse_use(p);
		if (!tensor || zdpu_vec_push(&p->inputs, tensor, p->err))
			return p->err->code;
	}
	return 0;
}

static int first_input_position(const struct parser *p)
{
	zdpu_vec_for_each(input, &p->inputs)
		if ((*input)->dtype == ZDPU_FIX8)
			return (*input)->position;
	return 0;
}

/* Fills in what the definitions leave out. Verification checks what they do say. */
static int infer_results(struct parser *p, enum zdpu_op op, struct zdpu_attrs *attrs)
{
	const struct zdpu_op_info *info = zdpu_op_info(op);
	struct zdpu_type types[ZDPU_MAX_INFERRED];

	if (!info->outputs)
		return 0;
	if (p->results.count != (size_t)info->outputs)
		return zdpu_fail(p->err, -EINVAL, "%s has %d results, not %zu", info->name,
				 info->outputs, p->results.count);
	zdpu_attrs_complete(attrs, op, (int)p->inputs.count, p->inputs.items);
	if (zdpu_infer(op, attrs, (int)p->inputs.count, p->inputs.items, types, p->err))
		return p->err->code;
	for (int i = 0; i < info->outputs; i++) {
		struct symbol *symbol = p->results.items[i];

		if (!symbol->has_dtype)
			symbol->type.dtype = types[i].dtype;
		if (!symbol->has_shape)
			symbol->type.shape = types[i].shape;
		if (!symbol->has_position && symbol->type.dtype == ZDPU_FIX8)
			symbol->position = first_input_position(p);
		symbol->has_shape = true;
	}
	return 0;
}

static int make_results(struct parser *p)
{
	p->outputs.count = 0;
	zdpu_vec_for_each(result, &p->results) {
		struct symbol *symbol = *result;

		if (need_type(p, symbol) ||
		    define(p, symbol,
			   zdpu_tensor_new(p->graph, symbol->name, symbol->type.dtype,
					   &symbol->type.shape, p->err)) ||
		    zdpu_vec_push(&p->outputs, symbol->tensor, p->err))
			return p->err->code;
	}
	return 0;
}

static int parse_node(struct parser *p)
{
	struct annotations notes = { .part = ZDPU_NO_PART, .layer = -1 };
	struct zdpu_node *node;
	enum zdpu_op op;

	if (parse_results(p) || parse_op(p, &op) || parse_operands(p))
		return p->err->code;
	while (zdpu_scan_peek(&p->s) != '\n')
		if (parse_annotation(p, &notes))
			return p->err->code;
	if (infer_results(p, op, &notes.attrs) || make_results(p))
		return p->err->code;

	node = zdpu_node_insert(p->graph, NULL, op, &notes.attrs, (int)p->inputs.count,
				p->inputs.items, (int)p->outputs.count, p->outputs.items, p->err);
	if (!node)
		return p->err->code;
	node->name = notes.name ? notes.name : node->outputs[0]->name;
	node->source_count = (int)notes.source_count;
	node->sources = notes.sources;
	node->part = (int)notes.part;
	node->layer = (int)notes.layer;
	node->placement = notes.placement;
	if (notes.placement.rule || notes.placement.reason)
		node->placement.device = ZDPU_PLACED_ON_CPU;
	return 0;
}

static int parse_statement(struct parser *p)
{
	static const struct {
		const char *keyword;
		int (*parse)(struct parser *p);
	} statements[] = {
		{ "const", parse_constant }, { "source", parse_source },
		{ "input", parse_input },    { "output", parse_output },
		{ "note", parse_note },	     { "warning", parse_warning },
	};
	struct zdpu_word word;

	if (zdpu_scan_peek(&p->s) == '\n')
		return 0;
	if (zdpu_scan_peek(&p->s) == '%')
		return parse_node(p);
	word = zdpu_scan_word(&p->s);
	for (size_t i = 0; i < ARRAY_SIZE(statements); i++)
		if (zdpu_word_is(word, statements[i].keyword))
			return statements[i].parse(p);
	return zdpu_fail(p->err, -EINVAL, "unknown statement '%.*s'", word.length, word.start);
}

static int parse_lines(struct parser *p)
{
	while (p->s.next < p->s.end)
		if (parse_statement(p) || zdpu_scan_expect(&p->s, '\n'))
			return zdpu_wrap(p->err, "line %zu", p->s.line);
	return zdpu_graph_verify(p->graph, p->err);
}

struct zdpu_graph *zdpu_graph_parse(const char *text, size_t size, zdpu_text_load_fn *load,
				    void *context, struct zdpu_error *err)
{
	struct parser p = {
		.s = { .next = text, .end = text + size, .line = 1, .err = err },
		.err = err,
		.load = load,
		.context = context,
	};
	locale_t plain = newlocale(LC_ALL_MASK, "C", NULL), previous;

	if (!plain) {
		zdpu_no_memory(err);
		return NULL;
	}
	previous = uselocale(plain);
	p.graph = zdpu_graph_new(err);
	if (p.graph && parse_lines(&p)) {
		zdpu_graph_del(p.graph);
		p.graph = NULL;
	}
	uselocale(previous);
	freelocale(plain);
	tdestroy(p.symbols, keep_symbol);
	zdpu_arena_fini(&p.scratch);
	zdpu_vec_fini(&p.results);
	zdpu_vec_fini(&p.inputs);
	zdpu_vec_fini(&p.outputs);
	return p.graph;
}

struct zdpu_graph *zdpu_graph_from_text(const char *text, struct zdpu_error *err)
{
	return zdpu_graph_parse(text, strlen(text), NULL, NULL, err);
}
