/* SPDX-License-Identifier: MIT */
/* What the files of shape inference share. */
#ifndef ZDPU_IR_INFER_RULES_H
#define ZDPU_IR_INFER_RULES_H

#include <inttypes.h>

#include "ir/infer.h"

/* A node under inference. Its first result starts out with the type of its first input. */
struct zdpu_inference {
	enum zdpu_op op;
	const struct zdpu_attrs *attrs;
	int count;
	struct zdpu_tensor *const *in;
	struct zdpu_type *out;
	struct zdpu_error *err;
};

#define zdpu_invalid(node, ...) zdpu_fail((node)->err, -EINVAL, __VA_ARGS__)
#define SHAPE_OF(tensor) (zdpu_shape_text(&(tensor)->shape).text)

/* Each yields 0, or sets an error that names the operand. @types is a mask of ZDPU_TYPES_*. */
int zdpu_expect_type(const struct zdpu_inference *node, int input, unsigned int types);
/* Inputs from @first on have one type. */
int zdpu_expect_same_types(const struct zdpu_inference *node, int first);
int zdpu_expect_rank(const struct zdpu_inference *node, int input, int low, int high);
/* The axis attribute is an axis of the first input. */
int zdpu_expect_axis(const struct zdpu_inference *node);
int zdpu_expect_range(const struct zdpu_inference *node, const char *what, int64_t value,
		      int64_t low, int64_t high);
/* The factor and shift attributes of an average. */
int zdpu_expect_factor(const struct zdpu_inference *node);

/* The rules that ops.def names. The number of inputs and the type of the first are checked. */
typedef int zdpu_infer_fn(const struct zdpu_inference *node);

#define ZDPU_OP(NAME, name, least, most, results, class, data, keys, shape) \
	zdpu_infer_fn zdpu_infer_##shape;
#include "ir/ops.def"

#endif
