// SPDX-License-Identifier: MIT
#include "ir/placement.h"

#include <string.h>

static const struct {
	const char *name, *reason, *remedy;
} rules[ZDPU_CPU_RULES] = {
	[ZDPU_CPU_NOT_QUANTIZED] = {
		"not-quantized",
		"the model is not quantized",
		"compile it for a target, with calibration data",
	},
	[ZDPU_CPU_AFTER_LAST_LAYER] = {
		"after-last-layer",
		"it follows the last convolution, where int8 would spoil the outputs",
		"none needed, as no DPU work follows it",
	},
	[ZDPU_CPU_FLOAT_NEIGHBOURS] = {
		"float-neighbours",
		"its neighbours run in float, so int8 would only add error",
		"none of its own; it follows its neighbours",
	},
	[ZDPU_CPU_FLOAT_INPUTS] = {
		"float-inputs",
		"it reads values that are in float",
		"none of its own; it follows the nodes before it",
	},
	[ZDPU_CPU_FLOAT_LAYER] = {
		"float-layer",
		"the model does not quantize its input and its weights",
		"give calibration data ({calibration})",
	},
	[ZDPU_CPU_NO_OUTPUT_SCALE] = {
		"no-output-scale",
		"its output has no scale, and no later node gives it one",
		"quantize with calibration data ({calibration}) and the placement \"dpu\"",
	},
	[ZDPU_CPU_MODEL_END] = {
		"model-end",
		"it is arithmetic with constants beside float values, which int8 would only coarsen",
		"none needed, as the host converts these values anyway",
	},
	[ZDPU_CPU_MASK] = {
		"mask",
		"it handles a value that stands for infinity, beside which int8 can hold no other",
		"none needed; the DPU would lose the values that are not masked",
	},
	[ZDPU_CPU_ACCURACY] = {
		"accuracy",
		"in int8 it cost too much of the outputs' accuracy",
		"none needed; the DPU would spoil the outputs",
	},
	[ZDPU_CPU_SPEC_ENTRY] = {
		"spec-entry",
		"the quantization spec leaves it in float",
		"remove its entry from the spec",
	},
	[ZDPU_CPU_SPEC_PARTIAL] = {
		"spec-partial",
		"the quantization spec is partial and has no entry for it",
		"add an entry for it to the spec",
	},
	[ZDPU_CPU_NOT_WORTH_A_TRIP] = {
		"not-worth-a-trip",
		"it is next to CPU nodes, and quicker there",
		"none needed; it follows its neighbours to the DPU",
	},
	[ZDPU_CPU_VENDOR_CUT] = {
		"vendor-cut",
		"AMD's compiler left it to the CPU",
		"compile the file again with {repartition}",
	},
};

struct zdpu_node_placement zdpu_on_cpu(enum zdpu_cpu_rule rule)
{
	return (struct zdpu_node_placement){ ZDPU_PLACED_ON_CPU, rules[rule].name,
					     rules[rule].reason, rules[rule].remedy };
}

bool zdpu_placed_by(const struct zdpu_node_placement *placement, enum zdpu_cpu_rule rule)
{
	return placement->rule && !strcmp(placement->rule, rules[rule].name);
}
