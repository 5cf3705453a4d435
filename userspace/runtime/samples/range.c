// SPDX-License-Identifier: MIT
/* Values far outside an input's range, or lost within it, betray the wrong preprocessing. */
#include <math.h>

#include "runtime/samples/set.h"

/* Calibration clips a few values on purpose, and a little: only gross excess counts. */
#define CLIPPING_MARGIN 1.25f
#define HEAVY_CLIPPING 0.05
/* Values that stay within this share of the range have two bits or so left. */
#define FAINT_SIGNAL (1.0f / 32)

#define SPAN "its values span %g to %g, and the model's range is %g to %g\n  "
#define ADVICE "is {preprocess} the one that the model was quantized with?"

#define LANES 4

typedef float floats __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t masks __attribute__((vector_size(LANES * sizeof(int32_t))));

/* The largest magnitude that an input keeps on its way to the DPU, or 0 if that is not known. */
float zdpu_input_limit(const struct zdpu_model *model, const struct zdpu_port_info *input)
{
	const struct zdpu_port_info *port;

	if (input->type.dtype == ZDPU_FIX8)
		return ldexpf(128, -input->type.position);
	for (unsigned int part = 0; zdpu_model_part(model, part); part++) {
		for (unsigned int i = 0; (port = zdpu_model_part_input(model, part, i)); i++) {
			if (port->type.dtype == ZDPU_FIX8 && !strcmp(port->name, input->name))
				return ldexpf(128, -port->type.position);
		}
	}
	return 0;
}

static void watch_one(struct zdpu_range_watch *watch, float value, float threshold)
{
	watch->least = value < watch->least ? value : watch->least;
	watch->most = value > watch->most ? value : watch->most;
	watch->clipped += fabsf(value) > threshold;
	watch->not_finite += !isfinite(value);
}

static floats choose(masks where, floats a, floats b)
{
	return (floats)((where & (masks)a) | (~where & (masks)b));
}

/* Python watches every frame, so this is in vectors. A true comparison gives -1. */
static void watch_vectors(struct zdpu_range_watch *watch, const float *values, size_t vectors,
			  float threshold)
{
	floats least = (floats){ 0 } + watch->least, most = (floats){ 0 } + watch->most, value;
	masks clipped = { 0 }, finite = { 0 };

	for (size_t i = 0; i < vectors; i++) {
		memcpy(&value, values + i * LANES, sizeof(value));
		least = choose(value < least, value, least);
		most = choose(value > most, value, most);
		value = (floats)((masks)value & INT32_MAX);
		clipped -= value > threshold;
		finite -= value < INFINITY;
	}
	for (int lane = 0; lane < LANES; lane++) {
		watch->least = fminf(watch->least, least[lane]);
		watch->most = fmaxf(watch->most, most[lane]);
		watch->clipped += clipped[lane];
		watch->not_finite += vectors - finite[lane];
	}
}

void zdpu_feed_watch(struct zdpu_feed *feed, const float *values, size_t count)
{
	struct zdpu_range_watch *watch = &feed->watch;
	float threshold = watch->limit ? CLIPPING_MARGIN * watch->limit : INFINITY;

	if (!(feed->set->options.flags & ZDPU_SAMPLES_WATCH_RANGES))
		return;
	if (!watch->values) {
		watch->least = INFINITY;
		watch->most = -INFINITY;
	}
	watch_vectors(watch, values, count / LANES, threshold);
	for (size_t i = count - count % LANES; i < count; i++)
		watch_one(watch, values[i], threshold);
	watch->values += count;
}

static int check_range(struct zdpu_feed *feed, struct zdpu_error *err)
{
	const struct zdpu_range_watch *watch = &feed->watch;
	float peak = fmaxf(fabsf(watch->least), fabsf(watch->most));
	double clipped = watch->values ? (double)watch->clipped / (double)watch->values : 0;

	if (watch->not_finite)
		return zdpu_samples_warn(feed->set, err, "not-finite",
					 "input '%s' has %zu value%s of NaN or infinity",
					 feed->port.name, watch->not_finite,
					 zdpu_plural(watch->not_finite));
	if (clipped > HEAVY_CLIPPING)
		return zdpu_samples_warn(feed->set, err, "saturated",
					 "%.0f%% of input '%s' saturates: " SPAN ADVICE,
					 floor(100 * clipped), feed->port.name, watch->least,
					 watch->most, -watch->limit, watch->limit);
	if (watch->least < watch->most && peak < FAINT_SIGNAL * watch->limit)
		return zdpu_samples_warn(feed->set, err, "faint",
					 "input '%s' is nearly lost in rounding: " SPAN ADVICE,
					 feed->port.name, watch->least, watch->most, -watch->limit,
					 watch->limit);
	return 0;
}

int zdpu_samples_check_ranges(struct zdpu_samples *samples, struct zdpu_error *err)
{
	int ret = 0;

	err = zdpu_error_or_local(err);
	for (size_t i = 0; !ret && i < samples->feed_count; i++)
		ret = check_range(&samples->feeds[i], err);
	return ret;
}
