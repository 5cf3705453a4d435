// SPDX-License-Identifier: MIT
#include "executables.h"

#include "codegen/codegen.h"
#include "ir/text.h"
#include "isa/target.h"
#include "streams.h"
#include "support.h"

static void bind_ports(struct zdpu_program *program, const struct zdpu_graph *part)
{
	struct zdpu_program_region *region = &program->regions[0];
	struct zdpu_buffer code = { 0 };
	struct zdpu_error err;

	assemble(&code, "END");
	program->code = zdpu_blob_copy(code.data, code.size, &err);
	zdpu_buffer_fini(&code);
	region->kind = ZDPU_REGION_INTERFACE;
	for (size_t i = 0; i < part->inputs.count + part->outputs.count; i++) {
		bool input = i < part->inputs.count;
		struct zdpu_binding binding = {
			.tensor = input ? part->inputs.items[i].tensor :
					  part->outputs.items[i - part->inputs.count].tensor,
			.offset = region->size,
		};

		region->size += zdpu_tensor_bytes(binding.tensor);
		assert_ok(input ? zdpu_vec_push(&program->inputs, binding, &err) :
				  zdpu_vec_push(&program->outputs, binding, &err),
			  &err);
	}
}

static void compile_part(struct zdpu_executable *exe, int index, bool empty)
{
	struct zdpu_program *program = &exe->parts.items[index].program;
	struct zdpu_node *nodes[256];
	struct zdpu_tensor **originals;
	struct zdpu_graph *part, *copy;
	struct zdpu_target target;
	struct zdpu_error err;
	size_t count = 0;
	int place = 0;

	zdpu_for_each_node(node, exe->graph) {
		node->layer = place++;
		if (node->part == index && count < ARRAY_SIZE(nodes))
			nodes[count++] = node;
	}
	part = zdpu_graph_extract(exe->graph, nodes, count, &originals, &err);
	assert_made(part, &err);
	copy = zdpu_graph_clone(part, &err);
	assert_made(copy, &err);
	assert_ok(zdpu_target_init(&target, exe->fingerprint, &err), &err);
	if (empty)
		bind_ports(program, part);
	else
		assert_ok(zdpu_codegen(copy, &target, &(struct zdpu_codegen_options){ 0 }, program,
				       &err),
			  &err);

	for (size_t i = 0; i < program->inputs.count; i++)
		program->inputs.items[i].tensor = originals[part->inputs.items[i].tensor->id];
	for (size_t i = 0; i < program->outputs.count; i++)
		program->outputs.items[i].tensor = originals[part->outputs.items[i].tensor->id];
	free(originals);
	zdpu_graph_del(copy);
	zdpu_graph_del(part);
}

struct zdpu_executable *image_from_text(const char *text, const char *devices)
{
	struct zdpu_error err;
	struct zdpu_executable *exe = zdpu_executable_new(&err);

	assert_made(exe, &err);
	exe->fingerprint = ZDPU_FINGERPRINT_B4096;
	exe->graph = zdpu_graph_from_text(text, &err);
	assert_made(exe->graph, &err);
	for (int i = 0; devices[i]; i++) {
		struct zdpu_part part = { .on_dpu = devices[i] != 'c' };

		assert_ok(zdpu_vec_push(&exe->parts, part, &err), &err);
		if (part.on_dpu)
			compile_part(exe, i, devices[i] == 'e');
	}
	return exe;
}

struct zdpu_blob *file_of(struct zdpu_executable *exe)
{
	struct zdpu_buffer bytes = { 0 };
	struct zdpu_error err;
	struct zdpu_blob *file;

	assert_ok(zdpu_executable_write(exe, &bytes, &err), &err);
	file = zdpu_blob_copy(bytes.data, bytes.size, &err);
	assert_made(file, &err);
	zdpu_buffer_fini(&bytes);
	zdpu_executable_del(exe);
	return file;
}

struct zdpu_model *load_file(struct zdpu_device *device, const struct zdpu_blob *file,
			     struct zdpu_registry *registry)
{
	struct zdpu_model_options options = { .size = sizeof(options), .registry = registry };
	struct zdpu_error err;
	struct zdpu_model *model =
		zdpu_model_load_memory(device, file->data, file->size, &options, &err);

	assert_made(model, &err);
	return model;
}

void fill_inputs(const struct zdpu_model *model, struct zdpu_request *request, uint64_t seed)
{
	const struct zdpu_port_info *port;

	for (unsigned int i = 0; (port = zdpu_model_input(model, i)); i++) {
		float *data = zdpu_request_input(request, i);
		uint64_t state = seed;

		for (const char *c = port->name; *c; c++)
			state = state * 31 + *c;
		random_fill(&state, data, port->type.bytes);
		if (port->type.dtype == ZDPU_FLOAT32)
			for (size_t j = 0; j < port->type.bytes / sizeof(*data); j++)
				data[j] = (float)random_between(&state, -4000, 4000) / 1024;
	}
}

struct outcome {
	struct zdpu_model *model;
	struct zdpu_request *request;
};

static struct outcome run_file(const struct zdpu_blob *file, const char *name)
{
	struct zdpu_error err;
	struct zdpu_device *device = zdpu_device_open(name, NULL, &err);
	struct outcome outcome;

	assert_made(device, &err);
	outcome.model = load_file(device, file, NULL);
	zdpu_device_close(device);
	outcome.request = zdpu_request_new(outcome.model, &err);
	assert_made(outcome.request, &err);
	fill_inputs(outcome.model, outcome.request, 1);
	assert_ok(zdpu_request_run(outcome.request, &err), &err);
	return outcome;
}

void assert_same_results(const struct zdpu_blob *a, const char *device_a, const struct zdpu_blob *b,
			 const char *device_b)
{
	struct outcome first = run_file(a, device_a), second = run_file(b, device_b);
	const struct zdpu_port_info *port;
	struct zdpu_error err;

	assert_int_equal(zdpu_model_info(first.model)->output_count,
			 zdpu_model_info(second.model)->output_count);
	for (unsigned int i = 0; (port = zdpu_model_output(first.model, i)); i++) {
		int other = zdpu_model_find_output(second.model, port->name, &err);

		assert_made(other >= 0, &err);
		assert_int_equal(port->type.bytes,
				 zdpu_model_output(second.model, other)->type.bytes);
		if (memcmp(zdpu_request_output(first.request, i),
			   zdpu_request_output(second.request, other), port->type.bytes))
			fail_msg("output '%s' differs", port->name);
	}
	zdpu_model_del(first.model);
	zdpu_model_del(second.model);
	zdpu_request_del(first.request);
	zdpu_request_del(second.request);
}
