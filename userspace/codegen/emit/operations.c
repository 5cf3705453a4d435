// SPDX-License-Identifier: MIT
/* CONVs, ALUs and ELEWs, addressed as in isa.md section 11.3. */
#include "codegen/emit/tasks.h"
#include "codegen/tiling/segment.h"
#include "isa/encode.h"

/* What CONV and ALU have in common. */
struct geometry {
	int bank_in, bases[ZDPU_INPUT_BASES], stride_offset_in, jump_read_endl;
	int pad_top, pad_left, pad_bottom, pad_right;
	struct zdpu_bank_place out;
	int stride_offset_out, jump_write_endl;
};

/* The last real row or column of the last kernel position. */
static int last_real(const struct zdpu_window *window, int axis, struct zdpu_range reach, int size)
{
	return window->kernel[axis] - 1 - zdpu_max(reach.end - size, 0);
}

static struct geometry find_geometry(const struct zdpu_target *target, const struct zdpu_step *step,
				     int first_group)
{
	const struct zdpu_window *window = &step->layer->window;
	const struct zdpu_placement *in = &step->in[0], *out = &step->out;
	const struct zdpu_map *map = step->layer->inputs[0];
	const struct zdpu_box *box = &step->box;
	struct zdpu_range rows = zdpu_window_reach(window, 0, box->rows);
	struct zdpu_range columns = zdpu_window_reach(window, 1, box->columns);
	struct geometry g = {
		.bank_in = zdpu_placement_at(target, in, rows.begin, 0, 0).bank,
		.stride_offset_in = (rows.begin - in->row) % in->stride,
		.jump_read_endl = in->stride > 1 ? in->pitch : 1,
		.pad_top = zdpu_max(-rows.begin, 0),
		.pad_left = zdpu_max(-columns.begin, 0),
		.pad_bottom = last_real(window, 0, rows, map->height),
		.pad_right = last_real(window, 1, columns, map->width),
		.out = zdpu_placement_at(target, out, box->rows.begin, box->columns.begin,
					 box->groups.begin),
		.stride_offset_out = (box->rows.begin - out->row) % out->stride,
		.jump_write_endl = out->stride > 1 ? out->pitch : 1,
	};

	g.out.line -= g.stride_offset_out * out->pitch;
	for (int i = 0; i < ZDPU_INPUT_BASES; i++)
		g.bases[i] = zdpu_placement_at(target, in, in->row + i * target->pp * in->stride,
					       columns.begin, first_group)
				     .line;
	return g;
}

/* CONVINIT and CONV have these fields under the same names as ALUINIT and ALU. */
#define SET_WINDOW(init, insn, step, g)                                      \
	do {                                                                 \
		(init)->kernel_h = (step)->layer->window.kernel[0];          \
		(init)->kernel_w = (step)->layer->window.kernel[1];          \
		(init)->stride_h = (step)->in[0].stride;                     \
		(init)->stride_w = (step)->layer->window.stride[1];          \
		(init)->stride_offset_in = (g)->stride_offset_in;            \
		(init)->jump_read = (step)->in[0].jump;                      \
		(init)->jump_read_endl = (g)->jump_read_endl;                \
		(init)->stride_out = (step)->out.stride;                     \
		(init)->stride_offset_out = (g)->stride_offset_out;          \
		(init)->jump_write = (step)->out.jump;                       \
		(init)->jump_write_endl = (g)->jump_write_endl;              \
		(init)->shift_cut = (step)->layer->shift_cut;                \
		(init)->shift_bias = (step)->layer->shift_bias;              \
		(init)->act_type = (step)->layer->act_type;                  \
		(insn)->bank_id_in = (g)->bank_in;                           \
		(insn)->bank_addr_in = (g)->bases[0];                        \
		(insn)->bank_addr_in_1 = (g)->bases[1];                      \
		(insn)->bank_addr_in_2 = (g)->bases[2];                      \
		(insn)->bank_addr_in_3 = (g)->bases[3];                      \
		(insn)->pad_top = (g)->pad_top;                              \
		(insn)->pad_left = (g)->pad_left;                            \
		(insn)->pad_bottom = (g)->pad_bottom;                        \
		(insn)->pad_right = (g)->pad_right;                          \
		(insn)->bank_id_out = (g)->out.bank;                         \
		(insn)->bank_addr_out = zdpu_wrap_line((g)->out.line);       \
		(insn)->bank_addr_weights = zdpu_wrap_line((step)->weights); \
		(insn)->bank_addr_bias = zdpu_wrap_line((step)->bias);       \
	} while (0)

static int emit_convs(struct zdpu_tasks *tasks, const struct zdpu_step *step,
		      struct zdpu_error *err)
{
	const struct zdpu_layer *layer = step->layer;
	const struct zdpu_map *in = layer->inputs[0];
	struct zdpu_insn insns[] = { zdpu_insn_blank(ZDPU_INSN_CONVINIT),
				     zdpu_insn_blank(ZDPU_INSN_CONV) };
	struct geometry g = find_geometry(tasks->target, step, 0);
	struct zdpu_conv_insn *conv = &insns[1].conv;
	int ret = 0;

	SET_WINDOW(&insns[0].convinit, conv, step, &g);
	insns[0].convinit.valid_pixel_parallel = zdpu_range_size(step->box.rows);
	conv->length = zdpu_range_size(step->box.columns);
	conv->channel_group = in->groups;
	conv->channel_offset = in->groups * tasks->target->cp - in->channels;
	for (int i = 0; !ret && i < zdpu_range_size(step->box.groups); i++) {
		conv->bank_addr_out = zdpu_wrap_line(g.out.line + i);
		conv->bank_addr_weights = zdpu_wrap_line(step->weights + i * layer->filters.lines);
		conv->bank_addr_bias = zdpu_wrap_line(step->bias + i);
		ret = zdpu_tasks_add(tasks, insns, ARRAY_SIZE(insns), layer->source, err);
	}
	return ret;
}

static int emit_alu(struct zdpu_tasks *tasks, const struct zdpu_step *step, struct zdpu_error *err)
{
	const struct zdpu_layer *layer = step->layer;
	struct zdpu_insn insns[] = { zdpu_insn_blank(ZDPU_INSN_ALUINIT),
				     zdpu_insn_blank(ZDPU_INSN_ALU) };
	struct geometry g = find_geometry(tasks->target, step, step->box.groups.begin);
	struct zdpu_aluinit_insn *init = &insns[0].aluinit;
	int cp = tasks->target->cp;

	SET_WINDOW(init, &insns[1].alu, step, &g);
	init->exec_mode = layer->mode;
	init->length = zdpu_range_size(step->box.columns);
	init->channel_group = zdpu_range_size(step->box.groups);
	init->channel_offset = zdpu_max(step->box.groups.end * cp - step->map->channels, 0);
	init->jump_read_weights = layer->weights.store ? step->weights_pitch : 0;
	init->multi_factor = layer->multi_factor;
	init->shift_prelu_p = layer->shift_prelu_p;
	init->shift_prelu_n = layer->shift_prelu_n;
	insns[1].alu.valid_pixel_parallel = zdpu_range_size(step->box.rows);
	return zdpu_tasks_add(tasks, insns, ARRAY_SIZE(insns), layer->source, err);
}

/* Every so many rows and columns of a map are a map too, with one of those rows in each bank. */
static void select_phase(struct zdpu_placement *place, const int phase[2], const int step[2])
{
	for (int i = 0; i < ZDPU_INPUT_BASES; i++)
		place->blocks[i] +=
			phase[0] * place->pitch + (phase[1] - place->column) * place->jump;
	place->row /= step[0];
	place->stride = 1;
	place->column = 0;
	place->jump *= step[1];
}

static struct zdpu_range phase_range(struct zdpu_range range, int phase, int step)
{
	return (struct zdpu_range){ zdpu_ceil_div(range.begin - phase, step),
				    zdpu_ceil_div(range.end - phase, step) };
}

/* On one phase of its input, a dilated window is a plain one: isa.md 11.5. */
static int emit_alu_phase(struct zdpu_tasks *tasks, struct zdpu_step step, const int phase[2],
			  struct zdpu_error *err)
{
	const int *dilation = step.layer->window.dilation;
	struct zdpu_layer layer = *step.layer;
	struct zdpu_map input = *layer.inputs[0];

	step.box.rows = phase_range(step.box.rows, phase[0], dilation[0]);
	step.box.columns = phase_range(step.box.columns, phase[1], dilation[1]);
	if (!zdpu_range_size(step.box.rows) || !zdpu_range_size(step.box.columns))
		return 0;
	select_phase(&step.in[0], phase, dilation);
	select_phase(&step.out, phase, dilation);
	input.height = zdpu_ceil_div(input.height - phase[0], dilation[0]);
	input.width = zdpu_ceil_div(input.width - phase[1], dilation[1]);
	for (int i = 0; i < 2; i++) {
		layer.window.pad_before[i] /= dilation[i];
		layer.window.dilation[i] = 1;
	}
	layer.inputs[0] = &input;
	step.layer = &layer;
	return emit_alu(tasks, &step, err);
}

static int emit_dilated_alu(struct zdpu_tasks *tasks, const struct zdpu_step *step,
			    struct zdpu_error *err)
{
	const int *dilation = step->layer->window.dilation;
	int ret = 0;

	for (int i = 0; !ret && i < dilation[0] * dilation[1]; i++)
		ret = emit_alu_phase(tasks, *step, (int[]){ i / dilation[1], i % dilation[1] },
				     err);
	return ret;
}

/* The rows from @row on that are a stride apart, and so in consecutive banks. */
static int emit_elew(struct zdpu_tasks *tasks, const struct zdpu_step *step, int row,
		     struct zdpu_error *err)
{
	const struct zdpu_layer *layer = step->layer;
	const struct zdpu_box *box = &step->box;
	struct zdpu_insn insns[ZDPU_TASK_INSNS];
	struct zdpu_elew_insn *elew = &insns[layer->input_count].elew;
	struct zdpu_bank_place at;

	for (int i = 0; i < layer->input_count; i++) {
		at = zdpu_placement_at(tasks->target, &step->in[i], row, box->columns.begin,
				       box->groups.begin);
		insns[i] = zdpu_insn_blank(ZDPU_INSN_ELEWINIT);
		insns[i].elewinit.id = i;
		insns[i].elewinit.bank_id_in = at.bank;
		insns[i].elewinit.bank_addr_in = at.line;
		insns[i].elewinit.jump_read = step->in[i].jump;
		insns[i].elewinit.shift_read = layer->shift_read[i];
	}
	at = zdpu_placement_at(tasks->target, &step->out, row, box->columns.begin,
			       box->groups.begin);
	insns[layer->input_count] = zdpu_insn_blank(ZDPU_INSN_ELEW);
	elew->elew_type = layer->mode;
	elew->num = layer->input_count;
	elew->act_type = layer->act_type;
	elew->shift_write = layer->shift_cut;
	elew->valid_pixel_parallel = zdpu_ceil_div(box->rows.end - row, step->out.stride);
	elew->length = zdpu_range_size(box->columns);
	elew->channel_group = zdpu_range_size(box->groups);
	elew->bank_id_out = at.bank;
	elew->bank_addr_out = at.line;
	elew->jump_write = step->out.jump;
	return zdpu_tasks_add(tasks, insns, layer->input_count + 1, layer->source, err);
}

int zdpu_emit_operations(struct zdpu_tasks *tasks, const struct zdpu_step *step,
			 struct zdpu_error *err)
{
	int phases = zdpu_min(step->out.stride, zdpu_range_size(step->box.rows)), ret = 0;

	if (step->layer->opcode == ZDPU_INSN_CONV)
		return emit_convs(tasks, step, err);
	if (zdpu_is_dilated(&step->layer->window))
		return emit_dilated_alu(tasks, step, err);
	if (step->layer->opcode == ZDPU_INSN_ALU)
		return emit_alu(tasks, step, err);
	for (int phase = 0; !ret && phase < phases; phase++)
		ret = emit_elew(tasks, step, step->box.rows.begin + phase, err);
	return ret;
}
