// SPDX-License-Identifier: MIT
#include "task.h"

#include <stdarg.h>
#include <stdio.h>

struct allocation {
	struct allocation *next;
	max_align_t data[];
};

bool task_fail(struct task *task, const char *format, ...)
{
	char message[sizeof(struct zdpu_error) + 256] = "zdpu: ";
	size_t used = strlen(message);
	va_list args;

	va_start(args, format);
	vsnprintf(message + used, sizeof(message) - used, format, args);
	va_end(args);
	task->status = task->status ?: task->api->CreateStatus(ORT_EP_FAIL, message);
	return false;
}

void *task_alloc(struct task *task, size_t count, size_t size)
{
	struct allocation *allocation = NULL;
	size_t bytes;

	if (!task->status && !__builtin_mul_overflow(count, size, &bytes) && bytes < SIZE_MAX / 2)
		allocation = calloc(1, sizeof(*allocation) + bytes);
	if (!allocation) {
		task_fail(task, "out of memory");
		return NULL;
	}
	allocation->next = task->allocations;
	task->allocations = allocation;
	return allocation->data;
}

OrtStatus *task_end(struct task *task)
{
	while (task->allocations) {
		struct allocation *next = task->allocations->next;

		free(task->allocations);
		task->allocations = next;
	}
	return task->status;
}

struct values task_values(struct task *task, const OrtNode *node, enum value_role role)
{
	const OrtApi *api = task->api;
	const struct {
		__typeof__(api->Node_GetNumInputs) count;
		__typeof__(api->Node_GetInputs) get;
	} calls[] = {
		[INPUTS] = { api->Node_GetNumInputs, api->Node_GetInputs },
		[IMPLICIT_INPUTS] = { api->Node_GetNumImplicitInputs, api->Node_GetImplicitInputs },
		[OUTPUTS] = { api->Node_GetNumOutputs, api->Node_GetOutputs },
	};
	struct values values = { 0 };

	ORT_OF(task, &calls[role], count, node, &values.count);
	values.items = task_alloc(task, values.count, sizeof(void *));
	if (!values.items || !ORT_OF(task, &calls[role], get, node, values.items, values.count))
		values.count = 0;
	return values;
}

const char *task_value_name(struct task *task, const OrtValueInfo *value)
{
	const char *name = "";

	if (value)
		ORT(task, GetValueInfoName, value, &name);
	return name;
}

bool task_is_constant(struct task *task, const OrtValueInfo *value)
{
	bool constant = false;

	return ORT(task, ValueInfo_IsConstantInitializer, value, &constant) && constant;
}

bool task_is_op(struct task *task, const OrtNode *node, const char *type)
{
	const char *actual = "";

	return ORT(task, Node_GetOperatorType, node, &actual) && !strcmp(actual, type);
}

void *task_read_attribute(struct task *task, const OrtOpAttr *attribute, OrtOpAttrType type,
			  size_t *size)
{
	void *data;

	/* The size is told by a call that fails for lack of room. */
	*size = 0;
	task->api->ReleaseStatus(task->api->ReadOpAttr(attribute, type, NULL, 0, size));
	data = task_alloc(task, *size + 1, 1);
	if (data && (!*size || ORT(task, ReadOpAttr, attribute, type, data, *size, size)))
		return data;
	*size = 0;
	return NULL;
}

static bool read_type(struct task *task, const OrtTensorTypeAndShapeInfo *info,
		      struct tensor_type *type)
{
	*type = (struct tensor_type){ 0 };
	return info && ORT(task, GetTensorElementType, info, &type->element) &&
	       ORT(task, GetDimensionsCount, info, &type->rank) && type->rank <= ZDPU_MAX_RANK &&
	       ORT(task, GetDimensions, info, type->shape, type->rank);
}

bool task_declared_type(struct task *task, const OrtValueInfo *value, struct tensor_type *type)
{
	const OrtTensorTypeAndShapeInfo *info = NULL;
	enum ONNXType kind = ONNX_TYPE_UNKNOWN;
	const OrtTypeInfo *declared = NULL;

	if (ORT(task, GetValueInfoTypeInfo, value, &declared) && declared &&
	    ORT(task, GetOnnxTypeFromTypeInfo, declared, &kind) && kind == ONNX_TYPE_TENSOR)
		ORT(task, CastTypeInfoToTensorInfo, declared, &info);
	return read_type(task, info, type);
}

bool task_tensor_type(struct task *task, const OrtValue *tensor, struct tensor_type *type)
{
	OrtTensorTypeAndShapeInfo *info = NULL;
	bool known;

	ORT(task, GetTensorTypeAndShape, tensor, &info);
	known = read_type(task, info, type);
	task->api->ReleaseTensorTypeAndShapeInfo(info);
	return known;
}
