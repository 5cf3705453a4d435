// SPDX-License-Identifier: MIT
#include "models.h"

#include <math.h>

#include <zdpu/detect.h>

#include "compiler/network.h"
#include "cpu/element.h"
#include "formats/compiled.h"
#include "isa/target.h"
#include "isa/timing.h"
#include "mutate.h"
#include "samples.h"

/* A model may honestly ask for hours of work, which would say nothing but take the fuzzer's time.
 */
#define MAX_STEPS 1e6
#define MAX_CYCLES 100000
#define MAX_REGION_BYTES (1 << 20)

struct run {
	struct zdpu_device *device;
	struct zdpu_model *model;
	struct zdpu_request *request;
	struct zdpu_error err;
};

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned int seed)
{
	return mutate_model(data, size, capacity, seed);
}

/* A bound on the innermost steps of a node. */
static double node_steps(const struct zdpu_node *node)
{
	const int *kernel = node->attrs.window.kernel;
	double largest = 1, depth = 1;

	for (int i = 0; i < node->input_count; i++)
		largest = fmax(largest, (double)zdpu_tensor_elements(node->inputs[i]));
	for (int i = 0; i < node->output_count; i++)
		largest = fmax(largest, (double)zdpu_tensor_elements(node->outputs[i]));
	if (node->input_count > 1 && node->inputs[0]->shape.rank)
		depth = (double)node->inputs[0]->shape.dim[node->inputs[0]->shape.rank - 1];
	return largest * fmax(depth, 8) * fmax(kernel[0], 1) * fmax(kernel[1], 1);
}

static bool graph_is_small(const struct zdpu_graph *graph)
{
	double steps = 0;

	zdpu_vec_for_each(port, &graph->inputs)
		steps += 8 * (double)zdpu_tensor_elements(port->tensor);
	zdpu_for_each_node(node, graph)
		steps += node_steps(node);
	return steps <= MAX_STEPS;
}

static bool program_is_small(const struct zdpu_program *program, uint64_t fingerprint)
{
	struct zdpu_target target;
	struct zdpu_timing timing;
	struct zdpu_error err;

	for (int i = 0; i < ZDPU_PROGRAM_REGIONS; i++)
		if (program->regions[i].size > MAX_REGION_BYTES)
			return false;
	if (!program->code || zdpu_target_init(&target, fingerprint, &err))
		return true;
	return zdpu_time_stream(&target, program->code->data, program->code->size, &timing, NULL,
				NULL, &err) ||
	       timing.cycles <= MAX_CYCLES;
}

static bool image_is_small(const struct zdpu_executable *exe)
{
	zdpu_vec_for_each(part, &exe->parts)
		if (!program_is_small(&part->program, exe->fingerprint))
			return false;
	return graph_is_small(exe->graph);
}

bool network_is_small(const struct zdpu_network *network)
{
	return graph_is_small(network->graph);
}

static struct zdpu_blob *repaired_copy(const void *data, size_t size)
{
	struct zdpu_error err;
	struct zdpu_blob *file = zdpu_blob_copy(data, size, &err);

	expect(file, "%s", err.message);
	repair_container(file->data, size);
	return file;
}

struct zdpu_network *open_network(const uint8_t *data, size_t size)
{
	struct zdpu_blob *file = repaired_copy(data, size);
	struct zdpu_error err = { 0 };
	struct zdpu_network *network = zdpu_network_open_memory(file->data, size, NULL, &err);

	if (!network)
		expect_refusal(&err);
	zdpu_blob_put(file);
	return network;
}

static void fill_inputs(const struct run *run)
{
	for (unsigned int i = 0; i < zdpu_model_info(run->model)->input_count; i++)
		fill_sample(zdpu_request_input(run->request, i),
			    zdpu_model_input(run->model, i)->type.dtype,
			    zdpu_model_input(run->model, i)->type.bytes);
}

static bool run_init(struct run *run, const char *device, const struct zdpu_blob *file)
{
	static const struct zdpu_device_options one_thread = { sizeof(one_thread), 1 };

	*run = (struct run){ 0 };
	run->device = zdpu_device_open(device, &one_thread, &run->err);
	expect(run->device, "%s", run->err.message);
	run->model = zdpu_model_load_memory(run->device, file->data, file->size, NULL, &run->err);
	if (run->model)
		run->request = zdpu_request_new(run->model, &run->err);
	if (!run->request)
		expect_refusal(&run->err);
	return run->request;
}

static bool infer(struct run *run)
{
	struct zdpu_detection found[8];

	fill_inputs(run);
	if (zdpu_request_run(run->request, &run->err)) {
		expect_refusal(&run->err);
		return false;
	}
	if (zdpu_model_detector(run->model))
		expect(zdpu_request_detect(run->request, NULL, found, ARRAY_SIZE(found),
					   &run->err) >= 0,
		       "%s", run->err.message);
	return true;
}

static void run_fini(struct run *run)
{
	zdpu_request_del(run->request);
	zdpu_model_del(run->model);
	zdpu_device_close(run->device);
}

static void expect_same_outputs(const struct run *a, const struct run *b)
{
	for (unsigned int i = 0; i < zdpu_model_info(a->model)->output_count; i++) {
		const struct zdpu_port_info *port = zdpu_model_output(a->model, i);
		const struct zdpu_tensor type = { .dtype = port->type.dtype };
		size_t count = port->type.bytes / zdpu_type_size(port->type.dtype);

		for (size_t at = 0; at < count; at++) {
			double x = zdpu_load_real(&type, zdpu_request_output(a->request, i), at);
			double y = zdpu_load_real(&type, zdpu_request_output(b->request, i), at);

			expect(x == y || (isnan(x) && isnan(y)),
			       "element %zu of '%s' is %g on the emulator and %g on the reference",
			       at, port->name, x, y);
		}
	}
}

static void run_on_both(struct zdpu_blob *file, bool ours)
{
	struct zdpu_error err = { 0 };
	struct zdpu_executable *exe = zdpu_executable_read(file, &err);
	struct run emu, ref;

	if (!exe) {
		expect_refusal(&err);
		expect(!ours || err.code == -ENOMEM, "our own file is refused: %s", err.message);
	} else if (image_is_small(exe)) {
		bool emulated = run_init(&emu, "emu", file) && infer(&emu);

		if (exe->fingerprint) {
			if (run_init(&ref, "ref", file) && infer(&ref) && ours) {
				expect(emulated || emu.err.code == -ENOMEM, "%s", emu.err.message);
				if (emulated)
					expect_same_outputs(&emu, &ref);
			}
			run_fini(&ref);
		}
		run_fini(&emu);
	} else {
		run_init(&emu, "emu", file);
		run_fini(&emu);
	}
	zdpu_executable_del(exe);
	zdpu_blob_put(file);
}

void load_and_run(const uint8_t *data, size_t size)
{
	run_on_both(repaired_copy(data, size), false);
}

void expect_one_answer(const void *data, size_t size)
{
	struct zdpu_error err;
	struct zdpu_blob *file = zdpu_blob_copy(data, size, &err);

	if (file)
		run_on_both(file, true);
}

void import_and_run(const uint8_t *data, size_t size)
{
	static const struct zdpu_compile_options options = {
		.size = sizeof(options),
		.flags = ZDPU_COMPILE_FLOAT,
		.threads = 1,
	};
	struct zdpu_network *network = open_network(data, size);
	struct zdpu_error err = { 0 };

	if (network) {
		struct zdpu_build *build = zdpu_compile(network, &options, &err);
		const void *bytes = build ? zdpu_build_bytes(build, &size, &err) : NULL;

		if (bytes)
			expect_one_answer(bytes, size);
		else
			expect_refusal(&err);
		zdpu_build_del(build);
	}
	zdpu_network_del(network);
}
