// SPDX-License-Identifier: MIT
/* Weights and biases, laid out so that few and long LOADs bring them into the banks. */
#include <string.h>
#include <zlib.h>

#include "codegen/tiling/step.h"
#include "dpu/emit.h"

/* A filter this long is worth a LOAD of its own, so it can stay where the graph has it. */
#define VERBATIM_LINES 128
/* Enough to tell most constants apart; the rest is compared. */
#define CHECKSUM_BYTES 4096

struct zdpu_store *zdpu_machine_graph_constant(struct zdpu_machine_graph *mg,
					       struct zdpu_blob *data, bool verbatim,
					       struct zdpu_error *err)
{
	size_t bucket = crc32_z(0, data->data, zdpu_min(data->size, CHECKSUM_BYTES)) %
			ZDPU_CONSTANT_BUCKETS;
	struct zdpu_store *store;

	zdpu_vec_for_each(known, &mg->constants[bucket])
		if ((*known)->size == data->size &&
		    !memcmp((*known)->data->data, data->data, data->size)) {
			(*known)->users++;
			return *known;
		}

	store = zdpu_machine_graph_store(mg, ZDPU_STORE_CONSTANT, data->size, err);
	if (!store || zdpu_vec_push(&mg->constants[bucket], store, err))
		return NULL;
	store->data = zdpu_blob_get(data);
	store->users = 1;
	store->verbatim = verbatim;
	return store;
}

/* Gives up the caller's reference to @data. */
static int keep(struct zdpu_machine_graph *mg, struct zdpu_store **store, struct zdpu_blob *data,
		struct zdpu_error *err)
{
	*store = zdpu_machine_graph_constant(mg, data, false, err);
	zdpu_blob_put(data);
	return *store ? 0 : -ENOMEM;
}

/* The lines of a kernel row under which each group of filters has any weight. */
static void find_weighted_lines(const struct zdpu_machine_graph *mg, const struct zdpu_layer *layer,
				const int8_t *weight, struct zdpu_trim *trim)
{
	const struct zdpu_map *in = layer->inputs[0];
	int cp = mg->target->cp, taps = zdpu_layer_taps(layer);

	for (int o = 0; o < layer->output->channels; o++) {
		struct zdpu_range *lines = &trim->lines[o / cp];

		for (int i = 0; i < taps * in->channels; i++) {
			int line = i / in->channels % layer->window.kernel[1] * in->groups +
				   i % in->channels / cp;

			if (*weight++)
				*lines = (struct zdpu_range){ lines->end ?
								      zdpu_min(lines->begin, line) :
								      line,
							      zdpu_max(lines->end, line + 1) };
		}
	}
}

static int choose_trim(struct zdpu_machine_graph *mg, struct zdpu_layer *layer,
		       const struct zdpu_blob *weights, struct zdpu_error *err)
{
	const struct zdpu_map *in = layer->inputs[0], *out = layer->output;
	const struct zdpu_trim_problem problem = { &layer->window, out->height, in->groups,
						   out->groups, !mg->splits_pixels };
	struct zdpu_trim *trim;

	if (!zdpu_optimises(mg->options, ZDPU_OPT_TRIM) ||
	    (!mg->splits_pixels && layer->window.kernel[1] == 1) || out->width == 1 ||
	    in->row_bytes || zdpu_layer_pieces(layer) > 1 ||
	    zdpu_max(in->groups, out->groups) > ZDPU_MAX_TRIMMED_GROUPS)
		return 0;
	trim = zdpu_arena_alloc(&mg->arena, 1, sizeof(*trim), err);
	if (!trim)
		return -ENOMEM;
	find_weighted_lines(mg, layer, weights->data, trim);
	if (zdpu_trim_choose(trim, &problem, mg->target))
		layer->trim = trim;
	return 0;
}

/* The lines of each kernel row that the filters of @group have. */
static struct zdpu_range kept_lines(const struct zdpu_layer *layer, int group)
{
	return layer->trim ?
		       layer->trim->lines[group] :
		       (struct zdpu_range){ 0, layer->window.kernel[1] * layer->inputs[0]->groups };
}

/* The bytes of a 1x1 filter are also those of one with a row for each piece of a stack. */
static int filter_rows(const struct zdpu_layer *layer)
{
	return layer->window.kernel[0] * zdpu_layer_pieces(layer);
}

static void pack_filter(int8_t *to, const int8_t *from, const struct zdpu_layer *layer,
			struct zdpu_range lines, int cp)
{
	const struct zdpu_map *in = layer->inputs[0];

	for (int row = 0; row < filter_rows(layer); row++)
		for (int line = lines.begin; line < lines.end; line++, to += cp) {
			size_t tap = (size_t)row * layer->window.kernel[1] + line / in->groups;
			int channel = line % in->groups * cp;

			memcpy(to, from + tap * in->channels + channel,
			       zdpu_min(cp, in->channels - channel));
		}
}

/* All the filters of one bank follow each other, with every tap padded to whole lines. */
static int pack_filters(struct zdpu_machine_graph *mg, struct zdpu_layer *layer,
			struct zdpu_blob *weights, struct zdpu_error *err)
{
	const struct zdpu_map *in = layer->inputs[0], *out = layer->output;
	struct zdpu_filters *filters = &layer->filters;
	int cp = mg->target->cp, taps = filter_rows(layer) * layer->window.kernel[1];
	size_t tap_bytes = (size_t)in->groups * cp;
	const int8_t *from = weights->data;
	struct zdpu_blob *packed;

	if (choose_trim(mg, layer, weights, err))
		return -ENOMEM;
	for (int g = 0; g < out->groups; g++)
		filters->lines = zdpu_max(
			filters->lines, filter_rows(layer) * zdpu_range_size(kept_lines(layer, g)));
	if (!layer->trim && tap_bytes == in->channels && filters->lines >= VERBATIM_LINES) {
		filters->bank_stride = taps * tap_bytes;
		filters->group_stride = cp * filters->bank_stride;
		layer->weights.store = zdpu_machine_graph_constant(mg, weights, true, err);
		return layer->weights.store ? 0 : -ENOMEM;
	}

	filters->group_stride = (int64_t)filters->lines * cp;
	filters->bank_stride = out->groups * filters->group_stride;
	packed = zdpu_blob_new(zdpu_min(cp, out->channels) * filters->bank_stride, err);
	if (!packed)
		return -ENOMEM;
	for (int o = 0; o < out->channels; o++) {
		int8_t *to = (int8_t *)packed->data + o % cp * filters->bank_stride +
			     o / cp * filters->group_stride;

		pack_filter(to, from + (size_t)o * taps * in->channels, layer,
			    kept_lines(layer, o / cp), cp);
	}
	return keep(mg, &layer->weights.store, packed, err);
}

/* From [channel, tap] to [tap, channel]. */
static int pack_taps(struct zdpu_machine_graph *mg, struct zdpu_layer *layer,
		     const struct zdpu_blob *weights, struct zdpu_error *err)
{
	size_t channels = layer->output->channels, taps = zdpu_layer_taps(layer);
	struct zdpu_blob *packed = zdpu_blob_new(channels * taps, err);
	const int8_t *from = weights->data;

	if (!packed)
		return -ENOMEM;
	for (size_t c = 0; c < channels; c++)
		for (size_t tap = 0; tap < taps; tap++)
			((int8_t *)packed->data)[tap * channels + c] = *from++;
	layer->weights.pixel_stride = channels;
	return keep(mg, &layer->weights.store, packed, err);
}

/* A CONV always reads a bias, so without one it gets zeroes. */
static int pack_bias(struct zdpu_machine_graph *mg, struct zdpu_layer *layer,
		     const struct zdpu_tensor *bias, struct zdpu_error *err)
{
	struct zdpu_blob *packed = zdpu_blob_new(layer->output->channels, err);
	int dropped_bits = zdpu_clamp(-layer->shift_bias, 0, 7);

	if (!packed)
		return -ENOMEM;
	for (size_t c = 0; bias && c < packed->size; c++)
		((int8_t *)packed->data)[c] =
			(int8_t)(((int8_t *)bias->data->data)[c] >> dropped_bits);
	layer->shift_bias = zdpu_max(layer->shift_bias, 0);
	return keep(mg, &layer->bias, packed, err);
}

int zdpu_layer_pack(struct zdpu_machine_graph *mg, struct zdpu_layer *layer,
		    const struct zdpu_node *node, struct zdpu_error *err)
{
	const struct zdpu_tensor *bias = node->input_count > 2 ? node->inputs[2] : NULL;
	bool conv = layer->opcode == ZDPU_INSN_CONV;
	struct zdpu_blob *weights;
	int ret;

	if (node->op != ZDPU_OP_CONV && node->op != ZDPU_OP_PRELU)
		return 0;
	weights = node->inputs[1]->data;
	if (!weights || (bias && !bias->data))
		return zdpu_fail(err, -EINVAL, "its weights and bias are not constants");

	ret = conv ? pack_filters(mg, layer, weights, err) : pack_taps(mg, layer, weights, err);
	if (!ret && node->op == ZDPU_OP_CONV)
		ret = pack_bias(mg, layer, bias, err);
	return ret;
}

int zdpu_layer_add_on_conv(struct zdpu_machine_graph *mg, struct zdpu_layer *layer,
			   const struct zdpu_node *node, struct zdpu_error *err)
{
	size_t channels = layer->output->channels;
	struct zdpu_blob *weights = zdpu_blob_new(2 * channels * channels, err);
	int ret;

	if (!weights)
		return -ENOMEM;
	for (size_t c = 0; c < channels; c++)
		for (size_t i = 0; i < 2; i++)
			((int8_t *)weights->data)[(2 * c + i) * channels + c] =
				(int8_t)(ZDPU_UNIT >> layer->shift_read[i]);
	layer->opcode = ZDPU_INSN_CONV;
	layer->shift_cut = node->inputs[0]->position - layer->shift_read[0] + ZDPU_UNIT_POSITION -
			   node->outputs[0]->position;
	ret = pack_filters(mg, layer, weights, err);
	zdpu_blob_put(weights);
	return ret ?: pack_bias(mg, layer, NULL, err);
}

/* Returns false unless all the weights of each group lie in one line, and in their own lanes. */
static bool find_sources(const struct zdpu_layer *layer, const int8_t *weight, int cp, int *sources,
			 int8_t *taps)
{
	for (int o = 0; o < layer->output->channels; o++) {
		int *source = &sources[o / cp];

		if (!(o % cp))
			*source = -1;
		for (int row = 0; row < layer->window.kernel[0]; row++, taps++)
			for (int c = 0; c < layer->inputs[0]->channels; c++, weight++) {
				if (!*weight)
					continue;
				if (c % cp != o % cp || (*source >= 0 && *source != c / cp))
					return false;
				*source = c / cp;
				*taps = *weight;
			}
		if (*source < 0)
			return false;
	}
	return true;
}

int zdpu_layer_unroll(struct zdpu_machine_graph *mg, struct zdpu_layer *layer,
		      const struct zdpu_node *node, struct zdpu_error *err)
{
	const struct zdpu_map *out = layer->output;
	struct zdpu_blob *taps;
	int *sources, ret = false;

	if (layer->opcode != ZDPU_INSN_CONV || node->input_count > 2 || layer->act_type ||
	    !node->inputs[1]->data || layer->window.kernel[0] == 1 || layer->window.kernel[1] > 1 ||
	    out->height == 1 || out->width == 1 || out->groups <= layer->inputs[0]->groups)
		return false;
	sources = zdpu_arena_alloc(&mg->arena, out->groups, sizeof(*sources), err);
	taps = sources ? zdpu_blob_new((size_t)out->channels * layer->window.kernel[0], err) : NULL;
	if (!taps)
		return -ENOMEM;
	if (find_sources(layer, zdpu_values(node->inputs[1]), mg->target->cp, sources,
			 taps->data)) {
		layer->opcode = ZDPU_INSN_ALU;
		layer->mode = ZDPU_ALU_DEPTHWISE_NO_BIAS;
		layer->sources = sources;
		ret = pack_taps(mg, layer, taps, err) ?: true;
	}
	zdpu_blob_put(taps);
	return ret;
}

/* Each bank's filters of all the members, then all their biases. */
static int pack_bundle(struct zdpu_machine_graph *mg, struct zdpu_step *step,
		       struct zdpu_error *err)
{
	const struct zdpu_bundle *bundle = &step->bundle;
	size_t cp = mg->target->cp, bank_bytes = bundle->lines * cp;
	struct zdpu_blob *packed =
		zdpu_blob_new(bundle->banks * bank_bytes + bundle->groups * cp, err);
	char *filters, *biases;

	if (!packed)
		return -ENOMEM;
	filters = packed->data;
	biases = filters + bundle->banks * bank_bytes;
	for (uint64_t members = bundle->members; members; members &= members - 1) {
		const struct zdpu_layer *layer =
			mg->layers.items[step->layer->index + __builtin_ctzll(members)];
		const struct zdpu_blob *own = layer->weights.store->data;
		size_t size = layer->filters.bank_stride;

		for (size_t bank = 0; bank < own->size / size; bank++)
			memcpy(filters + bank * bank_bytes, (char *)own->data + bank * size, size);
		memcpy(biases, layer->bias->data->data, layer->bias->size);
		filters += size;
		biases += layer->output->groups * cp;
	}
	return keep(mg, &step->bundle.store, packed, err);
}

/* For each bank and group, a filter that has one weight for each tap and zeroes elsewhere. */
static int pack_diagonals(struct zdpu_machine_graph *mg, struct zdpu_step *step,
			  struct zdpu_error *err)
{
	const struct zdpu_layer *layer = step->layer;
	const struct zdpu_window *window = &layer->window;
	struct zdpu_range channels = zdpu_group_channels(mg->target, step->map, step->box.groups);
	size_t cp = mg->target->cp, tap_bytes = zdpu_conv_depth(step) * cp;
	struct zdpu_blob *packed = zdpu_blob_new(cp * step->bundle.banks * step->bundle.lines, err);
	const int8_t *taps = layer->weights.store->data->data;

	if (!packed)
		return -ENOMEM;
	for (int c = channels.begin; c < channels.end; c++) {
		int8_t *filter = (int8_t *)packed->data + c % cp * step->bundle.lines * cp +
				 (c - channels.begin) / cp * zdpu_diagonal_taps(layer) * tap_bytes;

		for (int tap = 0; tap < zdpu_layer_taps(layer); tap++) {
			int place = tap / window->kernel[1] * zdpu_window_extent(window, 1) +
				    tap % window->kernel[1] * window->dilation[1];

			filter[place * tap_bytes + c % tap_bytes] =
				taps[tap * layer->weights.pixel_stride + c];
		}
	}
	return keep(mg, &step->bundle.store, packed, err);
}

int zdpu_pack_bundles(struct zdpu_machine_graph *mg, struct zdpu_steps *steps,
		      struct zdpu_error *err)
{
	zdpu_vec_for_each(step, &steps->list)
		if ((step->kind == ZDPU_STEP_BUNDLE && pack_bundle(mg, step, err)) ||
		    (step->kind == ZDPU_STEP_DIAGONALS && pack_diagonals(mg, step, err)))
			return -ENOMEM;
	return 0;
}
