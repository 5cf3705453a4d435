/* SPDX-License-Identifier: MIT */
/*
 * The freedom that equalisation has. A channel can be multiplied by any positive gain in the layer
 * that makes it and divided in the layers that read it, if all that lies between is homogeneous.
 * Channels that must have the same gain, as the two sides of an add must, share one scale.
 */
#ifndef ZDPU_QUANT_SCALES_H
#define ZDPU_QUANT_SCALES_H

#include "quant/curves.h"

/* The scale of every channel whose gain must stay 1. */
#define ZDPU_FROZEN 0

struct zdpu_scale {
	int parent; /* in a union-find forest, while the scales are being found */
	double gain, least, most;
};

struct zdpu_scales {
	struct zdpu_quantizer *q;
	ZDPU_VEC(struct zdpu_scale) all;
	bool of_gates; /* a product has the gains of its gate, not those of its other factor */
	int **of;      /* by tensor, the scale of each channel; NULL for constants */
};

/* Needs @scales->q and of_gates set. Free @scales->all afterwards, whatever the result. */
int zdpu_find_scales(struct zdpu_scales *scales);
/* Gives each channel of a sigmoid, hard sigmoid or tanh the gain at which it fills its range. */
int zdpu_widen_steps(struct zdpu_quantizer *q);
/* Whether the channels on both sides of @node can be rescaled in its weights and bias. */
bool zdpu_can_rescale(const struct zdpu_quantizer *q, const struct zdpu_node *node);
/* Multiplies each channel by the gain of its scale: in weights, biases and statistics. */
int zdpu_apply_gains(const struct zdpu_scales *scales);

/*
 * The noise that rounding one tensor adds to the model's outputs. Its step follows the largest of
 * its values, each times the gain of its row and over the gain of its column. The noise is the
 * square of the step times the sum, over rows and their columns, of row_weight * column_weight *
 * (column gain / row gain)^2. Activations and biases have a row for each channel and no columns.
 * Activations that are tied, as the pieces of a concat are, have one step and so make one term.
 */
struct zdpu_noise_term {
	struct zdpu_tensor **tensors; /* whose rows it has, in order */
	int tensor_count;
	struct zdpu_weight_layout layout;
	const float *values;
	const int *row_scale, *column_scale;
	double *row_weight, *column_weight;
};

typedef ZDPU_VEC(struct zdpu_noise_term) zdpu_noise_model;

/* Leaves out the terms that no gain can change. */
int zdpu_model_noise(zdpu_noise_model *model, const struct zdpu_scales *scales);
/* The sum in that formula, for the rows from @first on that read the same columns. */
void zdpu_group_weights(const struct zdpu_noise_term *term, const struct zdpu_scales *scales,
			int64_t first, double *rows, double *columns);

/* Gives whole tensors the gain at which they and their weights best fill powers of two. */
int zdpu_align_ranges(struct zdpu_scales *scales, const zdpu_noise_model *model);

#endif
