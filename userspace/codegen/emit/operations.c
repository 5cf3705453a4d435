// SPDX-License-Identifier: MIT
/* CONVs, ALUs and ELEWs, addressed as in isa.md section 11.3. */
#include "codegen/emit/tasks.h"
#include "codegen/tiling/segment.h"
#include "isa/encode.h"

/* The results of one instruction. */
struct patch {
	struct zdpu_lanes lanes;
	int column, columns, column_step;
	struct zdpu_range groups;
};

/* What CONV and ALU have in common. */
struct geometry {
	int kernel_w, stride_h, stride_w;
	int bank_in, bases[ZDPU_INPUT_BASES], stride_offset_in, jump_read, jump_read_endl;
	int pad_top, pad_left, pad_bottom, pad_right;
	struct zdpu_bank_place out;
	int stride_out, stride_offset_out, jump_write, jump_write_endl;
};

/* The taps, @step apart, that @distance pixels of padding hold. */
static int padded_taps(int distance, int step)
{
	return zdpu_ceil_div(zdpu_max(distance, 0), step);
}

/* On one phase of its input, a dilated window is a plain one: isa.md 11.5. */
static void place_window(const struct zdpu_target *target, const struct zdpu_step *step,
			 const struct patch *patch, int group, struct geometry *g)
{
	const struct zdpu_window *window = &step->layer->window;
	const struct zdpu_map *map = step->layer->inputs[0];
	const struct zdpu_placement *in = &step->in[0];
	const struct zdpu_lanes *lanes = &patch->lanes;
	struct zdpu_range rows = { lanes->row, lanes->row + (lanes->count - 1) * step->phases + 1 };
	struct zdpu_range columns = {
		patch->column, patch->column + (patch->columns - 1) * patch->column_step + 1
	};
	/* A window that is one row high and skips none has no need of the bank's other rows. */
	int row_step =
		window->kernel[0] * window->stride[0] == 1 ? in->stride : window->dilation[0];
	int lap_rows = target->pp * in->stride, row;

	rows = zdpu_window_reach(window, 0, rows);
	columns = zdpu_window_reach(window, 1, columns);
	g->kernel_w = zdpu_ceil_div(zdpu_window_extent(window, 1), patch->column_step);
	g->stride_h = in->stride / row_step;
	g->stride_w = patch->columns > 1 ? window->stride[1] : 1;
	g->stride_offset_in = (rows.begin - in->row) % g->stride_h;
	g->jump_read = in->jump * patch->column_step;
	g->jump_read_endl = g->stride_h > 1 ? in->pitch : 1;
	g->pad_top = step->unpadded ? 0 : padded_taps(-rows.begin, window->dilation[0]);
	g->pad_left = padded_taps(-columns.begin, patch->column_step);
	g->pad_bottom = window->kernel[0] - 1;
	/* The lanes of a tail go on past the last row. */
	if (!step->tail.length && !step->unpadded)
		g->pad_bottom -= padded_taps(rows.end - map->height, window->dilation[0]);
	g->pad_right = g->kernel_w - 1 - padded_taps(columns.end - map->width, patch->column_step);
	g->bank_in = zdpu_placement_at(target, in, rows.begin, 0, 0).bank;

	row = rows.begin - (rows.begin - in->row) % lap_rows + (rows.begin - in->row) % row_step;
	for (int i = 0; row < rows.end; i++, row += lap_rows)
		g->bases[i] = zdpu_placement_at(target, in, row, columns.begin, group).line;
}

/* Each bank has the rows of one lane's windows, padding included. */
static void place_gathered_window(const struct zdpu_target *target, const struct zdpu_step *step,
				  struct geometry *g)
{
	const struct zdpu_window *window = &step->layer->window;
	const struct zdpu_placement *in = &step->in[0];

	g->kernel_w = window->kernel[1];
	g->stride_h = in->stride;
	g->stride_w = window->stride[1];
	g->jump_read = in->jump;
	g->jump_read_endl = in->stride > 1 ? in->pitch : 1;
	g->pad_bottom = window->kernel[0] - 1;
	g->pad_right = window->kernel[1] - 1;
	g->bank_in = in->bank_group * target->pp;
	g->bases[0] = in->blocks[0];
}

static struct geometry find_geometry(const struct zdpu_target *target, const struct zdpu_step *step,
				     const struct patch *patch, int first_input_group)
{
	const struct zdpu_placement *out = &step->out;
	struct geometry g = {
		.out = zdpu_placement_at(target, out, patch->lanes.row, patch->column,
					 patch->groups.begin),
		.stride_out = out->stride / step->phases,
		.jump_write = out->jump * patch->column_step,
	};

	g.stride_offset_out = (patch->lanes.row - out->row) % g.stride_out;
	g.jump_write_endl = g.stride_out > 1 ? out->pitch : 1;
	g.out.line -= g.stride_offset_out * out->pitch;
	if (step->gathered)
		place_gathered_window(target, step, &g);
	else
		place_window(target, step, patch, first_input_group, &g);
	return g;
}

/* CONVINIT and CONV have these fields under the same names as ALUINIT and ALU. */
#define SET_WINDOW(init, insn, step, g)                                \
	do {                                                           \
		(init)->kernel_h = (step)->layer->window.kernel[0];    \
		(init)->kernel_w = (g)->kernel_w;                      \
		(init)->stride_h = (g)->stride_h;                      \
		(init)->stride_w = (g)->stride_w;                      \
		(init)->stride_offset_in = (g)->stride_offset_in;      \
		(init)->jump_read = (g)->jump_read;                    \
		(init)->jump_read_endl = (g)->jump_read_endl;          \
		(init)->stride_out = (g)->stride_out;                  \
		(init)->stride_offset_out = (g)->stride_offset_out;    \
		(init)->jump_write = (g)->jump_write;                  \
		(init)->jump_write_endl = (g)->jump_write_endl;        \
		(init)->shift_cut = (step)->layer->shift_cut;          \
		(init)->shift_bias = (step)->layer->shift_bias;        \
		(init)->act_type = (step)->layer->act_type;            \
		(insn)->bank_id_in = (g)->bank_in;                     \
		(insn)->bank_addr_in = (g)->bases[0];                  \
		(insn)->bank_addr_in_1 = (g)->bases[1];                \
		(insn)->bank_addr_in_2 = (g)->bases[2];                \
		(insn)->bank_addr_in_3 = (g)->bases[3];                \
		(insn)->pad_top = (g)->pad_top;                        \
		(insn)->pad_left = (g)->pad_left;                      \
		(insn)->pad_bottom = (g)->pad_bottom;                  \
		(insn)->pad_right = (g)->pad_right;                    \
		(insn)->bank_id_out = (g)->out.bank;                   \
		(insn)->bank_addr_out = zdpu_wrap_line((g)->out.line); \
	} while (0)

/* Narrows the window to the lines that the filters of @patch have: see machine/trim.h. */
static void trim_window(const struct zdpu_layer *layer, const struct patch *patch,
			struct geometry *g)
{
	const struct zdpu_trim *trim = layer->trim;
	const struct zdpu_map *in = layer->inputs[0];
	struct zdpu_range lines = trim->lines[patch->groups.begin];
	int first = patch->column * layer->window.stride[1] - layer->window.pad_before[1];
	int last = first + (patch->columns - 1) * layer->window.stride[1];

	g->kernel_w = zdpu_range_size(lines) / trim->unit;
	g->stride_w = patch->columns > 1 ? trim->stride : 1;
	g->jump_read = trim->unit;
	g->pad_left = padded_taps(-first * in->groups - lines.begin, trim->unit);
	g->pad_right = g->kernel_w - 1 -
		       padded_taps((last - in->width) * in->groups + lines.end, trim->unit);
	for (int i = 0; i < ZDPU_INPUT_BASES; i++)
		g->bases[i] = zdpu_wrap_line(g->bases[i] + lines.begin);
}

/* To the CONV, the pieces of a stack are rows that share a bank, and its window covers them. */
static void span_stack(const struct zdpu_step *step, struct zdpu_convinit_insn *init,
		       struct zdpu_conv_insn *conv)
{
	init->kernel_h = zdpu_layer_pieces(step->layer);
	init->stride_h = init->kernel_h;
	init->jump_read_endl = step->in[0].pitch * step->in[0].stride;
	conv->pad_bottom = init->kernel_h - 1;
}

/* @patch is one group of channels. */
static int emit_conv(struct zdpu_tasks *tasks, const struct zdpu_step *step,
		     const struct patch *patch, struct zdpu_error *err)
{
	const struct zdpu_layer *layer = step->layer;
	struct zdpu_insn insns[] = { zdpu_insn_blank(ZDPU_INSN_CONVINIT),
				     zdpu_insn_blank(ZDPU_INSN_CONV) };
	int first = step->in[0].planar ? patch->groups.begin : 0, depth = zdpu_conv_depth(step);
	struct geometry g = find_geometry(tasks->target, step, patch, first);
	int index = patch->groups.begin - step->box.groups.begin;
	struct zdpu_conv_insn *conv = &insns[1].conv;

	if (layer->trim) {
		trim_window(layer, patch, &g);
		depth = layer->trim->unit;
	}
	/* One row of taps reads the same lines under any stride_h, so take a proven one. */
	if (layer->window.kernel[0] == 1)
		g.stride_h = zdpu_max(g.stride_h, g.stride_w);
	SET_WINDOW(&insns[0].convinit, conv, step, &g);
	if (zdpu_layer_pieces(layer) > 1)
		span_stack(step, &insns[0].convinit, conv);
	insns[0].convinit.valid_pixel_parallel = patch->lanes.count;
	conv->length = zdpu_lanes_length(step, &patch->lanes, patch->columns);
	conv->channel_group = depth;
	if (!layer->trim)
		conv->channel_offset = zdpu_max(
			(first + depth) * tasks->target->cp - layer->inputs[0]->channels, 0);
	conv->bank_addr_weights =
		zdpu_wrap_line(step->weights +
			       index * (layer->filters.lines ?: zdpu_diagonal_taps(layer) * depth));
	conv->bank_addr_bias = zdpu_wrap_line(step->bias + index);
	return zdpu_tasks_add(tasks, insns, ARRAY_SIZE(insns), layer->source, err);
}

static int emit_alu(struct zdpu_tasks *tasks, const struct zdpu_step *step,
		    const struct patch *patch, struct zdpu_error *err)
{
	const struct zdpu_layer *layer = step->layer;
	struct zdpu_insn insns[] = { zdpu_insn_blank(ZDPU_INSN_ALUINIT),
				     zdpu_insn_blank(ZDPU_INSN_ALU) };
	struct geometry g = find_geometry(tasks->target, step, patch,
					  zdpu_source_group(layer, patch->groups.begin));
	int index = patch->groups.begin - step->box.groups.begin;
	struct zdpu_aluinit_insn *init = &insns[0].aluinit;
	struct zdpu_alu_insn *alu = &insns[1].alu;

	SET_WINDOW(init, alu, step, &g);
	init->exec_mode = layer->mode;
	init->length = zdpu_lanes_length(step, &patch->lanes, patch->columns);
	init->channel_group = zdpu_range_size(patch->groups);
	init->channel_offset =
		zdpu_max(patch->groups.end * tasks->target->cp - step->map->channels, 0);
	init->jump_read_weights = layer->weights.store ? step->weights_pitch : 0;
	init->multi_factor = layer->multi_factor;
	init->shift_prelu_p = layer->shift_prelu_p;
	init->shift_prelu_n = layer->shift_prelu_n;
	alu->valid_pixel_parallel = patch->lanes.count;
	alu->bank_addr_weights = zdpu_wrap_line(step->weights + index);
	alu->bank_addr_bias = zdpu_wrap_line(step->bias + index);
	return zdpu_tasks_add(tasks, insns, ARRAY_SIZE(insns), layer->source, err);
}

static int emit_elew(struct zdpu_tasks *tasks, const struct zdpu_step *step,
		     const struct patch *patch, struct zdpu_error *err)
{
	const struct zdpu_layer *layer = step->layer;
	struct zdpu_insn insns[ZDPU_TASK_INSNS];
	struct zdpu_elew_insn *elew = &insns[layer->input_count].elew;
	int bank_jump = zdpu_elew_bank_jump(step);
	struct zdpu_bank_place at;

	for (int i = 0; i < layer->input_count; i++) {
		at = zdpu_placement_at(tasks->target, &step->in[i], patch->lanes.row, patch->column,
				       patch->groups.begin);
		insns[i] = zdpu_insn_blank(ZDPU_INSN_ELEWINIT);
		insns[i].elewinit.id = i;
		insns[i].elewinit.bank_id_in = at.bank;
		insns[i].elewinit.bank_addr_in = at.line;
		insns[i].elewinit.jump_bank = patch->lanes.count > 1 ? bank_jump : 1;
		insns[i].elewinit.jump_read = step->in[i].jump * (step->sweeps ? bank_jump : 1);
		insns[i].elewinit.shift_read = layer->shift_read[i];
	}
	at = zdpu_placement_at(tasks->target, &step->out, patch->lanes.row, patch->column,
			       patch->groups.begin);
	insns[layer->input_count] = zdpu_insn_blank(ZDPU_INSN_ELEW);
	elew->elew_type = layer->mode;
	elew->num = layer->input_count;
	elew->act_type = layer->act_type;
	elew->shift_write = layer->shift_cut;
	elew->valid_pixel_parallel = patch->lanes.count;
	elew->length = zdpu_lanes_length(step, &patch->lanes, patch->columns);
	elew->channel_group = zdpu_range_size(patch->groups);
	elew->bank_id_out = at.bank;
	elew->bank_addr_out = at.line;
	elew->jump_write = step->out.jump;
	return zdpu_tasks_add(tasks, insns, layer->input_count + 1, layer->source, err);
}

/* The ALU does each phase of dilated columns by itself. */
static int emit_lanes(struct zdpu_tasks *tasks, const struct zdpu_step *step, struct patch *patch,
		      struct zdpu_error *err)
{
	struct zdpu_range columns = step->box.columns;
	int phases, ret = 0;

	patch->column_step = step->opcode == ZDPU_INSN_ALU ? step->layer->window.dilation[1] : 1;
	phases = zdpu_min(patch->column_step, zdpu_range_size(columns));
	for (int phase = 0; !ret && phase < phases; phase++) {
		patch->column = columns.begin + phase;
		patch->columns = zdpu_ceil_div(columns.end - patch->column, patch->column_step);
		if (step->opcode == ZDPU_INSN_CONV)
			ret = emit_conv(tasks, step, patch, err);
		else if (step->opcode == ZDPU_INSN_ALU)
			ret = emit_alu(tasks, step, patch, err);
		else
			ret = emit_elew(tasks, step, patch, err);
	}
	return ret;
}

int zdpu_emit_operations(struct zdpu_tasks *tasks, const struct zdpu_step *step,
			 struct zdpu_error *err)
{
	struct zdpu_range groups = step->box.groups;
	bool singly = step->opcode == ZDPU_INSN_CONV || zdpu_step_is_planar(step);
	int at_once = singly ? 1 : zdpu_range_size(groups), ret = 0;

	for (int group = groups.begin; !ret && group < groups.end; group += at_once) {
		struct patch patch = { .groups = { group, group + at_once } };

		while (!ret && zdpu_next_lanes(tasks->target, step, &patch.lanes))
			ret = emit_lanes(tasks, step, &patch, err);
	}
	return ret;
}
