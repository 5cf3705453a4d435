/* SPDX-License-Identifier: MIT */
/* Describing the ends of a graph to users, in the same way for networks and for models. */
#ifndef ZDPU_CONTAINER_PORT_H
#define ZDPU_CONTAINER_PORT_H

#include <zdpu/zdpu.h>

#include "ir/graph.h"

/* Sets the scale and zero point of @info, if @tensor is a quantized input or output of a graph. */
void zdpu_port_find_scale(struct zdpu_port_info *info, const struct zdpu_tensor *tensor);

#endif
