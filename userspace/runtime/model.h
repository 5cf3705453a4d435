/* SPDX-License-Identifier: MIT */
/* A loaded model. Nothing in it changes after loading, but for the count of references. */
#ifndef ZDPU_RUNTIME_MODEL_H
#define ZDPU_RUNTIME_MODEL_H

#include <zdpu/detect.h>

#include "runtime/device.h"
#include "runtime/step.h"

struct zdpu_port_list {
	size_t count;
	struct zdpu_port_info *infos;
	struct zdpu_tensor **tensors;
};

struct zdpu_model_part {
	struct zdpu_part_info info;
	struct zdpu_port_list inputs, outputs;
	size_t step;
};

struct zdpu_model {
	atomic_uint references;
	struct zdpu_device *device;
	struct zdpu_registry *registry;
	struct zdpu_executable *exe;
	struct zdpu_target target; /* if there is a DPU part and a back end */
	struct zdpu_arena arena;

	size_t step_count;
	struct zdpu_run_step *steps;
	struct zdpu_work_item *tasks; /* one for each step */

	struct zdpu_model_info info;
	struct zdpu_port_list inputs, outputs;
	struct zdpu_model_part *parts;
	struct zdpu_head head;
	struct zdpu_detector_info detector;
};

/* A new reference, for zdpu_model_del(). */
struct zdpu_model *zdpu_model_get(struct zdpu_model *model);

/* Cuts the graph into steps, prepares them and works out which needs which. */
int zdpu_plan_init(struct zdpu_model *model, struct zdpu_error *err);
void zdpu_plan_fini(struct zdpu_model *model);

/* Lets go of all that running does not need, in the executable and in the copy of its @file. */
int zdpu_model_trim(struct zdpu_model *model, struct zdpu_blob *file, struct zdpu_error *err);

#endif
