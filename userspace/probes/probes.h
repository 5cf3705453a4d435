/* SPDX-License-Identifier: MIT */
/* The programs of "zdpu selftest --report": one for each form, and two for each timing constant. */
#ifndef ZDPU_PROBES_PROBES_H
#define ZDPU_PROBES_PROBES_H

#include "isa/check.h"
#include "probes/builder.h"

#define ZDPU_PROBE_PROVEN ZDPU_UNPROVEN_COUNT
#define ZDPU_PROBE_MAX_CHANGES 6

/* A value for one field, in the instructions under test that have the opcode. */
struct zdpu_probe_change {
	int opcode;
	size_t offset; /* in struct zdpu_insn; 0 ends a list */
	int value;
};

struct zdpu_form_probe {
	const char *name;
	enum zdpu_unproven form; /* the only one that it holds, or ZDPU_PROBE_PROVEN */
	/* Writes the instructions under test. */
	void (*write)(struct zdpu_probe_builder *builder, const struct zdpu_form_probe *probe);
	struct zdpu_probe_change changes[ZDPU_PROBE_MAX_CHANGES];
	uint32_t features; /* that the target must have */
	int lines;	   /* that it uses of each bank, if that is many */
};

/* AMD's forms first, and each after those that it rests on. */
extern const struct zdpu_form_probe zdpu_form_probes[];
extern const size_t zdpu_form_probe_count;

/* What the program leaves in its regions depends on nothing but what they held before. */
int zdpu_form_probe_build(const struct zdpu_form_probe *probe, const struct zdpu_target *target,
			  struct zdpu_probe_program *program, struct zdpu_error *err);

/* Two programs that differ in one thing. The difference in cycles is the cost of that thing. */
struct zdpu_timing_probe {
	const char *name;
	const char *unit; /* what is counted */
	/* Writes the work for a size @n, and returns how many units that is. */
	int (*write)(struct zdpu_probe_builder *builder, int n);
	int sizes[2];
};

/* As the first size: there is no first program, and the whole time of the second counts. */
#define ZDPU_PROBE_NOTHING (-1)

extern const struct zdpu_timing_probe zdpu_timing_probes[];
extern const size_t zdpu_timing_probe_count;

/* Uses AMD's forms only. What the program computes means nothing. */
int zdpu_timing_probe_build(const struct zdpu_timing_probe *probe, int size,
			    const struct zdpu_target *target, struct zdpu_probe_program *program,
			    int *units, struct zdpu_error *err);

#endif
