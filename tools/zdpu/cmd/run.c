// SPDX-License-Identifier: MIT
#include <math.h>

#include "cmd/commands.h"
#include "view/drawing.h"

#define DEFAULT_TOP 5

struct score {
	double value;
	size_t index;
};

/* What is kept of one output over all runs. */
struct result {
	struct zdpu_array joined; /* without data unless it is to be saved */
	size_t top; /* how many classes to print; with 0, a summary is printed instead */
	double least, most, sum;
};

struct run {
	struct runner runner;
	struct result *results;
	struct class_names classes;
	/* Held back until all has gone well, so that a failure leaves only its message. */
	struct document text;
};

static void result_init(struct result *result, const struct runner *runner, size_t output)
{
	const struct options *options = runner->flow.options;
	size_t rows = runner_total_rows(runner, output), size = runner_row_size(runner, output);

	*result = (struct result){ .top = options->top, .least = INFINITY, .most = -INFINITY };
	if (!options->top && !options->output && runner_gives_scores(runner, output))
		result->top = rows == 1 ? DEFAULT_TOP : 1;
	result->top = MIN(result->top, size);

	zdpu_samples_joined_type(runner->samples, &runner->ports[output]->type, &result->joined);
	if (options->output)
		result->joined.data = xcalloc(result->joined.bytes, 1);
}

/* The names are for the first output that has a score for each of as many classes. */
static int find_class_names(struct run *run, struct zdpu_error *err)
{
	const struct runner *runner = &run->runner;
	struct zdpu_error first = { 0 };

	for (size_t i = 0; i < runner->output_count && !run->classes.names; i++) {
		if ((run->results[i].top || runner_gives_scores(runner, i)) &&
		    runner_class_names(runner, runner_row_size(runner, i), &run->classes, err) &&
		    !first.code)
			first = *err;
	}
	if (run->classes.names || !runner->flow.options->classes)
		return 0;
	*err = first;
	return first.code ?:
			    fail(err, -EINVAL, "%s: no output has a score for each class",
				 runner->flow.options->classes);
}

/* The best first, and of equals the first, as argmax would choose. NaN is worst. */
static int compare_scores(const void *left, const void *right)
{
	const struct score *a = left, *b = right;

	if (isnan(a->value) != isnan(b->value))
		return isnan(a->value) ? 1 : -1;
	if (a->value > b->value || a->value < b->value)
		return a->value < b->value ? 1 : -1;
	return a->index < b->index ? -1 : 1;
}

static void put_top(struct run *run, size_t output, size_t row, size_t item)
{
	const struct runner *runner = &run->runner;
	size_t size = runner_row_size(runner, output), top = run->results[output].top;
	struct score *scores = xcalloc(size, sizeof(*scores));
	char *name = samples_name(runner->samples, item);
	int digits = snprintf(NULL, 0, "%zu", size - 1);
	FILE *out = run->text.stream;

	for (size_t i = 0; i < size; i++)
		scores[i] = (struct score){ runner_value(runner, output, row, i), i };
	qsort(scores, size, sizeof(*scores), compare_scores);

	put_text(out, name);
	if (runner->output_count > 1) {
		fputs(", ", out);
		put_text(out, runner->ports[output]->name);
	}
	fputs(top == 1 ? ":" : ":\n", out);
	for (const struct score *score = scores; score < scores + top; score++) {
		bool named = run->classes.names && size == run->classes.count;

		fprintf(out, "  class %-*zu  score %-*.4g", digits, score->index, named ? 11 : 0,
			score->value);
		put_text(out, named ? run->classes.names[score->index] : "");
		fputc('\n', out);
	}
	free(name);
	free(scores);
}

static void collect(struct run *run, size_t output, size_t index)
{
	const struct runner *runner = &run->runner;
	struct result *result = &run->results[output];
	size_t per_run = runner_rows(runner, output), size = runner_row_size(runner, output);
	size_t rows = MIN(per_run, runner_total_rows(runner, output) - index * per_run);
	size_t bytes = size * zdpu_type_size(result->joined.dtype);

	if (result->joined.data) {
		memcpy((char *)result->joined.data + index * per_run * bytes,
		       runner_output(runner, output), rows * bytes);
	}
	for (size_t row = 0; row < rows; row++) {
		if (result->top)
			put_top(run, output, row, index * runner->info->batch + row);
		for (size_t i = 0; !result->top && !result->joined.data && i < size; i++) {
			double value = runner_value(runner, output, row, i);

			result->least = fmin(result->least, value);
			result->most = fmax(result->most, value);
			result->sum += value;
		}
	}
}

static void put_summary(FILE *out, const struct result *result, const struct zdpu_port_info *port)
{
	const struct zdpu_array *joined = &result->joined;
	size_t count = joined->bytes / zdpu_type_size(joined->dtype);

	put_text(out, port->name);
	fprintf(out, ": %s %s", shape_text(joined->rank, joined->shape).text,
		zdpu_type_name(joined->dtype == ZDPU_FIX8 ? ZDPU_INT8 : joined->dtype));
	if (port->type.dtype == ZDPU_FIX8)
		fprintf(out, " in steps of %g", ldexp(1, -port->type.position));
	if (!joined->data && count == 1)
		fprintf(out, ", value %g", result->sum);
	else if (!joined->data && count)
		fprintf(out, ", from %.4g to %.4g, mean %.4g", result->least, result->most,
			result->sum / count);
	fputc('\n', out);
}

static int save(const struct run *run, const char *path, struct zdpu_error *err)
{
	size_t count = run->runner.output_count;
	const char **names = xcalloc(count, sizeof(*names));
	struct zdpu_array *arrays = xcalloc(count, sizeof(*arrays));
	int ret;

	for (size_t i = 0; i < count; i++) {
		names[i] = run->runner.ports[i]->name;
		arrays[i] = run->results[i].joined;
	}
	if (!has_suffix(path, ".npy"))
		ret = zdpu_npz_write(path, names, arrays, count, err);
	else if (count == 1)
		ret = zdpu_npy_write(path, arrays, err);
	else
		ret = fail(err, -EINVAL,
			   "%s: a .npy holds one array, and there are %zu; write a .npz", path,
			   count);
	free(arrays);
	free(names);
	return ret;
}

static int prepare_drawing(struct run *run, struct zdpu_error *err)
{
	const struct runner *runner = &run->runner;
	size_t named = zdpu_model_info(runner->flow.model)->class_count;
	struct zdpu_class_map map;

	if (zdpu_model_detector(runner->flow.model))
		return fail(err, -EINVAL, "%s is a detector; 'zdpu detect --draw' draws its boxes",
			    runner->flow.options->model);
	if (runner_class_map(runner, &map, err))
		return advise(
			err,
			"run --draw paints a segmenter's classes, and 'zdpu detect' draws boxes");
	if (runner->flow.options->classes)
		named = 0;
	return runner_class_names(runner, map.scores > 1 ? map.scores : named, &run->classes, err) ?:
		       drawing_prepare(runner, err);
}

static int run_samples(struct run *run, struct zdpu_error *err)
{
	struct runner *runner = &run->runner;
	const char *path = runner->flow.options->output;
	bool draws = runner->flow.options->draw;

	run->results = xcalloc(runner->output_count, sizeof(*run->results));
	for (size_t i = 0; i < runner->output_count; i++)
		result_init(&run->results[i], runner, i);
	if (draws ? prepare_drawing(run, err) : find_class_names(run, err))
		return err->code;
	for (size_t index = 0; index < runner->info->runs; index++) {
		if (runner_run(runner, index, err) ||
		    (draws && draw_classes(runner, index, &run->classes, run->text.stream, err)))
			return err->code;
		for (size_t i = 0; i < runner->output_count; i++)
			collect(run, i, index);
		progress(NULL, "running", index + 1, runner->info->runs);
	}
	if (runner_check_ranges(runner, err))
		return err->code;
	for (size_t i = 0; i < runner->output_count; i++) {
		if (!run->results[i].top && (!draws || path))
			put_summary(run->text.stream, &run->results[i], runner->ports[i]);
	}
	return path ? save(run, path, err) : 0;
}

static int run_main(const struct options *options, struct zdpu_error *err)
{
	struct run run = { 0 };
	char *text;
	int ret;

	if (drawing_check_name(options->draw, err))
		return err->code;
	document_open(&run.text);
	ret = runner_open(&run.runner, options, err) ?: run_samples(&run, err);
	text = document_close(&run.text);
	if (!ret)
		fputs(text, stdout);

	free(text);
	for (size_t i = 0; run.results && i < run.runner.output_count; i++)
		free(run.results[i].joined.data);
	free(run.results);
	class_names_fini(&run.classes);
	runner_fini(&run.runner);
	return ret;
}

const struct command run_command = {
	.name = "run",
	.usage = "MODEL -i [NAME=]FILE... [-o OUT.npz] [--part N] [--top K] [--draw OUT]",
	.summary = "run a model on pictures or arrays",
	.details = "Runs a model, after quantizing and compiling it if need be. It prints the best "
		   "classes of an output that is a vector, and a summary of any other. -o saves "
		   "every output under its name, and --draw paints a segmenter's classes. "
		   "--part runs one DPU part alone, on int8 NHWC arrays.",
	.operands = ONE_MODEL,
	.accepted = OPT(INPUT) | OPT(OUTPUT) | OPT(TOP) | OPT(CLASSES) | OPT(PART) | OPT(DRAW) |
		    OPTS_MODEL,
	.required = OPT(INPUT),
	.run = run_main,
};
