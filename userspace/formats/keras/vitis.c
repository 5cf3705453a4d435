// SPDX-License-Identifier: MIT
/*
 * The layers that the quantizer of Vitis AI leaves in a Keras model. It wraps each layer, keeps the
 * float weights, and adds a weight NAME_pos with the position of each tensor that it quantizes.
 */
#include <stdio.h>

#include "cpu/fake_quant.h"
#include "formats/keras/model.h"
#include "formats/xmodel/xmodel.h"

/* In the order of its round_mode. */
static const enum zdpu_rounding roundings[] = { ZDPU_ROUND_HALF_EVEN, ZDPU_ROUND_HALF_UP,
						ZDPU_ROUND_HALF_AWAY };

static struct json_object *quantize_config(const struct keras_layer *wrapper)
{
	return zdpu_json_member(zdpu_json_member(wrapper->config, "quantize_config"), "config");
}

static struct json_object *parameters_at(const struct keras_layer *wrapper, const char *list,
					 size_t index)
{
	struct json_object *quantizers = zdpu_json_member(quantize_config(wrapper), list);

	return zdpu_json_member(zdpu_json_item(quantizers, index), "quantizer_params");
}

/* Later releases list the biases apart from the weights. */
static struct json_object *weight_parameters(const struct keras_layer *wrapper, const char *name)
{
	static const char *const lists[][2] = { { "quantizable_weights", "weight_quantizers" },
						{ "quantizable_biases", "bias_quantizers" } };

	for (size_t list = 0; list < ARRAY_SIZE(lists); list++) {
		struct json_object *names =
			zdpu_json_member(quantize_config(wrapper), lists[list][0]);

		for (size_t i = 0; i < zdpu_json_count(names); i++)
			if (!strcmp(zdpu_json_text(zdpu_json_item(names, i), ""), name))
				return parameters_at(wrapper, lists[list][1], i);
	}
	return NULL;
}

static double parameter(struct json_object *parameters, const char *key, double fallback)
{
	return zdpu_json_number(zdpu_json_member(parameters, key), fallback);
}

/* False with no error if @owner does not quantize the tensor @name. */
static bool read_position(const struct keras_call *c, const struct keras_layer *owner,
			  const char *name, struct json_object *parameters, int *position)
{
	const struct zdpu_hdf5_entry *entry = keras_named_weight(owner, name, "_pos");
	float value;

	if (!entry && keras_named_weight(owner, name, "_log_th"))
		keras_set_error(
			c, -EINVAL,
			"it is still in the form for training; save the result of get_deploy_model()");
	if (!entry && !keras_named_weight(owner, name, "_max"))
		return false;
	if (!entry || entry->size != sizeof(value) || parameter(parameters, "bit_width", 8) != 8 ||
	    !parameter(parameters, "symmetry", true) || parameter(parameters, "unsigned", false)) {
		keras_set_error(
			c, -EINVAL,
			"its %s is not signed 8-bit with one power-of-two scale; quantize with the strategy 'pof2s', or give the float model",
			name);
		return false;
	}
	memcpy(&value, entry->data, sizeof(value));
	if (!(fabsf(value) <= ZDPU_MAX_POSITION) || value != truncf(value))
		keras_set_error(c, -EINVAL, "the position of its %s is %g", name, value);
	*position = keras_failed(c) ? 0 : (int)value;
	return !keras_failed(c);
}

struct zdpu_tensor *keras_quantize_weight(const struct keras_call *c, const char *name,
					  struct zdpu_tensor *weight)
{
	struct json_object *parameters =
		c->quantizer ? weight_parameters(c->quantizer, name) : NULL;
	double mode = parameter(parameters, "round_mode", 0);
	int position, least = parameter(parameters, "narrow_range", false) ? -INT8_MAX : INT8_MIN;
	float *values;

	if (!weight || !c->quantizer ||
	    !read_position(c, c->quantizer, name, parameters, &position))
		return weight;
	if (mode != 0 && mode != 1 && mode != 2)
		return keras_invalid(c, "its %s has the unknown round_mode %g", name, mode);
	values = weight->data->data;
	for (int64_t i = 0; i < zdpu_tensor_elements(weight); i++) {
		int8_t level = zdpu_fix_from_real(values[i], position, roundings[(int)mode]);

		values[i] = (float)zdpu_fix_to_real((int)zdpu_max(level, least), position);
	}
	return zdpu_emit_fix8_quant(c->b, weight, position);
}

/* Whatever the file's round_mode, AMD's compiler leaves the rounding of a result to the DPU. */
static struct zdpu_tensor *quantize(const struct keras_call *c, const struct keras_layer *owner,
				    const char *name, struct json_object *parameters,
				    struct zdpu_tensor *x)
{
	int position;

	if (!x || !read_position(c, owner, name, parameters, &position))
		return x;
	return zdpu_emit_fix8_quant(c->b, x, position);
}

struct zdpu_tensor *keras_quantize_activation(const struct keras_call *c, const char *name,
					      struct zdpu_tensor *x)
{
	if (!c->quantizer)
		return x;
	return quantize(c, c->quantizer, name,
			parameters_at(c->quantizer, "activation_quantizers", 0), x);
}

static struct zdpu_tensor *wrapper(struct keras_call *c)
{
	struct keras_call inner = keras_inner_call(c, 0);
	char name[32];

	inner.quantizer = c->layer;
	if (!keras_translate(&inner) || !keras_results(c, inner.out.count))
		return NULL;
	for (size_t i = 0; i < c->out.count; i++) {
		snprintf(name, sizeof(name), "output_%zu", i);
		c->out.items[i] =
			quantize(c, c->layer, name, parameters_at(c->layer, "output_quantizers", 0),
				 inner.out.items[i]);
	}
	return c->out.items[0];
}

/* Its weights are named after the layer, as it was called when they were made. */
static struct zdpu_tensor *quantize_layer(struct keras_call *c)
{
	struct json_object *parameters = zdpu_json_member(keras_setting(c, "quantizer"), "config");
	struct zdpu_tensor *y = quantize(c, c->layer, c->layer->name, parameters, c->x);

	return y != c->x ? y : keras_invalid(c, "the file lacks its position");
}

static struct zdpu_tensor *sigmoid(struct keras_call *c)
{
	return KERAS_EMIT(c, ZDPU_OP_HARD_SIGMOID, ZDPU_ATTRS(.alpha = 1.0f / 6, .beta = 0.5f),
			  c->x);
}

/* It was calibrated with the fraction by which AMD's compiler replaces the division. */
static struct zdpu_tensor *with_vendor_factor(struct zdpu_tensor *y, int64_t height, int64_t width)
{
	struct zdpu_attrs *attrs = &y->producer->attrs;

	if (height <= UINT8_MAX && width <= UINT8_MAX)
		zdpu_xmodel_reciprocal((int)height, (int)width, &attrs->factor, &attrs->shift);
	return y;
}

static struct zdpu_tensor *average_pool(struct keras_call *c)
{
	struct zdpu_tensor *y = keras_pool(c);
	const struct zdpu_window *w = y && y->producer ? &y->producer->attrs.window : NULL;

	/* A fraction would count the padding, which the model does not. */
	if (!w || w->pad_after[0] || w->pad_after[1])
		return y;
	return with_vendor_factor(y, w->kernel[0], w->kernel[1]);
}

static struct zdpu_tensor *global_average_pool(struct keras_call *c)
{
	struct zdpu_tensor *y = keras_global_pool(c);

	if (!y || !y->producer)
		return y;
	return with_vendor_factor(y, c->x->shape.dim[ZDPU_AXIS_H], c->x->shape.dim[ZDPU_AXIS_W]);
}

const struct keras_rule keras_vitis_rules[] = {
	{ "QuantizeWrapper QuantizeWrapperV2 CustomOpWrapper", wrapper,
	  .flags = KERAS_WRAPS | KERAS_BY_NAME | KERAS_ANY_TYPE },
	{ "VitisQuantize QuantizeLayer", quantize_layer, .flags = KERAS_BY_NAME },
	{ "VitisSigmoid", sigmoid },
	{ "VitisSoftmax", keras_softmax, ZDPU_OP_SOFTMAX },
	{ "VitisLayernorm", keras_layer_norm, .slots = keras_norm_slots },
	{ "AveragePooling2D VitisAveragePooling2D", average_pool, ZDPU_OP_AVG_POOL, KERAS_SPATIAL },
	{ "VitisGlobalAveragePooling2D", global_average_pool, ZDPU_OP_REDUCE_MEAN, KERAS_SPATIAL },
	{ NULL },
};
