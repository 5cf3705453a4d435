// SPDX-License-Identifier: MIT
/*
 * The "dead leaves" model: opaque shapes with sizes from a power law, which have the edges and the
 * spectrum of photographs.
 */
#include "quant/synthetic.h"

#include <math.h>

#include "cpu/element.h"
#include "ir/infer.h"

#define PICTURES 16
#define LEAVES 600
/* Leaf n has a radius of LARGEST * n^-SHRINKING of the side, down to about LEAST_RADIUS pixels. */
#define LARGEST 0.6
#define SHRINKING 0.65
#define LEAST_RADIUS 3
#define COLOURS 3
#define LEAST_SIDE 16

static double uniform(uint64_t *state)
{
	*state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
	return ldexp((double)(*state >> 11), -53);
}

static double centred(uint64_t *state)
{
	return 2 * uniform(state) - 1;
}

/* An ellipse of one colour, with shading and grain. The first one covers everything. */
static void draw_leaf(const struct zdpu_synthetic *s, void *data, int64_t image, int leaf,
		      const double *mood, uint64_t *state)
{
	const int64_t *dim = s->input->shape.dim;
	int64_t height = dim[1 + s->planar], width = dim[2 + s->planar];
	double radius =
		(double)zdpu_max(height, width) * (leaf ? LARGEST * pow(leaf, -SHRINKING) : 4);
	double row = uniform(state) * (double)height, column = uniform(state) * (double)width;
	double shear = centred(state), grey = 0.35 * centred(state), shade = 0.15 * centred(state);
	double colour[COLOURS];

	for (int c = 0; c < COLOURS; c++)
		colour[c] = mood[c] + mood[COLOURS] * (grey + 0.12 * centred(state));
	for (int64_t y = (int64_t)fmax(row - radius, 0); y < height && (double)y < row + radius;
	     y++) {
		double v = ((double)y - row) / radius, half = radius * sqrt(fmax(1 - v * v, 0));
		double middle = column + shear * v * radius;

		for (int64_t x = (int64_t)fmax(middle - half, 0);
		     x < width && (double)x < middle + half; x++) {
			double light = shade * v + 0.02 * centred(state);

			for (int c = 0; c < COLOURS; c++) {
				int64_t at =
					s->planar ?
						((image * COLOURS + c) * height + y) * width + x :
						((image * height + y) * width + x) * COLOURS + c;
				double level = fmin(fmax(colour[c] + light, 0), 1);

				zdpu_store_real(s->input, data, at,
						s->range.low +
							level * (s->range.high - s->range.low));
			}
		}
	}
}

static int read_picture(void *context, size_t sample, void *const *data, struct zdpu_error *err)
{
	const struct zdpu_synthetic *s = context;
	double side = (double)s->input->shape.dim[2];
	double most_leaves = fmin(pow(LARGEST * side / LEAST_RADIUS, 1 / SHRINKING), LEAVES);
	uint64_t state = (sample + 1) * UINT64_C(0x9e3779b97f4a7c15);

	for (int64_t image = 0; image < s->input->shape.dim[0]; image++) {
		double brightness = 0.47 + 0.15 * centred(&state);
		double mood[COLOURS + 1]; /* the mean colour, and the contrast */
		int leaves = 2 + (int)(most_leaves * (0.1 + uniform(&state)));

		for (int c = 0; c < COLOURS; c++)
			mood[c] = brightness + 0.08 * centred(&state);
		mood[COLOURS] = 0.5 + 0.7 * uniform(&state);
		for (int leaf = 0; leaf < leaves; leaf++)
			draw_leaf(s, data[0], image, leaf, mood, &state);
	}
	return 0;
}

static int open_pictures(void *context, const struct zdpu_calibration_input *inputs,
			 size_t input_count, size_t *samples, struct zdpu_error *err)
{
	*samples = PICTURES;
	return 0;
}

/* The range that the model's quantization gives to @x, where it is first seen. */
static bool find_range(const struct zdpu_tensor *x, struct zdpu_interval *range)
{
	struct zdpu_affine_range steps;

	if (x->dtype == ZDPU_INT8 || x->dtype == ZDPU_UINT8) {
		*range = (struct zdpu_interval){ (float)zdpu_dtype_min(x->dtype),
						 (float)zdpu_dtype_max(x->dtype) };
		return true;
	}
	while (x->uses && x->uses->node->op == ZDPU_OP_TRANSPOSE)
		x = x->uses->node->outputs[0];
	if (!x->uses || x->uses->node->op != ZDPU_OP_FAKE_QUANT ||
	    !zdpu_affine_range(x->uses->node, &steps))
		return false;
	range->low = (float)(-steps.scale * (double)steps.below);
	range->high = (float)(steps.scale * (double)steps.above);
	return true;
}

bool zdpu_synthetic_init(struct zdpu_synthetic *s, const struct zdpu_graph *graph)
{
	const int64_t *dim;

	if (graph->inputs.count != 1)
		return false;
	s->source = (struct zdpu_calibration){ sizeof(s->source), s, open_pictures, read_picture };
	s->input = graph->inputs.items[0].tensor;
	dim = s->input->shape.dim;
	s->planar = dim[1] == COLOURS;
	return s->input->shape.rank == 4 && (s->planar || dim[3] == COLOURS) &&
	       zdpu_min(dim[1 + s->planar], dim[2 + s->planar]) >= LEAST_SIDE &&
	       find_range(s->input, &s->range);
}
