// SPDX-License-Identifier: MIT
/* Functions of one tensor, whether they are a layer, an operator or a layer's activation. */
#include "formats/keras/model.h"

#define SELU_ALPHA 1.67326324f
#define SELU_SCALE 1.05070098f

struct zdpu_tensor *keras_identity(struct keras_call *c)
{
	return c->x ?: keras_invalid(c, "it has no input");
}

struct zdpu_tensor *keras_unary(struct keras_call *c)
{
	return KERAS_EMIT(c, c->op, NULL, c->x);
}

static struct zdpu_tensor *leaky(const struct keras_call *c, struct zdpu_tensor *x, float slope)
{
	return KERAS_EMIT(c, slope ? ZDPU_OP_LEAKY_RELU : ZDPU_OP_RELU, ZDPU_ATTRS(.alpha = slope),
			  x);
}

static struct zdpu_tensor *relu(struct keras_call *c)
{
	float slope = keras_float(c, "negative_slope alpha", 0);
	float ceiling = keras_float(c, "max_value", INFINITY);
	float threshold = keras_float(c, "threshold theta", 0);
	struct zdpu_tensor *x = c->x, *above;

	if (!threshold && !slope && isfinite(ceiling))
		return KERAS_EMIT(c, ZDPU_OP_CLIP, ZDPU_ATTRS(.beta = ceiling), x);
	above = threshold ? x : leaky(c, x, slope);
	if (isfinite(ceiling))
		above = KERAS_EMIT(c, ZDPU_OP_CLIP, ZDPU_ATTRS(.alpha = -INFINITY, .beta = ceiling),
				   above);
	if (!threshold)
		return above;
	return KERAS_EMIT(c, ZDPU_OP_WHERE, NULL,
			  keras_with_scalar(c, ZDPU_OP_LESS_EQUAL, x, threshold),
			  keras_with_scalar(c, ZDPU_OP_MUL,
					    keras_with_scalar(c, ZDPU_OP_SUB, x, threshold), slope),
			  above);
}

static struct zdpu_tensor *relu6(struct keras_call *c)
{
	return KERAS_EMIT(c, ZDPU_OP_CLIP, ZDPU_ATTRS(.beta = 6), c->x);
}

/* The default is that of the function. The layer has another, but always states its own. */
static struct zdpu_tensor *leaky_relu(struct keras_call *c)
{
	return leaky(c, c->x, keras_float(c, "negative_slope alpha", 0.2f));
}

static struct zdpu_tensor *prelu(struct keras_call *c)
{
	return KERAS_EMIT(c, ZDPU_OP_PRELU, NULL, c->x, keras_weight(c, "alpha", -1));
}

static struct zdpu_tensor *elu(struct keras_call *c)
{
	return KERAS_EMIT(c, ZDPU_OP_ELU, ZDPU_ATTRS(.alpha = keras_float(c, "alpha", 1)), c->x);
}

static struct zdpu_tensor *selu(struct keras_call *c)
{
	struct zdpu_tensor *x = KERAS_EMIT(c, ZDPU_OP_ELU, ZDPU_ATTRS(.alpha = SELU_ALPHA), c->x);

	return keras_with_scalar(c, ZDPU_OP_MUL, x, SELU_SCALE);
}

static struct zdpu_tensor *gelu(struct keras_call *c)
{
	c->op = keras_flag(c, "approximate", false) ? ZDPU_OP_GELU_TANH : ZDPU_OP_GELU;
	return keras_unary(c);
}

static struct zdpu_tensor *softsign(struct keras_call *c)
{
	struct zdpu_tensor *size = KERAS_EMIT(c, ZDPU_OP_ABS, NULL, c->x);

	return KERAS_EMIT(c, ZDPU_OP_DIV, NULL, c->x, keras_with_scalar(c, ZDPU_OP_ADD, size, 1));
}

struct zdpu_attrs keras_hard_sigmoid(const struct keras_call *c)
{
	return (struct zdpu_attrs){ .alpha = c->r->file->version == 2 ? 0.2f : 1.0f / 6,
				    .beta = 0.5f };
}

static struct zdpu_tensor *hard_sigmoid(struct keras_call *c)
{
	struct zdpu_attrs attrs = keras_hard_sigmoid(c);

	return KERAS_EMIT(c, ZDPU_OP_HARD_SIGMOID, &attrs, c->x);
}

struct zdpu_tensor *keras_softmax(struct keras_call *c)
{
	int axis = keras_axis(c, keras_int(c, keras_setting(c, "axis"), -1), c->x->shape.rank);

	return KERAS_EMIT(c, c->op, ZDPU_ATTRS(.axis = axis), c->x);
}

static struct zdpu_tensor *square(struct keras_call *c)
{
	return KERAS_EMIT(c, ZDPU_OP_MUL, NULL, c->x, c->x);
}

static struct zdpu_tensor *rsqrt(struct keras_call *c)
{
	return KERAS_EMIT(c, ZDPU_OP_RECIPROCAL, NULL, KERAS_EMIT(c, ZDPU_OP_SQRT, NULL, c->x));
}

const char *keras_function_name(struct json_object *function)
{
	if (keras_is_class(function, "function"))
		function = zdpu_json_member(function, "config");
	return zdpu_json_text(function, "");
}

static struct zdpu_tensor *activate_between_positions(const struct keras_call *c,
						      struct zdpu_tensor *x,
						      struct json_object *function)
{
	x = keras_quantize_activation(c, "pre_activation", x);
	x = keras_activate(c, x, zdpu_json_member(function, "activation"));
	return keras_quantize_activation(c, "post_activation", x);
}

struct zdpu_tensor *keras_activate(const struct keras_call *c, struct zdpu_tensor *x,
				   struct json_object *function)
{
	struct keras_call inner = { c->r, c->b, .layer = c->layer, .x = x };
	const char *name = keras_function_name(function);
	const struct keras_rule *rule = keras_find_rule(keras_function_rules, name);

	if (!x || !function || keras_is_class(function, "Vitis>NoQuantizeActivation"))
		return x;
	if (keras_is_class(function, "Vitis>QuantizeAwareActivation"))
		return activate_between_positions(c, x, zdpu_json_member(function, "config"));
	if (!*name) {
		name = zdpu_json_text(zdpu_json_member(function, "class_name"), "");
		rule = keras_find_rule(keras_activation_rules, name);
		inner.config = zdpu_json_member(function, "config");
	}
	if (!rule || rule->slots)
		return keras_unsupported(c, "the activation '%.64s' is not one of Keras's own",
					 name);
	inner.op = rule->op;
	return rule->translate(&inner);
}

static struct zdpu_tensor *activation(struct keras_call *c)
{
	return keras_activate(c, c->x, keras_setting(c, "activation"));
}

static const struct keras_slot prelu_slots[] = { { "alpha" }, { NULL } };

const struct keras_rule keras_activation_rules[] = {
	{ "Activation", activation },
	{ "ELU", elu },
	{ "LeakyReLU", leaky_relu },
	{ "PReLU", prelu, .slots = prelu_slots },
	{ "ReLU ThresholdedReLU", relu },
	{ "Softmax", keras_softmax, ZDPU_OP_SOFTMAX },
	{ NULL },
};

/* By their names as activations, in TensorFlow's interface, and in keras.ops or a graph. */
const struct keras_rule keras_function_rules[] = {
	{ "elu nn.elu Elu", elu },
	{ "exponential math.exp Exp", keras_unary, ZDPU_OP_EXP },
	{ "gelu nn.gelu Gelu", gelu },
	{ "hard_sigmoid HardSigmoid", hard_sigmoid },
	{ "hard_silu hard_swish HardSilu", keras_unary, ZDPU_OP_HARD_SWISH },
	{ "leaky_relu nn.leaky_relu LeakyRelu", leaky_relu },
	{ "linear identity stop_gradient Identity StopGradient", keras_identity,
	  .flags = KERAS_ANY_TYPE },
	{ "log_softmax nn.log_softmax LogSoftmax", keras_softmax, ZDPU_OP_LOG_SOFTMAX },
	{ "mish Mish", keras_unary, ZDPU_OP_MISH },
	{ "relu nn.relu Relu ReLU", relu },
	{ "relu6 nn.relu6 Relu6", relu6 },
	{ "selu nn.selu Selu", selu },
	{ "sigmoid math.sigmoid Sigmoid", keras_unary, ZDPU_OP_SIGMOID },
	{ "silu swish nn.silu Silu", keras_unary, ZDPU_OP_SILU },
	{ "softmax softmax_v2 nn.softmax Softmax", keras_softmax, ZDPU_OP_SOFTMAX },
	{ "softplus math.softplus Softplus", keras_unary, ZDPU_OP_SOFTPLUS },
	{ "softsign nn.softsign Softsign", softsign },
	{ "tanh math.tanh Tanh", keras_unary, ZDPU_OP_TANH },
	{ "math.abs Abs Absolute", keras_unary, ZDPU_OP_ABS },
	{ "math.cos Cos", keras_unary, ZDPU_OP_COS },
	{ "math.erf Erf", keras_unary, ZDPU_OP_ERF },
	{ "math.floor Floor", keras_unary, ZDPU_OP_FLOOR },
	{ "math.log Log", keras_unary, ZDPU_OP_LOG },
	{ "math.negative Neg Negative", keras_unary, ZDPU_OP_NEG },
	{ "math.rsqrt Rsqrt", rsqrt },
	{ "math.sin Sin", keras_unary, ZDPU_OP_SIN },
	{ "math.sqrt Sqrt", keras_unary, ZDPU_OP_SQRT },
	{ "math.square Square", square },
	{ NULL },
};
