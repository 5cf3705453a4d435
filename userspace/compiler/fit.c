// SPDX-License-Identifier: MIT
/*
 * Nodes are ranked by the harm that they do. The shortest run from the top that meets the goal is
 * found by doubling and halving, and each of its nodes is then quantized again if it can be.
 */
#include "compiler/fit.h"

#include <math.h>
#include <string.h>

#include "analysis/errors.h"
#include "cpu/element.h"
#include "ir/infer.h"
#include "quant/rules.h"
#include "quant/spec.h"

/* So many nodes from the top of the ranking are also tried alone. */
#define SINGLES 8

struct candidate {
	const struct zdpu_node *node;
	bool in_float;
};

struct search {
	const struct zdpu_graph *graph;
	const struct zdpu_quant_options *options;
	const struct zdpu_accuracy_goal *goal;
	struct zdpu_error *err;
	struct zdpu_sampler samples;
	int64_t rows, classes; /* of the first output */
	size_t count;	       /* rows that have a label */
	double needed;	       /* right answers */
	int right;	       /* of the latest choice that met the goal */

	struct zdpu_graph *exact;
	ZDPU_VEC(struct candidate) candidates;
};

static size_t predicted_class(const struct search *s, const void *output, int64_t row)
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
static int count_right(struct search *s, const struct zdpu_graph *graph)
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

/* The name of a node of the user's that @node stands for, or NULL. */
static const char *users_name(const struct zdpu_graph *graph, const struct zdpu_node *node)
{
	for (int i = 0; i < node->source_count; i++)
		if (!strcmp(graph->sources.items[node->sources[i]].name, node->name))
			return node->name;
	if (node->source_count)
		return graph->sources.items[node->sources[0]].name;
	return graph->sources.count || !*node->name ? NULL : node->name;
}

static struct zdpu_spec *make_spec(const struct search *s)
{
	struct zdpu_spec *spec = zdpu_spec_clone(s->options->spec, s->err);

	zdpu_vec_for_each(candidate, &s->candidates) {
		const struct zdpu_spec_entry entry = {
			.size = sizeof(entry),
			.flags = ZDPU_SPEC_FLOAT,
			.pattern = users_name(s->exact, candidate->node),
		};

		if (spec && candidate->in_float && zdpu_spec_add(spec, &entry, s->err)) {
			zdpu_spec_del(spec);
			return NULL;
		}
	}
	return spec;
}

static struct zdpu_graph *quantize(struct search *s, struct zdpu_graph **exact)
{
	struct zdpu_quant_options options = *s->options;
	struct zdpu_spec *spec = make_spec(s);
	struct zdpu_graph *graph = spec ? zdpu_graph_clone(s->graph, s->err) : NULL;

	options.spec = spec;
	if (graph && (zdpu_fake_quantize(graph, &options, exact, s->err) ||
		      zdpu_materialize(graph, s->err))) {
		zdpu_graph_del(graph);
		graph = NULL;
	}
	zdpu_spec_del(spec);
	return graph;
}

/* Returns whether the candidates now in float meet the goal, or a negative errno. */
static int meets_goal(struct search *s)
{
	struct zdpu_graph *graph = quantize(s, NULL);
	int right = graph ? count_right(s, graph) : s->err->code;

	zdpu_graph_del(graph);
	if (right < s->needed)
		return right < 0 ? right : 0;
	s->right = right;
	return 1;
}

static int add_candidate(struct search *s, bool *seen, const struct zdpu_node *node)
{
	if (!node || seen[node->id] || zdpu_role_of(node) == ZDPU_ROLE_FLOAT ||
	    zdpu_needs_cpu(node))
		return 0;
	seen[node->id] = true;
	return zdpu_vec_push(&s->candidates, (struct candidate){ node }, s->err);
}

/* A tensor is in float only if its readers are too, and theirs if they merely pass it on. */
static int add_around(struct search *s, bool *seen, const struct zdpu_tensor *tensor)
{
	size_t next;

	if (add_candidate(s, seen, tensor->producer))
		return s->err->code;
	for (next = s->candidates.count; tensor;) {
		zdpu_for_each_use(use, tensor)
			if (add_candidate(s, seen, use->node))
				return s->err->code;
		while (next < s->candidates.count &&
		       !zdpu_copies_values(s->candidates.items[next].node))
			next++;
		tensor = next < s->candidates.count ? s->candidates.items[next++].node->outputs[0] :
						      NULL;
	}
	return 0;
}

static int list_candidates(struct search *s, const struct zdpu_graph *quantized)
{
	bool *seen = zdpu_calloc(s->exact->node_ids, sizeof(*seen), s->err);
	struct zdpu_errors errors = { 0 };
	size_t kept = 0;
	int ret;

	if (!seen)
		return s->err->code;
	ret = zdpu_measure_errors(&errors, s->exact, s->exact, quantized, &s->samples, s->options,
				  s->err);
	zdpu_vec_for_each(layer, &errors.layers)
		ret = ret ?: add_around(s, seen, layer->exact);
	zdpu_vec_for_each(candidate, &s->candidates)
		if (users_name(s->exact, candidate->node))
			s->candidates.items[kept++] = *candidate;
	s->candidates.count = kept;
	zdpu_errors_fini(&errors);
	free(seen);
	return ret;
}

static void choose_run(struct search *s, size_t first, size_t end)
{
	for (size_t i = 0; i < s->candidates.count; i++)
		s->candidates.items[i].in_float = i >= first && i < end;
}

static int find_shortest_run(struct search *s)
{
	size_t too_few = 0, enough = 0, total = s->candidates.count;

	while (!enough || enough > too_few + 1) {
		size_t count = enough ? (too_few + enough) / 2 :
					(size_t)zdpu_min(zdpu_max(2 * (int64_t)too_few, 1),
							 (int64_t)total);
		int met;

		if (too_few == total)
			return zdpu_fail(
				s->err, -ERANGE,
				"top-1 drops by more than %g points even with every layer in float; allow more",
				s->goal->max_drop);
		choose_run(s, 0, count);
		met = meets_goal(s);
		if (met < 0)
			return met;
		*(met ? &enough : &too_few) = count;
	}
	choose_run(s, 0, enough);
	return 0;
}

/* Returns whether one candidate is enough, which is then the choice, or a negative errno. */
static int try_singles(struct search *s)
{
	int met = 0;

	for (size_t i = 0; !met && i < SINGLES && i < s->candidates.count; i++) {
		choose_run(s, i, i + 1);
		met = meets_goal(s);
	}
	return met;
}

static int prune(struct search *s)
{
	for (bool pruned = true; pruned;) {
		pruned = false;
		for (size_t i = s->candidates.count; i--;) {
			int met;

			if (!s->candidates.items[i].in_float)
				continue;
			s->candidates.items[i].in_float = false;
			met = meets_goal(s);
			if (met < 0)
				return met;
			s->candidates.items[i].in_float = !met;
			pruned |= met;
		}
	}
	return 0;
}

static int check_goal(struct search *s)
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

static int search(struct search *s, struct zdpu_accuracy *accuracy)
{
	int source = check_goal(s) ?: count_right(s, s->graph), before, ret;
	struct zdpu_graph *quantized = source < 0 ? NULL : quantize(s, &s->exact);

	if (!quantized)
		return s->err->code;
	s->needed = source - s->goal->max_drop * (double)s->count / 100 - 1e-9;
	s->right = before = count_right(s, quantized);
	ret = before < 0 ? before : before < s->needed ? list_candidates(s, quantized) : 0;
	zdpu_graph_del(quantized);
	if (!ret && before < s->needed)
		ret = try_singles(s) ?: find_shortest_run(s) ?: prune(s);
	*accuracy = (struct zdpu_accuracy){ source / (double)s->count, before / (double)s->count,
					    s->right / (double)s->count };
	zdpu_vec_for_each(candidate, &s->candidates)
		accuracy->float_nodes += candidate->in_float;
	return ret < 0 ? ret : 0;
}

struct zdpu_spec *zdpu_fit_spec(const struct zdpu_graph *graph,
				const struct zdpu_quant_options *options,
				const struct zdpu_accuracy_goal *goal,
				struct zdpu_accuracy *accuracy, struct zdpu_error *err)
{
	struct search s = { .graph = graph, .options = options, .goal = goal, .err = err };
	struct zdpu_spec *spec = NULL;

	if (!zdpu_sampler_open(&s.samples, goal->samples ?: options->calibration, graph, err) &&
	    !search(&s, accuracy))
		spec = make_spec(&s);
	zdpu_sampler_close(&s.samples);
	zdpu_vec_fini(&s.candidates);
	zdpu_graph_del(s.exact);
	return spec;
}
