// SPDX-License-Identifier: MIT
/* A set of samples as calibration data. This needs only the public calls of both libraries. */
#include <zdpu/compiler.h>
#include <zdpu/samples.h>

#include "base/memory.h"
#include "base/sized.h"

struct zdpu_samples *zdpu_samples_for_network(const struct zdpu_network *network,
					      const struct zdpu_samples_options *given,
					      struct zdpu_error *err)
{
	unsigned int count = zdpu_network_info(network)->input_count;
	const struct zdpu_port_info **inputs;
	struct zdpu_samples_options options;
	struct zdpu_samples *samples;

	err = zdpu_error_or_local(err);
	if (zdpu_sized_copy(&options, sizeof(options), given, "zdpu_samples_options", err))
		return NULL;
	options.flags |= ZDPU_SAMPLES_KEEP_FRAMES;
	inputs = zdpu_calloc(count, sizeof(const struct zdpu_port_info *), err);
	if (!inputs)
		return NULL;
	for (unsigned int i = 0; i < count; i++)
		inputs[i] = zdpu_network_input(network, i);
	samples = zdpu_samples_new(inputs, count, &options, err);
	free(inputs);
	return samples;
}

static int open_samples(void *samples, const struct zdpu_calibration_input *inputs,
			size_t input_count, size_t *runs, struct zdpu_error *err)
{
	if (zdpu_samples_input(samples, input_count))
		return zdpu_fail(err, -EINVAL, "the samples are for a model with more inputs");
	for (size_t i = 0; i < input_count; i++) {
		const struct zdpu_samples_input *input = zdpu_samples_input(samples, i);

		if (!input || input->port->type.bytes != inputs[i].bytes)
			return zdpu_fail(err, -EINVAL, "the samples do not suit input '%s'",
					 inputs[i].name);
	}
	if (zdpu_samples_finish(samples, err))
		return err->code;
	*runs = zdpu_samples_info(samples)->runs;
	return 0;
}

static int read_samples(void *samples, size_t run, void *const *data, struct zdpu_error *err)
{
	return zdpu_samples_read(samples, run, data, err);
}

static void name_sample(void *samples, size_t run, char *name, size_t size)
{
	zdpu_samples_name(samples, run * zdpu_samples_info(samples)->batch, name, size);
}

void zdpu_calibration_from_samples(struct zdpu_calibration *calibration,
				   struct zdpu_samples *samples)
{
	calibration->context = samples;
	calibration->open = open_samples;
	calibration->read = read_samples;
	calibration->name = name_sample;
}
