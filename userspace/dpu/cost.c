// SPDX-License-Identifier: MIT
#include "dpu/cost.h"

#include <math.h>

#include "isa/timing.h"

/* Estimates for a Cortex-A53 at 1.3 GHz, from its issue rates and its share of the memory bus. */
#define CYCLE_NS (1 / 1.3)
#define FIX8_MAC_NS 0.25
#define FLOAT_MAC_NS 0.5
#define BYTE_NS 0.4
#define NODE_NS 500.0
#define CACHE_LINE 64

/* For each element, as `make bench BENCH=a53` gives them. */
#define TABLE_CYCLES 0.9
#define CHANNEL_TABLE_CYCLES 3.4
#define QUANTIZE_CYCLES 1.9
#define DEQUANTIZE_CYCLES 1.7
#define MULTIPLY_CYCLES 1.3
#define ADD_CYCLES 1.8
#define COLOUR_CYCLES 1.2
#define ACROSS_TAP_CYCLES 2.6
#define DOWN_TAP_CYCLES 1.2
#define BLEND_CYCLES 1.7
#define SCREEN_CYCLES 0.4
#define EXP_CYCLES 17.5
#define DIVIDE_CYCLES 4.7

/* Guesses for plain C: a comparison in a loop, a call of expf(), and how busy a scene is. */
#define SCALAR_CYCLES 8.0
#define SCALAR_EXP_CYCLES 60.0
#define USUAL_CANDIDATES 200
#define BORDER_SHARE 0.15 /* of pixels between two classes */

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

/* Beside that of its products. */
static double arithmetic_cycles(const struct zdpu_node *node, const struct zdpu_tensor *x)
{
	const struct zdpu_tensor *out = node->outputs[0];
	double elements = (double)zdpu_tensor_elements(out);
	double both = QUANTIZE_CYCLES + DEQUANTIZE_CYCLES;

	if (zdpu_op_is(node->op, ZDPU_OPF_UNARY) && out->dtype == ZDPU_FIX8)
		return elements * TABLE_CYCLES;
	if (is_function(node))
		return (double)zdpu_tensor_elements(x) * (EXP_CYCLES + DIVIDE_CYCLES);
	if (zdpu_op_is(node->op, ZDPU_OPF_CONVERSION) && x->dtype == ZDPU_FLOAT32)
		return elements * (out->dtype == ZDPU_FLOAT32 ? both : QUANTIZE_CYCLES);
	if (zdpu_op_is(node->op, ZDPU_OPF_CONVERSION))
		return elements * (out->dtype == ZDPU_FLOAT32 ? DEQUANTIZE_CYCLES : TABLE_CYCLES);
	if (zdpu_op_is(node->op, ZDPU_OPF_BROADCAST))
		return elements * (node->op == ZDPU_OP_MUL ? MULTIPLY_CYCLES : ADD_CYCLES);
	if (node->op == ZDPU_OP_RESIZE && node->attrs.filter != ZDPU_FILTER_NEAREST)
		return elements *
		       (2 * BLEND_CYCLES + (out->dtype == ZDPU_FIX8 ? QUANTIZE_CYCLES : 0));
	if (node->op == ZDPU_OP_ARG_MAX || node->op == ZDPU_OP_ARG_MIN)
		return (double)zdpu_tensor_elements(x) * SCALAR_CYCLES;
	return 0;
}

/* Only the pixels between two classes have their scores worked out. */
static double resize_to_classes_ns(const struct zdpu_node *resize)
{
	const struct zdpu_tensor *classes = resize->next->outputs[0];
	double each_score = 3 * BLEND_CYCLES + QUANTIZE_CYCLES + SCALAR_CYCLES;
	double cycles =
		(double)zdpu_tensor_elements(resize->inputs[0]) * 2 * SCALAR_CYCLES +
		(double)zdpu_tensor_elements(classes) * 4 * SCALAR_CYCLES +
		(double)zdpu_tensor_elements(resize->outputs[0]) * BORDER_SHARE * each_score;

	return NODE_NS + cycles * CYCLE_NS + (double)zdpu_tensor_bytes(classes) * BYTE_NS;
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

	if (node->op == ZDPU_OP_RESHAPE || (node->prev && zdpu_resize_feeds_arg_max(node->prev)))
		return 0;
	if (zdpu_resize_feeds_arg_max(node))
		return resize_to_classes_ns(node);
	/* The prefetcher hides the shorter behind the longer. */
	return NODE_NS + ns + fmax(arithmetic_cycles(node, x) * CYCLE_NS, bytes * BYTE_NS);
}

double zdpu_port_ns(const struct zdpu_tensor *port)
{
	double cycles = port->producer ? DEQUANTIZE_CYCLES : QUANTIZE_CYCLES;

	if (port->dtype != ZDPU_FIX8)
		return 0;
	return NODE_NS + (double)zdpu_tensor_elements(port) *
				 fmax(cycles * CYCLE_NS, (1 + sizeof(float)) * BYTE_NS);
}

double zdpu_frame_ns(const int64_t frame[2], const int64_t picture[2], int64_t input_bytes,
		     bool channels_alike)
{
	double from[2] = { (double)frame[0], (double)frame[1] };
	double to[2] = { (double)picture[0], (double)picture[1] };
	double cycles =
		3 * from[0] * from[1] * COLOUR_CYCLES +
		(double)input_bytes * (channels_alike ? TABLE_CYCLES : CHANNEL_TABLE_CYCLES);

	if (frame[0] != picture[0])
		cycles += 3 * to[0] * from[1] * ceil(2 * fmax(from[0] / to[0], 1)) *
			  ACROSS_TAP_CYCLES;
	if (frame[1] != picture[1])
		cycles += 3 * to[0] * to[1] * ceil(2 * fmax(from[1] / to[1], 1)) * DOWN_TAP_CYCLES;
	return cycles * CYCLE_NS + (1.5 * from[0] * from[1] + (double)input_bytes) * BYTE_NS;
}

double zdpu_head_ns(const struct zdpu_head *head, const struct zdpu_graph *graph)
{
	const struct zdpu_head_field *first = &head->levels[0].fields[ZDPU_FIELD_SCORES];
	double boxes = (double)zdpu_head_boxes(head), scores = boxes * head->classes;
	double each = head->classes * SCALAR_CYCLES + (4 * head->bins + 2) * SCALAR_EXP_CYCLES;
	double screening = scores * SCALAR_CYCLES * CYCLE_NS;

	if (head->flags & ZDPU_HEAD_OBJECTNESS)
		screening = boxes * (SCALAR_CYCLES * CYCLE_NS + CACHE_LINE * BYTE_NS);
	else if (graph->outputs.items[first->output].tensor->dtype == ZDPU_FIX8)
		screening = scores * (SCREEN_CYCLES * CYCLE_NS + BYTE_NS);
	return screening + fmin(boxes, USUAL_CANDIDATES) * each * CYCLE_NS;
}

double zdpu_transfer_ns(const struct zdpu_tensor *tensor)
{
	return (double)zdpu_tensor_bytes(tensor) * BYTE_NS;
}
