// SPDX-License-Identifier: MIT
/*
 * Runs a graph of one input and one output as the runtime runs a CPU part, and prints the seconds
 * of the fastest run. The graph is in the text form, and the other two files are raw elements.
 */
#include <math.h>
#include <stdio.h>
#include <time.h>

#include "base/output.h"
#include "cpu/cpu.h"
#include "ir/text.h"

enum {
	ARG_GRAPH = 1,
	ARG_INPUT,
	ARG_OUTPUT,
	ARG_THREADS,
	ARG_RUNS,
	ARG_COUNT
};

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int measure(struct zdpu_interpreter *interpreter, const struct zdpu_graph *graph,
		   const struct zdpu_blob *input, char **argv, struct zdpu_error *err)
{
	double best = INFINITY;

	if (graph->inputs.count != 1 || graph->outputs.count != 1 ||
	    input->size != zdpu_tensor_bytes(graph->inputs.items[0].tensor))
		return zdpu_fail(err, -EINVAL,
				 "the graph needs one output, and one input of %zu bytes",
				 input->size);
	for (long runs = zdpu_max(strtol(argv[ARG_RUNS], NULL, 10), 1); runs; runs--) {
		double start = now();

		if (zdpu_interpreter_run(interpreter, (const void *[]){ input->data }, NULL, NULL,
					 NULL, err))
			return err->code;
		best = fmin(best, now() - start);
	}
	printf("%.9f\n", best);
	return zdpu_output_write(argv[ARG_OUTPUT], zdpu_interpreter_output(interpreter, 0),
				 zdpu_tensor_bytes(graph->outputs.items[0].tensor), err);
}

static int run(char **argv, struct zdpu_error *err)
{
	struct zdpu_blob *text = zdpu_blob_map(argv[ARG_GRAPH], err);
	struct zdpu_blob *file = text ? zdpu_blob_map(argv[ARG_INPUT], err) : NULL;
	struct zdpu_blob *input = file ? zdpu_blob_copy(file->data, file->size, err) : NULL;
	struct zdpu_graph *graph =
		input ? zdpu_graph_parse(text->data, text->size, NULL, NULL, err) : NULL;
	struct zdpu_interpreter_options options = {
		.pool = graph ? zdpu_pool_new(strtol(argv[ARG_THREADS], NULL, 10), err) : NULL,
	};
	struct zdpu_interpreter *interpreter =
		options.pool ? zdpu_interpreter_new(graph, &options, err) : NULL;
	int ret = interpreter ? measure(interpreter, graph, input, argv, err) : err->code;

	zdpu_interpreter_del(interpreter);
	zdpu_pool_del(options.pool);
	zdpu_graph_del(graph);
	zdpu_blob_put(input);
	zdpu_blob_put(file);
	zdpu_blob_put(text);
	return ret;
}

int main(int argc, char **argv)
{
	struct zdpu_error err;

	if (argc != ARG_COUNT) {
		fprintf(stderr, "usage: time_graph GRAPH INPUT OUTPUT THREADS RUNS\n");
		return 2;
	}
	if (!run(argv, &err))
		return 0;
	fprintf(stderr, "time_graph: %s\n", err.message);
	return 1;
}
