// SPDX-License-Identifier: MIT
/*
 * The cheapest way to cut the layers into segments is a shortest path. Only the few most promising
 * segments are grown by each next layer, which keeps the search linear in the number of layers.
 */
#include "codegen/tiling/plan.h"

#include <string.h>

#include "codegen/emit/rehearse.h"
#include "codegen/tiling/tiling.h"

#define BEAM 6

/* The best way found to run the layers before some point, by its last segment. */
struct partial_plan {
	struct zdpu_planned_segment last;
	int64_t cost;
};

static int compare_paths(const void *a, const void *b)
{
	const struct partial_plan *left = a, *right = b;

	if (left->cost != right->cost)
		return left->cost < right->cost ? -1 : 1;
	return left->last.first - right->last.first;
}

static int does_not_fit(const struct zdpu_layer *layer, struct zdpu_error *err)
{
	const struct zdpu_map *in = layer->inputs[0];

	return zdpu_fail(err, -EINVAL, "a %dx%d window over %d channels does not fit the banks",
			 layer->window.kernel[0], layer->window.kernel[1], in->channels);
}

/* Grows each of the @count open segments by one layer, and returns how many are left, best first.
 */
static int grow(struct zdpu_walk *walk, const struct zdpu_machine_graph *mg,
		const struct partial_plan *best, struct partial_plan *open, int count)
{
	int left = 0;

	for (int i = 0; i < count; i++) {
		struct zdpu_planned_segment segment = open[i].last;

		if (++segment.count <= ZDPU_MAX_STAGES &&
		    zdpu_find_tiling(walk, mg, &segment, false))
			open[left++] = (struct partial_plan){ segment, best[segment.first].cost +
									       segment.cost };
	}
	qsort(open, left, sizeof(*open), compare_paths);
	return left;
}

static int find_paths(struct zdpu_walk *walk, const struct zdpu_machine_graph *mg,
		      struct partial_plan *best, struct zdpu_error *err)
{
	struct partial_plan open[BEAM + 1];
	int count = 0;

	for (size_t i = 0; i < mg->layers.count; i++) {
		int beam = zdpu_is_worth_searching(mg, i) ? BEAM : 1;

		count = zdpu_optimises(mg->options, ZDPU_OPT_FUSE) ? zdpu_min(count, beam) : 0;
		open[count++] = (struct partial_plan){ .last.first = i };
		count = grow(walk, mg, best, open, count);
		if (!count)
			return does_not_fit(mg->layers.items[i], err);
		best[i + 1] = open[0];
	}
	return 0;
}

static int follow_path(const struct partial_plan *best, size_t end, struct zdpu_plan *plan,
		       struct zdpu_error *err)
{
	size_t count = 0;

	for (size_t i = end; i; i = best[i].last.first)
		count++;
	if (zdpu_vec_reserve(&plan->segments, count, err))
		return -ENOMEM;
	plan->segments.count = count;
	plan->cost = best[end].cost;
	for (size_t i = end; i; i = best[i].last.first)
		plan->segments.items[--count] = best[i].last;
	return 0;
}

int zdpu_plan_graph(const struct zdpu_machine_graph *mg, struct zdpu_memo *memo,
		    struct zdpu_plan *plan, struct zdpu_error *err)
{
	struct partial_plan *best = zdpu_calloc(mg->layers.count + 1, sizeof(*best), err);
	struct zdpu_walk *walk = zdpu_calloc(1, sizeof(*walk), err);
	int ret = -ENOMEM;

	if (best && walk) {
		walk->memo = memo;
		ret = find_paths(walk, mg, best, err);
	}
	ret = ret ?: follow_path(best, mg->layers.count, plan, err);
	free(walk);
	free(best);
	return ret;
}

struct step_recorder {
	struct zdpu_walk walk, scratch; /* for recording, and for refining */
	struct zdpu_timeline timeline;	/* as the segments so far leave it */
	const struct zdpu_machine_graph *mg;
	struct zdpu_steps *steps;
	struct zdpu_plan recorded;
	struct zdpu_memo refinements;
	int ret; /* of the rehearsals */
};

static int note_recorded(struct step_recorder *r, struct zdpu_planned_segment planned,
			 struct zdpu_tally start)
{
	planned.end_step = r->steps->list.count;
	planned.estimated_cycles = r->walk.timeline.tally.cycles - start.cycles;
	r->recorded.bytes += r->walk.timeline.tally.bytes - start.bytes;
	r->recorded.words += r->walk.timeline.tally.words - start.words;
	memcpy(planned.most_lines, r->walk.most_lines, sizeof(planned.most_lines));
	for (int i = 0; i < planned.count; i++) {
		const struct zdpu_stage *stage = &r->walk.segment.stages[i];

		planned.sweepers |= (uint64_t)stage->sweeps << i;
		planned.restriders |= (uint64_t)zdpu_restrides(stage) << i;
		planned.dealers |= (uint64_t)zdpu_tail_is_dealt(&stage->tail) << i;
	}
	r->timeline = r->walk.timeline;
	return zdpu_vec_push(&r->recorded.segments, planned, r->walk.err);
}

/* Appends its steps, unless it fails. */
static int walk_from(struct step_recorder *r, const struct zdpu_planned_segment *planned,
		     const struct zdpu_timeline *start)
{
	struct zdpu_walk *walk = &r->walk;
	size_t recorded = r->steps->list.count;
	int ret = -ENOSPC;

	walk->steps = r->steps;
	memset(walk->most_lines, 0, sizeof(walk->most_lines));
	if (start)
		walk->timeline = *start;
	else
		zdpu_timeline_init(&walk->timeline);
	if (zdpu_segment_init(&walk->segment, r->mg, planned->first, planned->count) &&
	    zdpu_segment_set_tiling(&walk->segment, &planned->tiling))
		ret = zdpu_walk_segment(walk, NULL);
	if (ret)
		r->steps->list.count = recorded;
	return ret;
}

static int record_from(struct step_recorder *r, const struct zdpu_planned_segment *planned,
		       const struct zdpu_timeline *start)
{
	int ret = walk_from(r, planned, start);

	return ret ?: note_recorded(r, *planned, start ? start->tally : (struct zdpu_tally){ 0 });
}

/*
 * Carrying the timeline over lets a segment start in the lines that the last one left first. The
 * search ran on an empty machine and a few tiles, though, so what it chose may now not fit.
 */
static int record(struct step_recorder *r, struct zdpu_planned_segment planned)
{
	int ret = record_from(r, &planned, &r->timeline);

	if (ret == -ENOSPC)
		ret = record_from(r, &planned, NULL);
	if (ret == -ENOSPC && zdpu_find_tiling(&r->walk, r->mg, &planned, true))
		ret = record_from(r, &planned, NULL);
	if (ret != -ENOSPC)
		return ret;
	if (planned.count == 1)
		return does_not_fit(r->mg->layers.items[planned.first], r->walk.err);
	ret = record(r, (struct zdpu_planned_segment){ planned.first, planned.count / 2,
						       planned.tiling });
	planned.first += planned.count / 2;
	planned.count -= planned.count / 2;
	return ret ?: record(r, planned);
}

/* The cost of the instructions that @planned would have, where the timeline stands. */
static int64_t rehearse(void *context, const struct zdpu_planned_segment *planned)
{
	struct step_recorder *r = context;
	size_t first = r->steps->list.count;
	struct zdpu_modelled_cycles cycles;
	int ret = r->ret ?: walk_from(r, planned, &r->timeline);

	ret = ret ?: zdpu_rehearse(r->mg, r->steps, first, &cycles, r->walk.err);
	r->steps->list.count = first;
	if (ret != -ENOSPC)
		r->ret = ret;
	return ret ? INT64_MAX :
		     zdpu_tiling_cost(cycles.alone, cycles.contended,
				      r->walk.timeline.tally.bytes - r->timeline.tally.bytes);
}

static int record_refined(struct step_recorder *r, const struct zdpu_planned_segment *planned)
{
	struct zdpu_planned_segment refined = *planned;
	struct zdpu_memo_entry *entry;
	uint64_t key;
	int ret;

	if (!zdpu_is_worth_searching(r->mg, planned->first) ||
	    !zdpu_segment_init(&r->walk.segment, r->mg, planned->first, planned->count))
		return record(r, *planned);
	key = zdpu_segment_key(&r->walk.segment);
	entry = zdpu_memo_find(&r->refinements, key);
	if (entry->key != key) {
		zdpu_refine_tiling(&r->scratch, r->mg, &(struct zdpu_judge){ rehearse, r },
				   &refined);
		*entry = (struct zdpu_memo_entry){ key, refined.tiling };
	}
	refined.tiling = entry->tiling;
	ret = r->ret ?: record_from(r, &refined, &r->timeline);
	return ret == -ENOSPC ? record(r, *planned) : ret;
}

int zdpu_plan_steps(const struct zdpu_machine_graph *mg, struct zdpu_plan *plan,
		    struct zdpu_steps *steps, struct zdpu_error *err)
{
	struct step_recorder *r = zdpu_calloc(1, sizeof(*r), err);
	int ret = 0;

	if (!r)
		return -ENOMEM;
	r->mg = mg;
	r->steps = steps;
	r->walk.err = err;
	zdpu_timeline_init(&r->timeline);
	zdpu_vec_for_each(segment, &plan->segments)
		ret = ret ?: record_refined(r, segment);
	zdpu_vec_fini(&plan->segments);
	r->recorded.cost = plan->cost;
	*plan = r->recorded;
	free(r);
	return ret;
}
