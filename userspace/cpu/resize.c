// SPDX-License-Identifier: MIT
#include "cpu/resize.h"

#include "cpu/rounding.h"

/* A given scale divides in single precision, where 3 / 0.6 is 5, as other runtimes have it. */
static double exact_source(const struct zdpu_node *node, int side, int64_t i)
{
	double in = node->inputs[0]->shape.dim[ZDPU_AXIS_H + side];
	double out = node->outputs[0]->shape.dim[ZDPU_AXIS_H + side];
	enum zdpu_coordinates mode = node->attrs.coordinates;
	double centre = mode == ZDPU_COORD_ASYMMETRIC ? i : i + 0.5;
	float scale = node->attrs.scale[side];

	/* Weights that sum to 1 only nearly could move the one pixel across a tie. */
	if (in == 1)
		return 0;
	if (out == 1 && (mode == ZDPU_COORD_ALIGN_CORNERS || mode == ZDPU_COORD_PYTORCH_HALF_PIXEL))
		return 0;
	if (mode == ZDPU_COORD_ALIGN_CORNERS)
		return i * (in - 1) / (out - 1);
	centre = scale ? (float)centre / scale : centre * in / out;
	if (mode == ZDPU_COORD_HALF_PIXEL || mode == ZDPU_COORD_PYTORCH_HALF_PIXEL)
		centre -= 0.5;
	return fmin(centre, in + 1);
}

double zdpu_resize_source(const struct zdpu_node *node, int side, int64_t i)
{
	double places = (double)node->attrs.count, source = exact_source(node, side, i);

	return places ? floor(source * places + 0.5) / places : source;
}

/* Keys' kernel, for a distance of up to 2. */
static double cubic_weight(double a, double distance)
{
	if (distance <= 1)
		return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
	return a * (((distance - 5) * distance + 8) * distance - 4);
}

struct zdpu_resize_taps zdpu_resize_taps(const struct zdpu_node *node, int side, int64_t i)
{
	static const int counts[] = {
		[ZDPU_FILTER_NEAREST] = 1, [ZDPU_FILTER_LINEAR] = 2, [ZDPU_FILTER_CUBIC] = 4
	};
	const struct zdpu_attrs *a = &node->attrs;
	int64_t last = node->inputs[0]->shape.dim[ZDPU_AXIS_H + side] - 1;
	struct zdpu_resize_taps taps = { .count = counts[a->filter] };
	double centre = zdpu_resize_source(node, side, i);
	int64_t first;

	if (a->filter == ZDPU_FILTER_NEAREST)
		centre = zdpu_round(centre, a->rounding);
	first = (int64_t)floor(centre) - (a->filter == ZDPU_FILTER_CUBIC);
	for (int tap = 0; tap < taps.count; tap++) {
		double distance = fabs(centre - (double)(first + tap));

		taps.at[tap] = zdpu_clamp(first + tap, 0, last);
		taps.weight[tap] = a->filter == ZDPU_FILTER_CUBIC ?
					   cubic_weight(a->alpha, distance) :
					   1 - distance;
	}
	return taps;
}

int64_t zdpu_resize_nearest(const struct zdpu_node *node, int side, int64_t i)
{
	return zdpu_resize_taps(node, side, i).at[0];
}
