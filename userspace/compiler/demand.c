// SPDX-License-Identifier: MIT
/* Repairs that go on until a demand is met, such as a limit on the loss of top-1. */
#include <math.h>

#include "compiler/search.h"

/* They aim to leave this share of the loss, in each of so many rounds. */
#define DEMAND_SHARE 0.4
#define DEMAND_ROUNDS 12
/* So many of them are tried without, one at a time. */
#define MAX_PRUNED 8

static int meets_demand(const struct zdpu_search *s, const struct zdpu_attempt *attempt)
{
	return s->check->demand->is_met(s->check->demand->context, attempt->graphs.fixed);
}

/* Takes back each of the remedies from @first on that leaves a node in float for nothing. */
static int prune(struct zdpu_search *s, size_t first)
{
	int trials = 0;

	for (size_t i = s->remedies.count; i-- > first && trials < MAX_PRUNED;) {
		struct zdpu_remedy *remedy = &s->remedies.items[i];
		struct zdpu_attempt attempt;
		int met;

		if (remedy->flag != ZDPU_SPEC_FLOAT)
			continue;
		zdpu_quant_progress(s->check->options, "undoing repairs", trials++, MAX_PRUNED);
		remedy->flag = 0;
		if (zdpu_search_attempt(s, &attempt))
			return s->err->code;
		met = attempt.fidelity < s->floor ? 0 : meets_demand(s, &attempt);
		if (met > 0) {
			zdpu_search_keep(s, &attempt);
			continue;
		}
		zdpu_quantized_fini(&attempt.graphs);
		remedy->flag = ZDPU_SPEC_FLOAT;
		if (met < 0)
			return met;
	}
	return 0;
}

int zdpu_search_meet_demand(struct zdpu_search *s)
{
	size_t first = s->remedies.count;
	int met = meets_demand(s, &s->best), repaired = 1;

	for (int round = 0; !met && repaired && round < DEMAND_ROUNDS; round++) {
		struct zdpu_repair_request request = { .budget = INFINITY,
						       .cpu_first = round >= ZDPU_CHEAP_ROUNDS - 1,
						       .any_share = true };
		double aim = DEMAND_SHARE * s->best.losses[s->best.worst];

		zdpu_quant_progress(s->check->options, "repairing layers", round, DEMAND_ROUNDS);
		repaired = zdpu_search_repair(s, request, aim, aim);
		met = repaired > 0 ? meets_demand(s, &s->best) : repaired;
	}
	if (met)
		return met < 0 ? met : prune(s, first);
	return zdpu_fail(s->err, -ERANGE, "no repairs keep top-1 within {max_drop}; allow more");
}
