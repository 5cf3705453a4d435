// SPDX-License-Identifier: MIT
/*
 * The tuned kernels against the reference: random nodes, on every instruction set that this
 * processor has, with and without threads. ZDPU_KERNEL_CASES sets the cases of each family.
 */
#include <stdio.h>

#include "cpu/kernel.h"
#include "ir/builder.h"
#include "ir/recurrent.h"
#include "ir/text.h"
#include "support.h"

#define MAX_INPUTS 9
#define PICK(...) pick((const int[]){ __VA_ARGS__ }, ARRAY_SIZE(((const int[]){ __VA_ARGS__ })))

static uint64_t seed;
static struct zdpu_error err;
static struct zdpu_builder builder;
static struct zdpu_pool *pool;

static int between(int low, int high)
{
	return random_between(&seed, low, high);
}

static int pick(const int *values, int count)
{
	return values[between(0, count - 1)];
}

/* Below, at and above the widths of vectors and panels. */
static int channels(void)
{
	return between(0, 1) ? between(1, 20) : PICK(1, 3, 16, 31, 32, 33, 48, 64, 65, 100, 131);
}

/* Mostly small, and now and then large enough for several threads and blocks. */
static struct zdpu_shape random_shape(int rank)
{
	struct zdpu_shape shape = { rank };
	int room = PICK(300, 3000, 3000, 70000);

	for (int i = 0, first = between(0, 7); i < rank; i++) {
		int size = between(0, 1) ? between(1, 5) : channels() * PICK(1, 1, 1, 9);

		shape.dim[(first + i) % rank] = zdpu_min(size, room);
		room /= shape.dim[(first + i) % rank];
	}
	return shape;
}

static enum zdpu_dtype layer_type(void)
{
	return PICK(ZDPU_FLOAT32, ZDPU_FIX8);
}

static enum zdpu_dtype any_type(void)
{
	return PICK(ZDPU_FLOAT32, ZDPU_FLOAT32, ZDPU_FIX8, ZDPU_FIX8, ZDPU_INT16, ZDPU_INT64);
}

static int position(void)
{
	return between(0, 9) ? between(2, 7) :
			       between(-ZDPU_MAX_POSITION, ZDPU_MAX_POSITION) / PICK(1, 4);
}

/* Floats are often on a grid, to bring out ties. @wild adds values that are not finite. */
static void fill(const struct zdpu_tensor *tensor, void *data, bool wild)
{
	static const float special[] = { NAN, INFINITY, -INFINITY, 1e30f, -1e30f, 1e-40f, -0.0f };
	int grid = PICK(16, 256, 1 << 20), limit = PICK(1, 4, 100) * grid;
	int64_t count = zdpu_tensor_elements(tensor);

	random_fill(&seed, data, zdpu_tensor_bytes(tensor));
	for (int64_t i = 0; tensor->dtype == ZDPU_FLOAT32 && i < count; i++)
		((float *)data)[i] = wild && !between(0, 200) ?
					     special[between(0, ARRAY_SIZE(special) - 1)] :
					     (float)between(-limit, limit) / grid;
}

static struct zdpu_tensor *input(enum zdpu_dtype dtype, struct zdpu_shape shape)
{
	return zdpu_with_position(zdpu_graph_add_input(builder.graph, "x", dtype, &shape, &err),
				  dtype == ZDPU_FIX8 ? position() : 0);
}

/* Usually a constant. */
static struct zdpu_tensor *weights(enum zdpu_dtype dtype, struct zdpu_shape shape)
{
	struct zdpu_tensor *tensor;

	if (!between(0, 7))
		return input(dtype, shape);
	tensor = zdpu_emit_constant(&builder, dtype, shape, NULL);
	assert_made(tensor, &err);
	fill(tensor, tensor->data->data, false);
	return zdpu_with_position(tensor, dtype == ZDPU_FIX8 ? position() : 0);
}

static struct zdpu_tensor *weighted(enum zdpu_op op, struct zdpu_attrs *attrs, struct zdpu_shape x,
				    struct zdpu_shape w)
{
	enum zdpu_dtype dtype = layer_type();
	struct zdpu_tensor *in[] = { input(dtype, x), weights(dtype, w),
				     weights(dtype, ZDPU_SHAPE(w.dim[0])) };
	struct zdpu_tensor *y;

	attrs->act = between(ZDPU_ACT_NONE, ZDPU_ACT_LEAKY);
	y = zdpu_emit(&builder, op, attrs, between(2, 3), in);
	if (y && dtype == ZDPU_FIX8)
		y->position = in[0]->position + in[1]->position -
			      PICK(-20, -1, 0, 1, 7, 8, 9, 10, 11, 40);
	return y;
}

static struct zdpu_tensor *positioned(struct zdpu_tensor *y)
{
	if (y && y->dtype == ZDPU_FIX8 && between(0, 2))
		y->position = position();
	return y;
}

static struct zdpu_window random_window(void)
{
	struct zdpu_window w = { 0 };

	for (int side = 0; side < 2; side++) {
		w.kernel[side] = PICK(1, 1, 2, 3, 3, 5);
		w.stride[side] = PICK(1, 1, 1, 2, 3);
		w.dilation[side] = PICK(1, 1, 1, 2);
		w.pad_before[side] = PICK(0, 0, 1, 2, 4);
		w.pad_after[side] = PICK(0, 0, 1, 2, 4);
		w.overhang[side] = between(0, w.pad_after[side]);
	}
	return w;
}

static struct zdpu_tensor *make_conv(void)
{
	struct zdpu_attrs a = { .window = random_window(), .groups = PICK(1, 1, 1, 2, 3) };
	int depth = PICK(1, 2, 3, 4, 5, 8, 17), columns = channels();
	enum zdpu_op op = PICK(ZDPU_OP_CONV, ZDPU_OP_CONV, ZDPU_OP_CONV_TRANSPOSE);
	int side = op == ZDPU_OP_CONV ? 12 : 5;

	if (op == ZDPU_OP_CONV_TRANSPOSE)
		a.window.pad_after[between(0, 1)] -= between(0, 2);
	return weighted(
		op, &a,
		ZDPU_SHAPE(PICK(1, 1, 2), between(1, side), between(1, side), depth * a.groups),
		ZDPU_SHAPE(columns * a.groups, a.window.kernel[0], a.window.kernel[1], depth));
}

/* Now and then wider or deeper than one piece of work. */
static struct zdpu_shape random_image(void)
{
	if (!between(0, 30))
		return between(0, 1) ? ZDPU_SHAPE(1, 2, 600, 3) : ZDPU_SHAPE(1, 2, 3, 1100);
	return ZDPU_SHAPE(PICK(1, 1, 2), between(1, 8), between(1, 16), channels());
}

static struct zdpu_tensor *make_depthwise(void)
{
	struct zdpu_shape x = random_image();
	struct zdpu_attrs a = { .window = random_window(), .groups = (int)x.dim[3], .axis = 3 };

	if (!between(0, 5))
		return weighted(ZDPU_OP_AFFINE, &a, x, ZDPU_SHAPE(a.groups));
	return weighted(
		ZDPU_OP_CONV, &a, x,
		ZDPU_SHAPE(a.groups * PICK(1, 1, 1, 2), a.window.kernel[0], a.window.kernel[1], 1));
}

static struct zdpu_tensor *make_matrices(void)
{
	struct zdpu_shape a =
		ZDPU_SHAPE(between(1, 2), between(1, 3), PICK(1, 2, 6, 7, 13), channels());
	struct zdpu_shape b = ZDPU_SHAPE(between(1, 3), a.dim[3], channels());
	enum zdpu_dtype dtype = layer_type();
	struct zdpu_tensor *y;

	if (!between(0, 2))
		return weighted(ZDPU_OP_DENSE, ZDPU_ATTRS(0), a, ZDPU_SHAPE(b.dim[2], b.dim[1]));
	if (!between(0, 5))
		a = ZDPU_SHAPE(a.dim[3]);
	if (!between(0, 5))
		b = ZDPU_SHAPE(b.dim[1]);
	y = ZDPU_EMIT(&builder, ZDPU_OP_MATMUL, NULL, input(dtype, a), weights(dtype, b));
	return zdpu_with_position(y, dtype == ZDPU_FIX8 ? between(-2, 3) : 0);
}

static struct zdpu_tensor *make_pool(void)
{
	struct zdpu_attrs a = { .window = random_window(),
				.count_pad = between(0, 1),
				.axes = between(0, 15) };
	enum zdpu_op op = PICK(ZDPU_OP_MAX_POOL, ZDPU_OP_AVG_POOL, ZDPU_OP_AVG_POOL,
			       between(ZDPU_OP_REDUCE_SUM, ZDPU_OP_REDUCE_MAX));

	if (!between(0, 2)) {
		a.factor = PICK(7, 21, -3, 32767);
		a.shift = between(0, 20);
	}
	return positioned(ZDPU_EMIT(&builder, op, &a, input(layer_type(), random_image())));
}

static struct zdpu_shape broadcast_from(struct zdpu_shape shape)
{
	for (int axis = 0; axis < shape.rank; axis++)
		if (!between(0, 3))
			shape.dim[axis] = 1;
	return between(0, 9) ? shape : (struct zdpu_shape){ 0 };
}

static struct zdpu_tensor *make_pair(void)
{
	enum zdpu_op op =
		PICK(ZDPU_OP_ADD, ZDPU_OP_SUB, ZDPU_OP_MUL, between(ZDPU_OP_DIV, ZDPU_OP_PRELU));
	struct zdpu_attrs a = { .act = between(ZDPU_ACT_NONE, ZDPU_ACT_LEAKY) };
	struct zdpu_shape shape = random_shape(between(0, 5));
	enum zdpu_dtype dtype = layer_type();

	if (op == ZDPU_OP_POW)
		return ZDPU_EMIT(&builder, op, NULL, input(ZDPU_FLOAT32, shape),
				 zdpu_emit_scalar(&builder, 2));
	return positioned(ZDPU_EMIT(&builder, op, &a, input(dtype, broadcast_from(shape)),
				    input(dtype, broadcast_from(shape))));
}

static struct zdpu_tensor *make_unary(void)
{
	struct zdpu_attrs a = { .alpha = PICK(-2, 1, 2) / 6.0f, .beta = 0.5f };

	return positioned(ZDPU_EMIT(&builder, between(ZDPU_OP_RELU, ZDPU_OP_ROUND), &a,
				    input(layer_type(), random_shape(2))));
}

static struct zdpu_tensor *make_conversion(void)
{
	enum zdpu_op op =
		between(0, 1) ? ZDPU_OP_CONVERT : between(ZDPU_OP_CAST, ZDPU_OP_FAKE_QUANT);
	struct zdpu_attrs a = { .dtype = layer_type(),
				.rounding = between(0, ZDPU_ROUND_HALF_DOWN) };
	enum zdpu_dtype byte = PICK(ZDPU_INT8, ZDPU_UINT8);
	struct zdpu_shape shape = random_shape(2);

	if (op == ZDPU_OP_CAST)
		return ZDPU_EMIT(&builder, op, &a, input(byte, shape));
	if (op != ZDPU_OP_CONVERT) {
		struct zdpu_tensor *x = input(op == ZDPU_OP_DEQUANTIZE_LINEAR ? byte : ZDPU_FLOAT32,
					      shape),
				   *scale;

		a.axis = between(0, 1);
		scale = between(0, 1) ? weights(ZDPU_FLOAT32, ZDPU_SHAPE(shape.dim[a.axis])) :
					zdpu_emit_scalar(&builder, 1.0f / between(1, 40));
		return ZDPU_EMIT(&builder, op, &a, x, scale,
				 weights(byte, ZDPU_SHAPE(PICK(1, (int)shape.dim[a.axis]))));
	}
	if (a.dtype == ZDPU_FLOAT32)
		return ZDPU_EMIT(&builder, op, &a, input(ZDPU_FIX8, shape));
	a.act = between(ZDPU_ACT_NONE, ZDPU_ACT_LEAKY);
	return positioned(ZDPU_EMIT(&builder, op, &a, input(layer_type(), shape)));
}

static struct zdpu_tensor *make_lines(void)
{
	struct zdpu_attrs a = { .axis = between(0, 2), .axes = between(1, 7), .alpha = 1e-5f };
	enum zdpu_op op =
		PICK(ZDPU_OP_SOFTMAX, ZDPU_OP_SOFTMAX, ZDPU_OP_NORMALIZE, ZDPU_OP_ARG_MAX);

	return ZDPU_EMIT(
		&builder, op, &a,
		input(op == ZDPU_OP_ARG_MAX ? layer_type() : ZDPU_FLOAT32, random_shape(3)));
}

static struct zdpu_tensor *make_transpose(void)
{
	struct zdpu_shape shape = random_shape(between(2, 5));
	struct zdpu_attrs a = { 0 };

	for (int axis = 0; axis < shape.rank; axis++) {
		int other = between(0, axis);

		a.perm[axis] = a.perm[other];
		a.perm[other] = axis;
	}
	return positioned(ZDPU_EMIT(&builder, ZDPU_OP_TRANSPOSE, &a, input(any_type(), shape)));
}

static struct zdpu_tensor *make_movement(void)
{
	enum zdpu_op op =
		PICK(ZDPU_OP_RESHAPE, ZDPU_OP_SLICE, ZDPU_OP_PAD, ZDPU_OP_PAD, ZDPU_OP_EXPAND,
		     ZDPU_OP_TILE, ZDPU_OP_DEPTH_TO_SPACE, ZDPU_OP_SPACE_TO_DEPTH);
	struct zdpu_attrs a = { .shape = random_shape(4), .count = between(1, 3), .value = -1.25f };
	struct zdpu_shape x = op == ZDPU_OP_EXPAND ? broadcast_from(a.shape) : a.shape;

	a.pad_mode = between(0, 1) * between(ZDPU_PAD_EDGE, ZDPU_PAD_WRAP);
	for (int axis = 0; axis < 4; axis++) {
		a.before[axis] = PICK(0, 0, 1, 3);
		a.after[axis] = PICK(0, 0, 2);
		a.step[axis] = PICK(1, 1, 1, 2, -1, -3);
		a.begin[axis] = between(0, (int)a.shape.dim[axis] - 1);
		if (op == ZDPU_OP_SLICE)
			a.shape.dim[axis] =
				1 + (a.step[axis] < 0 ? -a.begin[axis] :
							x.dim[axis] - 1 - a.begin[axis]) /
					    a.step[axis];
		if (op == ZDPU_OP_TILE)
			a.shape.dim[axis] *= PICK(1, 1, 2);
		if (op == ZDPU_OP_SPACE_TO_DEPTH && (axis == ZDPU_AXIS_H || axis == ZDPU_AXIS_W))
			x.dim[axis] *= a.count;
	}
	if (op == ZDPU_OP_DEPTH_TO_SPACE)
		x.dim[ZDPU_AXIS_C] *= a.count * a.count;
	return positioned(ZDPU_EMIT(&builder, op, &a, input(any_type(), x)));
}

static struct zdpu_tensor *make_join(void)
{
	struct zdpu_attrs a = { .axis = between(0, 3),
				.window.stride = { between(1, 3), between(1, 2) } };
	enum zdpu_op op = PICK(ZDPU_OP_CONCAT, ZDPU_OP_INTERLEAVE, ZDPU_OP_GATHER);
	int count = op == ZDPU_OP_GATHER ? 1 : a.window.stride[0] * a.window.stride[1];
	struct zdpu_shape shape = random_image();
	enum zdpu_dtype dtype = any_type();
	struct zdpu_tensor *in[MAX_INPUTS];
	int32_t indices[6];

	for (int i = 0; i < count; i++) {
		in[i] = input(dtype, shape);
		if (op == ZDPU_OP_CONCAT)
			shape.dim[a.axis] = between(1, 4);
	}
	for (size_t i = 0; i < ARRAY_SIZE(indices); i++)
		indices[i] = between((int)-shape.dim[a.axis], (int)shape.dim[a.axis] - 1);
	if (op == ZDPU_OP_GATHER)
		in[count++] = zdpu_emit_constant(
			&builder, ZDPU_INT32,
			between(0, 1) ? ZDPU_SHAPE(2, 3) : (struct zdpu_shape){ 0 }, indices);
	return positioned(zdpu_emit(&builder, op, &a, count, in));
}

static struct zdpu_tensor *make_resize(void)
{
	struct zdpu_shape x = ZDPU_SHAPE(between(1, 2), between(1, 12), between(1, 12), channels());
	struct zdpu_attrs a = {
		.shape = ZDPU_SHAPE(x.dim[0], between(1, 24), between(1, 24), x.dim[3]),
		.filter = between(0, ZDPU_FILTER_CUBIC),
		.coordinates = between(0, ZDPU_COORD_ALIGN_CORNERS),
		.rounding = between(0, ZDPU_ROUND_CEIL),
		.alpha = -0.75f,
	};

	return positioned(ZDPU_EMIT(&builder, ZDPU_OP_RESIZE, &a, input(layer_type(), x)));
}

/* Small enough that the steps do not amplify the rounding of those before them. */
static struct zdpu_tensor *gentle(struct zdpu_shape shape, float size)
{
	struct zdpu_tensor *tensor = zdpu_emit_constant(&builder, ZDPU_FLOAT32, shape, NULL);

	assert_made(tensor, &err);
	for (int64_t i = 0; i < zdpu_tensor_elements(tensor); i++)
		((float *)tensor->data->data)[i] = size * (float)between(-1000, 1000) / 1000;
	return tensor;
}

static struct zdpu_tensor *make_recurrent(void)
{
	enum zdpu_op op = PICK(ZDPU_OP_RNN, ZDPU_OP_GRU, ZDPU_OP_LSTM);
	struct zdpu_attrs a = { .axis = between(0, 1),
				.reverse = between(0, 1),
				.reset_after = between(0, 1),
				.gate = PICK(ZDPU_CELL_SIGMOID, ZDPU_CELL_HARD_SIGMOID),
				.alpha = 0.2f,
				.beta = 0.5f,
				.candidate = PICK(ZDPU_CELL_TANH, ZDPU_CELL_RELU, ZDPU_CELL_LINEAR),
				.value = PICK(0, 0, 2),
				.cell_limit = PICK(0, 0, 1) };
	int batch = PICK(1, 1, 2, 6, 7, 13), steps = between(1, 4),
	    units = between(0, 3) ? between(1, 20) : PICK(33, 65);
	int width = units * zdpu_gate_count(op);
	int32_t lengths[13];
	struct zdpu_tensor *in[6];

	for (int i = 0; i < batch; i++)
		lengths[i] = between(0, 1) ? steps : between(-1, steps + 1);
	in[0] = gentle(a.axis ? ZDPU_SHAPE(batch, steps, width) : ZDPU_SHAPE(steps, batch, width),
		       3);
	in[1] = gentle(ZDPU_SHAPE(width, units), 1 / sqrtf(units));
	in[2] = zdpu_emit_constant(&builder, ZDPU_INT32, ZDPU_SHAPE(batch), lengths);
	in[3] = gentle(ZDPU_SHAPE(batch, units), 1);
	in[4] = gentle(op == ZDPU_OP_GRU ? ZDPU_SHAPE(units) : ZDPU_SHAPE(batch, units), 1);
	in[5] = gentle(ZDPU_SHAPE(3 * units), 0.5f);
	return zdpu_emit(&builder, op, &a,
			 between(zdpu_op_info(op)->min_inputs, zdpu_op_info(op)->max_inputs), in);
}

/* Exactly so large, for the sanitizer's sake. */
static void *junk(size_t bytes)
{
	void *data = malloc(bytes ?: 1);

	assert_non_null(data);
	return memset(data, 0xff, bytes);
}

/* How far an approximation may be from the reference. Sums and tails lose absolute accuracy. */
static double allowance(const struct zdpu_node *node, double exact)
{
	if (zdpu_op_is(node->op, ZDPU_OPF_RECURRENT))
		return 1e-5 * (1 + fabs(exact));
	if (node->op == ZDPU_OP_SOFTMAX)
		return 2e-5 * fabs(exact) + 1e-35;
	if (node->op == ZDPU_OP_GELU || node->op == ZDPU_OP_GELU_TANH ||
	    node->op == ZDPU_OP_HARD_SWISH || node->op == ZDPU_OP_HARD_SIGMOID)
		return 1e-6 * fabs(exact) + 3e-7;
	return 1e-6 * fabs(exact) + 1e-35;
}

static void compare(const struct zdpu_tensor *y, const void *got, const void *expected,
		    enum zdpu_simd simd, bool near)
{
	struct zdpu_buffer text = { 0 };

	if (!memcmp(got, expected, zdpu_tensor_bytes(y)))
		return;
	for (int64_t i = 0; i < zdpu_tensor_elements(y); i++) {
		double a = zdpu_load_real(y, got, i), b = zdpu_load_real(y, expected, i);

		if (a == b || (isnan(a) && isnan(b)) ||
		    (near && isfinite(b) && fabs(a - b) <= allowance(y->producer, b)))
			continue;
		assert_ok(zdpu_graph_print_brief(&text, builder.graph, &err), &err);
		fail_msg("%s gives %.9g for element %lld, not %.9g, in\n%s", zdpu_simd_name(simd),
			 a, (long long)i, b, text.data);
	}
}

/*
 * Returns whether a tuned kernel took the node. If it approximates, the first instruction set must
 * come near the reference, and its results replace @expected: the others must give the same bits.
 */
static bool check_kernel(const struct zdpu_node *node, enum zdpu_simd simd, void *const *in,
			 void *const *expected)
{
	struct zdpu_pool *threads = between(0, 1) ? pool : NULL;
	struct zdpu_kernel *kernel = zdpu_kernel_new(node, simd, &err);
	bool near = simd == ZDPU_SIMD_SCALAR && zdpu_kernel_approximates(node), tuned;
	void *got[ZDPU_MAX_INFERRED], *scratch;

	assert_made(kernel, &err);
	tuned = kernel->run;
	scratch = junk(zdpu_kernel_scratch(kernel, zdpu_pool_threads(threads)));
	for (int i = 0; i < node->output_count; i++)
		got[i] = junk(zdpu_tensor_bytes(node->outputs[i]));
	if (tuned)
		assert_ok(zdpu_kernel_run(kernel, (const void *const *)in, got, scratch, threads,
					  &err),
			  &err);
	for (int i = 0; i < node->output_count; i++) {
		if (tuned) {
			compare(node->outputs[i], got[i], expected[i], simd, near);
			memcpy(expected[i], got[i], zdpu_tensor_bytes(node->outputs[i]));
		}
		free(got[i]);
	}
	free(scratch);
	zdpu_kernel_del(kernel);
	return tuned;
}

static bool check_node(const struct zdpu_node *node)
{
	void *in[MAX_INPUTS], *expected[ZDPU_MAX_INFERRED];
	bool tuned = true;

	for (int i = 0; i < node->output_count; i++)
		expected[i] = junk(zdpu_tensor_bytes(node->outputs[i]));
	for (int i = 0; i < node->input_count; i++) {
		const struct zdpu_tensor *x = node->inputs[i];

		in[i] = junk(zdpu_tensor_bytes(x));
		if (x->data)
			memcpy(in[i], x->data->data, zdpu_tensor_bytes(x));
		else
			fill(x, in[i], !i && !between(0, 3));
	}
	assert_ok(zdpu_reference_run(node, (const void *const *)in, expected, &err), &err);
	for (enum zdpu_simd simd = 0; simd < ZDPU_SIMD_COUNT; simd++)
		if (zdpu_simd_supported(simd))
			tuned &= check_kernel(node, simd, in, expected);
	for (int i = 0; i < node->input_count; i++)
		free(in[i]);
	for (int i = 0; i < node->output_count; i++)
		free(expected[i]);
	return tuned;
}

struct family {
	struct zdpu_tensor *(*make)(void);
};

static void check_family(void **state)
{
	const long cases = strtol(getenv("ZDPU_KERNEL_CASES") ?: "250", NULL, 10);
	const struct family *family = *state;
	long tuned = 0;

	seed = 1;
	for (long done = 0; done < cases;) {
		struct zdpu_graph *graph = zdpu_graph_new(&err);
		struct zdpu_tensor *y;

		assert_made(graph, &err);
		builder = zdpu_builder_append(graph, &err);
		y = family->make();
		/* Some draws make no sense, such as a window larger than its image. */
		if (y && y->position >= -ZDPU_MAX_POSITION && y->position <= ZDPU_MAX_POSITION) {
			tuned += check_node(y->producer);
			done++;
		}
		zdpu_graph_del(graph);
	}
	assert_true(tuned > cases * 2 / 3);
}

/* A test named after its maker. */
#define FAMILY(name)                                                      \
	{                                                                 \
		"" #name, check_family, .initial_state = &(struct family) \
		{                                                         \
			make_##name                                       \
		}                                                         \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FAMILY(conv),	   FAMILY(depthwise), FAMILY(matrices),	  FAMILY(pool),
		FAMILY(pair),	   FAMILY(unary),     FAMILY(conversion), FAMILY(lines),
		FAMILY(transpose), FAMILY(movement),  FAMILY(join),	  FAMILY(resize),
		FAMILY(recurrent),
	};
	int failures;

	pool = zdpu_pool_new(3, &err);
	failures = pool ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
	zdpu_pool_del(pool);
	return failures;
}
