// SPDX-License-Identifier: MIT
#include "codegen/tiling/tiling.h"

#include <string.h>

#include "codegen/tiling/memo.h"
#include "isa/timing.h"

#define NO_FIT INT64_MAX
#define NOT_JUDGED (NO_FIT - 1)
/* How many worse results end the search along one axis. */
#define PATIENCE 2
/*
 * Both timing models have DDR to themselves, but real cores share it. Charge a cycle for this many
 * bytes, about a tenth of what loading them takes.
 */
#define BYTES_PER_CYCLE (10 * ZDPU_BEAT_BYTES * ZDPU_RATE_UNIT / ZDPU_LOAD_BEAT_RATE)
#define SHARE_STEP 2
#define LEAST_BUNDLE_LINES 64
#define MOST_BUNDLE_LINES 256
#define LEAST_PIECE_CYCLES (7 * ZDPU_OPERATION_CYCLES / 2)
#define MOST_PIECE_CYCLES (16 * LEAST_PIECE_CYCLES)
#define LEAST_SWEEP_LINES 256
/* A tiling is judged if its estimate is within so many percent of the best. */
#define DOUBT_PERCENT 6
#define MOST_JUDGED 128
/* Judging takes time by the word of code. This much is spent on a segment, by its cycles. */
#define JUDGED_WORDS_PER_CYCLE 4
#define MOST_JUDGED_WORDS 1500000
/* Every try walks all the rows. Far beyond the height of any picture, that takes minutes. */
#define MOST_SEARCHED_ROWS 16384

static const int tail_prices[] = { 250, 60 };

/* The last round of refinement, in which a judge decides. */
struct trial {
	const struct zdpu_judge *judge;
	int64_t most;		     /* of an estimate that is worth judging */
	int64_t judged[MOST_JUDGED]; /* estimates; an equal one is nearly always the same code */
	int count;
	int64_t words; /* that may yet be judged */
};

struct tiling_search {
	struct zdpu_walk *walk;
	struct zdpu_planned_segment *best;
	struct zdpu_tally tally, walked; /* of the best: for all its tiles, and for those tried */
	struct trial *trial;		 /* NULL while estimates decide */
	int least_strips;
	bool certain, thorough;
};

int64_t zdpu_tiling_cost(int64_t alone, int64_t contended, int64_t bytes)
{
	return (alone + contended) / 2 + bytes / BYTES_PER_CYCLE;
}

/*
 * Some of the time in which the busiest unit waits will overlap the neighbouring segments. A
 * meeting at a port costs more than its own length, as it also holds up those who wait for the
 * result.
 */
static int64_t cost_of(const struct zdpu_tally *tally)
{
	int64_t fetch = tally->words * ZDPU_FETCH_CYCLES, busiest = fetch, alone, contended;

	for (int e = 0; e < ZDPU_ENGINES; e++)
		busiest = zdpu_max(busiest, tally->busy[e]);
	alone = busiest + zdpu_max(tally->cycles - busiest, 0) * 3 / 5 + fetch / 16;
	contended = zdpu_max(alone + zdpu_tally_contention(tally) * 3 / 2, tally->bus);
	return zdpu_tiling_cost(alone, contended, tally->bytes);
}

/* The true cost of @tiling, or NOT_JUDGED. */
static int64_t judge(struct tiling_search *search, const struct zdpu_tiling *tiling,
		     const struct zdpu_tally *tally)
{
	struct zdpu_planned_segment planned = *search->best;
	struct trial *trial = search->trial;
	int64_t estimate = cost_of(tally);

	if (estimate > trial->most || trial->count == MOST_JUDGED || tally->words > trial->words)
		return NOT_JUDGED;
	for (int i = 0; i < trial->count; i++)
		if (trial->judged[i] == estimate)
			return NOT_JUDGED;
	trial->judged[trial->count++] = estimate;
	trial->words -= tally->words;
	planned.tiling = *tiling;
	return trial->judge->cost(trial->judge->context, &planned);
}

static int64_t try_once(struct tiling_search *search, const struct zdpu_tiling *tiling)
{
	struct zdpu_walk *walk = search->walk;
	struct zdpu_tally estimate, *tally = search->certain ? &walk->timeline.tally : &estimate;
	int64_t cost;

	walk->short_of_one_piece = false;
	zdpu_timeline_init(&walk->timeline);
	if (!zdpu_segment_set_tiling(&walk->segment, tiling) ||
	    zdpu_walk_segment(walk, search->certain ? NULL : &estimate))
		return NO_FIT;
	cost = search->trial ? judge(search, tiling, tally) : cost_of(tally);
	if (cost < search->best->cost) {
		search->tally = *tally;
		search->walked = walk->timeline.tally;
		memcpy(walk->best_uses, walk->uses,
		       sizeof(*walk->uses) * 2 * walk->segment.plane_count);
		search->best->cost = cost;
		search->best->tiling = *tiling;
	}
	return cost;
}

static int64_t try_tiling(struct tiling_search *search, struct zdpu_tiling tiling)
{
	int64_t cost;

	/* The diagonal filters of a larger share may leave no room to keep all the weights. */
	if (tiling.weights == ZDPU_WEIGHTS_KEPT && search->best->cost != NO_FIT &&
	    !zdpu_segment_set_tiling(&search->walk->segment, &tiling))
		tiling.weights = ZDPU_WEIGHTS_FILL;
	cost = try_once(search, &tiling);
	tiling.tight = true;
	return cost == NO_FIT && search->walk->short_of_one_piece ? try_once(search, &tiling) :
								    cost;
}

/* Counts grow by a fifth or so, and end with the largest. */
static int next_count(int count, int largest)
{
	return count >= largest ? 0 : zdpu_min(count + 1L + count / 5, largest);
}

/* Follows the costs along one axis. Returns whether to go on. */
struct descent {
	int64_t least;
	int worse;
};

static bool descend(const struct tiling_search *search, struct descent *descent, int64_t cost)
{
	if (cost < descent->least)
		*descent = (struct descent){ cost, 0 };
	else if (descent->least != NO_FIT)
		descent->worse++;
	return descent->least == NO_FIT || (search->thorough && descent->worse < PATIENCE);
}

static int64_t try_strips(struct tiling_search *search, struct zdpu_tiling tiling)
{
	const struct zdpu_segment *segment = &search->walk->segment;
	struct descent descent = { NO_FIT };
	int most = segment->max_strips;

	if (!zdpu_segment_set_tiling(&search->walk->segment, &tiling))
		return NO_FIT;
	/* Several layers can always be cut apart, which beats very narrow strips. */
	if (segment->count > 1)
		most = zdpu_min(most, 4L * search->least_strips + 8);
	for (tiling.strips = zdpu_min(search->least_strips, most); tiling.strips;
	     tiling.strips = next_count(tiling.strips, most))
		if (!descend(search, &descent, try_tiling(search, tiling)))
			break;
	return descent.least;
}

static int64_t try_weight_plans(struct tiling_search *search, struct zdpu_tiling tiling)
{
	int64_t least = NO_FIT;

	tiling.weights = ZDPU_WEIGHTS_KEPT;
	if (zdpu_segment_set_tiling(&search->walk->segment, &tiling))
		return try_strips(search, tiling);
	while (++tiling.weights < ZDPU_WEIGHT_PLANS) {
		/* For a lone layer these differ only in name. */
		if (search->walk->segment.count == 1 && tiling.weights < ZDPU_WEIGHTS_IN_TURN)
			continue;
		least = zdpu_min(least, try_strips(search, tiling));
		if (least != NO_FIT && !search->thorough)
			break;
	}
	return least;
}

/* Slices pay only if they let strips be wider, or let weights stay that are needed again. */
static void try_slices(struct tiling_search *search, struct zdpu_tiling tiling)
{
	int most = search->walk->segment.max_slices;
	struct descent descent = { NO_FIT };

	for (tiling.slices = 1; tiling.slices; tiling.slices = next_count(tiling.slices, most)) {
		const struct zdpu_tiling *best = &search->best->tiling;
		int64_t cost = try_weight_plans(search, tiling);
		bool kept = zdpu_segment_set_tiling(&search->walk->segment, &tiling);

		if (cost != NO_FIT && best->strips == 1 && best->slices == 1 &&
		    (kept || !search->walk->segment.repeats_weights))
			break;
		if (!descend(search, &descent, cost) && (kept || !search->thorough))
			break;
		if (!kept)
			descent.worse = 0;
		search->least_strips = zdpu_max(search->least_strips / 2, 1);
	}
}

/* Shorter LOADs let a layer start sooner, and fewer help where fetching is what takes the time. */
static void try_weight_loads(struct tiling_search *search)
{
	struct zdpu_tiling tiling = search->best->tiling;
	bool fetch_bound = search->tally.words * ZDPU_FETCH_CYCLES * 4 > search->best->cost;

	tiling.small_chunks = true;
	try_once(search, &tiling);
	tiling = search->best->tiling;
	for (tiling.bundle_lines = LEAST_BUNDLE_LINES;
	     fetch_bound && tiling.bundle_lines <= MOST_BUNDLE_LINES; tiling.bundle_lines *= 2)
		try_once(search, &tiling);
}

static bool improves(struct tiling_search *search, struct zdpu_tiling tiling)
{
	int64_t before = search->best->cost;

	return try_tiling(search, tiling) < before;
}

/* Starts from the share that would keep both engines busy for the same time. */
static void try_shares(struct tiling_search *search)
{
	struct zdpu_segment *segment = &search->walk->segment;
	struct zdpu_tiling tiling = search->best->tiling;
	const int64_t *busy = search->tally.busy;
	int64_t misc, conv;
	int even;

	zdpu_segment_set_tiling(segment, &tiling);
	zdpu_shareable_cycles(segment, &misc, &conv);
	if (!misc)
		return;
	even = zdpu_clamp((busy[ZDPU_ENGINE_MISC] - busy[ZDPU_ENGINE_CONV]) * ZDPU_WHOLE_SHARE /
				  (misc + conv),
			  SHARE_STEP, ZDPU_WHOLE_SHARE);
	tiling.share = even;
	improves(search, tiling);
	do
		tiling.share += SHARE_STEP;
	while (tiling.share <= ZDPU_WHOLE_SHARE && improves(search, tiling));
	if (search->best->tiling.share > even)
		return;
	tiling.share = even;
	do
		tiling.share -= SHARE_STEP;
	while (tiling.share > 0 && improves(search, tiling));
}

/* The stages of the best tiling's first tile for which @can holds. */
static uint64_t find_stages(struct tiling_search *search,
			    bool (*can)(const struct zdpu_segment *segment,
					const struct zdpu_stage *stage))
{
	struct zdpu_segment *segment = &search->walk->segment;
	uint64_t stages = 0;

	zdpu_segment_set_tiling(segment, &search->best->tiling);
	zdpu_segment_set_tile(segment, 0, 0, 0);
	for (int i = 0; i < segment->count; i++)
		stages |= (uint64_t)can(segment, &segment->stages[i]) << i;
	return stages;
}

static bool optimises(const struct tiling_search *search, enum zdpu_optimisation optimisation)
{
	return zdpu_optimises(search->walk->segment.mg->options, optimisation);
}

static void try_sweeps(struct tiling_search *search)
{
	struct zdpu_tiling tiling = search->best->tiling;

	if (!optimises(search, ZDPU_OPT_SWEEP))
		return;
	if (search->walk->segment.tall) {
		tiling.margins = !tiling.margins;
		tiling.strips = 1;
		try_tiling(search, tiling);
		return;
	}
	if (!find_stages(search, zdpu_can_sweep))
		return;
	for (tiling.sweep_lines = LEAST_SWEEP_LINES; tiling.sweep_lines <= ZDPU_BANK_LINES;
	     tiling.sweep_lines *= 2)
		if (try_tiling(search, tiling) == NO_FIT)
			break;
}

static void try_tails(struct tiling_search *search)
{
	struct zdpu_tiling tiling = search->best->tiling;

	if (!optimises(search, ZDPU_OPT_TAILS) || !find_stages(search, zdpu_can_deal))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(tail_prices); i++) {
		tiling.tail_price = tail_prices[i];
		try_tiling(search, tiling);
	}
}

static void try_groups(struct tiling_search *search)
{
	struct zdpu_tiling tiling = search->best->tiling;

	if (zdpu_tally_contention(&search->tally) < search->best->cost / 64)
		return;
	zdpu_choose_groups(&tiling, search->walk->best_uses, 2 * search->walk->segment.plane_count,
			   &search->walked);
	if (memcmp(tiling.groups, search->best->tiling.groups, sizeof(tiling.groups)) != 0)
		try_tiling(search, tiling);
	tiling.firm = true;
	try_tiling(search, tiling);
}

bool zdpu_is_worth_searching(const struct zdpu_machine_graph *mg, size_t layer)
{
	const struct zdpu_map *map = mg->layers.items[layer]->output;

	return zdpu_optimises(mg->options, ZDPU_OPT_SEARCH) &&
	       (map->height <= MOST_SEARCHED_ROWS || map->width == 1);
}

static void search_all(struct tiling_search *search)
{
	struct zdpu_planned_segment *best = search->best;

	try_slices(search, (struct zdpu_tiling){ 0 });
	if (best->cost == NO_FIT && best->count == 1)
		try_slices(search, (struct zdpu_tiling){ .single_rows = true });
	if (best->cost == NO_FIT || !search->thorough)
		return;
	try_tails(search);
	try_groups(search);
	if (optimises(search, ZDPU_OPT_BALANCE))
		try_shares(search);
	if (best->tiling.share)
		try_groups(search);
	try_sweeps(search);
	try_weight_loads(search);
}

static void search_or_recall(struct tiling_search *search, struct zdpu_memo *memo)
{
	uint64_t key = zdpu_segment_key(&search->walk->segment);
	struct zdpu_memo_entry *entry = zdpu_memo_find(memo, key);
	struct zdpu_planned_segment *best = search->best;

	if (entry->key != key) {
		search_all(search);
		*entry = (struct zdpu_memo_entry){ key, best->tiling, best->cost };
	}
	best->tiling = entry->tiling;
	best->cost = entry->cost;
}

bool zdpu_find_tiling(struct zdpu_walk *walk, const struct zdpu_machine_graph *mg,
		      struct zdpu_planned_segment *planned, bool certain)
{
	struct tiling_search search = {
		.walk = walk,
		.best = planned,
		.least_strips = zdpu_max(planned->tiling.strips * 3 / 4, 1),
		.certain = certain,
		.thorough = !certain && zdpu_is_worth_searching(mg, planned->first),
	};

	walk->steps = NULL;
	planned->cost = NO_FIT;
	if (!zdpu_segment_init(&walk->segment, mg, planned->first, planned->count))
		return false;
	if (walk->memo)
		search_or_recall(&search, walk->memo);
	else
		search_all(&search);
	return planned->cost != NO_FIT;
}

/* As it is, and with the groups of banks that suit it, kept to loosely and firmly. */
static void try_regrouped(struct tiling_search *search, struct zdpu_tiling tiling)
{
	struct zdpu_walk *walk = search->walk;

	if (try_tiling(search, tiling) == NO_FIT)
		return;
	zdpu_choose_groups(&tiling, walk->uses, 2 * walk->segment.plane_count,
			   &walk->timeline.tally);
	try_tiling(search, tiling);
	tiling.firm = !tiling.firm;
	try_tiling(search, tiling);
}

static void refine_tiles(struct tiling_search *search)
{
	struct zdpu_tiling tiling = search->best->tiling;
	int most = zdpu_min(tiling.strips + 2, search->walk->segment.max_strips);

	for (tiling.strips = zdpu_max(tiling.strips - 1, 1); tiling.strips <= most; tiling.strips++)
		try_regrouped(search, tiling);
}

static void refine_weights(struct tiling_search *search)
{
	struct zdpu_tiling tiling = search->best->tiling;

	if (tiling.weights != ZDPU_WEIGHTS_KEPT)
		for (tiling.weights = 0; tiling.weights < ZDPU_WEIGHT_PLANS; tiling.weights++)
			try_regrouped(search, tiling);
	tiling = search->best->tiling;
	tiling.small_chunks = !tiling.small_chunks;
	try_once(search, &tiling);
}

/* Gives the conv engine more, or less, of one stage for as long as that gains. */
static void follow_share(struct tiling_search *search, int stage, int sign)
{
	int step =
		sign * zdpu_max(search->walk->segment.stages[stage].layer->output->groups / 12, 1);
	int64_t before;

	do {
		struct zdpu_tiling tiling = search->best->tiling;

		before = search->best->cost;
		tiling.extra_shares[stage] =
			(int8_t)zdpu_clamp(tiling.extra_shares[stage] + step, INT8_MIN, INT8_MAX);
		try_regrouped(search, tiling);
	} while (search->best->cost < before);
}

/* Every share for the segment, and then a little more or less for each stage. */
static void refine_shares(struct tiling_search *search)
{
	struct zdpu_tiling tiling = search->best->tiling;
	uint64_t stages = find_stages(search, zdpu_can_share);

	for (tiling.share = 0; stages && tiling.share <= ZDPU_WHOLE_SHARE; tiling.share++)
		try_regrouped(search, tiling);
	for (; stages; stages &= stages - 1)
		for (int sign = -1; sign <= 1; sign += 2)
			follow_share(search, __builtin_ctzll(stages), sign);
}

/* Has one stage sweep more laps, or fewer, for as long as that gains. */
static void follow_laps(struct tiling_search *search, int stage, int sign)
{
	struct zdpu_tiling tiling = search->best->tiling;

	tiling.sweep_lines = tiling.sweep_lines ?: 1;
	do
		tiling.extra_laps[stage] += sign;
	while (abs(tiling.extra_laps[stage]) < INT8_MAX && improves(search, tiling));
}

/* Each stage by itself: whether it sweeps, and whether it deals its tail out. */
static void refine_lanes(struct tiling_search *search)
{
	uint64_t stages;

	try_sweeps(search);
	stages = optimises(search, ZDPU_OPT_SWEEP) ? find_stages(search, zdpu_can_sweep) : 0;
	for (; stages; stages &= stages - 1)
		for (int sign = -1; sign <= 1; sign += 2)
			follow_laps(search, __builtin_ctzll(stages), sign);
	try_tails(search);
	stages = optimises(search, ZDPU_OPT_TAILS) ? find_stages(search, zdpu_can_deal) : 0;
	for (; stages; stages &= stages - 1) {
		struct zdpu_tiling tiling = search->best->tiling;

		tiling.tail_price = tiling.tail_price ?: INT16_MAX;
		tiling.other_tails ^= stages & -stages;
		try_tiling(search, tiling);
	}
}

static void refine_pieces(struct tiling_search *search)
{
	struct zdpu_tiling tiling = search->best->tiling;

	for (tiling.piece_cycles = LEAST_PIECE_CYCLES; tiling.piece_cycles <= MOST_PIECE_CYCLES;
	     tiling.piece_cycles *= 2)
		for (int all = 0; all < 2; all++) {
			tiling.all_in_pieces = all;
			try_once(search, &tiling);
		}
}

/* zdpu_choose_groups() goes by totals, and cannot see who waits for lines. */
static void refine_groups(struct tiling_search *search)
{
	for (int part = 0; part < 2 * search->walk->segment.plane_count; part++) {
		struct zdpu_tiling tiling = search->best->tiling;

		if (!tiling.grouped || !search->walk->best_uses[part].lines)
			continue;
		tiling.groups[part / 64] ^= UINT64_C(1) << part % 64;
		try_once(search, &tiling);
	}
}

static void refine_once(struct tiling_search *search)
{
	if (optimises(search, ZDPU_OPT_BALANCE))
		refine_shares(search);
	refine_lanes(search);
	refine_tiles(search);
	refine_weights(search);
	refine_pieces(search);
	refine_groups(search);
}

void zdpu_refine_tiling(struct zdpu_walk *walk, const struct zdpu_machine_graph *mg,
			const struct zdpu_judge *judge, struct zdpu_planned_segment *planned)
{
	struct tiling_search search = { .walk = walk, .best = planned };
	struct trial trial = { judge };

	if (!zdpu_segment_init(&walk->segment, mg, planned->first, planned->count))
		return;
	planned->cost = NO_FIT;
	if (try_tiling(&search, planned->tiling) == NO_FIT)
		return;
	refine_once(&search);
	trial.most = planned->cost + planned->cost * DOUBT_PERCENT / 100;
	trial.words = zdpu_min(JUDGED_WORDS_PER_CYCLE * planned->cost, MOST_JUDGED_WORDS);
	/* Code too long to be compared even once gets a second round of estimates. */
	if (optimises(&search, ZDPU_OPT_REHEARSE) && 2 * search.tally.words <= trial.words) {
		search.trial = &trial;
		planned->cost = NOT_JUDGED;
		try_tiling(&search, planned->tiling);
	}
	refine_once(&search);
}
