/* SPDX-License-Identifier: MIT */
/*
 * What the files of the TFLite importer share. Operators see real values only: a quantized or
 * float16 tensor of the file is float32 in the graph.
 */
#ifndef ZDPU_FORMATS_TFLITE_MODEL_H
#define ZDPU_FORMATS_TFLITE_MODEL_H

#include <inttypes.h>

#include "cpu/element.h"
#include "cpu/fold.h"
#include "formats/common.h"
#include "formats/tflite/flatbuffer.h"

struct zdpu_tflite {
	struct zdpu_blob *blob;
	struct zdpu_flatbuffer file;
	const struct zdpu_import_options *options;
	struct zdpu_builder b;
	struct zdpu_arena arena;

	struct zdpu_fb_table signature; /* absent if the file has none */
	size_t subgraph;
	struct zdpu_fb_vector codes, buffers;
	/* Of the subgraph that is being translated. */
	struct zdpu_fb_vector tensors, operators, inputs, outputs;
	struct zdpu_tensor **values; /* for each of @tensors, once it is known */
	struct zdpu_tensor **stored; /* an input or constant as the file has it */

	int nesting;	 /* of loops */
	size_t unrolled; /* the operators and tensors that all their steps have gone through */
};

/* tflite.c: a subgraph that an operator calls, perhaps many times. */

struct zdpu_tflite_function;

/* Fails unless subgraph @index has so many @inputs and @outputs. It lasts as long as @t. */
struct zdpu_tflite_function *zdpu_tflite_open(struct zdpu_tflite *t, int index, size_t inputs,
					      size_t outputs);
/* Whether result @i is always argument @i. */
bool zdpu_tflite_passes_on(const struct zdpu_tflite_function *function, size_t i);
/* Adds its nodes. Those whose operands are as in the last call are not added again. */
int zdpu_tflite_call(struct zdpu_tflite_function *function, struct zdpu_tensor *const *arguments,
		     struct zdpu_tensor **results);

/* An input or output of the model. */
struct zdpu_tflite_port {
	const char *name;
	size_t tensor;
};

struct zdpu_tflite_ports {
	size_t count;
	struct zdpu_tflite_port *items;
};

/* signature.c */

int zdpu_tflite_choose_signature(struct zdpu_tflite *t);
/* Those of the signature, and then any others of its subgraph. */
int zdpu_tflite_list_ports(struct zdpu_tflite *t, bool outputs, struct zdpu_tflite_ports *ports);

/* metadata.c: fills in t->options->metadata, once the graph is whole. */
int zdpu_tflite_read_metadata(struct zdpu_tflite *t);

/* tensors.c. An @index must be below tensors.count. All pass NULL on. */

/* How a tensor is stored. */
struct zdpu_tflite_grid {
	enum zdpu_dtype dtype;
	size_t channels; /* how many scales it has; 0 if it is not quantized */
	double scale;	 /* the first */
	int64_t zero;
};

const char *zdpu_tflite_name(struct zdpu_tflite *t, size_t index);
int zdpu_tflite_read_dims(struct zdpu_fb_vector dims, struct zdpu_shape *shape,
			  struct zdpu_error *err);
/* As the file declares it. */
int zdpu_tflite_type(struct zdpu_tflite *t, size_t index, struct zdpu_type *type);
struct zdpu_tflite_grid zdpu_tflite_grid(struct zdpu_tflite *t, size_t index);
bool zdpu_tflite_is_variable(struct zdpu_tflite *t, size_t index);
/* Whether it is float32 in the graph, though the file declares @dtype. */
bool zdpu_tflite_is_real(struct zdpu_tflite *t, size_t index, enum zdpu_dtype dtype);
/* Its real value. Loads it if it is a constant. */
struct zdpu_tensor *zdpu_tflite_read(struct zdpu_tflite *t, size_t index);
/* The same, but a constant of 8 bits is taken as int8 with no zero point. */
struct zdpu_tensor *zdpu_tflite_read_symmetric(struct zdpu_tflite *t, size_t index);
/* The same, but with the product of the scales of two other tensors. */
struct zdpu_tensor *zdpu_tflite_read_bias(struct zdpu_tflite *t, size_t index, size_t data,
					  size_t weights);
/* The integers that hold @x, its real value; @x itself if it is not quantized. */
struct zdpu_tensor *zdpu_tflite_levels(struct zdpu_tflite *t, size_t index, struct zdpu_tensor *x);
/* The real value that a quantized tensor has for a real @x, or for the integers @x. */
struct zdpu_tensor *zdpu_tflite_quantized(struct zdpu_tflite *t, size_t index,
					  struct zdpu_tensor *x);
/* Gives a tensor the value @x, quantized as the file says. */
struct zdpu_tensor *zdpu_tflite_write(struct zdpu_tflite *t, size_t index, struct zdpu_tensor *x);
int zdpu_tflite_add_input(struct zdpu_tflite *t, const struct zdpu_tflite_port *port);
int zdpu_tflite_add_output(struct zdpu_tflite *t, const struct zdpu_tflite_port *port);

/* sparse.c: the elements of a constant whose non-zero @values lie as @sparsity says. */
struct zdpu_blob *zdpu_tflite_densify(struct zdpu_fb_table sparsity, const struct zdpu_type *type,
				      const struct zdpu_blob *values, struct zdpu_error *err);

/* One operator of the file, under translation. */
struct zdpu_tflite_op {
	struct zdpu_builder *b;
	enum zdpu_op op; /* from its rule */
	struct zdpu_fb_table options;
	struct zdpu_flatbuffer custom_options;
	int input_count, output_count;
	struct zdpu_tensor **in; /* NULL where an optional one is left out, up to the fifth */
	struct zdpu_tensor **out;
	struct zdpu_type declared; /* the first result, as the file has it */
	struct zdpu_tflite *model;
};

/* Returns the first result and puts any others in op->out, or returns NULL with the error set. */
typedef struct zdpu_tensor *zdpu_tflite_fn(const struct zdpu_tflite_op *op);

/* What LiteRT's kernel makes of the scales and zero points of its operands. */
enum zdpu_tflite_kernel {
	TFLITE_RESCALES,    /* it honours each */
	TFLITE_COPIES,	    /* it takes the integers to be on the grid of its result */
	TFLITE_ON_INTEGERS, /* it ignores them */
	TFLITE_JOINS,	    /* it rescales uint8, and copies other types */
	TFLITE_COMPARES,    /* it rescales 8 bits, and ignores the scales of 16 */
	TFLITE_LAYER,	    /* it has rules for its weights, which come second, and its bias */
	TFLITE_RECURRENT,   /* the same rules for each gate, and its state is in variables */
	TFLITE_LOOPS,	    /* it may have one of those variables for its first state */
};

struct zdpu_tflite_rule {
	const char *name;
	zdpu_tflite_fn *translate; /* NULL if only the name is known */
	int inputs;		   /* how many must be there; TFLITE_ANY_COUNT for all */
	enum zdpu_op op;
	int activation; /* one more than the option that holds its fused activation, or 0 */
	enum zdpu_tflite_kernel kernel;
};

/* rules.c. NULL for what has no name either. */
const struct zdpu_tflite_rule *zdpu_tflite_builtin(int code);
const struct zdpu_tflite_rule *zdpu_tflite_custom(const char *name);

/* operands.c */

/* Input @i of an operator whose first result is tensor @result. @rule may be NULL. */
struct zdpu_tensor *zdpu_tflite_operand(struct zdpu_tflite *t, const struct zdpu_tflite_rule *rule,
					struct zdpu_fb_vector inputs, size_t i, size_t result);
/* What the integers of @x, a value of tensor @from, stand for when they are copied to @to. */
struct zdpu_tensor *zdpu_tflite_reinterpret(struct zdpu_tflite *t, struct zdpu_tensor *x,
					    size_t from, size_t to);

/* Helpers for the rules, in math.c. */

#define zdpu_tflite_refuse(op, ...) (zdpu_error_set((op)->b->err, -EINVAL, __VA_ARGS__), NULL)
/* Emits a node, or its value if that is known already. */
#define TFLITE_EMIT(op, ...) zdpu_fold((op)->b, ZDPU_EMIT((op)->b, __VA_ARGS__))

#define TFLITE_ANY_COUNT (-1)

/* Fails unless an input is a constant of @count integers. */
int zdpu_tflite_expect_ints(const struct zdpu_tflite_op *op, int input, int64_t count);
/* One of those, kept within 32 bits so that a few can be multiplied or added safely. */
int64_t zdpu_tflite_int(const struct zdpu_tflite_op *op, int input, int64_t i);
/* The value of an input that must be one constant. */
int zdpu_tflite_real(const struct zdpu_tflite_op *op, int input, double *value);
/* Gives an @axis of @rank, which may count from the end, or a negative errno. */
int zdpu_tflite_axis(const struct zdpu_tflite_op *op, int64_t axis, int rank);
/* The same for an axis that an input holds, and for a list of them, as a mask. */
int zdpu_tflite_axis_input(const struct zdpu_tflite_op *op, int input, int rank);
int zdpu_tflite_axes_input(const struct zdpu_tflite_op *op, int input, int rank);
struct zdpu_tensor *zdpu_tflite_scalar(const struct zdpu_tflite_op *op, enum zdpu_dtype dtype,
				       double value);
/* These pass NULL on. */
struct zdpu_tensor *zdpu_tflite_cast(struct zdpu_builder *b, struct zdpu_tensor *x,
				     enum zdpu_dtype dtype);
struct zdpu_tensor *zdpu_tflite_activate(const struct zdpu_tflite_op *op, struct zdpu_tensor *x,
					 int activation);

/* layers.c */
zdpu_tflite_fn zdpu_tflite_conv, zdpu_tflite_depthwise, zdpu_tflite_transpose_conv,
	zdpu_tflite_mediapipe_transpose_conv, zdpu_tflite_dense, zdpu_tflite_matmul,
	zdpu_tflite_pool, zdpu_tflite_l2_pool, zdpu_tflite_bilinear, zdpu_tflite_nearest,
	zdpu_tflite_lrn, zdpu_tflite_conv_3d, zdpu_tflite_transpose_conv_3d;
/* recurrent.c */
zdpu_tflite_fn zdpu_tflite_lstm, zdpu_tflite_bidirectional_lstm, zdpu_tflite_rnn,
	zdpu_tflite_bidirectional_rnn;
/* loop.c */
zdpu_tflite_fn zdpu_tflite_while, zdpu_tflite_update_slice;
/* math.c */
zdpu_tflite_fn zdpu_tflite_identity, zdpu_tflite_plain, zdpu_tflite_swapped, zdpu_tflite_not_equal,
	zdpu_tflite_relu6, zdpu_tflite_relu_n1_to_1, zdpu_tflite_relu_0_to_1,
	zdpu_tflite_leaky_relu, zdpu_tflite_elu, zdpu_tflite_gelu, zdpu_tflite_rsqrt,
	zdpu_tflite_square, zdpu_tflite_squared_difference, zdpu_tflite_floor_div,
	zdpu_tflite_add_n, zdpu_tflite_select, zdpu_tflite_convert, zdpu_tflite_softmax,
	zdpu_tflite_l2_norm, zdpu_tflite_reduce, zdpu_tflite_arg_extreme, zdpu_tflite_top_k,
	zdpu_tflite_cumsum, zdpu_tflite_one_hot;
/* shapes.c */
zdpu_tflite_fn zdpu_tflite_shape, zdpu_tflite_rank, zdpu_tflite_range, zdpu_tflite_fill,
	zdpu_tflite_zeros_like, zdpu_tflite_broadcast_args, zdpu_tflite_broadcast_to,
	zdpu_tflite_reshape, zdpu_tflite_squeeze, zdpu_tflite_expand_dims, zdpu_tflite_transpose,
	zdpu_tflite_concat, zdpu_tflite_pack, zdpu_tflite_tile, zdpu_tflite_pad,
	zdpu_tflite_mirror_pad, zdpu_tflite_blocks, zdpu_tflite_space_to_batch,
	zdpu_tflite_batch_to_space;
/* slices.c */
zdpu_tflite_fn zdpu_tflite_slice, zdpu_tflite_strided_slice, zdpu_tflite_reverse, zdpu_tflite_split,
	zdpu_tflite_split_v, zdpu_tflite_unpack, zdpu_tflite_gather;
/* detection.c */
zdpu_tflite_fn zdpu_tflite_detection, zdpu_tflite_suppression;

/* In shapes.c: @shape with an axis of 1 put in, or with one taken out. */
int zdpu_tflite_insert_axis(const struct zdpu_tflite_op *op, struct zdpu_shape *shape, int axis);
struct zdpu_shape zdpu_tflite_without_axes(const struct zdpu_shape *shape, unsigned int axes);
/* A constant that counts from @start. */
struct zdpu_tensor *zdpu_tflite_sequence(const struct zdpu_tflite_op *op, enum zdpu_dtype dtype,
					 struct zdpu_shape shape, double start, double step);

#endif
