// SPDX-License-Identifier: MIT
/*
 * The tuned path for CONV, ALU and ELEW. Each gathers its operands into dense arrays, calls a
 * kernel, and scatters the results; so rings, padding and overlaps are dealt with here alone.
 * Forms that no network needs, such as sums beyond 32 bits, are left to the scalar path.
 */
#include "emu/kernels.h"
#include "emu/transfer.h"

#define MAX_GROUPS 256
#define MAX_PRODUCT (INT64_C(128) * 128)
/* Room for the lines that copies and kernels overshoot by. */
#define SLACK 64
#define FILTER_PITCH (ZDPU_MAX_FILTER_LINES * ZDPU_LINE + SLACK)

struct scratch {
	int8_t bias[MAX_GROUPS * ZDPU_LINE + SLACK];
	int8_t in[ZDPU_MAX_INPUT_BYTES + SLACK];
	int8_t out[ZDPU_MAX_INPUT_BYTES + SLACK];
	int8_t weights[ZDPU_LINE * FILTER_PITCH];
	int8_t workspace[ZDPU_WORKSPACE_SIZE];
};

_Static_assert(sizeof(struct scratch) <= ZDPU_SCRATCH_SIZE, "the scratch area is too small");
_Static_assert(offsetof(struct scratch, workspace) % 64 == 0, "the workspace is misaligned");

/* @shift is to the right; no value exceeds @bound in magnitude. False if 32 bits may not do. */
static bool set_finish(struct zdpu_emu_finish *finish, int act_type, int shift, int64_t bound)
{
	bool rectified = act_type == ZDPU_ACT_TYPE_RELU || act_type == ZDPU_ACT_TYPE_RELU6;

	*finish = (struct zdpu_emu_finish){
		.up = zdpu_clamp(-shift, 0, 8), /* which already saturates all but zero */
		.down = zdpu_max(shift, 0),
		.low = rectified ? 0 : INT8_MIN,
		.high = act_type == ZDPU_ACT_TYPE_RELU6 ? ZDPU_RELU6_CEILING : INT8_MAX,
		.leaky = act_type == ZDPU_ACT_TYPE_LEAKY_RELU,
	};
	return shift <= ZDPU_MAX_FINISH_SHIFT && bound << finish->up <= ZDPU_MAX_FINISH_VALUE;
}

static void read_lines(const struct zdpu_emu_core *core, const struct zdpu_bank_row *row,
		       int8_t *to)
{
	zdpu_row_read(core, row, to, row->groups * ZDPU_LINE, ZDPU_LINE);
}

/* The ending of CONV and of ALU mode 0, for sums of @products products. */
static bool set_biased_finish(const struct zdpu_emu_core *core, const struct zdpu_work *work,
			      int64_t products, struct zdpu_window_job *job)
{
	const struct zdpu_window_work *window = &work->window;
	struct zdpu_bank_row row = { { core->target.bias_bank, window->bias }, 1, work->groups };
	struct scratch *scratch = core->scratch;

	if (!set_finish(&job->finish, window->act_type, window->shift_cut + 1,
			2 * products * MAX_PRODUCT + (128 << window->shift_bias)))
		return false;
	job->finish.up = 1;
	read_lines(core, &row, scratch->bias);
	job->bias = scratch->bias;
	job->bias_shift = window->shift_bias;
	return true;
}

static void fill_bytes(int8_t *start, int8_t *end, int fill)
{
	if (start < end)
		memset(start, fill, end - start);
}

struct gather {
	int pixel_bytes, line_bytes;
	int fill;
	int8_t *filled; /* all before this is done */
};

/* Columns that a stride skips are not read: another thread may be writing them. */
static void gather_row(const struct zdpu_emu_core *core, const struct zdpu_bank_window *in, int r,
		       int8_t *to, struct gather *gather)
{
	struct zdpu_bank_place start = zdpu_window_row(&core->target, in, r);
	struct zdpu_bank_row row = {
		.at = start,
		.groups = (gather->pixel_bytes + gather->line_bytes - 1) / gather->line_bytes,
		.jump = in->jump,
	};
	bool skips = in->stride_w > in->kernel_w;

	for (int x = 0; x < in->right; x += skips ? in->stride_w : in->width) {
		int first = zdpu_max(x, in->left);
		int end = skips ? zdpu_min(x + in->kernel_w, in->right) : in->right;

		if (first >= end)
			continue;
		row.at.line = start.line + first * in->jump;
		row.pixels = end - first;
		fill_bytes(gather->filled, to + first * gather->pixel_bytes, gather->fill);
		zdpu_row_read(core, &row, to + first * gather->pixel_bytes, gather->pixel_bytes,
			      gather->line_bytes);
		gather->filled = to + end * gather->pixel_bytes;
	}
}

/* Gathers the window with @fill for its padding, and describes it in @job. */
static bool gather_window(const struct zdpu_emu_core *core, const struct zdpu_bank_window *in,
			  int pixel_bytes, int line_bytes, int fill, struct zdpu_window_job *job)
{
	struct scratch *scratch = core->scratch;
	struct gather gather = { pixel_bytes, line_bytes, fill, scratch->in };

	if ((int64_t)in->height * in->width * pixel_bytes > ZDPU_MAX_INPUT_BYTES)
		return false;
	job->in = scratch->in;
	job->row_pitch = in->width * pixel_bytes;
	job->in_size = in->height * job->row_pitch;
	job->row_step = in->stride_h * job->row_pitch;
	job->column_step = in->stride_w * pixel_bytes;

	for (int r = in->top; r < in->bottom; r++)
		if (zdpu_window_uses_row(in, r))
			gather_row(core, in, r, scratch->in + r * job->row_pitch, &gather);
	fill_bytes(gather.filled, scratch->in + job->in_size, fill);
	return true;
}

static struct zdpu_window_job window_job(const struct zdpu_emu_core *core,
					 const struct zdpu_work *work)
{
	struct scratch *scratch = core->scratch;

	return (struct zdpu_window_job){
		.kernel_h = work->window.in.kernel_h,
		.kernel_w = work->window.in.kernel_w,
		.groups = work->groups,
		.weights = scratch->weights,
		.out = scratch->out,
		.rows = work->rows,
		.columns = work->columns,
		.workspace = scratch->workspace,
	};
}

/* Each kernel row becomes its real channels, tap after tap, and zeroes up to a whole line. */
static void gather_filters(const struct zdpu_emu_core *core, const struct zdpu_window_work *conv,
			   int channels, struct zdpu_window_job *job)
{
	const struct zdpu_bank_window *in = &conv->in;
	struct zdpu_bank_row row = {
		.pixels = in->kernel_w,
		.groups = zdpu_pixel_lines(&core->target, channels),
		.jump = in->groups,
	};
	struct scratch *scratch = core->scratch;
	int lines = in->kernel_h * in->kernel_w * in->groups;

	if (channels == in->groups * ZDPU_LINE && conv->weights + lines <= ZDPU_BANK_LINES) {
		job->weights = zdpu_core_line(core, core->target.weight_bank, conv->weights);
		job->filter_pitch = ZDPU_BANK_PITCH;
		return;
	}
	job->filter_pitch = FILTER_PITCH;
	for (int o = 0; o < core->target.cp; o++) {
		int8_t *to = scratch->weights + o * FILTER_PITCH;

		row.at = (struct zdpu_bank_place){ core->target.weight_bank + o, conv->weights };
		for (int i = 0; i < in->kernel_h; i++, to += job->kernel_w * ZDPU_LINE) {
			zdpu_row_read(core, &row, to, channels, core->target.cp);
			bytes_store(to + in->kernel_w * channels, bytes_splat(0));
			row.at.line += in->kernel_w * in->groups;
		}
	}
}

/* Pixels are packed to their real channels, so that thin tensors and short lines waste no lanes. */
static bool run_conv(const struct zdpu_emu_core *core, const struct zdpu_work *work)
{
	const struct zdpu_bank_window *in = &work->window.in;
	int channels = in->groups * core->target.cp - in->channel_offset;
	int taps = in->kernel_h * in->kernel_w;
	struct zdpu_window_job job = window_job(core, work);

	job.kernel_w = zdpu_ceil_div(in->kernel_w * channels, ZDPU_LINE);
	if (taps * in->groups > ZDPU_BANK_LINES ||
	    !set_biased_finish(core, work, taps * channels, &job) ||
	    !gather_window(core, in, channels, core->target.cp, 0, &job))
		return false;
	gather_filters(core, &work->window, channels, &job);
	core->kernels->convolve(&job);
	return true;
}

/* The ALU's window keeps whole lines, in which @fill replaces the channels of channel_offset. */
static bool gather_lines(const struct zdpu_emu_core *core, const struct zdpu_bank_window *in,
			 int fill, struct zdpu_window_job *job)
{
	int cp = core->target.cp, channels = in->groups * cp - in->channel_offset;
	int pixel_bytes = in->groups * ZDPU_LINE;
	struct scratch *scratch = core->scratch;

	if (!gather_window(core, in, pixel_bytes, ZDPU_LINE, fill, job))
		return false;
	for (int g = channels / cp; g < in->groups; g++) {
		bytes keep = bytes_prefix(channels - g * cp), other = bytes_splat(fill) & ~keep;
		int size = job->in_size;

		for (int at = g * ZDPU_LINE; at < size; at += pixel_bytes)
			bytes_store(scratch->in + at,
				    (bytes_load(scratch->in + at) & keep) | other);
	}
	return true;
}

static bool gather_taps(const struct zdpu_emu_core *core, const struct zdpu_window_work *alu)
{
	struct zdpu_bank_row row = {
		.at = { core->target.depthwise_bank, alu->weights },
		.pixels = alu->in.kernel_h * alu->in.kernel_w,
		.groups = alu->in.groups,
		.jump = alu->jump_weights,
	};
	struct scratch *scratch = core->scratch;

	if ((size_t)row.pixels * row.groups * ZDPU_LINE > sizeof(scratch->weights))
		return false;
	read_lines(core, &row, scratch->weights);
	return true;
}

static bool run_depthwise(const struct zdpu_emu_core *core, const struct zdpu_work *work,
			  struct zdpu_window_job *job)
{
	const struct zdpu_window_work *alu = &work->window;
	int taps = job->kernel_h * job->kernel_w;
	bool fits =
		alu->exec_mode == ZDPU_ALU_DEPTHWISE ?
			set_biased_finish(core, work, taps, job) :
			set_finish(&job->finish, alu->act_type, alu->shift_cut, taps * MAX_PRODUCT);

	if (!fits || !gather_taps(core, alu))
		return false;
	core->kernels->depthwise(job);
	return true;
}

static bool run_pool(const struct zdpu_emu_core *core, const struct zdpu_window_work *alu,
		     struct zdpu_window_job *job)
{
	bool maximum = zdpu_alu_takes_maximum(alu->exec_mode);

	job->factor = alu->multi_factor;
	if (!set_finish(&job->finish, ZDPU_ACT_TYPE_NONE,
			zdpu_right_shift(alu->shift_cut, ZDPU_POOL_SHIFT_BASE),
			maximum ? 128 : job->kernel_h * job->kernel_w * MAX_PRODUCT))
		return false;
	if (maximum)
		core->kernels->maximum(job);
	else
		core->kernels->scale_sum(job);
	return true;
}

static bool run_hard_sigmoid(const struct zdpu_emu_core *core, const struct zdpu_window_work *alu,
			     struct zdpu_window_job *job)
{
	int64_t addend = (int64_t)ZDPU_HARD_SIGMOID_SLOPE * (3 << alu->shift_bias);

	if (!set_finish(&job->finish, ZDPU_ACT_TYPE_RELU, alu->shift_cut,
			addend + 128 * ZDPU_HARD_SIGMOID_SLOPE))
		return false;
	job->factor = ZDPU_HARD_SIGMOID_SLOPE;
	job->addend = addend;
	core->kernels->scale_sum(job);
	return true;
}

static bool run_rectifier(const struct zdpu_emu_core *core, const struct zdpu_work *work)
{
	const struct zdpu_window_work *alu = &work->window;
	struct scratch *scratch = core->scratch;
	struct zdpu_rectify_job job = {
		.in = scratch->in,
		.slopes = scratch->weights,
		.out = scratch->out,
		.pixels = work->rows * work->columns,
		.groups = work->groups,
	};

	if (!set_finish(&job.positive, ZDPU_ACT_TYPE_NONE,
			zdpu_right_shift(alu->shift_prelu_p, ZDPU_PRELU_SHIFT_BASE), MAX_PRODUCT) ||
	    !set_finish(&job.negative, ZDPU_ACT_TYPE_NONE,
			zdpu_right_shift(alu->shift_prelu_n, ZDPU_PRELU_SHIFT_BASE), MAX_PRODUCT))
		return false;
	if (alu->exec_mode == ZDPU_ALU_PRELU)
		gather_taps(core, alu);
	else
		memset(scratch->weights, alu->multi_factor, work->groups * ZDPU_LINE);
	core->kernels->rectify(&job);
	return true;
}

static bool run_alu(const struct zdpu_emu_core *core, const struct zdpu_work *work)
{
	const struct zdpu_window_work *alu = &work->window;
	struct zdpu_window_job job = window_job(core, work);

	if (alu->exec_mode == ZDPU_ALU_DEPTHWISE_W16 || alu->in.kernel_d > 1 ||
	    !gather_lines(core, &alu->in, zdpu_alu_takes_maximum(alu->exec_mode) ? INT8_MIN : 0,
			  &job))
		return false;
	if (zdpu_alu_is_depthwise(alu->exec_mode))
		return run_depthwise(core, work, &job);
	if (alu->exec_mode == ZDPU_ALU_HARD_SIGMOID)
		return run_hard_sigmoid(core, alu, &job);
	if (zdpu_alu_is_pointwise(alu->exec_mode))
		return run_rectifier(core, work);
	return run_pool(core, alu, &job);
}

static struct zdpu_bank_row tile_row(const struct zdpu_emu_core *core, const struct zdpu_work *work,
				     const struct zdpu_bank_tile *tile, int y)
{
	return (struct zdpu_bank_row){ zdpu_tile_row(&core->target, tile, y), work->columns,
				       work->groups, tile->jump };
}

/* Row by row, so that an input row that is dense already needs no copy. */
static bool run_elew(const struct zdpu_emu_core *core, const struct zdpu_work *work)
{
	const struct zdpu_elew_work *elew = &work->elew;
	struct scratch *scratch = core->scratch;
	struct zdpu_elew_job job = {
		.inputs = elew->num,
		.multiply = elew->elew_type == ZDPU_ELEW_MUL,
		.lines = work->columns * work->groups,
	};
	int row_bytes = job.lines * ZDPU_LINE;

	if (elew->num * row_bytes > ZDPU_MAX_INPUT_BYTES ||
	    !set_finish(&job.finish, elew->act_type, zdpu_elew_shift(elew), 16 * MAX_PRODUCT))
		return false;
	for (int y = 0; y < work->rows; y++) {
		for (int i = 0; i < elew->num; i++) {
			struct zdpu_bank_row row = tile_row(core, work, &elew->in[i], y);

			job.shift_read[i] = elew->shift_read[i];
			job.in[i] = zdpu_core_line(core, row.at.bank, row.at.line);
			if (row.jump != row.groups || row.at.line + job.lines > ZDPU_BANK_LINES) {
				read_lines(core, &row, scratch->in + i * row_bytes);
				job.in[i] = scratch->in + i * row_bytes;
			}
		}
		job.out = scratch->out + y * row_bytes;
		core->kernels->elementwise(&job);
	}
	return true;
}

static bool compute(const struct zdpu_emu_core *core, const struct zdpu_work *work)
{
	if (work->opcode == ZDPU_INSN_CONV)
		return run_conv(core, work);
	if (work->opcode == ZDPU_INSN_ALU)
		return run_alu(core, work);
	return run_elew(core, work);
}

bool zdpu_tuned_operation(const struct zdpu_emu_core *core, const struct zdpu_work *work)
{
	int row_bytes = work->columns * work->groups * ZDPU_LINE;
	struct scratch *scratch = core->scratch;

	if (work->rows * row_bytes > ZDPU_MAX_INPUT_BYTES || !compute(core, work))
		return false;
	for (int y = 0; y < work->rows; y++) {
		struct zdpu_bank_row row = tile_row(core, work, &work->out, y);

		zdpu_row_write(core, &row, scratch->out + y * row_bytes);
	}
	return true;
}
