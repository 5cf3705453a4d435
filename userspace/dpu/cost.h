/* SPDX-License-Identifier: MIT */
/*
 * Estimates for choosing between rewrites and between devices, before there is any code to time.
 * They follow the shape of the timing model and depend on no value or position.
 */
#ifndef ZDPU_DPU_COST_H
#define ZDPU_DPU_COST_H

#include "dpu/geometry.h"

/* The usual clock of a DPU. */
#define ZDPU_USUAL_CLOCK_MHZ 300
/* For the host to start a DPU part and learn of its end: scheduling.md section 4.2. */
#define ZDPU_LAUNCH_NS 65000.0

int64_t zdpu_conv_cycles(const struct zdpu_conv_form *form, const struct zdpu_target *target);
/* A window of @taps over an output of @size rows and columns. */
int64_t zdpu_alu_cycles(const int64_t size[2], int64_t taps, int64_t channels,
			const struct zdpu_target *target);
/* An image's trip to DDR and back. */
int64_t zdpu_copy_cycles(int64_t height, int64_t width, int64_t channels,
			 const struct zdpu_target *target);

/* A node without weights on the DPU, at the usual clock. */
double zdpu_light_node_ns(const struct zdpu_node *node, const struct zdpu_target *target);
/* Any node on one Cortex-A53 core. */
double zdpu_cpu_node_ns(const struct zdpu_node *node);
/* Handing a tensor from one device to the other. */
double zdpu_transfer_ns(const struct zdpu_tensor *tensor);

#endif
