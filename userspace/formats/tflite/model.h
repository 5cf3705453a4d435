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

	struct zdpu_fb_vector codes, buffers, tensors, operators, inputs, outputs;
	struct zdpu_tensor **values; /* for each of @tensors, once it is known */
};

/* tflite_tensors.c. An @index must be below tensors.count. All pass NULL on. */

const char *zdpu_tflite_name(struct zdpu_tflite *t, size_t index);
int zdpu_tflite_read_dims(struct zdpu_fb_vector dims, struct zdpu_shape *shape,
			  struct zdpu_error *err);
/* As the file declares it. */
int zdpu_tflite_type(struct zdpu_tflite *t, size_t index, struct zdpu_type *type);
/* Whether it is float32 in the graph, though the file declares @dtype. */
bool zdpu_tflite_is_real(struct zdpu_tflite *t, size_t index, enum zdpu_dtype dtype);
/* Loads it if it is a constant. Only for a @bias does the scale of a wide integer count. */
struct zdpu_tensor *zdpu_tflite_read(struct zdpu_tflite *t, size_t index, bool bias);
/* Gives a tensor the real value @x, quantized as the file says. */
struct zdpu_tensor *zdpu_tflite_write(struct zdpu_tflite *t, size_t index, struct zdpu_tensor *x);
int zdpu_tflite_add_input(struct zdpu_tflite *t, size_t index);
int zdpu_tflite_add_output(struct zdpu_tflite *t, size_t index);

/* tflite_sparse.c: the elements of a constant whose non-zero @values lie as @sparsity says. */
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
};

/* Returns the first result and puts any others in op->out, or returns NULL with the error set. */
typedef struct zdpu_tensor *zdpu_tflite_fn(const struct zdpu_tflite_op *op);

struct zdpu_tflite_rule {
	const char *name;
	zdpu_tflite_fn *translate; /* NULL if only the name is known */
	int inputs;		   /* how many must be there; TFLITE_ANY_COUNT for all */
	enum zdpu_op op;
	int activation; /* one more than the option that holds its fused activation, or 0 */
};

/* tflite_rules.c. NULL for what has no name either. */
const struct zdpu_tflite_rule *zdpu_tflite_builtin(int code);
const struct zdpu_tflite_rule *zdpu_tflite_custom(const char *name);
bool zdpu_tflite_has_bias(const struct zdpu_tflite_rule *rule);

/* Helpers for the rules, in tflite_math.c. */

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

/* tflite_layers.c */
zdpu_tflite_fn zdpu_tflite_conv, zdpu_tflite_depthwise, zdpu_tflite_transpose_conv,
	zdpu_tflite_mediapipe_transpose_conv, zdpu_tflite_dense, zdpu_tflite_matmul,
	zdpu_tflite_pool, zdpu_tflite_l2_pool, zdpu_tflite_bilinear, zdpu_tflite_nearest,
	zdpu_tflite_lrn;
/* tflite_math.c */
zdpu_tflite_fn zdpu_tflite_identity, zdpu_tflite_plain, zdpu_tflite_swapped, zdpu_tflite_not_equal,
	zdpu_tflite_relu6, zdpu_tflite_relu_n1_to_1, zdpu_tflite_relu_0_to_1,
	zdpu_tflite_leaky_relu, zdpu_tflite_elu, zdpu_tflite_gelu, zdpu_tflite_rsqrt,
	zdpu_tflite_square, zdpu_tflite_squared_difference, zdpu_tflite_floor_div,
	zdpu_tflite_add_n, zdpu_tflite_select, zdpu_tflite_convert, zdpu_tflite_softmax,
	zdpu_tflite_l2_norm, zdpu_tflite_reduce, zdpu_tflite_arg_extreme, zdpu_tflite_top_k,
	zdpu_tflite_cumsum, zdpu_tflite_one_hot;
/* tflite_shapes.c */
zdpu_tflite_fn zdpu_tflite_shape, zdpu_tflite_rank, zdpu_tflite_range, zdpu_tflite_fill,
	zdpu_tflite_zeros_like, zdpu_tflite_broadcast_args, zdpu_tflite_broadcast_to,
	zdpu_tflite_reshape, zdpu_tflite_squeeze, zdpu_tflite_expand_dims, zdpu_tflite_transpose,
	zdpu_tflite_concat, zdpu_tflite_pack, zdpu_tflite_tile, zdpu_tflite_pad,
	zdpu_tflite_mirror_pad, zdpu_tflite_blocks, zdpu_tflite_space_to_batch,
	zdpu_tflite_batch_to_space;
/* tflite_slices.c */
zdpu_tflite_fn zdpu_tflite_slice, zdpu_tflite_strided_slice, zdpu_tflite_reverse, zdpu_tflite_split,
	zdpu_tflite_split_v, zdpu_tflite_unpack, zdpu_tflite_gather;
/* tflite_detection.c */
zdpu_tflite_fn zdpu_tflite_detection, zdpu_tflite_suppression;

/* In tflite_shapes.c: @shape with an axis of 1 put in, or with one taken out. */
int zdpu_tflite_insert_axis(const struct zdpu_tflite_op *op, struct zdpu_shape *shape, int axis);
struct zdpu_shape zdpu_tflite_without_axes(const struct zdpu_shape *shape, unsigned int axes);
/* A constant that counts from @start. */
struct zdpu_tensor *zdpu_tflite_sequence(const struct zdpu_tflite_op *op, enum zdpu_dtype dtype,
					 struct zdpu_shape shape, double start, double step);

#endif
