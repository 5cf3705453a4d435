// SPDX-License-Identifier: MIT
/* The JSON of Documentation/report.md, made from a compiled executable and nothing else. */
#include <inttypes.h>
#include <stdio.h>

#include "analysis/build.h"
#include "base/json_write.h"
#include "analysis/nodes.h"
#include "analysis/notes.h"
#include "analysis/profile.h"
#include "base/sized.h"
#include "dpu/cost.h"
#include "isa/disasm.h"
#include "isa/target.h"
#include "partition/partition.h"

struct tensor_facts {
	int origin;  /* the place of its producer, or the index of the input that it is */
	int seen_by; /* one more than the last part to list it */
};

struct reporter {
	struct zdpu_json json;
	const struct zdpu_executable *exe;
	const struct zdpu_graph *graph;
	struct zdpu_profile profile;
	struct zdpu_user_nodes user;
	double clock_mhz;

	struct tensor_facts *tensors; /* by id */
};

static double cycles_ms(const struct reporter *r, int64_t cycles)
{
	return (double)cycles / r->clock_mhz / 1e3;
}

static double ratio(double part, double whole)
{
	return whole > 0 ? part / whole : 0;
}

static double efficiency(const struct reporter *r, int64_t macs, int64_t cycles)
{
	return ratio(2 * (double)macs, (double)cycles * zdpu_target_peak_ops(&r->profile.target));
}

static const char *unit_name(int unit)
{
	return unit < ZDPU_ENGINES ? zdpu_engine_name(unit) : "fetch";
}

static const char *device_of(const struct reporter *r, const struct zdpu_node *layer,
			     const char *neither)
{
	if (zdpu_is_on_dpu(r->exe, layer))
		return "dpu";
	return zdpu_is_host_work(r->exe, layer) ? "cpu" : neither;
}

static void put_type(struct zdpu_json *json, const struct zdpu_tensor *tensor)
{
	zdpu_json_open(json, "shape", '[');
	for (int axis = 0; axis < tensor->shape.rank; axis++)
		zdpu_json_integer(json, NULL, tensor->shape.dim[axis]);
	zdpu_json_close(json, ']');
	zdpu_json_string(json, "dtype", zdpu_dtype_name(tensor->dtype));
}

static void put_port(struct zdpu_json *json, const char *name, const struct zdpu_tensor *tensor)
{
	zdpu_json_open(json, NULL, '{');
	zdpu_json_string(json, "name", name);
	put_type(json, tensor);
	if (tensor->dtype == ZDPU_FIX8)
		zdpu_json_integer(json, "position", tensor->position);
	zdpu_json_close(json, '}');
}

static void put_ports(struct zdpu_json *json, const char *key, const struct zdpu_port *ports,
		      size_t count)
{
	zdpu_json_open(json, key, '[');
	for (size_t i = 0; i < count; i++)
		put_port(json, ports[i].name, ports[i].tensor);
	zdpu_json_close(json, ']');
}

static void put_bindings(struct zdpu_json *json, const char *key,
			 const struct zdpu_binding *bindings, size_t count)
{
	zdpu_json_open(json, key, '[');
	for (size_t i = 0; i < count; i++)
		put_port(json, bindings[i].tensor->name, bindings[i].tensor);
	zdpu_json_close(json, ']');
}

static void put_indices(struct zdpu_json *json, const char *key, const int *indices, int count)
{
	zdpu_json_open(json, key, '[');
	for (int i = 0; i < count; i++)
		zdpu_json_integer(json, NULL, indices[i]);
	zdpu_json_close(json, ']');
}

static void put_busy(struct zdpu_json *json, const int64_t engines[ZDPU_ENGINES], int64_t fetch)
{
	zdpu_json_open(json, "busy", '{');
	for (int unit = 0; unit < ZDPU_UNITS; unit++)
		zdpu_json_integer(json, unit_name(unit),
				  unit < ZDPU_ENGINES ? engines[unit] : fetch);
	zdpu_json_close(json, '}');
}

static void put_reason(struct reporter *r, const struct zdpu_node *layer)
{
	struct zdpu_node_placement placement = { 0 };
	char remedy[512];

	if (zdpu_is_host_work(r->exe, layer))
		placement = layer->placement;
	zdpu_spell_options(remedy, sizeof(remedy), placement.remedy ?: "");
	zdpu_json_string(&r->json, "rule", placement.rule);
	zdpu_json_string(&r->json, "reason", placement.reason);
	zdpu_json_string(&r->json, "remedy", placement.remedy ? remedy : NULL);
}

static int64_t region_bytes(const struct zdpu_program *program, enum zdpu_region_kind kind)
{
	int64_t bytes = 0;

	for (int i = 0; i < ZDPU_PROGRAM_REGIONS; i++)
		if (program->regions[i].kind == kind)
			bytes += (int64_t)program->regions[i].size;
	return bytes;
}

static void put_memory(struct reporter *r)
{
	int64_t model = 0, request = 0, traffic = 0;

	for (size_t i = 0; i < r->exe->parts.count; i++) {
		const struct zdpu_program *program = &r->exe->parts.items[i].program;
		const struct zdpu_timing *timing = &r->profile.parts[i].timing;

		if (!r->exe->parts.items[i].on_dpu)
			continue;
		traffic += timing->ddr_loaded + timing->ddr_saved;
		model += (int64_t)program->code->size + region_bytes(program, ZDPU_REGION_CONSTANT);
		request += region_bytes(program, ZDPU_REGION_WORKSPACE) +
			   region_bytes(program, ZDPU_REGION_INTERFACE);
	}
	zdpu_json_integer(&r->json, "ddr_bytes", traffic);
	zdpu_json_integer(&r->json, "model_bytes", model);
	zdpu_json_integer(&r->json, "request_bytes", request);
	zdpu_json_integer(&r->json, "contiguous_bytes", model + request);
}

static void put_counts(struct reporter *r)
{
	int64_t dpu_parts = 0, dpu_nodes = 0, cpu_nodes = 0;

	zdpu_vec_for_each(part, &r->exe->parts)
		dpu_parts += part->on_dpu;
	for (size_t i = 0; i < r->graph->sources.count; i++) {
		dpu_nodes += zdpu_is_on_dpu(r->exe, r->user.nodes[i].layer);
		cpu_nodes += zdpu_is_host_work(r->exe, r->user.nodes[i].layer);
	}
	zdpu_json_integer(&r->json, "dpu_parts", dpu_parts);
	zdpu_json_integer(&r->json, "cpu_parts", (int64_t)r->exe->parts.count - dpu_parts);
	zdpu_json_integer(&r->json, "dpu_nodes", dpu_nodes);
	zdpu_json_integer(&r->json, "cpu_nodes", cpu_nodes);
	zdpu_json_integer(&r->json, "folded_nodes",
			  (int64_t)r->graph->sources.count - dpu_nodes - cpu_nodes);
}

/* With enough runs in flight, the slower of one DPU core and all the host's cores sets the rate. */
static void put_times(struct zdpu_json *json, double dpu_ms, double cpu_ms)
{
	double host_ms = cpu_ms / ZDPU_HOST_CORES;

	zdpu_json_real(json, "cpu_ms", cpu_ms);
	zdpu_json_real(json, "latency_ms", dpu_ms + cpu_ms);
	zdpu_json_real(json, "frames_per_second", ratio(1e3, dpu_ms > host_ms ? dpu_ms : host_ms));
	zdpu_json_string(json, "bound", dpu_ms > host_ms ? "dpu" : "host");
}

static void put_video(struct reporter *r, double dpu_ms)
{
	if (!r->profile.video_ns)
		return;
	zdpu_json_open(&r->json, "video", '{');
	zdpu_json_string(&r->json, "head", zdpu_head_name(&r->profile.head));
	zdpu_json_integer(&r->json, "width", ZDPU_VIDEO_WIDTH);
	zdpu_json_integer(&r->json, "height", ZDPU_VIDEO_HEIGHT);
	put_times(&r->json, dpu_ms, r->profile.video_ns / 1e6);
	zdpu_json_close(&r->json, '}');
}

static void put_verdict(struct reporter *r)
{
	double dpu_ms = cycles_ms(r, r->profile.cycles), cpu_ms = r->profile.host_ns / 1e6;
	struct zdpu_json *json = &r->json;
	int64_t macs = 0, dpu_macs = 0;

	zdpu_for_each_node(layer, r->graph) {
		macs += zdpu_node_macs(layer);
		dpu_macs += zdpu_is_on_dpu(r->exe, layer) ? zdpu_node_macs(layer) : 0;
	}
	zdpu_json_open(json, "verdict", '{');
	put_counts(r);
	zdpu_json_integer(json, "macs", macs);
	zdpu_json_integer(json, "dpu_macs", dpu_macs);
	zdpu_json_real(json, "dpu_mac_share", ratio((double)dpu_macs, (double)macs));
	zdpu_json_integer(json, "cycles", r->profile.cycles);
	zdpu_json_integer(json, "contended_cycles", r->profile.contended_cycles);
	zdpu_json_real(json, "dpu_ms", dpu_ms);
	zdpu_json_real(json, "ends_ms", r->profile.ends_ns / 1e6);
	put_times(json, dpu_ms, cpu_ms);
	put_video(r, dpu_ms);
	zdpu_json_real(json, "efficiency", efficiency(r, dpu_macs, r->profile.cycles));
	put_memory(r);
	zdpu_put_accuracy(json, r->graph);
	zdpu_json_close(json, '}');
}

static void put_dpu_part(struct reporter *r, size_t index)
{
	const struct zdpu_program *program = &r->exe->parts.items[index].program;
	const struct zdpu_timing *timing = &r->profile.parts[index].timing;
	struct zdpu_json *json = &r->json;

	put_bindings(json, "inputs", program->inputs.items, program->inputs.count);
	put_bindings(json, "outputs", program->outputs.items, program->outputs.count);
	zdpu_json_integer(json, "constant_bytes", region_bytes(program, ZDPU_REGION_CONSTANT));
	zdpu_json_integer(json, "instructions", (int64_t)timing->instructions);
	zdpu_json_integer(json, "code_bytes", (int64_t)program->code->size);
	zdpu_json_integer(json, "workspace_bytes", region_bytes(program, ZDPU_REGION_WORKSPACE));
	zdpu_json_integer(json, "ddr_loaded", timing->ddr_loaded);
	zdpu_json_integer(json, "ddr_saved", timing->ddr_saved);
	put_busy(json, timing->busy, timing->busy_fetch);
}

static void put_cpu_part(struct reporter *r, int index)
{
	const struct zdpu_part_profile *part = &r->profile.parts[index];
	const struct zdpu_layer_profile *layers = &r->profile.layers[part->first];
	int64_t constant_bytes = 0;

	zdpu_json_open(&r->json, "inputs", '[');
	for (size_t n = 0; n < part->count; n++) {
		for (int i = 0; i < layers[n].node->input_count; i++) {
			const struct zdpu_tensor *x = layers[n].node->inputs[i];

			if (r->tensors[x->id].seen_by == index + 1 ||
			    (x->producer && x->producer->part == index))
				continue;
			r->tensors[x->id].seen_by = index + 1;
			if (x->data)
				constant_bytes += (int64_t)x->data->size;
			else
				put_port(&r->json, x->name, x);
		}
	}
	zdpu_json_close(&r->json, ']');
	zdpu_json_open(&r->json, "outputs", '[');
	for (size_t n = 0; n < part->count; n++)
		for (int i = 0; i < layers[n].node->output_count; i++)
			if (zdpu_leaves_part(layers[n].node->outputs[i]))
				put_port(&r->json, layers[n].node->outputs[i]->name,
					 layers[n].node->outputs[i]);
	zdpu_json_close(&r->json, ']');
	zdpu_json_integer(&r->json, "constant_bytes", constant_bytes);
}

static void put_parts(struct reporter *r)
{
	struct zdpu_json *json = &r->json;
	double start_ms = 0;

	zdpu_json_open(json, "parts", '[');
	for (size_t i = 0; i < r->exe->parts.count; i++) {
		const struct zdpu_part_profile *part = &r->profile.parts[i];
		bool on_dpu = r->exe->parts.items[i].on_dpu;
		double ms = on_dpu ? cycles_ms(r, part->timing.cycles) : part->host_ns / 1e6;
		int64_t macs = 0;

		for (size_t n = 0; n < part->count; n++)
			macs += zdpu_node_macs(r->profile.layers[part->first + n].node);
		start_ms += on_dpu ? part->host_ns / 1e6 : 0;
		zdpu_json_open(json, NULL, '{');
		zdpu_json_integer(json, "index", (int64_t)i);
		zdpu_json_string(json, "device", on_dpu ? "dpu" : "cpu");
		zdpu_json_integer(json, "cycles", part->timing.cycles);
		zdpu_json_integer(json, "contended_cycles", part->contended_cycles);
		zdpu_json_integer(json, "macs", macs);
		zdpu_json_real(json, "start_ms", start_ms);
		zdpu_json_real(json, "ms", ms);
		if (on_dpu)
			put_dpu_part(r, i);
		else
			put_cpu_part(r, (int)i);
		zdpu_json_close(json, '}');
		start_ms += ms;
	}
	zdpu_json_close(json, ']');
}

static void put_nodes(struct reporter *r)
{
	struct zdpu_json *json = &r->json;

	zdpu_json_open(json, "nodes", '[');
	for (size_t i = 0; i < r->graph->sources.count; i++) {
		const struct zdpu_user_node *node = &r->user.nodes[i];

		zdpu_json_open(json, NULL, '{');
		zdpu_json_string(json, "name", r->graph->sources.items[i].name);
		zdpu_json_string(json, "op", r->graph->sources.items[i].op);
		zdpu_json_string(json, "device", device_of(r, node->layer, "folded"));
		zdpu_json_index(json, "part", node->layer ? node->layer->part : -1);
		put_indices(json, "layers", node->layers, node->layer_count);
		put_reason(r, node->layer);
		if (zdpu_is_on_cpu(r->exe, node->layer))
			zdpu_json_real(json, "cost_ms", node->cost_ns / 1e6);
		else
			zdpu_json_string(json, "cost_ms", NULL);
		zdpu_json_close(json, '}');
	}
	zdpu_json_close(json, ']');
}

static void put_reasons(struct reporter *r)
{
	struct zdpu_json *json = &r->json;

	zdpu_json_open(json, "reasons", '[');
	for (size_t i = 0; i < r->user.group_count; i++) {
		const struct zdpu_reason_group *group = &r->user.groups[i];

		zdpu_json_open(json, NULL, '{');
		put_reason(r, group->costliest->layer);
		zdpu_json_open(json, "nodes", '[');
		for (int node = group->first; node >= 0; node = r->user.nodes[node].next_alike)
			zdpu_json_integer(json, NULL, node);
		zdpu_json_close(json, ']');
		zdpu_json_real(json, "cost_ms", group->cost_ns / 1e6);
		zdpu_json_close(json, '}');
	}
	zdpu_json_close(json, ']');
}

static void put_layer_time(struct reporter *r, const struct zdpu_layer_profile *layer)
{
	static const char *const keys[] = { "cycles",	    "efficiency", "ddr_bytes",
					    "instructions", "busy",	  "bound" };
	struct zdpu_json *json = &r->json;
	int bound = 0;

	if (!zdpu_is_on_dpu(r->exe, layer->node)) {
		zdpu_json_real(json, "ms", zdpu_cpu_node_ns(layer->node) / 1e6);
		for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
			zdpu_json_string(json, keys[i], NULL);
		return;
	}
	for (int unit = 1; unit < ZDPU_UNITS; unit++)
		if (layer->busy[unit] > layer->busy[bound])
			bound = unit;
	zdpu_json_real(json, "ms", cycles_ms(r, layer->cycles));
	zdpu_json_integer(json, "cycles", layer->cycles);
	zdpu_json_real(json, "efficiency",
		       efficiency(r, zdpu_node_macs(layer->node),
				  zdpu_max(layer->cycles, layer->busy[bound])));
	zdpu_json_integer(json, "ddr_bytes", layer->ddr_bytes);
	zdpu_json_integer(json, "instructions", (int64_t)layer->instructions);
	put_busy(json, layer->busy, layer->busy[ZDPU_ENGINES]);
	zdpu_json_string(json, "bound", layer->instructions ? unit_name(bound) : "none");
}

static const char *operator_name(const struct zdpu_node *node)
{
	if (node->op == ZDPU_OP_CONV && node->attrs.groups > 1 &&
	    node->inputs[1]->shape.dim[ZDPU_AXIS_C] == 1)
		return "depthwise";
	return zdpu_op_info(node->op)->name;
}

static void put_layers(struct reporter *r)
{
	struct zdpu_json *json = &r->json;

	zdpu_json_open(json, "layers", '[');
	for (size_t i = 0; i < r->graph->node_count; i++) {
		const struct zdpu_node *node = r->profile.layers[i].node;

		zdpu_json_open(json, NULL, '{');
		zdpu_json_integer(json, "index", (int64_t)i);
		zdpu_json_string(json, "name", *node->name ? node->name : node->outputs[0]->name);
		zdpu_json_string(json, "op", operator_name(node));
		zdpu_json_string(json, "device", device_of(r, node, "host"));
		zdpu_json_index(json, "part", node->part);
		put_indices(json, "nodes", node->sources, node->source_count);
		put_type(json, node->outputs[0]);
		zdpu_json_integer(json, "macs", zdpu_node_macs(node));
		put_reason(r, node);
		put_layer_time(r, &r->profile.layers[i]);
		zdpu_json_close(json, '}');
	}
	zdpu_json_close(json, ']');
}

static void put_edge(struct reporter *r, const struct zdpu_tensor *tensor, char kind, size_t index)
{
	char end[24];

	if (tensor->data)
		return;
	zdpu_json_open(&r->json, NULL, '{');
	snprintf(end, sizeof(end), "%c%d", tensor->producer ? 'l' : 'i',
		 r->tensors[tensor->id].origin);
	zdpu_json_string(&r->json, "from", end);
	snprintf(end, sizeof(end), "%c%zu", kind, index);
	zdpu_json_string(&r->json, "to", end);
	put_type(&r->json, tensor);
	zdpu_json_close(&r->json, '}');
}

static void put_edges(struct reporter *r)
{
	const struct zdpu_graph *graph = r->graph;

	zdpu_json_open(&r->json, "edges", '[');
	for (size_t i = 0; i < graph->inputs.count; i++)
		r->tensors[graph->inputs.items[i].tensor->id].origin = (int)i;
	for (size_t place = 0; place < graph->node_count; place++) {
		const struct zdpu_node *node = r->profile.layers[place].node;

		for (int i = 0; i < node->input_count; i++)
			if (!i || node->inputs[i] != node->inputs[i - 1])
				put_edge(r, node->inputs[i], 'l', place);
		for (int i = 0; i < node->output_count; i++)
			r->tensors[node->outputs[i]->id].origin = (int)place;
	}
	for (size_t i = 0; i < graph->outputs.count; i++)
		put_edge(r, graph->outputs.items[i].tensor, 'o', i);
	zdpu_json_close(&r->json, ']');
}

static void put_unproven(struct reporter *r)
{
	struct zdpu_json *json = &r->json;

	zdpu_json_open(json, "unproven", '[');
	for (size_t i = 0; i < r->exe->parts.count; i++) {
		for (int form = 0; form < ZDPU_UNPROVEN_COUNT; form++) {
			if (!(r->profile.parts[i].unproven >> form & 1))
				continue;
			zdpu_json_open(json, NULL, '{');
			zdpu_json_string(json, "form", zdpu_unproven_name(form));
			zdpu_json_string(json, "kind",
					 form == ZDPU_UNPROVEN_FIELD_RANGE ? "range" : "mode");
			zdpu_json_integer(json, "part", (int64_t)i);
			zdpu_json_index(json, "layer", r->profile.parts[i].unproven_layers[form]);
			zdpu_json_close(json, '}');
		}
	}
	zdpu_json_close(json, ']');
}

static void put_timeline(struct reporter *r)
{
	struct zdpu_json *json = &r->json;

	zdpu_json_open(json, "timeline", '[');
	for (size_t i = 0; i < r->exe->parts.count; i++) {
		for (int engine = 0; engine < ZDPU_ENGINES; engine++) {
			zdpu_vec_for_each(span, &r->profile.parts[i].spans[engine]) {
				zdpu_json_open(json, NULL, '{');
				zdpu_json_integer(json, "part", (int64_t)i);
				zdpu_json_string(json, "engine", zdpu_engine_name(engine));
				zdpu_json_index(json, "layer", span->layer);
				zdpu_json_integer(json, "start", span->start);
				zdpu_json_integer(json, "end", span->end);
				zdpu_json_close(json, '}');
			}
		}
	}
	zdpu_json_close(json, ']');
}

static void put_heading(struct reporter *r, const struct zdpu_build *build)
{
	char fingerprint[ZDPU_TARGET_NAME_SIZE], name[ZDPU_TARGET_NAME_SIZE] = "none";
	bool from_xmodel = false;

	zdpu_vec_for_each(part, &r->exe->parts)
		from_xmodel |= part->on_dpu && !part->program.layers;
	snprintf(fingerprint, sizeof(fingerprint), "0x%016" PRIx64, r->exe->fingerprint);
	if (r->exe->fingerprint)
		zdpu_target_name(&r->profile.target, name);
	zdpu_json_string(&r->json, "format", build->source_format);
	zdpu_json_string(&r->json, "target", fingerprint);
	zdpu_json_string(&r->json, "target_name", name);
	zdpu_json_real(&r->json, "clock_mhz", r->clock_mhz);
	zdpu_json_string(&r->json, "code", from_xmodel ? "amd" : "zdpu");
}

static void put_report(struct reporter *r, const struct zdpu_build *build, bool timeline)
{
	zdpu_json_open(&r->json, NULL, '{');
	put_heading(r, build);
	put_verdict(r);
	put_ports(&r->json, "inputs", r->graph->inputs.items, r->graph->inputs.count);
	put_ports(&r->json, "outputs", r->graph->outputs.items, r->graph->outputs.count);
	put_parts(r);
	put_nodes(r);
	put_reasons(r);
	put_layers(r);
	put_edges(r);
	put_unproven(r);
	zdpu_put_notes(&r->json, r->graph);
	if (timeline)
		put_timeline(r);
	zdpu_json_close(&r->json, '}');
}

static int read_options(struct zdpu_report_options *options,
			const struct zdpu_report_options *given, struct zdpu_error *err)
{
	if (zdpu_sized_copy(options, sizeof(*options), given, "zdpu_report_options", err))
		return err->code;
	if (options->flags & ~ZDPU_REPORT_TIMELINE)
		return zdpu_fail(err, -EINVAL, "unknown flags 0x%x", options->flags);
	if (!isfinite(options->clock_mhz) || options->clock_mhz < 0)
		return zdpu_fail(err, -EINVAL, "the clock must be a positive number of MHz");
	return 0;
}

char *zdpu_build_report(const struct zdpu_build *build, const struct zdpu_report_options *given,
			struct zdpu_error *err)
{
	struct reporter r = { .exe = build->exe, .graph = build->exe->graph };
	struct zdpu_report_options options;
	bool failed;

	err = zdpu_error_or_local(err);
	if (read_options(&options, given, err))
		return NULL;
	r.clock_mhz = options.clock_mhz > 0 ? options.clock_mhz : ZDPU_USUAL_CLOCK_MHZ;
	r.tensors = zdpu_calloc(r.graph->tensor_ids, sizeof(*r.tensors), err);
	failed = !r.tensors || zdpu_profile_init(&r.profile, r.exe, true, err) ||
		 zdpu_user_nodes_init(&r.user, r.exe, err);
	if (!failed)
		put_report(&r, build, options.flags & ZDPU_REPORT_TIMELINE);
	zdpu_user_nodes_fini(&r.user);
	zdpu_profile_fini(&r.profile);
	free(r.tensors);
	if (!failed && !zdpu_buffer_status(&r.json.text, err))
		return r.json.text.data;
	zdpu_buffer_fini(&r.json.text);
	return NULL;
}
