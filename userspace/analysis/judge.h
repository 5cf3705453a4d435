/* SPDX-License-Identifier: MIT */
/*
 * How faithful a quantized graph is to its source. The outputs are divided into groups of values
 * that come from one layer, so that a large group cannot hide a small one, and each group has the
 * measure that suits it. Its fidelity is the ratio of what varies in the source to the error.
 */
#ifndef ZDPU_ANALYSIS_JUDGE_H
#define ZDPU_ANALYSIS_JUDGE_H

#include "quant/samples.h"

/* Fewer do not show how the outputs vary, and are too few to hold any back. */
#define ZDPU_FEW_SAMPLES 10

enum zdpu_measure {
	/* Squared error, against the variance of each element over the samples. */
	ZDPU_MEASURE_VALUES,
	/* The same for the results of a sigmoid, whose smallest errors do not count. */
	ZDPU_MEASURE_SCORES,
	/* The same after a sigmoid, for a map of logits of which only the few high ones matter. */
	ZDPU_MEASURE_SCORE_LOGITS,
	/* Divergence, against the information that the classes have about the sample. */
	ZDPU_MEASURE_PROBABILITIES,
	ZDPU_MEASURE_LOG_PROBABILITIES,
	ZDPU_MEASURE_CLASS_LOGITS,
};

struct zdpu_group {
	size_t head;
	const struct zdpu_node *origin; /* that computed its values; NULL for an input */
	enum zdpu_measure measure;
	int64_t classes;
	double signal; /* of one sample */
	double doubt;  /* among classes: the chance that two draws from a sample's differ */
};

/* A tensor that is judged. */
struct zdpu_judged {
	const char *name;
	/* The tensor is this input of @selector, or without one this output of the graph. */
	const struct zdpu_node *selector;
	int index;
	int64_t elements;
	size_t first_group, group_count;
	const float *labels;	   /* the group of each element; NULL if there is one group */
	double *expected, *actual; /* scratch */
};

struct zdpu_judge {
	const struct zdpu_quant_options *options;
	struct zdpu_error *err;
	struct zdpu_graph *source; /* its outputs are the heads */
	struct zdpu_interpreter *on_source;
	ZDPU_VEC(struct zdpu_judged) heads;
	ZDPU_VEC(struct zdpu_group) groups;
	struct zdpu_arena arena;
};

/*
 * Finds the groups of @source, a simplified graph that must outlive @judge, and learns their
 * signals from some of @samples. @judge must be finished even after a failure.
 */
int zdpu_judge_init(struct zdpu_judge *judge, const struct zdpu_graph *source,
		    struct zdpu_sampler *samples, const struct zdpu_quant_options *options,
		    struct zdpu_error *err);
void zdpu_judge_fini(struct zdpu_judge *judge);

/* A copy of the source or of a graph made from it, for deleting, whose outputs are the heads. */
struct zdpu_graph *zdpu_judged_part(const struct zdpu_judge *judge, const struct zdpu_graph *graph);

/* Sets the loss of each group, which is its error over its signal, for @graph on @samples. */
int zdpu_judge_graph(const struct zdpu_judge *judge, const struct zdpu_graph *graph,
		     struct zdpu_sampler *samples, double *losses);

/*
 * Adds to @errors, by group, how far the last run of a judged part was from the outputs @expected.
 * The logits of classes count by their squared error, which a few samples tell more surely.
 */
void zdpu_judge_add_errors(const struct zdpu_judge *judge, void *const *expected,
			   const struct zdpu_interpreter *run, double *errors);

static inline bool zdpu_measures_classes(enum zdpu_measure measure)
{
	return measure >= ZDPU_MEASURE_PROBABILITIES;
}

/* groups.c, for judge.c: fills in the source, the heads, and the groups but for their signals. */
int zdpu_find_groups(struct zdpu_judge *judge, const struct zdpu_graph *source);

#endif
