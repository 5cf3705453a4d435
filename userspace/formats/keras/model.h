/* SPDX-License-Identifier: MIT */
/*
 * What the files of the Keras importer share. A model is a tree of layers: tree.c reads it,
 * weights.c finds each layer's weights, plan.c orders the calls, and walk.c translates them.
 *
 * Errors are sticky, as in the ONNX importer: the first one stays, a helper that fails gives a
 * harmless default, and nothing more is built.
 */
#ifndef ZDPU_FORMATS_KERAS_MODEL_H
#define ZDPU_FORMATS_KERAS_MODEL_H

#include <inttypes.h>

#include "base/json_read.h"
#include "cpu/element.h"
#include "cpu/fold.h"
#include "formats/common.h"
#include "formats/keras/keras.h"

#define KERAS_MAX_CONFIG_BYTES (64 << 20)
#define KERAS_MAX_JSON_DEPTH 128
#define KERAS_MAX_LAYERS 20000
#define KERAS_MAX_NESTING 16
/* Of calls, with their arguments, once every nested model is written out. */
#define KERAS_MAX_STEPS (4 * ZDPU_MAX_NODES)

#define KERAS_SCALAR ((struct zdpu_shape){ 0 })

/* A weight that a class of layers may have. Lists of them are in Keras's order. */
struct keras_slot {
	const char *name;
	const char *flag;   /* the setting that switches it off by being false, or NULL */
	const char *folder; /* of the inner layer that holds it in a .keras file, or NULL */
	const char *unless; /* the setting that takes its place, or NULL */
	bool fixed;	    /* training never changes it */
};

struct keras_weight {
	const struct keras_slot *slot; /* NULL where the class does not say */
	const struct zdpu_hdf5_entry *entry;
	struct zdpu_tensor *value; /* once it is used */
};

struct keras_call;
/* Gives the first result and sets c->out if there are more, or gives NULL with the error set. */
typedef struct zdpu_tensor *keras_fn(struct keras_call *c);

enum keras_rule_flags {
	KERAS_SPATIAL = 1 << 0,	 /* it has the axes that its name says, and a data_format */
	KERAS_ANY_TYPE = 1 << 1, /* integers are not made float32 first */
	KERAS_TRAINS = 1 << 2,	 /* it does something else when called with training=True */
	KERAS_WRAPS = 1 << 3,	 /* its setting "layer" is a layer */
	KERAS_BY_NAME = 1 << 4,	 /* its weights, and those of what it wraps, are found by name */
};

struct keras_rule {
	const char *names; /* with spaces between; '#' stands for 1, 2 or 3 */
	keras_fn *translate;
	enum zdpu_op op; /* for a function that serves several rules */
	unsigned int flags;
	const struct keras_slot *slots;
};

/* Each ends with an entry that has no names. */
extern const struct keras_rule keras_window_rules[], keras_math_rules[], keras_shape_rules[],
	keras_sequence_rules[], keras_vitis_rules[], keras_activation_rules[],
	keras_function_rules[], keras_operator_rules[];

/* What becomes of an InputLayer, a Sequential and a functional model. */
extern const struct keras_rule keras_input_rule, keras_model_rule;

enum keras_style {
	KERAS_LAYER,
	KERAS_OPERATOR,	      /* a function of keras.ops or of TensorFlow's Python interface */
	KERAS_GRAPH_OPERATOR, /* a node of a TensorFlow graph, as releases up to 2.3 saved it */
};

struct keras_layer {
	const char *name, *class_name;
	const char *type; /* the class without its package, or the operator */
	enum keras_style style;
	struct json_object *json, *config;
	const struct keras_rule *rule; /* NULL for a custom layer */
	bool is_unknown;	       /* it is, or needs, one that no plug-in supplies */

	size_t child_count, weight_count;
	struct keras_layer *children;
	struct keras_weight *weights;
	bool is_copy;		     /* its weights are those of an earlier description */
	struct keras_layer *earlier; /* the one before it in the file, in whatever model */

	struct keras_plan *plan;       /* of a model */
	size_t first_node, node_count; /* its calls, in the plan of the model that it is in */
	int64_t first_index;	       /* the number by which the file knows the first of them */
};

/* One call of a layer. */
struct keras_node {
	struct keras_layer *layer;
	struct json_object *json;     /* its arguments; NULL in a Sequential */
	struct json_object *declared; /* the type of its first result, if the file gives it */
	size_t result_count;	      /* as far as they are used */
	bool visited, needed;
};

/* A result of a node. */
struct keras_end {
	const char *name;
	size_t node, index;
};

#define KERAS_ALL_RESULTS SIZE_MAX

struct keras_ends {
	size_t count;
	struct keras_end *items;
};

struct keras_plan {
	bool is_sequential;
	struct keras_layer **by_name;
	size_t layer_count, node_count, order_count;
	struct keras_node *nodes;
	size_t *order; /* of the nodes that the outputs need */
	struct keras_ends inputs, outputs;
};

struct keras_reader {
	const struct zdpu_keras_contents *file;
	const struct zdpu_import_options *options;
	struct zdpu_builder b;
	struct zdpu_error *err;
	struct zdpu_arena arena;

	struct keras_layer root, *last;
	size_t layer_count, steps;
	bool blamed; /* the error names its layer already */
};

struct keras_values {
	size_t count;
	struct zdpu_tensor **items;
};

/* One call of a model. */
struct keras_frame {
	const struct keras_plan *plan;
	struct keras_values *results; /* by node */
};

struct keras_call {
	struct keras_reader *r;
	struct zdpu_builder *b;
	const struct keras_frame *frame;
	const struct keras_node *node;
	const char *name;

	struct keras_layer *layer; /* the node's, or one that this wraps */
	struct json_object *config;
	enum zdpu_op op;		     /* from its rule */
	int sides;			     /* the spatial axes of a KERAS_SPATIAL layer */
	const struct keras_layer *quantizer; /* the Vitis wrapper around it, or NULL */

	struct zdpu_tensor *x;	     /* the first of @in, as its rule wants it */
	struct keras_values in, out; /* @in has the tensors that are not keyword arguments */
};

/* tree.c */

int keras_read_tree(struct keras_reader *r, struct json_object *root);
const struct keras_rule *keras_find_rule(const struct keras_rule *rules, const char *name);

/* weights.c */

int keras_bind_weights(struct keras_reader *r);
/* The weight of @layer whose own name, without its scope, is @stem and @suffix; or NULL. */
const struct zdpu_hdf5_entry *keras_named_weight(const struct keras_layer *layer, const char *stem,
						 const char *suffix);
struct zdpu_tensor *keras_load(const struct keras_call *c, const struct zdpu_hdf5_entry *entry);
/* NULL with no error if the layer's settings leave that weight out. A @rank of -1 is any. */
struct zdpu_tensor *keras_weight(const struct keras_call *c, const char *name, int rank);

/* plan.c */

/* Plans every model of the tree. Only the outermost ends at the outputs of the options. */
int keras_plan_models(struct keras_reader *r, bool *cut);
bool keras_is_reference(struct json_object *value);
int keras_resolve(struct keras_reader *r, const struct keras_plan *plan,
		  struct json_object *reference, struct keras_end *end);

typedef int keras_visit_fn(void *context, struct json_object *reference, const char *key);
/* Visits the references within @value in Keras's order, with those of keyword arguments or not. */
int keras_visit(struct keras_reader *r, struct json_object *value, bool keywords,
		keras_visit_fn *visit, void *context);

/* walk.c */

int keras_walk(struct keras_reader *r);
/* The tensors that @value refers to. */
struct keras_values keras_tensors(const struct keras_call *c, struct json_object *value);
/* The call of child @index of the layer of @c, on the same arguments. */
struct keras_call keras_inner_call(const struct keras_call *c, size_t index);
/* Translates a call, and leaves its results in c->out. Gives the first. */
struct zdpu_tensor *keras_translate(struct keras_call *c);
/* Makes room in c->out. */
struct zdpu_tensor **keras_results(struct keras_call *c, size_t count);

/* custom.c */

/* Fails if the outputs need a custom layer that no plug-in supplies. */
int keras_refuse_unknown(struct keras_reader *r);
keras_fn keras_custom;

/* call.c */

static inline bool keras_failed(const struct keras_call *c)
{
	return c->r->err->code;
}

void keras_set_error(const struct keras_call *c, int code, const char *format, ...)
	ZDPU_PRINTF(3, 4);
/* These yield NULL, for a rule to return. Only the second comes with advice. */
#define keras_invalid(c, ...) (keras_set_error(c, -EINVAL, __VA_ARGS__), NULL)
#define keras_unsupported(c, ...) (keras_set_error(c, -ENOTSUP, __VA_ARGS__), NULL)

/* Counts work against KERAS_MAX_STEPS. */
int keras_spend(struct keras_reader *r, size_t steps);
void *keras_alloc(struct keras_reader *r, size_t count, size_t size);

bool keras_is_class(struct json_object *value, const char *name);
/* The list or number that Keras has wrapped as a tuple, a shape or an array; else @value. */
struct json_object *keras_unwrap(struct json_object *value);
/* The member @key of @object, unwrapped. */
struct json_object *keras_member(struct json_object *object, const char *key);
/* The keyword arguments of the call. */
struct json_object *keras_keywords(const struct keras_call *c);
/* The first of @names, which have spaces between, that is a keyword argument or a setting. */
struct json_object *keras_setting(const struct keras_call *c, const char *names);
/* The same, unless the call has that argument by its @position. */
struct json_object *keras_argument(const struct keras_call *c, int position, const char *names);

float keras_float(const struct keras_call *c, const char *names, float fallback);
bool keras_flag(const struct keras_call *c, const char *names, bool fallback);
/* Which of @choices a text is, in either case. The first is the default. */
int keras_choose(const struct keras_call *c, const char *names, const char *const *choices);
#define KERAS_CHOOSE(c, names, ...) \
	keras_choose(c, names, (const char *const[]){ __VA_ARGS__, NULL })
enum zdpu_dtype keras_dtype(const struct keras_call *c, struct json_object *value,
			    enum zdpu_dtype fallback);

/* A tensor, or numbers as a constant of @dtype, or a list of either. */
struct zdpu_tensor *keras_operand(const struct keras_call *c, struct json_object *value,
				  enum zdpu_dtype dtype);

struct keras_ints {
	size_t count;
	int64_t items[2 * ZDPU_MAX_RANK];
};

/* The integers of a constant operand, of 32 bits each. There are none if @value is NULL. */
struct keras_ints keras_ints(const struct keras_call *c, struct json_object *value);
int64_t keras_int(const struct keras_call *c, struct json_object *value, int64_t fallback);
/* @axis counted from the front, where it may have been from the back. */
int keras_axis(const struct keras_call *c, int64_t axis, int rank);
/* A bit for each axis in @value, or @fallback if that is NULL. */
unsigned int keras_axes(const struct keras_call *c, struct json_object *value, int rank,
			unsigned int fallback);

/* As the builder's functions, but folded. */
struct zdpu_tensor *keras_emit(const struct keras_call *c, enum zdpu_op op,
			       const struct zdpu_attrs *attrs, int count,
			       struct zdpu_tensor *const *inputs);
#define KERAS_EMIT(c, op, attrs, ...)                                                   \
	keras_emit(c, op, attrs, ARRAY_SIZE(((struct zdpu_tensor *[]){ __VA_ARGS__ })), \
		   (struct zdpu_tensor *[]){ __VA_ARGS__ })
/* An operator with weights, and a @bias that may be NULL. */
struct zdpu_tensor *keras_emit_layer(const struct keras_call *c, enum zdpu_op op,
				     const struct zdpu_attrs *attrs, struct zdpu_tensor *x,
				     struct zdpu_tensor *weights, struct zdpu_tensor *bias);
struct zdpu_tensor *keras_reshape(const struct keras_call *c, struct zdpu_tensor *x,
				  struct zdpu_shape shape);
struct zdpu_tensor *keras_transpose(const struct keras_call *c, struct zdpu_tensor *x,
				    const int *perm);
struct zdpu_tensor *keras_move_axis(const struct keras_call *c, struct zdpu_tensor *x, int from,
				    int to);
/* @x with an axis of 1 put in at @axis, or with those in @axes taken out. */
struct zdpu_tensor *keras_insert_axis(const struct keras_call *c, struct zdpu_tensor *x, int axis);
struct zdpu_tensor *keras_remove_axes(const struct keras_call *c, struct zdpu_tensor *x,
				      unsigned int axes);
struct zdpu_tensor *keras_slice(const struct keras_call *c, struct zdpu_tensor *x, int axis,
				int64_t begin, int64_t count);
struct zdpu_tensor *keras_cast(const struct keras_call *c, struct zdpu_tensor *x,
			       enum zdpu_dtype dtype);
/* @op of a float32 @x and a number. */
struct zdpu_tensor *keras_with_scalar(const struct keras_call *c, enum zdpu_op op,
				      struct zdpu_tensor *x, float value);

/* activations.c */

/* Applies @function, which is a name or a layer, to @x. NULL is no function. */
struct zdpu_tensor *keras_activate(const struct keras_call *c, struct zdpu_tensor *x,
				   struct json_object *function);
/* The name of @function, or "". */
const char *keras_function_name(struct json_object *function);
/* Its alpha and beta, which Keras 3 changed. */
struct zdpu_attrs keras_hard_sigmoid(const struct keras_call *c);

/* Rules and helpers that several tables have. */

keras_fn keras_identity, keras_unary, keras_softmax, keras_pool, keras_global_pool,
	keras_layer_norm;
extern const struct keras_slot keras_norm_slots[];
/* @x with a length of 1 along @axes, where the sum of its squares counts as at least 1e-12. */
struct zdpu_tensor *keras_unit_length(const struct keras_call *c, struct zdpu_tensor *x,
				      unsigned int axes);
struct zdpu_tensor *keras_concatenate(const struct keras_call *c, int64_t axis);
/* Where one of @dims may be -1. */
struct zdpu_tensor *keras_reshape_to(const struct keras_call *c, struct zdpu_tensor *x,
				     struct keras_ints dims);
struct zdpu_tensor *keras_permute(const struct keras_call *c, struct zdpu_tensor *x,
				  struct keras_ints order);
/* An image, as tf.image.resize() makes it with the call's settings. */
struct zdpu_tensor *keras_resize(const struct keras_call *c, struct zdpu_tensor *x, int64_t height,
				 int64_t width);

/* vitis.c. Each returns its tensor as it is unless c->quantizer has a position for it. */

struct zdpu_tensor *keras_quantize_weight(const struct keras_call *c, const char *name,
					  struct zdpu_tensor *weight);
struct zdpu_tensor *keras_quantize_activation(const struct keras_call *c, const char *name,
					      struct zdpu_tensor *x);

#endif
