// SPDX-License-Identifier: MIT
/* Activations and normalisations that exporters spell out in arithmetic. */
#include <math.h>

#include "simplify/rules.h"

/* Exporters write 1/6 and the like to as few as five digits. */
#define TOLERANCE 5e-5
/* Of the expressions that we look into, which bounds the recursion. */
#define MAX_DEPTH 6
#define GELU_CUBIC 0.044715
/* What AMD's quantizer writes for the 1/6 of a hard sigmoid, because the DPU multiplies by it. */
#define DPU_SIXTH (2731.0 / 16384)

/* The coefficients of 1, x, x^2 and x^3. */
struct cubic {
	double c[4];
};

/* coefficient * factor[0] * factor[1] */
struct factors {
	double coefficient;
	int count;
	struct zdpu_tensor *factor[2];
};

/* slope * x + offset */
struct affine_form {
	struct zdpu_tensor *x;
	double slope, offset;
};

static bool near(double value, double wanted)
{
	return fabs(value - wanted) <= TOLERANCE * fabs(wanted);
}

static bool is_root(const struct simplifier *s, const struct zdpu_node *node, enum zdpu_op op)
{
	return node->outputs[0]->dtype == ZDPU_FLOAT32 && simplify_made_by(s, node->outputs[0], op);
}

/* The input of the @op that makes @x, or NULL. */
static struct zdpu_tensor *argument(const struct simplifier *s, const struct zdpu_tensor *x,
				    enum zdpu_op op)
{
	const struct zdpu_node *node = simplify_made_by(s, x, op);

	return node ? node->inputs[0] : NULL;
}

static bool multiply(struct cubic *a, const struct cubic *b)
{
	struct cubic product = { 0 };

	for (int i = 0; i < 4; i++) {
		for (int j = 0; j < 4; j++) {
			if (i + j < 4)
				product.c[i + j] += a->c[i] * b->c[j];
			else if (a->c[i] && b->c[j])
				return false;
		}
	}
	*a = product;
	return true;
}

/* Whether @y is a polynomial in @x. */
static bool as_cubic(const struct simplifier *s, const struct zdpu_tensor *y,
		     const struct zdpu_tensor *x, int depth, struct cubic *p)
{
	const struct zdpu_node *node = y->producer;
	struct cubic other;
	float value = 0;

	if (y == x || simplify_is_scalar(y, &value)) {
		*p = (struct cubic){ { value, y == x } };
		return true;
	}
	if (!depth || !node || !node->input_count || !simplify_made_by(s, y, node->op) ||
	    !as_cubic(s, node->inputs[0], x, depth - 1, p))
		return false;
	if (node->op == ZDPU_OP_NEG)
		return multiply(p, &(struct cubic){ { -1 } });
	if (node->input_count != 2)
		return false;
	if (node->op == ZDPU_OP_POW) {
		other = *p;
		return simplify_is_scalar(node->inputs[1], &value) && value == 3 &&
		       multiply(p, &other) && multiply(p, &other);
	}
	if (!as_cubic(s, node->inputs[1], x, depth - 1, &other))
		return false;
	if (node->op == ZDPU_OP_MUL)
		return multiply(p, &other);
	for (int i = 0; i < 4; i++)
		p->c[i] += other.c[i];
	return node->op == ZDPU_OP_ADD;
}

static bool is_odd_cubic(const struct simplifier *s, const struct zdpu_tensor *y,
			 const struct zdpu_tensor *x, double linear, double cubic)
{
	struct cubic p;

	return y && as_cubic(s, y, x, MAX_DEPTH, &p) && !p.c[0] && near(p.c[1], linear) &&
	       !p.c[2] && near(p.c[3], cubic);
}

static bool gather_factors(const struct simplifier *s, const struct zdpu_node *mul, int depth,
			   struct factors *p)
{
	for (int i = 0; i < 2; i++) {
		struct zdpu_tensor *x = mul->inputs[i];
		const struct zdpu_node *inner = simplify_made_by(s, x, ZDPU_OP_MUL);
		float value;

		if (simplify_is_scalar(x, &value)) {
			p->coefficient *= value;
		} else if (inner && depth && zdpu_sole_user(x)) {
			if (!gather_factors(s, inner, depth - 1, p))
				return false;
		} else if (p->count < 2) {
			p->factor[p->count++] = x;
		} else {
			return false;
		}
	}
	return true;
}

/* Rewrites @line in terms of what @node adds a scalar to or multiplies by one. */
static bool look_behind(struct affine_form *line, const struct zdpu_node *node)
{
	struct zdpu_tensor *x = NULL;
	float value;

	if (node->op == ZDPU_OP_ADD || node->op == ZDPU_OP_MUL)
		x = simplify_split_scalar(node, &value);
	if (!x)
		return false;
	line->x = x;
	if (node->op == ZDPU_OP_ADD)
		line->offset += line->slope * value;
	else
		line->slope *= value;
	return true;
}

static bool step_back(const struct simplifier *s, struct affine_form *line)
{
	const struct zdpu_node *node = simplify_private_producer(s, line->x);

	return node && !node->attrs.act && look_behind(line, node);
}

static bool is_standard_gate(const struct affine_form *line)
{
	return near(line->slope, 1.0 / 6) && near(line->offset, 0.5);
}

/* Whether @scale times @y is a hard sigmoid through (0, 1/2), and of what. */
static bool as_hard_sigmoid(const struct simplifier *s, struct zdpu_tensor *y, double scale,
			    struct affine_form *line)
{
	const struct zdpu_node *node = y->producer;

	if (!node || simplify_keeps(s, node))
		return false;
	if (near(scale, DPU_SIXTH))
		scale = 1.0 / 6;
	if (node->op == ZDPU_OP_HARD_SIGMOID) {
		*line = (struct affine_form){ node->inputs[0], node->attrs.alpha,
					      node->attrs.beta };
		return near(scale, 1) || (near(scale, 6 * DPU_SIXTH) && is_standard_gate(line));
	}
	if (node->op == ZDPU_OP_CLIP && !node->attrs.alpha && near(scale * node->attrs.beta, 1)) {
		*line = (struct affine_form){ node->inputs[0], 1.0 / node->attrs.beta };
	} else {
		*line = (struct affine_form){ y, 1.0 / 6 };
		if (node->attrs.act != ZDPU_ACT_RELU6 || !near(scale, 1.0 / 6) ||
		    !look_behind(line, node))
			return false;
	}
	for (int steps = 0; steps < 2 && !is_standard_gate(line); steps++)
		step_back(s, line);
	return near(line->offset, 0.5) && isfinite((float)line->slope);
}

struct zdpu_tensor *simplify_find_hard_sigmoid(struct simplifier *s, struct zdpu_node *node)
{
	struct zdpu_tensor *y = NULL;
	struct affine_form line;
	float scale = 1;

	if (is_root(s, node, ZDPU_OP_CLIP))
		y = node->outputs[0];
	else if (is_root(s, node, ZDPU_OP_MUL))
		y = simplify_split_scalar(node, &scale);
	if (!y || !as_hard_sigmoid(s, y, scale, &line))
		return NULL;
	if (is_standard_gate(&line))
		line.slope = 1.0 / 6;
	return ZDPU_EMIT(&s->b, ZDPU_OP_HARD_SIGMOID,
			 ZDPU_ATTRS(.alpha = (float)line.slope, .beta = 0.5f), line.x);
}

/* The activation that @x times @scale times @gate is, or ZDPU_OP_COUNT. */
static enum zdpu_op gated_op(const struct simplifier *s, const struct zdpu_tensor *x, double scale,
			     struct zdpu_tensor *gate)
{
	const double root = sqrt(2 / M_PI);
	struct affine_form line;

	if (scale == 1 && argument(s, gate, ZDPU_OP_SIGMOID) == x)
		return ZDPU_OP_SILU;
	if (scale == 1 && argument(s, argument(s, gate, ZDPU_OP_TANH), ZDPU_OP_SOFTPLUS) == x)
		return ZDPU_OP_MISH;
	if (as_hard_sigmoid(s, gate, scale, &line) && line.x == x && is_standard_gate(&line))
		return ZDPU_OP_HARD_SWISH;

	line = (struct affine_form){ gate, scale };
	for (int steps = 0; steps < 2; steps++)
		step_back(s, &line);
	if (!near(line.slope, 0.5) || !near(line.offset, 0.5))
		return ZDPU_OP_COUNT;
	if (is_odd_cubic(s, argument(s, line.x, ZDPU_OP_ERF), x, M_SQRT1_2, 0))
		return ZDPU_OP_GELU;
	if (is_odd_cubic(s, argument(s, line.x, ZDPU_OP_TANH), x, root, root * GELU_CUBIC))
		return ZDPU_OP_GELU_TANH;
	return ZDPU_OP_COUNT;
}

/* SiLU, Mish, hard-swish and GELU are each x times a gate, with the factors in any order. */
struct zdpu_tensor *simplify_find_gated(struct simplifier *s, struct zdpu_node *node)
{
	struct factors p = { .coefficient = 1 };

	if (!is_root(s, node, ZDPU_OP_MUL) || !gather_factors(s, node, 2, &p) || p.count != 2)
		return NULL;
	for (int i = 0; i < 2; i++) {
		enum zdpu_op op = gated_op(s, p.factor[i], p.coefficient, p.factor[!i]);

		if (op != ZDPU_OP_COUNT &&
		    zdpu_shape_equal(&p.factor[i]->shape, &node->outputs[0]->shape))
			return ZDPU_EMIT(&s->b, op, NULL, p.factor[i]);
	}
	return NULL;
}

/* max(x, slope * x) */
struct zdpu_tensor *simplify_find_leaky_relu(struct simplifier *s, struct zdpu_node *node)
{
	for (int i = 0; i < 2 && is_root(s, node, ZDPU_OP_MAX); i++) {
		const struct zdpu_node *mul = simplify_made_by(s, node->inputs[!i], ZDPU_OP_MUL);
		float slope = 0;

		if (simplify_split_scalar(mul, &slope) == node->inputs[i] && slope <= 1)
			return ZDPU_EMIT(&s->b, ZDPU_OP_LEAKY_RELU, ZDPU_ATTRS(.alpha = slope),
					 node->inputs[i]);
	}
	return NULL;
}

static const struct zdpu_node *mean_behind(const struct simplifier *s, const struct zdpu_tensor *x)
{
	const struct zdpu_node *mean = simplify_made_by(s, x, ZDPU_OP_REDUCE_MEAN);

	return mean && mean->attrs.keep_dims && !mean->attrs.factor ? mean : NULL;
}

/* @centred over the square root of @spread, if those are x - mean and variance + epsilon. */
static struct zdpu_tensor *as_normalize(struct simplifier *s, const struct zdpu_tensor *centred,
					const struct zdpu_tensor *spread)
{
	const struct zdpu_node *sub = simplify_made_by(s, centred, ZDPU_OP_SUB);
	const struct zdpu_node *mean = sub ? mean_behind(s, sub->inputs[1]) : NULL;
	const struct zdpu_node *variance, *square;
	float epsilon = 0;

	variance = mean_behind(
		s, simplify_split_scalar(simplify_made_by(s, spread, ZDPU_OP_ADD), &epsilon));
	square = variance ? simplify_made_by(s, variance->inputs[0], ZDPU_OP_MUL) : NULL;
	if (!mean || !square || mean->inputs[0] != sub->inputs[0] ||
	    mean->attrs.axes != variance->attrs.axes || square->inputs[0] != centred ||
	    square->inputs[1] != centred)
		return NULL;
	return ZDPU_EMIT(&s->b, ZDPU_OP_NORMALIZE,
			 ZDPU_ATTRS(.axes = mean->attrs.axes, .alpha = epsilon), sub->inputs[0]);
}

struct zdpu_tensor *simplify_find_normalize(struct simplifier *s, struct zdpu_node *node)
{
	if (is_root(s, node, ZDPU_OP_DIV))
		return as_normalize(s, node->inputs[0], argument(s, node->inputs[1], ZDPU_OP_SQRT));
	for (int i = 0; i < 2 && is_root(s, node, ZDPU_OP_MUL); i++) {
		struct zdpu_tensor *root = argument(s, node->inputs[!i], ZDPU_OP_RECIPROCAL);

		if (root)
			return as_normalize(s, node->inputs[i], argument(s, root, ZDPU_OP_SQRT));
	}
	return NULL;
}
