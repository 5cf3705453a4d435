// SPDX-License-Identifier: MIT
/* Forms that are legal but that AMD's compiler was never seen to emit: scheduling.md 2.3, 2.4. */
#include "isa/check.h"
#include "isa/work.h"

#define FORM(name, used) ((used) ? 1u << ZDPU_UNPROVEN_##name : 0)

const char *zdpu_unproven_name(enum zdpu_unproven form)
{
	static const char *const names[ZDPU_UNPROVEN_COUNT] = {
		[ZDPU_UNPROVEN_CONST_LOAD] = "constant LOAD",
		[ZDPU_UNPROVEN_CONST_SAVE] = "constant SAVE",
		[ZDPU_UNPROVEN_ARGMAX] = "argmax SAVE",
		[ZDPU_UNPROVEN_HIGH_REGION] = "a region above 3",
		[ZDPU_UNPROVEN_SAVE_REGION] = "SAVE to region 0 or 2",
		[ZDPU_UNPROVEN_DIRECT_COPY] = "a token from LOAD to SAVE",
		[ZDPU_UNPROVEN_BANK_GAPS] = "LOAD or SAVE with gaps in the bank",
		[ZDPU_UNPROVEN_CONV_JUMP] = "CONV with jump_read unlike channel_group",
		[ZDPU_UNPROVEN_ROW_WRAP] = "rows that wrap round a bank group",
		[ZDPU_UNPROVEN_LARGE_PAD] = "a leading pad as large as the kernel",
		[ZDPU_UNPROVEN_FOURTH_BASE] = "a CONV window that reaches bank_addr_in_3",
		[ZDPU_UNPROVEN_RELU6] = "fused ReLU6",
		[ZDPU_UNPROVEN_ALU_PRELU] = "ALU mode 1 (PReLU)",
		[ZDPU_UNPROVEN_ALU_LEAKY_RELU] = "ALU mode 4 (leaky ReLU)",
		[ZDPU_UNPROVEN_ALU_MAX_REDUCE] = "ALU mode 5 (max reduce)",
		[ZDPU_UNPROVEN_ALU_W16] = "ALU mode 8 (16-bit weights)",
		[ZDPU_UNPROVEN_ALU_LEAKY_ACT] = "fused leaky ReLU on the ALU",
		[ZDPU_UNPROVEN_KERNEL_DEPTH] = "kernel_d above 1",
		[ZDPU_UNPROVEN_ELEW_INPUTS] = "ELEW with three or four inputs",
		[ZDPU_UNPROVEN_ELEW_BROADCAST] = "ELEW with a broadcast input",
		[ZDPU_UNPROVEN_SHORT_PADDED_LOAD] = "a padded LOAD of one or two pixels",
		[ZDPU_UNPROVEN_WIDE_STRIDE] = "a CONV with stride_h below stride_w",
		[ZDPU_UNPROVEN_POOL_STRIDE_OUT] = "a max pool with stride_out above 1",
		[ZDPU_UNPROVEN_FIELD_RANGE] =
			"a size, stride, pad, shift or jump beyond those seen",
	};

	return names[form];
}

/* The "all targets" column of section 2.4, without modes and fields whose whole range was seen. */
#define SEEN(NAME, field, low, high)                                           \
	{                                                                      \
		ZDPU_INSN_##NAME, offsetof(struct zdpu_insn, field), low, high \
	}

static const struct seen_range {
	int opcode;
	size_t offset;
	int low, high;
} seen_ranges[] = {
	SEEN(LOAD, load.jump_write, 1, 80),
	SEEN(LOAD, load.jump_read, 1, 1280),
	SEEN(LOAD, load.length, 1, 728),
	SEEN(LOAD, load.channel, 1, 1280),
	SEEN(LOAD, load.pad_idx, 1, 2),
	SEEN(LOAD, load.pad_end, 0, 20),
	SEEN(LOAD, load.pad_start, 0, 6),
	SEEN(SAVE, save.jump_read, 1, 103),
	SEEN(SAVE, save.jump_write, 1, 624),
	SEEN(SAVE, save.length, 1, 608),
	SEEN(SAVE, save.channel, 1, 1024),
	SEEN(CONVINIT, convinit.jump_read, 1, 80),
	SEEN(CONVINIT, convinit.shift_cut, 4, 14),
	SEEN(CONVINIT, convinit.jump_read_endl, 1, 504),
	SEEN(CONVINIT, convinit.shift_bias, 0, 15),
	SEEN(CONVINIT, convinit.stride_out, 1, 3),
	SEEN(CONVINIT, convinit.jump_write, 1, 103),
	SEEN(CONVINIT, convinit.stride_offset_in, 0, 1),
	SEEN(CONVINIT, convinit.kernel_h, 1, 13),
	SEEN(CONVINIT, convinit.stride_h, 1, 3),
	SEEN(CONVINIT, convinit.jump_write_endl, 1, 976),
	SEEN(CONVINIT, convinit.stride_offset_out, 0, 2),
	SEEN(CONVINIT, convinit.kernel_w, 1, 14),
	SEEN(CONVINIT, convinit.stride_w, 1, 3),
	SEEN(CONV, conv.pad_top, 0, 2),
	SEEN(CONV, conv.pad_left, 0, 2),
	SEEN(CONV, conv.channel_group, 1, 80),
	SEEN(CONV, conv.length, 1, 512),
	SEEN(CONV, conv.channel_offset, 0, 14),
	SEEN(ALUINIT, aluinit.kernel_w, 1, 100),
	SEEN(ALUINIT, aluinit.kernel_h, 1, 68),
	SEEN(ALUINIT, aluinit.stride_offset_out, 0, 0),
	SEEN(ALUINIT, aluinit.stride_offset_in, 0, 1),
	SEEN(ALUINIT, aluinit.stride_w, 1, 4),
	SEEN(ALUINIT, aluinit.stride_h, 1, 3),
	SEEN(ALUINIT, aluinit.length, 1, 364),
	SEEN(ALUINIT, aluinit.channel_offset, 0, 13),
	SEEN(ALUINIT, aluinit.channel_group, 1, 80),
	SEEN(ALUINIT, aluinit.stride_out, 1, 2),
	SEEN(ALUINIT, aluinit.shift_cut, 0, 27),
	SEEN(ALUINIT, aluinit.shift_bias, 0, 19),
	SEEN(ALUINIT, aluinit.jump_read_endl, 1, 976),
	SEEN(ALUINIT, aluinit.jump_read, 1, 80),
	SEEN(ALUINIT, aluinit.multi_factor, 0, 85),
	SEEN(ALUINIT, aluinit.jump_write_endl, 1, 64),
	SEEN(ALUINIT, aluinit.jump_write, 1, 80),
	SEEN(ALUINIT, aluinit.jump_read_weights, 0, 60),
	SEEN(ALU, alu.valid_pixel_parallel, 1, 4),
	SEEN(ALU, alu.pad_bottom, 0, 67),
	SEEN(ALU, alu.pad_right, 0, 99),
	SEEN(ALU, alu.pad_left, 0, 6),
	SEEN(ALU, alu.pad_top, 0, 6),
	SEEN(ELEWINIT, elewinit.jump_bank, 1, 2),
	SEEN(ELEWINIT, elewinit.jump_read, 1, 19),
	SEEN(ELEWINIT, elewinit.jump_read_endl, 1, 1),
	SEEN(ELEWINIT, elewinit.shift_read, 0, 3),
	SEEN(ELEW, elew.length, 1, 608),
	SEEN(ELEW, elew.valid_pixel_parallel, 1, 4),
	SEEN(ELEW, elew.jump_write, 1, 48),
	SEEN(ELEW, elew.jump_write_endl, 1, 1),
	SEEN(ELEW, elew.shift_write, 0, 22),
	SEEN(ELEW, elew.channel_group, 1, 19),
};

static bool exceeds_seen_ranges(const struct zdpu_insn *insn)
{
	for (const struct seen_range *seen = seen_ranges;
	     seen < seen_ranges + ARRAY_SIZE(seen_ranges); seen++) {
		const int *value = (const int *)((const char *)insn + seen->offset);

		if (seen->opcode == insn->opcode && (*value < seen->low || *value > seen->high))
			return true;
	}
	return false;
}

static uint32_t transfer_forms(const struct zdpu_target *target, int reg_id, int length,
			       int channel, int bank_jump)
{
	return FORM(HIGH_REGION, reg_id > 3) |
	       FORM(BANK_GAPS, length > 1 && bank_jump > zdpu_pixel_lines(target, channel));
}

static uint32_t load_forms(const struct zdpu_target *target, const struct zdpu_insn *insn)
{
	const struct zdpu_load_insn *load = &insn->load;
	bool padded = load->pad_start || load->pad_end;

	return FORM(CONST_LOAD, load->broadcast) |
	       FORM(SHORT_PADDED_LOAD, padded && load->length < ZDPU_LEAST_PADDED_PIXELS) |
	       FORM(DIRECT_COPY, insn->dpdby & 1 << ZDPU_ENGINE_SAVE) |
	       transfer_forms(target, load->reg_id, load->length, load->channel, load->jump_write);
}

static uint32_t save_forms(const struct zdpu_target *target, const struct zdpu_save_insn *save)
{
	return FORM(CONST_SAVE, save->const_en) | FORM(ARGMAX, save->argmax) |
	       FORM(SAVE_REGION, save->reg_id == 0 || save->reg_id == 2) |
	       transfer_forms(target, save->reg_id, save->length, save->channel, save->jump_read);
}

static uint32_t tile_forms(const struct zdpu_target *target, const struct zdpu_work *work,
			   const struct zdpu_bank_tile *tile)
{
	return FORM(ROW_WRAP, zdpu_tile_lane(target, tile, work->rows - 1) >= target->pp);
}

static uint32_t window_forms(const struct zdpu_target *target, const struct zdpu_work *work,
			     int pad_top, int pad_left)
{
	const struct zdpu_bank_window *in = &work->window.in;

	return tile_forms(target, work, &work->out) |
	       FORM(LARGE_PAD, pad_top >= in->kernel_h || pad_left >= in->kernel_w) |
	       FORM(RELU6, work->window.act_type == ZDPU_ACT_TYPE_RELU6);
}

static uint32_t conv_forms(const struct zdpu_target *target, const struct zdpu_work *work)
{
	const struct zdpu_bank_window *in = &work->window.in;
	int base = zdpu_last_input_base(target, in->bank_id, work->rows, in->kernel_h, in->stride_h,
					in->stride_offset);

	return FORM(CONV_JUMP, in->jump != in->groups) | FORM(FOURTH_BASE, base == 3) |
	       FORM(WIDE_STRIDE, in->stride_h < in->stride_w);
}

static uint32_t alu_forms(const struct zdpu_work *work)
{
	const struct zdpu_window_work *alu = &work->window;

	return FORM(POOL_STRIDE_OUT, alu->exec_mode == ZDPU_ALU_MAX_POOL && work->out.stride > 1) |
	       FORM(ALU_PRELU, alu->exec_mode == ZDPU_ALU_PRELU) |
	       FORM(ALU_LEAKY_RELU, alu->exec_mode == ZDPU_ALU_LEAKY_RELU) |
	       FORM(ALU_MAX_REDUCE, alu->exec_mode == ZDPU_ALU_MAX_REDUCE) |
	       FORM(ALU_W16, alu->exec_mode == ZDPU_ALU_DEPTHWISE_W16) |
	       FORM(ALU_LEAKY_ACT, alu->act_type == ZDPU_ACT_TYPE_LEAKY_RELU) |
	       FORM(KERNEL_DEPTH, alu->in.kernel_d > 1);
}

static uint32_t elew_forms(const struct zdpu_target *target, const struct zdpu_work *work)
{
	uint32_t forms =
		tile_forms(target, work, &work->out) | FORM(ELEW_INPUTS, work->elew.num > 2);

	for (const struct zdpu_bank_tile *in = work->elew.in; in < work->elew.in + work->elew.num;
	     in++)
		forms |= tile_forms(target, work, in) |
			 FORM(ELEW_BROADCAST, !in->jump || !in->jump_bank);
	return forms;
}

uint32_t zdpu_insn_unproven(const struct zdpu_target *target, const struct zdpu_isa_state *state,
			    const struct zdpu_insn *insn)
{
	uint32_t forms = FORM(FIELD_RANGE, exceeds_seen_ranges(insn));
	struct zdpu_work work;

	if (!zdpu_work_init(&work, state, insn))
		return forms;
	switch (insn->opcode) {
	case ZDPU_INSN_LOAD:
		return forms | load_forms(target, insn);
	case ZDPU_INSN_SAVE:
		return forms | save_forms(target, &insn->save);
	case ZDPU_INSN_CONV:
		return forms | conv_forms(target, &work) |
		       window_forms(target, &work, insn->conv.pad_top, insn->conv.pad_left);
	case ZDPU_INSN_ALU:
		return forms | alu_forms(&work) |
		       window_forms(target, &work, insn->alu.pad_top, insn->alu.pad_left);
	default:
		return forms | elew_forms(target, &work);
	}
}
