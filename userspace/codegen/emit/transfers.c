// SPDX-License-Identifier: MIT
/* LOADs and SAVEs. */
#include "codegen/emit/tasks.h"
#include "isa/encode.h"

#define MAX_LENGTH 1024

struct emitter {
	struct zdpu_tasks *tasks;
	const struct zdpu_target *target;
	const struct zdpu_step *step;
	struct zdpu_error *err;
};

/* Pixels in DDR. */
struct pixels {
	const struct zdpu_store *store;
	int64_t offset, jump;
	int length, channel;
};

/* How many of them one instruction can move. */
static int reach(const struct pixels *pixels)
{
	return pixels->jump > ZDPU_MAX_DDR_JUMP ? 1 : zdpu_min(pixels->length, MAX_LENGTH);
}

static void skip(struct pixels *pixels, int count)
{
	pixels->offset += count * pixels->jump;
	pixels->length -= count;
}

static struct zdpu_insn load_insn(const struct emitter *e, const struct pixels *from, int length,
				  struct zdpu_bank_place to)
{
	struct zdpu_insn insn = zdpu_insn_blank(ZDPU_INSN_LOAD);

	insn.load.bank_id = to.bank;
	insn.load.bank_addr = zdpu_wrap_line(to.line);
	insn.load.jump_write = zdpu_pixel_lines(e->target, from->channel);
	insn.load.jump_read = length > 1 ? from->jump : from->channel;
	insn.load.length = length;
	insn.load.channel = from->channel;
	insn.load.reg_id = from->store->region;
	insn.load.ddr_addr = from->store->offset + from->offset;
	return insn;
}

static int add(const struct emitter *e, const struct zdpu_insn *insns, int count)
{
	return zdpu_tasks_add(e->tasks, insns, count, e->step->layer->source, e->err);
}

static int load(const struct emitter *e, struct pixels from, struct zdpu_bank_place to)
{
	int ret = 0;

	while (!ret && from.length) {
		struct zdpu_insn insn = load_insn(e, &from, reach(&from), to);

		ret = add(e, &insn, 1);
		to.line += insn.load.length * insn.load.jump_write;
		skip(&from, insn.load.length);
	}
	return ret;
}

/* isa.md 11.4. */
static int load_augmented(const struct emitter *e, struct pixels from, struct zdpu_bank_place to)
{
	const struct zdpu_map *map = e->step->map;
	struct zdpu_insn insn = load_insn(e, &from, from.length, to);
	struct zdpu_load_insn *fields = &insn.load;
	/* Where the first pixel begins in its row, and how far the last one passes the row's end.
	 */
	int64_t start = e->step->box.columns.begin * from.jump - map->lead;
	int64_t over = start + (from.length - 1) * from.jump + from.channel - map->row_bytes;

	fields->pad_start = zdpu_max(-start, 0);
	if (over > 0) {
		fields->pad_idx = zdpu_ceil_div(over, from.jump);
		fields->pad_end = fields->jump_write * e->target->cp - from.channel + over -
				  (fields->pad_idx - 1) * from.jump;
	}
	return add(e, &insn, 1);
}

static int lap_rows(const struct emitter *e)
{
	return e->target->pp * e->step->out.stride;
}

/* The rows at which transfers start. Later laps of a signal are the next pixels of those. */
static struct zdpu_range first_rows(const struct emitter *e)
{
	struct zdpu_range rows = e->step->box.rows;

	if (e->step->out.tall)
		rows.end = zdpu_min(rows.end, rows.begin + lap_rows(e));
	return rows;
}

static struct pixels row_in_ddr(const struct emitter *e, const struct zdpu_view *view, int row)
{
	const struct zdpu_box *box = &e->step->box;
	struct zdpu_range channels = zdpu_group_channels(e->target, e->step->map, box->groups);
	struct pixels pixels = {
		.store = view->store,
		.offset = view->offset + row / (1 + view->row_copies) * view->row_stride +
			  box->columns.begin * view->pixel_stride + channels.begin,
		.jump = view->pixel_stride,
		.length = zdpu_range_size(box->columns),
		.channel = zdpu_range_size(channels),
	};

	if (e->step->out.tall) {
		pixels.jump = lap_rows(e) * view->row_stride;
		pixels.length = zdpu_ceil_div(box->rows.end - row, lap_rows(e));
	}
	return pixels;
}

static struct zdpu_bank_place row_in_banks(const struct emitter *e, int row)
{
	const struct zdpu_step *step = e->step;

	return zdpu_placement_at(e->target, &step->out, row, step->box.columns.begin,
				 step->box.groups.begin);
}

static int load_rows(const struct emitter *e)
{
	const struct zdpu_step *step = e->step;
	struct zdpu_range rows = first_rows(e);
	int ret = 0;

	for (int row = rows.begin; !ret && row < rows.end; row++) {
		struct pixels from = row_in_ddr(e, &step->map->home, row);

		ret = step->map->row_bytes ? load_augmented(e, from, row_in_banks(e, row)) :
					     load(e, from, row_in_banks(e, row));
	}
	return ret;
}

static struct zdpu_insn save_insn(const struct emitter *e, int row, int skipped, int length)
{
	struct pixels to = row_in_ddr(e, e->step->view, row);
	struct zdpu_bank_place from = row_in_banks(e, row);
	struct zdpu_insn insn = zdpu_insn_blank(ZDPU_INSN_SAVE);

	skip(&to, skipped);
	insn.save.bank_id = from.bank;
	insn.save.bank_addr = zdpu_wrap_line(from.line + skipped * e->step->out.jump);
	insn.save.jump_read = e->step->out.jump;
	insn.save.jump_write = length > 1 ? to.jump : to.channel;
	insn.save.argmax = e->step->map->argmax ? ZDPU_ARGMAX_INDEX : 0;
	insn.save.length = length;
	insn.save.channel = to.channel;
	insn.save.reg_id = to.store->region;
	insn.save.ddr_addr = to.store->offset + to.offset;
	return insn;
}

/* Saves @row, and with @paired the row at the same place in the next bank. */
static int save_row(const struct emitter *e, int row, bool paired)
{
	struct pixels to = row_in_ddr(e, e->step->view, row);
	int length = reach(&to), ret = 0;

	for (int done = 0; !ret && done < to.length; done += length) {
		struct zdpu_insn insns[2] = { save_insn(e, row, done, length) };

		if (paired) {
			insns[1] = save_insn(e, row + e->step->out.stride, done, length);
			insns[1].save.hp_id = 1;
		}
		ret = add(e, insns, 1 + paired);
	}
	return ret;
}

static int save_rows(const struct emitter *e, bool pair)
{
	struct zdpu_range rows = first_rows(e);
	int stride = e->step->out.stride, ret = 0;

	for (int row = rows.begin; !ret && row < rows.end; row++) {
		bool second = (row - rows.begin) / stride % 2;
		int partner = second ? row - stride : row + stride;
		bool paired = pair && partner < rows.end &&
			      row_in_ddr(e, e->step->view, row).length ==
				      row_in_ddr(e, e->step->view, partner).length;

		if (!paired || !second)
			ret = save_row(e, row, paired);
	}
	return ret;
}

static int move_rows(struct emitter e, bool pair_saves)
{
	struct zdpu_step step = *e.step;
	struct zdpu_range groups = step.box.groups;
	int at_once = step.out.planar ? 1 : zdpu_range_size(groups), ret = 0;

	e.step = &step;
	for (int group = groups.begin; !ret && group < groups.end; group += at_once) {
		step.box.groups = (struct zdpu_range){ group, group + at_once };
		ret = step.kind == ZDPU_STEP_LOAD ? load_rows(&e) : save_rows(&e, pair_saves);
	}
	return ret;
}

/* One LOAD a bank if its filters follow each other, else one a filter. */
static int load_filters(const struct emitter *e)
{
	const struct zdpu_layer *layer = e->step->layer;
	const struct zdpu_filters *filters = &layer->filters;
	struct zdpu_range groups = e->step->box.groups;
	int cp = e->target->cp, ret = 0;
	int run =
		filters->group_stride == (int64_t)filters->lines * cp ? zdpu_range_size(groups) : 1;

	for (int group = groups.begin; group < groups.end; group += run) {
		for (int bank = 0; !ret && bank < cp; bank++) {
			int count = zdpu_ceil_div(layer->output->channels - bank, cp) - group;
			struct pixels from = {
				.store = layer->weights.store,
				.offset =
					bank * filters->bank_stride + group * filters->group_stride,
				.jump = cp,
				.length = zdpu_min(count, run) * filters->lines,
				.channel = cp,
			};
			int line = e->step->weights + (group - groups.begin) * filters->lines;

			ret = load(e, from,
				   (struct zdpu_bank_place){ e->target->weight_bank + bank, line });
		}
	}
	return ret;
}

static int load_bundle(const struct emitter *e)
{
	const struct zdpu_bundle *bundle = &e->step->bundle;
	struct pixels from = { bundle->store, 0, e->target->cp, bundle->lines, e->target->cp };
	int ret = 0;

	for (int bank = 0; !ret && bank < bundle->banks; bank++) {
		ret = load(e, from,
			   (struct zdpu_bank_place){ e->target->weight_bank + bank,
						     e->step->weights });
		from.offset += from.length * from.jump;
	}
	from.length = bundle->groups;
	return ret   ?:
		       load(e, from,
			    (struct zdpu_bank_place){ e->target->bias_bank, e->step->bias });
}

static int load_vectors(const struct emitter *e, const struct zdpu_view *view, int count, int bank,
			int line)
{
	struct pixels from = row_in_ddr(e, view, 0);

	from.length = count;
	return load(e, from, (struct zdpu_bank_place){ bank, line });
}

int zdpu_emit_transfers(struct zdpu_tasks *tasks, const struct zdpu_step *step, bool pair_saves,
			struct zdpu_error *err)
{
	const struct emitter e = { tasks, tasks->target, step, err };
	const struct zdpu_layer *layer = step->layer;

	if (step->kind == ZDPU_STEP_LOAD || step->kind == ZDPU_STEP_SAVE)
		return move_rows(e, pair_saves);
	if (step->kind == ZDPU_STEP_BUNDLE || step->kind == ZDPU_STEP_DIAGONALS)
		return load_bundle(&e);
	if (step->kind == ZDPU_STEP_BIAS)
		return load_vectors(&e, &(struct zdpu_view){ layer->bias }, 1, e.target->bias_bank,
				    step->bias);
	if (layer->opcode == ZDPU_INSN_CONV)
		return load_filters(&e);
	return load_vectors(&e, &layer->weights, zdpu_layer_taps(layer), e.target->depthwise_bank,
			    step->weights);
}
