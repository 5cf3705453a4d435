// SPDX-License-Identifier: MIT
#include "formats/xmodel/ops.h"
#include "formats/xmodel/xmodel.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#include "formats/xmodel/functions.h"
#include "ir/custom.h"
#include "ir/infer.h"
#include "ir/text.h"

/* What the DPU's hard sigmoid is, relative to the true one. */
#define HARD_SIGMOID_GAIN (6 * 2731.0 / 16384)
/* Corrections are stored as float32, and some were typed with few digits. */
#define CORRECTION_TOLERANCE 1e-5

static struct zdpu_tensor *value_of(struct zdpu_xreader *r, const struct zdpu_xop *operand)
{
	if (!operand->tensor)
		return zdpu_xreader_fail(
			r, -EINVAL, "it reads '%s', of a subgraph that comes later", operand->name);
	return operand->tensor;
}

struct zdpu_tensor *zdpu_xreader_operand(struct zdpu_xreader *r, const char *role, size_t index)
{
	const struct zdpu_xop *operand = zdpu_xop_operand(&r->file, r->op, role, index);

	if (!operand)
		return zdpu_xreader_fail(r, -EINVAL, "it lacks operand %zu of '%s'", index, role);
	return value_of(r, operand);
}

static struct zdpu_tensor *input(struct zdpu_xreader *r)
{
	return zdpu_xreader_operand(r, "input", 0);
}

/* Every needed operand, those of "input" first, in an array that lives as long as the graph. */
static struct zdpu_tensor **all_operands(struct zdpu_xreader *r, int *count)
{
	const Zdpu__Xmodel__Op *message = r->op->message;
	struct zdpu_tensor **operands;
	size_t total = 0;

	for (size_t i = 0; i < message->n_args; i++)
		total += message->args[i]->n_ops;
	operands = zdpu_arena_alloc(&r->b.graph->arena, total, sizeof(*operands), r->b.err);
	*count = 0;
	for (size_t pass = 0; operands && pass < 2 * message->n_args; pass++) {
		const Zdpu__Xmodel__Argument *arg = message->args[pass % message->n_args];

		if (!strcmp(arg->role, "input") != (pass < message->n_args))
			continue;
		for (size_t i = 0; i < arg->n_ops; i++) {
			const struct zdpu_xop *operand = zdpu_xfile_find(&r->file, arg->ops[i]);

			if (!operand->needed)
				continue;
			operands[*count] = value_of(r, operand);
			if (!operands[(*count)++])
				return NULL;
		}
	}
	return operands;
}

static struct zdpu_tensor **some_operands(struct zdpu_xreader *r, int *count)
{
	struct zdpu_tensor **operands = all_operands(r, count);

	if (operands && !*count)
		return zdpu_xreader_fail(r, -EINVAL, "it has no input");
	return operands;
}

struct zdpu_tensor *zdpu_xreader_place(struct zdpu_xreader *r, struct zdpu_tensor *tensor)
{
	return tensor && tensor->dtype == ZDPU_FIX8 ? zdpu_with_position(tensor, r->position) :
						      tensor;
}

bool zdpu_xreader_activation(const struct zdpu_xreader *r, enum zdpu_activation *act)
{
	const char *name = zdpu_xattr_text(r->op->attrs, "nonlinear");

	*act = ZDPU_ACT_NONE;
	if (!strcmp(name, "RELU"))
		*act = ZDPU_ACT_RELU;
	else if (!strcmp(name, "RELU6"))
		*act = ZDPU_ACT_RELU6;
	else if (!strcmp(name, "LEAKYRELU") &&
		 zdpu_xattr_float(r->op->attrs, "LEAKYRELU_alpha", ZDPU_XMODEL_LEAKY_SLOPE) ==
			 ZDPU_XMODEL_LEAKY_SLOPE)
		*act = ZDPU_ACT_LEAKY;
	return *act || !*name || !strcmp(name, "NONE");
}

/* An axis outside the shape stays outside it, for inference to refuse. */
static int read_axis(const struct zdpu_xreader *r, int rank)
{
	int axis = zdpu_xattr_item(r->op->attrs, "axis", 0, -1);

	return axis < 0 ? axis + rank : axis;
}

static struct zdpu_tensor *read_data(struct zdpu_xreader *r, enum zdpu_op op)
{
	return zdpu_graph_add_input(r->b.graph, r->op->tensor_name, r->dtype, &r->shape, r->b.err);
}

static struct zdpu_blob *slice_parameters(struct zdpu_xreader *r)
{
	int region = zdpu_xattr_int(r->op->tensor_attrs, "reg_id", -1);
	int offset = zdpu_xattr_int(r->op->tensor_attrs, "ddr_addr", -1);
	struct zdpu_verbatim verbatim = { .region = region, .offset = offset };

	if (region < 0 || region >= ZDPU_PROGRAM_REGIONS || offset < 0 ||
	    !r->program->regions[region].data)
		return zdpu_xreader_fail(r, -EINVAL,
					 "it has no data, and no place among the parameters");
	if (zdpu_vec_reserve(&r->program->verbatim, 1, r->b.err))
		return NULL;
	verbatim.data = zdpu_blob_slice(r->program->regions[region].data, offset,
					zdpu_shape_elements(&r->shape) * zdpu_dtype_size(r->dtype),
					r->b.err);
	if (verbatim.data)
		r->program->verbatim.items[r->program->verbatim.count++] = verbatim;
	return zdpu_blob_get(verbatim.data);
}

static struct zdpu_tensor *read_const(struct zdpu_xreader *r, enum zdpu_op op)
{
	ProtobufCBinaryData bytes = zdpu_xattr_bytes(r->op->attrs, "data");
	struct zdpu_tensor *constant;
	struct zdpu_blob *data;

	/* Old compilers keep a copy, but only the parameters are known to follow our rules. */
	r->op->from_blob = r->program && zdpu_shape_elements(&r->shape) &&
			   (!bytes.len || r->storage == ZDPU_XSTORAGE_IN_PARAMETERS);
	data = r->op->from_blob ? slice_parameters(r) :
				  zdpu_blob_copy(bytes.data, bytes.len, r->b.err);
	if (!data)
		return NULL;
	constant = zdpu_constant_new(r->b.graph, r->op->tensor_name, r->dtype, &r->shape, data,
				     r->b.err);
	zdpu_blob_put(data);
	return constant;
}

static int read_rounding(const struct zdpu_xreader *r, enum zdpu_rounding *rounding)
{
	const char *mode = zdpu_xattr_text(r->op->attrs, "round_mode");

	for (*rounding = 0; *rounding < ARRAY_SIZE(zdpu_xmodel_round_modes); ++*rounding)
		if (!*mode || !strcmp(mode, zdpu_xmodel_round_modes[*rounding]))
			return 0;
	return zdpu_fail(r->b.err, -ENOTSUP, "there is no rounding mode '%s'", mode);
}

static struct zdpu_tensor *read_fix(struct zdpu_xreader *r, enum zdpu_op op)
{
	static const enum zdpu_dtype integers[2][2] = { { ZDPU_UINT8, ZDPU_INT8 },
							{ ZDPU_UINT16, ZDPU_INT16 } };
	int bits = zdpu_xattr_int(r->op->attrs, "bit_width", 8);
	int position = zdpu_xattr_int(r->op->attrs, "fix_point", INT_MAX);
	bool is_signed = zdpu_xattr_int(r->op->attrs, "if_signed", 1);
	struct zdpu_attrs attrs = { 0 };

	if (bits != 8 && bits != 16)
		return zdpu_xreader_fail(r, -ENOTSUP, "it rounds to %d bits, and the DPU has 8",
					 bits);
	if (position < -ZDPU_MAX_POSITION || position > ZDPU_MAX_POSITION)
		return zdpu_xreader_fail(r, -EINVAL, "its fix point is missing or beyond %d",
					 ZDPU_MAX_POSITION);
	if (read_rounding(r, &attrs.rounding))
		return NULL;
	return ZDPU_EMIT(&r->b, op, &attrs, input(r), zdpu_emit_scalar(&r->b, ldexpf(1, -position)),
			 zdpu_emit_constant(&r->b, integers[bits == 16][is_signed],
					    (struct zdpu_shape){ 0 }, NULL));
}

/* A function of one float between two conversions is a table on fix8, which is far quicker. */
static struct zdpu_node *tabulated(const struct zdpu_xreader *r, const struct zdpu_tensor *x)
{
	struct zdpu_node *function = x->producer, *widen;

	if (!function || function->part != r->b.part || !zdpu_xmodel_tabulates(function->op))
		return NULL;
	widen = function->inputs[0]->producer;
	if (!widen || widen->part != r->b.part || widen->op != ZDPU_OP_CONVERT ||
	    widen->attrs.act || widen->inputs[0]->dtype != ZDPU_FIX8)
		return NULL;
	return function;
}

static struct zdpu_tensor *read_conversion(struct zdpu_xreader *r, enum zdpu_op op)
{
	struct zdpu_attrs attrs = { .dtype = r->dtype };
	struct zdpu_tensor *x = input(r), *y;
	struct zdpu_node *function, *widen;

	if (!x || (r->dtype == ZDPU_FIX8 && read_rounding(r, &attrs.rounding)))
		return NULL;
	function = tabulated(r, x);
	if (!function || r->dtype != ZDPU_FIX8 || attrs.rounding != ZDPU_ROUND_HALF_UP)
		return ZDPU_EMIT(&r->b, op, &attrs, x);

	widen = function->inputs[0]->producer;
	y = ZDPU_EMIT(&r->b, function->op, &function->attrs, widen->inputs[0]);
	if (!y || zdpu_node_absorb(r->b.graph, y->producer, function, r->b.err) ||
	    zdpu_node_absorb(r->b.graph, y->producer, widen, r->b.err))
		return NULL;
	y->producer->name = function->name;
	return y;
}

static struct zdpu_tensor *read_unary(struct zdpu_xreader *r, enum zdpu_op op)
{
	struct zdpu_attrs attrs = { 0 };

	if (op == ZDPU_OP_LEAKY_RELU || op == ZDPU_OP_ELU)
		attrs.alpha = zdpu_xattr_float(r->op->attrs, "alpha",
					       op == ZDPU_OP_ELU ? 1 : ZDPU_XMODEL_LEAKY_SLOPE);
	if (op == ZDPU_OP_CLIP) {
		attrs.alpha = zdpu_xop_is(r->op, "relu6") ? 0 : -1;
		attrs.beta = zdpu_xop_is(r->op, "relu6") ? 6 : 1;
	}
	if (op == ZDPU_OP_HARD_SIGMOID)
		attrs = (struct zdpu_attrs){ .alpha = 1.0f / 6, .beta = 0.5f };
	return ZDPU_EMIT(&r->b, op, &attrs, input(r));
}

static struct zdpu_tensor *fold_operands(struct zdpu_xreader *r, enum zdpu_op op,
					 enum zdpu_activation act)
{
	struct zdpu_attrs last = { .dtype = r->dtype, .act = act };
	struct zdpu_tensor **in, *y;
	int count;

	in = some_operands(r, &count);
	if (!in)
		return NULL;
	if (count == 2 && (!act || zdpu_op_is(op, ZDPU_OPF_FUSES_ACT)))
		return zdpu_emit(&r->b, op, ZDPU_ATTRS(.act = act), count, in);

	/* Partial results must not be rounded, and those of a few bytes are exact in float. */
	for (int i = 0; count > 1 && i < count; i++)
		if (in[i]->dtype == ZDPU_FIX8)
			in[i] = ZDPU_EMIT(&r->b, ZDPU_OP_CONVERT, NULL, in[i]);
	y = in[0];
	for (int i = 1; i < count; i++)
		y = ZDPU_EMIT(&r->b, op, NULL, y, in[i]);
	if (count > 1 && r->dtype != ZDPU_FIX8 && !act)
		return y;
	return ZDPU_EMIT(&r->b, ZDPU_OP_CONVERT, &last, y);
}

static struct zdpu_tensor *read_arithmetic(struct zdpu_xreader *r, enum zdpu_op op)
{
	return fold_operands(r, op, ZDPU_ACT_NONE);
}

static struct zdpu_tensor *read_eltwise(struct zdpu_xreader *r, enum zdpu_op op)
{
	static const struct {
		const char *name;
		enum zdpu_op op;
	} types[] = { { "", ZDPU_OP_ADD },    { "ADD", ZDPU_OP_ADD }, { "MUL", ZDPU_OP_MUL },
		      { "SUB", ZDPU_OP_SUB }, { "MAX", ZDPU_OP_MAX }, { "MIN", ZDPU_OP_MIN } };
	const char *type = zdpu_xattr_text(r->op->attrs, "type");
	enum zdpu_activation act;

	if (!zdpu_xreader_activation(r, &act))
		return zdpu_xreader_fail(r, -ENOTSUP, "it cannot have the activation '%s'",
					 zdpu_xattr_text(r->op->attrs, "nonlinear"));
	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if (!strcmp(type, types[i].name))
			return fold_operands(r, types[i].op, act);
	return zdpu_xreader_fail(r, -ENOTSUP, "there is no element-wise type '%s'", type);
}

/* The window that @node averages, if it does. */
static bool averaged_window(const struct zdpu_node *node, int *height, int *width)
{
	const struct zdpu_shape *in = &node->inputs[0]->shape;

	*height = node->attrs.window.kernel[0];
	*width = node->attrs.window.kernel[1];
	if (node->op != ZDPU_OP_REDUCE_MEAN)
		return node->op == ZDPU_OP_AVG_POOL;
	if (!zdpu_shape_elements(in) || zdpu_shape_elements(in) > INT_MAX)
		return false;
	*height = *width = 1;
	for (int axis = 0; axis < in->rank; axis++)
		if (node->attrs.axes >> axis & 1)
			*(*height == 1 ? height : width) *= (int)in->dim[axis];
	return true;
}

/*
 * AMD's quantizer imitates the hardware's constants by multiplying an average or a hard sigmoid by
 * a scalar. Our operators have those constants themselves, so this moves the factor into @node.
 */
static bool absorb_correction(struct zdpu_node *node, const struct zdpu_tensor *scalar)
{
	int height, width, factor, shift;
	double gain;

	if (!scalar->data || scalar->dtype != ZDPU_FLOAT32 || zdpu_tensor_elements(scalar) != 1)
		return false;
	gain = *(const float *)scalar->data->data;
	if (node->op == ZDPU_OP_HARD_SIGMOID)
		return fabs(gain - HARD_SIGMOID_GAIN) < CORRECTION_TOLERANCE;
	if (!node->input_count || !averaged_window(node, &height, &width) || node->attrs.factor)
		return false;
	zdpu_xmodel_reciprocal(height, width, &factor, &shift);
	if (!(fabs(gain - ldexp((double)factor * height * width, -shift)) < CORRECTION_TOLERANCE))
		return false;
	node->attrs.factor = factor;
	node->attrs.shift = shift;
	return true;
}

static struct zdpu_tensor *read_mul(struct zdpu_xreader *r, enum zdpu_op op)
{
	const struct zdpu_xop *a = zdpu_xop_operand(&r->file, r->op, "input", 0);
	const struct zdpu_xop *b = zdpu_xop_operand(&r->file, r->op, "input", 1);
	const struct zdpu_node mul = { .source_count = r->b.source_count, .sources = r->b.sources };

	if (!a || !b || zdpu_xop_operand(&r->file, r->op, "input", 2) || !a->tensor || !b->tensor ||
	    a->readers != 1 || a->exported || !a->tensor->producer || a->tensor->uses ||
	    !absorb_correction(a->tensor->producer, b->tensor))
		return read_arithmetic(r, op);
	return zdpu_node_absorb(r->b.graph, a->tensor->producer, &mul, r->b.err) ? NULL : a->tensor;
}

static struct zdpu_tensor *read_scale(struct zdpu_xreader *r, enum zdpu_op op)
{
	struct zdpu_tensor *in[3] = { input(r), zdpu_xreader_operand(r, "scale", 0) };
	int count = 2;

	if (zdpu_xop_operand(&r->file, r->op, "bias", 0))
		in[count++] = zdpu_xreader_operand(r, "bias", 0);
	return zdpu_emit(&r->b, op, ZDPU_ATTRS(.axis = read_axis(r, r->shape.rank)), count, in);
}

/* Softmax, the arg reductions and concat. */
static struct zdpu_tensor *read_along_axis(struct zdpu_xreader *r, enum zdpu_op op)
{
	struct zdpu_attrs attrs = { 0 };
	struct zdpu_tensor **in, *y;
	int count;

	in = some_operands(r, &count);
	if (!in)
		return NULL;
	attrs.axis = read_axis(r, in[0]->shape.rank);
	if (op != ZDPU_OP_ARG_MAX && op != ZDPU_OP_ARG_MIN)
		return zdpu_emit(&r->b, op, &attrs, count, in);

	attrs.keep_dims = r->shape.rank == in[0]->shape.rank;
	attrs.dtype = r->dtype == ZDPU_FLOAT32 ? ZDPU_INT32 : r->dtype;
	y = zdpu_emit(&r->b, op, &attrs, count, in);
	return r->dtype == ZDPU_FLOAT32 ? ZDPU_EMIT(&r->b, ZDPU_OP_CAST, NULL, y) : y;
}

static struct zdpu_tensor *read_stack(struct zdpu_xreader *r, enum zdpu_op op)
{
	int axis = read_axis(r, r->shape.rank), count;
	struct zdpu_tensor **in = some_operands(r, &count);
	struct zdpu_shape piece = r->shape;

	if (!in)
		return NULL;
	if (axis >= 0 && axis < piece.rank)
		piece.dim[axis] = 1;
	for (int i = 0; i < count; i++)
		in[i] = zdpu_emit_reshape(&r->b, in[i], piece);
	return zdpu_emit(&r->b, op, ZDPU_ATTRS(.axis = axis), count, in);
}

static struct zdpu_tensor *read_reduction(struct zdpu_xreader *r, enum zdpu_op op)
{
	struct zdpu_attrs attrs = { 0 };
	struct zdpu_tensor *x = input(r), *y;

	if (!x)
		return NULL;
	attrs.axes = zdpu_xreader_axes(r, "axis", x->shape.rank);
	attrs.keep_dims = zdpu_xattr_int(r->op->attrs, "keep_dims", 0);
	y = zdpu_xreader_place(r, ZDPU_EMIT(&r->b, op, &attrs, x));
	/* The format has no scalars. */
	return y && !y->shape.rank ? zdpu_emit_reshape(&r->b, y, r->shape) : y;
}

static struct zdpu_tensor *read_reshape(struct zdpu_xreader *r, enum zdpu_op op)
{
	return ZDPU_EMIT(&r->b, op, ZDPU_ATTRS(.shape = r->shape), input(r));
}

static struct zdpu_tensor *read_transpose(struct zdpu_xreader *r, enum zdpu_op op)
{
	struct zdpu_attrs attrs = { 0 };

	for (int axis = 0; axis < r->shape.rank; axis++)
		attrs.perm[axis] = zdpu_xattr_item(r->op->attrs, "order", axis, -1);
	return ZDPU_EMIT(&r->b, op, &attrs, input(r));
}

static struct zdpu_tensor *read_resize(struct zdpu_xreader *r, enum zdpu_op op)
{
	const char *mode = zdpu_xattr_text(r->op->attrs, "mode");
	struct zdpu_attrs attrs = { .shape = r->shape };
	bool nearest = !strcmp(mode, "NEAREST");

	if (!nearest && strcmp(mode, "BILINEAR"))
		return zdpu_xreader_fail(r, -ENOTSUP, "there is no resize mode '%s'", mode);
	attrs.filter = nearest ? ZDPU_FILTER_NEAREST : ZDPU_FILTER_LINEAR;
	if (zdpu_xattr_int(r->op->attrs, "align_corners", 0))
		attrs.coordinates = ZDPU_COORD_ALIGN_CORNERS;
	else if (zdpu_xattr_int(r->op->attrs, "half_pixel_centers", 0))
		attrs.coordinates = nearest ? ZDPU_COORD_TF_HALF_PIXEL : ZDPU_COORD_HALF_PIXEL;
	if (nearest && attrs.coordinates != ZDPU_COORD_ALIGN_CORNERS)
		attrs.rounding = ZDPU_ROUND_FLOOR;
	return ZDPU_EMIT(&r->b, op, &attrs, input(r));
}

/* Whatever its mode says, AMD's instructions take the first pixel of each block. */
static struct zdpu_tensor *read_downsample(struct zdpu_xreader *r, enum zdpu_op op)
{
	struct zdpu_attrs attrs = { .shape = r->shape };
	struct zdpu_tensor *x = input(r);

	if (!x)
		return NULL;
	for (int axis = 0; axis < r->shape.rank; axis++)
		attrs.step[axis] = x->shape.dim[axis] / zdpu_max(r->shape.dim[axis], 1);
	if (!strcmp(zdpu_xattr_text(r->op->attrs, "mode"), "BILINEAR") &&
	    zdpu_graph_note(
		    r->b.graph, r->b.err, "bilinear-picks",
		    "'%s' is marked bilinear, but AMD compiled it to pick single pixels, and that is kept. Compile the quantized model to have it interpolate.",
		    r->op->name))
		return NULL;
	return ZDPU_EMIT(&r->b, op, &attrs, x);
}

static struct zdpu_tensor *read_tile(struct zdpu_xreader *r, enum zdpu_op op)
{
	if (zdpu_xattr_int(r->op->attrs, "reverse", 0))
		op = ZDPU_OP_DEPTH_TO_SPACE;
	return ZDPU_EMIT(&r->b, op,
			 ZDPU_ATTRS(.count = zdpu_xattr_item(r->op->attrs, "stride", 0, 0)),
			 input(r));
}

/* Reads the channels of @x as a matrix of @rows, and transposes it. */
static struct zdpu_tensor *shuffle_channels(struct zdpu_xreader *r, struct zdpu_tensor *x,
					    int64_t rows)
{
	int64_t channels = x->shape.dim[ZDPU_AXIS_C], *order;
	struct zdpu_tensor *indices;

	if (rows < 1 || channels % rows)
		return zdpu_xreader_fail(r, -EINVAL, "its scale does not fit shape %s",
					 zdpu_shape_text(&x->shape).text);
	indices = zdpu_emit_constant(&r->b, ZDPU_INT64, ZDPU_SHAPE(channels), NULL);
	if (!indices)
		return NULL;
	order = indices->data->data;
	for (int64_t i = 0; i < channels; i++)
		order[i] = i % rows * (channels / rows) + i / rows;
	return ZDPU_EMIT(&r->b, ZDPU_OP_GATHER, ZDPU_ATTRS(.axis = ZDPU_AXIS_C), x, indices);
}

static struct zdpu_tensor *read_pixel_shuffle(struct zdpu_xreader *r, enum zdpu_op op)
{
	struct zdpu_attrs attrs = { .count = zdpu_xattr_int(r->op->attrs, "scale", 0) };
	struct zdpu_tensor *x = input(r);

	if (x && r->shape.dim[ZDPU_AXIS_C] <= x->shape.dim[ZDPU_AXIS_C])
		return ZDPU_EMIT(&r->b, op, &attrs,
				 shuffle_channels(r, x, r->shape.dim[ZDPU_AXIS_C]));
	x = ZDPU_EMIT(&r->b, ZDPU_OP_SPACE_TO_DEPTH, &attrs, x);
	return x ? shuffle_channels(r, x, attrs.count * attrs.count) : NULL;
}

/* One end of a slice, by Python's rules. */
static int64_t slice_bound(int64_t index, int64_t size, int64_t step)
{
	return zdpu_clamp(index < 0 ? index + size : index, step < 0 ? -1 : 0, size - (step < 0));
}

static struct zdpu_tensor *read_strided_slice(struct zdpu_xreader *r, enum zdpu_op op)
{
	struct zdpu_xattrs from = r->op->attrs;
	struct zdpu_attrs attrs = { 0 };
	struct zdpu_tensor *x = input(r);

	if (!x)
		return NULL;
	if (zdpu_xattr_int(from, "ellipsis_mask", 0) || zdpu_xattr_int(from, "new_axis_mask", 0))
		return zdpu_xreader_fail(r, -ENOTSUP, "it has an ellipsis or a new axis");
	attrs.shape = x->shape;
	for (int axis = 0; axis < x->shape.rank; axis++) {
		int64_t size = x->shape.dim[axis],
			step = zdpu_xattr_item(from, "strides", axis, 1) ?: 1;
		int first = step < 0 ? INT_MAX : INT_MIN, last = step < 0 ? INT_MIN : INT_MAX;
		int64_t begin, end;

		if (!(zdpu_xattr_int(from, "begin_mask", 0) >> axis & 1))
			first = zdpu_xattr_item(from, "begin", axis, first);
		if (!(zdpu_xattr_int(from, "end_mask", 0) >> axis & 1))
			last = zdpu_xattr_item(from, "end", axis, last);
		begin = slice_bound(first, size, step);
		end = slice_bound(last, size, step);
		attrs.begin[axis] = begin;
		attrs.step[axis] = step;
		attrs.shape.dim[axis] = zdpu_max(
			zdpu_ceil_div(step < 0 ? begin - end : end - begin, llabs(step)), 0);
		if (zdpu_xattr_int(from, "shrink_axis_mask", 0) >> axis & 1)
			attrs.shape.dim[axis] = 1;
	}
	return zdpu_emit_reshape(&r->b, zdpu_xreader_place(r, ZDPU_EMIT(&r->b, op, &attrs, x)),
				 r->shape);
}

/* The first of "constant_values", which in a "-fix" op are integers. */
static float pad_value(const struct zdpu_xreader *r)
{
	const Zdpu__Xmodel__Floats *floats = zdpu_xattr(r->op->attrs, "constant_values")->floats;
	ProtobufCBinaryData bytes = zdpu_xattr_bytes(r->op->attrs, "constant_values");
	int integer = zdpu_xattr_item(r->op->attrs, "constant_values", 0, 0);

	if (floats && floats->n_values)
		return floats->values[0];
	return ldexpf((float)(bytes.len ? (int8_t)bytes.data[0] : integer), -r->position);
}

static struct zdpu_tensor *read_pad(struct zdpu_xreader *r, enum zdpu_op op)
{
	const char *mode = zdpu_xattr_text(r->op->attrs, "mode");
	struct zdpu_attrs attrs = { .value = pad_value(r) };

	if (!strcmp(mode, "SYMMETRIC"))
		attrs.pad_mode = ZDPU_PAD_SYMMETRIC;
	else if (!strcmp(mode, "REFLECT"))
		attrs.pad_mode = ZDPU_PAD_REFLECT;
	else if (*mode && strcmp(mode, "CONSTANT"))
		return zdpu_xreader_fail(r, -ENOTSUP, "there is no padding mode '%s'", mode);
	for (int axis = 0; axis < r->shape.rank; axis++) {
		attrs.before[axis] = zdpu_xattr_item(r->op->attrs, "paddings", 2 * axis, 0);
		attrs.after[axis] = zdpu_xattr_item(r->op->attrs, "paddings", 2 * axis + 1, 0);
	}
	return ZDPU_EMIT(&r->b, op, &attrs, input(r));
}

static struct zdpu_blob *no_constant(void *context, uint64_t reference, size_t size,
				     struct zdpu_error *err)
{
	zdpu_error_set(err, -EINVAL, "there is no place for a constant here");
	return NULL;
}

static struct zdpu_tensor *emit_like(struct zdpu_xreader *r, const struct zdpu_node *model)
{
	int count;
	struct zdpu_tensor **in = some_operands(r, &count);

	if (!in)
		return NULL;
	/* A scalar constant was written as a vector of one. */
	for (int i = 0; i < count && i < model->input_count; i++)
		if (in[i]->data && !model->inputs[i]->shape.rank)
			in[i] = zdpu_xreader_constant(r, in[i], model->inputs[i]->shape,
						      in[i]->data);
	return zdpu_emit(&r->b, model->op, &model->attrs, count, in);
}

/* An op that our writer made. A graph of one node, in the text form, has its attributes. */
static struct zdpu_tensor *read_own(struct zdpu_xreader *r, enum zdpu_op op)
{
	const char *text = zdpu_xattr_text(r->op->attrs, ZDPU_XMODEL_OWN_ATTRIBUTE);
	struct zdpu_graph *graph =
		zdpu_graph_parse(text, strlen(text), no_constant, NULL, r->b.err);
	struct zdpu_tensor *y = NULL;

	if (!graph)
		return NULL;
	if (graph->node_count != 1 || graph->last->op == ZDPU_OP_CUSTOM)
		zdpu_error_set(r->b.err, -EINVAL, "it does not describe one node");
	else
		y = emit_like(r, graph->last);
	zdpu_graph_del(graph);
	return y;
}

bool zdpu_xmodel_declares(const char *attribute)
{
	return !strcmp(attribute, "shape") || !strcmp(attribute, "data_type");
}

static struct zdpu_tensor *emit_integers(struct zdpu_builder *b, const Zdpu__Xmodel__Ints *ints)
{
	struct zdpu_tensor *list =
		zdpu_emit_constant(b, ZDPU_INT64, ZDPU_SHAPE(ints->n_values), NULL);

	for (size_t i = 0; list && i < ints->n_values; i++)
		((int64_t *)list->data->data)[i] = ints->values[i];
	return list;
}

/* Left out are maps, and what declares the result. */
static int pass_attribute(struct zdpu_custom_draft *draft, const char *name,
			  const Zdpu__Xmodel__Value *v)
{
	const struct zdpu_shape scalar = { 0 };
	struct zdpu_builder *b = draft->b;
	struct zdpu_tensor *value;

	if (!v || zdpu_xmodel_declares(name))
		return 0;
	if (v->has_flag || v->has_i32 || v->has_u32 || v->has_i64 || v->has_u64)
		value = zdpu_emit_constant(
			b, ZDPU_INT64, scalar,
			&(uint64_t){ v->u64 | v->i64 | v->u32 | v->i32 | v->flag });
	else if (v->has_f32 || v->has_f64)
		value = zdpu_emit_constant(b, ZDPU_FLOAT32, scalar,
					   &(float){ v->has_f32 ? v->f32 : (float)v->f64 });
	else if (v->ints)
		value = emit_integers(b, v->ints);
	else if (v->floats)
		value = zdpu_emit_constant(b, ZDPU_FLOAT32, ZDPU_SHAPE(v->floats->n_values),
					   v->floats->values);
	else if (v->text)
		value = zdpu_emit_constant(b, ZDPU_UINT8, ZDPU_SHAPE(strlen(v->text)), v->text);
	else if (v->bytes)
		value = zdpu_emit_constant(b, ZDPU_UINT8, ZDPU_SHAPE(v->bytes->value.len),
					   v->bytes->value.data);
	else
		return 0;
	return zdpu_custom_set(draft, name, value);
}

static struct zdpu_tensor *read_custom(struct zdpu_xreader *r, enum zdpu_op op)
{
	const struct zdpu_xattrs attrs = r->op->attrs;
	struct zdpu_custom_draft draft;
	struct zdpu_tensor **in, *y;
	int count;

	in = all_operands(r, &count);
	if (!in || zdpu_custom_begin(&draft, &r->b, r->op->type, count, in) ||
	    draft.input_count != count)
		return NULL;
	for (size_t i = 0; i < attrs.count; i++)
		if (pass_attribute(&draft, attrs.items[i]->key, attrs.items[i]->value))
			return NULL;
	y = zdpu_tensor_new(r->b.graph, "", r->dtype, &r->shape, r->b.err);
	return y && zdpu_custom_emit(&draft, 1, &y) ? y : NULL;
}

static const struct zdpu_xhandler handlers[] = {
	{ "const", read_const },
	{ "data", read_data },
	{ "fix", read_fix, ZDPU_OP_FAKE_QUANT },
	{ "fix2float", read_conversion, ZDPU_OP_CONVERT },
	{ "float2fix", read_conversion, ZDPU_OP_CONVERT },
	{ "cast", read_conversion, ZDPU_OP_CAST },

	{ "conv2d", zdpu_xmodel_conv, ZDPU_OP_CONV },
	{ "conv1d", zdpu_xmodel_conv, ZDPU_OP_CONV },
	{ "depthwise-conv2d", zdpu_xmodel_conv, ZDPU_OP_CONV },
	{ "depthwise-conv1d", zdpu_xmodel_conv, ZDPU_OP_CONV },
	{ "transposed-conv2d", zdpu_xmodel_conv, ZDPU_OP_CONV_TRANSPOSE },
	{ "transposed-depthwise-conv2d", zdpu_xmodel_conv, ZDPU_OP_CONV_TRANSPOSE },
	{ "matmul", zdpu_xmodel_matmul, ZDPU_OP_MATMUL },
	{ "inner-product", zdpu_xmodel_inner_product, ZDPU_OP_DENSE },
	{ "scale", read_scale, ZDPU_OP_AFFINE },
	{ "pool", zdpu_xmodel_pool, ZDPU_OP_MAX_POOL },
	{ "maxpool2d", zdpu_xmodel_pool, ZDPU_OP_MAX_POOL },
	{ "maxpool1d", zdpu_xmodel_pool, ZDPU_OP_MAX_POOL },
	{ "avgpool2d", zdpu_xmodel_pool, ZDPU_OP_AVG_POOL },

	{ "eltwise", read_eltwise },
	{ "depthwise", read_eltwise },
	{ "add", read_arithmetic, ZDPU_OP_ADD },
	{ "sub", read_arithmetic, ZDPU_OP_SUB },
	{ "mul", read_mul, ZDPU_OP_MUL },
	{ "div", read_arithmetic, ZDPU_OP_DIV },
	{ "min", read_arithmetic, ZDPU_OP_MIN },
	{ "max", read_arithmetic, ZDPU_OP_MAX },
	{ "prelu", read_arithmetic, ZDPU_OP_PRELU },

	{ "relu", read_unary, ZDPU_OP_RELU },
	{ "relu6", read_unary, ZDPU_OP_CLIP },
	{ "leaky-relu", read_unary, ZDPU_OP_LEAKY_RELU },
	{ "hard-sigmoid", read_unary, ZDPU_OP_HARD_SIGMOID },
	{ "hard-swish", read_unary, ZDPU_OP_HARD_SWISH },
	{ "hard-tanh", read_unary, ZDPU_OP_CLIP },
	{ "mish", read_unary, ZDPU_OP_MISH },
	{ "sigmoid", read_unary, ZDPU_OP_SIGMOID },
	{ "swish", read_unary, ZDPU_OP_SILU },
	{ "tanh", read_unary, ZDPU_OP_TANH },
	{ "gelu", read_unary, ZDPU_OP_GELU },
	{ "elu", read_unary, ZDPU_OP_ELU },
	{ "exp", read_unary, ZDPU_OP_EXP },
	{ "neg", read_unary, ZDPU_OP_NEG },

	{ "reduction_max", read_reduction, ZDPU_OP_REDUCE_MAX },
	{ "reduction_mean", read_reduction, ZDPU_OP_REDUCE_MEAN },
	{ "reduction_sum", read_reduction, ZDPU_OP_REDUCE_SUM },
	{ "reduction_product", read_reduction, ZDPU_OP_REDUCE_PROD },
	{ "argmax", read_along_axis, ZDPU_OP_ARG_MAX },
	{ "argmin", read_along_axis, ZDPU_OP_ARG_MIN },
	{ "softmax", read_along_axis, ZDPU_OP_SOFTMAX },

	{ "concat", read_along_axis, ZDPU_OP_CONCAT },
	{ "stack", read_stack, ZDPU_OP_CONCAT },
	{ "reshape", read_reshape, ZDPU_OP_RESHAPE },
	{ "flatten", read_reshape, ZDPU_OP_RESHAPE },
	{ "squeeze", read_reshape, ZDPU_OP_RESHAPE },
	{ "identity", read_reshape, ZDPU_OP_RESHAPE },
	{ "placeholder", read_reshape, ZDPU_OP_RESHAPE },
	{ "transpose", read_transpose, ZDPU_OP_TRANSPOSE },
	{ "resize", read_resize, ZDPU_OP_RESIZE },
	{ "upsample", read_resize, ZDPU_OP_RESIZE },
	{ "downsample", read_downsample, ZDPU_OP_SLICE },
	{ "tile", read_tile, ZDPU_OP_SPACE_TO_DEPTH },
	{ "gstiling", read_tile, ZDPU_OP_SPACE_TO_DEPTH },
	{ "pixel-shuffle", read_pixel_shuffle, ZDPU_OP_DEPTH_TO_SPACE },
	{ "strided_slice", read_strided_slice, ZDPU_OP_SLICE },
	{ "pad", read_pad, ZDPU_OP_PAD },
};

const char *zdpu_xmodel_type(enum zdpu_op op)
{
	for (size_t i = 0; i < ARRAY_SIZE(handlers); i++)
		if (handlers[i].op == op)
			return handlers[i].type;
	return NULL;
}

static struct zdpu_tensor *read_known(struct zdpu_xreader *r, const struct zdpu_xhandler *handler)
{
	struct zdpu_tensor *y = handler->read(r, handler->op);

	if (y && y->dtype == ZDPU_FLOAT32 && r->dtype == ZDPU_FIX8)
		y = ZDPU_EMIT(&r->b, ZDPU_OP_CONVERT, ZDPU_ATTRS(.dtype = ZDPU_FIX8), y);
	if (y && (y->dtype != r->dtype || !zdpu_shape_equal(&y->shape, &r->shape)))
		return zdpu_xreader_fail(r, -EINVAL, "it gives %s %s, but the file says %s %s",
					 zdpu_dtype_name(y->dtype), zdpu_shape_text(&y->shape).text,
					 zdpu_dtype_name(r->dtype),
					 zdpu_shape_text(&r->shape).text);
	return y;
}

/* A form that we do not understand is for AMD's instructions, or for a plugin. */
static struct zdpu_tensor *read_as_custom(struct zdpu_xreader *r)
{
	bool has_code = r->program && r->storage == ZDPU_XSTORAGE_NATIVE;
	const struct zdpu_error why = *r->b.err;

	if (zdpu_graph_note(r->b.graph, r->b.err, has_code ? "vendor-only" : "plugin-only",
			    "Only %s can run '%s': %s.",
			    has_code ? "AMD's instructions" : "a plugin", r->op->name, why.message))
		return NULL;
	return read_custom(r, ZDPU_OP_CUSTOM);
}

static const struct zdpu_xhandler *find_handler(const struct zdpu_xop *op)
{
	static const struct zdpu_xhandler own = { .read = read_own };

	for (size_t i = 0; i < ARRAY_SIZE(handlers); i++)
		if (zdpu_xop_is(op, handlers[i].type))
			return &handlers[i];
	return strncmp(op->type, ZDPU_XMODEL_OWN_TYPE, strlen(ZDPU_XMODEL_OWN_TYPE)) ? NULL : &own;
}

bool zdpu_xmodel_is_basic(const struct zdpu_xop *op)
{
	return find_handler(op);
}

static struct zdpu_tensor *read_any(struct zdpu_xreader *r)
{
	const struct zdpu_xhandler *basic = find_handler(r->op);
	const struct zdpu_xhandler *other =
		zdpu_xmodel_catalogue_op(r->op) ?: zdpu_xmodel_torch_op(r->op);
	struct zdpu_tensor *y;

	if (!basic && !other)
		return read_custom(r, ZDPU_OP_CUSTOM);
	y = read_known(r, basic ?: other);
	if (y || r->b.err->code == -ENOMEM)
		return y;
	/*
	 * For the rarer ops, shapes that do not fit may only mean that we misread them. For the
	 * others they mean damage, and a quantized file that rounds to 4 bits is better refused.
	 */
	if (!basic || (r->b.err->code == -ENOTSUP && r->op->subgraph))
		return read_as_custom(r);
	return NULL;
}

static int read_declaration(struct zdpu_xreader *r, struct zdpu_xop *op)
{
	r->op = op;
	r->position = 0;
	if (zdpu_xop_dtype(op, &r->dtype, r->b.err) || zdpu_xop_shape(op, &r->shape, r->b.err))
		return r->b.err->code;
	if (r->dtype != ZDPU_FIX8)
		return 0;
	r->position = zdpu_xattr_int(op->tensor_attrs, "fix_point",
				     zdpu_xattr_int(op->attrs, "fix_point", INT_MAX));
	if (r->position < -ZDPU_MAX_POSITION || r->position > ZDPU_MAX_POSITION)
		return zdpu_fail(r->b.err, -EINVAL, "its fix point is missing or beyond %d",
				 ZDPU_MAX_POSITION);
	return 0;
}

int zdpu_xmodel_translate(struct zdpu_xreader *r, struct zdpu_xop *op)
{
	size_t old_tensors = r->b.graph->tensor_ids;
	struct zdpu_tensor *y;

	if (read_declaration(r, op))
		return r->b.err->code;
	y = read_any(r);
	if (!y)
		return r->b.err->code;
	if (y->id >= old_tensors)
		zdpu_xreader_place(r, y);
	op->tensor = y;
	y->name = zdpu_graph_string(r->b.graph, op->tensor_name, r->b.err);
	return y->name ? 0 : -ENOMEM;
}
