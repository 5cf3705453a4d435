// SPDX-License-Identifier: MIT
/* The quantizer on small graphs: positions, equalisation, repairs, the spec and departures. */
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include <zdpu/accuracy.h>

#include "compiler/mismatch.h"
#include "dpu/positions.h"
#include "ir/infer.h"
#include "ir/text.h"
#include "quant/histogram.h"
#include "quant/rounding.h"
#include "quant/spec.h"
#include "support.h"

#define SAMPLES 8
#define MAX_VALUES 1024

static struct zdpu_error err;

/* Uniform noise of some amplitude, for a model with one float input. */
struct noise {
	struct zdpu_calibration source;
	float amplitude;
	size_t count;
};

static int open_noise(void *context, const struct zdpu_calibration_input *inputs,
		      size_t input_count, size_t *samples, struct zdpu_error *error)
{
	((struct noise *)context)->count = inputs[0].bytes / sizeof(float);
	*samples = SAMPLES;
	return 0;
}

static int read_noise(void *context, size_t sample, void *const *data, struct zdpu_error *error)
{
	const struct noise *noise = context;
	uint64_t state = sample + 1;

	for (size_t i = 0; i < noise->count; i++)
		((float *)data[0])[i] =
			noise->amplitude * ((float)random_between(&state, -999, 999) / 999);
	return 0;
}

static const struct zdpu_calibration *noise_init(struct noise *noise, float amplitude)
{
	*noise = (struct noise){ { sizeof(noise->source), noise, open_noise, read_noise },
				 amplitude };
	return &noise->source;
}

static struct zdpu_graph *parse(const char *text)
{
	struct zdpu_graph *graph = zdpu_graph_from_text(text, &err);

	assert_made(graph, &err);
	return graph;
}

static const struct zdpu_node *find(const struct zdpu_graph *graph, const char *name)
{
	zdpu_for_each_node(node, graph)
		if (node->op != ZDPU_OP_CONVERT && !strcmp(node->name, name))
			return node;
	assert_made(NULL, &(struct zdpu_error){ .message = "no such node" });
	return NULL;
}

/* In dB, of the only output, on the samples. */
static double agreement(const struct zdpu_graph *exact, const struct zdpu_graph *other,
			struct noise *noise)
{
	float input[MAX_VALUES], want[MAX_VALUES], have[MAX_VALUES];
	double signal = 0, error = 0;

	for (size_t sample = 0; sample < SAMPLES; sample++) {
		const void *inputs[] = { input };

		read_noise(noise, sample, (void *[]){ input }, &err);
		assert_ok(zdpu_interpret(exact, NULL, inputs, (void *[]){ want }, &err), &err);
		assert_ok(zdpu_interpret(other, NULL, inputs, (void *[]){ have }, &err), &err);
		for (int64_t i = 0; i < zdpu_tensor_elements(exact->outputs.items[0].tensor); i++) {
			signal += (double)want[i] * want[i];
			error += pow((double)want[i] - have[i], 2);
		}
	}
	return 10 * log10(signal / error);
}

static double quantized_agreement(const struct zdpu_graph *source, unsigned int flags)
{
	struct zdpu_graph *graph = zdpu_graph_clone(source, &err);
	struct noise noise;
	struct zdpu_quant_options options = { noise_init(&noise, 1), .flags = flags };
	double decibels;

	assert_ok(zdpu_quantize_graph(graph, &options, &err), &err);
	decibels = agreement(source, graph, &noise);
	zdpu_graph_del(graph);
	return decibels;
}

static void test_least_squares_clips_a_lone_outlier(void **state)
{
	float values[MAX_VALUES];
	uint64_t random = 1;

	for (int i = 0; i < MAX_VALUES; i++)
		values[i] = (float)random_between(&random, -990, 990) / 1000;
	assert_int_equal(zdpu_least_squares_position(values, MAX_VALUES), 7);
	values[0] = 1.05f;
	assert_int_equal(zdpu_least_squares_position(values, MAX_VALUES), 7);
	values[0] = 1.9f;
	assert_int_equal(zdpu_least_squares_position(values, MAX_VALUES), 6);
}

/* Two inputs that are always equal: only the sum of their weights matters. */
static void test_errors_cancel_on_correlated_inputs(void **state)
{
	float covariance[] = { 1, 0, 0.999f, 1 }, steps[] = { 0.4f, 0.4f }, carried[2];

	zdpu_factor_covariance(covariance, 2);
	zdpu_round_together(steps, covariance, 2, carried);
	assert_true(steps[0] == 1 && steps[1] == 0);
}

static const char every_limit[] = "input %%x: float32[1,4,4,4]\n"
				  "const %%w: float32[4,3,3,4] = random(1, -%g, %g)\n"
				  "const %%b: float32[4] = random(2, -%g, %g)\n"
				  "const %%v: float32[4,1,1,4] = random(3)\n"
				  "%%a = conv(%%x, %%w, %%b) pad_before=[1,1] pad_after=[1,1]\n"
				  "%%sum = add(%%a, %%x) act=relu\n"
				  "%%gate = hard_sigmoid(%%a) alpha=0.16666667 beta=0.5\n"
				  "%%product = mul(%%sum, %%gate)\n"
				  "%%swish = hard_swish(%%product)\n"
				  "%%difference = sub(%%swish, %%x)\n"
				  "%%y = conv(%%difference, %%v) act=relu6\n"
				  "output %%y\n";

static void test_extreme_values_get_legal_positions(void **state)
{
	static const float sizes[] = { 0, 1e-30f, 1e-6f, 1, 3e4f, 2e9f };
	const int count = ARRAY_SIZE(sizes);

	for (int i = 0; i < count * count * count; i++) {
		float weight = sizes[i % count], bias = sizes[i / count % count];
		struct noise noise;
		struct zdpu_quant_options options = { noise_init(&noise, sizes[i / count / count]),
						      .flags = i % 2 ? ZDPU_QUANTIZE_FINETUNE : 0 };
		char text[sizeof(every_limit) + 64];
		struct zdpu_repair repair;
		struct zdpu_graph *graph;

		(void)snprintf(text, sizeof(text), every_limit, weight, weight, bias, bias);
		graph = parse(text);
		assert_ok(zdpu_quantize_graph(graph, &options, &err), &err);
		assert_ok(zdpu_graph_verify(graph, &err), &err);
		zdpu_for_each_node(node, graph) {
			if (node->op != ZDPU_OP_CONVERT && node->outputs[0]->dtype != ZDPU_FIX8)
				fail_msg("case %d: '%s' is in float", i, node->name);
			assert_true(zdpu_positions_expressible(node, &repair));
		}
		if (graph->notes.count)
			fail_msg("case %d: %s", i, graph->notes.items[0].text);
		zdpu_graph_del(graph);
	}
}

/* Channels a thousand times apart pass through an add, a concat, pools and a flatten. */
static const char unequal_channels[] =
	"input %x: float32[1,4,4,4]\n"
	"const %w: float32[4,3,3,4] = random(1, -0.2, 0.2)\n"
	"const %d: float32[4,3,3,1] = random(2, -0.4, 0.4)\n"
	"const %spread: float32[4] = [30, 1, 0.03, 0.3]\n"
	"const %small: float32[4] = [0.002, 1, 0.02, 0.1]\n"
	"const %gather: float32[8] = [0.03, 1, 30, 3, 500, 1, 50, 10]\n"
	"const %v: float32[10,32] = random(3)\n"
	"%a = conv(%x, %w) pad_before=[1,1] pad_after=[1,1]\n"
	"%wide = affine(%a, %spread) axis=3 act=relu\n"
	"%b = conv(%wide, %d) pad_before=[1,1] pad_after=[1,1] groups=4\n"
	"%sum = add(%b, %wide)\n"
	"%capped = affine(%a, %small) axis=3 act=relu6\n"
	"%both = concat(%sum, %capped) axis=3\n"
	"%pooled = max_pool(%both) kernel=[2,2] stride=[2,2]\n"
	"%even = affine(%pooled, %gather) axis=3\n"
	"%flat = reshape(%even) shape=[1,32]\n"
	"%y = dense(%flat, %v)\n"
	"output %y\n";

static void test_equalisation_keeps_the_function_and_helps(void **state)
{
	struct zdpu_graph *source = parse(unequal_channels), *graph = parse(unequal_channels);
	struct zdpu_float_forms forms = { 0 };
	struct noise noise;
	struct zdpu_quant_options options = { noise_init(&noise, 1) };

	assert_ok(zdpu_fake_quantize(graph, &options, &forms, &err), &err);
	assert_true(agreement(source, forms.exact, &noise) > 120);
	assert_true(quantized_agreement(source, ZDPU_QUANTIZE_NO_EQUALISE) < 15);
	assert_true(quantized_agreement(source, 0) > 30);
	zdpu_graph_del(source);
	zdpu_graph_del(graph);
	zdpu_float_forms_fini(&forms);
}

static void test_equalisation_leaves_the_ceiling_of_relu6(void **state)
{
	static const char text[] = "input %x: float32[1,8,8,4]\n"
				   "const %w: float32[4,1,1,1] = [20, 7, 0.5, 0.01]\n"
				   "const %v: float32[4,1,1,4] = random(1)\n"
				   "%a = conv(%x, %w) groups=4 act=relu6\n"
				   "%y = conv(%a, %v)\n"
				   "output %y\n";
	struct zdpu_graph *source = parse(text), *graph = parse(text);
	struct zdpu_float_forms forms = { 0 };
	struct noise noise;
	struct zdpu_quant_options options = { noise_init(&noise, 1) };
	const float *weights;

	assert_ok(zdpu_fake_quantize(graph, &options, &forms, &err), &err);
	assert_true(agreement(source, forms.exact, &noise) > 120);
	weights = zdpu_floats(find(forms.exact, "a")->inputs[1]);
	assert_true(weights[0] == 20 && weights[1] == 7 && weights[3] > 0.02f);
	zdpu_graph_del(source);
	zdpu_graph_del(graph);
	zdpu_float_forms_fini(&forms);
}

/* The DPU averages 3x3 by 57/512, and a hard sigmoid's slope is 1/6. */
static void test_factors_move_into_weights(void **state)
{
	static const char text[] = "input %x: float32[1,6,6,4]\n"
				   "const %w: float32[4,1,1,4] = random(1, -3, 3)\n"
				   "const %v: float32[4,1,1,4] = random(2)\n"
				   "%a = conv(%x, %w)\n"
				   "%gate = hard_sigmoid(%a) alpha=0.2 beta=0.5\n"
				   "%mean = avg_pool(%gate) kernel=[3,3]\n"
				   "%y = conv(%mean, %v)\n"
				   "output %y\n";
	struct zdpu_graph *source = parse(text), *graph = parse(text);
	struct zdpu_float_forms forms = { 0 };
	struct noise noise;
	struct zdpu_quant_options options = { noise_init(&noise, 1) };

	assert_ok(zdpu_fake_quantize(graph, &options, &forms, &err), &err);
	zdpu_for_each_node(node, forms.exact)
		assert_true(node->op != ZDPU_OP_HARD_SIGMOID || node->attrs.alpha == 1.0f / 6);
	assert_int_equal(find(forms.exact, "mean")->attrs.factor, 57);
	assert_true(agreement(source, forms.exact, &noise) > 120);
	zdpu_graph_del(source);
	zdpu_graph_del(graph);
	zdpu_float_forms_fini(&forms);
}

static void test_only_inexpressible_positions_are_repaired(void **state)
{
	struct zdpu_graph *graph =
		parse("input %x: fix8@4[1,4,4,4]\n"
		      "const %w: fix8@3[4,1,1,4] = random(1)\n"
		      "const %tiny: fix8@30[4,1,1,4] = fill(64)\n"
		      "const %b: fix8@12[4] = random(2)\n"
		      "%unusual: fix8@-20 = conv(%x, %w, %b)\n"
		      "%fine: fix8@9 = conv(%x, %w)\n"
		      "%far: fix8@12 = conv(%x, %tiny, %b)\n"
		      "%leaky = leaky_relu(%x) alpha=0.1\n"
		      "output %unusual\noutput %fine\noutput %far\noutput %leaky\n");
	const struct zdpu_tensor *tiny = find(graph, "far")->inputs[1];

	assert_ok(zdpu_repair_positions(graph, &err), &err);
	assert_int_equal(find(graph, "unusual")->outputs[0]->position, -20);
	assert_int_equal(find(graph, "unusual")->inputs[2]->position, 12);
	assert_int_equal(find(graph, "fine")->outputs[0]->position, 7);
	assert_int_equal(tiny->position, 27);
	assert_int_equal(*(const int8_t *)tiny->data->data, 8);
	assert_true(find(graph, "leaky")->attrs.alpha == 51.0f / 512);
	assert_int_equal(graph->notes.count, 3);
	assert_non_null(strstr(graph->notes.items[0].text, "0.1 becomes 51/512"));
	assert_non_null(strstr(graph->notes.items[1].text,
			       "'fine': the position of its output moves from 9 to 7"));
	zdpu_graph_del(graph);
}

static void test_a_spec_survives_its_file(void **state)
{
	const struct zdpu_spec_entry entries[] = {
		{ sizeof(entries[0]), ZDPU_SELECT_GLOB, ZDPU_SPEC_FLOAT, "head/\"*" },
		{ sizeof(entries[0]), ZDPU_SELECT_CLASS, ZDPU_SPEC_FLOAT_WEIGHT, "dense" },
		{ sizeof(entries[0]), ZDPU_SELECT_NAME, 0, "add", (const int[]){ 1 }, 1 },
	};
	struct zdpu_spec *spec = zdpu_spec_new(ZDPU_SPEC_PARTIAL, ZDPU_PLACEMENT_INPUTS, &err);
	char path[] = "/tmp/zdpu-spec-XXXXXX";

	close(mkstemp(path));
	for (int i = 0; i < ARRAY_SIZE(entries); i++)
		assert_ok(zdpu_spec_add(spec, &entries[i], &err), &err);
	assert_ok(zdpu_spec_save(spec, path, &err), &err);
	zdpu_spec_del(spec);
	spec = zdpu_spec_load(path, &err);
	unlink(path);
	assert_made(spec, &err);
	assert_true(spec->mode == ZDPU_SPEC_PARTIAL && spec->placement == ZDPU_PLACEMENT_INPUTS);
	assert_int_equal(spec->entries.count, ARRAY_SIZE(entries));
	for (int i = 0; i < ARRAY_SIZE(entries); i++) {
		assert_int_equal(spec->entries.items[i].selector, entries[i].selector);
		assert_int_equal(spec->entries.items[i].flags, entries[i].flags);
		assert_string_equal(spec->entries.items[i].pattern, entries[i].pattern);
		assert_int_equal(spec->entries.items[i].input_count, entries[i].input_count);
	}
	assert_int_equal(spec->entries.items[2].inputs[0], 1);
	zdpu_spec_del(spec);
}

static void test_bad_specs_are_explained(void **state)
{
	static const char *const cases[][2] = {
		{ "", "ends too early" },
		{ "{\n\"mode\": full}", "line 2" },
		{ "[]", "a spec is a JSON object" },
		{ "{\"mode\": \"half\"}", "\"full\" or \"partial\"" },
		{ "{\"layers\": []}", "unknown key \"layers\"" },
		{ "{\"version\": 2}", "\"version\": 1" },
		{ "{\"entries\": [{}]}", "entries[0]: it needs a \"name\"" },
		{ "{\"entries\": [{\"name\": \"a\", \"glob\": \"b\"}]}", "keep one" },
		{ "{\"entries\": [{\"name\": \"a\", \"input\": 0}]}", "true or false" },
		{ "{\"entries\": [{\"name\": \"a\", \"inputs\": [\"x\"]}]}", "list of indices" },
	};

	for (int i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_null(zdpu_spec_parse(cases[i][0], strlen(cases[i][0]), &err));
		assert_message(&err, cases[i][1]);
	}
}

static void test_a_faulty_program_is_found_out(void **state)
{
	struct zdpu_network *network =
		zdpu_network_open_memory(unequal_channels, strlen(unequal_channels), NULL, &err);
	struct zdpu_device *device = zdpu_device_open("emu", NULL, &err);
	struct noise noise;
	struct zdpu_compile_options options = { sizeof(options),
						.calibration = noise_init(&noise, 1) };
	struct zdpu_build *build = zdpu_compile(network, &options, &err);
	struct zdpu_mismatch departure;
	struct zdpu_sampler samples;
	struct zdpu_context job;
	struct zdpu_blob *weights;

	assert_made(build, &err);
	assert_ok(zdpu_context_init(&job, network, &options, &err), &err);
	assert_ok(zdpu_sampler_open(&samples, &noise.source, network->graph, &err), &err);
	assert_ok(zdpu_find_mismatch(&departure, &job, build, device, &samples), &err);
	assert_null(departure.tensor);

	/* The device has its file by now, so this changes only what the reference expects. */
	weights = find(build->exe->graph, "b")->inputs[1]->data;
	memset(weights->data, 0, weights->size);
	assert_ok(zdpu_find_mismatch(&departure, &job, build, device, &samples), &err);
	assert_made(departure.tensor, &err);
	assert_string_equal(departure.tensor->name, "y");
	assert_true(departure.differing > 0 && departure.expected != departure.actual);

	zdpu_build_del(departure.build);
	zdpu_sampler_close(&samples);
	zdpu_context_fini(&job);
	zdpu_build_del(build);
	zdpu_device_close(device);
	zdpu_network_del(network);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_least_squares_clips_a_lone_outlier),
		cmocka_unit_test(test_errors_cancel_on_correlated_inputs),
		cmocka_unit_test(test_extreme_values_get_legal_positions),
		cmocka_unit_test(test_equalisation_keeps_the_function_and_helps),
		cmocka_unit_test(test_equalisation_leaves_the_ceiling_of_relu6),
		cmocka_unit_test(test_factors_move_into_weights),
		cmocka_unit_test(test_only_inexpressible_positions_are_repaired),
		cmocka_unit_test(test_a_spec_survives_its_file),
		cmocka_unit_test(test_bad_specs_are_explained),
		cmocka_unit_test(test_a_faulty_program_is_found_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
