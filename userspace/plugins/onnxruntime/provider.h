/* SPDX-License-Identifier: MIT */
/* The execution provider of one session. */
#ifndef ZDPU_PLUGINS_ONNXRUNTIME_PROVIDER_H
#define ZDPU_PLUGINS_ONNXRUNTIME_PROVIDER_H

#include "task.h"

/* @name is the one that the library was registered under, and must outlive the provider. */
OrtEp *provider_new(struct task *task, const char *name, const OrtSessionOptions *options,
		    const OrtLogger *logger);
void provider_del(OrtEp *ep);

#endif
