// SPDX-License-Identifier: MIT
/*
 * A pair of programs for each constant of the two timing models, scheduling.md 4.1 and 4.4. The
 * work under test outlasts the fetching of its instructions, unless fetching is what is tested.
 */
#include "probes/probes.h"

#define LINES 256
#define STRIDE 64 /* bytes between runs */

/* A 5x5 kernel over this many pixels outlasts the fetching of all that any probe queues. */
#define LONG_LENGTH 360

static int bank_of(const struct zdpu_target *target, int group, int index)
{
	return group * target->pp + index % target->pp;
}

/* The place of the @index-th run of LINES lines in a group, so that no two of 16 overlap. */
static int line_of(const struct zdpu_target *target, int index)
{
	return index / target->pp * LINES;
}

static void emit_operation(struct zdpu_probe_builder *builder,
			   struct zdpu_probe_operation operation)
{
	zdpu_probe_emit_operation(builder, &operation);
}

/* A copy of the last line of a bank, which nothing else uses. */
static void emit_marker(struct zdpu_probe_builder *builder)
{
	struct zdpu_probe_operation elew = zdpu_probe_elew(builder->target, 1, 1, 1);

	elew.inits[0].elewinit.bank_addr_in = elew.insn.elew.bank_addr_out = ZDPU_BANK_LINES - 1;
	emit_operation(builder, elew);
}

static int nothing(struct zdpu_probe_builder *builder, int n)
{
	return 1;
}

static int tiny_loads(struct zdpu_probe_builder *builder, int n)
{
	for (int i = 0; i < n; i++)
		zdpu_probe_emit(builder, zdpu_probe_load(builder->target, 0, i, 1));
	return n;
}

static int fetch(struct zdpu_probe_builder *builder, int n)
{
	return tiny_loads(builder, n) * zdpu_opcode_words(ZDPU_INSN_LOAD);
}

/* They are fetched while they wait, which tells their own cost from that of fetching them. */
static int queued_loads(struct zdpu_probe_builder *builder, int n)
{
	emit_operation(builder, zdpu_probe_conv(builder->target, 1, LONG_LENGTH, 5));
	return tiny_loads(builder, n);
}

/* The same pixels, in @n instructions. */
static int conv_pieces(struct zdpu_probe_builder *builder, int n)
{
	struct zdpu_probe_operation conv = zdpu_probe_conv(builder->target, 1, 1024 / n, 2);

	zdpu_probe_emit(builder, conv.inits[0]);
	for (int i = 0; i < n; i++, conv.insn.conv.bank_addr_out += 1024 / n)
		zdpu_probe_emit(builder, conv.insn);
	return n;
}

static int alu_pieces(struct zdpu_probe_builder *builder, int n)
{
	struct zdpu_probe_operation alu = zdpu_probe_alu(builder->target, 1, 1024 / n, 2);

	zdpu_probe_emit(builder, alu.inits[0]);
	for (int i = 0; i < n; i++, alu.insn.alu.bank_addr_out += 1024 / n)
		zdpu_probe_emit(builder, alu.insn);
	return n;
}

static int elew_pieces(struct zdpu_probe_builder *builder, int n)
{
	for (int i = 0; i < n; i++)
		emit_operation(builder, zdpu_probe_elew(builder->target, 1, 2048 / n, 1));
	return n;
}

static int conv_taps(struct zdpu_probe_builder *builder, int kernel)
{
	emit_operation(builder,
		       zdpu_probe_conv(builder->target, builder->target->pp, LINES, kernel));
	return LINES * kernel * kernel;
}

static int alu_taps(struct zdpu_probe_builder *builder, int kernel)
{
	emit_operation(builder, zdpu_probe_alu(builder->target, 1, LINES, kernel));
	return LINES * kernel * kernel;
}

static int elew_inputs(struct zdpu_probe_builder *builder, int inputs)
{
	for (int i = 0; i < 4; i++)
		emit_operation(builder, zdpu_probe_elew(builder->target, 1, LINES, inputs));
	return 4 * LINES * inputs;
}

/* One tap for each pixel, so that writing the results takes longest. */
static int conv_results(struct zdpu_probe_builder *builder, int length)
{
	emit_operation(builder, zdpu_probe_conv(builder->target, builder->target->pp, length, 1));
	return length * builder->target->pp;
}

static int alu_results(struct zdpu_probe_builder *builder, int length)
{
	int rows = zdpu_min(builder->target->ap, 4);

	emit_operation(builder, zdpu_probe_alu(builder->target, rows, length, 1));
	return length * rows;
}

static void emit_loads(struct zdpu_probe_builder *builder, int group, int n, int channel, int jump)
{
	const struct zdpu_target *target = builder->target;

	for (int i = 0; i < n; i++) {
		struct zdpu_insn insn = zdpu_probe_load(target, bank_of(target, group, i),
							line_of(target, i), LINES);

		insn.load.channel = channel;
		insn.load.jump_read = jump;
		insn.load.ddr_addr = i * LINES * jump;
		zdpu_probe_emit(builder, insn);
	}
}

static int load_lines(struct zdpu_probe_builder *builder, int n)
{
	emit_loads(builder, 0, n, 1, 1);
	return n * LINES;
}

static int load_beats(struct zdpu_probe_builder *builder, int n)
{
	emit_loads(builder, 0, n, builder->target->cp, builder->target->cp);
	return n * LINES * builder->target->cp / 16;
}

static int load_runs(struct zdpu_probe_builder *builder, int n)
{
	emit_loads(builder, 0, n, 1, STRIDE);
	return n * LINES;
}

static int load_round_trips(struct zdpu_probe_builder *builder, int n)
{
	for (int i = 0; i < n; i++) {
		tiny_loads(builder, 1);
		emit_marker(builder);
	}
	return n;
}

static int conv_round_trips(struct zdpu_probe_builder *builder, int n)
{
	for (int i = 0; i < n; i++) {
		emit_operation(builder, zdpu_probe_conv(builder->target, 1, 1, 1));
		emit_marker(builder);
	}
	return n;
}

static struct zdpu_insn nth_save(const struct zdpu_target *target, int index, int channel, int jump)
{
	struct zdpu_insn insn =
		zdpu_probe_save(target, bank_of(target, 1, index), line_of(target, index), LINES);

	insn.save.channel = channel;
	insn.save.jump_write = jump;
	insn.save.ddr_addr = index * LINES * jump;
	return insn;
}

static void emit_saves(struct zdpu_probe_builder *builder, int n, int channel, int jump)
{
	for (int i = 0; i < n; i++)
		zdpu_probe_emit(builder, nth_save(builder->target, i, channel, jump));
}

static int save_lines(struct zdpu_probe_builder *builder, int n)
{
	emit_saves(builder, n, 1, 1);
	return n * LINES;
}

static int save_beats(struct zdpu_probe_builder *builder, int n)
{
	emit_saves(builder, n, builder->target->cp, builder->target->cp);
	return n * LINES * builder->target->cp / 16;
}

static int save_paired_beats(struct zdpu_probe_builder *builder, int n)
{
	const struct zdpu_target *target = builder->target;

	for (int i = 0; i < n; i += 2)
		zdpu_probe_emit_pair(builder, nth_save(target, i, target->cp, target->cp),
				     nth_save(target, i + 1, target->cp, target->cp));
	return n * LINES * target->cp / 16;
}

static int save_runs(struct zdpu_probe_builder *builder, int n)
{
	emit_saves(builder, n, 1, STRIDE);
	return n * LINES;
}

/* They are fetched while they wait, as in queued_loads(). */
static int tiny_saves(struct zdpu_probe_builder *builder, int n)
{
	emit_operation(builder, zdpu_probe_conv(builder->target, 1, LONG_LENGTH, 5));
	for (int i = 0; i < n; i++) {
		struct zdpu_insn insn = zdpu_probe_save(builder->target, 0, i, 1);

		insn.save.ddr_addr = i * STRIDE;
		zdpu_probe_emit(builder, insn);
	}
	return n;
}

/* From the second group to the first, and away from the lines that a CONV uses. */
static void emit_long_alu(struct zdpu_probe_builder *builder, int kernel)
{
	struct zdpu_probe_operation operation =
		zdpu_probe_alu(builder->target, 1, LONG_LENGTH, kernel);
	struct zdpu_alu_insn *alu = &operation.insn.alu;

	alu->bank_id_in = builder->target->pp;
	alu->bank_addr_in = alu->bank_addr_in_1 = alu->bank_addr_in_2 = 1024;
	alu->bank_id_out = 0;
	alu->bank_addr_out = 1024;
	emit_operation(builder, operation);
}

/*
 * Two ALUs, with a long CONV and @n tiny ones between them in the stream. If the tiny ones do not
 * fit in their queue, fetching stops until the long one ends, and the second ALU starts late.
 */
static int queue(struct zdpu_probe_builder *builder, int n)
{
	struct zdpu_probe_operation tiny = zdpu_probe_conv(builder->target, 1, 1, 1);

	builder->overlap = true;
	emit_long_alu(builder, 5);
	emit_operation(builder, zdpu_probe_conv(builder->target, 1, LONG_LENGTH, 7));
	zdpu_probe_emit(builder, tiny.inits[0]);
	for (int i = 0; i < zdpu_max(n, 1); i++, tiny.insn.conv.bank_addr_out++)
		zdpu_probe_emit(builder, tiny.insn);
	emit_long_alu(builder, 10);
	return n > 0;
}

/* SAVEs, and if @shared is 1, LOADs at the same time. */
static int share_bus(struct zdpu_probe_builder *builder, int shared)
{
	builder->overlap = true;
	emit_loads(builder, 0, 8 * shared, builder->target->cp, builder->target->cp);
	save_paired_beats(builder, 16);
	return shared;
}

/* A CONV and an ALU at once. If @shared is 1, they read the same group. */
static int share_read_port(struct zdpu_probe_builder *builder, int shared)
{
	const struct zdpu_target *target = builder->target;
	struct zdpu_probe_operation alu = zdpu_probe_alu(target, 1, LINES, 4);

	alu.insn.alu.bank_id_in = bank_of(target, !shared, 0);
	alu.insn.alu.bank_addr_in = alu.insn.alu.bank_addr_in_1 = 1024;
	alu.insn.alu.bank_id_out = 0;
	alu.insn.alu.bank_addr_out = 1536;
	builder->overlap = true;
	emit_operation(builder, zdpu_probe_conv(target, 1, LINES, 4));
	emit_operation(builder, alu);
	return shared;
}

/* A CONV and LOADs at once. If @shared is 1, they write the same group. */
static int share_write_port(struct zdpu_probe_builder *builder, int shared)
{
	const struct zdpu_target *target = builder->target;
	struct zdpu_probe_operation conv = zdpu_probe_conv(target, target->pp, 2 * LINES, 1);

	conv.insn.conv.bank_addr_in = conv.insn.conv.bank_addr_out = 1024;
	builder->overlap = true;
	emit_operation(builder, conv);
	emit_loads(builder, shared, target->pp, 1, 1);
	return shared;
}

const struct zdpu_timing_probe zdpu_timing_probes[] = {
	{ "start", "the smallest job", nothing, { ZDPU_PROBE_NOTHING, 0 } },
	{ "fetch", "a word of code", fetch, { 256, 1024 } },
	{ "load-fixed", "a LOAD of one line", queued_loads, { 4, 24 } },
	{ "conv-fixed", "a CONV, besides its work", conv_pieces, { 4, 32 } },
	{ "alu-fixed", "an ALU, besides its work", alu_pieces, { 4, 32 } },
	{ "elew-fixed", "an ELEW, besides its work", elew_pieces, { 4, 32 } },
	{ "conv-tap", "a tap of a CONV", conv_taps, { 3, 5 } },
	{ "alu-tap", "a tap of an ALU", alu_taps, { 3, 5 } },
	{ "elew-input", "a line into an ELEW", elew_inputs, { 1, 2 } },
	{ "conv-result", "a line out of a CONV", conv_results, { 64, 320 } },
	{ "alu-result", "a line out of an ALU", alu_results, { 64, 320 } },
	{ "load-line", "a line loaded with one byte", load_lines, { 4, 16 } },
	{ "load-beat", "16 bytes loaded", load_beats, { 4, 16 } },
	{ "load-run", "a lone byte loaded", load_runs, { 2, 8 } },
	{ "load-latency", "a LOAD and an ELEW in turn", load_round_trips, { 8, 40 } },
	{ "token-latency", "a CONV and an ELEW in turn", conv_round_trips, { 8, 40 } },
	{ "save-line", "a line saved as one byte", save_lines, { 4, 16 } },
	{ "save-beat", "16 bytes saved", save_beats, { 4, 16 } },
	{ "save-pair-beat", "16 bytes saved by a pair", save_paired_beats, { 4, 16 } },
	{ "save-run", "a lone byte saved", save_runs, { 2, 8 } },
	{ "save-latency", "a SAVE of one line", tiny_saves, { 4, 24 } },
	{ "queue-24", "a job that queues 24", queue, { 0, 24 } },
	{ "queue-48", "a job that queues 48", queue, { 0, 48 } },
	{ "queue-96", "a job that queues 96", queue, { 0, 96 } },
	{ "queue-192", "a job that queues 192", queue, { 0, 192 } },
	{ "shared-bus", "a job that loads as it saves", share_bus, { 0, 1 } },
	{ "shared-read-port", "a job with two readers of a group", share_read_port, { 0, 1 } },
	{ "shared-write-port", "a job with two writers of a group", share_write_port, { 0, 1 } },
};

const size_t zdpu_timing_probe_count = ARRAY_SIZE(zdpu_timing_probes);

int zdpu_timing_probe_build(const struct zdpu_timing_probe *probe, int size,
			    const struct zdpu_target *target, struct zdpu_probe_program *program,
			    int *units, struct zdpu_error *err)
{
	struct zdpu_probe_builder builder = { .target = target };
	struct zdpu_insn last = zdpu_probe_save(target, target->pp, ZDPU_BANK_LINES - 1, 1);

	*units = probe->write(&builder, size);

	/* END waits for the save engine alone, which AMD's code never lets wait for a LOAD. */
	builder.overlap = false;
	emit_marker(&builder);
	last.save.reg_id = ZDPU_PROBE_WORKSPACE;
	zdpu_probe_emit(&builder, last);
	return zdpu_probe_finish(&builder, program, err);
}
