/* SPDX-License-Identifier: MIT */
/*
 * One piece of work that ONNX Runtime has asked for. Its first failure is remembered, and every
 * later call then does nothing, so that a run of calls needs one check. Its memory goes with it.
 */
#ifndef ZDPU_PLUGINS_ONNXRUNTIME_TASK_H
#define ZDPU_PLUGINS_ONNXRUNTIME_TASK_H

#include <stdbool.h>

#include <onnxruntime_c_api.h>

#include <zdpu/compiler.h>

/* The version of ONNX Runtime's interface that is used: that of release 1.23. */
#define API_VERSION 23

/* A zeroed one with @api set is ready. */
struct task {
	const OrtApi *api;
	OrtStatus *status;
	struct allocation *allocations;
};

/* Calls a function of the API, and yields whether all is still well. */
#define ORT(task, function, ...) ORT_OF(task, (task)->api, function, __VA_ARGS__)
#define ORT_OF(task, api, function, ...) \
	task_check(task, (task)->status ?: (api)->function(__VA_ARGS__))

static inline bool task_check(struct task *task, OrtStatus *status)
{
	task->status = status;
	return !status;
}

/* Records a failure, and gives false. */
bool task_fail(struct task *task, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Zeroed memory, or NULL once the task has failed. */
void *task_alloc(struct task *task, size_t count, size_t size);
/* Frees the task's memory, and gives its status for ONNX Runtime. */
OrtStatus *task_end(struct task *task);

/* The inputs or outputs of a node. An optional one that is left out is NULL. */
struct values {
	size_t count;
	const OrtValueInfo **items;
};

enum value_role {
	INPUTS,
	IMPLICIT_INPUTS, /* what the body of a Loop or If reads from outside */
	OUTPUTS,
};

/* All of these give an empty result once the task has failed. */
struct values task_values(struct task *task, const OrtNode *node, enum value_role role);
const char *task_value_name(struct task *task, const OrtValueInfo *value);
bool task_is_constant(struct task *task, const OrtValueInfo *value);
bool task_is_op(struct task *task, const OrtNode *node, const char *type);
/* The contents of an attribute, followed by a zero. */
void *task_read_attribute(struct task *task, const OrtOpAttr *attribute, OrtOpAttrType type,
			  size_t *size);

/* A size that is not known is -1. */
struct tensor_type {
	ONNXTensorElementDataType element;
	size_t rank;
	int64_t shape[ZDPU_MAX_RANK];
};

/* False also for a value that is no tensor, or has too many dimensions. */
bool task_declared_type(struct task *task, const OrtValueInfo *value, struct tensor_type *type);
bool task_tensor_type(struct task *task, const OrtValue *tensor, struct tensor_type *type);

#endif
