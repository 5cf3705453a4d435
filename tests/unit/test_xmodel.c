// SPDX-License-Identifier: MIT
/* Writing .xmodel files and reading them back. tests/e2e/test_xmodel.py judges each side alone. */
#include <stdio.h>

#include "formats/compiled.h"
#include "formats/xmodel/xmodel.h"
#include "executables.h"
#include "support.h"

static const char fixed_operands[] = "input %x: fix8@4[1,6,8,4]\n"
				     "input %z: fix8@3[1,6,8,4]\n"
				     "const %w: fix8@8[6,3,2,4] = random(1)\n"
				     "const %g: fix8@8[6,3,2,2] = random(2)\n"
				     "const %d: fix8@7[8,3,2,1] = random(3)\n"
				     "const %b: fix8@15[6] = random(4)\n"
				     "const %m: fix8@7[5,4] = random(5)\n"
				     "const %c: fix8@6[4] = random(6)\n"
				     "const %n: int64[] = fill(2)\n";
static const char float_operands[] = "input %x: float32[1,6,8,4]\n"
				     "input %z: float32[1,6,8,4]\n"
				     "const %w: float32[6,3,2,4] = random(1)\n"
				     "const %g: float32[6,3,2,2] = random(2)\n"
				     "const %d: float32[8,3,2,1] = random(3)\n"
				     "const %b: float32[6] = random(4)\n"
				     "const %m: float32[5,4] = random(5)\n"
				     "const %c: float32[4] = random(6)\n"
				     "const %n: int64[] = fill(2)\n";

/* Where AMD has an op for it. */
enum {
	NOWHERE,
	ON_FIX8 = 1,
	ON_FLOAT = 2,
	ON_BOTH = 3
};

static const struct {
	const char *node;
	int where;
} nodes[] = {
	{ "conv(%x, %w, %b) stride=[2,1] pad_before=[1,0] pad_after=[2,1] act=relu6", ON_BOTH },
	{ "conv(%x, %g) groups=2 dilation=[2,3] act=leaky", ON_BOTH },
	{ "conv(%x, %d) groups=4 act=relu", ON_BOTH },
	{ "conv_transpose(%x, %w, %b) stride=[2,3] pad_before=[1,0]", ON_BOTH },
	{ "conv_transpose(%x, %d) groups=4 stride=[2,2]", ON_BOTH },
	{ "conv_transpose(%x, %w) stride=[2,2] pad_after=[-1,-1]", NOWHERE },
	{ "dense(%x, %m) act=relu", ON_BOTH },
	{ "affine(%x, %c) axis=3", ON_FLOAT },
	{ "max_pool(%x) kernel=[3,2] stride=[1,2] pad_after=[1,0]", ON_BOTH },
	{ "avg_pool(%x) kernel=[2,3] pad_before=[1,1] count_pad=true", ON_BOTH },
	{ "avg_pool(%x) kernel=[2,3] pad_before=[1,1]", ON_FLOAT },
	{ "avg_pool(%x) kernel=[3,3]", ON_FLOAT },
	{ "avg_pool(%x) kernel=[3,3] factor=7 shift=6", ON_FIX8 },
	{ "add(%x, %z) act=relu", ON_BOTH },
	{ "add(%x, %c)", ON_BOTH },
	{ "mul(%x, %z)", ON_BOTH },
	{ "sub(%x, %z)", ON_FLOAT },
	{ "max(%x, %z)", ON_BOTH },
	{ "relu(%x)", ON_BOTH },
	{ "clip(%x) beta=6", ON_BOTH },
	{ "clip(%x) beta=2", NOWHERE },
	{ "leaky_relu(%x) alpha=0.2", ON_BOTH },
	{ "hard_sigmoid(%x) alpha=0.16666667 beta=0.5", ON_BOTH },
	{ "hard_swish(%x)", ON_FLOAT },
	{ "silu(%x)", ON_BOTH },
	{ "sigmoid(%x)", ON_BOTH },
	{ "erf(%x)", NOWHERE },
	{ "reduce_max(%x) axes=[1,3]", ON_BOTH },
	{ "reduce_mean(%x) axes=[1,2] keep_dims=true", ON_FLOAT },
	{ "softmax(%x) axis=2", ON_FLOAT },
	{ "reshape(%x) shape=[8,24]", ON_BOTH },
	{ "transpose(%x) perm=[0,3,1,2]", ON_BOTH },
	{ "slice(%x) shape=[1,2,3,4] begin=[0,1,2,0] step=[1,3,2,1]", ON_BOTH },
	{ "concat(%x, %z, %x) axis=2", ON_BOTH },
	{ "pad(%x) before=[0,1,2,0] after=[0,0,1,3] value=1.5", ON_BOTH },
	{ "pad(%x) before=[0,2,2,0] pad_mode=reflect", ON_BOTH },
	{ "gather(%x, %n) axis=1", NOWHERE },
	{ "depth_to_space(%x) count=2", ON_FIX8 },
	{ "space_to_depth(%x) count=2", ON_FIX8 },
	{ "resize(%x) shape=[1,12,24,4] rounding=floor", ON_BOTH },
	{ "resize(%x) shape=[1,7,5,4] filter=linear coordinates=half_pixel", ON_FLOAT },
	{ "resize(%x) shape=[1,12,16,4] filter=linear coordinates=half_pixel", ON_BOTH },
	{ "resize(%x) shape=[1,9,9,4] filter=linear coordinates=align_corners", ON_BOTH },
};

static int write_xmodel(const struct zdpu_executable *exe, struct zdpu_blob **file,
			struct zdpu_error *err)
{
	struct zdpu_buffer bytes = { 0 };
	int ret = zdpu_xmodel_write(exe, &bytes, err);

	*file = ret ? NULL : zdpu_blob_copy(bytes.data, bytes.size, err);
	zdpu_buffer_fini(&bytes);
	return ret;
}

/* Deletes @exe. Gives whether the file has an op that only zdpu knows. */
static bool assert_round_trip(struct zdpu_executable *exe, const char *device)
{
	struct zdpu_blob *xmodel, *original;
	struct zdpu_error err;
	bool own;

	assert_ok(write_xmodel(exe, &xmodel, &err), &err);
	assert_int_equal(zdpu_xmodel_kind(xmodel), ZDPU_XMODEL_COMPILED);
	original = file_of(exe);
	assert_same_results(original, device, xmodel, device);
	assert_same_results(original, device, xmodel, "ref");
	own = memmem(xmodel->data, xmodel->size, "zdpu::", strlen("zdpu::"));
	zdpu_blob_put(original);
	zdpu_blob_put(xmodel);
	return own;
}

static void assert_refused(struct zdpu_executable *exe, const char *words)
{
	struct zdpu_error err;
	struct zdpu_blob *file;

	assert_int_equal(write_xmodel(exe, &file, &err), -ENOTSUP);
	assert_message(&err, words);
	assert_message(&err, "write a .zdpu instead");
	zdpu_executable_del(exe);
}

/* The node as part 0, and a DPU part so that there is one. */
static struct zdpu_executable *image_with(const char *node, bool fixed, const char *devices)
{
	char text[2048];

	snprintf(
		text, sizeof(text),
		"%sinput %%i: fix8@0[1,1,1,1]\n%%y%s = %s part=0\n%%o: fix8@0 = relu(%%i) part=1\noutput %%y\noutput %%o\n",
		fixed ? fixed_operands : float_operands, fixed ? ": fix8@3" : "", node);
	return image_from_text(text, devices);
}

static void cpu_nodes_are_written_exactly_or_refused(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(nodes); i++) {
		for (int type = ON_FIX8; type <= ON_FLOAT; type++) {
			struct zdpu_executable *exe =
				image_with(nodes[i].node, type == ON_FIX8, "ce");

			if (nodes[i].where & type)
				assert_false(assert_round_trip(exe, "ref"));
			else
				assert_refused(exe, "node 'y': AMD's runtime has no CPU op");
		}
	}
}

static void any_node_can_be_in_a_dpu_part(void **state)
{
	size_t own = 0;

	for (size_t i = 0; i < ARRAY_SIZE(nodes); i++)
		own += assert_round_trip(image_with(nodes[i].node, true, "ee"), "ref");
	assert_in_range(own, 1, ARRAY_SIZE(nodes) - 15);
}

static void programs_and_ports_survive(void **state)
{
	static const char text[] =
		"input %x: float32[1,3,6,6]\n"
		"const %w: fix8@8[8,3,3,3] = random(1)\n"
		"const %v: fix8@7[8,1,1,8] = random(2)\n"
		"%t = transpose(%x) perm=[0,2,3,1]\n"
		"%q: fix8@4 = convert(%t) dtype=fix8 rounding=half_even\n"
		"%a: fix8@3 = conv(%q, %w) act=relu part=0\n"
		"%b: fix8@3 = conv(%a, %v) part=0\n"
		"%c: fix8@4 = silu(%b) part=1\n"
		"%n = arg_max(%b) axis=3 part=1\n"
		"%d: fix8@3 = conv(%c, %v) part=2\n"
		"%e: fix8@3 = add(%d, %a) part=2\n"
		"%y = convert(%e)\n"
		"output %y\noutput %y as \"q\"\noutput %a\noutput %n\noutput %x as \"same\"\n";

	assert_false(assert_round_trip(image_from_text(text, "dcd"), "emu"));
}

static void what_the_format_lacks_is_named(void **state)
{
	static const char *const ending =
		"input %i: fix8@0[1,1,1,1]\n%o: fix8@0 = relu(%i) part=1\n";
	struct zdpu_executable *exe = image_with("relu(%x)", true, "ce");
	char text[512];

	exe->parts.items[1].program.regions[5] =
		(struct zdpu_program_region){ ZDPU_REGION_WORKSPACE, 1 };
	assert_refused(exe, "part 1: its program uses region 5");
	assert_refused(image_with("relu(%x)", true, "cc"), "no part of the model runs on the DPU");
	assert_refused(image_with("less(%x, %z)", false, "ce"), "no type bool");
	snprintf(
		text, sizeof(text),
		"input %%x: float32[4]\n%%v, %%k = top_k(%%x) count=2 part=0\n%soutput %%v\noutput %%o\n",
		ending);
	assert_refused(image_from_text(text, "ce"), "top_k has 2 results");
}

static void vendor_files_run_whole_and_survive(void **state)
{
	static const char *const names[] = { "xmodel/pynq_mnist_v25_b4096.xmodel",
					     "xmodel/mnist_cnn4_b4096.xmodel" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		struct zdpu_error err;
		char path[PATH_MAX];
		struct zdpu_blob *file = zdpu_blob_map(model_path(path, names[i]), &err);
		struct zdpu_executable *exe;

		assert_made(file, &err);
		exe = zdpu_executable_read(file, &err);
		assert_made(exe, &err);
		assert_false(assert_round_trip(exe, "emu"));
		zdpu_blob_put(file);
	}
}

static void cut_off_files_are_refused(void **state)
{
	struct zdpu_executable *exe = image_with(nodes[0].node, true, "ce");
	struct zdpu_error err;
	struct zdpu_blob *file;

	assert_ok(write_xmodel(exe, &file, &err), &err);
	for (size_t size = 0; size < file->size; size++) {
		struct zdpu_blob *cut = zdpu_blob_copy(file->data, size, &err);

		assert_null(zdpu_executable_read(cut, &err));
		if (size > 64)
			assert_message(&err, "cut off");
		zdpu_blob_put(cut);
	}
	zdpu_blob_put(file);
	zdpu_executable_del(exe);
}

/* The sanitizers are the judge. Whatever is still accepted must pass for a .zdpu as well. */
static void damaged_files_are_harmless(void **state)
{
	const char *rounds = getenv("ZDPU_CASES");
	size_t accepted = 0, refused = 0;
	uint64_t seed = 1;

	for (size_t i = 0; i < 2 * ARRAY_SIZE(nodes); i++) {
		bool on_cpu = i % 2 && nodes[i / 2].where & ON_FLOAT;
		struct zdpu_executable *exe =
			image_with(nodes[i / 2].node, !on_cpu, on_cpu ? "ce" : "ee");
		struct zdpu_error err;
		struct zdpu_blob *file;

		assert_ok(write_xmodel(exe, &file, &err), &err);
		zdpu_executable_del(exe);
		for (long round = rounds ? strtol(rounds, NULL, 0) : 50; round > 0; round--) {
			struct zdpu_blob *copy = zdpu_blob_copy(file->data, file->size, &err);

			assert_made(copy, &err);
			((uint8_t *)copy->data)[random_next(&seed) % copy->size] ^=
				1 << random_next(&seed) % 8;
			zdpu_graph_del(zdpu_xmodel_import(copy, &err));
			exe = zdpu_executable_read(copy, &err);
			*(exe ? &accepted : &refused) += 1;
			if (exe)
				zdpu_blob_put(file_of(exe));
			zdpu_blob_put(copy);
		}
		zdpu_blob_put(file);
	}
	assert_true(accepted && refused > accepted / 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cpu_nodes_are_written_exactly_or_refused),
		cmocka_unit_test(any_node_can_be_in_a_dpu_part),
		cmocka_unit_test(programs_and_ports_survive),
		cmocka_unit_test(what_the_format_lacks_is_named),
		cmocka_unit_test(vendor_files_run_whole_and_survive),
		cmocka_unit_test(cut_off_files_are_refused),
		cmocka_unit_test(damaged_files_are_harmless),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
