/* SPDX-License-Identifier: MIT */
/* The search for repairs, which the files behind zdpu_quantize_and_check() share. */
#ifndef ZDPU_COMPILER_SEARCH_H
#define ZDPU_COMPILER_SEARCH_H

#include "base/buffer.h"
#include "compiler/check.h"
#include "compiler/repair.h"
#include "quant/synthetic.h"

/* In dB above the floor: what cheap repairs aim for, and what those on the CPU do. */
#define ZDPU_CHEAP_MARGIN 6.0
#define ZDPU_CPU_MARGIN 2.0
/* After so many rounds, the CPU comes first. */
#define ZDPU_CHEAP_ROUNDS 3

struct zdpu_attempt {
	struct zdpu_quantized graphs;
	double *losses; /* by group */
	size_t worst;
	double fidelity; /* of the worst, in dB */
};

struct zdpu_search {
	const struct zdpu_check *check;
	struct zdpu_error *err;
	double floor;
	struct zdpu_subset fitting, judging, probing;
	struct zdpu_synthetic made_up;
	bool has_pictures; /* those stand in for the samples */
	struct zdpu_sampler all, held;
	struct zdpu_judge judge;
	zdpu_remedies remedies;
	struct zdpu_attempt best;
	struct zdpu_buffer culprits; /* the most harmful layers of the latest round */
	struct zdpu_arena arena;
};

/* search.c */
double zdpu_loss_at(double decibels);
/* Whether the host computes something between two layers. */
bool zdpu_returns_to_dpu(const struct zdpu_graph *fixed);

/* Quantizes with the remedies so far. */
int zdpu_search_quantize(const struct zdpu_search *s, struct zdpu_quantized *graphs);
/* Sets the loss of each group. */
int zdpu_search_judge(struct zdpu_search *s, const struct zdpu_graph *fixed,
		      struct zdpu_sampler *samples, double *losses);
/* Judges the graphs of @attempt on the samples that were held back. */
int zdpu_search_assess(struct zdpu_search *s, struct zdpu_attempt *attempt);
/* Quantizes and assesses. */
int zdpu_search_attempt(struct zdpu_search *s, struct zdpu_attempt *attempt);
/* Makes @attempt the best, which takes over its graphs. */
void zdpu_search_keep(struct zdpu_search *s, const struct zdpu_attempt *attempt);
/* Keeps @attempt, or else takes back the last @count remedies, which it was made with. */
void zdpu_search_settle(struct zdpu_search *s, struct zdpu_attempt *attempt, size_t count,
			bool better);

/* Adds remedies for the groups whose loss exceeds the @cheap aim. Returns how many, or an errno. */
int zdpu_search_add_remedies(struct zdpu_search *s, struct zdpu_repair_request request,
			     double cheap, double at_any_cost);
/* Returns whether there was anything to repair, or a negative errno. */
int zdpu_search_repair(struct zdpu_search *s, struct zdpu_repair_request request, double cheap,
		       double at_any_cost);
int zdpu_search_try_host_scales(struct zdpu_search *s);

/* improve.c */
int zdpu_search_improve(struct zdpu_search *s);
/* demand.c */
int zdpu_search_meet_demand(struct zdpu_search *s);
/* unchecked.c */
int zdpu_search_without_samples(struct zdpu_search *s);

#endif
