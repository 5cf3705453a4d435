/* SPDX-License-Identifier: MIT */
/*
 * Putting an ONNX file together. As with a zdpu_buffer, a failure is remembered rather than
 * returned: later calls do nothing, and zdpu_onnx_out_pack() reports it.
 */
#ifndef ZDPU_FORMATS_ONNX_OUT_H
#define ZDPU_FORMATS_ONNX_OUT_H

#include "formats/onnx/onnx.h"
#include "ir/names.h"

typedef ZDPU_VEC(Zdpu__Onnx__ValueInfo *) zdpu_onnx_infos;

/* Set @err and @opset, and leave the rest zero. */
struct zdpu_onnx_out {
	struct zdpu_error *err;
	int opset;
	bool failed, has_custom;
	ZDPU_VEC(Zdpu__Onnx__Node *) nodes;
	ZDPU_VEC(Zdpu__Onnx__Tensor *) initializers;
	zdpu_onnx_infos inputs, outputs, others;
	struct zdpu_names value_names, node_names;
	struct zdpu_buffer metadata;
	struct zdpu_arena arena;
};

void zdpu_onnx_out_fini(struct zdpu_onnx_out *out);
/* The file, for free(). */
void *zdpu_onnx_out_pack(struct zdpu_onnx_out *out, size_t *size);

/* Zeroed and kept until the end; NULL after a failure. */
void *zdpu_onnx_alloc(struct zdpu_onnx_out *out, size_t count, size_t size);
/* A name that no other value has. Values are told apart by this pointer. */
char *zdpu_onnx_name(struct zdpu_onnx_out *out, const char *stem, const char *suffix);
void zdpu_onnx_declare(struct zdpu_onnx_out *out, zdpu_onnx_infos *list, char *name,
		       const struct zdpu_tensor *type);

/* Each returns the name of a new initializer. @data must last until the file is packed. */
char *zdpu_onnx_constant(struct zdpu_onnx_out *out, char *name, enum zdpu_dtype dtype,
			 const struct zdpu_shape *shape, const void *data);
char *zdpu_onnx_integers(struct zdpu_onnx_out *out, const char *stem, const int64_t *values,
			 int count);
char *zdpu_onnx_filled(struct zdpu_onnx_out *out, const char *stem, enum zdpu_dtype dtype,
		       struct zdpu_shape shape, double value);

/* Starts a node, to which the calls below add. It takes its result's name if @name is empty. */
void zdpu_onnx_node(struct zdpu_onnx_out *out, const char *type, const char *name, int input_count,
		    char *const *inputs, int output_count, char *const *outputs);
/* A node with one result, whose name it returns. */
char *zdpu_onnx_op(struct zdpu_onnx_out *out, const char *type, const char *name, char *result,
		   int input_count, char *const *inputs);
#define ZDPU_ONNX_OP(out, type, name, result, ...)                                     \
	zdpu_onnx_op(out, type, name, result, ARRAY_SIZE(((char *[]){ __VA_ARGS__ })), \
		     (char *[]){ __VA_ARGS__ })

void zdpu_onnx_set_int(struct zdpu_onnx_out *out, const char *name, int64_t value);
void zdpu_onnx_set_ints(struct zdpu_onnx_out *out, const char *name, const int *values, int count);
void zdpu_onnx_set_float(struct zdpu_onnx_out *out, const char *name, float value);
void zdpu_onnx_set_floats(struct zdpu_onnx_out *out, const char *name, const float *values,
			  int count);
void zdpu_onnx_set_strings(struct zdpu_onnx_out *out, const char *name, const char *const *values,
			   int count);
void zdpu_onnx_set_string(struct zdpu_onnx_out *out, const char *name, const char *value);
/* An attribute of a custom operator, as ir/custom.h has it. */
void zdpu_onnx_set_array(struct zdpu_onnx_out *out, const char *name,
			 const struct zdpu_tensor *value);
/* Says that the node is not one of the standard's. */
void zdpu_onnx_set_custom(struct zdpu_onnx_out *out);

/* Gives the result of a node another name, for its readers too. False if no node makes it. */
bool zdpu_onnx_rename(struct zdpu_onnx_out *out, const char *old, char *name);

#endif
