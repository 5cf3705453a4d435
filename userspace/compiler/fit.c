// SPDX-License-Identifier: MIT
/* A classifier's top-1 accuracy as a demand on the search for repairs. */
#include "compiler/fit.h"

#include "cpu/element.h"
#include "ir/infer.h"
#include "quant/samples.h"
#include "quant/spec.h"

struct spec_search {
	const struct zdpu_graph *graph;
	const struct zdpu_quant_options *options;
	const struct zdpu_accuracy_goal *goal;
	struct zdpu_error *err;
	struct zdpu_sampler samples;
	int64_t rows, classes; /* of the first output */
	size_t count;	       /* rows that have a label */
	double needed;	       /* right answers */
	int before;	       /* those of the first trial, or -1 until then */
	int right;	       /* those of the latest trial that met the goal */
};

static size_t predicted_class(const struct spec_search *s, const void *output, int64_t row)
{
	const struct zdpu_tensor *tensor = s->graph->outputs.items[0].tensor;
	int64_t first = row * s->classes, best = first;

	if (s->classes == 1)
		return (size_t)zdpu_load_integer(tensor, output, row);
	for (int64_t i = first + 1; i < first + s->classes; i++)
		if (zdpu_load_real(tensor, output, i) > zdpu_load_real(tensor, output, best))
			best = i;
	return best - first;
}

/* Returns how many answers are right, or a negative errno. */
static int count_right(struct spec_search *s, const struct zdpu_graph *graph)
{
	struct zdpu_interpreter *interpreter = zdpu_quant_interpreter(graph, s->options, s->err);
	int ret = interpreter ? 0 : s->err->code, right = 0;

	for (size_t i = 0; !ret && i < s->count; i++) {
		if (i % s->rows == 0)
			ret = zdpu_sampler_read(&s->samples, i / s->rows, s->err) ?:
				      zdpu_interpreter_run(interpreter,
							   (const void *const *)s->samples.inputs,
							   NULL, NULL, NULL, s->err);
		if (!ret)
			right += predicted_class(s, zdpu_interpreter_output(interpreter, 0),
						 (int64_t)i % s->rows) == s->goal->labels[i];
		zdpu_quant_progress(s->options, "measuring accuracy", i + 1, s->count);
	}
	zdpu_interpreter_del(interpreter);
	return ret ?: right;
}

static int check_goal(struct spec_search *s)
{
	const struct zdpu_port *port = s->graph->outputs.items;
	const struct zdpu_shape *shape = &port->tensor->shape;
	bool real = zdpu_dtype_is(port->tensor->dtype, ZDPU_TYPES_REAL);

	s->rows = shape->rank > 1 ? shape->dim[0] : 1;
	s->classes = zdpu_shape_elements(shape) / zdpu_max(s->rows, 1);
	if (s->classes < 1 + real)
		return zdpu_fail(s->err, -EINVAL, "output '%s' is %s, not a score for each class",
				 port->name, zdpu_shape_text(shape).text);
	s->count = s->goal->label_count;
	if (!s->goal->labels || !s->count || s->count > INT32_MAX ||
	    zdpu_ceil_div((int64_t)s->count, s->rows) > s->samples.count)
		return zdpu_fail(s->err, -EINVAL, "there are %zu labels for %zu samples", s->count,
				 s->samples.count * s->rows);
	if (!(s->goal->max_drop >= 0) || s->goal->flags)
		return zdpu_fail(s->err, -EINVAL,
				 "a goal needs a drop that is not negative, and no flags");
	return 0;
}

static int meets_goal(void *context, const struct zdpu_graph *fixed)
{
	struct spec_search *s = context;
	int right = count_right(s, fixed);

	if (s->before < 0)
		s->before = right;
	if (right < s->needed)
		return right < 0 ? right : 0;
	s->right = right;
	return 1;
}

static struct zdpu_spec *search(struct spec_search *s, const struct zdpu_context *ctx,
				struct zdpu_accuracy *accuracy)
{
	const struct zdpu_demand demand = { meets_goal, s };
	const struct zdpu_spec *given = ctx->options.spec;
	int source = check_goal(s) ?: count_right(s, s->graph);
	struct zdpu_context demanding = *ctx;
	struct zdpu_quantized result;
	struct zdpu_spec *spec;

	s->needed = source - s->goal->max_drop * (double)s->count / 100 - 1e-9;
	demanding.demand = &demand;
	if (source < 0 || zdpu_context_quantize(&demanding, &result))
		return NULL;
	spec = zdpu_spec_clone(result.spec ?: given, s->err);
	zdpu_quantized_fini(&result);
	*accuracy = (struct zdpu_accuracy){ source / (double)s->count, s->before / (double)s->count,
					    s->right / (double)s->count };
	for (size_t i = given ? given->entries.count : 0; spec && i < spec->entries.count; i++)
		accuracy->float_nodes += spec->entries.items[i].flags == ZDPU_SPEC_FLOAT;
	return spec;
}

struct zdpu_spec *zdpu_fit_spec(const struct zdpu_context *ctx,
				const struct zdpu_accuracy_goal *goal,
				struct zdpu_accuracy *accuracy)
{
	struct spec_search s = { ctx->network->graph, &ctx->quant, goal, ctx->err, .before = -1 };
	struct zdpu_spec *spec = NULL;

	if (!zdpu_sampler_open(&s.samples, goal->samples ?: ctx->options.calibration, s.graph,
			       s.err))
		spec = search(&s, ctx, accuracy);
	zdpu_sampler_close(&s.samples);
	return spec;
}
