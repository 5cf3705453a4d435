// SPDX-License-Identifier: MIT
/* Element-wise operators: functions, tables, conversions, and arithmetic on broadcast pairs. */
#include "cpu/nest.h"

#define TABLE_SIZE 256
/* An aligned fix8 operand stays well inside 32 bits. */
#define MAX_ALIGNMENT 22

struct map {
	uint8_t table[TABLE_SIZE];
	void (*convert)(const struct zdpu_linear *how, const void *in, void *out, size_t count);
	struct zdpu_linear linear;
	size_t in_size, out_size;
	struct zdpu_lines lines; /* along the axis, if each channel has its own scale */
};

/* Threads split a tensor at multiples of this, so that they share no cache line. */
#define MAP_PIECE 64

static void map_range(const struct zdpu_kernel_job *job, int64_t first, int64_t end,
		      unsigned int thread)
{
	const struct zdpu_routines *routines = job->kernel->routines;
	const struct zdpu_node *node = job->call->node;
	const struct map *p = job->plan;
	const void *in = job->in + first * MAP_PIECE * p->in_size;
	void *out = job->out + first * MAP_PIECE * p->out_size;
	size_t count = zdpu_min(end * MAP_PIECE, zdpu_tensor_elements(node->outputs[0])) -
		       first * MAP_PIECE;

	if (p->convert)
		p->convert(&p->linear, in, out, count);
	else if (p->in_size == 1)
		routines->look_up(p->table, in, out, count);
	else
		routines->unary(node->op, &node->attrs, in, out, count);
}

static void map_all(const struct zdpu_kernel_job *job)
{
	int64_t count = zdpu_tensor_elements(job->call->node->outputs[0]);

	zdpu_parallel(job, zdpu_ceil_div(count, MAP_PIECE), MAP_PIECE, map_range);
}

static void run_map(const struct zdpu_kernel *kernel, const struct zdpu_call *call)
{
	struct zdpu_kernel_job job = zdpu_kernel_job(kernel, call);

	map_all(&job);
}

static void read_linear(struct zdpu_linear *linear, const struct zdpu_call *call, int64_t channel)
{
	linear->scale = (float)zdpu_channel_parameter(call, 1, channel);
	linear->zero = (float)zdpu_channel_parameter(call, 2, channel);
}

static void map_channels(const struct zdpu_kernel_job *job, int64_t first, int64_t end,
			 unsigned int thread)
{
	const struct map *p = job->plan;
	struct zdpu_linear linear = p->linear;

	for (int64_t i = first; i < end; i++) {
		read_linear(&linear, job->call, i % p->lines.length);
		p->convert(&linear, job->in + i * p->lines.inner * p->in_size,
			   job->out + i * p->lines.inner * p->out_size, p->lines.inner);
	}
}

/* The scales and zero points are operands, and need not be constants. */
static void run_linear(const struct zdpu_kernel *kernel, const struct zdpu_call *call)
{
	struct zdpu_kernel_job job = zdpu_kernel_job(kernel, call);
	struct map p = *(const struct map *)kernel->plan;

	job.plan = &p;
	read_linear(&p.linear, call, 0);
	if (p.lines.length)
		zdpu_parallel(&job, p.lines.outer * p.lines.length, p.lines.inner, map_channels);
	else
		map_all(&job);
}

/* Fills a table with the reference's result for each of the 256 input bytes. */
static int fill_table(const struct zdpu_node *node, uint8_t *table, struct zdpu_error *err)
{
	struct zdpu_tensor x = *node->inputs[0], y = *node->outputs[0];
	struct zdpu_node probe = *node;
	uint8_t bytes[TABLE_SIZE];

	for (int i = 0; i < TABLE_SIZE; i++)
		bytes[i] = (uint8_t)i;
	x.shape = y.shape = ZDPU_SHAPE(TABLE_SIZE);
	probe.inputs = (struct zdpu_tensor *[]){ &x };
	probe.outputs = (struct zdpu_tensor *[]){ &y };
	return zdpu_reference_run(&probe, (const void *[]){ bytes }, (void *[]){ table }, err);
}

static bool is_byte(enum zdpu_dtype dtype)
{
	return dtype == ZDPU_INT8 || dtype == ZDPU_UINT8;
}

static void plan_linear(struct map *p, const struct zdpu_kernel *kernel)
{
	const struct zdpu_node *node = kernel->node;
	const struct zdpu_tensor *zero = node->inputs[2];
	bool fake = node->op == ZDPU_OP_FAKE_QUANT;

	if (!is_byte(zero->dtype))
		return;
	if (zdpu_tensor_elements(node->inputs[1]) > 1 || zdpu_tensor_elements(zero) > 1)
		p->lines = zdpu_lines_along(&node->inputs[0]->shape, node->attrs.axis);
	p->linear = (struct zdpu_linear){
		.low = (float)zdpu_dtype_min(zero->dtype),
		.high = (float)zdpu_dtype_max(zero->dtype),
		.divide = true,
		.is_signed = zero->dtype == ZDPU_INT8,
		.rounding = fake ? node->attrs.rounding : ZDPU_ROUND_HALF_EVEN,
	};
	if (node->op == ZDPU_OP_DEQUANTIZE_LINEAR)
		p->convert = kernel->routines->dequantize;
	else
		p->convert = fake ? kernel->routines->fake_quantize : kernel->routines->quantize;
}

static void plan_conversion(struct map *p, const struct zdpu_kernel *kernel)
{
	const struct zdpu_node *node = kernel->node;
	const struct zdpu_tensor *x = node->inputs[0], *y = node->outputs[0];
	enum zdpu_activation act = node->attrs.act;

	if (node->input_count > 1) {
		plan_linear(p, kernel);
	} else if (is_byte(x->dtype) && y->dtype == ZDPU_FLOAT32) {
		p->linear = (struct zdpu_linear){ .scale = 1, .is_signed = x->dtype == ZDPU_INT8 };
		p->convert = kernel->routines->dequantize;
	} else if (x->dtype == ZDPU_FIX8 && y->dtype == ZDPU_FLOAT32 && act == ZDPU_ACT_NONE) {
		p->linear = zdpu_linear_fix8(x->position, ZDPU_ROUND_HALF_UP);
		p->convert = kernel->routines->dequantize;
	} else if (x->dtype == ZDPU_FLOAT32 && y->dtype == ZDPU_FIX8 && act != ZDPU_ACT_LEAKY) {
		struct zdpu_finish limits = zdpu_finish_for(node, 0);

		p->linear = zdpu_linear_fix8(y->position, node->attrs.rounding);
		p->linear.low = limits.low;
		p->linear.high = limits.high;
		p->convert = kernel->routines->quantize;
	}
	if (p->linear.rounding > ZDPU_ROUND_HALF_AWAY)
		p->convert = NULL;
}

int zdpu_plan_map(struct zdpu_kernel *kernel, struct zdpu_error *err)
{
	const struct zdpu_node *node = kernel->node;
	struct map p = { .in_size = zdpu_dtype_size(node->inputs[0]->dtype),
			 .out_size = zdpu_dtype_size(node->outputs[0]->dtype) };

	if (p.in_size == 1 && p.out_size == 1) {
		if (fill_table(node, p.table, err))
			return err->code;
	} else if (zdpu_op_is(node->op, ZDPU_OPF_CONVERSION)) {
		plan_conversion(&p, kernel);
		if (!p.convert)
			return 0;
	} else if (node->inputs[0]->dtype != ZDPU_FLOAT32 ||
		   !kernel->routines->unary(node->op, &node->attrs, NULL, NULL, 0)) {
		return 0;
	}
	return zdpu_kernel_take(kernel, node->input_count > 1 ? run_linear : run_map, &p, sizeof(p),
				err);
}

static bool needs_rescaling(const struct zdpu_node *node, int input)
{
	return node->inputs[input]->dtype == ZDPU_FIX8 &&
	       node->inputs[input]->position != node->outputs[0]->position;
}

size_t zdpu_rescale_scratch(const struct zdpu_node *node)
{
	size_t bytes = 0;

	for (int i = 0; i < node->input_count; i++)
		if (needs_rescaling(node, i))
			bytes = zdpu_max(bytes, zdpu_tensor_bytes(node->inputs[i]));
	return bytes;
}

const char *zdpu_rescaled_input(const struct zdpu_kernel *kernel, const struct zdpu_call *call,
				int input)
{
	const struct zdpu_tensor *x = call->node->inputs[input], *y = call->node->outputs[0];
	uint8_t table[TABLE_SIZE];

	if (!needs_rescaling(call->node, input))
		return call->in[input];
	for (int i = 0; i < TABLE_SIZE; i++)
		table[i] = (uint8_t)zdpu_fix_shift((int8_t)i, x->position - y->position);
	kernel->routines->look_up(table, call->in[input], call->scratch, zdpu_tensor_bytes(x));
	return call->scratch;
}

struct pairing {
	struct zdpu_nest nest;
	struct zdpu_pairs pairs; /* but for where they are */
	int second;		 /* the input that is the second operand */
};

static void pair_block(const struct zdpu_kernel_job *job, const struct zdpu_nest_block *block)
{
	const struct pairing *p = job->plan;
	struct zdpu_pairs pairs = p->pairs;

	pairs.rows = block->rows.count;
	pairs.columns = block->columns.count;
	pairs.out = job->out + block->offset[0];
	pairs.out_step = block->rows.step[0];
	for (int side = 0; side < 2; side++) {
		pairs.in[side] =
			(const char *)job->call->in[side * p->second] + block->offset[1 + side];
		pairs.in_step[side] = block->rows.step[1 + side];
		pairs.repeats[side] = !block->columns.step[1 + side];
	}
	job->kernel->typed->pairs(&pairs);
}

static void run_pairs(const struct zdpu_kernel *kernel, const struct zdpu_call *call)
{
	const struct pairing *p = kernel->plan;
	struct zdpu_kernel_job job = zdpu_kernel_job(kernel, call);

	zdpu_nest_run(&p->nest, &job, ZDPU_BLOCK_ELEMENTS, pair_block);
}

/* Sets the shifts of the operands, and @position to that of their result. */
static bool align_fix8(struct zdpu_pairs *pairs, const struct zdpu_node *node, int *position)
{
	int from[2] = { node->inputs[0]->position, node->inputs[1]->position };

	if (node->op == ZDPU_OP_MUL) {
		*position = from[0] + from[1];
		return true;
	}
	/* An addition floors its operands, and the others lose nothing. */
	*position = (int)(node->op == ZDPU_OP_ADD ? zdpu_min(from[0], from[1]) + 2 :
						    zdpu_max(from[0], from[1]));
	for (int side = 0; side < 2; side++) {
		pairs->left[side] = (int)zdpu_max(*position - from[side], 0);
		pairs->right[side] = (int)zdpu_clamp(from[side] - *position, 0, 31);
	}
	return zdpu_max(pairs->left[0], pairs->left[1]) <= MAX_ALIGNMENT;
}

static bool is_square(const struct zdpu_node *node)
{
	const struct zdpu_tensor *exponent = node->inputs[1];

	return node->op == ZDPU_OP_POW && exponent->data && zdpu_tensor_elements(exponent) == 1 &&
	       zdpu_load_real(exponent, exponent->data->data, 0) == 2;
}

int zdpu_plan_pairs(struct zdpu_kernel *kernel, struct zdpu_error *err)
{
	const struct zdpu_node *node = kernel->node;
	const struct zdpu_shape *shape = &node->outputs[0]->shape;
	bool fix = node->inputs[0]->dtype == ZDPU_FIX8;
	struct pairing p = { .pairs.op = node->op, .second = 1 };
	ptrdiff_t steps[ZDPU_NEST_OPERANDS][ZDPU_MAX_RANK];
	int position = 0;

	if (!fix && is_square(node)) {
		p.pairs.op = ZDPU_OP_MUL;
		p.second = 0;
	} else if (zdpu_op_is(node->op, ZDPU_OPF_FUSES_ACT) || node->op == ZDPU_OP_MIN ||
		   node->op == ZDPU_OP_MAX) {
		if (fix && !align_fix8(&p.pairs, node, &position))
			return 0;
	} else if (fix || (node->op != ZDPU_OP_DIV && node->op != ZDPU_OP_PRELU)) {
		return 0;
	}
	p.pairs.finish = zdpu_finish_for(node, position);

	zdpu_tensor_steps(node->outputs[0], steps[0]);
	zdpu_broadcast_steps(node->inputs[0], shape->rank, steps[1]);
	zdpu_broadcast_steps(node->inputs[p.second], shape->rank, steps[2]);
	for (int axis = 0; axis < shape->rank; axis++)
		zdpu_nest_add(&p.nest, (struct zdpu_nest_loop){ shape->dim[axis],
								{ steps[0][axis], steps[1][axis],
								  steps[2][axis] } });
	return zdpu_kernel_take(kernel, run_pairs, &p, sizeof(p), err);
}
