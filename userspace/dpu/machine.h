/* SPDX-License-Identifier: MIT */
/* The DPU that a model is compiled for. */
#ifndef ZDPU_DPU_MACHINE_H
#define ZDPU_DPU_MACHINE_H

#include <zdpu_isa.h>

#include "ir/graph.h"

/* What may be asked of the DPU. */
struct zdpu_machine {
	struct zdpu_target target;
	bool conservative; /* only forms of instruction that AMD's compiler uses */
	bool approximate;  /* it has fitted curves for SiLU, sigmoid and tanh */
	bool plain_ends;   /* its runtime converts only the scale and layout of a model's ports */
};

#endif
