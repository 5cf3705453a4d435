// SPDX-License-Identifier: MIT
#include "cmd/commands.h"
#include "view/report.h"

static int save_build(struct workflow *flow, struct zdpu_error *err)
{
	const char *path = flow->options->output;
	struct json_object *report = NULL;
	size_t size;
	const void *bytes = zdpu_build_bytes(flow->build, &size, err);
	int ret;

	if (bytes)
		report = report_new(flow, 0, err);
	ret = report ? zdpu_write_file(path, bytes, size, err) : err->code;
	if (!ret) {
		print_build_notes(flow->build, false);
		print_verdict(report, path);
		printf("%-*s%s written\n", LEAD_WIDTH, "  File", bytes_text(size).text);
	}
	json_object_put(report);
	return ret;
}

static int compile_main(const struct options *options, struct zdpu_error *err)
{
	bool for_amd = has_suffix(options->output, ".xmodel");
	struct workflow flow = { .options = options };
	int ret;

	if (has_suffix(options->output, ".onnx") || has_suffix(options->output, ".tflite"))
		return fail(err, WRONG_CALL,
			    "compile writes a .zdpu or an .xmodel; 'zdpu quantize' writes ONNX");
	if (for_amd && !options->target)
		return fail(
			err, WRONG_CALL,
			"an .xmodel needs --target, as AMD's runtime demands the board's exact fingerprint\n  give the fingerprint that 'xdputil query' prints there, or the design's arch.json");

	ret = workflow_open_network(&flow, err);
	flow.compile.format = for_amd ? ZDPU_BUILD_XMODEL : ZDPU_BUILD_ZDPU;
	if (!ret)
		ret = workflow_build(&flow, ZDPU_COMPILE_RECOMPILE, err) ?: save_build(&flow, err);
	workflow_fini(&flow);
	return ret;
}

const struct command compile_command = {
	.name = "compile",
	.usage = "MODEL [--calib DATA] -o OUT.zdpu|OUT.xmodel",
	.summary = "compile a model for one DPU",
	.details =
		"Compiles a model for one target, after quantizing it if need be. A .zdpu is for "
		"zdpu's runtime, and stores the preprocessing. An .xmodel is for AMD's. A compiled "
		"model gets new code.",
	.operands = ONE_MODEL,
	.accepted = OPT(OUTPUT) | OPT(CLOCK) | OPTS_MODEL,
	.required = OPT(OUTPUT),
	.run = compile_main,
};
