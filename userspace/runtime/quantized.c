// SPDX-License-Identifier: MIT
#include "runtime/quantized.h"

#include <math.h>

#include "cpu/element.h"

/* Ties go to even, as in QuantizeLinear. */
static int64_t level_of(const struct zdpu_port_info *port, float real)
{
	double level = (double)nearbyintf(real / port->scale) + port->zero_point;

	if (isnan(level))
		return port->zero_point;
	return (int64_t)fmin(fmax(level, (double)zdpu_dtype_min(port->type.dtype)),
			     (double)zdpu_dtype_max(port->type.dtype));
}

void zdpu_port_quantize(const struct zdpu_port_info *port, const float *reals, void *levels,
			size_t count)
{
	const struct zdpu_tensor type = { .dtype = port->type.dtype };

	for (size_t i = 0; i < count; i++)
		zdpu_store_integer(&type, levels, (int64_t)i, level_of(port, reals[i]));
}

static float normalised(const struct zdpu_preprocess *preprocess, int channel, int pixel)
{
	if (!preprocess)
		return (float)pixel;
	return ((float)pixel * (preprocess->scale ?: 1) - preprocess->mean[channel]) /
	       (preprocess->std[channel] ?: 1);
}

/* Whether its real values run from 0 to about 255. */
static bool has_range_of_pixels(const struct zdpu_port_info *port)
{
	double top = (double)(zdpu_dtype_max(port->type.dtype) - port->zero_point) * port->scale;

	return port->zero_point <= zdpu_max(zdpu_dtype_min(port->type.dtype), 0) &&
	       top >= UINT8_MAX / 2.0;
}

/*
 * Pixels that nobody normalised are no real values for a model whose range is, say, -1 to 1. Such
 * a model is made so that its integers are the pixels.
 */
bool zdpu_port_normalises(const struct zdpu_port_info *port,
			  const struct zdpu_preprocess *preprocess)
{
	if (!port->scale)
		return false;
	for (int c = 0; c < ZDPU_MAX_CHANNELS; c++)
		if (normalised(preprocess, c, 0) != 0 || normalised(preprocess, c, 1) != 1)
			return true;
	return has_range_of_pixels(port);
}
