// SPDX-License-Identifier: MIT
/* Times each part by running the model on zeros. The DPU's time does not depend on the values. */
#include "view/views.h"

#define MAX_RUNS 10
#define ENOUGH_NS 500000000

static double to_ms(uint64_t ns)
{
	return ns / 1e6;
}

static struct json_object *counters(const uint32_t *counts)
{
	struct json_object *object = need(json_object_new_object());

	for (int engine = 0; engine < ZDPU_ENGINE_COUNT; engine++)
		set_member(object, track_names[engine], json_object_new_int64(counts[engine]));
	return object;
}

static struct json_object *describe_part(const struct workflow *flow,
					 const struct zdpu_request *request, unsigned int index,
					 uint64_t origin)
{
	const struct zdpu_part_stats *stats = zdpu_request_part_stats(request, index);
	bool on_dpu = zdpu_model_part(flow->model, index)->on_dpu;
	struct json_object *part = need(json_object_new_object());

	set_member(part, "index", json_object_new_int64(index));
	set_member(part, "device", json_object_new_string(on_dpu ? "dpu" : "cpu"));
	set_member(part, "start_ms", json_object_new_double(to_ms(stats->start_ns - origin)));
	set_member(part, "ms", json_object_new_double(to_ms(stats->end_ns - stats->start_ns)));
	if (on_dpu && zdpu_device_info(flow->device)->kind == ZDPU_DEVICE_DPU) {
		set_member(part, "core", json_object_new_int64(stats->core));
		set_member(part, "cycles", json_object_new_uint64(stats->cycles));
		set_member(part, "started", counters(stats->started));
		set_member(part, "finished", counters(stats->finished));
	}
	return part;
}

/* Sets the parts of @measured to those of the fastest of a few runs. */
static int time_runs(const struct workflow *flow, struct zdpu_request *request,
		     struct json_object *measured, struct zdpu_error *err)
{
	unsigned int count = zdpu_model_info(flow->model)->part_count, runs = 0;
	uint64_t best = UINT64_MAX, total = 0;

	for (; runs < MAX_RUNS && total < ENOUGH_NS; runs++) {
		uint64_t start = UINT64_MAX, end = 0;
		struct json_object *parts;

		if (zdpu_request_run(request, err))
			return err->code;
		for (unsigned int i = 0; i < count; i++) {
			start = MIN(start, zdpu_request_part_stats(request, i)->start_ns);
			end = MAX(end, zdpu_request_part_stats(request, i)->end_ns);
		}
		total += end - start;
		if (end - start >= best)
			continue;
		best = end - start;
		parts = need(json_object_new_array());
		for (unsigned int i = 0; i < count; i++)
			add_item(parts, describe_part(flow, request, i, start));
		set_member(measured, "parts", parts);
	}
	set_member(measured, "runs", json_object_new_int64(runs));
	return 0;
}

static struct json_object *describe_device(const struct zdpu_device_info *device)
{
	struct json_object *measured = need(json_object_new_object());
	const char *description = device->kind == ZDPU_DEVICE_EMULATOR ? "this host's emulator" :
				  device->kind == ZDPU_DEVICE_REFERENCE ?
									 "this host's interpreter" :
									 device->name;

	set_member(measured, "device", json_object_new_string(device->name));
	set_member(measured, "description", json_object_new_string(description));
	set_member(measured, "hardware", json_object_new_boolean(device->kind == ZDPU_DEVICE_DPU));
	return measured;
}

struct json_object *measure_parts(struct workflow *flow, struct zdpu_error *err)
{
	const struct zdpu_port_info *port;
	struct zdpu_request *request;
	struct json_object *measured;

	request = workflow_load_build(flow, err) ? NULL : zdpu_request_new(flow->model, err);
	if (!request)
		return NULL;
	for (unsigned int i = 0; (port = zdpu_model_input(flow->model, i)); i++)
		memset(zdpu_request_input(request, i), 0, port->type.bytes);
	measured = describe_device(zdpu_device_info(flow->device));
	if (time_runs(flow, request, measured, err)) {
		json_object_put(measured);
		measured = NULL;
	}
	zdpu_request_del(request);
	return measured;
}
