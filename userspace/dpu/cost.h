/* SPDX-License-Identifier: MIT */
/*
 * Estimates for choosing between rewrites and between devices, before there is any code to time.
 * They follow the shape of the timing model and depend on no value or position.
 */
#ifndef ZDPU_DPU_COST_H
#define ZDPU_DPU_COST_H

#include "dpu/geometry.h"
#include "ir/head.h"

/* The usual clock of a DPU. */
#define ZDPU_USUAL_CLOCK_MHZ 300
/* For the host to start a DPU part and learn of its end: scheduling.md section 4.2. */
#define ZDPU_LAUNCH_NS 65000.0
#define ZDPU_HOST_CORES 4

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
/* Converting an input from float, or an output to it, where the model leaves that to its caller. */
double zdpu_port_ns(const struct zdpu_tensor *port);
/* From an NV12 @frame, by way of a @picture of that width and height, to an input's values. */
double zdpu_frame_ns(const int64_t frame[2], const int64_t picture[2], int64_t input_bytes,
		     bool channels_alike);
/* From the outputs of @graph to boxes. */
double zdpu_head_ns(const struct zdpu_head *head, const struct zdpu_graph *graph);
/* Handing a tensor from one device to the other. */
double zdpu_transfer_ns(const struct zdpu_tensor *tensor);

#endif
