/* SPDX-License-Identifier: MIT */
/*
 * Writes the small programs that probe a board. They do not come from the code generator, since a
 * board may lack the compiler, and since each must hold one form and nothing else that is new.
 */
#ifndef ZDPU_PROBES_BUILDER_H
#define ZDPU_PROBES_BUILDER_H

#include "base/memory.h"
#include "isa/encode.h"

/* The regions as AMD's compiler uses them. */
enum {
	ZDPU_PROBE_CONSTANTS,
	ZDPU_PROBE_WORKSPACE,
	ZDPU_PROBE_INPUT,
	ZDPU_PROBE_OUTPUT,
};

/* Set @target, and leave the rest zero. Running out of memory is remembered until the end. */
struct zdpu_probe_builder {
	const struct zdpu_target *target;
	/* While it is set, instructions wait for no other engine. */
	bool overlap;

	/* private */
	ZDPU_VEC(struct zdpu_insn) insns;
	/* Counted from 1: each engine's latest work, and how much of another's it has waited for.
	 */
	size_t latest[ZDPU_ENGINES], seen[ZDPU_ENGINES][ZDPU_ENGINES];
	size_t region_sizes[ZDPU_REGIONS];
	bool failed;
};

struct zdpu_probe_program {
	struct zdpu_buffer code;
	size_t region_sizes[ZDPU_REGIONS];
};

/* An operation and its INITs. Made by the functions below, and then changed at will. */
struct zdpu_probe_operation {
	struct zdpu_insn inits[ZDPU_ELEW_INPUTS], insn;
};

/* Appends an instruction, with the tokens that make it follow all before it. */
void zdpu_probe_emit(struct zdpu_probe_builder *builder, struct zdpu_insn insn);
void zdpu_probe_emit_pair(struct zdpu_probe_builder *builder, struct zdpu_insn first,
			  struct zdpu_insn second);
void zdpu_probe_emit_operation(struct zdpu_probe_builder *builder,
			       const struct zdpu_probe_operation *operation);

/* Whole lines, which are adjacent on both sides. They use the input and the output region. */
struct zdpu_insn zdpu_probe_load(const struct zdpu_target *target, int bank, int line, int lines);
struct zdpu_insn zdpu_probe_save(const struct zdpu_target *target, int bank, int line, int lines);

/* From line 0 of the first group to line 0 of the second, a line to a pixel, without padding. */
struct zdpu_probe_operation zdpu_probe_conv(const struct zdpu_target *target, int rows, int length,
					    int kernel);
struct zdpu_probe_operation zdpu_probe_alu(const struct zdpu_target *target, int rows, int length,
					   int kernel);
struct zdpu_probe_operation zdpu_probe_elew(const struct zdpu_target *target, int rows, int length,
					    int inputs);

/* Adds END, and frees what the builder holds. */
int zdpu_probe_finish(struct zdpu_probe_builder *builder, struct zdpu_probe_program *program,
		      struct zdpu_error *err);

#endif
