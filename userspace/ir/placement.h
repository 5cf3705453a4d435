/* SPDX-License-Identifier: MIT */
/* Where a node has to run, and by which rule. Decisions go by those two, never by the words. */
#ifndef ZDPU_IR_PLACEMENT_H
#define ZDPU_IR_PLACEMENT_H

#include <stdbool.h>

enum zdpu_placed {
	ZDPU_PLACED_FREELY, /* on the DPU, unless a rule is found against it */
	ZDPU_PLACED_ON_CPU,
};

struct zdpu_node_placement {
	enum zdpu_placed device;
	const char *rule; /* its name in files and in the report: from below, or from dpu/rules.h */
	/* The rule in words. A remedy names options as zdpu_spell_options() takes them. */
	const char *reason, *remedy;
};

/* The rules that are not limits of the DPU. */
enum zdpu_cpu_rule {
	ZDPU_CPU_NOT_QUANTIZED,
	ZDPU_CPU_AFTER_LAST_LAYER,
	ZDPU_CPU_FLOAT_NEIGHBOURS,
	ZDPU_CPU_FLOAT_INPUTS,
	ZDPU_CPU_FLOAT_LAYER,
	ZDPU_CPU_NO_OUTPUT_SCALE,
	ZDPU_CPU_MODEL_END,
	ZDPU_CPU_MASK,
	ZDPU_CPU_ACCURACY,
	ZDPU_CPU_SPEC_ENTRY,
	ZDPU_CPU_SPEC_PARTIAL,
	ZDPU_CPU_NOT_WORTH_A_TRIP,
	ZDPU_CPU_VENDOR_CUT,
	ZDPU_CPU_RULES,
};

struct zdpu_node_placement zdpu_on_cpu(enum zdpu_cpu_rule rule);
bool zdpu_placed_by(const struct zdpu_node_placement *placement, enum zdpu_cpu_rule rule);

#endif
