// SPDX-License-Identifier: MIT
/* The checker, the timing model and the emulator on programs from AMD's compiler. */
#include <stdio.h>
#include <stdlib.h>

#include "cpu/cpu.h"
#include "emu/emu.h"
#include "formats/xmodel/xmodel.h"
#include "isa/check.h"
#include "isa/contention.h"
#include "isa/encode.h"
#include "isa/target.h"
#include "isa/timing.h"
#include "support.h"

#define COMPILED_FILES 21
#define GOLDEN_CASES 53
#define GOLDEN_SLACK 64
#define MAX_COLUMNS 32
#define MAX_PART_NODES 512
#define MAX_PORTS 8

/* A file of tab-separated values, read a row at a time. */
struct table {
	FILE *file;
	char *header, *line;
	char *names[MAX_COLUMNS], *cells[MAX_COLUMNS];
};

static bool read_cells(FILE *file, char **line, char **cells)
{
	size_t size = 0;
	char *rest;

	free(*line);
	*line = NULL;
	if (getline(line, &size, file) < 0)
		return false;
	rest = *line;
	for (int i = 0; i < MAX_COLUMNS; i++)
		cells[i] = strsep(&rest, "\t\n");
	return true;
}

static void table_open(struct table *table, const char *name)
{
	char path[PATH_MAX];

	*table = (struct table){ .file = fopen(source_path(path, name), "r") };
	assert_non_null(table->file);
	assert_true(read_cells(table->file, &table->header, table->names));
}

/* Closes the table after its last row. */
static bool table_next(struct table *table)
{
	if (read_cells(table->file, &table->line, table->cells))
		return true;
	fclose(table->file);
	free(table->header);
	free(table->line);
	return false;
}

static const char *cell(const struct table *table, const char *name)
{
	for (int i = 0; i < MAX_COLUMNS && table->names[i]; i++)
		if (strcmp(table->names[i], name) == 0)
			return table->cells[i];
	fail_msg("there is no column %s", name);
	return "";
}

static int64_t number(const struct table *table, const char *name)
{
	return strtoll(cell(table, name), NULL, 0);
}

static bool cell_is(const struct table *table, const char *name, const char *value)
{
	return strcmp(cell(table, name), value) == 0;
}

static struct zdpu_blob *map_shared(const char *folder, const char *name)
{
	char relative[PATH_MAX], path[PATH_MAX];
	struct zdpu_error err;
	struct zdpu_blob *file;

	snprintf(relative, sizeof(relative), "%s/%s", folder, name);
	file = zdpu_blob_map(model_path(path, relative), &err);
	assert_made(file, &err);
	return file;
}

static struct zdpu_executable *read_image(const char *name, struct zdpu_target *target)
{
	struct zdpu_blob *file = map_shared("xmodel", name);
	struct zdpu_error err;
	struct zdpu_executable *exe = zdpu_xmodel_read(file, &err);

	assert_made(exe, &err);
	assert_ok(zdpu_target_init(target, exe->fingerprint, &err), &err);
	zdpu_blob_put(file);
	return exe;
}

static void assert_clean(const struct zdpu_target *target, const struct zdpu_program *program)
{
	struct zdpu_check_report report;
	size_t sizes[ZDPU_REGIONS];
	struct zdpu_error err;

	for (int i = 0; i < ZDPU_REGIONS; i++)
		sizes[i] = program->regions[i].size;
	assert_ok(zdpu_check_stream(target, program->code->data, program->code->size, sizes,
				    &report, &err),
		  &err);
	if (report.unproven)
		fail_msg("instruction %zu is said to be unproven: %s",
			 report.first_unproven[__builtin_ctz(report.unproven)],
			 zdpu_unproven_name(__builtin_ctz(report.unproven)));
}

static void assert_encodes_alike(const struct zdpu_blob *code)
{
	struct zdpu_buffer again = { 0 };
	struct zdpu_reader reader;
	struct zdpu_error err;

	zdpu_reader_init(&reader, NULL, code->data, code->size);
	while (zdpu_reader_next(&reader, &err) > 0)
		assert_ok(zdpu_encode(&again, &reader.insn, &err), &err);
	assert_int_equal(again.size, code->size);
	assert_memory_equal(again.data, code->data, code->size);
	zdpu_buffer_fini(&again);
}

static void add_timing(struct zdpu_timing *total, const struct zdpu_target *target,
		       const struct zdpu_blob *code)
{
	struct zdpu_timing timing;
	struct zdpu_error err;

	assert_ok(zdpu_time_stream(target, code->data, code->size, &timing, NULL, NULL, &err),
		  &err);
	total->cycles += timing.cycles;
	total->instructions += timing.instructions;
	total->ddr_loaded += timing.ddr_loaded;
	total->ddr_saved += timing.ddr_saved;
	total->busy_fetch += timing.busy_fetch;
	for (int engine = 0; engine < ZDPU_ENGINES; engine++)
		total->busy[engine] += timing.busy[engine];
}

static void streams_are_clean_and_timed_exactly(void **state)
{
	struct table table;
	int files = 0;

	for (table_open(&table, "tests/models/vendor-cycles.tsv"); table_next(&table); files++) {
		struct zdpu_target target;
		struct zdpu_executable *exe = read_image(cell(&table, "name"), &target);
		struct zdpu_timing total = { 0 };

		zdpu_vec_for_each(part, &exe->parts) {
			if (!part->on_dpu)
				continue;
			assert_clean(&target, &part->program);
			assert_encodes_alike(part->program.code);
			add_timing(&total, &target, part->program.code);
		}
		assert_int_equal(total.cycles, number(&table, "cycles"));
		assert_int_equal(total.instructions, number(&table, "instructions"));
		assert_int_equal(total.ddr_loaded, number(&table, "ddr_loaded"));
		assert_int_equal(total.ddr_saved, number(&table, "ddr_saved"));
		assert_int_equal(total.busy[ZDPU_ENGINE_LOAD], number(&table, "busy_load"));
		assert_int_equal(total.busy[ZDPU_ENGINE_SAVE], number(&table, "busy_save"));
		assert_int_equal(total.busy[ZDPU_ENGINE_CONV], number(&table, "busy_conv"));
		assert_int_equal(total.busy[ZDPU_ENGINE_MISC], number(&table, "busy_misc"));
		assert_int_equal(total.busy_fetch, number(&table, "busy_fetch"));
		zdpu_executable_del(exe);
	}
	assert_int_equal(files, COMPILED_FILES);
}

/* scheduling.md section 4.4, to 0.1%. */
static void contention_gives_the_published_table(void **state)
{
	static const struct {
		const char *name;
		int64_t cycles;
	} rows[] = {
		{ "mnist_cnn4_b4096.xmodel", 5933 },	{ "handsign_b4096.xmodel", 45669 },
		{ "gan_fashion_b1600.xmodel", 522205 }, { "yolox_nano_b4096.xmodel", 1199275 },
		{ "yolox_nano_b512.xmodel", 3958237 },	{ "facemask_b4096.xmodel", 1950383 },
		{ "zerodce_b4096.xmodel", 1931652 },	{ "drunet_b4096.xmodel", 3987558 },
		{ "pointpillars_v30.xmodel", 9384903 }, { "enet_b4096.xmodel", 10862575 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		struct zdpu_target target;
		struct zdpu_executable *exe = read_image(rows[i].name, &target);
		int64_t total = 0, cycles, margin = rows[i].cycles / 1000;
		struct zdpu_error err;

		zdpu_vec_for_each(part, &exe->parts) {
			const struct zdpu_blob *code = part->program.code;

			if (!part->on_dpu)
				continue;
			assert_ok(
				zdpu_time_contended(&target, code->data, code->size, &cycles, &err),
				&err);
			total += cycles;
		}
		assert_in_range(total, rows[i].cycles - margin, rows[i].cycles + margin);
		zdpu_executable_del(exe);
	}
}

/* Clears one end of token @nth between two engines. Returns false if there is no such token. */
static bool clear_token(struct zdpu_blob *code, enum zdpu_engine own, enum zdpu_engine other,
			bool send, int nth)
{
	struct zdpu_reader reader;
	struct zdpu_error err;

	zdpu_reader_init(&reader, NULL, code->data, code->size);
	while (zdpu_reader_next(&reader, &err) > 0) {
		int *bits = send ? &reader.insn.dpdby : &reader.insn.dpdon;

		if (zdpu_opcode_engine(reader.insn.opcode) == own && *bits & 1 << other && !nth--) {
			*bits &= ~(1 << other);
			return zdpu_insn_encode(&reader.insn, (char *)code->data + reader.offset);
		}
	}
	return false;
}

enum token_ends {
	SEND = 1,
	WAIT = 2
};

/* The rule that the stream breaks without those ends of a token, or -1 if it has no such token. */
static int check_without(const struct zdpu_target *target, const struct zdpu_blob *original,
			 enum zdpu_engine from, enum zdpu_engine to, int nth, int ends)
{
	struct zdpu_check_report report;
	struct zdpu_error err;
	struct zdpu_blob *code = zdpu_blob_copy(original->data, original->size, &err);
	bool found;

	assert_made(code, &err);
	found = (!(ends & SEND) || clear_token(code, from, to, true, nth)) &&
		(!(ends & WAIT) || clear_token(code, to, from, false, nth));
	if (found)
		zdpu_check_stream(target, code->data, code->size, NULL, &report, &err);
	zdpu_blob_put(code);
	return found ? (int)report.rule : -1;
}

struct token_tally {
	int tokens, races;
};

static void remove_tokens(const struct zdpu_target *target, const struct zdpu_blob *code,
			  enum zdpu_engine from, enum zdpu_engine to, struct token_tally *tally)
{
	for (int nth = 0;; nth = 2 * nth + 1) {
		int rule = check_without(target, code, from, to, nth, SEND | WAIT);

		if (rule < 0)
			return;
		tally->tokens++;
		tally->races += rule == ZDPU_RULE_RACE;
		/* Data that arrives or is computed is always needed by the one who waits for it. */
		if (from == ZDPU_ENGINE_LOAD || to == ZDPU_ENGINE_SAVE)
			assert_int_equal(rule, ZDPU_RULE_RACE);
		rule = check_without(target, code, from, to, nth, SEND);
		assert_int_equal(rule, ZDPU_RULE_DEADLOCK);
		assert_true(check_without(target, code, from, to, nth, WAIT) > ZDPU_RULE_NONE);
	}
}

/* scheduling.md section 1.4 finds 97.9% of AMD's tokens to be needed. */
static void removed_tokens_are_reported(void **state)
{
	static const char *const names[] = { "handsign_b4096.xmodel", "mnist_cnn4_b4096.xmodel",
					     "gan_fashion_b1600.xmodel",
					     "yolox_nano_b4096.xmodel" };
	struct token_tally tally = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		struct zdpu_target target;
		struct zdpu_executable *exe = read_image(names[i], &target);

		zdpu_vec_for_each(part, &exe->parts)
			for (int pair = 0; part->on_dpu && pair < ZDPU_ENGINES * ZDPU_ENGINES;
			     pair++)
				if (pair / ZDPU_ENGINES != pair % ZDPU_ENGINES)
					remove_tokens(&target, part->program.code,
						      pair / ZDPU_ENGINES, pair % ZDPU_ENGINES,
						      &tally);
		zdpu_executable_del(exe);
	}
	print_message("%d of %d removed tokens leave a race\n", tally.races, tally.tokens);
	assert_in_range(tally.races, zdpu_max(tally.tokens * 9 / 10, 100), tally.tokens);
}

/* One case of the golden manifest, whose rows give first the inputs and then the results. */
struct golden_case {
	char key[128];
	struct zdpu_target target;
	struct zdpu_executable *exe;
	const struct zdpu_program *program;
	struct zdpu_emu_region regions[ZDPU_REGIONS];
	uint32_t inputs;
	bool ran;
};

static void case_fini(struct golden_case *golden)
{
	for (int i = 0; i < ZDPU_REGIONS; i++)
		free(golden->regions[i].data);
	zdpu_executable_del(golden->exe);
	*golden = (struct golden_case){ 0 };
}

static const struct zdpu_program *find_program(const struct zdpu_executable *exe, const char *input)
{
	struct zdpu_error err;

	zdpu_vec_for_each(part, &exe->parts)
		zdpu_vec_for_each(binding, &part->program.inputs)
			if (strcmp(binding->tensor->name, input) == 0)
				return &part->program;
	zdpu_error_set(&err, -ENOENT, "no DPU part has input %s", input);
	fail_with(&err, __FILE__, __LINE__);
}

static void case_init(struct golden_case *golden, const struct table *row)
{
	golden->exe = read_image(cell(row, "file"), &golden->target);
	golden->program = find_program(golden->exe, cell(row, "name"));

	for (int i = 0; i < ZDPU_REGIONS; i++) {
		const struct zdpu_program_region *region = &golden->program->regions[i];
		size_t size = region->size + GOLDEN_SLACK;
		void *data = malloc(size);

		assert_non_null(data);
		memset(data, (int)number(row, "fill"), size);
		if (region->data)
			memcpy(data, region->data->data, region->data->size);
		golden->regions[i] = (struct zdpu_emu_region){ data, size, !region->data };
	}
}

static int8_t *row_bytes(const struct golden_case *golden, const struct table *row)
{
	const struct zdpu_emu_region *region = &golden->regions[number(row, "reg_id")];

	assert_true((size_t)(number(row, "ddr_addr") + number(row, "bytes")) <= region->size);
	return (int8_t *)region->data + number(row, "ddr_addr");
}

static void put_input(struct golden_case *golden, const struct table *row)
{
	uint32_t x = number(row, "seed") + golden->inputs++;
	int64_t size = number(row, "bytes"), bits = number(row, "bits");
	int8_t *to = row_bytes(golden, row);

	if (cell_is(row, "case", "board")) {
		struct zdpu_blob *file = map_shared("xmodel/golden", cell(row, "data"));

		assert_int_equal(file->size, size);
		memcpy(to, file->data, size);
		zdpu_blob_put(file);
		return;
	}
	for (int64_t i = 0; i < size; i++) {
		x ^= x << 13;
		x ^= x >> 17;
		x ^= x << 5;
		to[i] = (int8_t)((int32_t)x >> (32 - bits));
	}
}

static void run_case(struct golden_case *golden, struct zdpu_pool *pool)
{
	const struct zdpu_blob *code = golden->program->code;
	struct zdpu_emu_program *program;
	struct zdpu_error err;
	struct zdpu_emu *emu;

	emu = zdpu_emu_new(&golden->target, zdpu_simd_best(), pool, &err);
	assert_made(emu, &err);
	program = zdpu_emu_program_new(&golden->target, code->data, code->size, pool, &err);
	assert_made(program, &err);
	assert_ok(zdpu_emu_run(emu, program, golden->regions, NULL, &err), &err);
	zdpu_emu_program_del(program);
	zdpu_emu_del(emu);
	golden->ran = true;
}

static void *place_of(const struct golden_case *golden, const char *name,
		      const struct zdpu_binding *binding)
{
	while (strcmp(binding->tensor->name, name) != 0)
		binding++;
	return (char *)golden->regions[binding->region].data + binding->offset;
}

/* Interprets the part's graph on the inputs in its regions, and puts the results in theirs. */
static void interpret_case(struct golden_case *golden, struct zdpu_pool *pool)
{
	struct zdpu_interpreter_options options = { .pool = pool };
	const struct zdpu_program *program = golden->program;
	struct zdpu_node *nodes[MAX_PART_NODES];
	void *inputs[MAX_PORTS], *outputs[MAX_PORTS];
	struct zdpu_graph *graph;
	struct zdpu_error err;
	size_t count = 0;

	zdpu_for_each_node(node, golden->exe->graph)
		if (node->part == program->outputs.items[0].tensor->producer->part &&
		    count < MAX_PART_NODES)
			nodes[count++] = node;
	graph = zdpu_graph_extract(golden->exe->graph, nodes, count, NULL, &err);
	assert_made(graph, &err);
	assert_true(graph->inputs.count <= MAX_PORTS && graph->outputs.count <= MAX_PORTS);
	for (size_t i = 0; i < graph->inputs.count; i++)
		inputs[i] = place_of(golden, graph->inputs.items[i].name, program->inputs.items);
	for (size_t i = 0; i < graph->outputs.count; i++)
		outputs[i] = place_of(golden, graph->outputs.items[i].name, program->outputs.items);
	assert_ok(zdpu_interpret(graph, &options, (const void *const *)inputs, outputs, &err),
		  &err);
	zdpu_graph_del(graph);
	golden->ran = true;
}

static void assert_hash(const struct golden_case *golden, const struct table *row)
{
	size_t size = number(row, "bytes");
	char command[128];
	FILE *pipe;

	snprintf(command, sizeof(command), "sha256sum | grep -q '^%.64s '", cell(row, "sha256"));
	pipe = popen(command, "w");
	assert_non_null(pipe);
	assert_int_equal(fwrite(row_bytes(golden, row), 1, size, pipe), size);
	if (pclose(pipe))
		fail_msg("%s: %s %s differs", golden->key, cell(row, "kind"), cell(row, "name"));
}

/* The cases named "a" run on one thread, and the others on two. */
static void match_golden_cases(bool by_graph)
{
	struct golden_case golden = { 0 };
	struct zdpu_error err;
	struct zdpu_pool *pool;
	struct table row;
	int cases = 0;

	table_open(&row, "tests/models/golden.tsv");
	pool = zdpu_pool_new(2, &err);
	assert_made(pool, &err);
	while (table_next(&row)) {
		char key[sizeof(golden.key)];

		snprintf(key, sizeof(key), "%s, subgraph %s, case %s", cell(&row, "file"),
			 cell(&row, "subgraph"), cell(&row, "case"));
		if (!golden.exe || strcmp(key, golden.key) != 0) {
			case_fini(&golden);
			case_init(&golden, &row);
			memcpy(golden.key, key, sizeof(key));
		}
		if (cell_is(&row, "kind", "input")) {
			put_input(&golden, &row);
			continue;
		}
		if (by_graph && cell_is(&row, "kind", "region"))
			continue;
		if (!golden.ran) {
			(by_graph ? interpret_case :
				    run_case)(&golden, cell_is(&row, "case", "a") ? NULL : pool);
			cases++;
		}
		assert_hash(&golden, &row);
	}
	case_fini(&golden);
	zdpu_pool_del(pool);
	assert_int_equal(cases, GOLDEN_CASES);
}

static void golden_cases_match(void **state)
{
	match_golden_cases(false);
}

static void graphs_give_the_golden_outputs(void **state)
{
	match_golden_cases(true);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(streams_are_clean_and_timed_exactly),
		cmocka_unit_test(contention_gives_the_published_table),
		cmocka_unit_test(removed_tokens_are_reported),
		cmocka_unit_test(golden_cases_match),
		cmocka_unit_test(graphs_give_the_golden_outputs),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
