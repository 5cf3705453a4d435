// SPDX-License-Identifier: MIT
/*
 * Fails each allocation in turn, through all that can be done with some files: models, specs
 * (.json), targets (arch.json), arrays (.npy and .npz) and labels (.csv).
 *
 *	sweep [--distinct] FILE...
 */
#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

#include <zdpu/accuracy.h>
#include <zdpu/samples.h>

#include "failing.h"
#include "runtime/samples/array.h"
#include "runtime/samples/files.h"
#include "samples.h"

struct subject {
	const char *path;
	struct zdpu_network *network;
	struct zdpu_compile_options options;
	const char *device;
	const void *compiled;
	size_t compiled_size;
};

static int add(unsigned long *digest, const void *data, size_t size, const struct zdpu_error *err)
{
	if (!data)
		return err->code ?: -EINVAL;
	*digest = crc32_z(*digest, data, size);
	return 0;
}

/* Takes @text. */
static int add_text(unsigned long *digest, char *text, const struct zdpu_error *err)
{
	int ret = add(digest, text, text ? strlen(text) : 0, err);

	free(text);
	return ret;
}

static int add_file(unsigned long *digest, const char *path, struct zdpu_error *err)
{
	struct zdpu_blob *file = zdpu_blob_map(path, err);
	int ret = file ? add(digest, file->data, file->size, err) : err->code;

	zdpu_blob_put(file);
	return ret;
}

static int parse_target(const void *context, unsigned long *digest, struct zdpu_error *err)
{
	const struct subject *subject = context;
	uint64_t fingerprint;

	return zdpu_fingerprint_parse(subject->path, &fingerprint, err) ?:
		       add(digest, &fingerprint, sizeof(fingerprint), err);
}

static int copy_spec(const void *context, unsigned long *digest, struct zdpu_error *err)
{
	const struct subject *subject = context;
	struct zdpu_spec *spec = zdpu_spec_load(subject->path, err);
	char path[4096];
	int ret;

	snprintf(path, sizeof(path), "%s.saved", subject->path);
	ret = spec ? zdpu_spec_save(spec, path, err) : err->code;
	if (!ret)
		ret = add_file(digest, path, err);
	remove(path);
	zdpu_spec_del(spec);
	return ret;
}

static int parse_array(struct zdpu_file_array *stored, const char *path, struct zdpu_error *err)
{
	struct zdpu_blob *file = zdpu_data_file_read(path, err);
	int ret;

	if (!file)
		return err->code;
	ret = zdpu_is_npz(file) ? zdpu_npz_parse(stored, file, "x", true, err) :
				  zdpu_npy_parse(stored, file, err);
	zdpu_blob_put(file);
	return ret;
}

static int copy_array(const void *context, unsigned long *digest, struct zdpu_error *err)
{
	const struct subject *subject = context;
	struct zdpu_file_array stored = { 0 };
	char path[4096];
	int ret;

	snprintf(path, sizeof(path), "%s.saved", subject->path);
	ret = parse_array(&stored, subject->path, err);
	if (!ret)
		ret = zdpu_npz_write(path, (const char *[]){ "x" }, &stored.array, 1, err) ?:
			      add_file(digest, path, err);
	remove(path);
	zdpu_file_array_fini(&stored);
	return ret;
}

/* Labels for three pictures that are fitted and normalised. */
static int read_labelled(const void *context, unsigned long *digest, struct zdpu_error *err)
{
	static const struct zdpu_port_info port = {
		"x", { ZDPU_FIX8, 2, 4, { 1, 3, 5, 5 }, .bytes = 75 }
	};
	static const char *const names[] = { "cat", "dog" };
	static uint8_t pixels[] = { 1, 2, 3, 4, 5, 6 };
	const struct subject *subject = context;
	const struct zdpu_labels from = { sizeof(from), 0, subject->path, NULL, 2, names };
	struct zdpu_samples *samples =
		zdpu_samples_new((const struct zdpu_port_info *[]){ &port }, 1, NULL, err);
	size_t *labels = NULL;
	int ret = samples ? 0 : err->code;
	int8_t input[75];

	for (int i = 0; !ret && i < 3; i++)
		ret = zdpu_samples_add_picture(samples, 0,
					       &(struct zdpu_picture){ pixels, 0, 2, 1, 3 }, err);
	if (!ret)
		ret = zdpu_samples_finish(samples, err) ?:
			      zdpu_samples_read(samples, 0, (void *[]){ input }, err);
	if (!ret) {
		labels = zdpu_samples_labels(samples, &from, err);
		ret = add(digest, labels, 3 * sizeof(*labels), err) ?:
			      add(digest, input, sizeof(input), err);
	}
	free(labels);
	zdpu_samples_del(samples);
	return ret;
}

static int import(const void *context, unsigned long *digest, struct zdpu_error *err)
{
	const struct subject *subject = context;
	struct zdpu_network *network = zdpu_network_open(subject->path, NULL, err);
	int ret = network ? 0 : err->code;

	zdpu_network_del(network);
	return ret;
}

static int quantize(const void *context, unsigned long *digest, struct zdpu_error *err)
{
	const struct subject *subject = context;
	struct zdpu_qdq *qdq = zdpu_qdq_new(subject->network, &subject->options, err);
	int ret = qdq ? add(digest, zdpu_qdq_info(qdq)->data, zdpu_qdq_info(qdq)->bytes, err) :
			err->code;

	zdpu_qdq_del(qdq);
	return ret;
}

static int compile(const void *context, unsigned long *digest, struct zdpu_error *err)
{
	static const struct zdpu_report_options timeline = { sizeof(timeline),
							     ZDPU_REPORT_TIMELINE };
	const struct subject *subject = context;
	struct zdpu_build *build = zdpu_compile(subject->network, &subject->options, err);
	size_t size = 0;
	const void *bytes = build ? zdpu_build_bytes(build, &size, err) : NULL;
	int ret = add(digest, bytes, size, err) ?:
			  add_text(digest, zdpu_build_report(build, &timeline, err), err);

	if (!ret && zdpu_build_code(build, 0, &size))
		ret = add_text(digest, zdpu_build_disassemble(build, 0, err), err);
	zdpu_build_del(build);
	return ret;
}

static int diff(const void *context, unsigned long *digest, struct zdpu_error *err)
{
	const struct subject *subject = context;

	return add_text(digest,
			zdpu_network_diff(subject->network, &subject->options, NULL, NULL, err),
			err);
}

static int infer(const struct zdpu_model *model, struct zdpu_request *request,
		 unsigned long *digest, struct zdpu_error *err)
{
	const struct zdpu_port_info *port;

	for (unsigned int i = 0; (port = zdpu_model_input(model, i)); i++)
		fill_sample(zdpu_request_input(request, i), port->type.dtype, port->type.bytes);
	if (zdpu_request_run(request, err))
		return err->code;
	for (unsigned int i = 0; (port = zdpu_model_output(model, i)); i++)
		add(digest, zdpu_request_output(request, i), port->type.bytes, err);
	return 0;
}

static int load_and_run(const void *context, unsigned long *digest, struct zdpu_error *err)
{
	static const struct zdpu_device_options options = { sizeof(options), 2 };
	const struct subject *subject = context;
	struct zdpu_device *device = zdpu_device_open(subject->device, &options, err);
	struct zdpu_request *request = NULL;
	struct zdpu_model *model = NULL;
	int ret;

	if (device)
		model = zdpu_model_load_memory(device, subject->compiled, subject->compiled_size,
					       NULL, err);
	if (model)
		request = zdpu_request_new(model, err);
	ret = request ? infer(model, request, digest, err) : err->code;
	zdpu_request_del(request);
	zdpu_model_del(model);
	zdpu_device_close(device);
	return ret;
}

static void sweep_build(struct sweep *sweep, struct subject *subject)
{
	static const char *const devices[] = { "emu", "ref" };
	struct zdpu_error err;
	struct zdpu_build *build = zdpu_compile(subject->network, &subject->options, &err);

	subject->compiled = build ? zdpu_build_bytes(build, &subject->compiled_size, &err) : NULL;
	if (subject->compiled) {
		sweep_scenario(sweep, subject->path, compile, subject, SCENARIO_PLAIN);
		for (size_t i = 0; i < ARRAY_SIZE(devices); i++) {
			subject->device = devices[i];
			sweep_scenario(sweep, subject->path, load_and_run, subject,
				       SCENARIO_THREADED);
		}
	}
	zdpu_build_del(build);
}

static void sweep_model(struct sweep *sweep, struct subject *subject)
{
	struct samples samples;
	struct zdpu_error err;

	subject->network = zdpu_network_open(subject->path, NULL, &err);
	if (!subject->network)
		return;
	samples_init(&samples);
	subject->options = (struct zdpu_compile_options){
		.size = sizeof(subject->options),
		.flags = ZDPU_COMPILE_RECOMPILE,
		.threads = 1,
		.calibration = &samples.calibration,
	};
	sweep_scenario(sweep, subject->path, import, subject, SCENARIO_PLAIN);
	sweep_build(sweep, subject);
	sweep_scenario(sweep, subject->path, diff, subject, SCENARIO_PLAIN);

	subject->options.flags |= ZDPU_COMPILE_APPROXIMATE;
	subject->options.format = ZDPU_BUILD_XMODEL;
	sweep_build(sweep, subject);
	subject->options.quantize_flags = ZDPU_QUANTIZE_FINETUNE;
	sweep_scenario(sweep, subject->path, quantize, subject, SCENARIO_PLAIN);
	zdpu_network_del(subject->network);
}

static void sweep_file(struct sweep *sweep, const char *path)
{
	struct subject subject = { path };

	if (zdpu_has_suffix(path, "arch.json"))
		sweep_scenario(sweep, path, parse_target, &subject, SCENARIO_PLAIN);
	else if (zdpu_has_suffix(path, ".json"))
		sweep_scenario(sweep, path, copy_spec, &subject, SCENARIO_PLAIN);
	else if (zdpu_has_suffix(path, ".npy") || zdpu_has_suffix(path, ".npz"))
		sweep_scenario(sweep, path, copy_array, &subject, SCENARIO_PLAIN);
	else if (zdpu_has_suffix(path, ".csv"))
		sweep_scenario(sweep, path, read_labelled, &subject, SCENARIO_PLAIN);
	else
		sweep_model(sweep, &subject);
}

int main(int argc, char **argv)
{
	struct sweep sweep = { .distinct = argc > 1 && !strcmp(argv[1], "--distinct") };

	for (int i = 1 + sweep.distinct; i < argc; i++)
		sweep_file(&sweep, argv[i]);
	printf("%ld allocations were failed: %ld reported, %ld absorbed by system libraries, %ld faults\n",
	       sweep.failures, sweep.failures - sweep.absorbed - sweep.faults, sweep.absorbed,
	       sweep.faults);
	return sweep.faults || !sweep.failures;
}
