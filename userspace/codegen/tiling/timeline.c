// SPDX-License-Identifier: MIT
#include "codegen/tiling/timeline.h"

#include <string.h>

#include "isa/timing.h"

void zdpu_timeline_init(struct zdpu_timeline *timeline)
{
	for (int i = 0; i < ZDPU_RINGS; i++)
		zdpu_ring_init(&timeline->rings[i]);
	memset(timeline->engines, 0, sizeof(timeline->engines));
	timeline->tally = (struct zdpu_tally){ 0 };
}

int64_t zdpu_timeline_next_idle(const struct zdpu_timeline *timeline, enum zdpu_engine engine,
				int64_t ready)
{
	const struct zdpu_engine_timeline *line = &timeline->engines[engine];

	for (int i = 0; i < line->count; i++)
		if (line->idle[i].end > ready)
			return zdpu_max(line->idle[i].begin, ready);
	return zdpu_max(line->end, ready);
}

/* Nothing fits into less than the fixed cost of an operation. */
static void keep_idle(struct zdpu_span *spans, int *count, int64_t begin, int64_t end)
{
	if (end - begin >= ZDPU_OPERATION_CYCLES)
		spans[(*count)++] = (struct zdpu_span){ begin, end };
}

static struct zdpu_span occupy(struct zdpu_engine_timeline *line, int64_t ready, int64_t work)
{
	struct zdpu_span idle[ZDPU_IDLE_SPANS + 2], used = { INT64_MAX, 0 };
	int count = 0, dropped;

	for (int i = 0; i <= line->count; i++) {
		bool last = i == line->count;
		struct zdpu_span gap =
			last ? (struct zdpu_span){ line->end, INT64_MAX } : line->idle[i];
		int64_t begin = zdpu_max(gap.begin, ready);
		int64_t part = zdpu_min(work, gap.end - begin);

		if (part > 0) {
			keep_idle(idle, &count, gap.begin, begin);
			used = (struct zdpu_span){ zdpu_min(used.begin, begin), begin + part };
			gap.begin = used.end;
			work -= part;
		}
		if (last)
			line->end = gap.begin;
		else
			keep_idle(idle, &count, gap.begin, gap.end);
	}
	dropped = zdpu_max(count - ZDPU_IDLE_SPANS, 0);
	line->count = count - dropped;
	memcpy(line->idle, idle + dropped, line->count * sizeof(*idle));
	return used;
}

struct zdpu_span zdpu_timeline_run(struct zdpu_timeline *timeline,
				   const struct zdpu_step_cost *step_cost, int64_t ready)
{
	struct zdpu_tally *tally = &timeline->tally;
	int64_t fetched = tally->words * ZDPU_FETCH_CYCLES;
	struct zdpu_span span = occupy(&timeline->engines[step_cost->engine],
				       zdpu_max(ready, fetched), step_cost->cycles);

	span.end = zdpu_max(span.end, fetched + step_cost->words * ZDPU_FETCH_CYCLES);
	if (step_cost->engine == ZDPU_ENGINE_LOAD)
		span.end += ZDPU_DDR_LATENCY;
	tally->cycles = zdpu_max(tally->cycles, span.end);
	tally->busy[step_cost->engine] += step_cost->cycles;
	tally->words += step_cost->words;
	tally->bytes += step_cost->bytes;
	tally->bus += step_cost->bus;
	return span;
}

void zdpu_tally_repeat(struct zdpu_tally *sum, const struct zdpu_tally *before,
		       const struct zdpu_tally *after, int64_t times, int64_t per)
{
	double factor = (double)times / (double)per;

#define REPEAT(field) (sum->field += (int64_t)((double)(after->field - before->field) * factor))
	REPEAT(cycles);
	REPEAT(words);
	REPEAT(bytes);
	REPEAT(bus);
	for (int e = 0; e < ZDPU_ENGINES; e++) {
		REPEAT(busy[e]);
		for (int g = 0; g < ZDPU_MAX_BANK_GROUPS; g++) {
			REPEAT(ports[g].reads[e]);
			REPEAT(ports[g].writes[e]);
		}
	}
#undef REPEAT
}
