/* SPDX-License-Identifier: MIT */
/* Choosing the rounding of a layer's weights by what it reads in the quantized model. */
#ifndef ZDPU_QUANT_FINETUNE_H
#define ZDPU_QUANT_FINETUNE_H

#include "quant/quantizer.h"

struct zdpu_layer_data {
	size_t samples;
	const float *inputs; /* in the quantized model */
	/* The float model's sums, less what the float weights make of those inputs. */
	const float *shortfall;
	const float *boosts; /* for each output channel, or NULL: a factor for its weights */
	bool representative; /* the samples are enough for the weights to make up for it */
	bool centred;	     /* the bias will take care of the mean */
};

/* Replaces the rounded weights of a CONV or DENSE. */
int zdpu_finetune(struct zdpu_quantizer *q, const struct zdpu_node *layer,
		  const struct zdpu_layer_data *data);

#endif
