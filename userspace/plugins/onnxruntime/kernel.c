// SPDX-License-Identifier: MIT
#include "kernel.h"

#include <pthread.h>
#include <stdio.h>

/* Models for this many sets of input shapes are kept, and this many idle requests for each. */
#define MAX_VARIANTS 8
#define MAX_IDLE 8

/* The stretch compiled for one batch size. */
struct variant {
	struct zdpu_model *model; /* NULL in a free place */
	unsigned int running, idle_count;
	struct zdpu_request *idle[MAX_IDLE];
	uint64_t last_use;
};

struct kernel {
	OrtNodeComputeInfo info; /* first, so that ONNX Runtime's pointer is ours */
	const OrtApi *api;
	struct zdpu_device *device;
	struct file source; /* kept where the batch is open */
	struct zdpu_build *build;

	/* For each port of the model, its place among those of the fused node, or -1. */
	unsigned int input_count, output_count;
	int *inputs, *outputs;

	/* A session may be run by several threads. The lock protects what follows. */
	pthread_mutex_t lock;
	uint64_t uses;
	struct variant variants[MAX_VARIANTS];
};

static void *fail(struct zdpu_error *err, int code, const char *message)
{
	err->code = code;
	snprintf(err->message, sizeof(err->message), "%s", message);
	return NULL;
}

/* A .zdpu keeps its code, unless the device needs other code. */
static struct zdpu_build *compile(const struct kernel *kernel,
				  const struct zdpu_named_shape *shapes, struct zdpu_error *err)
{
	const struct zdpu_device_info *device = zdpu_device_info(kernel->device);
	const struct zdpu_network_options reading = {
		.size = sizeof(reading),
		.shapes = shapes,
		.shape_count = shapes ? kernel->input_count : 0,
	};
	const struct zdpu_compile_options options = {
		.size = sizeof(options),
		.fingerprint = device->fingerprint,
		.threads = device->threads,
	};
	struct zdpu_network *network =
		zdpu_network_open_memory(kernel->source.data, kernel->source.size, &reading, err);
	struct zdpu_build *build = network ? zdpu_compile(network, &options, err) : NULL;

	zdpu_network_del(network);
	return build;
}

static struct zdpu_model *load(const struct kernel *kernel, struct zdpu_build *build,
			       struct zdpu_error *err)
{
	size_t size = 0;
	const void *bytes = build ? zdpu_build_bytes(build, &size, err) : NULL;

	return bytes ? zdpu_model_load_memory(kernel->device, bytes, size, NULL, err) : NULL;
}

static bool uses_dpu(const struct zdpu_build *build)
{
	size_t size;

	for (unsigned int part = 0; part < zdpu_build_part_count(build); part++)
		if (zdpu_build_code(build, part, &size))
			return true;
	return false;
}

bool kernel_set_source(struct kernel *kernel, struct file file)
{
	void *copy = malloc(file.size + 1);

	if (!copy)
		return false;
	free(kernel->source.data);
	kernel->source = (struct file){ memcpy(copy, file.data, file.size), file.size };
	return true;
}

static struct zdpu_model *first_model(struct kernel *kernel, struct file file,
				      struct zdpu_error *err)
{
	if (!kernel_set_source(kernel, file))
		return fail(err, -ENOMEM, "out of memory");
	kernel->build = compile(kernel, NULL, err);
	if (kernel->build && !uses_dpu(kernel->build))
		return fail(err, ZDPU_ERROR_NOT_ON_DPU, "none of it would run on the DPU");
	return load(kernel, kernel->build, err);
}

struct kernel *kernel_new(const OrtApi *api, struct zdpu_device *device, struct file file,
			  struct zdpu_error *err)
{
	struct kernel *kernel = malloc(sizeof(*kernel));

	if (!kernel)
		return fail(err, -ENOMEM, "out of memory");
	*kernel =
		(struct kernel){ .api = api, .device = device, .lock = PTHREAD_MUTEX_INITIALIZER };
	kernel->variants[0].model = first_model(kernel, file, err);
	if (kernel->variants[0].model)
		return kernel;
	kernel_del(kernel);
	return NULL;
}

static void clear_variant(struct variant *variant)
{
	while (variant->idle_count)
		zdpu_request_del(variant->idle[--variant->idle_count]);
	zdpu_model_del(variant->model);
	variant->model = NULL;
}

void kernel_del(struct kernel *kernel)
{
	if (!kernel)
		return;
	for (size_t i = 0; i < MAX_VARIANTS; i++)
		clear_variant(&kernel->variants[i]);
	zdpu_build_del(kernel->build);
	pthread_mutex_destroy(&kernel->lock);
	free(kernel->source.data);
	free(kernel->inputs);
	free(kernel);
}

const void *kernel_bytes(struct kernel *kernel, size_t *size, struct zdpu_error *err)
{
	return zdpu_build_bytes(kernel->build, size, err);
}

const char *kernel_note(const struct kernel *kernel, unsigned int index)
{
	return zdpu_build_note(kernel->build, index);
}

bool kernel_has_output(const struct kernel *kernel, const char *name)
{
	struct zdpu_error err;

	return zdpu_model_find_output(kernel->variants[0].model, name, &err) >= 0;
}

static bool takes(const struct kernel *kernel, const struct zdpu_model *model,
		  const struct zdpu_named_shape *shapes)
{
	for (unsigned int i = 0; model && i < kernel->input_count; i++) {
		const struct zdpu_array *type = &zdpu_model_input(model, i)->type;

		if (type->rank != shapes[i].rank ||
		    memcmp(type->shape, shapes[i].shape, type->rank * sizeof(*type->shape)) != 0)
			return false;
	}
	return model;
}

/* The first variant stays, and names the ports. Of the others, the one unused for longest goes. */
static struct variant *find_variant(struct kernel *kernel, const struct zdpu_named_shape *shapes,
				    struct zdpu_error *err)
{
	struct variant *spare = NULL;
	struct zdpu_build *build;

	for (size_t i = 0; i < MAX_VARIANTS; i++) {
		struct variant *variant = &kernel->variants[i];

		if (takes(kernel, variant->model, shapes))
			return variant;
		if (i && !variant->running && (!spare || variant->last_use < spare->last_use))
			spare = variant;
	}
	if (!kernel->source.data)
		return fail(err, -EINVAL,
			    "an input does not have the shape that the model declares");
	if (!spare)
		return fail(err, -EBUSY, "too many batch sizes are being run at once");
	clear_variant(spare);
	build = compile(kernel, shapes, err);
	spare->model = load(kernel, build, err);
	zdpu_build_del(build);
	return spare->model ? spare : NULL;
}

static struct zdpu_request *take_request(struct kernel *kernel,
					 const struct zdpu_named_shape *shapes,
					 struct variant **taken, struct zdpu_error *err)
{
	struct zdpu_request *request = NULL;
	struct variant *variant;

	pthread_mutex_lock(&kernel->lock);
	*taken = variant = find_variant(kernel, shapes, err);
	if (variant) {
		request = variant->idle_count ? variant->idle[--variant->idle_count] :
						zdpu_request_new(variant->model, err);
		variant->running += !!request;
		variant->last_use = ++kernel->uses;
	}
	pthread_mutex_unlock(&kernel->lock);
	return request;
}

static void return_request(struct kernel *kernel, struct variant *variant,
			   struct zdpu_request *request)
{
	pthread_mutex_lock(&kernel->lock);
	variant->running--;
	if (variant->idle_count < MAX_IDLE)
		variant->idle[variant->idle_count++] = request;
	else
		zdpu_request_del(request);
	pthread_mutex_unlock(&kernel->lock);
}

static bool read_shapes(struct task *task, const struct kernel *kernel,
			const OrtKernelContext *context, struct zdpu_named_shape *shapes)
{
	for (unsigned int i = 0; i < kernel->input_count; i++) {
		const OrtValue *value = NULL;
		struct tensor_type type;

		shapes[i].name = zdpu_model_input(kernel->variants[0].model, i)->name;
		if (!ORT(task, KernelContext_GetInput, context, kernel->inputs[i], &value) ||
		    !value || !task_tensor_type(task, value, &type))
			return task_fail(task, "input '%s' is not a tensor", shapes[i].name);
		shapes[i].rank = (int)type.rank;
		memcpy(shapes[i].shape, type.shape, sizeof(type.shape));
	}
	return true;
}

static bool bind_and_run(struct task *task, const struct kernel *kernel, OrtKernelContext *context,
			 const struct zdpu_model *model, struct zdpu_request *request)
{
	struct zdpu_error err;
	size_t size = 0;

	for (unsigned int i = 0; i < kernel->input_count; i++) {
		const OrtValue *value = NULL;
		const void *data = NULL;

		if (ORT(task, KernelContext_GetInput, context, kernel->inputs[i], &value) &&
		    ORT(task, GetTensorSizeInBytes, value, &size) &&
		    ORT(task, GetTensorData, value, &data) &&
		    zdpu_request_bind_input(request, i, data, size, &err))
			return task_fail(task, "%s", err.message);
	}
	for (unsigned int i = 0; i < kernel->output_count; i++) {
		const struct zdpu_array *type = &zdpu_model_output(model, i)->type;
		OrtValue *value = NULL;
		void *data = NULL;

		if (kernel->outputs[i] >= 0 &&
		    ORT(task, KernelContext_GetOutput, context, kernel->outputs[i], type->shape,
			type->rank, &value) &&
		    ORT(task, GetTensorSizeInBytes, value, &size) &&
		    ORT(task, GetTensorMutableData, value, &data) &&
		    zdpu_request_bind_output(request, i, data, size, &err))
			return task_fail(task, "%s", err.message);
	}
	return !task->status &&
	       (!zdpu_request_run(request, &err) || task_fail(task, "%s", err.message));
}

static OrtStatus *compute(OrtNodeComputeInfo *info, void *state, OrtKernelContext *context)
{
	struct kernel *kernel = state;
	struct task task = { kernel->api };
	struct zdpu_named_shape *shapes = task_alloc(&task, kernel->input_count, sizeof(*shapes));
	struct zdpu_request *request;
	struct variant *variant;
	struct zdpu_error err;

	if (!shapes || !read_shapes(&task, kernel, context, shapes))
		return task_end(&task);
	request = take_request(kernel, shapes, &variant, &err);
	if (request) {
		bind_and_run(&task, kernel, context, variant->model, request);
		return_request(kernel, variant, request);
	} else {
		task_fail(&task, "%s", err.message);
	}
	return task_end(&task);
}

static OrtStatus *create_state(OrtNodeComputeInfo *info, OrtNodeComputeContext *context,
			       void **state)
{
	*state = info;
	return NULL;
}

static void release_state(OrtNodeComputeInfo *info, void *state)
{
}

static int place_of(struct task *task, struct values values, const char *name)
{
	for (size_t i = 0; i < values.count; i++)
		if (!strcmp(task_value_name(task, values.items[i]), name))
			return (int)i;
	return -1;
}

struct file kernel_source(struct task *task, const struct kernel *kernel, const OrtNode *fused)
{
	struct values inputs = task_values(task, fused, INPUTS);
	struct tensor_type type;

	for (size_t i = 0; i < inputs.count; i++)
		if (task_declared_type(task, inputs.items[i], &type) &&
		    (!type.rank || type.shape[0] < 0))
			return kernel->source;
	return (struct file){ 0 };
}

OrtNodeComputeInfo *kernel_attach(struct task *task, struct kernel *kernel, const OrtNode *fused)
{
	const struct zdpu_model *model = kernel->variants[0].model;
	struct values inputs = task_values(task, fused, INPUTS);
	struct values outputs = task_values(task, fused, OUTPUTS);

	kernel->input_count = zdpu_model_info(model)->input_count;
	kernel->output_count = zdpu_model_info(model)->output_count;
	kernel->inputs = calloc((size_t)kernel->input_count + kernel->output_count, sizeof(int));
	if (!kernel->inputs) {
		task_fail(task, "out of memory");
		return NULL;
	}
	kernel->outputs = kernel->inputs + kernel->input_count;
	for (unsigned int i = 0; i < kernel->input_count; i++) {
		const char *name = zdpu_model_input(model, i)->name;

		kernel->inputs[i] = place_of(task, inputs, name);
		if (kernel->inputs[i] < 0)
			task_fail(task, "the compiled code reads '%s', and its node does not",
				  name);
	}
	for (unsigned int i = 0; i < kernel->output_count; i++)
		kernel->outputs[i] = place_of(task, outputs, zdpu_model_output(model, i)->name);
	for (size_t i = 0; i < outputs.count; i++)
		if (!kernel_has_output(kernel, task_value_name(task, outputs.items[i])))
			task_fail(task, "the compiled code does not give '%s'",
				  task_value_name(task, outputs.items[i]));

	zdpu_build_del(kernel->build);
	kernel->build = NULL;
	if (!kernel_source(task, kernel, fused).data) {
		free(kernel->source.data);
		kernel->source.data = NULL;
	}
	kernel->info = (OrtNodeComputeInfo){ API_VERSION, create_state, compute, release_state };
	return task->status ? NULL : &kernel->info;
}
