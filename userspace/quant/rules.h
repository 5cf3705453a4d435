/* SPDX-License-Identifier: MIT */
/* What the quantizer knows about each operator, and about FAKE_QUANT. */
#ifndef ZDPU_QUANT_RULES_H
#define ZDPU_QUANT_RULES_H

#include "cpu/fake_quant.h"
#include "dpu/capabilities.h"

/* ZDPU_ROLE_FLOAT for any node whose data is not float32. */
enum zdpu_role zdpu_role_of(const struct zdpu_node *node);
bool zdpu_is_activation(const struct zdpu_node *node);
/* Whether it has several inputs of equal standing, as an add or a concat has. */
bool zdpu_joins_inputs(const struct zdpu_node *node);
/* Whether each value of its result is one of its inputs' values, or zero. */
bool zdpu_copies_values(const struct zdpu_node *node);
/* Whether it does so for a single input, so that the result can keep that input's position. */
bool zdpu_keeps_position(const struct zdpu_node *node);
/* Whether each channel of its result depends on the same channel of its first input. */
bool zdpu_keeps_channels(const struct zdpu_node *node);
/* How many of its first inputs are values, which fix8 would replace, and not indices. */
int zdpu_data_inputs(const struct zdpu_node *node);
/* How many elements make each result of a pool or reduction. */
int64_t zdpu_pool_area(const struct zdpu_node *node);
/* The length of the last axis, along which statistics and scales are kept. */
int64_t zdpu_channels(const struct zdpu_tensor *tensor);

/* A layer's weights as [rows][taps][columns], with a row for each output channel. */
struct zdpu_weight_layout {
	int64_t rows, taps, columns;
	int64_t group_rows; /* so many rows in turn read the same input channels */
};

/* Also for an AFFINE along the last axis. */
struct zdpu_weight_layout zdpu_weight_layout(const struct zdpu_node *node);

/* The input channel that column 0 of @row reads. */
static inline int64_t zdpu_first_column(const struct zdpu_weight_layout *layout, int64_t row)
{
	return row / layout->group_rows * layout->columns;
}

float zdpu_row_norm(const struct zdpu_tensor *weights, int64_t row);
/* Whether a layer with float weights gives results as unlike as metres and radians. */
bool zdpu_has_uneven_channels(const struct zdpu_node *layer);

/* The FAKE_QUANT whose values @tensor has, perhaps after they were moved; or NULL. */
const struct zdpu_node *zdpu_fake_quant_behind(const struct zdpu_tensor *tensor);
/* Whether @node is a layer that reads both its input and its weights through FAKE_QUANTs. */
bool zdpu_is_quantized_layer(const struct zdpu_node *node);
/* The FAKE_QUANT of lowest position that reads @tensor, or NULL. */
struct zdpu_node *zdpu_fake_quant_after(const struct zdpu_tensor *tensor, int *position);
/* Moves each FAKE_QUANT to just after what it reads, so that any reader of that can use it instead.
 */
void zdpu_hoist_fake_quants(struct zdpu_graph *graph);
#endif
