// SPDX-License-Identifier: MIT
#include "runner.h"

#include <unistd.h>

static bool runs_part(const struct runner *runner)
{
	return given(runner->flow.options, OPT(PART));
}

static const struct zdpu_port_info *output_port(const struct runner *runner, unsigned int index)
{
	const struct workflow *flow = &runner->flow;

	return runs_part(runner) ? zdpu_model_part_output(flow->model, flow->options->part, index) :
				   zdpu_model_output(flow->model, index);
}

static int check_part(const struct workflow *flow, struct zdpu_error *err)
{
	const struct zdpu_part_info *part = zdpu_model_part(flow->model, flow->options->part);

	if (part && part->on_dpu)
		return 0;
	return no_such_part(flow->options, zdpu_model_info(flow->model)->part_count, err);
}

static void **buffers_for(const struct zdpu_port_info *const *ports, size_t count)
{
	void **buffers = xcalloc(count + 1, sizeof(*buffers));

	for (size_t i = 0; i < count; i++)
		buffers[i] = xcalloc(ports[i]->type.bytes, 1);
	return buffers;
}

static void free_buffers(void **buffers)
{
	for (size_t i = 0; buffers && buffers[i]; i++)
		free(buffers[i]);
	free(buffers);
}

static struct zdpu_samples *new_samples(struct runner *runner, struct zdpu_error *err)
{
	const struct zdpu_samples_options settings = samples_options(ZDPU_SAMPLES_WATCH_RANGES);
	const struct zdpu_port_info **ports = NULL, *port;
	const struct workflow *flow = &runner->flow;
	struct zdpu_samples *samples;
	size_t count = 0;

	if (!runs_part(runner))
		return zdpu_samples_for_model(flow->model, &settings, err);
	while ((port = zdpu_model_part_input(flow->model, flow->options->part, count)))
		append(ports, count, port);
	runner->part_inputs = buffers_for(ports, count);
	samples = zdpu_samples_new(ports, count, &settings, err);
	free(ports);
	return samples;
}

static int open_inputs(struct runner *runner, struct zdpu_error *err)
{
	const struct zdpu_samples_input *input;

	runner->samples = new_samples(runner, err);
	if (!runner->samples ||
	    samples_fill(runner->samples, runner->flow.options, OPT(INPUT), err))
		return err->code;
	runner->info = zdpu_samples_info(runner->samples);
	for (unsigned int i = 0; (input = zdpu_samples_input(runner->samples, i)); i++) {
		if (runs_part(runner) && input->converted)
			return fail(err, -EINVAL, "%s: with --part, input '%s' takes an int8 array",
				    zdpu_samples_source(runner->samples, i, 0)->path,
				    input->port->name);
	}
	return 0;
}

static void open_outputs(struct runner *runner)
{
	for (unsigned int i = 0; output_port(runner, i); i++)
		append(runner->ports, runner->output_count, output_port(runner, i));
	if (runs_part(runner))
		runner->part_outputs = buffers_for(runner->ports, runner->output_count);
}

/* Calibrating may take minutes, which a mistyped name should not have to wait for. */
static int check_inputs_exist(const struct strings *inputs, struct zdpu_error *err)
{
	for (size_t i = 0; i < inputs->count; i++) {
		if (!strchr(inputs->items[i], '=') && access(inputs->items[i], R_OK))
			return fail_errno(err, inputs->items[i]);
	}
	return 0;
}

int runner_open(struct runner *runner, const struct options *options, struct zdpu_error *err)
{
	*runner = (struct runner){ .flow.options = options };
	if (access(options->model, R_OK))
		return fail_errno(err, options->model);
	if (check_inputs_exist(&options->inputs, err) || workflow_load(&runner->flow, err) ||
	    (runs_part(runner) && check_part(&runner->flow, err)) || open_inputs(runner, err))
		return err->code;
	open_outputs(runner);
	runner->request = zdpu_request_new(runner->flow.model, err);
	return runner->request ? 0 : err->code;
}

int runner_run(struct runner *runner, size_t run, struct zdpu_error *err)
{
	if (runs_part(runner) ? zdpu_samples_read(runner->samples, run, runner->part_inputs, err) :
				zdpu_samples_set_inputs(runner->samples, run, runner->request, err))
		return err->code;
	if (!run)
		workflow_name_device(&runner->flow);
	if (!runs_part(runner))
		return zdpu_request_run(runner->request, err);
	return zdpu_request_run_part(runner->request, runner->flow.options->part,
				     (const void *const *)runner->part_inputs, runner->part_outputs,
				     err);
}

const void *runner_output(const struct runner *runner, size_t output)
{
	return runs_part(runner) ? runner->part_outputs[output] :
				   zdpu_request_output(runner->request, output);
}

int runner_check_ranges(const struct runner *runner, struct zdpu_error *err)
{
	int ret = zdpu_samples_check_ranges(runner->samples, err);

	samples_warn(runner->samples);
	return ret;
}

void runner_fini(struct runner *runner)
{
	zdpu_request_del(runner->request);
	free_buffers(runner->part_inputs);
	free_buffers(runner->part_outputs);
	free(runner->ports);
	zdpu_samples_del(runner->samples);
	workflow_fini(&runner->flow);
}

size_t runner_rows(const struct runner *runner, size_t output)
{
	const struct zdpu_array *type = &runner->ports[output]->type;

	return type->rank && type->shape[0] == runner->info->batch ? runner->info->batch : 1;
}

size_t runner_total_rows(const struct runner *runner, size_t output)
{
	return runner_rows(runner, output) > 1 ? runner->info->count : runner->info->runs;
}

size_t runner_row_size(const struct runner *runner, size_t output)
{
	const struct zdpu_array *type = &runner->ports[output]->type;

	return type->bytes / zdpu_type_size(type->dtype) / runner_rows(runner, output);
}

double runner_value(const struct runner *runner, size_t output, size_t row, size_t index)
{
	struct zdpu_array array = runner->ports[output]->type;

	array.data = (void *)runner_output(runner, output);
	return zdpu_array_value(&array, row * runner_row_size(runner, output) + index);
}

bool runner_gives_scores(const struct runner *runner, size_t output)
{
	const struct zdpu_array *type = &runner->ports[output]->type;
	size_t size = runner_row_size(runner, output);

	if (size < 2 || !(dtype_is_float(type->dtype) || zdpu_type_size(type->dtype) == 1))
		return false;
	for (int axis = 0; axis < type->rank; axis++) {
		if (type->shape[axis] == size)
			return true;
	}
	return false;
}

int runner_class_names(const struct runner *runner, size_t count, struct class_names *classes,
		       struct zdpu_error *err)
{
	const struct zdpu_model_info *info = zdpu_model_info(runner->flow.model);

	return class_names_init(classes, runner->flow.options, count, info->classes,
				info->class_count, err);
}

int runner_class_map(const struct runner *runner, struct zdpu_class_map *map,
		     struct zdpu_error *err)
{
	if (!runner->output_count || runs_part(runner))
		return fail(err, -EINVAL, "a part has no classes");
	return zdpu_class_map_init(map, zdpu_samples_input(runner->samples, 0)->port,
				   runner->ports[0], err);
}
