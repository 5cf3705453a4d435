// SPDX-License-Identifier: MIT
/* How the rows of a step divide among instructions. Estimates and emission both go by this. */
#include "codegen/tiling/step.h"

int zdpu_most_lanes(const struct zdpu_target *target, enum zdpu_opcode opcode, int stride, int top,
		    int extent)
{
	return zdpu_min(opcode == ZDPU_INSN_CONV ? target->pp : target->ap,
			zdpu_window_bases(opcode) * target->pp - (top + extent - 1) / stride);
}

static int end_row(const struct zdpu_step *step)
{
	return step->tail.length ? step->tail.row + step->tail.lanes : step->box.rows.end;
}

/* Unless it sweeps a signal, the step has been cut to what its window allows already. */
static int count_lanes(const struct zdpu_target *target, const struct zdpu_step *step, int row)
{
	struct zdpu_range reach;
	int stride = step->in[0].stride;

	/* The rows of an ELEW do not wrap round the banks. */
	if (step->opcode == ZDPU_INSN_ELEW && zdpu_elew_bank_jump(step) > 1)
		return zdpu_min(target->ap, zdpu_ceil_div(target->pp - row / stride % target->pp,
							  zdpu_elew_bank_jump(step)));
	if (!step->sweeps || !step->out.tall)
		return step->opcode == ZDPU_INSN_CONV ? target->pp : target->ap;
	reach = zdpu_window_reach(&step->layer->window, 0, (struct zdpu_range){ row, row + 1 });
	return zdpu_most_lanes(target, step->opcode, stride,
			       zdpu_mod(reach.begin, target->pp * stride), zdpu_range_size(reach));
}

/* Laps can share an instruction while their windows have no padding and stay in one block. */
static int count_laps(const struct zdpu_target *target, const struct zdpu_step *step,
		      const struct zdpu_lanes *lanes)
{
	struct zdpu_range rows = { lanes->row, lanes->row + (lanes->count - 1) * step->phases + 1 };
	struct zdpu_range reach = zdpu_window_reach(&step->layer->window, 0, rows);
	int lap = target->pp * step->phases * step->layer->window.stride[0];
	int block = target->pp * step->in[0].stride * step->in[0].laps;
	int end = zdpu_min((reach.begin / block + 1) * block, step->layer->inputs[0]->height);
	int more = (end_row(step) - rows.end) / (target->pp * step->phases);

	if (!step->out.tall || step->unpadded)
		return 1 + more;
	if (reach.begin < 0 || reach.end > end)
		return 1;
	return 1 + zdpu_min((end - reach.end) / lap, more);
}

bool zdpu_next_lanes(const struct zdpu_target *target, const struct zdpu_step *step,
		     struct zdpu_lanes *lanes)
{
	int begin = step->box.rows.begin, end = end_row(step);

	lanes->row += lanes->laps * target->pp * step->phases;
	if (!lanes->width || lanes->row >= end) {
		lanes->lane += lanes->width;
		lanes->row = begin + lanes->phase + lanes->lane * step->phases;
		if (lanes->lane == target->pp || lanes->row >= end) {
			lanes->lane = 0;
			lanes->row = begin + ++lanes->phase;
		}
		if (lanes->phase == step->phases || lanes->row >= end)
			return false;
		lanes->width =
			zdpu_min(count_lanes(target, step, lanes->row), target->pp - lanes->lane);
	}
	lanes->count = zdpu_min(lanes->width, zdpu_ceil_div(end - lanes->row, step->phases));
	lanes->laps = step->sweeps ? count_laps(target, step, lanes) : 1;
	return true;
}

int zdpu_lanes_length(const struct zdpu_step *step, const struct zdpu_lanes *lanes, int columns)
{
	return columns * (lanes->laps - 1) + (step->tail.length ?: columns);
}
