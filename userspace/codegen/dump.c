// SPDX-License-Identifier: MIT
#include "codegen/dump.h"

#include <inttypes.h>

#include "ir/text.h"
#include "isa/contention.h"
#include "isa/disasm.h"

struct segment_times {
	int64_t end, busy[ZDPU_ENGINES];
};

struct dumper {
	const struct zdpu_machine_graph *mg;
	const struct zdpu_tasks *tasks;
	struct zdpu_buffer plan_text, task_text;
	struct segment_times *segments;
	size_t place; /* in the stream's order of tasks */
};

static void print_task(struct dumper *d, uint32_t index, const struct zdpu_insn_time *time)
{
	const struct zdpu_task *task = &d->tasks->list.items[index];
	struct zdpu_buffer *text = &d->task_text;
	struct zdpu_insn insns[ZDPU_TASK_INSNS];
	int count = zdpu_task_decode(task, insns), listed = 0;

	zdpu_buffer_printf(text, "task %u: segment %d, %s, cycles %" PRId64 " to %" PRId64, index,
			   task->segment, zdpu_engine_name(task->engine), time->start, time->end);
	zdpu_for_each_edge(other, &d->tasks->before, index)
		zdpu_buffer_printf(text, "%s %u", listed++ ? "" : ", after", *other);
	for (int i = 0; i < count; i++) {
		zdpu_buffer_printf(text, "\n    ");
		zdpu_disasm_insn(text, &insns[i]);
	}
	zdpu_buffer_printf(text, "\n");
}

/* Each task ends with its one operation or LOAD, or with a SAVE that is not the first of a pair. */
static void note_instruction(void *context, size_t index, const struct zdpu_insn *insn,
			     const struct zdpu_insn_cost *cost, const struct zdpu_insn_time *time)
{
	struct dumper *d = context;
	struct segment_times *segment;
	uint32_t task;

	if (zdpu_opcode_is_init(insn->opcode) || insn->opcode == ZDPU_INSN_END)
		return;
	task = d->tasks->order[d->place];
	segment = &d->segments[d->tasks->list.items[task].segment];
	/* The plan is that of the first repeat. */
	if (!d->tasks->list.items[task].repeat) {
		segment->end = zdpu_max(segment->end, time->end);
		segment->busy[zdpu_opcode_engine(insn->opcode)] += cost->work;
	}
	if (!insn->dpdby)
		return;
	print_task(d, task, time);
	d->place++;
}

static void print_layer(struct zdpu_buffer *text, const struct zdpu_layer *layer,
			const struct zdpu_planned_segment *planned)
{
	const struct zdpu_map *in = layer->inputs[0], *out = layer->output;
	const struct zdpu_window *window = &layer->window;
	uint64_t stage = UINT64_C(1) << (layer->index - planned->first);

	zdpu_buffer_printf(text, "    layer %d: %s %dx%d/%dx%d, %dx%dx%d to %dx%dx%d, ",
			   layer->index, zdpu_opcode_name(layer->opcode), window->kernel[0],
			   window->kernel[1], window->stride[0], window->stride[1], in->height,
			   in->width, in->channels, out->height, out->width, out->channels);
	zdpu_buffer_printf(text, "%s%s%s%s", layer->trim ? "trimmed, " : "",
			   planned->sweepers & stage ? "swept, " : "",
			   planned->dealers & stage ? "tail dealt, " : "",
			   planned->restriders & stage ? "restrides, " : "");
	if (layer->sources)
		zdpu_buffer_printf(text, "unrolls, ");
	if (zdpu_layer_pieces(layer) > 1)
		zdpu_buffer_printf(text, "stack of %d, ", zdpu_layer_pieces(layer));
	zdpu_print_string(text, layer->name);
	zdpu_buffer_printf(text, "\n");
}

static void print_tiling(struct zdpu_buffer *text, const struct zdpu_tiling *tiling)
{
	static const char *const weight_plans[ZDPU_WEIGHT_PLANS] = {
		[ZDPU_WEIGHTS_KEPT] = "kept",	      [ZDPU_WEIGHTS_FILL] = "fill",
		[ZDPU_WEIGHTS_HALF] = "half",	      [ZDPU_WEIGHTS_IN_TURN] = "in-turn",
		[ZDPU_WEIGHTS_PER_BAND] = "per-band",
	};

	zdpu_buffer_printf(
		text,
		"    tiling: strips=%d slices=%d weights=%s share=%d/%d bundle=%d%s%s%s%s%s%s\n",
		tiling->strips, tiling->slices, weight_plans[tiling->weights], tiling->share,
		ZDPU_WHOLE_SHARE, tiling->bundle_lines, tiling->small_chunks ? " small-chunks" : "",
		tiling->single_rows ? " single-rows" : "", tiling->margins ? " margins" : "",
		tiling->tight ? " tight" : "", tiling->grouped ? " grouped" : "",
		tiling->firm ? " firm" : "");
}

static void print_segment(struct dumper *d, const struct zdpu_planned_segment *planned,
			  const struct segment_times *times)
{
	struct zdpu_buffer *text = &d->plan_text;

	print_tiling(text, &planned->tiling);
	zdpu_buffer_printf(text, "    most lines of %d:", ZDPU_BANK_LINES);
	for (int g = 0; g < d->mg->target->groups; g++)
		zdpu_buffer_printf(text, " group%d=%d", g, planned->most_lines[g]);
	zdpu_buffer_printf(
		text,
		" filters=%d taps=%d bias=%d\n    busy:", planned->most_lines[ZDPU_RING_FILTERS],
		planned->most_lines[ZDPU_RING_TAPS], planned->most_lines[ZDPU_RING_BIAS]);
	for (enum zdpu_engine engine = 0; engine < ZDPU_ENGINES; engine++)
		zdpu_buffer_printf(text, " %s=%" PRId64, zdpu_engine_name(engine),
				   times->busy[engine]);
	zdpu_buffer_printf(text, "\n");
	for (int i = 0; i < planned->count; i++)
		print_layer(text, d->mg->layers.items[planned->first + i], planned);
}

static void print_plan(struct dumper *d, const struct zdpu_plan *plan, int64_t cycles,
		       int64_t contended)
{
	int64_t estimated = 0, end = 0;

	for (size_t i = 0; i < plan->segments.count; i++) {
		const struct zdpu_planned_segment *planned = &plan->segments.items[i];
		int64_t modelled = zdpu_max(d->segments[i].end - end, 0);

		zdpu_buffer_printf(&d->plan_text,
				   "segment %zu: %" PRId64 " cycles estimated, %" PRId64
				   " modelled\n",
				   i, planned->estimated_cycles, modelled);
		print_segment(d, planned, &d->segments[i]);
		estimated += planned->estimated_cycles;
		end += modelled;
	}
	if (d->mg->repeats > 1)
		zdpu_buffer_printf(&d->plan_text, "repeats: %" PRId64 "\n", d->mg->repeats);
	zdpu_buffer_printf(&d->plan_text,
			   "total: %" PRId64 " cycles estimated, %" PRId64 " modelled, %" PRId64
			   " with contention\n",
			   estimated * d->mg->repeats, cycles, contended);
}

static int show(const struct dumper *d, const char *stage, const struct zdpu_buffer *text,
		struct zdpu_error *err)
{
	int ret = zdpu_buffer_status(text, err);

	if (!ret)
		d->mg->options->dump(d->mg->options->context, stage, text->data ?: "");
	return ret;
}

int zdpu_dump_code(const struct zdpu_machine_graph *mg, const struct zdpu_plan *plan,
		   const struct zdpu_tasks *tasks, const struct zdpu_program *program,
		   struct zdpu_error *err)
{
	const struct zdpu_blob *code = program->code;
	struct dumper d = { mg, tasks };
	struct zdpu_timing timing;
	int64_t contended;
	int ret;

	d.segments = zdpu_calloc(plan->segments.count, sizeof(*d.segments), err);
	if (!d.segments)
		return -ENOMEM;
	ret = zdpu_time_stream(mg->target, code->data, code->size, &timing, note_instruction, &d,
			       err);
	ret = ret ?: zdpu_time_contended(mg->target, code->data, code->size, &contended, err);
	if (!ret)
		print_plan(&d, plan, timing.cycles, contended);
	ret = ret ?: show(&d, "plan", &d.plan_text, err);
	ret = ret ?: show(&d, "tasks", &d.task_text, err);
	zdpu_buffer_fini(&d.plan_text);
	zdpu_buffer_fini(&d.task_text);
	free(d.segments);
	return ret;
}
