// SPDX-License-Identifier: MIT
/* ELEWs that move the pieces of a tail (tiling/tail.h), or clear margins (tiling/signal.c). */
#include "codegen/emit/tasks.h"
#include "isa/encode.h"

/* Between them, these two shift any byte out, and AMD's code has both. */
#define CLEARING_SHIFT_READ 3
#define CLEARING_SHIFT_WRITE (16 + 6)
#define MAX_GROUPS 256

struct mover {
	struct zdpu_tasks *tasks;
	const struct zdpu_step *step;
	struct zdpu_error *err;
};

/* One ELEW: @length runs of @lines, in each of @lanes neighbouring banks. */
struct copy {
	struct zdpu_bank_place from, to;
	int from_jump, to_jump;
	int lanes, length, lines;
	bool clears;
};

/* A pixel of a placement, and the rows from it to that of the next lane. */
struct corner {
	const struct zdpu_placement *place;
	int row, row_step, column;
};

static int emit_copy(const struct mover *m, const struct copy *copy)
{
	struct zdpu_insn insns[] = { zdpu_insn_blank(ZDPU_INSN_ELEWINIT),
				     zdpu_insn_blank(ZDPU_INSN_ELEW) };
	struct zdpu_elewinit_insn *init = &insns[0].elewinit;
	struct zdpu_elew_insn *elew = &insns[1].elew;

	init->bank_id_in = copy->from.bank;
	init->bank_addr_in = copy->from.line;
	init->jump_read = copy->from_jump;
	init->shift_read = copy->clears ? CLEARING_SHIFT_READ : 0;
	elew->shift_write = copy->clears ? CLEARING_SHIFT_WRITE : 0;
	elew->valid_pixel_parallel = copy->lanes;
	elew->length = copy->length;
	elew->channel_group = copy->lines;
	elew->bank_id_out = copy->to.bank;
	elew->bank_addr_out = copy->to.line;
	elew->jump_write = copy->to_jump;
	return zdpu_tasks_add(m->tasks, insns, ARRAY_SIZE(insns), m->step->layer->source, m->err);
}

static struct zdpu_bank_place place_of(const struct mover *m, const struct corner *corner, int lane)
{
	return zdpu_placement_at(m->tasks->target, corner->place,
				 corner->row + lane * corner->row_step, corner->column,
				 m->step->box.groups.begin);
}

/* How many of @lanes, from the first on, lie at one line of neighbouring banks. */
static int count_neighbours(const struct mover *m, const struct corner *corner,
			    struct zdpu_range lanes)
{
	const struct zdpu_target *target = m->tasks->target;
	struct zdpu_bank_place first = place_of(m, corner, lanes.begin);

	if (corner->row_step != corner->place->stride)
		return 1;
	return zdpu_min(zdpu_min(zdpu_range_size(lanes), target->ap),
			target->pp - first.bank % target->pp);
}

/* Without @from, it writes zeroes. */
static int copy_rows(const struct mover *m, const struct corner *from, const struct corner *to,
		     struct zdpu_range lanes, int columns)
{
	int groups = zdpu_range_size(m->step->box.groups), ret = 0;
	struct copy copy = { .length = columns, .lines = groups, .clears = !from };

	from = from ?: to;
	copy.from_jump = from->place->jump;
	copy.to_jump = to->place->jump;
	if (to->place->planar) {
		copy.length = groups;
		copy.lines = columns;
		copy.from_jump = from->place->group_jump;
		copy.to_jump = to->place->group_jump;
	}
	for (; !ret && columns > 0 && lanes.begin < lanes.end; lanes.begin += copy.lanes) {
		copy.lanes =
			zdpu_min(count_neighbours(m, from, lanes), count_neighbours(m, to, lanes));
		copy.from = place_of(m, from, lanes.begin);
		copy.to = place_of(m, to, lanes.begin);
		ret = emit_copy(m, &copy);
	}
	return ret;
}

/* The lanes below a tail have the lines of rows that the map does not have. */
static int move_piece(const struct mover *m, const struct zdpu_tail_piece *piece)
{
	const struct zdpu_step *step = m->step;
	int first = step->box.columns.begin, ret = 0;
	bool deals = step->kind == ZDPU_STEP_DEAL;

	for (int done = 0; !ret && piece->lane && done < piece->columns; done += MAX_GROUPS) {
		struct corner home = { &step->out, step->tail.row + piece->row, 1,
				       first + piece->column + done };
		struct corner dealt = { &step->out, step->tail.row + piece->lane, 1,
					first + piece->at + done };

		ret = copy_rows(m, deals ? &home : &dealt, deals ? &dealt : &home,
				(struct zdpu_range){ 0, piece->rows },
				zdpu_min(piece->columns - done, MAX_GROUPS));
	}
	return ret;
}

/* Writes zeroes to the column of @top, in all the rows that each of @lanes has. */
static int clear_column(const struct mover *m, const struct corner *top, struct zdpu_range lanes)
{
	struct copy copy = { .from_jump = top->place->pitch,
			     .to_jump = top->place->pitch,
			     .length = m->step->layer->window.kernel[0],
			     .lines = zdpu_range_size(m->step->box.groups),
			     .clears = true };
	int ret = 0;

	for (; !ret && lanes.begin < lanes.end; lanes.begin += copy.lanes) {
		copy.lanes = count_neighbours(m, top, lanes);
		copy.to = place_of(m, top, lanes.begin);
		copy.from = copy.to;
		ret = emit_copy(m, &copy);
	}
	return ret;
}

/* One row of the windows of @lanes. Those above and below the map are zeroes. */
static int gather_row(const struct mover *m, const struct corner *from, const struct corner *to,
		      int lanes, int columns)
{
	int height = m->step->layer->inputs[0]->height;
	int begin = zdpu_min(zdpu_ceil_div(zdpu_max(-from->row, 0), from->row_step), lanes);
	int end = zdpu_min(zdpu_ceil_div(zdpu_max(height - from->row, 0), from->row_step), lanes);
	int ret = copy_rows(m, from, to, (struct zdpu_range){ begin, end }, columns);

	ret = ret ?: copy_rows(m, NULL, to, (struct zdpu_range){ 0, begin }, columns);
	return ret ?: copy_rows(m, NULL, to, (struct zdpu_range){ end, lanes }, columns);
}

static int gather_piece(const struct mover *m, const struct zdpu_tail_piece *piece)
{
	const struct zdpu_step *step = m->step;
	const struct zdpu_window *window = &step->layer->window;
	int first = step->box.columns.begin + piece->column, ret = 0;
	struct zdpu_range reach =
		zdpu_window_reach(window, 1, (struct zdpu_range){ first, first + piece->columns });
	struct zdpu_range real = { zdpu_max(reach.begin, 0),
				   zdpu_min(reach.end, step->layer->inputs[0]->width) };
	int shift = piece->at * window->stride[1] - reach.begin;
	struct corner to = { &step->out, piece->lane * step->out.stride, step->out.stride };
	struct corner from = { &step->in[0],
			       (step->tail.row + piece->row) * window->stride[0] -
				       window->pad_before[0],
			       window->stride[0], real.begin };

	for (int column = reach.begin; !ret && column < reach.end; column++) {
		to.column = column + shift;
		if (column < real.begin || column >= real.end)
			ret = clear_column(m, &to, (struct zdpu_range){ 0, piece->rows });
	}
	to.column = real.begin + shift;
	for (int tap = 0; !ret && tap < window->kernel[0]; tap++, from.row++, to.row++)
		ret = gather_row(m, &from, &to, piece->rows, zdpu_range_size(real));
	return ret;
}

static int clear_margin(const struct mover *m)
{
	struct zdpu_range rows = m->step->box.rows;
	struct corner to = { &m->step->out, rows.begin, m->step->out.stride };
	int ret = 0;

	for (; !ret && to.row < zdpu_min(rows.begin + to.row_step, rows.end); to.row++)
		ret = copy_rows(
			m, NULL, &to,
			(struct zdpu_range){ 0, zdpu_ceil_div(rows.end - to.row, to.row_step) }, 1);
	return ret;
}

int zdpu_emit_moves(struct zdpu_tasks *tasks, const struct zdpu_step *step, struct zdpu_error *err)
{
	const struct mover m = { tasks, step, err };
	struct zdpu_tail_piece piece = { 0 };
	int ret = 0;

	if (step->kind == ZDPU_STEP_CLEAR)
		return clear_margin(&m);
	while (!ret && zdpu_next_tail_piece(&step->tail, &piece))
		ret = step->kind == ZDPU_STEP_GATHER ? gather_piece(&m, &piece) :
						       move_piece(&m, &piece);
	return ret;
}
