// SPDX-License-Identifier: MIT
#include "probes/builder.h"

/* The lines between rows that share a bank, and between the inputs of an ELEW. */
#define PITCH 24

/* The other engine whose work is the latest that @own has not waited for, or -1. */
static int next_sender(const struct zdpu_probe_builder *builder, enum zdpu_engine own)
{
	int sender = -1;

	for (int other = 0; other < ZDPU_ENGINES; other++)
		if (other != own && builder->latest[other] > builder->seen[own][other] &&
		    (sender < 0 || builder->latest[other] > builder->latest[sender]))
			sender = other;
	return sender;
}

/* Order is transitive, so the latest sender usually stands for all the others. */
static void wait_for_others(struct zdpu_probe_builder *builder, struct zdpu_insn *insn)
{
	enum zdpu_engine own = zdpu_opcode_engine(insn->opcode);
	int sender;

	while ((sender = next_sender(builder, own)) >= 0) {
		builder->insns.items[builder->latest[sender] - 1].dpdby |= 1 << own;
		insn->dpdon |= 1 << sender;
		for (int other = 0; other < ZDPU_ENGINES; other++)
			builder->seen[own][other] =
				zdpu_max(builder->seen[own][other], builder->seen[sender][other]);
		builder->seen[own][sender] = builder->latest[sender];
	}
}

static void extend_region(struct zdpu_probe_builder *builder, int region, size_t end)
{
	builder->region_sizes[region] = zdpu_max(builder->region_sizes[region], end);
}

void zdpu_probe_emit(struct zdpu_probe_builder *builder, struct zdpu_insn insn)
{
	const struct zdpu_load_insn *load = &insn.load;
	const struct zdpu_save_insn *save = &insn.save;
	bool is_work = !zdpu_opcode_is_init(insn.opcode);
	struct zdpu_error ignored;

	if (insn.opcode == ZDPU_INSN_LOAD)
		extend_region(builder, load->reg_id,
			      load->ddr_addr + (load->length - 1) * load->jump_read +
				      load->channel);
	if (insn.opcode == ZDPU_INSN_SAVE)
		extend_region(builder, save->reg_id,
			      save->ddr_addr + (save->length - 1) * save->jump_write +
				      save->channel);

	if (is_work && !builder->overlap)
		wait_for_others(builder, &insn);
	if (zdpu_vec_push(&builder->insns, insn, &ignored))
		builder->failed = true;
	else if (is_work)
		builder->latest[zdpu_opcode_engine(insn.opcode)] = builder->insns.count;
}

void zdpu_probe_emit_pair(struct zdpu_probe_builder *builder, struct zdpu_insn first,
			  struct zdpu_insn second)
{
	first.dpdby = 0;
	second.dpdon = 0;
	second.save.hp_id = 1;
	zdpu_probe_emit(builder, first);
	zdpu_probe_emit(builder, second);
}

void zdpu_probe_emit_operation(struct zdpu_probe_builder *builder,
			       const struct zdpu_probe_operation *operation)
{
	int inits = operation->insn.opcode == ZDPU_INSN_ELEW ? operation->insn.elew.num : 1;

	for (int i = 0; i < inits; i++)
		zdpu_probe_emit(builder, operation->inits[i]);
	zdpu_probe_emit(builder, operation->insn);
}

struct zdpu_insn zdpu_probe_load(const struct zdpu_target *target, int bank, int line, int lines)
{
	struct zdpu_insn insn = zdpu_insn_blank(ZDPU_INSN_LOAD);

	insn.load.bank_id = bank;
	insn.load.bank_addr = line;
	insn.load.length = lines;
	insn.load.channel = insn.load.jump_read = target->cp;
	insn.load.reg_id = ZDPU_PROBE_INPUT;
	return insn;
}

struct zdpu_insn zdpu_probe_save(const struct zdpu_target *target, int bank, int line, int lines)
{
	struct zdpu_insn insn = zdpu_insn_blank(ZDPU_INSN_SAVE);

	insn.save.bank_id = bank;
	insn.save.bank_addr = line;
	insn.save.length = lines;
	insn.save.channel = insn.save.jump_write = target->cp;
	insn.save.reg_id = ZDPU_PROBE_OUTPUT;
	return insn;
}

/* The shifts leave most results of random bytes inside the range of int8. */
struct zdpu_probe_operation zdpu_probe_conv(const struct zdpu_target *target, int rows, int length,
					    int kernel)
{
	struct zdpu_probe_operation operation = { { zdpu_insn_blank(ZDPU_INSN_CONVINIT) },
						  zdpu_insn_blank(ZDPU_INSN_CONV) };
	struct zdpu_convinit_insn *init = &operation.inits[0].convinit;
	struct zdpu_conv_insn *conv = &operation.insn.conv;

	init->valid_pixel_parallel = rows;
	init->kernel_h = init->kernel_w = kernel;
	init->shift_cut = 10;
	init->shift_bias = 8;
	init->jump_read_endl = init->jump_write_endl = PITCH;
	conv->length = length;
	conv->pad_bottom = conv->pad_right = 15;
	conv->bank_addr_in_1 = 2 * PITCH;
	conv->bank_addr_in_2 = 4 * PITCH;
	conv->bank_id_out = target->pp;
	return operation;
}

struct zdpu_probe_operation zdpu_probe_alu(const struct zdpu_target *target, int rows, int length,
					   int kernel)
{
	struct zdpu_probe_operation operation = { { zdpu_insn_blank(ZDPU_INSN_ALUINIT) },
						  zdpu_insn_blank(ZDPU_INSN_ALU) };
	struct zdpu_aluinit_insn *init = &operation.inits[0].aluinit;
	struct zdpu_alu_insn *alu = &operation.insn.alu;

	init->length = length;
	init->kernel_h = init->kernel_w = kernel;
	init->shift_cut = 8;
	init->shift_bias = 6;
	init->jump_read_weights = 1;
	init->jump_read_endl = init->jump_write_endl = PITCH;
	alu->valid_pixel_parallel = rows;
	alu->pad_bottom = alu->pad_right = 15;
	alu->bank_addr_in_1 = 2 * PITCH;
	alu->bank_addr_in_2 = 4 * PITCH;
	alu->bank_id_out = target->pp;
	return operation;
}

struct zdpu_probe_operation zdpu_probe_elew(const struct zdpu_target *target, int rows, int length,
					    int inputs)
{
	struct zdpu_probe_operation operation = { .insn = zdpu_insn_blank(ZDPU_INSN_ELEW) };

	for (int id = 0; id < ZDPU_ELEW_INPUTS; id++) {
		operation.inits[id] = zdpu_insn_blank(ZDPU_INSN_ELEWINIT);
		operation.inits[id].elewinit.id = id;
		operation.inits[id].elewinit.bank_addr_in = id * PITCH;
		operation.inits[id].elewinit.jump_read = 1;
	}
	operation.insn.elew.valid_pixel_parallel = rows;
	operation.insn.elew.length = length;
	operation.insn.elew.num = inputs;
	operation.insn.elew.bank_id_out = target->pp;
	return operation;
}

int zdpu_probe_finish(struct zdpu_probe_builder *builder, struct zdpu_probe_program *program,
		      struct zdpu_error *err)
{
	int ret;

	zdpu_probe_emit(builder, zdpu_insn_blank(ZDPU_INSN_END));
	*program = (struct zdpu_probe_program){ 0 };
	memcpy(program->region_sizes, builder->region_sizes, sizeof(program->region_sizes));

	ret = builder->failed ? zdpu_no_memory(err) : 0;
	for (size_t i = 0; i < builder->insns.count && !ret; i++)
		ret = zdpu_encode(&program->code, &builder->insns.items[i], err);
	zdpu_vec_fini(&builder->insns);
	if (ret)
		zdpu_buffer_fini(&program->code);
	return ret;
}
