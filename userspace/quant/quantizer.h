/* SPDX-License-Identifier: MIT */
/* What the steps of zdpu_fake_quantize() share. They are declared in the order that they run. */
#ifndef ZDPU_QUANT_QUANTIZER_H
#define ZDPU_QUANT_QUANTIZER_H

#include "quant/histogram.h"
#include "quant/ramps.h"
#include "quant/rules.h"
#include "quant/samples.h"
#include "quant/spec.h"

struct zdpu_interval {
	float low, high;
};

/* One channel of a tensor, over all samples. */
struct zdpu_channel {
	struct zdpu_interval seen; /* before any gain */
	float peak;		   /* the largest magnitude that its readers heed */
	float mean, power;	   /* of the values, and of their squares */
	float active;		   /* the share that is not zero */
};

/* A quiet channel may wake to the average peak of its tensor times its tail and this. */
#define ZDPU_TAIL_DOUBT 10

struct zdpu_quant_tensor {
	bool wanted; /* it is to be fix8 */
	bool pinned; /* it is already, at a position that came with the model */
	bool moved;  /* pinned by a FAKE_QUANT before some data movement, and has none of its own */
	int position;
	size_t leader; /* a tensor whose position it shares, or its own id: see zdpu_leader() */
	struct zdpu_tensor *first_tied, *next_tied; /* the wanted ones that have the same leader */

	/* Activations */
	bool recorded;
	struct zdpu_interval
		range; /* if recorded: what the model's own quantization clamps it to */
	struct zdpu_interval heeded; /* its readers treat values beyond this as they do its ends */
	bool final;		     /* it is only moved on its way to the outputs */
	int layers_ahead;	     /* on the longest way from it to an output */
	bool in_head;		     /* of a detector: see detector.c */
	float highest;		     /* of the values of a final one, or 0 */
	float tail; /* by what share a channel exceeds its peak on other data, when it does */
	struct zdpu_channel *channels; /* NULL if nothing is known */
	float *gains; /* that equalisation has given the channels, whose figures include them */
	struct zdpu_histogram *histogram;

	/* Constants */
	bool related;			   /* another one has the same values in another order */
	bool rescalable;		   /* weights that equalisation may change */
	const struct zdpu_tensor *partner; /* of a bias: the only weights that it goes with */
	struct zdpu_blob *tuned;	   /* those that tuning aimed at, if it changed them */
	struct zdpu_blob *rounded;	   /* the float values that it will have */
};

struct zdpu_quant_node {
	const struct zdpu_spec_entry *entry; /* or NULL */
	bool fixed;			     /* it is to run in fix8 */
	unsigned int repairs;		     /* the flags of its spec entries */
	struct zdpu_ramps *ramps;	     /* see curves.h */
};

struct zdpu_quantizer {
	struct zdpu_graph *graph;
	struct zdpu_graph *unscaled; /* a clone from before any gain, once there is data to run */
	const struct zdpu_quant_options *options;
	struct zdpu_error *err;
	struct zdpu_sampler samples; /* none without data */
	bool converted;		     /* the model had scales that the DPU lacks */
	bool final;   /* it has only the DPU's, and there is no data: what is in float stays so */
	bool learned; /* the recorded ranges come from training, and must stay */

	/* By id, for what existed when the tables were made. Constants may be added later. */
	size_t tensor_count, node_count;
	struct zdpu_quant_tensor *tensors;
	struct zdpu_quant_node *nodes;
	int depth;     /* the most layers that any tensor has ahead */
	bool *twinned; /* see twins.h */
	size_t twinned_count;
	ZDPU_VEC(struct zdpu_tensor *) activations; /* inputs and results, in running order */
	ZDPU_VEC(struct zdpu_tensor *) wanted;	    /* in order of first appearance */
	ZDPU_VEC(struct zdpu_tensor *) restated; /* moved ones that are to get a FAKE_QUANT again */
	struct zdpu_arena arena;
};

static inline struct zdpu_quant_tensor *zdpu_state(const struct zdpu_quantizer *q,
						   const struct zdpu_tensor *tensor)
{
	return &q->tensors[tensor->id];
}

#define zdpu_for_each_tied(tied, q, tensor)                                       \
	for (struct zdpu_tensor *tied = zdpu_leader(q, tensor)->first_tied; tied; \
	     tied = zdpu_state(q, tied)->next_tied)

/* Follows the links of a union-find forest in leader, and shortens them. */
struct zdpu_quant_tensor *zdpu_leader(const struct zdpu_quantizer *q,
				      const struct zdpu_tensor *tensor);
void zdpu_tie(struct zdpu_quantizer *q, const struct zdpu_tensor *a, const struct zdpu_tensor *b);
/* Gives a float constant bytes of its own, and returns them. */
float *zdpu_own_floats(struct zdpu_tensor *constant, struct zdpu_error *err);
/* Whether @node has weights that no other node reads and that are ours to change. */
bool zdpu_owns_weights(const struct zdpu_quantizer *q, const struct zdpu_node *node);

/* Gives @tensor channels, with nothing measured yet. */
int zdpu_add_channels(struct zdpu_quantizer *q, const struct zdpu_tensor *tensor);
/* Records in its figures that a channel was multiplied by @gain. */
void zdpu_add_gain(const struct zdpu_quant_tensor *state, int64_t channel, float gain);
/* Multiplies @count values of @tensor by the gains of their channels, or divides them. */
void zdpu_scale_channels(const struct zdpu_quantizer *q, const struct zdpu_tensor *tensor,
			 float *values, int64_t count, bool divide);
/* How many times an error of saturation counts, when the position of @tensor is chosen. */
double zdpu_caution(const struct zdpu_quantizer *q, const struct zdpu_tensor *tensor);

/* adopt.c: other people's quantization. */
int zdpu_adopt_ranges(struct zdpu_quantizer *q);
/* Does to the values of @tensor what its recorded range did. */
void zdpu_clamp_to_range(const struct zdpu_quantizer *q, const struct zdpu_tensor *tensor,
			 float *values);

/* plan.c: which nodes and tensors are quantized. No value has a say in it. */
int zdpu_plan(struct zdpu_quantizer *q);
bool zdpu_placed_on_inputs(const struct zdpu_quantizer *q);
/* Whether input @index of @node is to read the quantized form of its tensor. */
bool zdpu_reads_quantized(const struct zdpu_quantizer *q, const struct zdpu_node *node, int index);

/* absorb.c: moves factors that the DPU lacks into weights. */
int zdpu_absorb(struct zdpu_quantizer *q);

/* calibrate.c, from the data; estimate.c, from the recorded ranges. */
int zdpu_measure_channels(struct zdpu_quantizer *q);
int zdpu_estimate_channels(struct zdpu_quantizer *q);
/* absorb.c again, now that channels have gains: makes up for gates that stop short of 1. */
int zdpu_absorb_ceilings(struct zdpu_quantizer *q);
/* detector.c, from the data: sets in_head. */
int zdpu_find_detector_head(struct zdpu_quantizer *q);
/* calibrate.c, either way. */
int zdpu_make_histograms(struct zdpu_quantizer *q);

/* choose.c: gives one position to tensors between which values are only moved. */
void zdpu_tie_copies(struct zdpu_quantizer *q);
/* The position that those tied with @tensor would have, if all were multiplied by @gain. */
int zdpu_vote_position(const struct zdpu_quantizer *q, const struct zdpu_tensor *tensor,
		       double gain);

/* equalise.c: rescales channels, makes the histograms, and then rescales whole tensors. */
int zdpu_equalise(struct zdpu_quantizer *q);

/* choose.c: positions that fit the instruction fields, and the rounded constants. */
int zdpu_choose(struct zdpu_quantizer *q);

/* tune.c: corrects biases and, if asked, the rounding of weights, a layer at a time. */
int zdpu_tune(struct zdpu_quantizer *q);

/* fake_quant.c */
int zdpu_insert_fake_quants(struct zdpu_quantizer *q);

#endif
