// SPDX-License-Identifier: MIT
#include "analysis/profile.h"

#include <math.h>

#include "dpu/capabilities.h"
#include "dpu/cost.h"
#include "isa/contention.h"
#include "isa/target.h"

struct profiler {
	struct zdpu_profile *profile;
	struct zdpu_part_profile *part;
	const struct zdpu_blob *layers;
	struct zdpu_isa_state state;
	bool failed;
	struct zdpu_error *err;
};

static void record_span(struct profiler *r, enum zdpu_engine engine, struct zdpu_profile_span span)
{
	size_t count = r->part->spans[engine].count;

	if (count) {
		struct zdpu_profile_span *last = &r->part->spans[engine].items[count - 1];

		/* Transfers overlap while they wait for memory. */
		if (last->layer == span.layer && span.start <= last->end) {
			last->end = zdpu_max(last->end, span.end);
			return;
		}
		span.start = zdpu_max(span.start, last->end);
	}
	if (span.end > span.start && zdpu_vec_push(&r->part->spans[engine], span, r->err))
		r->failed = true;
}

static void record(void *context, size_t index, const struct zdpu_insn *insn,
		   const struct zdpu_insn_cost *cost, const struct zdpu_insn_time *time)
{
	struct profiler *r = context;
	enum zdpu_engine engine = zdpu_opcode_engine(insn->opcode);
	int layer = zdpu_layer_at(r->layers, index);
	uint32_t forms = zdpu_insn_unproven(&r->profile->target, &r->state, insn);

	zdpu_isa_state_step(&r->state, insn);
	for (int form = 0; form < ZDPU_UNPROVEN_COUNT; form++)
		if ((forms & ~r->part->unproven) >> form & 1)
			r->part->unproven_layers[form] = layer;
	r->part->unproven |= forms;
	if (cost->work)
		record_span(r, engine, (struct zdpu_profile_span){ time->start, time->end, layer });
	if (layer >= 0) {
		struct zdpu_layer_profile *l = &r->profile->layers[layer];

		l->busy[engine] += cost->work;
		l->busy[ZDPU_ENGINES] += ZDPU_FETCH_CYCLES * zdpu_opcode_words(insn->opcode);
		l->ddr_bytes += cost->ddr_bytes;
		l->instructions++;
	}
}

/*
 * Engines overlap, so each cycle goes to the layer on the first of these that is at work. A layer
 * that hides behind another thus costs nothing, and a wait is charged to whatever ends it.
 */
static const enum zdpu_engine precedence[] = { ZDPU_ENGINE_CONV, ZDPU_ENGINE_MISC, ZDPU_ENGINE_LOAD,
					       ZDPU_ENGINE_SAVE };

/* Who is charged from @now on; sets @until to when that may change. NULL after the last span. */
static const struct zdpu_profile_span *span_in_charge(const struct zdpu_part_profile *part,
						      size_t *next, int64_t now, int64_t *until)
{
	const struct zdpu_profile_span *soonest = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(precedence); i++) {
		const struct zdpu_profile_span *spans = part->spans[precedence[i]].items, *span;
		size_t count = part->spans[precedence[i]].count;

		while (next[i] < count && spans[next[i]].end <= now)
			next[i]++;
		if (next[i] == count)
			continue;
		span = &spans[next[i]];
		if (span->start <= now) {
			*until = zdpu_min(span->end, *until);
			return span;
		}
		if (span->start < *until) {
			*until = span->start;
			soonest = span;
		}
	}
	return soonest;
}

static void share_cycles(struct zdpu_profile *profile, const struct zdpu_part_profile *part)
{
	size_t next[ARRAY_SIZE(precedence)] = { 0 }, layer = part->first;

	for (int64_t now = 0, until; now < part->timing.cycles; now = until) {
		const struct zdpu_profile_span *span;

		until = part->timing.cycles;
		span = span_in_charge(part, next, now, &until);
		if (span && span->layer >= 0)
			layer = span->layer;
		profile->layers[layer].cycles += until - now;
	}
}

static int time_part(struct zdpu_profile *profile, size_t index, bool by_layer,
		     struct zdpu_error *err)
{
	const struct zdpu_blob *code = profile->exe->parts.items[index].program.code;
	struct profiler r = { .profile = profile, .part = &profile->parts[index], .err = err };
	struct zdpu_blob *layers = NULL;
	int ret;

	if (by_layer) {
		r.layers = layers = zdpu_instruction_layers(profile->exe, index, err);
		if (!layers)
			return err->code;
	}
	ret = zdpu_time_stream(&profile->target, code->data, code->size, &r.part->timing,
			       by_layer ? record : NULL, &r, err);
	zdpu_blob_put(layers);
	if (ret || r.failed ||
	    zdpu_time_contended(&profile->target, code->data, code->size, &r.part->contended_cycles,
				err))
		return zdpu_wrap(err, "part %zu", index);
	if (by_layer)
		share_cycles(profile, r.part);
	r.part->host_ns = ZDPU_LAUNCH_NS;
	profile->host_ns += ZDPU_LAUNCH_NS;
	profile->cycles += r.part->timing.cycles;
	profile->contended_cycles += r.part->contended_cycles;
	return 0;
}

/* The work that a frame saves by going straight to the DPU's input, which it then sets in @x. */
static double bypassed_ns(const struct zdpu_tensor **x)
{
	const struct zdpu_tensor *y = *x;
	const struct zdpu_node *user;
	double ns = zdpu_port_ns(y);

	for (; (user = zdpu_sole_user(y)) && user->part == ZDPU_NO_PART &&
	       (user->op == ZDPU_OP_CONVERT || user->op == ZDPU_OP_TRANSPOSE ||
		zdpu_arithmetic_operand(user));
	     y = user->outputs[0])
		ns += zdpu_cpu_node_ns(user);
	if (y->dtype != ZDPU_FIX8)
		return 0;
	*x = y;
	return ns;
}

static double video_ns(const struct zdpu_profile *profile)
{
	static const int64_t frame[2] = { ZDPU_VIDEO_WIDTH, ZDPU_VIDEO_HEIGHT };
	const struct zdpu_preprocess *p = zdpu_metadata_preprocess(&profile->exe->metadata, 0) ?:
						  &(struct zdpu_preprocess){ 0 };
	const struct zdpu_tensor *x = profile->exe->graph->inputs.items[0].tensor;
	const uint32_t *size = profile->head.size;
	double saved = bypassed_ns(&x);
	double scale =
		fmin((double)size[0] / ZDPU_VIDEO_WIDTH, (double)size[1] / ZDPU_VIDEO_HEIGHT);
	bool alike = !(p->flags & ZDPU_PREPROCESS_BGR) && zdpu_dtype_size(x->dtype) == 1 &&
		     x->shape.rank && x->shape.dim[x->shape.rank - 1] <= ZDPU_MAX_CHANNELS;
	int64_t picture[2];

	for (int i = 0; i < 2; i++) {
		picture[i] = p->resize < ZDPU_RESIZE_LETTERBOX ?
				     size[i] :
				     zdpu_max(lround((double)frame[i] * scale), 1);
		alike &= p->mean[i] == p->mean[i + 1] && p->std[i] == p->std[i + 1];
	}
	return profile->host_ns - saved +
	       zdpu_frame_ns(frame, picture, (int64_t)zdpu_tensor_bytes(x), alike);
}

static int add_ends(struct zdpu_profile *profile, struct zdpu_error *err)
{
	const struct zdpu_graph *graph = profile->exe->graph;

	if (zdpu_metadata_head(&profile->exe->metadata, graph, &profile->head, err))
		return err->code;
	zdpu_vec_for_each(port, &graph->inputs)
		profile->ends_ns += zdpu_port_ns(port->tensor);
	if (profile->head.level_count)
		profile->ends_ns += zdpu_head_ns(&profile->head, graph);
	else
		zdpu_vec_for_each(port, &graph->outputs)
			profile->ends_ns += zdpu_port_ns(port->tensor);
	profile->host_ns += profile->ends_ns;
	if (profile->head.level_count && graph->inputs.count)
		profile->video_ns = video_ns(profile);
	return 0;
}

int zdpu_profile_init(struct zdpu_profile *profile, const struct zdpu_executable *exe,
		      bool by_layer, struct zdpu_error *err)
{
	size_t place = 0;

	*profile = (struct zdpu_profile){ .exe = exe };
	profile->layers = zdpu_calloc(exe->graph->node_count, sizeof(*profile->layers), err);
	profile->parts = zdpu_calloc(exe->parts.count, sizeof(*profile->parts), err);
	if (!profile->layers || !profile->parts ||
	    (exe->fingerprint && zdpu_target_init(&profile->target, exe->fingerprint, err)))
		return err->code;
	zdpu_for_each_node(node, exe->graph) {
		bool on_dpu = node->part != ZDPU_NO_PART && exe->parts.items[node->part].on_dpu;
		double ns = on_dpu ? 0 : zdpu_cpu_node_ns(node);

		profile->host_ns += ns;
		if (node->part != ZDPU_NO_PART) {
			struct zdpu_part_profile *part = &profile->parts[node->part];

			part->first = place - part->count++;
			part->host_ns += ns;
		}
		profile->layers[place++].node = node;
	}
	for (size_t i = 0; i < exe->parts.count; i++)
		if (exe->parts.items[i].on_dpu && time_part(profile, i, by_layer, err))
			return err->code;
	return add_ends(profile, err);
}

void zdpu_profile_fini(struct zdpu_profile *profile)
{
	for (size_t i = 0; profile->parts && i < profile->exe->parts.count; i++)
		for (int engine = 0; engine < ZDPU_ENGINES; engine++)
			zdpu_vec_fini(&profile->parts[i].spans[engine]);
	free(profile->layers);
	free(profile->parts);
}
