// SPDX-License-Identifier: MIT
/*
 * Convolutions, dense layers and matrix products, as tiles of pixels times panels of weights.
 *
 * The input is first staged with its padding around it, so that every pixel finds its taps at
 * the same offsets. A dense layer is a 1x1 convolution of one long row. A transposed convolution
 * is a plain one for each phase of its output.
 */
#include <string.h>

#include "cpu/kernel.h"

#define MAX_PHASES 1024
#define MAX_BYTES INT32_MAX
/* Padding may not make the staged input more than this many times the input and output. */
#define MAX_GROWTH 256
/* The pixels that meet one panel before the next panel's turn. */
#define BLOCK_PIXELS (16 * ZDPU_TILE_ROWS)

/* The output pixels that use the same taps. */
struct phase {
	int64_t size[2];
	ptrdiff_t out_origin;
	int64_t tap_count, *taps; /* places in the kernel */
	size_t runs, units;
	ptrdiff_t *offsets;
	size_t weights, column_bytes; /* where its panels start, and the share of one column */
};

struct product {
	const struct zdpu_routines *routines;
	const struct zdpu_typed_routines *typed;
	bool fix, transposed;
	struct zdpu_window window;
	int64_t images, in[2], out[2];
	int64_t groups, depth, columns;	 /* input and output channels of a group */
	int64_t column_step, depth_step; /* between weights as the node has them */

	bool stages;
	int64_t before[2], staged[2];
	size_t group_bytes, pixel_bytes, staged_bytes; /* of the staged input */
	ptrdiff_t in_step[3], out_step[3]; /* between the images, rows and pixels of a phase */

	int64_t phase_count;
	struct phase *phases;
	size_t packed_bytes;
	char *packed; /* NULL if each run has to pack its own weights */
	struct zdpu_finish finish;
	struct zdpu_matmul
		matmul; /* its batch is a scalar, unless each matrix has its own weights */
};

static size_t element_size(const struct product *p)
{
	return p->fix ? 1 : sizeof(float);
}

/* Packs the weights of @count columns from @w for one tap, into rows of @width columns. */
static void pack_float32(const struct product *p, const float *w, int64_t count, int64_t width,
			 char *to)
{
	if (p->depth_step == 1)
		p->typed->transpose((const char *)w, p->column_step * sizeof(*w), to,
				    width * sizeof(*w), p->depth, count);
	else
		for (int64_t c = 0; c < p->depth; c++)
			memcpy((float *)to + c * width, w + c * p->depth_step, count * sizeof(*w));
}

/* Also subtracts from @bias what the offset on the staged inputs adds to each sum. */
static void pack_fix8(const struct product *p, const int8_t *w, int64_t count, int64_t width,
		      char *to, uint32_t *bias)
{
	const int unit = p->typed->unit_channels, bytes = p->typed->channel_bytes;

	for (int64_t column = 0; column < count; column++, w += p->column_step) {
		int32_t sum = 0;

		for (int64_t c = 0; c < p->depth; c++) {
			int64_t within = c & (unit - 1);
			int64_t place = (c - within) * width + column * unit + within;
			int8_t weight = w[c * p->depth_step];

			if (bytes == 1)
				((int8_t *)to)[place] = weight;
			else
				((int16_t *)to)[place] = weight;
			sum += weight;
		}
		bias[column] -= 2U * p->routines->input_offset * sum;
	}
}

static int64_t panel_columns(const struct product *p, int64_t first)
{
	return zdpu_min(p->routines->panel_columns, p->columns - first);
}

static size_t panel_offset(const struct product *p, const struct phase *phase, int64_t group,
			   int64_t first)
{
	return phase->weights + (group * zdpu_round_up(p->columns, p->routines->lanes) + first) *
					phase->column_bytes;
}

struct weights {
	const struct zdpu_node *node;
	const char *values;
	const void *bias;
};

static void pack_panel(const struct product *p, const struct phase *phase, const struct weights *w,
		       int64_t channel, int64_t count, char *panel)
{
	int64_t width = zdpu_round_up(count, p->routines->lanes);
	uint32_t *bias = (uint32_t *)panel;
	char *to = (char *)(bias + width);

	if (width != count || p->fix)
		memset(panel, 0, width * phase->column_bytes);
	for (int64_t column = 0; column < count; column++)
		bias[column] = zdpu_bias_bits(w->node, w->bias, channel + column);
	for (int64_t tap = 0; tap < phase->tap_count; tap++, to += width * p->group_bytes) {
		int64_t from = channel * p->column_step + phase->taps[tap] * p->depth;

		if (p->fix)
			pack_fix8(p, (const int8_t *)w->values + from, count, width, to, bias);
		else
			pack_float32(p, (const float *)w->values + from, count, width, to);
	}
}

static void pack(const struct product *p, const struct weights *w, char *packed)
{
	for (const struct phase *phase = p->phases; phase < p->phases + p->phase_count; phase++)
		for (int64_t group = 0; group < p->groups; group++)
			for (int64_t first = 0; first < p->columns;
			     first += p->routines->panel_columns)
				pack_panel(p, phase, w, group * p->columns + first,
					   panel_columns(p, first),
					   packed + panel_offset(p, phase, group, first));
}

/* Fills each group of channels up to whole units, with anything: their weights are 0. */
static void stage_pixels(const struct product *p, const char *from, char *to, int64_t count)
{
	int64_t groups = count * p->groups;

	if (!p->fix) {
		memcpy(to, from, count * p->pixel_bytes);
	} else if (p->depth % p->typed->unit_channels == 0) {
		p->routines->stage((const int8_t *)from, to, groups * p->depth);
	} else {
		memset(to, 0, count * p->pixel_bytes);
		for (int64_t i = 0; i < groups; i++)
			p->routines->stage((const int8_t *)from + i * p->depth,
					   to + i * p->group_bytes, p->depth);
	}
}

static void stage_rows(const struct zdpu_kernel_job *job, int64_t first, int64_t end,
		       unsigned int thread)
{
	const struct product *p = job->plan;
	size_t in_row = p->in[1] * p->groups * p->depth * element_size(p);
	size_t row_bytes = p->staged[1] * p->pixel_bytes, left = p->before[1] * p->pixel_bytes;
	size_t right = left + p->in[1] * p->pixel_bytes;
	int zero = p->fix ? p->routines->input_offset : 0;

	for (int64_t row = first; row < end; row++) {
		int64_t image = row / p->staged[0], y = row % p->staged[0] - p->before[0];
		char *to = job->out + row * row_bytes;

		if (y < 0 || y >= p->in[0]) {
			memset(to, zero, row_bytes);
			continue;
		}
		memset(to, zero, left);
		stage_pixels(p, job->in + (image * p->in[0] + y) * in_row, to + left, p->in[1]);
		memset(to + right, zero, row_bytes - right);
	}
}

/* One phase of one run. Its items are numbered by block of pixels, then group, then panel. */
struct phase_run {
	struct zdpu_kernel_job job;
	const struct phase *phase;
	const char *packed;
	int64_t pixels, panels;
};

static void multiply_block(const struct phase_run *pass, int64_t block, int64_t group,
			   int64_t first)
{
	const struct product *p = pass->job.plan;
	const struct phase *phase = pass->phase;
	int64_t pixel = block * BLOCK_PIXELS, end = zdpu_min(pixel + BLOCK_PIXELS, pass->pixels);
	int64_t x = pixel % phase->size[1], y = pixel / phase->size[1] % phase->size[0];
	int64_t image = pixel / phase->size[1] / phase->size[0];
	const char *in = pass->job.in + group * p->group_bytes;
	char *out =
		pass->job.out + phase->out_origin + (group * p->columns + first) * element_size(p);
	struct zdpu_tile tile = {
		.columns = (int)panel_columns(p, first),
		.offsets = phase->offsets,
		.runs = phase->runs,
		.units = phase->units,
		.panel = pass->packed + panel_offset(p, phase, group, first),
		.finish = p->finish,
	};

	while (pixel++ < end) {
		tile.in[tile.rows] =
			in + image * p->in_step[0] + y * p->in_step[1] + x * p->in_step[2];
		tile.out[tile.rows] =
			out + image * p->out_step[0] + y * p->out_step[1] + x * p->out_step[2];
		if (++tile.rows == ZDPU_TILE_ROWS || pixel == end) {
			p->typed->tile(&tile);
			tile.rows = 0;
		}
		if (++x < phase->size[1])
			continue;
		x = 0;
		if (++y == phase->size[0]) {
			y = 0;
			image++;
		}
	}
}

static void multiply(const struct zdpu_kernel_job *job, int64_t first, int64_t end,
		     unsigned int thread)
{
	const struct phase_run *pass = container_of(job, struct phase_run, job);
	const struct product *p = job->plan;

	for (int64_t item = first; item < end; item++)
		multiply_block(pass, item / pass->panels / p->groups,
			       item / pass->panels % p->groups,
			       item % pass->panels * p->routines->panel_columns);
}

static void run_one(const struct zdpu_kernel_job *job, const char *packed)
{
	const struct product *p = job->plan;
	struct phase_run pass = { .job = *job, .packed = packed };

	if (p->stages) {
		struct zdpu_kernel_job staging = *job;

		staging.out = job->call->scratch;
		zdpu_parallel(&staging, p->images * p->staged[0], p->staged[1] * p->pixel_bytes,
			      stage_rows);
		pass.job.in = staging.out;
	}
	pass.panels = zdpu_ceil_div(p->columns, p->routines->panel_columns);
	for (pass.phase = p->phases; pass.phase < p->phases + p->phase_count; pass.phase++) {
		pass.pixels = p->images * pass.phase->size[0] * pass.phase->size[1];
		zdpu_parallel(&pass.job,
			      zdpu_ceil_div(pass.pixels, BLOCK_PIXELS) * p->groups * pass.panels,
			      BLOCK_PIXELS * pass.phase->column_bytes, multiply);
	}
}

static void run(const struct zdpu_kernel *kernel, const struct zdpu_call *call)
{
	const struct product *p = kernel->plan;
	const struct zdpu_matmul *m = &p->matmul;
	char *packed = p->packed ?: (char *)call->scratch + p->staged_bytes;

	zdpu_for_each_index(at, matrix, &m->batch) {
		int64_t a = zdpu_index_offset(&m->a_batch, at, m->batch.rank) * m->rows * m->depth;
		int64_t b =
			zdpu_index_offset(&m->b_batch, at, m->batch.rank) * m->depth * m->columns;
		struct weights w = { call->node, (const char *)call->in[1] + b * element_size(p),
				     call->node->input_count > 2 ? call->in[2] : NULL };
		struct zdpu_kernel_job job = zdpu_kernel_job(kernel, call);

		job.in += a * element_size(p);
		job.out += matrix * m->rows * m->columns * element_size(p);
		if (!p->packed)
			pack(p, &w, packed);
		run_one(&job, packed);
	}
}

static void describe_conv(struct product *p, const struct zdpu_node *node)
{
	const struct zdpu_shape *w = &node->inputs[1]->shape;

	p->window = node->attrs.window;
	p->transposed = node->op == ZDPU_OP_CONV_TRANSPOSE;
	p->images = node->inputs[0]->shape.dim[ZDPU_AXIS_N];
	for (int side = 0; side < 2; side++) {
		p->in[side] = node->inputs[0]->shape.dim[ZDPU_AXIS_H + side];
		p->out[side] = node->outputs[0]->shape.dim[ZDPU_AXIS_H + side];
	}
	p->groups = node->attrs.groups;
	p->depth = w->dim[ZDPU_AXIS_C];
	p->columns = w->dim[0] / p->groups;
	p->column_step = zdpu_shape_product(w, 1, w->rank);
	p->depth_step = 1;
}

static void describe_matrices(struct product *p, const struct zdpu_node *node)
{
	bool dense = node->op == ZDPU_OP_DENSE;

	if (!dense)
		p->matmul = zdpu_matmul_sizes(node);
	p->window = (struct zdpu_window){ { 1, 1 }, { 1, 1 }, { 1, 1 } };
	p->images = p->groups = p->in[0] = p->out[0] = 1;
	p->depth = dense ? node->inputs[1]->shape.dim[1] : p->matmul.depth;
	p->columns = dense ? node->inputs[1]->shape.dim[0] : p->matmul.columns;
	p->column_step = dense ? p->depth : 1;
	p->depth_step = dense ? 1 : p->columns;
	if (zdpu_shape_elements(&p->matmul.b_batch) == 1)
		p->matmul = (struct zdpu_matmul){ .rows = zdpu_tensor_elements(node->inputs[0]) /
							  p->depth };
	p->in[1] = p->out[1] = p->matmul.rows;
}

/* Finds the padding that puts every tap inside. False if it would take too much memory. */
static bool plan_staging(struct product *p)
{
	const struct zdpu_window *w = &p->window;
	double pixels;

	for (int side = 0; side < 2; side++) {
		int64_t reach = (int64_t)(w->kernel[side] - 1) * w->dilation[side];
		int64_t pad = w->pad_before[side], stride = w->stride[side], last;

		if (p->transposed) {
			p->before[side] = zdpu_max(zdpu_ceil_div(reach - pad, stride), 0);
			last = zdpu_floor_div(p->out[side] - 1 + pad, stride);
		} else {
			p->before[side] = pad;
			last = (p->out[side] - 1) * stride + reach - pad;
		}
		/* A phase without taps reads nothing, but its pointers must still be valid. */
		last = zdpu_max(last, p->transposed ? (p->out[side] - 1) / stride : 0);
		p->staged[side] = p->before[side] + zdpu_max(p->in[side], last + 1);
	}
	p->group_bytes = zdpu_round_up(p->depth, p->typed->unit_channels) * p->typed->channel_bytes;
	p->pixel_bytes = p->groups * p->group_bytes;
	pixels = (double)p->staged[0] * p->staged[1];
	if (pixels * p->images * p->pixel_bytes > MAX_BYTES ||
	    pixels > MAX_GROWTH * (p->in[0] * p->in[1] + p->out[0] * p->out[1]))
		return false;

	p->stages = p->fix || p->staged[0] != p->in[0] || p->staged[1] != p->in[1];
	if (p->stages)
		p->staged_bytes = zdpu_round_up((int64_t)pixels * p->images * p->pixel_bytes,
						ZDPU_CACHE_LINE);
	return true;
}

static void plan_steps(struct product *p)
{
	ptrdiff_t in = p->pixel_bytes, out = p->groups * p->columns * element_size(p);

	for (int side = 1; side >= 0; side--) {
		p->in_step[side + 1] = p->transposed ? in : in * p->window.stride[side];
		p->out_step[side + 1] = p->transposed ? out * p->window.stride[side] : out;
		in *= p->staged[side];
		out *= p->out[side];
	}
	p->in_step[0] = in;
	p->out_step[0] = out;
}

/* The staged row or column that @tap reads for the first pixel of a phase, or -1 for none. */
static int64_t tap_place(const struct product *p, int side, int64_t origin, int64_t tap)
{
	int64_t reach = tap * p->window.dilation[side] - p->window.pad_before[side];
	int64_t stride = p->window.stride[side];

	if (!p->transposed)
		return p->before[side] + reach;
	return (origin - reach) % stride ? -1 : p->before[side] + (origin - reach) / stride;
}

/* The phase's arrays start where those of the one before end, since they share out the taps. */
static void plan_phase(const struct product *p, struct phase *phase, const int64_t origin[2])
{
	const struct zdpu_window *w = &p->window;
	bool whole_rows = !p->transposed && p->groups == 1 && w->dilation[1] == 1;
	size_t unit_bytes = p->typed->unit_channels * p->typed->channel_bytes;

	for (int side = 0; side < 2; side++)
		phase->size[side] = zdpu_ceil_div(p->out[side] - origin[side],
						  p->transposed ? w->stride[side] : 1);
	phase->out_origin =
		(origin[0] * p->out[1] + origin[1]) * p->groups * p->columns * element_size(p);
	for (int64_t ky = 0; ky < w->kernel[0]; ky++) {
		int64_t y = tap_place(p, 0, origin[0], ky);

		for (int64_t kx = 0; y >= 0 && kx < w->kernel[1]; kx++) {
			int64_t x = tap_place(p, 1, origin[1], kx);

			if (x < 0)
				continue;
			phase->taps[phase->tap_count++] = ky * w->kernel[1] + kx;
			if (!whole_rows || !kx)
				phase->offsets[phase->runs++] =
					(y * p->staged[1] + x) * p->pixel_bytes;
		}
	}
	phase->units = (whole_rows ? w->kernel[1] : 1) * p->group_bytes / unit_bytes;
	phase->column_bytes = zdpu_round_up(sizeof(uint32_t) + phase->tap_count * p->group_bytes,
					    sizeof(uint32_t));
}

static int64_t phases_along(const struct product *p, int side)
{
	return p->transposed ? zdpu_min(p->window.stride[side], p->out[side]) : 1;
}

static int plan_phases(struct product *p, struct zdpu_arena *arena, int64_t tap_count,
		       struct zdpu_error *err)
{
	int64_t *taps = zdpu_arena_alloc(arena, tap_count, sizeof(*taps), err);
	ptrdiff_t *offsets = zdpu_arena_alloc(arena, tap_count, sizeof(*offsets), err);

	p->phases = zdpu_arena_alloc(arena, p->phase_count, sizeof(*p->phases), err);
	if (!taps || !offsets || !p->phases)
		return -ENOMEM;
	for (int64_t i = 0; i < p->phase_count; i++) {
		int64_t origin[2] = { i / phases_along(p, 1), i % phases_along(p, 1) };
		struct phase *phase = &p->phases[i];

		*phase = (struct phase){ .taps = taps,
					 .offsets = offsets,
					 .weights = p->packed_bytes };
		plan_phase(p, phase, origin);
		taps += phase->tap_count;
		offsets += phase->runs;
		p->packed_bytes = panel_offset(p, phase, p->groups, 0);
	}
	return 0;
}

static int pack_constants(struct product *p, struct zdpu_kernel *kernel, struct zdpu_error *err)
{
	const struct zdpu_node *node = kernel->node;
	const struct zdpu_blob *bias = node->input_count > 2 ? node->inputs[2]->data : NULL;

	kernel->shared_scratch = p->staged_bytes;
	if (!zdpu_has_constant_weights(node) || p->matmul.batch.rank) {
		kernel->shared_scratch += p->packed_bytes;
		return 0;
	}
	p->packed = zdpu_alloc_lines(&kernel->arena, p->packed_bytes, err);
	if (!p->packed)
		return -ENOMEM;
	pack(p, &(struct weights){ node, node->inputs[1]->data->data, bias ? bias->data : NULL },
	     p->packed);
	return 0;
}

int zdpu_plan_product(struct zdpu_kernel *kernel, struct zdpu_error *err)
{
	const struct zdpu_node *node = kernel->node;
	struct product p = {
		.routines = kernel->routines,
		.typed = kernel->typed,
		.fix = node->inputs[0]->dtype == ZDPU_FIX8,
		.finish = zdpu_finish_for(node, zdpu_sum_position(node)),
	};
	int64_t taps;

	if (node->op == ZDPU_OP_CONV || node->op == ZDPU_OP_CONV_TRANSPOSE)
		describe_conv(&p, node);
	else
		describe_matrices(&p, node);
	taps = (int64_t)p.window.kernel[0] * p.window.kernel[1];
	p.phase_count = phases_along(&p, 0) * phases_along(&p, 1);
	if (!zdpu_sum_fits(node, taps * p.depth) || p.phase_count > MAX_PHASES || !plan_staging(&p))
		return 0;
	plan_steps(&p);
	if (plan_phases(&p, &kernel->arena, taps, err))
		return -ENOMEM;
	if (p.packed_bytes > MAX_BYTES)
		return 0;
	return pack_constants(&p, kernel, err) ?: zdpu_kernel_take(kernel, run, &p, sizeof(p), err);
}
