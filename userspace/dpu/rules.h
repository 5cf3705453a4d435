/* SPDX-License-Identifier: MIT */
/*
 * What the DPU cannot do, and why. This is the only such list: placement asks it, the report
 * repeats its answers, and Documentation/operators.md is generated from it. No rule looks at a
 * position or a weight, so none depends on calibration.
 */
#ifndef ZDPU_DPU_RULES_H
#define ZDPU_DPU_RULES_H

#include "dpu/capabilities.h"
#include "dpu/machine.h"

struct zdpu_refusal {
	const struct zdpu_rule_info *rule;
	char reason[256]; /* with the value and the limit */
};

struct zdpu_rule_info {
	const char *name;
	const char *condition; /* what sends a node to the CPU, for the manual */
	const char *remedy;
	/* False, with the reason in @why, if the node breaks the rule. */
	bool (*holds)(const struct zdpu_node *node, const struct zdpu_machine *machine,
		      struct zdpu_refusal *why);
	bool final; /* no change to the node helps; the remedy is to move or replace it */
};

/* In the order in which they are asked, then NULL. */
const struct zdpu_rule_info *zdpu_rule_at(size_t index);

/* If not, @why has the first rule that the node breaks. */
bool zdpu_runs_on_dpu(const struct zdpu_node *node, const struct zdpu_machine *machine,
		      struct zdpu_refusal *why);

#endif
