/* SPDX-License-Identifier: MIT */
/* The stream checker: legality, deadlock, races, and the envelope of scheduling.md section 2. */
#ifndef ZDPU_ISA_CHECK_H
#define ZDPU_ISA_CHECK_H

#include <zdpu_isa_rules.h>

#include "base/error.h"

/* The most tokens that E4 lets one counter hold, and the most that scheduling.md recommends. */
#define ZDPU_MAX_PENDING_IN_ORDER 204
#define ZDPU_MAX_PENDING_ANY_TIMING 244
#define ZDPU_ADVISED_PENDING 127

/* The fewest pixels that AMD's code pads in one LOAD. */
#define ZDPU_LEAST_PADDED_PIXELS 3

/* ZDPU_RULE_E1 is 1, and so on. */
enum zdpu_rule {
	ZDPU_RULE_NONE,
	ZDPU_RULE_E1,
	ZDPU_RULE_E2,
	ZDPU_RULE_E3,
	ZDPU_RULE_E4,
	ZDPU_RULE_E5,
	ZDPU_RULE_E6,
	ZDPU_RULE_E7,
	ZDPU_RULE_E8,
	ZDPU_RULE_E9,
	ZDPU_RULE_E10,
	ZDPU_RULE_E11,
	ZDPU_RULE_ILLEGAL, /* isa.md section 9 */
	ZDPU_RULE_DEADLOCK,
	ZDPU_RULE_RACE,
};

/* Legal, but never seen in AMD's code: scheduling.md section 2.3. */
enum zdpu_unproven {
	ZDPU_UNPROVEN_CONST_LOAD,
	ZDPU_UNPROVEN_CONST_SAVE,
	ZDPU_UNPROVEN_ARGMAX,
	ZDPU_UNPROVEN_HIGH_REGION,
	ZDPU_UNPROVEN_SAVE_REGION,
	ZDPU_UNPROVEN_DIRECT_COPY,
	ZDPU_UNPROVEN_BANK_GAPS,
	ZDPU_UNPROVEN_CONV_JUMP,
	ZDPU_UNPROVEN_ROW_WRAP,
	ZDPU_UNPROVEN_LARGE_PAD,
	ZDPU_UNPROVEN_FOURTH_BASE,
	ZDPU_UNPROVEN_RELU6,
	ZDPU_UNPROVEN_ALU_PRELU,
	ZDPU_UNPROVEN_ALU_LEAKY_RELU,
	ZDPU_UNPROVEN_ALU_MAX_REDUCE,
	ZDPU_UNPROVEN_ALU_W16,
	ZDPU_UNPROVEN_ALU_LEAKY_ACT,
	ZDPU_UNPROVEN_KERNEL_DEPTH,
	ZDPU_UNPROVEN_ELEW_INPUTS,
	ZDPU_UNPROVEN_ELEW_BROADCAST,
	ZDPU_UNPROVEN_SHORT_PADDED_LOAD,
	ZDPU_UNPROVEN_WIDE_STRIDE,
	ZDPU_UNPROVEN_POOL_STRIDE_OUT,
	/* A size, stride, pad, shift, factor or jump outside section 2.4: the mildest of these. */
	ZDPU_UNPROVEN_FIELD_RANGE,
	ZDPU_UNPROVEN_COUNT
};

/* A few words, such as "ReLU6 as act_type 4". */
const char *zdpu_unproven_name(enum zdpu_unproven form);

/* The forms that one legal instruction uses, as bits 1 << ZDPU_UNPROVEN_*. */
uint32_t zdpu_insn_unproven(const struct zdpu_target *target, const struct zdpu_isa_state *state,
			    const struct zdpu_insn *insn);

struct zdpu_check_report {
	/* The first violation, which the error describes. */
	enum zdpu_rule rule;
	size_t instruction;

	uint32_t unproven;			    /* bits 1 << ZDPU_UNPROVEN_* */
	size_t first_unproven[ZDPU_UNPROVEN_COUNT]; /* the first instruction with each */
	int pending_in_order, pending_any_timing;   /* the most tokens in one counter */
};

/*
 * Returns 0 if the stream is clean, unproven forms aside; -EINVAL at the first violation, naming
 * the rule and the instructions; or -ENOMEM. @region_sizes has ZDPU_REGIONS entries, or is NULL to
 * skip E11. @report may be NULL. The time is linear in the lines and bytes accessed.
 */
int zdpu_check_stream(const struct zdpu_target *target, const void *code, size_t size,
		      const size_t *region_sizes, struct zdpu_check_report *report,
		      struct zdpu_error *err);

#endif
