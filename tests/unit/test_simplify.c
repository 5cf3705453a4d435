// SPDX-License-Identifier: MIT
/*
 * Each case is a graph and the operators that simplifying must leave. Whatever is left has to give
 * the original's results on the reference interpreter: exactly, unless they are float.
 */
#include "support.h"

#include <math.h>
#include <stdio.h>

#include "cpu/cpu.h"
#include "cpu/element.h"
#include "ir/builder.h"
#include "ir/text.h"
#include "simplify/simplify.h"

#define MAX_PORTS 16

#define IMAGE "input %x: float32[1,6,8,4]\n"
#define PLANES "input %x: float32[1,4,6,8]\n"
#define WEIGHTS "const %w: float32[4,3,3,4] = random(1)\n"
#define SAME " pad_before=[1,1] pad_after=[1,1]"
#define SCALAR(name, value) "const %" name ": float32[] = [" #value "]\n"
#define VECTOR(name, seed) "const %" name ": float32[4] = random(" #seed ")\n"
#define GRID SCALAR("step", 0.05) "const %zero: int8[] = [3]\n"
/* A convolution as the ONNX importer leaves it. */
#define NCHW_CONV(to, from)                                 \
	"%" to "1 = transpose(%" from ") perm=[0,2,3,1]\n"  \
	"%" to "2 = conv(%" to "1, %w)" SAME "\n%" to " = " \
	"transpose(%" to "2) perm=[0,3,1,2]\n"
/* NHWC seen as NCHW in %p, and %q taken back to NHWC as the result. */
#define FROM_IMAGE IMAGE "%p = transpose(%x) perm=[0,3,1,2]\n"
#define TO_IMAGE "%y = transpose(%q) perm=[0,2,3,1]\n"

struct example {
	const char *name, *expected, *text; /* whose output is %y */
};

static const struct example examples[] = {
	{ "constants are folded", "mul",
	  IMAGE VECTOR("a", 1) "%b = exp(%a)\n%c = add(%a, %b)\n%y = mul(%x, %c)\n" },
	{ "identities go", "tanh",
	  IMAGE SCALAR("one", 1) "%a = mul(%one, %x)\n%b = max_pool(%a) kernel=[1,1]\n"
				 "%c = concat(%b) axis=1\n%y = tanh(%c)\n" },
	{ "and empty parts", "tanh",
	  IMAGE "%a = slice(%x) shape=[1,0,8,4]\n%b = concat(%a, %x) axis=1\n%y = tanh(%b)\n" },
	{ "a reversal is no identity", "slice",
	  IMAGE "%y = slice(%x) shape=[1,6,8,4] begin=[0,5,0,0] step=[1,-1,1,1]\n" },
	{ "slices compose", "slice",
	  IMAGE "%a = slice(%x) shape=[1,3,8,4] begin=[0,1,0,0] step=[1,2,1,1]\n"
		"%y = slice(%a) shape=[1,2,4,4] begin=[0,2,1,0] step=[1,-1,2,1]\n" },
	{ "an even gather is a slice", "slice",
	  IMAGE "const %i: int32[3] = [-1,4,1]\n%y = gather(%x, %i) axis=2\n" },
	{ "a quotient that is floored stays one", "div floor",
	  IMAGE SCALAR("n", 49) "%a = div(%x, %n)\n%y = floor(%a)\n" },
	{ "common subexpressions", "exp add",
	  IMAGE "%a = exp(%x)\n%b = exp(%x)\n%y = add(%a, %b)\n" },
	{ "other attributes, other values", "elu elu add",
	  IMAGE "%a = elu(%x) alpha=1\n%b = elu(%x) alpha=2\n%y = add(%a, %b)\n" },

	{ "batch norm and ReLU", "conv+relu",
	  IMAGE WEIGHTS VECTOR("g", 2) VECTOR("b", 3) "%a = conv(%x, %w)\n"
						      "%n = affine(%a, %g, %b) axis=3\n"
						      "%y = relu(%n)\n" },
	{ "batch norm in pieces", "conv_transpose+relu6",
	  IMAGE WEIGHTS VECTOR("g", 2) VECTOR("b", 3) "%a = conv_transpose(%x, %w, %b)\n"
						      "%c = sub(%a, %b)\n%d = div(%c, %g)\n"
						      "%y = clip(%d) alpha=0 beta=6\n" },
	{ "a lone batch norm", "affine",
	  IMAGE VECTOR("g", 2) VECTOR("b", 3) "%a = sub(%x, %b)\n%y = mul(%a, %g)\n" },
	{ "a bias along the width is none", "conv add",
	  IMAGE WEIGHTS
	  "const %b: float32[6,1] = random(2)\n%a = conv(%x, %w)\n%y = add(%a, %b)\n" },
	{ "nothing folds through an activation", "conv+relu mul",
	  IMAGE WEIGHTS VECTOR("g", 2) "%a = conv(%x, %w) act=relu\n%y = mul(%a, %g)\n" },
	{ "nor into a layer with two readers", "conv relu add",
	  IMAGE WEIGHTS "%a = conv(%x, %w)\n%b = relu(%a)\n%y = add(%a, %b)\n" },
	{ "matmul and bias", "dense+relu",
	  IMAGE VECTOR("b", 3) SCALAR("z", 0) "const %w: float32[4,4] = random(1)\n"
					      "%a = matmul(%x, %w)\n%c = add(%b, %a)\n"
					      "%y = max(%z, %c)\n" },
	{ "rows flattened around a dense layer", "dense",
	  IMAGE VECTOR(
		  "b",
		  3) "const %w: float32[4,4] = random(1)\n%f = reshape(%x) shape=[48,4]\n"
		     "%a = matmul(%f, %w)\n%u = reshape(%a) shape=[1,6,8,4]\n%y = add(%u, %b)\n" },
	{ "ReLU after a pool", "conv+relu max_pool",
	  IMAGE WEIGHTS "%a = conv(%x, %w)\n%b = max_pool(%a) kernel=[2,2]\n%y = relu(%b)\n" },
	{ "only the DPU's slope is fused", "conv+leaky conv leaky_relu",
	  IMAGE WEIGHTS "%a = conv(%x, %w)\n%b = leaky_relu(%a) alpha=0.1015625\n"
			"%c = conv(%b, %w)\n%y = leaky_relu(%c) alpha=0.1\n" },

	{ "pad and convolution", "conv",
	  IMAGE WEIGHTS "%a = pad(%x) before=[0,0,2,0] after=[0,1,1,0]\n%y = conv(%a, %w)" SAME
			"\n" },
	{ "a reflection stays", "pad conv",
	  IMAGE WEIGHTS "%a = pad(%x) before=[0,1,1,0] pad_mode=reflect\n%y = conv(%a, %w)\n" },
	{ "pad and average", "avg_pool",
	  IMAGE "%a = pad(%x) before=[0,1,1,0]\n%y = avg_pool(%a) kernel=[3,3]\n" },
	{ "an average that skips its own padding", "pad avg_pool",
	  IMAGE "%a = pad(%x) before=[0,1,1,0]\n%y = avg_pool(%a) kernel=[3,3]" SAME "\n" },
	{ "zeroes can win a maximum", "pad max_pool",
	  IMAGE "%a = pad(%x) before=[0,1,1,0]\n%y = max_pool(%a) kernel=[2,2]\n" },
	{ "but not after a ReLU", "relu max_pool",
	  IMAGE "%r = relu(%x)\n%a = pad(%r) before=[0,1,1,0]\n%y = max_pool(%a) kernel=[2,2]\n" },
	{ "a causal crop", "conv",
	  IMAGE WEIGHTS "%a = conv(%x, %w) pad_before=[0,2] pad_after=[0,2]\n"
			"%y = slice(%a) shape=[1,4,8,4]\n" },
	{ "a cropped transposed convolution", "conv_transpose",
	  IMAGE WEIGHTS "%a = conv_transpose(%x, %w) stride=[2,2]\n"
			"%y = slice(%a) shape=[1,12,15,4] begin=[0,0,1,0]\n" },

	{ "a residual block", "transpose conv+relu conv add+relu transpose",
	  PLANES WEIGHTS NCHW_CONV("a", "x") "%r = relu(%a)\n" NCHW_CONV(
		  "b", "r") "%s = add(%b, %x)\n%y = relu(%s)\n" },
	{ "what precedes the first layer", "transpose affine conv transpose",
	  PLANES WEIGHTS "const %m: float32[4,1,1] = random(2)\n%a = sub(%x, %m)\n"
			 "%b = mul(%a, %m)\n" NCHW_CONV("y", "b") },
	{ "squeeze and excite", "reduce_mean reshape dense sigmoid reshape mul",
	  FROM_IMAGE
	  "const %w: float32[4,4] = random(1)\n"
	  "%m = reduce_mean(%p) axes=[2,3]\n%d = dense(%m, %w)\n"
	  "%g = reshape(%d) shape=[1,4,1,1]\n%s = sigmoid(%g)\n%q = mul(%p, %s)\n" TO_IMAGE },
	{ "axes follow the layout", "slice softmax concat pad",
	  FROM_IMAGE "%a = slice(%p) shape=[1,2,6,8] begin=[0,1,0,0]\n%b = softmax(%a) axis=1\n"
		     "%c = concat(%p, %b) axis=1\n%q = pad(%c) before=[0,1,2,3]\n" TO_IMAGE },
	{ "a class for each pixel", "arg_max", FROM_IMAGE "%y = arg_max(%p) axis=1\n" },
	{ "patches become tokens", "reshape",
	  FROM_IMAGE "%a = reshape(%p) shape=[1,4,48]\n%y = transpose(%a) perm=[0,2,1]\n" },
	{ "flatten", "reshape dense",
	  FROM_IMAGE "const %w: float32[5,192] = random(1)\n%f = reshape(%p) shape=[1,192]\n"
		     "%y = dense(%f, %w)\n" },
	{ "unflatten", "dense+relu reshape conv transpose",
	  "input %x: float32[1,5]\nconst %v: float32[192,5] = random(2)\n" WEIGHTS
	  "%d = dense(%x, %v)\n%u = reshape(%d) shape=[1,4,6,8]\n%r = relu(%u)\n" NCHW_CONV("y",
											    "r") },
	{ "a signal", "transpose reshape conv+relu conv",
	  "input %x: float32[1,4,9]\nconst %w: float32[4,1,3,4] = random(1)\n"
	  "%p = pad(%x) before=[0,0,2]\n%a = transpose(%p) perm=[0,2,1]\n"
	  "%b = reshape(%a) shape=[1,1,11,4]\n%c = conv(%b, %w)\n%d = reshape(%c) shape=[1,9,4]\n"
	  "%e = transpose(%d) perm=[0,2,1]\n%r = relu(%e)\n%f = transpose(%r) perm=[0,2,1]\n"
	  "%g = reshape(%f) shape=[1,1,9,4]\n%y = conv(%g, %w)\n" },

	{ "channel shuffle", "gather",
	  FROM_IMAGE "%a = reshape(%p) shape=[1,2,2,6,8]\n%b = transpose(%a) perm=[0,2,1,3,4]\n"
		     "%q = reshape(%b) shape=[1,4,6,8]\n" TO_IMAGE },
	{ "a shuffle before a layer", "conv",
	  IMAGE WEIGHTS "const %i: int64[4] = [2,0,3,1]\n%a = gather(%x, %i) axis=3\n"
			"%y = conv(%a, %w)\n" },
	{ "pixel shuffle", "conv depth_to_space",
	  IMAGE "const %w: float32[8,1,1,4] = random(1)\nconst %bias: float32[8] = random(2)\n"
		"%c = conv(%x, %w, %bias)\n%p = transpose(%c) perm=[0,3,1,2]\n"
		"%a = reshape(%p) shape=[1,2,2,2,6,8]\n%b = transpose(%a) perm=[0,1,4,2,5,3]\n"
		"%q = reshape(%b) shape=[1,2,12,16]\n" TO_IMAGE },
	{ "space to depth", "space_to_depth",
	  IMAGE "%a = reshape(%x) shape=[1,3,2,4,2,4]\n%b = transpose(%a) perm=[0,1,3,2,4,5]\n"
		"%y = reshape(%b) shape=[1,3,4,16]\n" },
	{ "focus", "space_to_depth gather",
	  IMAGE "%a = slice(%x) shape=[1,3,4,4] step=[1,2,2,1]\n"
		"%b = slice(%x) shape=[1,3,4,4] step=[1,2,2,1] begin=[0,1,0,0]\n"
		"%c = slice(%x) shape=[1,3,4,4] step=[1,2,2,1] begin=[0,0,1,0]\n"
		"%d = slice(%x) shape=[1,3,4,4] step=[1,2,2,1] begin=[0,1,1,0]\n"
		"%y = concat(%a, %b, %c, %d) axis=3\n" },
	{ "upsampling by repeats", "resize",
	  IMAGE "%a = reshape(%x) shape=[1,6,1,8,4]\n%b = tile(%a) shape=[1,6,2,8,4]\n"
		"%c = reshape(%b) shape=[1,12,8,4]\n%d = reshape(%c) shape=[1,12,8,1,4]\n"
		"%e = expand(%d) shape=[1,12,8,3,4]\n%y = reshape(%e) shape=[1,12,24,4]\n" },
	{ "dilation by space to batch", "conv+relu",
	  IMAGE WEIGHTS
	  "%p = pad(%x) before=[0,2,3,0] after=[0,2,4,0]\n"
	  "%a = reshape(%p) shape=[1,5,2,5,3,4]\n%b = transpose(%a) perm=[2,4,0,1,3,5]\n"
	  "%c = reshape(%b) shape=[6,5,5,4]\n%d = conv(%c, %w)\n"
	  "%e = reshape(%d) shape=[2,3,1,3,3,4]\n%f = transpose(%e) perm=[2,3,0,4,1,5]\n"
	  "%g = reshape(%f) shape=[1,6,9,4]\n%h = slice(%g) shape=[1,6,8,4]\n"
	  "%y = relu(%h)\n" },

	{ "SiLU", "silu", IMAGE "%s = sigmoid(%x)\n%y = mul(%s, %x)\n" },
	{ "Mish", "mish", IMAGE "%s = softplus(%x)\n%t = tanh(%s)\n%y = mul(%x, %t)\n" },
	{ "hard sigmoid", "conv hard_sigmoid",
	  IMAGE WEIGHTS SCALAR("three", 3) SCALAR("six", 6) "%c = conv(%x, %w)\n"
							    "%a = add(%c, %three)\n"
							    "%b = clip(%a) alpha=0 beta=6\n"
							    "%y = div(%b, %six)\n" },
	{ "hard sigmoid of old Keras", "hard_sigmoid",
	  IMAGE SCALAR("k", 0.2) SCALAR("half", 0.5) SCALAR("one", 1)
		  SCALAR("z", 0) "%a = mul(%x, %k)\n%b = add(%a, %half)\n%c = min(%b, %one)\n"
				 "%y = max(%c, %z)\n" },
	{ "hard swish", "hard_swish",
	  IMAGE SCALAR("three", 3) SCALAR("k", 0.16666667) "%a = add(%x, %three) act=relu6\n"
							   "%b = mul(%x, %a)\n%y = mul(%b, %k)\n" },
	{ "another gate is no hard swish", "hard_sigmoid mul",
	  IMAGE "%a = hard_sigmoid(%x) alpha=0.2 beta=0.5\n%y = mul(%x, %a)\n" },
	{ "GELU", "gelu",
	  IMAGE SCALAR("root", 1.4142135) SCALAR("one", 1)
		  SCALAR("half", 0.5) "%a = div(%x, %root)\n%b = erf(%a)\n%c = add(%b, %one)\n"
				      "%d = mul(%x, %c)\n%y = mul(%d, %half)\n" },
	{ "GELU by tanh", "gelu_tanh",
	  IMAGE SCALAR("root", 0.7978846) SCALAR("one", 1) SCALAR("half", 0.5) SCALAR("three", 3)
		  SCALAR("k", 0.044715) "%a = pow(%x, %three)\n%b = mul(%k, %a)\n%c = add(%x, %b)\n"
					"%d = mul(%c, %root)\n%e = tanh(%d)\n%f = add(%e, %one)\n"
					"%g = mul(%half, %x)\n%y = mul(%g, %f)\n" },
	{ "leaky ReLU", "leaky_relu",
	  IMAGE SCALAR("k", 0.1) "%a = mul(%x, %k)\n%y = max(%a, %x)\n" },
	{ "layer norm", "normalize",
	  IMAGE SCALAR("two", 2)
		  SCALAR("eps", 0.01) "%m = reduce_mean(%x) axes=[3] keep_dims=true\n"
				      "%d = sub(%x, %m)\n%s = pow(%d, %two)\n"
				      "%v = reduce_mean(%s) axes=[3] keep_dims=true\n"
				      "%e = add(%v, %eps)\n%r = sqrt(%e)\n"
				      "%y = div(%d, %r)\n" },

	{ "nothing crosses a fake quantization", "conv fake_quant relu",
	  IMAGE WEIGHTS GRID
	  "%a = conv(%x, %w)\n%b = fake_quant(%a, %step, %zero)\n%y = relu(%b)\n" },
	{ "quantized weights are not scaled", "fake_quant conv mul",
	  IMAGE WEIGHTS GRID VECTOR("g", 2) "%v = fake_quant(%w, %step, %zero)\n"
					    "%a = conv(%x, %v)\n%y = mul(%a, %g)\n" },
	{ "but they are rearranged", "fake_quant reshape fake_quant dense",
	  FROM_IMAGE GRID
	  "const %w: float32[192,2] = random(1)\nconst %s: float32[2] = [0.1,0.01]\n"
	  "%v = fake_quant(%w, %s, %zero) axis=1\n"
	  "%a = fake_quant(%p, %step, %zero)\n%f = reshape(%a) shape=[1,192]\n"
	  "%b = fake_quant(%f, %step, %zero)\n%y = matmul(%b, %v)\n" },

	{ "fix8 layout, pad and ReLU", "conv+relu",
	  "input %x: fix8@4[1,6,8,4]\nconst %w: fix8@9[4,3,3,4] = random(1)\n"
	  "%p = transpose(%x) perm=[0,3,1,2]\n%z = pad(%p) before=[0,0,1,1]\n"
	  "%t = transpose(%z) perm=[0,2,3,1]\n%c: fix8@3 = conv(%t, %w)\n"
	  "%u = transpose(%c) perm=[0,3,1,2]\n%q = relu(%u)\n" TO_IMAGE },
	{ "a fix8 movement that rounds stays", "reshape reshape",
	  "input %x: fix8@4[6,8]\n%a: fix8@1 = reshape(%x) shape=[48]\n"
	  "%y: fix8@4 = reshape(%a) shape=[6,8]\n" },
	{ "and so does a fix8 batch norm", "conv affine",
	  "input %x: fix8@4[1,6,8,4]\nconst %w: fix8@9[4,3,3,4] = random(1)\n"
	  "const %g: fix8@7[4] = random(2)\n%c = conv(%x, %w)\n%y = affine(%c, %g) axis=3\n" },
};

static struct zdpu_error err;

static struct zdpu_graph *parse(const char *text)
{
	struct zdpu_buffer whole = { 0 };
	struct zdpu_graph *graph;

	zdpu_buffer_printf(&whole, "%soutput %%y\n", text);
	graph = zdpu_graph_from_text(whole.data, &err);
	assert_made(graph, &err);
	zdpu_buffer_fini(&whole);
	return graph;
}

static void *random_values(const struct zdpu_tensor *tensor, uint64_t *seed)
{
	void *data = malloc(zdpu_tensor_bytes(tensor) + 1);

	for (int64_t i = 0; i < zdpu_tensor_elements(tensor); i++)
		zdpu_store_real(tensor, data, i, random_between(seed, -4096, 4096) / 1024.0);
	return data;
}

static bool agree(const struct zdpu_tensor *tensor, const void *a, const void *b)
{
	double tolerance = 0;

	for (int64_t i = 0; tensor->dtype == ZDPU_FLOAT32 && i < zdpu_tensor_elements(tensor); i++)
		tolerance = fmax(tolerance, 2e-5 * (1 + fabs(zdpu_load_real(tensor, a, i))));
	for (int64_t i = 0; i < zdpu_tensor_elements(tensor); i++)
		if (!(fabs(zdpu_load_real(tensor, a, i) - zdpu_load_real(tensor, b, i)) <=
		      tolerance))
			return false;
	return true;
}

static bool equivalent(const struct zdpu_graph *a, const struct zdpu_graph *b)
{
	const struct zdpu_interpreter_options reference = { .reference = true };
	void *inputs[MAX_PORTS] = { 0 }, *of_a[MAX_PORTS] = { 0 }, *of_b[MAX_PORTS] = { 0 };
	uint64_t seed = 1;
	bool same = true;

	for (size_t i = 0; i < a->inputs.count; i++)
		inputs[i] = random_values(a->inputs.items[i].tensor, &seed);
	for (size_t i = 0; i < a->outputs.count; i++) {
		const struct zdpu_tensor *x = a->outputs.items[i].tensor;
		const struct zdpu_tensor *y = b->outputs.items[i].tensor;

		assert_true(x->dtype == y->dtype && x->position == y->position);
		assert_true(zdpu_shape_equal(&x->shape, &y->shape));
		of_a[i] = random_values(x, &seed);
		of_b[i] = random_values(y, &seed);
	}
	assert_ok(zdpu_interpret(a, &reference, (const void *const *)inputs, of_a, &err), &err);
	assert_ok(zdpu_interpret(b, &reference, (const void *const *)inputs, of_b, &err), &err);
	for (size_t i = 0; i < MAX_PORTS; i++) {
		if (i < a->outputs.count)
			same &= agree(a->outputs.items[i].tensor, of_a[i], of_b[i]);
		free(inputs[i]);
		free(of_a[i]);
		free(of_b[i]);
	}
	return same;
}

static void fail_on(const char *what, const struct zdpu_graph *graph,
		    const struct zdpu_graph *simple)
{
	struct zdpu_buffer text = { 0 };

	assert_ok(zdpu_graph_print_brief(&text, graph, &err), &err);
	zdpu_buffer_printf(&text, "became\n");
	assert_ok(zdpu_graph_print_brief(&text, simple, &err), &err);
	fputs(text.data, stderr);
	fail_msg("%s", what);
}

/* Takes @graph, and gives its simplified form once that has been checked against it. */
static struct zdpu_graph *simplified(struct zdpu_graph *graph,
				     const struct zdpu_simplify_options *options)
{
	struct zdpu_graph *simple = zdpu_graph_clone(graph, &err);
	size_t ids;

	assert_made(simple, &err);
	assert_ok(zdpu_simplify(simple, options, &err), &err);
	assert_ok(zdpu_graph_verify(simple, &err), &err);
	if (!equivalent(graph, simple))
		fail_on("the results differ", graph, simple);
	ids = simple->node_ids;
	assert_ok(zdpu_simplify(simple, options, &err), &err);
	if (simple->node_ids != ids)
		fail_on("it has not settled", graph, simple);
	zdpu_graph_del(graph);
	return simple;
}

static void assert_operators(const struct zdpu_graph *graph, const char *expected)
{
	static const char *const acts[] = { "", "+relu", "+relu6", "+leaky" };
	struct zdpu_buffer list = { 0 };

	zdpu_for_each_node(node, graph)
		zdpu_buffer_printf(&list, "%s%s%s", list.size ? " " : "",
				   zdpu_op_info(node->op)->name, acts[node->attrs.act]);
	assert_string_equal(list.data ?: "", expected);
	zdpu_buffer_fini(&list);
}

static void test_example(void **state)
{
	const struct example *example = *state;
	struct zdpu_graph *graph = simplified(parse(example->text), NULL);

	assert_operators(graph, example->expected);
	zdpu_graph_del(graph);
}

/* Two levels of a pyramid, each with its own copy of the head's weights. */
#define HEADS(second_norm)                                                                         \
	IMAGE WEIGHTS VECTOR("g", 2) VECTOR("h", second_norm) "const %v: float32[4,3,3,4] = "      \
							      "random(1)\n%a = conv(%x, %w)\n"     \
							      "%b = affine(%a, %g) axis=3\n"       \
							      "%t = tanh(%b)\n%c = conv(%t, %v)\n" \
							      "%y = affine(%c, %h) axis=3\n"

static void test_shared_weights(void **state)
{
	struct zdpu_graph *alike = simplified(parse(HEADS(2)), NULL);
	struct zdpu_graph *unlike = simplified(parse(HEADS(3)), NULL);

	assert_operators(alike, "conv tanh conv");
	assert_ptr_equal(alike->first->inputs[1], alike->last->inputs[1]);
	assert_operators(unlike, "conv affine tanh conv affine");
	assert_ptr_equal(unlike->first->inputs[1], unlike->last->prev->inputs[1]);
	zdpu_graph_del(alike);
	zdpu_graph_del(unlike);
}

/* Every node becomes one of the user's, named for its operator. */
static struct zdpu_graph *with_sources(struct zdpu_graph *graph)
{
	struct zdpu_builder b = zdpu_builder_append(graph, &err);

	zdpu_for_each_node(node, graph) {
		assert_ok(zdpu_builder_begin_source(&b, zdpu_op_info(node->op)->name, "Op"), &err);
		node->name = b.name;
		node->source_count = b.source_count;
		node->sources = b.sources;
	}
	return graph;
}

#define BLOCK                                                                                \
	FROM_IMAGE WEIGHTS VECTOR("g", 2) NCHW_CONV("c", "p") "%n = affine(%c, %g) axis=1\n" \
							      "%q = relu(%n)\n" TO_IMAGE

static void test_sources(void **state)
{
	static const int conv_affine_relu[] = { 2, 4, 5 };
	struct zdpu_graph *graph = simplified(with_sources(parse(BLOCK)), NULL);

	assert_operators(graph, "conv+relu");
	assert_string_equal(graph->first->name, "conv");
	assert_int_equal(graph->first->source_count, ARRAY_SIZE(conv_affine_relu));
	assert_memory_equal(graph->first->sources, conv_affine_relu, sizeof(conv_affine_relu));
	zdpu_graph_del(graph);
}

static bool keeps_affine(void *context, const struct zdpu_graph *graph,
			 const struct zdpu_node *node)
{
	return !strcmp(node->name, "affine");
}

static void test_kept_node(void **state)
{
	const struct zdpu_simplify_options options = { .keep = keeps_affine };
	struct zdpu_graph *graph = simplified(with_sources(parse(BLOCK)), &options);

	assert_operators(graph, "conv affine relu");
	zdpu_graph_del(graph);
}

/* It would take minutes, or gigabytes, if any pass were quadratic. */
static void test_long_chain(void **state)
{
	struct zdpu_graph *graph = zdpu_graph_new(&err);
	struct zdpu_builder b = zdpu_builder_append(graph, &err);
	struct zdpu_tensor *x =
		zdpu_graph_add_input(graph, "x", ZDPU_FLOAT32, &ZDPU_SHAPE(1, 2, 2, 2), &err);

	x = zdpu_emit_transpose(&b, x, (int[]){ 0, 3, 1, 2 });
	for (int i = 0; i < 20000; i++)
		x = ZDPU_EMIT(&b, ZDPU_OP_ADD, NULL, x, zdpu_emit_scalar(&b, 0.25f));
	x = zdpu_emit_transpose(&b, x, (int[]){ 0, 2, 3, 1 });
	assert_ok(zdpu_graph_add_output(graph, "y", x, &err), &err);
	graph = simplified(with_sources(graph), NULL);
	assert_operators(graph, "add");
	zdpu_graph_del(graph);
}

struct generator {
	struct zdpu_builder b;
	uint64_t seed;
	struct zdpu_tensor *made[MAX_PORTS];
	int count;
};

static int pick(struct generator *g, int64_t count)
{
	return random_between(&g->seed, 0, (int)count - 1);
}

static struct zdpu_tensor *random_constant(struct generator *g, const struct zdpu_tensor *like,
					   struct zdpu_shape shape)
{
	struct zdpu_tensor *t = zdpu_emit_constant(&g->b, like->dtype, shape, NULL);

	assert_made(t, &err);
	t->position = t->dtype == ZDPU_FIX8 ? 6 : 0;
	for (int64_t i = 0; i < zdpu_tensor_elements(t); i++)
		zdpu_store_real(t, t->data->data, i, random_between(&g->seed, -8, 8) / 16.0);
	return t;
}

static struct zdpu_tensor *random_transpose(struct generator *g, struct zdpu_tensor *x)
{
	int perm[ZDPU_MAX_RANK] = { 0 };

	for (int i = 1; i < x->shape.rank; i++) {
		int other = pick(g, i + 1);

		perm[i] = perm[other];
		perm[other] = i;
	}
	return zdpu_emit_transpose(&g->b, x, perm);
}

/* Splits, merges, adds or drops an axis or two. */
static struct zdpu_tensor *random_reshape(struct generator *g, struct zdpu_tensor *x)
{
	struct zdpu_shape to = { 0 };

	for (int axis = 0; axis < x->shape.rank; axis++) {
		int64_t size = x->shape.dim[axis], part = 1 + pick(g, 3);
		int choice = pick(g, 4);

		if (!choice && to.rank) {
			to.dim[to.rank - 1] *= size;
			continue;
		}
		if (choice == 1 && size % part == 0 && to.rank + x->shape.rank - axis < 6) {
			to.dim[to.rank++] = size / part;
			size = part;
		}
		to.dim[to.rank++] = size;
	}
	return zdpu_emit_reshape(&g->b, x, to);
}

static struct zdpu_tensor *random_layer(struct generator *g, struct zdpu_tensor *x)
{
	const int64_t *d = x->shape.dim;
	int rank = x->shape.rank, pad = pick(g, 2);
	struct zdpu_attrs a = { .window = { .pad_before = { pad, 1 }, .pad_after = { 1, pad } } };
	bool nchw = pick(g, 3);
	struct zdpu_tensor *y = x;

	if (rank != 3 && rank != 4)
		return ZDPU_EMIT(&g->b, ZDPU_OP_MATMUL, NULL, x,
				 random_constant(g, x, ZDPU_SHAPE(d[rank - 1], 4)));
	if (rank == 3) {
		y = zdpu_emit_transpose(&g->b, x, (int[]){ 0, 2, 1 });
		y = zdpu_emit_reshape(&g->b, y, ZDPU_SHAPE(d[0], 1, d[2], d[1]));
		y = ZDPU_EMIT(&g->b, ZDPU_OP_CONV, NULL, y,
			      random_constant(g, x, ZDPU_SHAPE(d[1], 1, 1, d[1])));
		y = zdpu_emit_reshape(&g->b, y, ZDPU_SHAPE(d[0], d[2], d[1]));
		return zdpu_emit_transpose(&g->b, y, (int[]){ 0, 2, 1 });
	}
	if (nchw)
		y = zdpu_emit_transpose(&g->b, x, (int[]){ 0, 2, 3, 1 });
	a.window.kernel[0] = a.window.kernel[1] = 2 + pad;
	a.count_pad = pick(g, 2);
	if (pick(g, 3))
		y = ZDPU_EMIT(
			&g->b, ZDPU_OP_CONV, &a, y,
			random_constant(g, x, ZDPU_SHAPE(4, 2 + pad, 2 + pad, y->shape.dim[3])));
	else
		y = ZDPU_EMIT(&g->b, pick(g, 2) ? ZDPU_OP_MAX_POOL : ZDPU_OP_AVG_POOL, &a, y);
	return nchw ? zdpu_emit_transpose(&g->b, y, (int[]){ 0, 3, 1, 2 }) : y;
}

/* An earlier tensor of the same shape, or a constant along one axis. */
static struct zdpu_tensor *random_partner(struct generator *g, struct zdpu_tensor *x, int axis)
{
	struct zdpu_shape shape = { x->shape.rank - axis, { x->shape.dim[axis], 1, 1, 1, 1, 1 } };

	for (int i = 0; i < g->count; i++)
		if (zdpu_shape_equal(&g->made[i]->shape, &x->shape) && pick(g, 2))
			return g->made[i];
	return random_constant(g, x, shape);
}

static struct zdpu_tensor *random_node(struct generator *g, struct zdpu_tensor *x)
{
	static const enum zdpu_op binary[] = { ZDPU_OP_ADD, ZDPU_OP_SUB, ZDPU_OP_MUL, ZDPU_OP_MAX };
	static const enum zdpu_op unary[] = { ZDPU_OP_RELU,  ZDPU_OP_RELU, ZDPU_OP_TANH,
					      ZDPU_OP_PAD,   ZDPU_OP_TILE, ZDPU_OP_REDUCE_MAX,
					      ZDPU_OP_CUMSUM };
	int axis = pick(g, x->shape.rank), size = (int)x->shape.dim[axis];
	int begin = pick(g, zdpu_min(size, 2)), step = 1 + pick(g, 2);
	struct zdpu_attrs a = { .axis = axis, .axes = 1U << axis, .shape = x->shape };

	a.keep_dims = x->shape.rank == 1 || pick(g, 2);
	a.before[axis] = 1;
	a.shape.dim[axis] *= 2;
	switch (pick(g, 12)) {
	case 0:
		return random_transpose(g, x);
	case 1:
		return random_reshape(g, x);
	case 2:
		x = random_transpose(g, random_reshape(g, x));
		return zdpu_emit_reshape(&g->b, x, g->made[g->count - 1]->shape) ?: x;
	case 3:
		return zdpu_emit_slice(&g->b, x, axis, begin, step,
				       zdpu_ceil_div(size - begin, step));
	case 4:
		return ZDPU_EMIT(&g->b, ZDPU_OP_CONCAT, &a, x,
				 ZDPU_EMIT(&g->b, ZDPU_OP_NEG, NULL, x));
	case 5:
	case 6:
		return ZDPU_EMIT(&g->b, binary[pick(g, ARRAY_SIZE(binary))], NULL, x,
				 random_partner(g, x, axis));
	case 7:
	case 8:
	case 9:
		return ZDPU_EMIT(&g->b, unary[pick(g, ARRAY_SIZE(unary))], &a, x);
	default:
		return random_layer(g, x);
	}
}

static struct zdpu_graph *random_graph(uint64_t seed)
{
	struct zdpu_graph *graph = zdpu_graph_new(&err);
	struct generator g = { zdpu_builder_append(graph, &err), seed };
	struct zdpu_shape shape = { 3 + !!pick(&g, 4),
				    { 1 + !pick(&g, 4), 4, 1 + pick(&g, 4), 4 } };
	enum zdpu_dtype dtype = pick(&g, 3) ? ZDPU_FLOAT32 : ZDPU_FIX8;
	struct zdpu_tensor *x = zdpu_graph_add_input(graph, "x", dtype, &shape, &err);

	g.made[g.count++] = zdpu_with_position(x, dtype == ZDPU_FIX8 ? 4 : 0);
	for (int length = 3 + pick(&g, 10); g.count < length; g.made[g.count++] = x) {
		size_t first_new = graph->tensor_ids;

		x = g.made[pick(&g, 5) ? g.count - 1 : pick(&g, g.count)];
		x = random_node(&g, x);
		assert_made(x, &err);
		if (dtype == ZDPU_FIX8 && x->id >= first_new && !pick(&g, 4))
			x->position = 3 + pick(&g, 3);
	}
	for (int i = 1; i < g.count; i++)
		if (!g.made[i]->uses || i == g.count - 1)
			assert_ok(zdpu_graph_add_output(graph, "y", g.made[i], &err), &err);
	return graph;
}

/* ZDPU_SIMPLIFY_GRAPHS asks for a longer campaign. */
static void test_random_graphs(void **state)
{
	uint64_t count = strtoull(getenv("ZDPU_SIMPLIFY_GRAPHS") ?: "2000", NULL, 10);

	for (uint64_t seed = 0; seed < count; seed++)
		zdpu_graph_del(simplified(random_graph(seed), NULL));
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_shared_weights), cmocka_unit_test(test_sources),
		cmocka_unit_test(test_kept_node),      cmocka_unit_test(test_long_chain),
		cmocka_unit_test(test_random_graphs),
	};
	struct CMUnitTest cases[ARRAY_SIZE(examples)];

	for (size_t i = 0; i < ARRAY_SIZE(examples); i++)
		cases[i] = (struct CMUnitTest){ .name = examples[i].name,
						.test_func = test_example,
						.initial_state = (void *)&examples[i] };
	return cmocka_run_group_tests(cases, NULL, NULL) +
	       cmocka_run_group_tests(tests, NULL, NULL);
}
