// SPDX-License-Identifier: MIT
/* What rules read a call's settings and arguments with, and build its nodes with. */
#include <stdio.h>
#include <strings.h>

#include "formats/keras/model.h"

#define MAX_KEY 48

void keras_set_error(const struct keras_call *c, int code, const char *format, ...)
{
	char message[sizeof(c->r->err->message)];
	va_list args;

	if (keras_failed(c))
		return;
	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	zdpu_error_set(c->r->err, code, "%s", message);
}

int keras_spend(struct keras_reader *r, size_t steps)
{
	if (!r->err->code && steps > KERAS_MAX_STEPS - r->steps)
		zdpu_error_set(r->err, -E2BIG,
			       "the model's calls, arguments and weights are over the limit of %d",
			       KERAS_MAX_STEPS);
	if (!r->err->code)
		r->steps += steps;
	return r->err->code;
}

void *keras_alloc(struct keras_reader *r, size_t count, size_t size)
{
	return keras_spend(r, count) ? NULL : zdpu_arena_alloc(&r->arena, count, size, r->err);
}

bool keras_is_class(struct json_object *value, const char *name)
{
	return !strcmp(zdpu_json_text(zdpu_json_member(value, "class_name"), ""), name);
}

struct json_object *keras_unwrap(struct json_object *value)
{
	struct json_object *config = zdpu_json_member(value, "config");

	if (keras_is_class(value, "__tuple__") || keras_is_class(value, "TensorShape") ||
	    keras_is_class(value, "__tensor__") || keras_is_class(value, "__numpy__"))
		return zdpu_json_member(value, "items")		 ?:
			       zdpu_json_member(config, "value") ?:
								   config;
	/* Releases up to 2.3 wrote NumPy's numbers so. */
	if (!strcmp(zdpu_json_text(zdpu_json_member(value, "type"), ""), "ndarray"))
		return zdpu_json_member(value, "value");
	return value;
}

struct json_object *keras_member(struct json_object *object, const char *key)
{
	return keras_unwrap(zdpu_json_member(object, key));
}

/* Keras 2 gives a call as its first argument, or as a list of tensors, each with the keywords. */
static struct json_object *first_entry(struct json_object *call)
{
	while (zdpu_json_count(call) && !zdpu_json_text(zdpu_json_item(call, 0), NULL))
		call = zdpu_json_item(call, 0);
	return call;
}

struct json_object *keras_keywords(const struct keras_call *c)
{
	struct json_object *call = c->node ? c->node->json : NULL;

	return zdpu_json_member(call, "kwargs") ?: zdpu_json_item(first_entry(call), 3);
}

/* An attribute of a graph's node is an object with one member, which is named for its type. */
static struct json_object *graph_attribute(const struct keras_call *c, const char *key)
{
	struct json_object *node = zdpu_json_member(c->config, "node_def");
	struct json_object *value = zdpu_json_member(zdpu_json_member(node, "attr"), key);

	return zdpu_json_member(value, "b") ?: zdpu_json_member(value, "f");
}

struct json_object *keras_setting(const struct keras_call *c, const char *names)
{
	struct json_object *value = NULL;
	char key[MAX_KEY];

	for (size_t length; !value && *names; names += length + (names[length] == ' ')) {
		length = strcspn(names, " ");
		snprintf(key, sizeof(key), "%.*s", (int)length, names);
		value = keras_member(keras_keywords(c), key) ?: graph_attribute(c, key);
		/* The dtype of a TensorFlow operator's layer is not the operator's. */
		if (!value && !zdpu_json_member(c->config, "function"))
			value = keras_member(c->config, key);
	}
	return value;
}

/* The constants of a graph's node are kept apart from its tensors, under their positions. */
static struct json_object *graph_operand(const struct keras_call *c, int position)
{
	struct json_object *constants = zdpu_json_member(c->config, "constants"), *value = NULL;
	size_t tensors = 0;
	char key[16];

	for (int i = 0; i <= position; i++) {
		snprintf(key, sizeof(key), "%d", i);
		value = zdpu_json_member(constants, key) ?:
							   zdpu_json_item(c->node->json, tensors++);
	}
	return value;
}

struct json_object *keras_argument(const struct keras_call *c, int position, const char *names)
{
	struct json_object *call = c->node->json, *list = keras_member(call, "args");

	if (c->layer->style == KERAS_GRAPH_OPERATOR)
		return graph_operand(c, position);
	if (!list && !position && c->layer->style == KERAS_OPERATOR)
		return call;
	return keras_unwrap(zdpu_json_item(list, position)) ?: keras_setting(c, names);
}

float keras_float(const struct keras_call *c, const char *names, float fallback)
{
	struct json_object *value = keras_setting(c, names);
	double number = zdpu_json_number(value, NAN);

	if (value && isnan(number))
		keras_set_error(c, -EINVAL, "its %.*s is not a number", (int)strcspn(names, " "),
				names);
	return isnan(number) ? fallback : (float)number;
}

bool keras_flag(const struct keras_call *c, const char *names, bool fallback)
{
	return keras_float(c, names, fallback) != 0;
}

int keras_choose(const struct keras_call *c, const char *names, const char *const *choices)
{
	struct json_object *value = keras_setting(c, names);
	const char *text = zdpu_json_text(value, value ? "?" : choices[0]);

	for (int i = 0; choices[i]; i++)
		if (!strcasecmp(text, choices[i]))
			return i;
	keras_set_error(c, -ENOTSUP, "%.*s='%.64s' is not supported", (int)strcspn(names, " "),
			names, text);
	return 0;
}

enum zdpu_dtype keras_dtype(const struct keras_call *c, struct json_object *value,
			    enum zdpu_dtype fallback)
{
	const char *name =
		zdpu_json_text(value, zdpu_json_text(keras_member(value, "config"), "?"));

	if (!value)
		return fallback;
	for (enum zdpu_dtype dtype = 0; dtype <= ZDPU_FLOAT64; dtype++)
		if (dtype != ZDPU_FIX8 && !strcmp(name, zdpu_dtype_name(dtype)))
			return dtype;
	keras_set_error(c, -EINVAL, "the type '%.64s' is not supported", name);
	return fallback;
}

static bool is_number(struct json_object *value)
{
	return !isnan(zdpu_json_number(value, NAN));
}

static struct zdpu_tensor *numbers(const struct keras_call *c, struct json_object *value,
				   enum zdpu_dtype dtype)
{
	struct zdpu_shape shape =
		is_number(value) ? KERAS_SCALAR : ZDPU_SHAPE(zdpu_json_count(value));
	struct zdpu_tensor *x = zdpu_emit_constant(c->b, dtype, shape, NULL);

	for (int64_t i = 0; x && i < zdpu_shape_elements(&shape); i++) {
		struct json_object *item = shape.rank ? zdpu_json_item(value, i) : value;
		double number = zdpu_json_number(item, 0);

		if (zdpu_is_integral(x) && number != trunc(number))
			return keras_unsupported(c, "it mixes integers with %g; cast them first",
						 number);
		zdpu_store_real(x, x->data->data, i, number);
	}
	return x;
}

static struct zdpu_tensor *stacked(const struct keras_call *c, struct json_object *list,
				   enum zdpu_dtype dtype)
{
	size_t count = zdpu_json_count(list), plain = 0;
	struct zdpu_tensor **parts = keras_alloc(c->r, count, sizeof(void *));

	while (plain < count && is_number(zdpu_json_item(list, plain)))
		plain++;
	if (!parts || plain == count)
		return parts ? numbers(c, list, dtype) : NULL;
	for (size_t i = 0; i < count; i++)
		parts[i] = keras_insert_axis(
			c, keras_cast(c, keras_operand(c, zdpu_json_item(list, i), dtype), dtype),
			0);
	return keras_emit(c, ZDPU_OP_CONCAT, NULL, (int)count, parts);
}

struct zdpu_tensor *keras_operand(const struct keras_call *c, struct json_object *value,
				  enum zdpu_dtype dtype)
{
	value = keras_unwrap(value);
	if (keras_spend(c->r, 1))
		return NULL;
	if (keras_is_reference(value)) {
		struct keras_values tensors = keras_tensors(c, value);

		return tensors.count ? tensors.items[0] : NULL;
	}
	if (!strcmp(zdpu_json_text(zdpu_json_item(value, 0), ""), "_CONSTANT_VALUE"))
		return keras_operand(c, zdpu_json_item(value, 2), dtype);
	if (json_object_is_type(value, json_type_array))
		return stacked(c, value, dtype);
	return is_number(value) ?
		       numbers(c, value, dtype) :
		       keras_invalid(c, "an argument or setting is missing, or no number");
}

struct keras_ints keras_ints(const struct keras_call *c, struct json_object *value)
{
	const struct zdpu_tensor *x = value ? keras_operand(c, value, ZDPU_INT64) : NULL;
	struct keras_ints ints = { 0 };

	if (x && !x->data)
		keras_set_error(c, -EINVAL,
				"a size or an axis depends on the data, but shapes are static");
	if (x && zdpu_tensor_elements(x) > (int64_t)ARRAY_SIZE(ints.items))
		keras_set_error(c, -E2BIG,
				"a list of sizes or axes has %" PRId64 " items, limit %zu",
				zdpu_tensor_elements(x), ARRAY_SIZE(ints.items));
	if (!x || !x->data || keras_failed(c))
		return ints;
	for (int64_t i = 0; i < zdpu_tensor_elements(x); i++)
		ints.items[ints.count++] = (int64_t)fmax(
			fmin(zdpu_load_real(x, x->data->data, i), INT32_MAX), -INT32_MAX);
	return ints;
}

int64_t keras_int(const struct keras_call *c, struct json_object *value, int64_t fallback)
{
	struct keras_ints ints = keras_ints(c, value);

	if (ints.count > 1)
		keras_set_error(c, -EINVAL, "it has %zu numbers where it needs one", ints.count);
	return ints.count == 1 ? ints.items[0] : fallback;
}

int keras_axis(const struct keras_call *c, int64_t axis, int rank)
{
	if (rank <= ZDPU_MAX_RANK && axis >= -rank && axis < rank)
		return (int)(axis < 0 ? axis + rank : axis);
	if (rank > ZDPU_MAX_RANK)
		keras_set_error(c, -E2BIG, "rank %d, limit %d", rank, ZDPU_MAX_RANK);
	keras_set_error(c, -EINVAL, "a tensor of rank %d has no axis %" PRId64, rank, axis);
	return 0;
}

unsigned int keras_axes(const struct keras_call *c, struct json_object *value, int rank,
			unsigned int fallback)
{
	struct keras_ints axes = keras_ints(c, value);
	unsigned int mask = 0;

	for (size_t i = 0; i < axes.count; i++)
		mask |= 1U << keras_axis(c, axes.items[i], rank);
	return value ? mask : fallback;
}

struct zdpu_tensor *keras_emit(const struct keras_call *c, enum zdpu_op op,
			       const struct zdpu_attrs *attrs, int count,
			       struct zdpu_tensor *const *inputs)
{
	return keras_failed(c) ? NULL : zdpu_fold(c->b, zdpu_emit(c->b, op, attrs, count, inputs));
}

struct zdpu_tensor *keras_emit_layer(const struct keras_call *c, enum zdpu_op op,
				     const struct zdpu_attrs *attrs, struct zdpu_tensor *x,
				     struct zdpu_tensor *weights, struct zdpu_tensor *bias)
{
	return keras_emit(c, op, attrs, bias ? 3 : 2, (struct zdpu_tensor *[]){ x, weights, bias });
}

struct zdpu_tensor *keras_reshape(const struct keras_call *c, struct zdpu_tensor *x,
				  struct zdpu_shape shape)
{
	return keras_failed(c) ? NULL : zdpu_fold_reshape(c->b, x, shape);
}

struct zdpu_tensor *keras_transpose(const struct keras_call *c, struct zdpu_tensor *x,
				    const int *perm)
{
	return keras_failed(c) ? NULL : zdpu_fold_transpose(c->b, x, perm);
}

struct zdpu_tensor *keras_move_axis(const struct keras_call *c, struct zdpu_tensor *x, int from,
				    int to)
{
	int perm[ZDPU_MAX_RANK];

	for (int i = 0, next = 0; i < ZDPU_MAX_RANK; i++) {
		next += i != to && next == from;
		perm[i] = i == to ? from : next++;
	}
	return keras_transpose(c, x, perm);
}

struct zdpu_tensor *keras_insert_axis(const struct keras_call *c, struct zdpu_tensor *x, int axis)
{
	struct zdpu_shape shape;

	if (!x)
		return NULL;
	axis = keras_axis(c, axis, x->shape.rank + 1);
	if (keras_failed(c))
		return NULL;
	shape.rank = x->shape.rank + 1;
	for (int i = 0; i < ZDPU_MAX_RANK; i++)
		shape.dim[i] = i == axis ? 1 : x->shape.dim[i - (i > axis)];
	return keras_reshape(c, x, shape);
}

struct zdpu_tensor *keras_remove_axes(const struct keras_call *c, struct zdpu_tensor *x,
				      unsigned int axes)
{
	struct zdpu_shape shape = { 0 };

	for (int i = 0; x && i < x->shape.rank; i++)
		if (!(axes >> i & 1))
			shape.dim[shape.rank++] = x->shape.dim[i];
	return keras_reshape(c, x, shape);
}

struct zdpu_tensor *keras_slice(const struct keras_call *c, struct zdpu_tensor *x, int axis,
				int64_t begin, int64_t count)
{
	if (keras_failed(c))
		return NULL;
	return zdpu_fold(c->b, zdpu_emit_slice(c->b, x, axis, begin, 1, count));
}

struct zdpu_tensor *keras_cast(const struct keras_call *c, struct zdpu_tensor *x,
			       enum zdpu_dtype dtype)
{
	if (!x || x->dtype == dtype)
		return x;
	return KERAS_EMIT(c, ZDPU_OP_CAST, ZDPU_ATTRS(.dtype = dtype), x);
}

struct zdpu_tensor *keras_with_scalar(const struct keras_call *c, enum zdpu_op op,
				      struct zdpu_tensor *x, float value)
{
	return keras_failed(c) ? NULL : KERAS_EMIT(c, op, NULL, x, zdpu_emit_scalar(c->b, value));
}
