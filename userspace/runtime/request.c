// SPDX-License-Identifier: MIT
/* Making requests and running them. */
#include "runtime/request.h"

#include <time.h>

static uint64_t now_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

static void show_outputs(struct zdpu_request *request, int part)
{
	const struct zdpu_port_list *outputs = &request->model->parts[part].outputs;

	pthread_mutex_lock(&request->observer_lock);
	for (size_t i = 0; i < outputs->count; i++) {
		struct zdpu_array array = outputs->infos[i].type;

		array.data = request->values[outputs->tensors[i]->id].data;
		request->observer(request->observer_context, part, outputs->infos[i].name, &array);
	}
	pthread_mutex_unlock(&request->observer_lock);
}

static int run_step(void *context, size_t index, struct zdpu_error *err)
{
	struct zdpu_request *request = context;
	const struct zdpu_run_step *step = &request->model->steps[index];
	struct zdpu_request_step *state = &request->steps[index];
	int ret;

	if (state->skipped)
		return 0;
	state->stats = (struct zdpu_part_stats){ .start_ns = now_ns() };
	ret = step->ops->run(step, state->instance, request->values, &state->stats, err);
	state->stats.end_ns = now_ns();
	if (!ret && request->observer && step->part != ZDPU_NO_PART)
		show_outputs(request, step->part);
	return ret;
}

/* Gives ordinary memory to those of @tensors that no program has a place for. */
static int house(struct zdpu_request *request, struct zdpu_tensor *const *tensors, size_t count,
		 struct zdpu_error *err)
{
	for (size_t i = 0; i < count; i++) {
		struct zdpu_value *value = &request->values[tensors[i]->id];

		if (tensors[i]->data)
			value->home = tensors[i]->data->data;
		else if (!value->home)
			value->home = zdpu_arena_alloc(&request->arena,
						       zdpu_tensor_bytes(tensors[i]), 1, err);
		if (!value->home)
			return -ENOMEM;
		value->data = value->home;
	}
	return 0;
}

static int make_instances(struct zdpu_request *request, struct zdpu_error *err)
{
	const struct zdpu_model *model = request->model;

	for (size_t i = 0; i < model->step_count; i++) {
		const struct zdpu_run_step *step = &model->steps[i];

		request->steps[i].instance = step->ops->instance_new(step, request->values, err);
		if (!request->steps[i].instance)
			return err->code;
	}
	for (size_t i = 0; i < model->step_count; i++) {
		const struct zdpu_run_step *step = &model->steps[i];

		if (house(request, step->inputs, step->input_count, err) ||
		    house(request, step->outputs, step->output_count, err))
			return -ENOMEM;
	}
	return house(request, model->inputs.tensors, model->inputs.count, err) ?:
		       house(request, model->outputs.tensors, model->outputs.count, err);
}

static int init_request(struct zdpu_request *request, struct zdpu_error *err)
{
	const struct zdpu_model *model = request->model;
	struct zdpu_arena *arena = &request->arena;
	size_t ports = 0;

	for (size_t i = 0; i < model->info.part_count; i++)
		ports = zdpu_max(ports,
				 model->parts[i].inputs.count + model->parts[i].outputs.count);
	request->values = zdpu_arena_alloc(arena, model->exe->graph->tensor_ids,
					   sizeof(*request->values), err);
	request->saved = zdpu_arena_alloc(arena, ports, sizeof(*request->saved), err);
	request->steps = zdpu_arena_alloc(arena, model->step_count, sizeof(*request->steps), err);
	request->output_data = zdpu_arena_alloc(arena, model->outputs.count, sizeof(void *), err);
	request->candidates = zdpu_arena_alloc(arena, zdpu_head_boxes(&model->head),
					       sizeof(*request->candidates), err);
	if (!request->values || !request->saved || !request->steps || !request->output_data ||
	    !request->candidates || make_instances(request, err) ||
	    zdpu_request_ports_init(request, err))
		return err->code;
	request->run = zdpu_run_new(model->device->scheduler, model->tasks, model->step_count,
				    run_step, request, err);
	return request->run ? 0 : err->code;
}

struct zdpu_request *zdpu_request_new(struct zdpu_model *model, struct zdpu_error *err)
{
	struct zdpu_request *request;

	err = zdpu_error_or_local(err);
	if (zdpu_device_expect_own(model->device, err))
		return NULL;
	request = zdpu_calloc(1, sizeof(*request), err);
	if (!request)
		return NULL;
	request->model = zdpu_model_get(model);
	pthread_mutex_init(&request->observer_lock, NULL);
	if (init_request(request, err)) {
		zdpu_request_del(request);
		return NULL;
	}
	return request;
}

void zdpu_request_del(struct zdpu_request *request)
{
	if (!request || zdpu_device_is_inherited(request->model->device))
		return;
	if (request->submitted)
		zdpu_request_wait(request, -1, NULL);
	zdpu_run_del(request->run);
	for (size_t i = 0; request->steps && i < request->model->step_count; i++) {
		const struct zdpu_run_step *step = &request->model->steps[i];

		if (request->steps[i].instance)
			step->ops->instance_del(step, request->steps[i].instance);
	}
	zdpu_request_ports_fini(request);
	zdpu_arena_fini(&request->arena);
	pthread_mutex_destroy(&request->observer_lock);
	zdpu_model_del(request->model);
	free(request);
}

int zdpu_request_expect_idle(const struct zdpu_request *request, struct zdpu_error *err)
{
	if (zdpu_device_expect_own(request->model->device, err))
		return err->code;
	if (request->submitted)
		return zdpu_fail(err, -EBUSY, "the request has been submitted; wait for it first");
	return 0;
}

int zdpu_request_run(struct zdpu_request *request, struct zdpu_error *err)
{
	int ret;

	err = zdpu_error_or_local(err);
	if (zdpu_request_expect_idle(request, err) || zdpu_request_ports_begin(request, err))
		return err->code;
	ret = zdpu_run_execute(request->run, err);
	zdpu_request_ports_end(request);
	return ret;
}

int zdpu_request_submit(struct zdpu_request *request, struct zdpu_error *err)
{
	int ret;

	err = zdpu_error_or_local(err);
	if (zdpu_request_expect_idle(request, err) || zdpu_request_ports_begin(request, err))
		return err->code;
	ret = zdpu_run_submit(request->run, err);
	if (ret)
		zdpu_request_ports_end(request);
	request->submitted = !ret;
	return ret;
}

int zdpu_request_wait(struct zdpu_request *request, int timeout_ms, struct zdpu_error *err)
{
	err = zdpu_error_or_local(err);
	if (zdpu_device_expect_own(request->model->device, err))
		return err->code;
	if (!request->submitted)
		return zdpu_fail(err, -EINVAL, "the request has not been submitted");
	if (!zdpu_run_wait(request->run, timeout_ms))
		return zdpu_fail(err, -EAGAIN, "the request is still running");
	request->submitted = false;
	zdpu_request_ports_end(request);
	return zdpu_run_result(request->run, err);
}

int zdpu_request_fd(struct zdpu_request *request, struct zdpu_error *err)
{
	err = zdpu_error_or_local(err);
	return zdpu_device_expect_own(request->model->device, err) ?:
								     zdpu_run_fd(request->run, err);
}

static struct zdpu_value *port_value(struct zdpu_request *request,
				     const struct zdpu_model_part *part, size_t port)
{
	size_t inputs = part->inputs.count;
	const struct zdpu_tensor *tensor =
		port < inputs ? part->inputs.tensors[port] : part->outputs.tensors[port - inputs];

	return &request->values[tensor->id];
}

int zdpu_request_run_part(struct zdpu_request *request, unsigned int index,
			  const void *const *inputs, void *const *outputs, struct zdpu_error *err)
{
	const struct zdpu_model_part *part;
	size_t input_count, count;
	int ret;

	err = zdpu_error_or_local(err);
	if (zdpu_request_expect_idle(request, err))
		return err->code;
	if (index >= request->model->info.part_count)
		return zdpu_fail(err, -EINVAL, "there is no part %u: the model has %u", index,
				 request->model->info.part_count);
	part = &request->model->parts[index];
	input_count = part->inputs.count;
	count = input_count + part->outputs.count;

	for (size_t i = 0; i < count; i++) {
		struct zdpu_value *value = port_value(request, part, i);

		request->saved[i] = *value;
		value->data = i < input_count ? (void *)inputs[i] : outputs[i - input_count];
		value->caller_location.memory = NULL;
	}
	ret = run_step(request, part->step, err);
	while (count--)
		*port_value(request, part, count) = request->saved[count];
	return ret;
}

const struct zdpu_part_stats *zdpu_request_part_stats(const struct zdpu_request *request,
						      unsigned int part)
{
	if (part >= request->model->info.part_count)
		return NULL;
	return &request->steps[request->model->parts[part].step].stats;
}

void zdpu_request_observe(struct zdpu_request *request, zdpu_part_observer_fn *observer,
			  void *context)
{
	request->observer = observer;
	request->observer_context = context;
}
