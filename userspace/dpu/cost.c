// SPDX-License-Identifier: MIT
#include "dpu/cost.h"

#include "isa/timing.h"

/* A Cortex-A53 at 1.3 GHz with NEON, from its issue rates and its share of the memory bus. */
#define FIX8_MAC_NS 0.25
#define FLOAT_MAC_NS 0.5
#define BYTE_NS 0.4
#define TABLE_NS 1.0
#define FUNCTION_NS 8.0
#define NODE_NS 500.0

int64_t zdpu_conv_cycles(const struct zdpu_conv_form *form, const struct zdpu_target *target)
{
	int64_t lines = zdpu_conv_lines(form, target);
	int64_t steps = zdpu_max(lines, zdpu_min(form->out[0], target->pp));
	int64_t count =
		zdpu_ceil_div(form->out[0], target->pp) * zdpu_ceil_div(form->filters, target->cp);
	int64_t rows = form->out[0] * (form->stride[0] + 1);

	return zdpu_max(zdpu_max(count * (ZDPU_OPERATION_CYCLES + form->out[1] * steps),
				 zdpu_rate_cycles(form->filters * lines * ZDPU_LOAD_LINE_RATE)),
			(count + rows) * ZDPU_INSN_FETCH_CYCLES);
}

int64_t zdpu_alu_cycles(const int64_t size[2], int64_t taps, int64_t channels,
			const struct zdpu_target *target)
{
	int64_t steps = zdpu_max(taps, zdpu_min(size[0], target->ap));
	int64_t work = size[1] * zdpu_ceil_div(channels, target->cp) * steps;

	return zdpu_max(zdpu_ceil_div(size[0], target->ap) * (ZDPU_OPERATION_CYCLES + work),
			2 * size[0] * ZDPU_INSN_FETCH_CYCLES);
}

int64_t zdpu_copy_cycles(int64_t height, int64_t width, int64_t channels,
			 const struct zdpu_target *target)
{
	int64_t lines = width * zdpu_ceil_div(channels, target->cp);

	return 2 * ZDPU_DDR_LATENCY + 2 * height * zdpu_max(lines, ZDPU_INSN_FETCH_CYCLES);
}

/* How many inputs each output of a node without weights reads. */
static double taps_of(const struct zdpu_node *node)
{
	const struct zdpu_window *w = &node->attrs.window;

	if (node->op == ZDPU_OP_MAX_POOL || node->op == ZDPU_OP_AVG_POOL)
		return (double)w->kernel[0] * w->kernel[1];
	if (node->op == ZDPU_OP_RESIZE && node->attrs.filter != ZDPU_FILTER_NEAREST)
		return 4;
	if (zdpu_op_is(node->op, ZDPU_OPF_REDUCTION) || node->op == ZDPU_OP_ARG_MAX ||
	    node->op == ZDPU_OP_ARG_MIN)
		return (double)zdpu_tensor_elements(node->inputs[0]) /
		       (double)zdpu_max(zdpu_tensor_elements(node->outputs[0]), 1);
	return zdpu_op_is(node->op, ZDPU_OPF_BROADCAST) ? node->input_count : 1;
}

static int64_t transpose_cycles(const struct zdpu_node *node, const struct zdpu_target *target)
{
	struct zdpu_permutation rest = zdpu_permutation_of(node);
	struct zdpu_swap s;
	int64_t cycles = 0;

	while (zdpu_plan_swap(&rest, &s)) {
		int64_t items = s.first * s.second, lines = zdpu_ceil_div(items, target->cp);

		if (s.inner > 1)
			cycles += zdpu_min(s.first, s.second) *
				  zdpu_copy_cycles(s.outer, zdpu_max(s.first, s.second), s.inner,
						   target);
		else /* a convolution, and loading its weights */
			cycles += (zdpu_ceil_div(s.outer, target->pp) * lines + items) * lines;
	}
	return cycles;
}

double zdpu_light_node_ns(const struct zdpu_node *node, const struct zdpu_target *target)
{
	const struct zdpu_shape *shape = &node->outputs[0]->shape;
	int last = shape->rank - 1;
	int64_t channels = last >= 0 ? shape->dim[last] : 1;
	int64_t size[2] = { zdpu_shape_product(shape, 0, last - 1),
			    last > 0 ? shape->dim[last - 1] : 1 };
	int64_t cycles;

	/* Without a window, thin pixels are packed to fill the lanes. */
	if (zdpu_op_is(node->op, ZDPU_OPF_UNARY | ZDPU_OPF_BROADCAST)) {
		channels *= size[1];
		size[1] = 1;
	}
	cycles = zdpu_max(zdpu_alu_cycles(size, (int64_t)taps_of(node), channels, target),
			  zdpu_copy_cycles(size[0], size[1], channels, target) / 2);
	if (node->op == ZDPU_OP_TRANSPOSE)
		cycles = zdpu_max(cycles, transpose_cycles(node, target));
	return node->op == ZDPU_OP_RESHAPE ? 0 : (double)cycles * 1000 / ZDPU_USUAL_CLOCK_MHZ;
}

static bool is_function(const struct zdpu_node *node)
{
	switch (node->op) {
	case ZDPU_OP_RELU:
	case ZDPU_OP_CLIP:
	case ZDPU_OP_LEAKY_RELU:
		return false;
	case ZDPU_OP_POW:
	case ZDPU_OP_SOFTMAX:
	case ZDPU_OP_LOG_SOFTMAX:
	case ZDPU_OP_NORMALIZE:
	case ZDPU_OP_LRN:
	case ZDPU_OP_TOP_K:
	case ZDPU_OP_NON_MAX_SUPPRESSION:
		return true;
	default:
		return zdpu_op_is(node->op, ZDPU_OPF_UNARY);
	}
}

double zdpu_cpu_node_ns(const struct zdpu_node *node)
{
	const struct zdpu_tensor *out = node->outputs[0];
	const struct zdpu_tensor *x = node->input_count ? node->inputs[0] : out;
	double elements = (double)zdpu_tensor_elements(out);
	double bytes = elements * (taps_of(node) * (double)zdpu_dtype_size(x->dtype) +
				   (double)zdpu_dtype_size(out->dtype));
	double ns = (double)zdpu_node_macs(node) *
		    (out->dtype == ZDPU_FIX8 ? FIX8_MAC_NS : FLOAT_MAC_NS);

	if (node->op == ZDPU_OP_RESHAPE)
		return 0;
	if (zdpu_op_is(node->op, ZDPU_OPF_UNARY) && out->dtype == ZDPU_FIX8)
		ns += elements * TABLE_NS;
	else if (is_function(node))
		ns += (double)zdpu_tensor_elements(x) * FUNCTION_NS;
	return NODE_NS + ns + bytes * BYTE_NS;
}

double zdpu_transfer_ns(const struct zdpu_tensor *tensor)
{
	return (double)zdpu_tensor_bytes(tensor) * BYTE_NS;
}
