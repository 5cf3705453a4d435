// SPDX-License-Identifier: MIT
/*
 * A ladder of instruction forms. Every rung fills the banks, runs the instructions under test, and
 * saves the second group of banks. The first rung shows that this frame works.
 */
#include "probes/probes.h"

#define LINES 256
#define LENGTH 5
/* Banks are filled from one run of random bytes, each from a different place in it. */
#define BANK_SKEW 37

#define SET(NAME, field, value)                                            \
	{                                                                  \
		ZDPU_INSN_##NAME, offsetof(struct zdpu_insn, field), value \
	}
#define LOAD(field, value) SET(LOAD, load.field, value)
#define SAVE(field, value) SET(SAVE, save.field, value)
#define CONVINIT(field, value) SET(CONVINIT, convinit.field, value)
#define CONV(field, value) SET(CONV, conv.field, value)
#define ALUINIT(field, value) SET(ALUINIT, aluinit.field, value)
#define ALU(field, value) SET(ALU, alu.field, value)
#define ELEWINIT(field, value) SET(ELEWINIT, elewinit.field, value)
#define ELEW(field, value) SET(ELEW, elew.field, value)

/* Shifts that hold a direction and a magnitude: isa.md sections 7 and 8. */
#define POOL_RIGHT(bits) (8 + (bits))
#define ELEW_RIGHT(bits) (16 + (bits))
#define RECT_RIGHT(bits) (32 + (bits))

static struct zdpu_insn changed(struct zdpu_insn insn, const struct zdpu_form_probe *probe)
{
	for (int i = 0; i < ZDPU_PROBE_MAX_CHANGES && probe->changes[i].offset; i++)
		if (probe->changes[i].opcode == insn.opcode)
			memcpy((char *)&insn + probe->changes[i].offset, &probe->changes[i].value,
			       sizeof(int));
	return insn;
}

/* Of an ELEW's inputs the last is changed. */
static void emit_changed(struct zdpu_probe_builder *builder, struct zdpu_probe_operation operation,
			 const struct zdpu_form_probe *probe)
{
	int last;

	operation.insn = changed(operation.insn, probe);
	last = operation.insn.opcode == ZDPU_INSN_ELEW ? operation.insn.elew.num - 1 : 0;
	operation.inits[last] = changed(operation.inits[last], probe);
	zdpu_probe_emit_operation(builder, &operation);
}

static int lines_of(const struct zdpu_form_probe *probe)
{
	return probe->lines ?: LINES;
}

/* The most rows of an ALU or ELEW that AMD's code has on this target. */
static int misc_rows(const struct zdpu_target *target)
{
	return zdpu_min(target->ap, 4);
}

/* Copies bank 0 to the second group. */
static void copy(struct zdpu_probe_builder *builder, const struct zdpu_form_probe *probe)
{
	for (int line = 0; line < lines_of(probe); line += LINES) {
		struct zdpu_probe_operation elew = zdpu_probe_elew(builder->target, 1, LINES, 1);

		elew.inits[0].elewinit.bank_addr_in = elew.insn.elew.bank_addr_out = line;
		zdpu_probe_emit_operation(builder, &elew);
	}
}

/* The first copy orders this LOAD after the one that filled the bank, as rule E6 asks. */
static void emit_load(struct zdpu_probe_builder *builder, struct zdpu_insn insn,
		      const struct zdpu_form_probe *probe)
{
	insn.load.ddr_addr = 160;
	copy(builder, probe);
	zdpu_probe_emit(builder, changed(insn, probe));
	copy(builder, probe);
}

static void load(struct zdpu_probe_builder *builder, const struct zdpu_form_probe *probe)
{
	emit_load(builder, zdpu_probe_load(builder->target, 0, 0, LENGTH), probe);
}

/* A row of a picture for a kernel three wide, with a pixel of padding at each end. */
static void padded_load(struct zdpu_probe_builder *builder, const struct zdpu_form_probe *probe)
{
	struct zdpu_insn insn = zdpu_probe_load(builder->target, 0, 0, LENGTH);

	insn.load.jump_read = insn.load.pad_start = 1;
	insn.load.channel = 3;
	insn.load.pad_end = builder->target->cp - 2;
	emit_load(builder, insn, probe);
}

static void direct_copy(struct zdpu_probe_builder *builder, const struct zdpu_form_probe *probe)
{
	copy(builder, probe);
	zdpu_probe_emit(builder, zdpu_probe_load(builder->target, builder->target->pp, 0, LENGTH));
}

static struct zdpu_insn save_of(const struct zdpu_target *target, int bank)
{
	struct zdpu_insn insn = zdpu_probe_save(target, bank, 0, LENGTH);

	insn.save.reg_id = ZDPU_PROBE_WORKSPACE;
	insn.save.ddr_addr = bank * LENGTH * target->cp;
	return insn;
}

static void save(struct zdpu_probe_builder *builder, const struct zdpu_form_probe *probe)
{
	copy(builder, probe);
	zdpu_probe_emit(builder, changed(save_of(builder->target, 0), probe));
}

static void save_pair(struct zdpu_probe_builder *builder, const struct zdpu_form_probe *probe)
{
	copy(builder, probe);
	zdpu_probe_emit_pair(builder, save_of(builder->target, 0), save_of(builder->target, 1));
}

static void save_and_reload(struct zdpu_probe_builder *builder, const struct zdpu_form_probe *probe)
{
	struct zdpu_insn reload = zdpu_probe_load(builder->target, 0, 0, LENGTH);

	copy(builder, probe);
	zdpu_probe_emit(builder, save_of(builder->target, 1));
	reload.load.reg_id = ZDPU_PROBE_WORKSPACE;
	reload.load.ddr_addr = save_of(builder->target, 1).save.ddr_addr;
	zdpu_probe_emit(builder, reload);
	copy(builder, probe);
}

static void conv(struct zdpu_probe_builder *builder, const struct zdpu_form_probe *probe)
{
	emit_changed(builder, zdpu_probe_conv(builder->target, builder->target->pp, LENGTH, 3),
		     probe);
}

static void conv_row(struct zdpu_probe_builder *builder, const struct zdpu_form_probe *probe)
{
	emit_changed(builder, zdpu_probe_conv(builder->target, 1, LENGTH, 1), probe);
}

static void conv_fourth_base(struct zdpu_probe_builder *builder,
			     const struct zdpu_form_probe *probe)
{
	int pp = builder->target->pp;
	struct zdpu_probe_operation operation = zdpu_probe_conv(builder->target, pp, LENGTH, 1);

	operation.inits[0].convinit.kernel_h = pp + 3;
	operation.insn.conv.bank_id_in = pp - 1;
	operation.insn.conv.bank_addr_in_3 = LINES / 2;
	emit_changed(builder, operation, probe);
}

static void conv_wrapping(struct zdpu_probe_builder *builder, const struct zdpu_form_probe *probe)
{
	struct zdpu_probe_operation operation = zdpu_probe_conv(builder->target, 2, LENGTH, 3);

	operation.insn.conv.bank_id_out += builder->target->pp - 1;
	emit_changed(builder, operation, probe);
}

static void alu(struct zdpu_probe_builder *builder, const struct zdpu_form_probe *probe)
{
	const struct zdpu_target *target = builder->target;

	emit_changed(builder, zdpu_probe_alu(target, misc_rows(target), LENGTH, 3), probe);
}

static void alu_point(struct zdpu_probe_builder *builder, const struct zdpu_form_probe *probe)
{
	const struct zdpu_target *target = builder->target;

	emit_changed(builder, zdpu_probe_alu(target, misc_rows(target), LENGTH, 1), probe);
}

static void alu_row(struct zdpu_probe_builder *builder, const struct zdpu_form_probe *probe)
{
	emit_changed(builder, zdpu_probe_alu(builder->target, 1, LENGTH, 1), probe);
}

static void elew(struct zdpu_probe_builder *builder, const struct zdpu_form_probe *probe)
{
	const struct zdpu_target *target = builder->target;

	emit_changed(builder, zdpu_probe_elew(target, misc_rows(target), LENGTH, 2), probe);
}

/* The input's rows wrap, and so come from one line further on. */
static void elew_wrapping(struct zdpu_probe_builder *builder, const struct zdpu_form_probe *probe)
{
	const struct zdpu_target *target = builder->target;
	struct zdpu_probe_operation operation =
		zdpu_probe_elew(target, misc_rows(target), LENGTH, 2);

	operation.inits[1].elewinit.bank_id_in = target->pp - 1;
	emit_changed(builder, operation, probe);
}

static void elew_in_place(struct zdpu_probe_builder *builder, const struct zdpu_form_probe *probe)
{
	const struct zdpu_target *target = builder->target;
	struct zdpu_probe_operation operation =
		zdpu_probe_elew(target, misc_rows(target), LENGTH, 2);

	operation.inits[0].elewinit.bank_id_in = target->pp;
	emit_changed(builder, operation, probe);
}

/* The two engines read the same banks and write the same banks, on different lines, at once. */
static void conv_beside_alu(struct zdpu_probe_builder *builder, const struct zdpu_form_probe *probe)
{
	const struct zdpu_target *target = builder->target;
	struct zdpu_probe_operation first = zdpu_probe_conv(target, target->pp, LINES / 2, 3);
	struct zdpu_probe_operation second =
		zdpu_probe_alu(target, misc_rows(target), LINES / 2, 3);

	copy(builder, probe);
	zdpu_probe_emit_operation(builder, &first);
	second.insn.alu.bank_addr_out = LINES / 2;
	builder->overlap = true;
	zdpu_probe_emit_operation(builder, &second);
	builder->overlap = false;
}

#define AMD ZDPU_PROBE_PROVEN
#define OURS(form) ZDPU_UNPROVEN_##form
#define RANGE ZDPU_UNPROVEN_FIELD_RANGE
#define MODE(name) ALUINIT(exec_mode, ZDPU_ALU_##name)
#define MAX_POOL MODE(MAX_POOL), ALUINIT(shift_cut, 0)
#define WHOLE_BANKS .lines = ZDPU_BANK_LINES

/* clang-format off */
const struct zdpu_form_probe zdpu_form_probes[] = {
	{ "copy", AMD, copy },
	{ "load-unaligned", AMD, load, { LOAD(ddr_addr, 4091), LOAD(channel, 3), LOAD(jump_read, 7) } },
	{ "load-padded", AMD, padded_load, .features = ZDPU_FEATURE_AUGMENTATION },
	{ "load-round-the-bank", AMD, load, { LOAD(bank_addr, ZDPU_BANK_LINES - 2) } },
	{ "save-unaligned", AMD, save,
	  { SAVE(ddr_addr, 4091), SAVE(channel, 3), SAVE(jump_write, 7) } },
	{ "save-pair", AMD, save_pair },
	{ "save-and-reload", AMD, save_and_reload },
	{ "add", AMD, elew, { ELEW(shift_write, ELEW_RIGHT(1)) } },
	{ "add-relu", AMD, elew, { ELEW(act_type, ZDPU_ACT_TYPE_RELU), ELEWINIT(shift_read, 3) } },
	{ "add-in-place", AMD, elew_in_place },
	{ "multiply", AMD, elew,
	  { ELEW(elew_type, ZDPU_ELEW_MUL), ELEW(shift_write, ELEW_RIGHT(6)) } },
	{ "conv-1x1", AMD, conv_row },
	{ "conv-3x3", AMD, conv },
	{ "conv-padded", AMD, conv,
	  { CONV(pad_top, 1), CONV(pad_left, 1), CONV(pad_bottom, 1), CONV(pad_right, 1) } },
	{ "conv-channel-groups", AMD, conv,
	  { CONVINIT(jump_read, 2), CONV(channel_group, 2), CONV(channel_offset, 3) } },
	{ "conv-stride-2", AMD, conv,
	  { CONVINIT(stride_h, 2), CONVINIT(stride_w, 2), CONVINIT(stride_offset_in, 1) } },
	{ "conv-stride-out", AMD, conv, { CONVINIT(stride_out, 2) } },
	{ "conv-relu", AMD, conv, { CONVINIT(act_type, ZDPU_ACT_TYPE_RELU) } },
	{ "conv-leaky-relu", AMD, conv, { CONVINIT(act_type, ZDPU_ACT_TYPE_LEAKY_RELU) },
	  ZDPU_FEATURE_CONV_LEAKY_RELU },
	{ "depthwise", AMD, alu },
	{ "depthwise-padded", AMD, alu,
	  { ALU(pad_top, 1), ALU(pad_left, 1), ALU(pad_bottom, 1), ALU(pad_right, 1) } },
	{ "depthwise-stride-2", AMD, alu, { ALUINIT(stride_h, 2), ALUINIT(stride_w, 2) } },
	{ "depthwise-no-bias", AMD, alu, { MODE(DEPTHWISE_NO_BIAS) } },
	{ "max-pool", AMD, alu, { MAX_POOL, ALU(pad_top, 1), ALU(pad_left, 1) } },
	{ "average-pool", AMD, alu,
	  { MODE(AVG_POOL), ALUINIT(multi_factor, 7), ALUINIT(shift_cut, POOL_RIGHT(6)) } },
	{ "hard-sigmoid", AMD, alu_point,
	  { MODE(HARD_SIGMOID), ALUINIT(shift_bias, 5), ALUINIT(shift_cut, 12) } },
	{ "conv-beside-alu", AMD, conv_beside_alu },

	{ "conv-shift-cut-2", RANGE, conv_row,
	  { CONVINIT(shift_cut, 2), CONVINIT(shift_bias, 0) } },
	{ "conv-shift-cut-18", RANGE, conv, { CONVINIT(shift_cut, 18), CONVINIT(shift_bias, 15) } },
	{ "conv-shift-bias-20", RANGE, conv,
	  { CONVINIT(shift_cut, 14), CONVINIT(shift_bias, 20) } },
	{ "conv-kernel-16", RANGE, conv_row,
	  { CONVINIT(kernel_h, 16), CONVINIT(kernel_w, 16), CONVINIT(stride_h, 3),
	    CONVINIT(stride_w, 3), CONVINIT(shift_cut, 13) } },
	{ "conv-stride-8", RANGE, conv,
	  { CONVINIT(stride_h, 8), CONVINIT(stride_w, 8), CONVINIT(stride_offset_in, 5) } },
	{ "conv-stride-out-4", RANGE, conv,
	  { CONVINIT(stride_out, 4), CONVINIT(stride_offset_out, 3) } },
	{ "conv-pad-3", RANGE, conv_row,
	  { CONVINIT(kernel_h, 5), CONVINIT(kernel_w, 5), CONV(pad_top, 3), CONV(pad_left, 3) } },
	{ "conv-length-1024", RANGE, conv_row, { CONV(length, 1024) }, WHOLE_BANKS },
	{ "conv-256-groups", RANGE, conv_row,
	  { CONVINIT(jump_read, 256), CONVINIT(jump_write, 256), CONV(channel_group, 256),
	    CONVINIT(shift_cut, 13) }, WHOLE_BANKS },
	{ "conv-row-pitch-1024", RANGE, conv,
	  { CONVINIT(stride_h, 2), CONVINIT(stride_w, 2), CONVINIT(stride_out, 2),
	    CONVINIT(jump_read_endl, 1024), CONVINIT(jump_write_endl, 1024) }, WHOLE_BANKS },
	{ "alu-shift-cut-28", RANGE, alu_point,
	  { MODE(AVG_POOL), ALUINIT(multi_factor, 85), ALUINIT(shift_cut, POOL_RIGHT(20)) } },
	{ "alu-shift-bias-20", RANGE, alu, { ALUINIT(shift_cut, 20), ALUINIT(shift_bias, 20) } },
	{ "alu-factor-127", RANGE, alu,
	  { MODE(AVG_POOL), ALUINIT(multi_factor, 127), ALUINIT(shift_cut, POOL_RIGHT(9)) } },
	{ "alu-kernel-128", RANGE, alu_row,
	  { ALUINIT(kernel_w, 128), ALU(pad_right, 127), ALUINIT(shift_cut, 10) } },
	{ "alu-stride-8", RANGE, alu,
	  { ALUINIT(stride_h, 8), ALUINIT(stride_w, 8), ALUINIT(stride_offset_in, 5) } },
	{ "alu-stride-out-4", RANGE, alu,
	  { ALUINIT(stride_out, 4), ALUINIT(stride_offset_out, 3) } },
	{ "alu-pad-7", RANGE, alu_row, { ALUINIT(kernel_w, 15), ALU(pad_left, 7) } },
	{ "alu-length-2048", RANGE, alu_row, { ALUINIT(length, 2048) }, WHOLE_BANKS },
	{ "alu-256-groups", RANGE, alu_point,
	  { ALUINIT(channel_group, 256), ALUINIT(jump_read, 256), ALUINIT(jump_write, 256),
	    ALUINIT(jump_read_weights, 256) }, WHOLE_BANKS },
	{ "alu-row-pitch-1024", RANGE, alu,
	  { ALUINIT(stride_h, 2), ALUINIT(stride_w, 2), ALUINIT(stride_out, 2),
	    ALUINIT(jump_read_endl, 1024), ALUINIT(jump_write_endl, 1024) }, WHOLE_BANKS },
	{ "elew-shift-read-6", RANGE, elew, { ELEWINIT(shift_read, 6) } },
	{ "elew-shift-write-8", RANGE, elew,
	  { ELEW(elew_type, ZDPU_ELEW_MUL), ELEW(shift_write, ELEW_RIGHT(8)) } },
	{ "elew-length-2048", RANGE, elew, { ELEW(length, 2048) }, WHOLE_BANKS },
	{ "elew-256-groups", RANGE, elew,
	  { ELEW(num, 1), ELEW(channel_group, 256), ELEW(jump_write, 256),
	    ELEWINIT(jump_read, 256) }, WHOLE_BANKS },
	{ "load-length-1024", RANGE, load, { LOAD(length, 1024) }, WHOLE_BANKS },
	{ "load-wide-pixel", RANGE, load, { LOAD(length, 1), LOAD(channel, 8000) }, WHOLE_BANKS },
	{ "load-jump-65536", RANGE, load, { LOAD(jump_read, 65536) } },
	{ "load-pad-3-pixels", RANGE, padded_load,
	  { LOAD(channel, 4), LOAD(pad_start, 3), LOAD(pad_idx, 3), LOAD(pad_end, 1) },
	  ZDPU_FEATURE_AUGMENTATION },
	{ "save-length-1024", RANGE, save, { SAVE(length, 1024) }, WHOLE_BANKS },
	{ "save-wide-pixel", RANGE, save, { SAVE(length, 1), SAVE(channel, 4096) }, WHOLE_BANKS },
	{ "save-jump-65536", RANGE, save, { SAVE(jump_write, 65536) } },

	{ "conv-relu6", OURS(RELU6), conv,
	  { CONVINIT(act_type, ZDPU_ACT_TYPE_RELU6), CONVINIT(shift_cut, 9) } },
	{ "depthwise-relu6", OURS(RELU6), alu,
	  { ALUINIT(act_type, ZDPU_ACT_TYPE_RELU6), ALUINIT(shift_cut, 7) } },
	{ "depthwise-leaky-relu", OURS(ALU_LEAKY_ACT), alu,
	  { ALUINIT(act_type, ZDPU_ACT_TYPE_LEAKY_RELU) }, ZDPU_FEATURE_ALU_LEAKY_RELU },
	{ "prelu", OURS(ALU_PRELU), alu_point,
	  { MODE(PRELU), ALUINIT(shift_prelu_n, RECT_RIGHT(7)) } },
	{ "leaky-relu-any-slope", OURS(ALU_LEAKY_RELU), alu_point,
	  { MODE(LEAKY_RELU), ALUINIT(multi_factor, 51), ALUINIT(shift_prelu_n, RECT_RIGHT(8)) } },
	{ "save-argmax", OURS(ARGMAX), save, { SAVE(argmax, ZDPU_ARGMAX_INDEX) },
	  ZDPU_FEATURE_ARGMAX },
	{ "load-region-7", OURS(HIGH_REGION), load, { LOAD(reg_id, 7) } },
	{ "save-region-4", OURS(HIGH_REGION), save, { SAVE(reg_id, 4) } },
	{ "save-region-2", OURS(SAVE_REGION), save,
	  { SAVE(reg_id, ZDPU_PROBE_INPUT), SAVE(ddr_addr, 3) } },
	{ "load-with-gaps", OURS(BANK_GAPS), load, { LOAD(jump_write, 3) } },
	{ "save-with-gaps", OURS(BANK_GAPS), save, { SAVE(jump_read, 3) } },
	{ "load-padded-1-pixel", OURS(SHORT_PADDED_LOAD), padded_load, { LOAD(length, 1) },
	  ZDPU_FEATURE_AUGMENTATION },
	{ "load-padded-2-pixels", OURS(SHORT_PADDED_LOAD), padded_load, { LOAD(length, 2) },
	  ZDPU_FEATURE_AUGMENTATION },
	{ "conv-stride-1x2", OURS(WIDE_STRIDE), conv, { CONVINIT(stride_w, 2) } },
	{ "max-pool-stride-out", OURS(POOL_STRIDE_OUT), alu, { ALUINIT(stride_out, 2), MAX_POOL } },
	{ "conv-skipping-groups", OURS(CONV_JUMP), conv, { CONVINIT(jump_read, 2) } },
	{ "conv-pad-as-kernel", OURS(LARGE_PAD), conv,
	  { CONVINIT(kernel_h, 2), CONVINIT(kernel_w, 2), CONV(pad_top, 2), CONV(pad_left, 2) } },
	{ "depthwise-pad-as-kernel", OURS(LARGE_PAD), alu, { ALU(pad_left, 3) } },
	{ "conv-fourth-base", OURS(FOURTH_BASE), conv_fourth_base },
	{ "conv-rows-wrap", OURS(ROW_WRAP), conv_wrapping },
	{ "elew-rows-wrap", OURS(ROW_WRAP), elew_wrapping },
	{ "elew-four-inputs", OURS(ELEW_INPUTS), elew,
	  { ELEW(num, 4), ELEW(shift_write, ELEW_RIGHT(2)) } },
	{ "elew-broadcast-row", OURS(ELEW_BROADCAST), elew, { ELEWINIT(share_pp, 1) } },
	{ "load-constant", OURS(CONST_LOAD), load,
	  { LOAD(broadcast, ZDPU_BROADCAST_CONST), LOAD(const_value, 0x5a) } },
	{ "save-constant", OURS(CONST_SAVE), save, { SAVE(const_en, 1), SAVE(const_value, 0x5a) } },
	{ "load-then-save", OURS(DIRECT_COPY), direct_copy },
	{ "max-reduce", OURS(ALU_MAX_REDUCE), alu, { MODE(MAX_REDUCE), ALUINIT(shift_cut, 0) } },
	{ "depthwise-16-bit", OURS(ALU_W16), alu,
	  { MODE(DEPTHWISE_W16), ALUINIT(jump_read_weights, 2), ALUINIT(shift_cut, 16) } },
	{ "depthwise-depth-2", OURS(KERNEL_DEPTH), alu,
	  { ALU(kernel_d, 2), ALUINIT(jump_read, 2), ALUINIT(jump_read_weights, 2) } },
};
/* clang-format on */

const size_t zdpu_form_probe_count = ARRAY_SIZE(zdpu_form_probes);

static void fill_banks(struct zdpu_probe_builder *builder, int lines)
{
	const struct zdpu_target *target = builder->target;

	for (int bank = 0; bank < target->banks; bank++) {
		for (int line = 0; line < lines; line += LINES) {
			struct zdpu_insn insn = zdpu_probe_load(target, bank, line, LINES);

			insn.load.ddr_addr = (bank * BANK_SKEW + line) * target->cp;
			if (bank >= target->weight_bank)
				insn.load.reg_id = ZDPU_PROBE_CONSTANTS;
			zdpu_probe_emit(builder, insn);
		}
	}
}

static void save_results(struct zdpu_probe_builder *builder, int lines)
{
	const struct zdpu_target *target = builder->target;

	for (int row = 0; row < target->pp; row++) {
		for (int line = 0; line < lines; line += LINES) {
			struct zdpu_insn insn =
				zdpu_probe_save(target, target->pp + row, line, LINES);

			insn.save.ddr_addr = (row * lines + line) * target->cp;
			zdpu_probe_emit(builder, insn);
		}
	}
}

int zdpu_form_probe_build(const struct zdpu_form_probe *probe, const struct zdpu_target *target,
			  struct zdpu_probe_program *program, struct zdpu_error *err)
{
	struct zdpu_probe_builder builder = { .target = target };

	fill_banks(&builder, lines_of(probe));
	probe->write(&builder, probe);
	save_results(&builder, lines_of(probe));
	return zdpu_probe_finish(&builder, program, err);
}
