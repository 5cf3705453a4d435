// SPDX-License-Identifier: MIT
/* The ways in which data gets into and out of a request. */
#include <string.h>

#include "base/sized.h"
#include "cpu/routines.h"
#include "runtime/preprocess.h"
#include "runtime/quantized.h"
#include "runtime/request.h"
#include "runtime/shortcut.h"

static struct zdpu_value *input_value(const struct zdpu_request *request, size_t index)
{
	return &request->values[request->model->inputs.tensors[index]->id];
}

static struct zdpu_value *output_value(const struct zdpu_request *request, size_t index)
{
	return &request->values[request->model->outputs.tensors[index]->id];
}

int zdpu_request_ports_init(struct zdpu_request *request, struct zdpu_error *err)
{
	const struct zdpu_model *model = request->model;

	request->inputs =
		zdpu_arena_alloc(&request->arena, model->inputs.count + model->outputs.count,
				 sizeof(*request->inputs), err);
	if (!request->inputs)
		return -ENOMEM;
	request->outputs = request->inputs + model->inputs.count;
	for (size_t step = 0; step < model->step_count; step++) {
		if (!zdpu_has_shortcut(&model->steps[step]))
			continue;
		for (size_t i = 0; i < model->inputs.count; i++)
			if (model->inputs.tensors[i] == model->steps[step].inputs[0])
				request->inputs[i].converter = &request->steps[step];
	}
	return 0;
}

void zdpu_request_ports_fini(struct zdpu_request *request)
{
	for (size_t i = 0; request->inputs && i < request->model->inputs.count; i++) {
		zdpu_dmabuf_close(&request->inputs[i].dmabuf, request->model->device->backend);
		zdpu_fitter_del(request->inputs[i].fitter);
	}
}

static void end_reads(struct zdpu_request *request, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (request->inputs[i].host_reads_dmabuf)
			zdpu_dmabuf_end_read(&request->inputs[i].dmabuf);
}

int zdpu_request_ports_begin(struct zdpu_request *request, struct zdpu_error *err)
{
	for (size_t i = 0; i < request->model->inputs.count; i++) {
		if (request->inputs[i].host_reads_dmabuf &&
		    zdpu_dmabuf_begin_read(&request->inputs[i].dmabuf, err)) {
			end_reads(request, i);
			return err->code;
		}
	}
	return 0;
}

void zdpu_request_ports_end(struct zdpu_request *request)
{
	/* Only an output that is also an input, a constant or another output is not there yet. */
	for (size_t i = 0; i < request->model->outputs.count; i++) {
		const struct zdpu_memory *bound = &request->outputs[i].bound;
		const void *data = output_value(request, i)->data;

		if (bound->data && bound->data != data)
			memmove(bound->data, data, bound->size);
	}
	end_reads(request, request->model->inputs.count);
}

/* NULL, with the error set, if the port does not exist or must be left alone now. */
static const struct zdpu_port_info *find_port(const struct zdpu_request *request,
					      const struct zdpu_port_list *ports,
					      unsigned int index, struct zdpu_error *err)
{
	if (zdpu_request_expect_idle(request, err))
		return NULL;
	if (index >= ports->count) {
		zdpu_error_set(err, -EINVAL, "there is no %s %u: the model has %zu",
			       ports == &request->model->inputs ? "input" : "output", index,
			       ports->count);
		return NULL;
	}
	return &ports->infos[index];
}

static int expect_bytes(const struct zdpu_port_info *info, size_t needed, size_t bytes,
			struct zdpu_error *err)
{
	if (bytes != needed)
		return zdpu_fail(err, -EINVAL, "'%s' needs %zu bytes, but was given %zu",
				 info->name, needed, bytes);
	return 0;
}

static int expect_aligned(const struct zdpu_port_info *info, enum zdpu_dtype dtype,
			  uintptr_t address, struct zdpu_error *err)
{
	if (address % zdpu_dtype_size(dtype))
		return zdpu_fail(err, -EINVAL, "the memory for '%s' is not aligned for %s",
				 info->name, zdpu_dtype_name(dtype));
	return 0;
}

/* Has @value use @bound, or its home if that has no data. */
static void point_at(const struct zdpu_request *request, struct zdpu_value *value,
		     struct zdpu_memory *bound)
{
	const struct zdpu_backend *backend = request->model->device->backend;

	value->data = bound->data ?: value->home;
	value->caller_location = (struct zdpu_location){ 0 };
	if (bound->data && backend && backend->on_host)
		value->caller_location.memory = bound;
}

/* Replaces whatever the input came from by @data, or by the request's own buffer for NULL. */
static void *select_input(struct zdpu_request *request, size_t index, const void *data)
{
	struct zdpu_request_port *port = &request->inputs[index];

	zdpu_dmabuf_close(&port->dmabuf, request->model->device->backend);
	port->host_reads_dmabuf = false;
	port->origin = (struct zdpu_origin){ 0 };
	port->bound = (struct zdpu_memory){ (void *)data,
					    request->model->inputs.infos[index].type.bytes };
	if (port->converter)
		port->converter->skipped = false;
	point_at(request, input_value(request, index), &port->bound);
	return input_value(request, index)->data;
}

void *zdpu_request_input(struct zdpu_request *request, unsigned int index)
{
	if (index >= request->model->inputs.count || request->submitted ||
	    zdpu_device_is_inherited(request->model->device))
		return NULL;
	return select_input(request, index, NULL);
}

const void *zdpu_request_output(const struct zdpu_request *request, unsigned int index)
{
	if (index >= request->model->outputs.count)
		return NULL;
	return request->outputs[index].bound.data ?: output_value(request, index)->data;
}

int zdpu_request_set_input(struct zdpu_request *request, unsigned int index, enum zdpu_dtype dtype,
			   const void *data, size_t bytes, struct zdpu_error *err)
{
	const struct zdpu_port_info *info;
	const struct zdpu_array *type;
	struct zdpu_linear fix;
	size_t count;

	err = zdpu_error_or_local(err);
	info = find_port(request, &request->model->inputs, index, err);
	if (!info)
		return err->code;
	type = &info->type;
	if (dtype == type->dtype || (dtype == ZDPU_INT8 && type->dtype == ZDPU_FIX8)) {
		if (expect_bytes(info, type->bytes, bytes, err))
			return -EINVAL;
		if (bytes)
			memmove(select_input(request, index, NULL), data, bytes);
		return 0;
	}
	if (dtype != ZDPU_FLOAT32 || (type->dtype != ZDPU_FIX8 && !info->scale))
		return zdpu_fail(err, -EINVAL, "'%s' is %s, and cannot be made from %s", info->name,
				 zdpu_dtype_name(type->dtype),
				 zdpu_type_name(dtype) ?: "an unknown type");
	count = type->bytes / zdpu_dtype_size(type->dtype);
	if (expect_bytes(info, count * sizeof(float), bytes, err) ||
	    expect_aligned(info, dtype, (uintptr_t)data, err))
		return -EINVAL;
	if (info->scale) {
		zdpu_port_quantize(info, data, select_input(request, index, NULL), count);
		return 0;
	}
	fix = zdpu_linear_fix8(type->position, ZDPU_ROUND_HALF_UP);
	zdpu_routines_for(zdpu_simd_best())
		->quantize(&fix, data, select_input(request, index, NULL), type->bytes);
	return 0;
}

/* Turns the conversion of a frame to @array into one to the result of @step, if that is the same.
 */
static bool look_through(const struct zdpu_request *request, const struct zdpu_run_step *step,
			 struct zdpu_array *array, struct zdpu_preprocess *preprocess)
{
	const struct zdpu_tensor *result = step->outputs[0];
	enum zdpu_layout layout;
	struct zdpu_frame_shape shape;
	struct zdpu_error ignored;

	if (preprocess->flags & ZDPU_PREPROCESS_TRUNCATE ||
	    zdpu_frame_shape(array, preprocess, &shape, &ignored) ||
	    !zdpu_shortcut_takes(step, &shape, &layout))
		return false;
	if (layout != shape.layout)
		preprocess->layout = layout;
	*array = zdpu_tensor_array(result, request->values[result->id].home);
	return true;
}

/* Where the values of a picture go: to the input, or past the step that would only convert them. */
struct pixel_sink {
	struct zdpu_converter converter;
	bool direct;
};

static int open_sink(struct pixel_sink *sink, struct zdpu_request *request, unsigned int index,
		     const struct zdpu_preprocess *given, struct zdpu_error *err)
{
	const struct zdpu_port_info *info = find_port(request, &request->model->inputs, index, err);
	const struct zdpu_run_step *skipped;
	struct zdpu_request_step *step;
	struct zdpu_preprocess preprocess;
	struct zdpu_port_info port;

	sink->direct = false;
	if (!info || zdpu_sized_copy(&preprocess, sizeof(preprocess), given ?: info->preprocess,
				     "zdpu_preprocess", err))
		return err->code;
	port = *info;
	port.type.data = input_value(request, index)->home;
	step = request->inputs[index].converter;
	skipped = step ? &request->model->steps[step - request->steps] : NULL;
	sink->direct = skipped && look_through(request, skipped, &port.type, &preprocess);
	if (zdpu_converter_init(&sink->converter, &port, &preprocess, sink->direct ? skipped : NULL,
				err))
		return zdpu_wrap(err, "input '%s'", info->name);
	return 0;
}

/* Selects what was written, unless @ret says that writing failed. */
static int close_sink(const struct pixel_sink *sink, struct zdpu_request *request,
		      unsigned int index, int ret, struct zdpu_error *err)
{
	if (ret)
		return zdpu_wrap(err, "input '%s'", request->model->inputs.infos[index].name);
	select_input(request, index, NULL);
	if (sink->direct)
		request->inputs[index].converter->skipped = true;
	return 0;
}

int zdpu_request_set_pixels(struct zdpu_request *request, unsigned int index, const uint8_t *pixels,
			    size_t bytes, size_t stride, const struct zdpu_preprocess *preprocess,
			    struct zdpu_error *err)
{
	struct pixel_sink sink;

	err = zdpu_error_or_local(err);
	if (open_sink(&sink, request, index, preprocess, err))
		return err->code;
	return close_sink(&sink, request, index,
			  zdpu_converter_take_pixels(&sink.converter, pixels, bytes, stride, err),
			  err);
}

int zdpu_request_set_frame(struct zdpu_request *request, unsigned int index,
			   const struct zdpu_frame *frame, const struct zdpu_preprocess *preprocess,
			   struct zdpu_error *err)
{
	struct zdpu_request_port *port;
	struct zdpu_frame_view view;
	struct pixel_sink sink;
	int ret;

	err = zdpu_error_or_local(err);
	if (open_sink(&sink, request, index, preprocess, err) || zdpu_frame_open(&view, frame, err))
		return err->code;
	port = &request->inputs[index];
	ret = zdpu_converter_take_frame(&sink.converter, &view, &port->fitter,
					request->model->device->pool, err);
	zdpu_frame_close(&view);
	if (close_sink(&sink, request, index, ret, err))
		return err->code;
	port->origin =
		(struct zdpu_origin){ view.width, view.height, zdpu_fitter_fit(port->fitter) };
	return 0;
}

static int expect_buffer(const struct zdpu_port_info *info, const void *data, size_t bytes,
			 struct zdpu_error *err)
{
	if (!data)
		return 0;
	if (bytes < info->type.bytes)
		return expect_bytes(info, info->type.bytes, bytes, err);
	return expect_aligned(info, info->type.dtype, (uintptr_t)data, err);
}

int zdpu_request_bind_input(struct zdpu_request *request, unsigned int index, const void *data,
			    size_t bytes, struct zdpu_error *err)
{
	const struct zdpu_port_info *info;

	err = zdpu_error_or_local(err);
	info = find_port(request, &request->model->inputs, index, err);
	if (!info || expect_buffer(info, data, bytes, err))
		return err->code;
	select_input(request, index, data);
	return 0;
}

int zdpu_request_bind_output(struct zdpu_request *request, unsigned int index, void *data,
			     size_t bytes, struct zdpu_error *err)
{
	const struct zdpu_port_info *info;
	const struct zdpu_tensor *tensor;

	err = zdpu_error_or_local(err);
	info = find_port(request, &request->model->outputs, index, err);
	if (!info || expect_buffer(info, data, bytes, err))
		return err->code;
	request->outputs[index].bound = (struct zdpu_memory){ data, info->type.bytes };
	tensor = request->model->outputs.tensors[index];
	if (tensor->producer && tensor->output_count == 1)
		point_at(request, output_value(request, index), &request->outputs[index].bound);
	return 0;
}

/* Whether every reader of an input is a program that can take it from anywhere. */
static bool only_dpu_reads(const struct zdpu_model *model, const struct zdpu_tensor *tensor)
{
	size_t headroom, tailroom;

	for (const struct zdpu_run_step *step = model->steps;
	     step < model->steps + model->step_count; step++)
		for (size_t i = 0; i < step->input_count; i++)
			if (step->inputs[i] == tensor &&
			    !zdpu_dpu_step_margins(step, i, &headroom, &tailroom))
				return false;
	return tensor->uses && !tensor->output_count;
}

/* Returns whether the device will read @dmabuf in place, or a negative errno. */
static int attach_dmabuf(const struct zdpu_model *model, size_t index, struct zdpu_dmabuf *dmabuf,
			 size_t offset, struct zdpu_error *err)
{
	const struct zdpu_port_info *info = &model->inputs.infos[index];
	struct zdpu_backend *backend = model->device->backend;
	size_t size = dmabuf->mapping.size;
	bool in_place;

	if (offset > size || info->type.bytes > size - offset)
		return zdpu_fail(err, -EINVAL,
				 "'%s' needs %zu bytes at offset %zu, but the dma-buf has %zu",
				 info->name, info->type.bytes, offset, size);
	if (expect_aligned(info, info->type.dtype, offset, err))
		return -EINVAL;
	in_place = only_dpu_reads(model, model->inputs.tensors[index]) &&
		   offset >= info->headroom && size - offset - info->type.bytes >= info->tailroom;
	if (in_place && !backend->on_host) {
		/* The DPU has no MMU, so scattered pages are refused here, and copied instead. */
		dmabuf->imported = backend->ops->memory_import(backend, dmabuf->fd, err);
		if (dmabuf->imported)
			return 1;
		in_place = false;
	}
	return zdpu_dmabuf_map(dmabuf, err) ?: in_place;
}

int zdpu_request_bind_dmabuf(struct zdpu_request *request, unsigned int index, int fd,
			     size_t offset, struct zdpu_error *err)
{
	struct zdpu_request_port *port;
	struct zdpu_dmabuf dmabuf;
	struct zdpu_value *value;
	int in_place;

	err = zdpu_error_or_local(err);
	if (!find_port(request, &request->model->inputs, index, err) ||
	    zdpu_dmabuf_open(&dmabuf, fd, err))
		return err->code;
	in_place = attach_dmabuf(request->model, index, &dmabuf, offset, err);
	if (in_place < 0) {
		zdpu_dmabuf_close(&dmabuf, request->model->device->backend);
		return in_place;
	}

	port = &request->inputs[index];
	value = input_value(request, index);
	select_input(request, index, dmabuf.imported ? NULL : (char *)dmabuf.mapping.data + offset);
	port->dmabuf = dmabuf;
	port->host_reads_dmabuf = !dmabuf.imported;
	if (in_place) {
		value->caller_location.memory = dmabuf.imported ?: &port->dmabuf.mapping;
		value->caller_location.offset = offset;
	}
	return in_place;
}
