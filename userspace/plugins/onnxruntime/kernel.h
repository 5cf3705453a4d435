/* SPDX-License-Identifier: MIT */
/* A compiled stretch, as the kernel of the node that ONNX Runtime fuses it into. */
#ifndef ZDPU_PLUGINS_ONNXRUNTIME_KERNEL_H
#define ZDPU_PLUGINS_ONNXRUNTIME_KERNEL_H

#include "graph.h"

struct kernel;

/*
 * @file is an ONNX model or a .zdpu, and is copied. @device must outlive the kernel. Fails with
 * ZDPU_ERROR_NOT_ON_DPU if no part would run on the DPU.
 */
struct kernel *kernel_new(const OrtApi *api, struct zdpu_device *device, struct file file,
			  struct zdpu_error *err);
void kernel_del(struct kernel *kernel);

/* Replaces the ONNX model that other batch sizes are compiled from. False if memory runs out. */
bool kernel_set_source(struct kernel *kernel, struct file file);
/* That model, or nothing if the inputs of @fused have no open size. */
struct file kernel_source(struct task *task, const struct kernel *kernel, const OrtNode *fused);

/* Until kernel_attach(): its .zdpu, and the compiler's notes from index 0 on. */
const void *kernel_bytes(struct kernel *kernel, size_t *size, struct zdpu_error *err);
const char *kernel_note(const struct kernel *kernel, unsigned int index);
bool kernel_has_output(const struct kernel *kernel, const char *name);

/* Finds the ports of @fused by name. NULL on failure. */
OrtNodeComputeInfo *kernel_attach(struct task *task, struct kernel *kernel, const OrtNode *fused);

#endif
