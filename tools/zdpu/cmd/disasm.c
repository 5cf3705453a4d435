// SPDX-License-Identifier: MIT
#include "cmd/commands.h"
#include "data/folder.h"
#include "view/report.h"

static bool is_wanted(const struct workflow *flow, unsigned int part)
{
	size_t size;

	return (!given(flow->options, OPT(PART)) || part == flow->options->part) &&
	       zdpu_build_code(flow->build, part, &size);
}

static int save_parts(const struct workflow *flow, const char *folder, struct zdpu_error *err)
{
	int ret = folder_make(folder, err);

	for (unsigned int part = 0; !ret && part < zdpu_build_part_count(flow->build); part++) {
		size_t size;
		const void *code = zdpu_build_code(flow->build, part, &size);
		char *path = xprintf("%s/part%u.bin", folder, part);

		if (is_wanted(flow, part))
			ret = zdpu_write_file(path, code, size, err);
		free(path);
	}
	return ret;
}

static int print_part(const struct workflow *flow, unsigned int part, struct zdpu_error *err)
{
	char *listing = zdpu_build_disassemble(flow->build, part, err);
	size_t size, length;

	if (!listing)
		return err->code;
	zdpu_build_code(flow->build, part, &size);
	printf("# part %u: %zu bytes for %s\n", part, size,
	       target_text(zdpu_build_fingerprint(flow->build)).text);
	for (const char *line = listing; *line; line += length + !!line[length]) {
		length = strcspn(line, "\n");
		put_text_span(stdout, line, length);
		putchar('\n');
	}
	free(listing);
	return 0;
}

static int disassemble(const struct workflow *flow, struct zdpu_error *err)
{
	const struct options *options = flow->options;
	unsigned int count = zdpu_build_part_count(flow->build), printed = 0;
	int ret = 0;

	if (given(options, OPT(PART)) &&
	    (options->part >= count || !is_wanted(flow, options->part)))
		return no_such_part(options, count, err);
	if (options->raw_dir)
		ret = save_parts(flow, options->raw_dir, err);
	for (unsigned int part = 0; !ret && part < count; part++) {
		if (!is_wanted(flow, part))
			continue;
		if (printed++)
			putchar('\n');
		ret = print_part(flow, part, err);
	}
	if (!ret && !printed)
		warning("no part of %s runs on the DPU; 'zdpu inspect' says why", options->model);
	return ret;
}

static int disasm_main(const struct options *options, struct zdpu_error *err)
{
	struct workflow flow = { .options = options };
	int ret = workflow_build(&flow, flags_for_looking(options), err) ?: disassemble(&flow, err);

	workflow_fini(&flow);
	return ret;
}

const struct command disasm_command = {
	.name = "disasm",
	.usage = "MODEL [--part N] [--raw-dir DIR]",
	.summary = "list the DPU's instructions, with their layers",
	.details = "Lists the instructions of each DPU part, with their layers. For a float model "
		   "without --calib, the shifts in them are placeholders.",
	.operands = ONE_MODEL,
	.accepted = OPT(PART) | OPT(RAW_DIR) | OPTS_MODEL,
	.run = disasm_main,
};
