// SPDX-License-Identifier: MIT
/* The reference for operators with weights or a window. */
#include "cpu/reference.h"
#include "cpu/resize.h"

/* A sum of products of the first two inputs. Only the member that suits their type is used. */
struct sum {
	double real;
	uint64_t integer; /* wraps, as integer operators do */
};

static bool sums_integers(const struct zdpu_call *call)
{
	return !zdpu_dtype_is(call->node->inputs[0]->dtype, ZDPU_TYPES_FLOAT);
}

static struct sum begin_sum(const struct zdpu_call *call, int64_t channel)
{
	return (struct sum){ call->node->input_count > 2 ? zdpu_input_real(call, 2, channel) : 0 };
}

/* Adds @count products, of adjacent elements from @x and elements @w_step apart from @w. */
static void add_products(const struct zdpu_call *call, struct sum *sum, int64_t x, int64_t w,
			 int64_t w_step, int64_t count)
{
	enum zdpu_dtype dtype = call->node->inputs[0]->dtype;

	/* Fix8 has a loop of its own for speed, because tests run whole networks here. */
	if (dtype == ZDPU_FIX8) {
		const int8_t *a = call->in[0], *b = call->in[1];
		int64_t total = 0;

		for (int64_t i = 0; i < count; i++)
			total += a[x + i] * b[w + i * w_step];
		sum->integer += total;
	} else if (sums_integers(call)) {
		for (int64_t i = 0; i < count; i++)
			sum->integer += (uint64_t)zdpu_input_integer(call, 0, x + i) *
					(uint64_t)zdpu_input_integer(call, 1, w + i * w_step);
	} else {
		for (int64_t i = 0; i < count; i++)
			sum->real = zdpu_multiply_add(dtype, zdpu_input_real(call, 0, x + i),
						      zdpu_input_real(call, 1, w + i * w_step),
						      sum->real);
	}
}

/* As isa.md section 6 has it, with the shifts of section 11.1. */
static int8_t finish_fix(const struct zdpu_call *call, int64_t sum, int64_t channel)
{
	const struct zdpu_node *node = call->node;
	int position = zdpu_sum_position(node), gap = 0;
	int64_t bias = 0;

	if (node->input_count > 2) {
		gap = position - node->inputs[2]->position;
		bias = zdpu_floor_shift(zdpu_input_integer(call, 2, channel), zdpu_max(-gap, 0));
	}
	return zdpu_fix_activate_sum(2 * sum, bias, zdpu_max(gap, 0), position, node->attrs.act,
				     node->outputs[0]->position);
}

static void end_sum(const struct zdpu_call *call, const struct sum *sum, int64_t channel, int64_t i)
{
	if (sums_integers(call))
		zdpu_output_integer(call, i, finish_fix(call, (int64_t)sum->integer, channel));
	else
		zdpu_output_activated(call, i, sum->real, ZDPU_ROUND_HALF_UP);
}

/* The row or column that @tap reads for that of the output at @i, or -1 for none. */
static int64_t tap_source(const struct zdpu_node *node, int side, int64_t i, int64_t tap)
{
	const struct zdpu_window *w = &node->attrs.window;
	int64_t reach = tap * w->dilation[side] - w->pad_before[side], at;

	if (node->op == ZDPU_OP_CONV)
		at = i * w->stride[side] + reach;
	else
		at = (i - reach) % w->stride[side] ? -1 : (i - reach) / w->stride[side];
	return at >= 0 && at < node->inputs[0]->shape.dim[ZDPU_AXIS_H + side] ? at : -1;
}

static int64_t pixel_offset(const struct zdpu_shape *image, int64_t n, int64_t y, int64_t x)
{
	const int64_t *dim = image->dim;

	return ((n * dim[ZDPU_AXIS_H] + y) * dim[ZDPU_AXIS_W] + x) * dim[ZDPU_AXIS_C];
}

void zdpu_reference_conv(const struct zdpu_call *call)
{
	const struct zdpu_node *node = call->node;
	const struct zdpu_shape *image = &node->inputs[0]->shape, *filter = &node->inputs[1]->shape;
	int64_t depth = filter->dim[ZDPU_AXIS_C], per_group = filter->dim[0] / node->attrs.groups;

	zdpu_for_each_index(at, i, &node->outputs[0]->shape) {
		int64_t channel = at[ZDPU_AXIS_C], first = channel / per_group * depth;
		struct sum sum = begin_sum(call, channel);

		for (int64_t ky = 0; ky < filter->dim[ZDPU_AXIS_H]; ky++) {
			int64_t y = tap_source(node, 0, at[ZDPU_AXIS_H], ky);

			for (int64_t kx = 0; y >= 0 && kx < filter->dim[ZDPU_AXIS_W]; kx++) {
				int64_t x = tap_source(node, 1, at[ZDPU_AXIS_W], kx);

				if (x >= 0)
					add_products(call, &sum,
						     pixel_offset(image, at[0], y, x) + first,
						     pixel_offset(filter, channel, ky, kx), 1,
						     depth);
			}
		}
		end_sum(call, &sum, channel, i);
	}
}

void zdpu_reference_dense(const struct zdpu_call *call)
{
	const int64_t *w = call->node->inputs[1]->shape.dim;
	int64_t count = zdpu_tensor_elements(call->node->outputs[0]);

	for (int64_t i = 0; i < count; i++) {
		int64_t row = i / w[0], channel = i % w[0];
		struct sum sum = begin_sum(call, channel);

		add_products(call, &sum, row * w[1], channel * w[1], 1, w[1]);
		end_sum(call, &sum, channel, i);
	}
}

void zdpu_reference_affine(const struct zdpu_call *call)
{
	zdpu_for_each_index(at, i, &call->node->outputs[0]->shape) {
		int64_t channel = at[call->node->attrs.axis];
		struct sum sum = begin_sum(call, channel);

		add_products(call, &sum, i, channel, 1, 1);
		end_sum(call, &sum, channel, i);
	}
}

struct zdpu_matmul zdpu_matmul_sizes(const struct zdpu_node *node)
{
	const struct zdpu_shape *a = &node->inputs[0]->shape, *b = &node->inputs[1]->shape;
	struct zdpu_matmul m = {
		.rows = a->rank > 1 ? a->dim[a->rank - 2] : 1,
		.depth = a->dim[a->rank - 1],
		.columns = b->rank > 1 ? b->dim[b->rank - 1] : 1,
		.a_batch = *a,
		.b_batch = *b,
	};

	m.a_batch.rank = (int)zdpu_max(a->rank - 2, 0);
	m.b_batch.rank = (int)zdpu_max(b->rank - 2, 0);
	m.batch = m.a_batch;
	zdpu_broadcast(&m.batch, &m.b_batch);
	return m;
}

static void store_product(const struct zdpu_call *call, const struct sum *sum, int64_t i)
{
	const struct zdpu_node *node = call->node;
	int position = node->inputs[0]->position + node->inputs[1]->position;

	if (node->outputs[0]->dtype == ZDPU_FIX8)
		zdpu_output_real(call, i, ldexp((double)(int64_t)sum->integer, -position));
	else if (sums_integers(call))
		zdpu_output_integer(call, i, (int64_t)sum->integer);
	else
		zdpu_output_real(call, i, sum->real);
}

void zdpu_reference_matmul(const struct zdpu_call *call)
{
	const struct zdpu_matmul m = zdpu_matmul_sizes(call->node);

	zdpu_for_each_index(at, matrix, &m.batch) {
		int64_t a = zdpu_index_offset(&m.a_batch, at, m.batch.rank) * m.rows * m.depth;
		int64_t b = zdpu_index_offset(&m.b_batch, at, m.batch.rank) * m.depth * m.columns;

		for (int64_t i = 0; i < m.rows * m.columns; i++) {
			struct sum sum = { 0 };

			add_products(call, &sum, a + i / m.columns * m.depth, b + i % m.columns,
				     m.columns, m.depth);
			store_product(call, &sum, matrix * m.rows * m.columns + i);
		}
	}
}

struct zdpu_taps zdpu_window_taps(const struct zdpu_node *node, int side, int64_t i)
{
	const struct zdpu_window *w = &node->attrs.window;
	int64_t size = node->inputs[0]->shape.dim[ZDPU_AXIS_H + side];
	int64_t start = i * w->stride[side] - w->pad_before[side], step = w->dilation[side];
	int64_t padded_end = size + w->pad_after[side] - w->overhang[side];
	int64_t first = zdpu_clamp(zdpu_ceil_div(-start, step), 0, w->kernel[side]);
	int64_t end = zdpu_clamp(zdpu_ceil_div(size - start, step), first, w->kernel[side]);
	struct zdpu_taps taps = { first, end - first, start + first * step, end - first };

	if (!taps.count)
		taps.first = taps.at = 0;
	if (node->attrs.count_pad)
		taps.counted =
			zdpu_clamp(zdpu_ceil_div(padded_end - start, step), 0, w->kernel[side]);
	return taps;
}

void zdpu_reference_pool(const struct zdpu_call *call)
{
	const struct zdpu_node *node = call->node;
	const int *dilation = node->attrs.window.dilation;

	zdpu_for_each_index(at, i, &node->outputs[0]->shape) {
		struct zdpu_taps rows = zdpu_window_taps(node, 0, at[ZDPU_AXIS_H]);
		struct zdpu_taps columns = zdpu_window_taps(node, 1, at[ZDPU_AXIS_W]);
		double sum = 0, largest = -INFINITY;
		int64_t winner = -1;

		for (int64_t tap = 0; tap < rows.count * columns.count; tap++) {
			int64_t y = rows.at + tap / columns.count * dilation[0];
			int64_t x = columns.at + tap % columns.count * dilation[1];
			int64_t from = pixel_offset(&node->inputs[0]->shape, at[0], y, x) + at[3];
			double value = zdpu_input_real(call, 0, from);

			sum += value;
			if (value > largest) {
				largest = value;
				winner = from;
			}
		}
		if (node->op == ZDPU_OP_AVG_POOL)
			zdpu_output_average(call, i, sum,
					    zdpu_max(rows.counted * columns.counted, 1));
		else if (winner >= 0)
			zdpu_output_copy(call, i, 0, winner);
		else if (node->inputs[0]->dtype == ZDPU_FIX8)
			zdpu_output_real(call, i,
					 zdpu_fix_to_real(INT8_MIN, node->inputs[0]->position));
		else
			zdpu_output_real(call, i, -INFINITY);
	}
}

/* Along each row first, and then across the rows. */
static double interpolate(const struct zdpu_call *call, const int64_t *at,
			  const struct zdpu_resize_taps *rows,
			  const struct zdpu_resize_taps *columns)
{
	const struct zdpu_tensor *x = call->node->inputs[0];
	enum zdpu_dtype precision = x->dtype == ZDPU_FIX8 ? ZDPU_FLOAT32 : x->dtype;
	double sum = 0;

	for (int ky = 0; ky < rows->count; ky++) {
		double row = 0;

		for (int kx = 0; kx < columns->count; kx++) {
			int64_t pixel =
				pixel_offset(&x->shape, at[0], rows->at[ky], columns->at[kx]);

			row = zdpu_multiply_add(precision, columns->weight[kx],
						zdpu_input_real(call, 0, pixel + at[3]), row);
		}
		sum = zdpu_multiply_add(precision, rows->weight[ky], row, sum);
	}
	if (!zdpu_is_integral(x))
		return sum;
	return fmin(fmax(zdpu_round(sum, ZDPU_ROUND_HALF_EVEN), (double)zdpu_dtype_min(x->dtype)),
		    (double)zdpu_dtype_max(x->dtype));
}

void zdpu_reference_resize(const struct zdpu_call *call)
{
	const struct zdpu_node *node = call->node;
	struct zdpu_resize_taps rows = { 0 }, columns = { 0 };

	zdpu_for_each_index(at, i, &node->outputs[0]->shape) {
		if (!at[ZDPU_AXIS_C]) {
			rows = zdpu_resize_taps(node, 0, at[ZDPU_AXIS_H]);
			columns = zdpu_resize_taps(node, 1, at[ZDPU_AXIS_W]);
		}
		if (node->attrs.filter == ZDPU_FILTER_NEAREST)
			zdpu_output_copy(call, i, 0,
					 pixel_offset(&node->inputs[0]->shape, at[0], rows.at[0],
						      columns.at[0]) +
						 at[ZDPU_AXIS_C]);
		else
			zdpu_output_real(call, i, interpolate(call, at, &rows, &columns));
	}
}

static bool exceeds(const struct zdpu_call *call, int64_t a, int64_t b)
{
	const struct zdpu_tensor *x = call->node->inputs[0];

	if (x->dtype == ZDPU_FLOAT32)
		return ((const float *)call->in[0])[a] > ((const float *)call->in[0])[b];
	return zdpu_input_real(call, 0, a) > zdpu_input_real(call, 0, b);
}

void zdpu_reference_pool_index(const struct zdpu_call *call)
{
	const struct zdpu_node *node = call->node;
	const int *dilation = node->attrs.window.dilation;
	const int64_t *x = node->inputs[0]->shape.dim;
	int64_t area = x[ZDPU_AXIS_H] * x[ZDPU_AXIS_W], channels = x[ZDPU_AXIS_C];
	struct zdpu_shape pixels = node->outputs[0]->shape;

	pixels.rank--;
	zdpu_for_each_index(at, i, &pixels) {
		struct zdpu_taps rows = zdpu_window_taps(node, 0, at[ZDPU_AXIS_H]);
		struct zdpu_taps columns = zdpu_window_taps(node, 1, at[ZDPU_AXIS_W]);
		int64_t *winners = (int64_t *)call->out[0] + i * channels,
			taps = rows.count * columns.count;
		int64_t image = at[ZDPU_AXIS_N] * area * channels;

		for (int64_t tap = 0; tap < taps; tap++) {
			int64_t pixel =
				(rows.at + tap / columns.count * dilation[0]) * x[ZDPU_AXIS_W] +
				columns.at + tap % columns.count * dilation[1];

			for (int64_t c = 0; c < channels; c++)
				if (!tap || exceeds(call, image + pixel * channels + c,
						    image + winners[c] * channels + c))
					winners[c] = pixel;
		}
		for (int64_t c = 0; c < channels; c++)
			winners[c] = taps ? image + c * area + winners[c] : -1;
	}
}
