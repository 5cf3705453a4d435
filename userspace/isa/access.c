// SPDX-License-Identifier: MIT
#include "isa/access.h"

struct access_walk {
	const struct zdpu_target *target;
	zdpu_access_fn *fn;
	void *context;
	bool write;
};

static void report(const struct access_walk *walk, struct zdpu_access access)
{
	access.write = walk->write;
	zdpu_access_join_runs(&access);
	if (access.size > 0)
		walk->fn(walk->context, &access);
}

static void report_bytes(const struct access_walk *walk, int region, int start, int size,
			 int stride, int count)
{
	report(walk, (struct zdpu_access){ true, false, region, start, size, stride, count });
}

static void report_piece(const struct access_walk *walk, int bank, int start, int size, int stride,
			 int count)
{
	report(walk, (struct zdpu_access){ false, false, bank, start, size, stride, count });
}

/* Cuts the runs wherever they pass the end of the bank. */
static void report_lines(const struct access_walk *walk, int bank, int start, int size, int stride,
			 int count)
{
	struct zdpu_access all = { .size = size, .stride = stride, .count = count };

	if (count <= 0)
		return;
	zdpu_access_join_runs(&all);
	if (all.size >= ZDPU_BANK_LINES) {
		report_piece(walk, bank, 0, ZDPU_BANK_LINES, 0, 1);
		return;
	}
	while (all.count > 0) {
		int room, runs = 1;

		start %= ZDPU_BANK_LINES;
		room = ZDPU_BANK_LINES - start;
		if (all.size <= room) {
			if (all.count > 1)
				runs = zdpu_min(all.count, (room - all.size) / all.stride + 1);
			report_piece(walk, bank, start, all.size, all.stride, runs);
		} else {
			report_piece(walk, bank, start, room, 0, 1);
			report_piece(walk, bank, 0, all.size - room, 0, 1);
		}
		start += runs * all.stride;
		all.count -= runs;
	}
}

/* Masked pixels overlap or touch, so that what remains of them is one run. */
static void report_masked_source(const struct access_walk *walk, const struct zdpu_load_insn *load)
{
	int padded = zdpu_pixel_lines(walk->target, load->channel) * walk->target->cp;
	int whole = load->length - load->pad_idx; /* pixels that pad_end leaves alone */
	int end = zdpu_min(whole * load->jump_read + padded - load->pad_end,
			   (load->length - 1) * load->jump_read + load->channel);

	if (whole > 0)
		end = zdpu_max(end, (whole - 1) * load->jump_read + load->channel);
	report_bytes(walk, load->reg_id, load->ddr_addr + load->pad_start, end - load->pad_start, 0,
		     1);
}

static void report_load(struct access_walk *walk, const struct zdpu_load_insn *load)
{
	if (load->broadcast != ZDPU_BROADCAST_CONST) {
		if (zdpu_load_masks(load))
			report_masked_source(walk, load);
		else
			report_bytes(walk, load->reg_id, load->ddr_addr, load->channel,
				     load->jump_read, load->length);
	}
	walk->write = true;
	report_lines(walk, load->bank_id, load->bank_addr,
		     zdpu_pixel_lines(walk->target, load->channel), load->jump_write, load->length);
}

static void report_save(struct access_walk *walk, const struct zdpu_save_insn *save)
{
	if (!save->const_en)
		report_lines(walk, save->bank_id, save->bank_addr,
			     zdpu_pixel_lines(walk->target, save->channel), save->jump_read,
			     save->length);
	walk->write = true;
	report_bytes(walk, save->reg_id, save->ddr_addr, zdpu_save_pixel_bytes(save),
		     save->jump_write, save->length);
}

static void report_window(const struct access_walk *walk, const struct zdpu_bank_window *in)
{
	/* A stride wider than the kernel skips columns: each kernel column is then its own comb. */
	int step = in->stride_w > in->kernel_w ? in->stride_w : 1;
	int combs = step > 1 ? in->kernel_w : 1;

	for (int row = in->top; row < in->bottom; row++) {
		struct zdpu_bank_place at = zdpu_window_row(walk->target, in, row);

		if (!zdpu_window_uses_row(in, row))
			continue;
		for (int j = 0; j < combs; j++) {
			int first = in->left + zdpu_mod(j - in->left, step);

			report_lines(walk, at.bank, at.line + first * in->jump,
				     in->groups * in->kernel_d, step * in->jump,
				     zdpu_ceil_div(in->right - first, step));
		}
	}
}

static void report_tile(const struct access_walk *walk, const struct zdpu_work *work,
			const struct zdpu_bank_tile *tile)
{
	for (int y = 0; y < (tile->jump_bank ? work->rows : 1); y++) {
		struct zdpu_bank_place at = zdpu_tile_row(walk->target, tile, y);

		report_lines(walk, at.bank, at.line, work->groups, tile->jump, work->columns);
	}
}

static void report_conv_parameters(const struct access_walk *walk,
				   const struct zdpu_window_work *conv)
{
	int lines = conv->in.kernel_h * conv->in.kernel_w * conv->in.groups;

	for (int o = 0; o < walk->target->cp; o++)
		report_lines(walk, walk->target->weight_bank + o, conv->weights, lines, 0, 1);
	report_lines(walk, walk->target->bias_bank, conv->bias, 1, 0, 1);
}

static void report_alu_parameters(const struct access_walk *walk,
				  const struct zdpu_window_work *alu)
{
	int lines = alu->in.groups * alu->in.kernel_d;

	if (alu->exec_mode == ZDPU_ALU_DEPTHWISE_W16)
		lines *= 2;
	if (zdpu_alu_is_depthwise(alu->exec_mode) || alu->exec_mode == ZDPU_ALU_PRELU)
		report_lines(walk, walk->target->depthwise_bank, alu->weights, lines,
			     alu->jump_weights, alu->in.kernel_h * alu->in.kernel_w);
	if (alu->exec_mode == ZDPU_ALU_DEPTHWISE)
		report_lines(walk, walk->target->bias_bank, alu->bias, alu->in.groups, 0, 1);
}

void zdpu_work_accesses(const struct zdpu_target *target, const struct zdpu_work *work,
			zdpu_access_fn *fn, void *context)
{
	struct access_walk walk = { .target = target, .fn = fn, .context = context };

	switch (work->opcode) {
	case ZDPU_INSN_LOAD:
		report_load(&walk, &work->load);
		return;
	case ZDPU_INSN_SAVE:
		report_save(&walk, &work->save);
		return;
	case ZDPU_INSN_CONV:
		report_window(&walk, &work->window.in);
		report_conv_parameters(&walk, &work->window);
		break;
	case ZDPU_INSN_ALU:
		report_window(&walk, &work->window.in);
		report_alu_parameters(&walk, &work->window);
		break;
	default:
		for (int i = 0; i < work->elew.num; i++)
			report_tile(&walk, work, &work->elew.in[i]);
		break;
	}
	walk.write = true;
	report_tile(&walk, work, &work->out);
}

void zdpu_insn_accesses(const struct zdpu_target *target, const struct zdpu_isa_state *state,
			const struct zdpu_insn *insn, zdpu_access_fn *fn, void *context)
{
	struct zdpu_work work;

	if (zdpu_work_init(&work, state, insn))
		zdpu_work_accesses(target, &work, fn, context);
}
