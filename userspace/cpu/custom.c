// SPDX-License-Identifier: MIT
#include "cpu/custom.h"

#include <string.h>

#include "ir/custom.h"

struct zdpu_array zdpu_tensor_array(const struct zdpu_tensor *tensor, const void *data)
{
	struct zdpu_array array = {
		.dtype = tensor->dtype,
		.position = tensor->dtype == ZDPU_FIX8 ? tensor->position : 0,
		.rank = tensor->shape.rank,
		.data = (void *)data,
		.bytes = zdpu_tensor_bytes(tensor),
	};

	memcpy(array.shape, tensor->shape.dim, array.rank * sizeof(array.shape[0]));
	return array;
}

static const struct zdpu_array *find_attribute(const struct zdpu_custom_call *call,
					       const char *name)
{
	const struct zdpu_custom_use *use = container_of(call, struct zdpu_custom_use, call);
	int index = zdpu_custom_key_index(use->attrs, name);

	return index < 0 ? NULL : &call->inputs[call->input_count + index];
}

struct zdpu_custom_use zdpu_custom_use(const struct zdpu_attrs *attrs, const char *node,
				       int input_count, int output_count, struct zdpu_array *arrays)
{
	const struct zdpu_custom_call call = {
		.type = attrs->text,
		.node = node,
		.input_count = input_count - zdpu_custom_key_count(attrs),
		.output_count = output_count,
		.inputs = arrays,
		.outputs = arrays + input_count,
		.attribute = find_attribute,
	};

	return (struct zdpu_custom_use){ call, attrs };
}

int zdpu_custom_run(const struct zdpu_custom_op *op, const struct zdpu_node *node,
		    const void *const *inputs, void *const *outputs, struct zdpu_array *arrays,
		    struct zdpu_error *err)
{
	const struct zdpu_custom_use use = zdpu_custom_use(
		&node->attrs, node->name, node->input_count, node->output_count, arrays);
	int ret;

	if (!op)
		return zdpu_fail(
			err, -ENOTSUP,
			"node '%s': nothing supplies the custom operator '%s'; load a plugin for it",
			node->name, use.call.type);
	for (int i = 0; i < node->input_count; i++)
		arrays[i] = zdpu_tensor_array(node->inputs[i], inputs[i]);
	for (int i = 0; i < node->output_count; i++)
		use.call.outputs[i] = zdpu_tensor_array(node->outputs[i], outputs[i]);
	err->message[0] = '\0';
	ret = op->run(op->context, &use.call, err);
	if (!ret)
		return 0;
	if (!err->message[0])
		zdpu_error_set(err, ret, "failed with code %d", ret);
	err->code = ret < 0 ? ret : -EIO;
	return zdpu_wrap(err, "node '%s': custom operator '%s'", node->name, use.call.type);
}
