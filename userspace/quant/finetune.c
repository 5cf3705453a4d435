// SPDX-License-Identifier: MIT
/*
 * The weights first move by a ridge regression to make up for the error of the layers before, and
 * are then rounded so that their own errors cancel on the covariance of their inputs. Wide layers
 * are done in blocks of input channels, which bounds time and memory.
 *
 * A regression also fits chance, and over fifty layers that undoes what it gains. So it is made a
 * second time with the sign of every other sample's shortfall changed, which leaves nothing but
 * chance to fit. The weights move only by the share that the first fit has over the second.
 */
#include "quant/finetune.h"

#include <math.h>
#include <string.h>

#include "quant/remedies.h"
#include "quant/rounding.h"

/* The most weights of a row that are fitted together: by default, and when fine-tuning. */
#define QUICK_BLOCK 384
#define THOROUGH_BLOCK 1152
/* Patches for each weight: at least, and at most while there are fewer than the usual number. */
#define LEAST_PER_WEIGHT 8
#define MOST_PER_WEIGHT 400
#define USUAL_PATCHES 16000
/* A layer with very many filters gets fewer, so that they take about this many floats. */
#define USUAL_FLOATS (1 << 24)
/* A layer that sees fewer pixels for each weight of a filter would only learn the samples. */
#define PIXELS_PER_WEIGHT 2
/* Patches are transposed this many at a time, which is a cache line. */
#define TILE 16
/* Added to the diagonal, as shares of its mean: always, and for each weight per patch seen. */
#define DAMPING 0.01
#define SCARCITY_DAMPING 1.0
/* With fewer samples than this, the sign changes within them too. */
#define LEAST_RUNS 8

/* Some input channels of one group, and the patches of them that are looked at. */
struct block {
	struct zdpu_quantizer *q;
	const struct zdpu_node *layer;
	const struct zdpu_layer_data *data;
	struct zdpu_weight_layout w;
	int64_t first_row, first_column, columns;
	int64_t size, patches;
	float share; /* of the shortfall, that this block is to explain */
	float *x;    /* [patches][size] */
	/* [size + 2 * rows][patches]: x transposed, the shortfall, and that with mixed signs */
	float *across;
	float *moments; /* [size + 2 * rows][size]: the product of the two */
	float *steps, *carried;
};

static void gather_patch(const struct block *b, int64_t pixel, float *patch)
{
	const int64_t *in = b->layer->inputs[0]->shape.dim, *out = b->layer->outputs[0]->shape.dim;
	const float *first =
		b->data->inputs + zdpu_first_column(&b->w, b->first_row) + b->first_column;
	const struct zdpu_window *window = &b->layer->attrs.window;
	size_t bytes = b->columns * sizeof(*patch);
	int64_t top, left, image;

	if (b->layer->op == ZDPU_OP_DENSE) {
		memcpy(patch, first + pixel * b->w.columns, bytes);
		return;
	}
	left = pixel % out[ZDPU_AXIS_W] * window->stride[1] - window->pad_before[1];
	top = pixel / out[ZDPU_AXIS_W] % out[ZDPU_AXIS_H] * window->stride[0] -
	      window->pad_before[0];
	image = pixel / out[ZDPU_AXIS_W] / out[ZDPU_AXIS_H];
	for (int64_t i = 0, y = top; i < window->kernel[0]; i++, y += window->dilation[0]) {
		for (int64_t j = 0, x = left; j < window->kernel[1];
		     j++, x += window->dilation[1], patch += b->columns) {
			int64_t at = ((image * in[ZDPU_AXIS_H] + y) * in[ZDPU_AXIS_W] + x) *
				     in[ZDPU_AXIS_C];

			if (y < 0 || y >= in[ZDPU_AXIS_H] || x < 0 || x >= in[ZDPU_AXIS_W])
				memset(patch, 0, bytes);
			else if (b->columns == 1)
				*patch = first[at];
			else
				memcpy(patch, first + at, bytes);
		}
	}
}

static int64_t pixel_count(const struct block *b)
{
	return (int64_t)b->data->samples * zdpu_tensor_elements(b->layer->outputs[0]) / b->w.rows;
}

static void gather_tile(const struct block *b, int64_t first, int64_t count)
{
	int64_t pixels = pixel_count(b), stride = pixels / b->patches;
	const float *shortfalls[TILE];

	for (int64_t k = 0, i = first; k < count; k++, i++) {
		/* The jitter keeps the stride from falling in step with the rows of the map. */
		int64_t pixel = i * pixels / b->patches + i * i % 65537 % stride;

		shortfalls[k] = b->data->shortfall + pixel * b->w.rows + b->first_row;
		gather_patch(b, pixel, b->x + i * b->size);
	}
	for (int64_t j = 0; j < b->size; j++)
		for (int64_t i = first; i < first + count; i++)
			b->across[j * b->patches + i] = b->x[i * b->size + j];
	for (int64_t j = 0; j < b->w.group_rows; j++)
		for (int64_t k = 0; k < count; k++)
			b->across[(b->size + j) * b->patches + first + k] = shortfalls[k][j];
}

/* Taking the means off one factor of a product takes them off both. */
static void centre(const struct block *b, int64_t row)
{
	float *values = b->across + row * b->patches;
	double sum = 0;

	if (!b->data->centred)
		return;
	for (int64_t i = 0; i < b->patches; i++)
		sum += values[i];
	for (int64_t i = 0; i < b->patches; i++)
		values[i] -= (float)(sum / (double)b->patches);
}

static void make_control(const struct block *b, int64_t row)
{
	int64_t runs = zdpu_max((int64_t)b->data->samples, LEAST_RUNS);
	const float *shortfall = b->across + row * b->patches;
	float *control = b->across + (row + b->w.group_rows) * b->patches;

	for (int64_t run = 0, i = 0; run < runs; run++)
		for (; i * runs < (run + 1) * b->patches; i++)
			control[i] = run % 2 ? -shortfall[i] : shortfall[i];
	centre(b, row + b->w.group_rows);
}

static void gather(const struct block *b)
{
	for (int64_t first = 0; first < b->patches; first += TILE)
		gather_tile(b, first, zdpu_min(b->patches - first, TILE));
	for (int64_t j = 0; j < b->size + b->w.group_rows; j++)
		centre(b, j);
	for (int64_t j = 0; j < b->w.group_rows; j++)
		make_control(b, b->size + j);
}

/* As a graph of one node, to have the tuned kernel and its threads. */
static int find_moments(const struct block *b)
{
	const struct zdpu_interpreter_options options = { .pool = b->q->options->pool };
	struct zdpu_error *err = b->q->err;
	struct zdpu_graph *graph = zdpu_graph_new(err);
	struct zdpu_builder builder = zdpu_builder_append(graph, err);
	struct zdpu_tensor *left, *right;
	int ret;

	if (!graph)
		return err->code;
	left = zdpu_graph_add_input(graph, "", ZDPU_FLOAT32,
				    &ZDPU_SHAPE(b->size + 2 * b->w.group_rows, b->patches), err);
	right = zdpu_graph_add_input(graph, "", ZDPU_FLOAT32, &ZDPU_SHAPE(b->patches, b->size),
				     err);
	ret = zdpu_graph_add_output(graph, "",
				    ZDPU_EMIT(&builder, ZDPU_OP_MATMUL, NULL, left, right), err);
	if (!ret)
		ret = zdpu_interpret(graph, &options, (const void *[]){ b->across, b->x },
				     (void *[]){ b->moments }, err);
	zdpu_graph_del(graph);
	return ret;
}

/* Returns false if the inputs never vary, so that there is nothing to learn from. */
static bool damp(const struct block *b)
{
	double mean = 0,
	       damping = DAMPING + SCARCITY_DAMPING * (double)b->size / (double)b->patches;

	for (int64_t i = 0; i < b->size; i++)
		mean += b->moments[i * b->size + i] / (double)b->size;
	for (int64_t i = 0; i < b->size; i++)
		b->moments[i * b->size + i] += (float)(damping * mean);
	return isnormal((float)mean) && mean > 0;
}

/* Turns the moments of the shortfall into changes of the weights. Returns the share to believe. */
static float regress(const struct block *b)
{
	double fitted = 0, chance = 0;

	for (int64_t row = 0; row < b->w.group_rows; row++) {
		float *change = b->moments + (b->size + row) * b->size;

		fitted += zdpu_whiten(change, b->moments, b->size);
		chance += zdpu_whiten(change + b->w.group_rows * b->size, b->moments, b->size);
		zdpu_solve_whitened(change, b->moments, b->size);
	}
	return fitted > chance ? (float)(1 - chance / fitted) : 0;
}

static void put_row(const struct block *b, float *weights, float scale)
{
	for (int64_t tap = 0, i = 0; tap < b->w.taps; tap++)
		for (int64_t c = 0; c < b->columns; c++, i++)
			weights[tap * b->w.columns + c] = b->steps[i] / scale;
}

static void round_row(const struct block *b, int64_t row, float trust)
{
	const struct zdpu_quant_tensor *state = zdpu_state(b->q, b->layer->inputs[1]);
	int64_t first = (b->first_row + row) * b->w.taps * b->w.columns + b->first_column;
	const float *weights = zdpu_floats(b->layer->inputs[1]) + first;
	const float *change = b->moments + (b->size + row) * b->size;
	float boost = b->data->boosts ? b->data->boosts[b->first_row + row] : 1;
	float scale = ldexpf(1, state->position);

	for (int64_t tap = 0, i = 0; tap < b->w.taps; tap++)
		for (int64_t c = 0; c < b->columns; c++, i++)
			b->steps[i] = (weights[tap * b->w.columns + c] * boost +
				       (trust ? trust * change[i] : 0)) *
				      scale;
	put_row(b, (float *)state->tuned->data + first, scale);
	if (!zdpu_has_second_term(b->q, b->layer, ZDPU_SPEC_TWO_TERM_WEIGHTS))
		zdpu_round_together(b->steps, b->moments, b->size, b->carried);
	put_row(b, (float *)state->rounded->data + first, scale);
}

static int tune_block(struct block *b)
{
	float trust = 0;

	b->size = b->w.taps * b->columns;
	gather(b);
	if (find_moments(b))
		return b->q->err->code;
	if (!damp(b))
		return 0;
	zdpu_factor_covariance(b->moments, b->size);
	if (b->share > 0)
		trust = b->share * regress(b);
	for (int64_t row = 0; row < b->w.group_rows; row++)
		round_row(b, row, trust);
	return 0;
}

static int64_t largest_block(const struct zdpu_quantizer *q)
{
	return q->options->flags & ZDPU_QUANTIZE_FINETUNE ? THOROUGH_BLOCK : QUICK_BLOCK;
}

/* A detector's head would learn to damp what its background lacks, which is the objects. */
static bool regresses(const struct block *b)
{
	return b->data->representative && !zdpu_state(b->q, b->layer->outputs[0])->in_head;
}

static int tune_blocks(struct block *b, struct zdpu_arena *arena)
{
	int64_t blocks = zdpu_ceil_div(b->w.columns, largest_block(b->q) / b->w.taps);
	int64_t columns = zdpu_ceil_div(b->w.columns, blocks), size = columns * b->w.taps;
	struct zdpu_error *err = b->q->err;

	b->patches = zdpu_min(USUAL_PATCHES, USUAL_FLOATS / (size + 2 * b->w.group_rows));
	b->patches = zdpu_clamp(b->patches, LEAST_PER_WEIGHT * size, MOST_PER_WEIGHT * size);
	b->patches = zdpu_min(b->patches, pixel_count(b));
	b->share = regresses(b) ? 1 / (float)blocks : 0;
	b->x = zdpu_arena_alloc(arena, b->patches * size, sizeof(float), err);
	b->across = zdpu_arena_alloc(arena, (size + 2 * b->w.group_rows) * b->patches,
				     sizeof(float), err);
	b->moments =
		zdpu_arena_alloc(arena, (size + 2 * b->w.group_rows) * size, sizeof(float), err);
	b->steps = zdpu_arena_alloc(arena, size, sizeof(float), err);
	b->carried = zdpu_arena_alloc(arena, size, sizeof(float), err);
	if (!b->x || !b->across || !b->moments || !b->steps || !b->carried)
		return err->code;
	for (b->first_row = 0; b->first_row < b->w.rows; b->first_row += b->w.group_rows) {
		for (b->first_column = 0; b->first_column < b->w.columns;
		     b->first_column += columns) {
			b->columns = zdpu_min(columns, b->w.columns - b->first_column);
			if (tune_block(b))
				return err->code;
		}
	}
	return 0;
}

int zdpu_finetune(struct zdpu_quantizer *q, const struct zdpu_node *layer,
		  const struct zdpu_layer_data *data)
{
	struct block b = { .q = q, .layer = layer, .data = data, .w = zdpu_weight_layout(layer) };
	struct zdpu_blob **tuned = &zdpu_state(q, layer->inputs[1])->tuned;
	const struct zdpu_blob *weights = layer->inputs[1]->data;
	struct zdpu_arena arena = { 0 };
	int ret;

	if (b.w.taps > largest_block(q) ||
	    pixel_count(&b) < PIXELS_PER_WEIGHT * b.w.taps * b.w.columns)
		return 0;
	*tuned = zdpu_blob_copy(weights->data, weights->size, q->err);
	ret = *tuned ? tune_blocks(&b, &arena) : q->err->code;
	zdpu_arena_fini(&arena);
	return ret;
}
