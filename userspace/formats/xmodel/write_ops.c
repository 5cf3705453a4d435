// SPDX-License-Identifier: MIT
/*
 * From nodes to AMD's ops. A node becomes a "-fix" op if one means the same, or on the CPU a float
 * op between conversions if that is exact. In a DPU part the instructions do the work, so any other
 * node is written as a custom op, which AMD's runtime only passes over and zdpu reads back.
 */
#include <math.h>
#include <string.h>

#include "formats/xmodel/ops.h"
#include "formats/xmodel/xmodel.h"
#include "formats/xmodel/writer.h"
#include "ir/custom.h"
#include "ir/text.h"

static const char *const nonlinear_names[] = {
	[ZDPU_ACT_NONE] = "NONE",
	[ZDPU_ACT_RELU] = "RELU",
	[ZDPU_ACT_RELU6] = "RELU6",
	[ZDPU_ACT_LEAKY] = "LEAKYRELU",
};

/* What is being written: the node on its own types, or on floats in place of fix8. */
struct op_form {
	struct zdpu_xwriter *w;
	const struct zdpu_node *node;
	const struct zdpu_attrs *a;
	const struct zdpu_tensor *x, *y;
	bool fix;
};

/* Each gives NULL, having added nothing, if the op cannot mean the same as the node. */
typedef struct zdpu_xdraft_op *write_fn(const struct op_form *f);

void zdpu_xwriter_define(struct zdpu_xwriter *w, const struct zdpu_tensor *tensor,
			 struct zdpu_xdraft_op *op)
{
	w->values[tensor->id].inside = op;
	w->values[tensor->id].subgraph = w->draft.subgraphs.count;
}

static struct zdpu_xdraft_op *new_constant(struct zdpu_xwriter *w, const struct zdpu_tensor *like,
					   struct zdpu_shape shape, const void *data)
{
	struct zdpu_xdraft_op *op = zdpu_xdraft_op(
		&w->draft, like->dtype == ZDPU_FIX8 ? "const-fix" : "const", like->name,
		(struct zdpu_type){ like->dtype, shape }, like->position);

	zdpu_xdraft_declare(op);
	zdpu_xdraft_bytes(&op->attrs, "data", data, data ? zdpu_tensor_bytes(like) : 0);
	return op;
}

static struct zdpu_xdraft_op *op_on(struct zdpu_xwriter *w, const char *type, const char *name,
				    struct zdpu_xdraft_op *x, struct zdpu_type result, int position)
{
	struct zdpu_xdraft_op *op = zdpu_xdraft_op(&w->draft, type, name, result, position);

	zdpu_xdraft_role(op, "input", 1, &x);
	return op;
}

/* For an op that Vitis AI 2.5 lacks, and whose loader then needs the type of the result. */
static struct zdpu_xdraft_op *loads_as_custom(struct zdpu_xdraft_op *op)
{
	zdpu_xdraft_declare(op);
	return op;
}

/* Undoes what was done to @tensor to make it a port of AMD's runner. */
static struct zdpu_xdraft_op *from_port(struct zdpu_xwriter *w, struct zdpu_xdraft_op *op,
					const struct zdpu_tensor *tensor)
{
	const struct zdpu_shape shape = op->result.shape;

	if (op->result.dtype != tensor->dtype) {
		op = op_on(w, "fix2float", "", op, (struct zdpu_type){ ZDPU_FLOAT32, shape }, 0);
		zdpu_xdraft_rounding(&op->attrs, 0, ZDPU_ROUND_HALF_UP);
		op = loads_as_custom(
			op_on(w, "cast", "", op, (struct zdpu_type){ tensor->dtype, shape }, 0));
	}
	if (!zdpu_shape_equal(&shape, &tensor->shape))
		op = zdpu_xwriter_reshape(w, "", op, tensor->shape);
	return op;
}

struct zdpu_xdraft_op *zdpu_xwriter_operand(struct zdpu_xwriter *w,
					    const struct zdpu_tensor *tensor)
{
	struct zdpu_xvalue *value = &w->values[tensor->id];
	/* The format has no scalars. */
	const struct zdpu_shape shape = tensor->shape.rank ? tensor->shape : ZDPU_SHAPE(1);

	if (!value->inside || value->subgraph != w->draft.subgraphs.count)
		zdpu_xwriter_define(w, tensor,
				    tensor->data ?
					    new_constant(w, tensor, shape, tensor->data->data) :
					    from_port(w, value->outside, tensor));
	return value->inside;
}

/* Weights that the program holds unchanged are not stored again. */
static struct zdpu_xdraft_op *plain_weights(struct zdpu_xwriter *w,
					    const struct zdpu_tensor *weights,
					    struct zdpu_shape shape)
{
	for (size_t i = 0; w->program && i < w->program->verbatim.count; i++) {
		const struct zdpu_verbatim *place = &w->program->verbatim.items[i];
		struct zdpu_xdraft_op *op;

		if (place->data->data != weights->data->data ||
		    place->data->size != weights->data->size)
			continue;
		op = new_constant(w, weights, shape, NULL);
		zdpu_xdraft_locate(op, place->region, place->offset);
		return op;
	}
	if (zdpu_shape_equal(&shape, &weights->shape))
		return zdpu_xwriter_operand(w, weights);
	return new_constant(w, weights, shape, weights->data->data);
}

struct zdpu_xdraft_op *zdpu_xwriter_reshape(struct zdpu_xwriter *w, const char *name,
					    struct zdpu_xdraft_op *x, struct zdpu_shape shape)
{
	struct zdpu_xdraft_op *op =
		op_on(w, x->result.dtype == ZDPU_FIX8 ? "reshape-fix" : "reshape", name, x,
		      (struct zdpu_type){ x->result.dtype, shape }, x->position);

	zdpu_xdraft_ints(&op->attrs, "shape", shape.rank, shape.dim);
	return op;
}

/* From fix8 to float32, or the other way. */
static struct zdpu_xdraft_op *convert(const struct op_form *f, struct zdpu_xdraft_op *x,
				      enum zdpu_rounding rounding)
{
	bool widen = x->result.dtype == ZDPU_FIX8;
	int position = widen ? x->position : f->y->position;
	struct zdpu_type result = { widen ? ZDPU_FLOAT32 : ZDPU_FIX8, x->result.shape };
	struct zdpu_xdraft_op *op =
		op_on(f->w, widen ? "fix2float" : "float2fix", "", x, result, position);

	zdpu_xdraft_rounding(&op->attrs, position, rounding);
	return op;
}

static struct zdpu_xdraft_op *operand(const struct op_form *f, int index)
{
	struct zdpu_xdraft_op *op = zdpu_xwriter_operand(f->w, f->node->inputs[index]);

	return !f->fix && op->result.dtype == ZDPU_FIX8 ? convert(f, op, ZDPU_ROUND_HALF_UP) : op;
}

static struct zdpu_type result_type(const struct op_form *f)
{
	return (struct zdpu_type){ f->y->dtype == ZDPU_FIX8 && !f->fix ? ZDPU_FLOAT32 : f->y->dtype,
				   f->y->shape };
}

/* An op for the node's result, with its first @count operands as "input". */
static struct zdpu_xdraft_op *begin(const struct op_form *f, const char *type, int count)
{
	struct zdpu_xdraft_op **in = zdpu_xdraft_alloc(&f->w->draft, count, sizeof(*in)), *op;

	for (int i = 0; in && i < count; i++)
		in[i] = operand(f, i);
	op = zdpu_xdraft_op(&f->w->draft, type, f->node->name, result_type(f), f->y->position);
	if (in)
		zdpu_xdraft_role(op, "input", count, in);
	return op;
}

/* Float ops fuse nothing, so for them the activation is another op. */
static struct zdpu_xdraft_op *activate(const struct op_form *f, struct zdpu_xdraft_op *op)
{
	static const char *const types[] = { NULL, "relu", "relu6", "leaky-relu" };
	enum zdpu_activation act = f->a->act;

	if (f->fix)
		zdpu_xdraft_text(&op->attrs, "nonlinear", nonlinear_names[act]);
	else if (act)
		op = op_on(f->w, types[act], "", op, op->result, 0);
	if (act == ZDPU_ACT_LEAKY)
		zdpu_xdraft_float(&op->attrs, f->fix ? "LEAKYRELU_alpha" : "alpha",
				  ZDPU_XMODEL_LEAKY_SLOPE);
	return op;
}

static void put_pair(struct zdpu_xdraft_op *op, const char *name, const int pair[2])
{
	zdpu_xdraft_ints(&op->attrs, name, 2, (int64_t[]){ pair[1], pair[0] });
}

static void put_window(const struct op_form *f, struct zdpu_xdraft_op *op,
		       const struct zdpu_window *w)
{
	put_pair(op, "kernel", w->kernel);
	put_pair(op, "stride", w->stride);
	zdpu_xdraft_ints(&op->attrs, "pad", 4,
			 (int64_t[]){ w->pad_before[1], w->pad_after[1], w->pad_before[0],
				      w->pad_after[0] });
	if (!f->fix)
		zdpu_xdraft_text(&op->attrs, "pad_mode", "FLOOR");
}

static struct zdpu_xdraft_op *conv_weights(const struct op_form *f, bool depthwise)
{
	const struct zdpu_tensor *weights = f->node->inputs[1];
	struct zdpu_shape shape = weights->shape;
	struct zdpu_rearrangement flip = { shape.dim[0], shape.dim[1] * shape.dim[2], shape.dim[3],
					   .flip = f->node->op == ZDPU_OP_CONV_TRANSPOSE };
	size_t bytes = zdpu_tensor_bytes(weights), size = zdpu_dtype_size(weights->dtype);
	int64_t channels = f->a->groups, multiplier = shape.dim[0] / channels;
	char *data;

	if (!depthwise && !flip.flip)
		return plain_weights(f->w, weights, shape);
	data = zdpu_xdraft_alloc(&f->w->draft, 1 + depthwise, bytes);
	if (data)
		zdpu_xmodel_rearrange(&flip, data, weights->data->data, size);
	if (data && depthwise) {
		struct zdpu_rearrangement channels_last = { channels, 1, multiplier * flip.taps,
							    .inner_first = true };

		zdpu_xmodel_rearrange(&channels_last, data + bytes, data, size);
		data += bytes;
		shape = ZDPU_SHAPE(multiplier, shape.dim[1], shape.dim[2], channels);
	}
	return new_constant(f->w, weights, shape, data);
}

static struct zdpu_xdraft_op *finish_layer(const struct op_form *f, struct zdpu_xdraft_op *op,
					   struct zdpu_xdraft_op *bias)
{
	zdpu_xdraft_role(op, "bias", !!bias, &bias);
	return activate(f, op);
}

static struct zdpu_xdraft_op *write_conv(const struct op_form *f)
{
	static const char *const types[2][2][2] = {
		{ { "conv2d", "conv2d-fix" }, { "depthwise-conv2d", "depthwise-conv2d-fix" } },
		{ { "transposed-conv2d", "transposed-conv2d-fix" },
		  { "transposed-depthwise-conv2d", "transposed-depthwise-conv2d-fix" } },
	};
	const struct zdpu_window *w = &f->a->window;
	bool transposed = f->node->op == ZDPU_OP_CONV_TRANSPOSE;
	bool depthwise = f->a->groups > 1 && f->a->groups == f->x->shape.dim[ZDPU_AXIS_C];
	struct zdpu_xdraft_op *weights, *bias, *op;

	if (!f->node->inputs[1]->data || (transposed && !depthwise && f->a->groups > 1) ||
	    (w->pad_before[0] | w->pad_before[1] | w->pad_after[0] | w->pad_after[1]) < 0)
		return NULL;
	weights = conv_weights(f, depthwise);
	bias = f->node->input_count > 2 ? operand(f, 2) : NULL;
	op = begin(f, types[transposed][depthwise][f->fix], 1);
	zdpu_xdraft_role(op, "weights", 1, &weights);
	put_window(f, op, w);
	put_pair(op, "dilation", w->dilation);
	if (!transposed && !depthwise)
		zdpu_xdraft_int(&op->attrs, "group", f->a->groups);
	return finish_layer(f, op, bias);
}

/* On fix8 it is a 1x1 convolution, as AMD's compiler would make it. */
static struct zdpu_xdraft_op *write_dense(const struct op_form *f)
{
	static const struct zdpu_window point = { { 1, 1 }, { 1, 1 } };
	const struct zdpu_tensor *matrix = f->node->inputs[1];
	int64_t outputs = matrix->shape.dim[0], inputs = matrix->shape.dim[1];
	int64_t rows = zdpu_tensor_elements(f->x) / inputs;
	struct zdpu_xdraft_op *x, *weights, *bias, *op;

	if (!matrix->data || f->x->shape.rank < 2)
		return NULL;
	bias = f->node->input_count > 2 ? operand(f, 2) : NULL;
	if (!f->fix) {
		op = begin(f, "matmul", 2);
		zdpu_xdraft_flag(&op->attrs, "transpose_a", false);
		zdpu_xdraft_flag(&op->attrs, "transpose_b", true);
		return finish_layer(f, op, bias);
	}
	weights = plain_weights(f->w, matrix, ZDPU_SHAPE(outputs, 1, 1, inputs));
	x = zdpu_xwriter_reshape(f->w, "", operand(f, 0), ZDPU_SHAPE(1, 1, rows, inputs));
	op = op_on(f->w, "conv2d-fix", f->node->name, x,
		   (struct zdpu_type){ ZDPU_FIX8, ZDPU_SHAPE(1, 1, rows, outputs) },
		   f->y->position);
	zdpu_xdraft_role(op, "weights", 1, &weights);
	put_window(f, op, &point);
	return zdpu_xwriter_reshape(f->w, "", finish_layer(f, op, bias), f->y->shape);
}

static struct zdpu_xdraft_op *write_matmul(const struct op_form *f)
{
	struct zdpu_xdraft_op *op;

	if (f->x->shape.rank < 2 || f->node->inputs[1]->shape.rank < 2)
		return NULL;
	op = begin(f, "matmul", 2);
	zdpu_xdraft_flag(&op->attrs, "transpose_a", false);
	zdpu_xdraft_flag(&op->attrs, "transpose_b", false);
	return op;
}

static bool averages_as_amd(const struct op_form *f)
{
	const struct zdpu_window *w = &f->a->window;
	int factor = f->a->factor, shift = f->a->shift, their_factor, their_shift;
	bool padded = w->pad_before[0] | w->pad_before[1] | w->pad_after[0] | w->pad_after[1];
	bool overhangs = w->overhang[0] || w->overhang[1];

	if (!f->fix)
		return !factor && !overhangs;
	/* Theirs has one factor for every window. */
	if (!factor && (overhangs || (padded && !f->a->count_pad)))
		return false;
	if (!factor)
		zdpu_reciprocal((int64_t)w->kernel[0] * w->kernel[1], &factor, &shift);
	zdpu_xmodel_reciprocal(w->kernel[0], w->kernel[1], &their_factor, &their_shift);
	return ldexp(factor, -shift) == ldexp(their_factor, -their_shift);
}

static struct zdpu_xdraft_op *write_pool(const struct op_form *f)
{
	const struct zdpu_window *w = &f->a->window;
	bool average = f->node->op == ZDPU_OP_AVG_POOL;
	struct zdpu_xdraft_op *op;

	if (w->dilation[0] > 1 || w->dilation[1] > 1 || (average && !averages_as_amd(f)))
		return NULL;
	op = begin(f, f->fix ? "pool-fix" : average ? "avgpool2d" : "maxpool2d", 1);
	put_window(f, op, w);
	if (f->fix)
		zdpu_xdraft_text(&op->attrs, "type", average ? "AVG" : "MAX");
	else if (average)
		zdpu_xdraft_flag(&op->attrs, "count_include_pad", f->a->count_pad);
	return op;
}

static struct zdpu_xdraft_op *write_eltwise(const struct op_form *f)
{
	struct zdpu_xdraft_op *op;

	for (int i = 0; i < f->node->input_count; i++)
		if (!zdpu_shape_equal(&f->node->inputs[i]->shape, &f->y->shape))
			return NULL;
	if (f->a->rounding != ZDPU_ROUND_HALF_UP)
		return NULL;
	op = begin(f, "eltwise-fix", f->node->input_count);
	zdpu_xdraft_text(&op->attrs, "type", f->node->op == ZDPU_OP_MUL ? "MUL" : "ADD");
	if (f->node->op != ZDPU_OP_RELU)
		return activate(f, op);
	zdpu_xdraft_text(&op->attrs, "nonlinear", nonlinear_names[ZDPU_ACT_RELU]);
	return op;
}

/* An op without attributes. */
static struct zdpu_xdraft_op *write_plain(const struct op_form *f)
{
	struct zdpu_xdraft_op *op = begin(f, zdpu_xmodel_type(f->node->op), f->node->input_count);

	return zdpu_op_is(f->node->op, ZDPU_OPF_FUSES_ACT) ? activate(f, op) : op;
}

static struct zdpu_xdraft_op *write_with_alpha(const struct op_form *f)
{
	struct zdpu_xdraft_op *op = write_plain(f);

	zdpu_xdraft_float(&op->attrs, "alpha", f->a->alpha);
	return op;
}

static struct zdpu_xdraft_op *write_clip(const struct op_form *f)
{
	if (f->a->alpha == 0 && f->a->beta == 6)
		return begin(f, "relu6", 1);
	return f->a->alpha == -1 && f->a->beta == 1 ? begin(f, "hard-tanh", 1) : NULL;
}

static struct zdpu_xdraft_op *write_hard_sigmoid(const struct op_form *f)
{
	struct zdpu_xdraft_op *op;

	if (!zdpu_is_dpu_hard_sigmoid(f->a))
		return NULL;
	if (!f->fix)
		return write_plain(f);
	op = begin(f, "hard-sigmoid-fix", 1);
	zdpu_xdraft_int(&op->attrs, "hsigmoid_in", f->x->position);
	zdpu_xdraft_int(&op->attrs, "shift_hsigmoid",
			ZDPU_XMODEL_GATE_BITS + f->x->position - f->y->position);
	return op;
}

static struct zdpu_xdraft_op *write_affine(const struct op_form *f)
{
	struct zdpu_xdraft_op *scale = operand(f, 1);
	struct zdpu_xdraft_op *bias = f->node->input_count > 2 ? operand(f, 2) : NULL;
	struct zdpu_xdraft_op *op = begin(f, "scale", 1);

	zdpu_xdraft_role(op, "scale", 1, &scale);
	if (bias)
		zdpu_xdraft_role(op, "bias", 1, &bias);
	zdpu_xdraft_int(&op->attrs, "axis", f->a->axis);
	return activate(f, op);
}

static struct zdpu_xdraft_op *write_along_axis(const struct op_form *f)
{
	struct zdpu_xdraft_op *op = begin(f, f->fix ? "concat-fix" : zdpu_xmodel_type(f->node->op),
					  f->node->input_count);

	zdpu_xdraft_int(&op->attrs, "axis", f->a->axis);
	return op;
}

static struct zdpu_xdraft_op *cast(const struct op_form *f, struct zdpu_xdraft_op *x)
{
	return loads_as_custom(op_on(f->w, "cast", f->node->name, x, result_type(f), 0));
}

static struct zdpu_xdraft_op *write_mish(const struct op_form *f)
{
	return loads_as_custom(write_plain(f));
}

static struct zdpu_xdraft_op *write_cast(const struct op_form *f)
{
	return cast(f, operand(f, 0));
}

/* AMD's keeps the axis, and gives floats. */
static struct zdpu_xdraft_op *write_arg_max(const struct op_form *f)
{
	struct zdpu_type kept = { ZDPU_FLOAT32, f->x->shape };
	struct zdpu_xdraft_op *op;

	if (f->a->last || f->y->dtype == ZDPU_FIX8)
		return NULL;
	kept.shape.dim[f->a->axis] = 1;
	op = loads_as_custom(op_on(f->w, "argmax", f->node->name, operand(f, 0), kept, 0));
	zdpu_xdraft_int(&op->attrs, "axis", f->a->axis);
	return cast(f, f->a->keep_dims ? op : zdpu_xwriter_reshape(f->w, "", op, f->y->shape));
}

/* AMD's runner moves only fixed point, and its samples read a fix point from every port. */
static struct zdpu_xdraft_op *write_arg_max_on_dpu(const struct op_form *f)
{
	struct zdpu_xdraft_op *op =
		op_on(f->w, "argmax-fix", f->node->name, zdpu_xwriter_operand(f->w, f->x),
		      (struct zdpu_type){ ZDPU_FIX8, f->y->shape }, 0);

	zdpu_xdraft_int(&op->attrs, "axis", f->a->axis);
	return loads_as_custom(op);
}

static struct zdpu_xdraft_op *write_reduction(const struct op_form *f)
{
	int64_t axes[ZDPU_MAX_RANK];
	struct zdpu_xdraft_op *op;
	size_t count = 0;

	if (f->a->factor || !f->a->axes)
		return NULL;
	for (int axis = 0; axis < f->x->shape.rank; axis++)
		if (f->a->axes >> axis & 1)
			axes[count++] = axis;
	op = write_plain(f);
	zdpu_xdraft_ints(&op->attrs, "axis", count, axes);
	zdpu_xdraft_flag(&op->attrs, "keep_dims", f->a->keep_dims);
	return op;
}

static struct zdpu_xdraft_op *write_reshape(const struct op_form *f)
{
	if (f->fix && f->x->position != f->y->position)
		return NULL;
	return zdpu_xwriter_reshape(f->w, f->node->name, operand(f, 0), f->y->shape);
}

static struct zdpu_xdraft_op *write_transpose(const struct op_form *f)
{
	struct zdpu_xdraft_op *op = write_plain(f);
	int64_t order[ZDPU_MAX_RANK];

	for (int axis = 0; axis < ZDPU_MAX_RANK; axis++)
		order[axis] = f->a->perm[axis];
	zdpu_xdraft_ints(&op->attrs, "order", f->y->shape.rank, order);
	return op;
}

static struct zdpu_xdraft_op *write_slice(const struct op_form *f)
{
	int rank = f->y->shape.rank;
	int64_t end[ZDPU_MAX_RANK];
	struct zdpu_xdraft_op *op;

	for (int axis = 0; axis < rank; axis++) {
		if (f->a->step[axis] < 0)
			return NULL;
		end[axis] = f->a->begin[axis] + (f->y->shape.dim[axis] - 1) * f->a->step[axis] + 1;
	}
	op = begin(f, "strided_slice", 1);
	zdpu_xdraft_ints(&op->attrs, "begin", rank, f->a->begin);
	zdpu_xdraft_ints(&op->attrs, "end", rank, end);
	zdpu_xdraft_ints(&op->attrs, "strides", rank, f->a->step);
	return op;
}

static struct zdpu_xdraft_op *write_pad(const struct op_form *f)
{
	static const char *const modes[ZDPU_PAD_WRAP + 1] = {
		[ZDPU_PAD_CONSTANT] = "CONSTANT",
		[ZDPU_PAD_REFLECT] = "REFLECT",
		[ZDPU_PAD_SYMMETRIC] = "SYMMETRIC",
	};
	int64_t paddings[2 * ZDPU_MAX_RANK];
	float values[2 * ZDPU_MAX_RANK];
	int count = 2 * f->y->shape.rank;
	struct zdpu_xdraft_op *op;

	if (!modes[f->a->pad_mode])
		return NULL;
	for (int i = 0; i < count; i++) {
		paddings[i] = i % 2 ? f->a->after[i / 2] : f->a->before[i / 2];
		values[i] = f->a->value;
	}
	op = write_plain(f);
	zdpu_xdraft_ints(&op->attrs, "paddings", count, paddings);
	zdpu_xdraft_text(&op->attrs, "mode", modes[f->a->pad_mode]);
	zdpu_xdraft_floats(&op->attrs, "constant_values", count, values);
	return op;
}

static struct zdpu_xdraft_op *write_blocks(const struct op_form *f)
{
	struct zdpu_xdraft_op *op = begin(f, "tile-fix", 1);

	zdpu_xdraft_flag(&op->attrs, "reverse", f->node->op == ZDPU_OP_DEPTH_TO_SPACE);
	zdpu_xdraft_int(&op->attrs, "stride", (int)f->a->count);
	return op;
}

static bool samples_as_amd(const struct zdpu_attrs *a)
{
	bool linear = a->filter == ZDPU_FILTER_LINEAR, nearest = a->filter == ZDPU_FILTER_NEAREST;

	switch (a->coordinates) {
	case ZDPU_COORD_ASYMMETRIC:
		return linear || (nearest && a->rounding == ZDPU_ROUND_FLOOR);
	case ZDPU_COORD_ALIGN_CORNERS:
		return linear || (nearest && a->rounding == ZDPU_ROUND_HALF_UP);
	case ZDPU_COORD_TF_HALF_PIXEL:
		return nearest && a->rounding == ZDPU_ROUND_FLOOR;
	case ZDPU_COORD_PYTORCH_HALF_PIXEL:
		return linear && a->shape.dim[ZDPU_AXIS_H] > 1 && a->shape.dim[ZDPU_AXIS_W] > 1;
	default:
		return linear;
	}
}

static struct zdpu_xdraft_op *write_resize(const struct op_form *f)
{
	enum zdpu_coordinates coordinates = f->a->coordinates;
	struct zdpu_xdraft_op *op;
	float scale[2];

	for (int side = 0; side < 2; side++) {
		float in = (float)f->x->shape.dim[ZDPU_AXIS_H + side];
		float out = (float)f->y->shape.dim[ZDPU_AXIS_H + side];

		/* The size is inferred again from the scale, by truncation. */
		scale[1 - side] = in * (out / in) < out ? nextafterf(out / in, INFINITY) : out / in;
		if ((f->a->scale[side] && (double)f->a->scale[side] * in != out) ||
		    (f->fix && out < in))
			return NULL;
	}
	if (!samples_as_amd(f->a))
		return NULL;
	op = begin(f, f->fix ? "upsample-fix" : "resize", 1);
	zdpu_xdraft_text(&op->attrs, "mode",
			 f->a->filter == ZDPU_FILTER_LINEAR ? "BILINEAR" : "NEAREST");
	zdpu_xdraft_floats(&op->attrs, "scale", 2, scale);
	zdpu_xdraft_flag(&op->attrs, "align_corners", coordinates == ZDPU_COORD_ALIGN_CORNERS);
	zdpu_xdraft_flag(&op->attrs, "half_pixel_centers",
			 coordinates != ZDPU_COORD_ALIGN_CORNERS &&
				 coordinates != ZDPU_COORD_ASYMMETRIC);
	return op;
}

/* The work is in the conversions that surround every float form. */
static struct zdpu_xdraft_op *write_convert(const struct op_form *f)
{
	struct zdpu_xdraft_op *x;

	if (f->a->rounding > ZDPU_ROUND_HALF_AWAY ||
	    (f->a->act == ZDPU_ACT_RELU6 && f->y->dtype == ZDPU_FIX8))
		return NULL;
	x = operand(f, 0);
	if (f->x->dtype == ZDPU_FLOAT32 && f->y->dtype == ZDPU_FLOAT32)
		x = zdpu_xwriter_reshape(f->w, f->node->name, x, f->y->shape);
	return activate(f, x);
}

static struct zdpu_xdraft_op *write_fake_quant(const struct op_form *f)
{
	const struct zdpu_tensor *scale = f->node->inputs[1], *zero = f->node->inputs[2];
	struct zdpu_xdraft_op *op;
	int exponent;

	if (!scale->data || !zero->data || zdpu_tensor_elements(scale) != 1 ||
	    zdpu_tensor_elements(zero) != 1 || zero->dtype != ZDPU_INT8 ||
	    *(const int8_t *)zero->data->data || f->a->rounding > ZDPU_ROUND_HALF_AWAY ||
	    frexpf(*(const float *)scale->data->data, &exponent) != 0.5f)
		return NULL;
	op = begin(f, "fix", 1);
	zdpu_xdraft_rounding(&op->attrs, 1 - exponent, f->a->rounding);
	return op;
}

static const struct {
	write_fn *fix, *real;
} writers[ZDPU_OP_COUNT] = {
	[ZDPU_OP_CONV] = { write_conv, write_conv },
	[ZDPU_OP_CONV_TRANSPOSE] = { write_conv, write_conv },
	[ZDPU_OP_DENSE] = { write_dense, write_dense },
	[ZDPU_OP_AFFINE] = { NULL, write_affine },
	[ZDPU_OP_MATMUL] = { NULL, write_matmul },
	[ZDPU_OP_MAX_POOL] = { write_pool, write_pool },
	[ZDPU_OP_AVG_POOL] = { write_pool, write_pool },
	[ZDPU_OP_ADD] = { write_eltwise, write_plain },
	[ZDPU_OP_MUL] = { write_eltwise, write_plain },
	[ZDPU_OP_SUB] = { NULL, write_plain },
	[ZDPU_OP_DIV] = { NULL, write_plain },
	[ZDPU_OP_MIN] = { NULL, write_plain },
	[ZDPU_OP_MAX] = { NULL, write_plain },
	[ZDPU_OP_RELU] = { write_eltwise, write_plain },
	[ZDPU_OP_CLIP] = { NULL, write_clip },
	[ZDPU_OP_LEAKY_RELU] = { NULL, write_with_alpha },
	[ZDPU_OP_ELU] = { NULL, write_with_alpha },
	[ZDPU_OP_HARD_SIGMOID] = { write_hard_sigmoid, write_hard_sigmoid },
	[ZDPU_OP_HARD_SWISH] = { NULL, write_plain },
	[ZDPU_OP_SIGMOID] = { NULL, write_plain },
	[ZDPU_OP_SILU] = { NULL, write_plain },
	[ZDPU_OP_TANH] = { NULL, write_plain },
	[ZDPU_OP_GELU] = { NULL, write_plain },
	[ZDPU_OP_MISH] = { NULL, write_mish },
	[ZDPU_OP_EXP] = { NULL, write_plain },
	[ZDPU_OP_NEG] = { NULL, write_plain },
	[ZDPU_OP_REDUCE_SUM] = { NULL, write_reduction },
	[ZDPU_OP_REDUCE_MEAN] = { NULL, write_reduction },
	[ZDPU_OP_REDUCE_MAX] = { NULL, write_reduction },
	[ZDPU_OP_REDUCE_PROD] = { NULL, write_reduction },
	[ZDPU_OP_ARG_MAX] = { NULL, write_arg_max },
	[ZDPU_OP_SOFTMAX] = { NULL, write_along_axis },
	[ZDPU_OP_RESHAPE] = { write_reshape, write_reshape },
	[ZDPU_OP_TRANSPOSE] = { NULL, write_transpose },
	[ZDPU_OP_SLICE] = { NULL, write_slice },
	[ZDPU_OP_CONCAT] = { write_along_axis, write_along_axis },
	[ZDPU_OP_PAD] = { NULL, write_pad },
	[ZDPU_OP_DEPTH_TO_SPACE] = { write_blocks },
	[ZDPU_OP_SPACE_TO_DEPTH] = { write_blocks },
	[ZDPU_OP_RESIZE] = { write_resize, write_resize },
	[ZDPU_OP_CONVERT] = { write_eltwise, write_convert },
	[ZDPU_OP_CAST] = { NULL, write_cast },
	[ZDPU_OP_FAKE_QUANT] = { NULL, write_fake_quant },
};

/* Whether a float op between conversions gives what the node gives on fix8. */
static bool exact_in_float(const struct zdpu_node *node)
{
	switch (node->op) {
	case ZDPU_OP_ADD: /* it floors the finer input */
		if (abs(node->inputs[0]->position - node->inputs[1]->position) > 2)
			return false;
		return node->attrs.act != ZDPU_ACT_RELU6;
	case ZDPU_OP_MUL:
		return node->attrs.act != ZDPU_ACT_RELU6;
	case ZDPU_OP_MIN:
	case ZDPU_OP_MAX:
	case ZDPU_OP_REDUCE_MAX:
	case ZDPU_OP_ARG_MAX:
	case ZDPU_OP_CONVERT:
		return true;
	default:
		return zdpu_op_is(node->op, ZDPU_OPF_MOVEMENT) || zdpu_xmodel_tabulates(node->op);
	}
}

static struct zdpu_xdraft_op *write_known(struct op_form *f)
{
	enum zdpu_op op = f->node->op;
	struct zdpu_xdraft_op *result = NULL;
	bool fixed = f->x->dtype == ZDPU_FIX8;

	if (f->w->program && op == ZDPU_OP_ARG_MAX)
		return write_arg_max_on_dpu(f);
	f->fix = fixed && f->y->dtype == ZDPU_FIX8;
	if (f->fix && writers[op].fix)
		result = writers[op].fix(f);
	if (result || f->w->program || !writers[op].real || (fixed && !exact_in_float(f->node)))
		return result;

	f->fix = false;
	result = writers[op].real(f);
	if (!result || f->y->dtype != ZDPU_FIX8)
		return result;
	return convert(f, result, op == ZDPU_OP_CONVERT ? f->a->rounding : ZDPU_ROUND_HALF_UP);
}

/* The node alone in a graph, with every operand an input. */
static int describe_node(const struct zdpu_node *node, struct zdpu_graph *graph,
			 struct zdpu_buffer *text, struct zdpu_error *err)
{
	struct zdpu_builder b = zdpu_builder_append(graph, err);
	struct zdpu_tensor **in =
		zdpu_arena_alloc(&graph->arena, node->input_count, sizeof(*in), err);

	if (!in)
		return -ENOMEM;
	for (int i = 0; i < node->input_count; i++)
		in[i] = zdpu_graph_add_input(graph, "", node->inputs[i]->dtype,
					     &node->inputs[i]->shape, err);
	if (zdpu_graph_add_output(
		    graph, "", zdpu_emit(&b, node->op, &node->attrs, node->input_count, in), err))
		return err->code;
	return zdpu_graph_print(text, graph, NULL, NULL, err);
}

static bool fits_int32(const int64_t *values, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (values[i] != (int32_t)values[i])
			return false;
	return true;
}

/* AMD's runtime tells text from bytes, which the IR does not. */
static void put_string(struct zdpu_xdraft_attrs *attrs, const char *name, const char *data,
		       size_t size)
{
	char *text = zdpu_xdraft_alloc(attrs->draft, size + 1, 1);
	size_t plain = 0;

	while (plain < size && data[plain] >= ' ' && data[plain] <= '~')
		plain++;
	if (text && plain == size)
		zdpu_xdraft_text(attrs, name, memcpy(text, data, size));
	else
		zdpu_xdraft_bytes(attrs, name, data, size);
}

static bool put_attribute(struct zdpu_xdraft_attrs *attrs, const char *name,
			  const struct zdpu_tensor *value)
{
	size_t count = zdpu_tensor_elements(value);
	const void *data = value->data->data;

	if (zdpu_xmodel_declares(name) || attrs->count == ZDPU_XDRAFT_ATTRS)
		return false;
	if (value->dtype == ZDPU_UINT8)
		put_string(attrs, name, data, count);
	else if (value->dtype == ZDPU_FLOAT32 && value->shape.rank)
		zdpu_xdraft_floats(attrs, name, count, data);
	else if (value->dtype == ZDPU_FLOAT32)
		zdpu_xdraft_float(attrs, name, *(const float *)data);
	else if (value->dtype != ZDPU_INT64 || !fits_int32(data, count))
		return false;
	else if (value->shape.rank)
		zdpu_xdraft_ints(attrs, name, count, data);
	else
		zdpu_xdraft_int(attrs, name, (int)*(const int64_t *)data);
	return true;
}

static int put_custom_attributes(const struct op_form *f, struct zdpu_xdraft_op *op)
{
	struct zdpu_xdraft *draft = &f->w->draft;
	int first = zdpu_operand_count(f->node);

	for (int i = first; i < f->node->input_count; i++) {
		const char *name = zdpu_custom_key(f->a, i - first, &draft->arena, draft->err);

		if (!name)
			return -ENOMEM;
		if (!put_attribute(&op->attrs, name, f->node->inputs[i]))
			return zdpu_fail(draft->err, -ENOTSUP,
					 "an .xmodel cannot hold the attribute '%s' of %s", name,
					 f->a->text);
	}
	return 0;
}

static struct zdpu_xdraft_op *write_custom(struct op_form *f)
{
	struct zdpu_xdraft *draft = &f->w->draft;
	struct zdpu_buffer text = { 0 };
	struct zdpu_xdraft_op *op;
	struct zdpu_graph *graph;
	const char *copy = NULL;

	f->fix = true;
	op = begin(f, f->a->text ?: "", zdpu_operand_count(f->node));
	zdpu_xdraft_declare(op);
	if (f->node->op == ZDPU_OP_CUSTOM)
		return op;

	graph = zdpu_graph_new(draft->err);
	if (graph && !describe_node(f->node, graph, &text, draft->err))
		copy = zdpu_arena_printf(&draft->arena, draft->err, "%s", text.data);
	zdpu_graph_del(graph);
	zdpu_buffer_fini(&text);
	op->type = zdpu_arena_printf(&draft->arena, draft->err, ZDPU_XMODEL_OWN_TYPE "%s",
				     zdpu_op_info(f->node->op)->name);
	zdpu_xdraft_text(&op->attrs, ZDPU_XMODEL_OWN_ATTRIBUTE, copy);
	draft->failed |= !copy || !op->type;
	return op;
}

int zdpu_xwriter_node(struct zdpu_xwriter *w, const struct zdpu_node *node)
{
	struct op_form f = { w, node, &node->attrs, .y = node->outputs[0] };
	struct zdpu_xdraft_op *op;

	f.x = node->input_count ? node->inputs[0] : f.y;
	op = node->op == ZDPU_OP_CUSTOM ? write_custom(&f) : write_known(&f);
	/* Users of AMD's runner do the conversions at the model's ends themselves. */
	if (!op && (w->program || node->part == ZDPU_NO_PART))
		op = write_custom(&f);
	if (!op)
		return zdpu_fail(w->draft.err, -ENOTSUP,
				 "AMD's runtime has no CPU op for this %s %s",
				 zdpu_dtype_name(f.x->dtype), zdpu_op_info(node->op)->name);
	op->tensor_name = f.y->name;
	zdpu_xwriter_define(w, f.y, op);
	w->values[f.y->id].outside = op;
	return put_custom_attributes(&f, op);
}
