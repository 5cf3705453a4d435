/* SPDX-License-Identifier: MIT */
/*
 * What the parts of the ONNX importer share.
 *
 * Errors are sticky: the first one stays, a helper that fails gives a harmless default, and
 * nothing more is built. So a translator reads its operands and attributes without a check for
 * each, and need only ask onnx_failed() before it relies on a rank or a count.
 */
#ifndef ZDPU_FORMATS_ONNX_READER_H
#define ZDPU_FORMATS_ONNX_READER_H

#include <inttypes.h>

#include "cpu/element.h"
#include "cpu/fold.h"
#include "formats/common.h"
#include "formats/onnx/onnx.h"

#define ONNX_MIN_OPSET 7
#define ONNX_NEWEST_OPSET 29
/* Of functions and branches within one another. */
#define ONNX_MAX_NESTING 32
/* No operator with a fixed number of inputs or outputs has more. */
#define ONNX_MAX_OPERANDS 9

#define ONNX_SCALAR ((struct zdpu_shape){ 0 })

/* What a name stands for: a tensor, or a sequence of them. */
struct onnx_value {
	struct zdpu_tensor *tensor;
	struct zdpu_tensor **items;
	size_t count;
};

struct onnx_reader {
	const struct zdpu_import_options *options;
	struct zdpu_builder b;
	struct zdpu_arena arena;
	Zdpu__Onnx__Model *model;
	ProtobufCAllocator allocator;
	bool allocation_failed;

	struct onnx_function *functions; /* sorted */
	size_t translated;		 /* nodes so far, those of functions and branches too */

	/* Results that the file does not have, to follow its own outputs. */
	ZDPU_VEC(struct zdpu_port) extra_outputs;

	/* The file of external data that was read last. */
	const char *external_name;
	struct zdpu_blob *external;
};

/* A node that is being translated. */
struct onnx_node {
	struct onnx_reader *reader;
	struct zdpu_builder *b;
	const Zdpu__Onnx__Node *proto;
	const struct onnx_node *caller;	      /* of the function that it is in, or NULL */
	const Zdpu__Onnx__Function *function; /* that it calls, or NULL */
	const struct onnx_op *op;
	int64_t opset;

	/* Both have room for at least ONNX_MAX_OPERANDS. An absent input is NULL. */
	int input_count, output_count;
	struct zdpu_tensor **in, **out;
	/* What a sequence operator takes as its first input, or gives in place of out[0]. */
	struct onnx_value sequence_in, sequence_out;
};

enum onnx_op_flags {
	ONNX_VARIADIC = 1 << 0, /* every input is required */
	ONNX_TAKES_SEQUENCE = 1 << 1,
	/* Its results are elements of its first input, or of all if it is variadic. */
	ONNX_SELECTS = 1 << 2,
};

/* Gives the first result and sets out[] for any others, or gives NULL with the error set. */
typedef struct zdpu_tensor *onnx_translate_fn(struct onnx_node *n);

struct onnx_op {
	const char *type;
	int required_inputs;
	onnx_translate_fn *translate;
	enum zdpu_op op; /* for a translator that serves several types */
	unsigned int flags;
};

/* Each ends with an entry that has no type. */
extern const struct onnx_op onnx_layer_ops[], onnx_math_ops[], onnx_norm_ops[], onnx_shape_ops[],
	onnx_index_ops[], onnx_matrix_ops[], onnx_quant_ops[], onnx_microsoft_ops[], onnx_amd_ops[],
	onnx_qonnx_ops[];

/* model.c */

/* Release the result with protobuf_c_message_free_unpacked() and the reader's allocator. */
void *onnx_unpack(struct onnx_reader *r, const ProtobufCMessageDescriptor *type, const void *data,
		  size_t size);

/* tensor.c */

/* The type that the file means. */
int onnx_dtype(int64_t type, enum zdpu_dtype *dtype, struct zdpu_error *err);
/* The type that we compute in: all floating point is float32. */
enum zdpu_dtype onnx_working_dtype(enum zdpu_dtype dtype);
/* A declared type, with -1 for a symbolic size or an unknown rank. */
int onnx_declared_type(const Zdpu__Onnx__ValueInfo *info, struct zdpu_type *type,
		       struct zdpu_error *err);
struct zdpu_tensor *onnx_load_tensor(struct onnx_reader *r, const Zdpu__Onnx__Tensor *proto);

/* node.c */

const struct onnx_op *onnx_find_op(const char *domain, const char *type);
/* Runs the translator and leaves the results in n->out. */
int onnx_translate(struct onnx_node *n);

static inline bool onnx_failed(const struct onnx_node *n)
{
	return n->b->err->code;
}

void onnx_set_error(const struct onnx_node *n, int code, const char *format, ...) ZDPU_PRINTF(3, 4);
/* These yield NULL, for a translator to return. */
#define onnx_invalid(n, ...) (onnx_set_error(n, -EINVAL, __VA_ARGS__), NULL)
#define onnx_unsupported(n, ...) (onnx_set_error(n, -ENOTSUP, __VA_ARGS__), NULL)

/* Whether the file names result @index. */
bool onnx_wants(const struct onnx_node *n, int index);

/* NULL if it is absent. In a function, follows a reference to the caller's attribute. */
const Zdpu__Onnx__Attribute *onnx_attr(const struct onnx_node *n, const char *name);
int64_t onnx_int(const struct onnx_node *n, const char *name, int64_t fallback);
float onnx_float(const struct onnx_node *n, const char *name, float fallback);
/* Which of @choices a string attribute is. The first is the default. */
int onnx_choose(const struct onnx_node *n, const char *name, const char *const *choices);
#define ONNX_CHOOSE(n, name, ...) onnx_choose(n, name, (const char *const[]){ __VA_ARGS__, NULL })

struct onnx_ints {
	size_t count;
	const int64_t *items;
};

struct onnx_floats {
	size_t count;
	const float *items;
};

/* The values of @input, which must be a constant, or else of attribute @name. -1 is no input. */
struct onnx_ints onnx_ints(const struct onnx_node *n, int input, const char *name);
struct onnx_floats onnx_floats(const struct onnx_node *n, int input, const char *name);
/* The same for one value. */
int64_t onnx_int_operand(const struct onnx_node *n, int input, const char *name, int64_t fallback);
float onnx_float_operand(const struct onnx_node *n, int input, const char *name, float fallback);

/* @axis counted from the front, where it may have been from the back. */
int onnx_axis(const struct onnx_node *n, int64_t axis, int rank);
unsigned int onnx_axis_mask(const struct onnx_node *n, struct onnx_ints axes, int rank);
/* Fails for too many dimensions, but leaves their values alone. */
struct zdpu_shape onnx_shape(const struct onnx_node *n, struct onnx_ints dims);

/* As the builder's functions, but folded. */
struct zdpu_tensor *onnx_emit(const struct onnx_node *n, enum zdpu_op op,
			      const struct zdpu_attrs *attrs, int count,
			      struct zdpu_tensor *const *inputs);
#define ONNX_EMIT(n, op, attrs, ...)                                                   \
	onnx_emit(n, op, attrs, ARRAY_SIZE(((struct zdpu_tensor *[]){ __VA_ARGS__ })), \
		  (struct zdpu_tensor *[]){ __VA_ARGS__ })
struct zdpu_tensor *onnx_reshape(const struct onnx_node *n, struct zdpu_tensor *x,
				 struct zdpu_shape shape);
struct zdpu_tensor *onnx_transpose(const struct onnx_node *n, struct zdpu_tensor *x,
				   const int *perm);
struct zdpu_tensor *onnx_slice(const struct onnx_node *n, struct zdpu_tensor *x, int axis,
			       int64_t begin, int64_t count);
struct zdpu_tensor *onnx_cast(const struct onnx_node *n, struct zdpu_tensor *x,
			      enum zdpu_dtype dtype);
/* @x with axis @from moved to @to. */
struct zdpu_tensor *onnx_move_axis(const struct onnx_node *n, struct zdpu_tensor *x, int from,
				   int to);
/* @op of @x and a scalar of its own type. */
struct zdpu_tensor *onnx_with_scalar(const struct onnx_node *n, enum zdpu_op op,
				     struct zdpu_tensor *x, float value);
struct zdpu_tensor *onnx_int_constant(const struct onnx_node *n, struct zdpu_shape shape,
				      const int64_t *values);
struct zdpu_tensor *onnx_integer(const struct onnx_node *n, int64_t value);
/* The int64 vector 0, 1, ... @count - 1. */
struct zdpu_tensor *onnx_iota(const struct onnx_node *n, int64_t count);

/* layers.c */

/* [N, C, W] or [N, C, H, W] as an image, or [N, C, D, H, W] as a volume; and back to that @rank. */
struct zdpu_tensor *onnx_to_channels_last(const struct onnx_node *n, struct zdpu_tensor *x);
struct zdpu_tensor *onnx_from_image(const struct onnx_node *n, struct zdpu_tensor *x, int rank);

/* attention.c */

onnx_translate_fn onnx_attention;

/* recurrent.c */

onnx_translate_fn onnx_recurrent, onnx_dynamic_lstm, onnx_reverse_sequence;

/* resize.c */

onnx_translate_fn onnx_resize;

/* sample.c */

onnx_translate_fn onnx_grid_sample;

/* quant.c */

/* Translates an ONNX_SELECTS operator, in float if its integers are quantized values. */
struct zdpu_tensor *onnx_translate_selection(struct onnx_node *n);

#endif
