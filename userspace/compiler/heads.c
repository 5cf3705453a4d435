// SPDX-License-Identifier: MIT
/* Which heads there are, and choosing the one that a network has. */
#include "compiler/heads.h"

#include <math.h>

#include <zdpu/preprocess.h>

#include "base/buffer.h"
#include "base/sized.h"
#include "compiler/network.h"

#define USUAL_BINS 16
#define LETTERBOX_GREY 114
#define SSD_IOU 0.45f
#define SSD_OPERATOR "TFLite_Detection_PostProcess"

struct kind {
	const char *name;
	enum zdpu_box_coding box_coding;
	enum zdpu_score_coding score_coding;
	uint32_t flags;
	float iou; /* as its authors suppress */
	bool only_if_named;
};

enum {
	YOLOV8,
	YOLOV10,
	YOLOX,
	YOLOX_SOFTMAX,
	YOLOV5,
	YOLOV3
};

static const struct kind kinds[] = {
	[YOLOV8] = { "yolov8", ZDPU_BOX_DISTANCES, ZDPU_SCORE_SIGMOID, 0, 0.7f },
	[YOLOV10] = { "yolov10", ZDPU_BOX_DISTANCES, ZDPU_SCORE_SIGMOID, ZDPU_HEAD_UNIQUE, 1,
		      true },
	[YOLOX] = { "yolox", ZDPU_BOX_YOLOX, ZDPU_SCORE_SIGMOID, ZDPU_HEAD_OBJECTNESS, 0.45f },
	[YOLOX_SOFTMAX] = { "yolox-softmax", ZDPU_BOX_YOLOX, ZDPU_SCORE_SOFTMAX,
			    ZDPU_HEAD_OBJECTNESS, 0.45f, true },
	[YOLOV5] = { "yolov5", ZDPU_BOX_YOLOV5, ZDPU_SCORE_SIGMOID, ZDPU_HEAD_OBJECTNESS, 0.45f },
	[YOLOV3] = { "yolov3", ZDPU_BOX_YOLOV3, ZDPU_SCORE_SIGMOID, ZDPU_HEAD_OBJECTNESS, 0.45f },
};

struct head_search {
	struct zdpu_head_options options;
	const struct kind *kind; /* that the options name, and then that was found */
	struct zdpu_ending ending;
	size_t levels, maps_per_level;
	struct zdpu_head head;
	struct zdpu_error *err;
};

/* One way to read the maps. */
struct guess {
	const struct kind *kind;
	uint32_t anchors;
	bool swapped; /* of two maps that could both be the boxes, the later is */
};

/* Every grid must have as many maps. */
static bool count_levels(struct head_search *s)
{
	const struct zdpu_head_map *maps = s->ending.maps;
	size_t count = s->ending.map_count, each = 0;

	while (each < count && maps[each].rows == maps[0].rows)
		each++;
	if (!each || count % each || count / each > ZDPU_HEAD_LEVELS)
		return false;
	for (size_t i = 1; i < count; i++)
		if ((i % each != 0) !=
		    (maps[i].rows == maps[i - 1].rows && maps[i].columns == maps[i - 1].columns))
			return false;
	s->levels = count / each;
	s->maps_per_level = each;
	return true;
}

static struct zdpu_head_field field_in(const struct head_search *s, size_t index, uint32_t channel,
				       uint32_t anchors)
{
	const struct zdpu_head_map *map = &s->ending.maps[index];
	uint32_t step = map->planar ? map->rows * map->columns : 1;

	return (struct zdpu_head_field){ index, channel * step, map->planar ? 1 : map->channels,
					 map->channels / anchors * step, step };
}

/* These two place the fields of a level whose first map is @first, and count its classes. */
static int64_t lay_out_joined(struct head_search *s, const struct guess *g,
			      struct zdpu_head_field *fields, size_t first)
{
	uint32_t channels = s->ending.maps[first].channels;
	bool gated = g->kind->flags & ZDPU_HEAD_OBJECTNESS;
	uint32_t before = gated ? 5 : 4 * USUAL_BINS;

	s->head.bins = gated ? 1 : USUAL_BINS;
	fields[ZDPU_FIELD_BOX] = field_in(s, first, 0, g->anchors);
	fields[ZDPU_FIELD_SCORES] = field_in(s, first, before, g->anchors);
	if (gated)
		fields[ZDPU_FIELD_OBJECTNESS] = field_in(s, first, 4, g->anchors);
	return channels % g->anchors || g->swapped ? 0 : (int64_t)channels / g->anchors - before;
}

static int64_t lay_out_apart(struct head_search *s, const struct guess *g,
			     struct zdpu_head_field *fields, size_t first)
{
	const struct zdpu_head_map *maps = s->ending.maps;
	bool gated = g->kind->flags & ZDPU_HEAD_OBJECTNESS;
	size_t order[3] = { first, first + 1, first + 2 }, box, scores;

	if (s->maps_per_level != 2U + gated || zdpu_head_has_anchors(&s->head))
		return 0;
	/* With a single class, the objectness is one of two equal factors, and either will do. */
	for (size_t i = 0; gated && i < 2; i++) {
		if (maps[order[i]].channels == 1) {
			size_t objectness = order[i];

			memmove(order + i, order + i + 1, (2 - i) * sizeof(*order));
			order[2] = objectness;
			break;
		}
	}
	box = order[g->swapped];
	scores = order[!g->swapped];
	s->head.bins = maps[box].channels / 4;
	if (maps[box].channels % 4 || s->head.bins > (gated ? 1 : ZDPU_HEAD_MAX_BINS) ||
	    (gated && maps[order[2]].channels != 1))
		return 0;
	fields[ZDPU_FIELD_BOX] = field_in(s, box, 0, 1);
	fields[ZDPU_FIELD_SCORES] = field_in(s, scores, 0, 1);
	if (gated)
		fields[ZDPU_FIELD_OBJECTNESS] = field_in(s, order[2], 0, 1);
	return maps[scores].channels;
}

/* A side that is no multiple of the stride gives a grid that is a little too large. */
static float stride_of(uint32_t pixels, uint32_t cells)
{
	return exp2f(roundf(log2f((float)pixels / (float)cells)));
}

/* Sets the head, if the maps have the shapes for it. */
static bool lay_out(struct head_search *s, const struct guess *g)
{
	struct zdpu_head *head = &s->head;

	*head = (struct zdpu_head){ s->levels,
				    g->kind->box_coding,
				    g->kind->score_coding,
				    g->kind->flags,
				    .size = { head->size[0], head->size[1] },
				    .iou = g->kind->iou };
	for (size_t i = 0; i < s->levels; i++) {
		const struct zdpu_head_map *map = &s->ending.maps[i * s->maps_per_level];
		struct zdpu_head_level *level = &head->levels[i];
		uint32_t bins = head->bins;
		int64_t classes;

		*level = (struct zdpu_head_level){ map->rows,
						   map->columns,
						   g->anchors,
						   { stride_of(head->size[0], map->columns),
						     stride_of(head->size[1], map->rows) } };
		classes = (s->maps_per_level > 1 ? lay_out_apart : lay_out_joined)(
			s, g, level->fields, i * s->maps_per_level);
		if (classes < 1 || (i && (classes != head->classes || bins != head->bins)))
			return false;
		head->classes = classes;
	}
	return true;
}

static bool needs_anchors(const struct kind *kind)
{
	return zdpu_head_has_anchors(&(struct zdpu_head){ .box_coding = kind->box_coding });
}

static int try_kind(struct head_search *s, struct zdpu_head_probe *probe, const struct kind *kind)
{
	uint32_t most = needs_anchors(kind) ? ZDPU_HEAD_ANCHORS : 1;
	int ret = 0;

	for (uint32_t i = 0; !ret && i < 2 * most; i++)
		if (lay_out(s, &(struct guess){ kind, 1 + i / 2, i % 2 }))
			ret = zdpu_probe_confirms(probe, &s->head, s->err);
	return ret;
}

/* Each of the next three gives 1 if it has set the head, and 0 or an error if not. */
static int learn_from_tail(struct head_search *s)
{
	struct zdpu_head_probe *probe;
	int ret = 0;

	if (s->kind || s->options.anchor_count)
		return zdpu_fail(
			s->err, -EINVAL,
			"the model decodes its own boxes, so it needs neither {head} nor {anchors}");
	probe = zdpu_probe_new(&s->ending, s->err);
	if (!probe)
		return s->err->code;
	for (size_t i = 0; !ret && i < ARRAY_SIZE(kinds); i++) {
		s->kind = &kinds[i];
		ret = s->kind->only_if_named ? 0 : try_kind(s, probe, s->kind);
	}
	zdpu_probe_del(probe);
	if (ret > 0 && zdpu_tail_has(&s->ending, ZDPU_OP_TOP_K) &&
	    !zdpu_tail_has(&s->ending, ZDPU_OP_NON_MAX_SUPPRESSION)) {
		s->head.flags |= ZDPU_HEAD_UNIQUE;
		s->head.iou = 1;
	}
	return ret;
}

/* YOLOv5 begins with a 6x6 convolution, or with the 12 channels of a picture folded 2x2. */
static bool begins_as_yolov5(const struct zdpu_graph *graph)
{
	zdpu_for_each_node(node, graph)
		if (node->op == ZDPU_OP_CONV)
			return node->attrs.window.kernel[0] == 6 ||
			       node->inputs[0]->shape.dim[ZDPU_AXIS_C] == 12;
	return false;
}

static int set_anchors(struct head_search *s)
{
	const float *size = s->options.anchors;

	for (size_t i = 0; i < s->levels; i++) {
		struct zdpu_head_level *level = &s->head.levels[i];

		for (size_t k = 0; k < 2 * (size_t)level->anchors; k++, size++) {
			if (!(*size > 0 && isfinite(*size)))
				return zdpu_fail(s->err, -EINVAL, "{anchors} has a side of %g",
						 *size);
			level->sizes[k / 2][k % 2] = *size / level->stride[k % 2];
		}
	}
	return 1;
}

static int lay_out_anchors(struct head_search *s)
{
	size_t count = s->options.anchor_count, each = count / s->levels;

	if (!count)
		return zdpu_fail(s->err, -EINVAL, "a raw %s head needs {anchors}", s->kind->name);
	if (count % s->levels || each > ZDPU_HEAD_ANCHORS ||
	    !lay_out(s, &(struct guess){ s->kind, each }))
		return zdpu_fail(
			s->err, -EINVAL,
			"%zu anchors do not suit %zu grids with %u channels: each grid needs as many, and has 5 channels and the classes for each",
			count, s->levels, s->ending.maps[0].channels);
	return set_anchors(s);
}

/* Nothing can confirm a raw head, so without the options it must have shapes that leave no doubt.
 */
static int learn_from_shapes(struct head_search *s)
{
	bool named = s->kind;

	if (!named && s->options.anchor_count)
		s->kind = &kinds[begins_as_yolov5(s->ending.graph) ? YOLOV5 : YOLOV3];
	else if (!named && s->maps_per_level > 1)
		s->kind = &kinds[s->maps_per_level == 2 ? YOLOV8 : YOLOX];
	else if (!named)
		return 0;
	if (needs_anchors(s->kind))
		return lay_out_anchors(s);
	if (s->options.anchor_count)
		return zdpu_fail(s->err, -EINVAL, "a %s head has no {anchors}", s->kind->name);
	/* A map that can hold the usual bins is the boxes, though the other might be too. */
	for (int i = 0; i < (named ? 4 : 2); i++)
		if (lay_out(s, &(struct guess){ s->kind, 1, i % 2 }) &&
		    (i > 1 ||
		     s->head.bins == (s->kind->flags & ZDPU_HEAD_OBJECTNESS ? 1 : USUAL_BINS)))
			return 1;
	return 0;
}

/* The classes are the output that was made from integers. */
static bool holds_classes(const struct zdpu_tensor *x)
{
	while (x->producer &&
	       (x->producer->op == ZDPU_OP_WHERE || zdpu_op_is(x->producer->op, ZDPU_OPF_MOVEMENT)))
		x = x->producer->inputs[x->producer->op == ZDPU_OP_WHERE ? 2 : 0];
	return x->producer && x->producer->op == ZDPU_OP_CAST;
}

static int learn_from_ssd(struct head_search *s)
{
	const struct zdpu_graph *graph = s->ending.graph;
	struct zdpu_head_level *level = s->head.levels;
	unsigned int found = 0;

	for (uint32_t i = 0; i < graph->outputs.count; i++) {
		const struct zdpu_tensor *x = graph->outputs.items[i].tensor;
		bool boxes = x->shape.rank == 3 && x->shape.dim[2] == 4;
		enum zdpu_head_role which = boxes	     ? ZDPU_FIELD_BOX :
					    holds_classes(x) ? ZDPU_FIELD_LABEL :
							       ZDPU_FIELD_SCORES;

		if (!boxes && x->shape.rank != 2)
			continue;
		level->fields[which] = (struct zdpu_head_field){ i, 0, boxes ? 4 : 1, 0, 1 };
		level->columns = x->shape.dim[1];
		found += 1U << which;
	}
	level->rows = level->anchors = 1;
	level->stride[0] = (float)s->head.size[0];
	level->stride[1] = (float)s->head.size[1];
	s->head.level_count = s->head.classes = s->head.bins = 1;
	s->head.box_coding = ZDPU_BOX_CORNERS_YX;
	s->head.flags = ZDPU_HEAD_LABELLED;
	s->head.iou = 1;
	return found == (1U << ZDPU_FIELD_BOX | 1U << ZDPU_FIELD_SCORES | 1U << ZDPU_FIELD_LABEL);
}

static enum zdpu_op last_arithmetic(const struct zdpu_tensor *x)
{
	while (x->producer && zdpu_op_is(x->producer->op, ZDPU_OPF_MOVEMENT | ZDPU_OPF_CONVERSION))
		x = x->producer->inputs[0];
	return x->producer ? x->producer->op : ZDPU_OP_COUNT;
}

/* Rows of corners, and rows of scores. The first class of a softmax is the background. */
static bool lay_out_rows(struct head_search *s, uint32_t boxes)
{
	const struct zdpu_port *outputs = s->ending.graph->outputs.items;
	const struct zdpu_tensor *box = outputs[boxes].tensor, *scores = outputs[!boxes].tensor;
	enum zdpu_op op = last_arithmetic(scores);
	uint32_t background = op == ZDPU_OP_SOFTMAX, width = scores->shape.dim[2];

	if (box->shape.rank != 3 || scores->shape.rank != 3 || box->shape.dim[2] != 4 ||
	    box->shape.dim[1] != scores->shape.dim[1] || width <= background ||
	    (op != ZDPU_OP_SOFTMAX && op != ZDPU_OP_SIGMOID) || box->dtype != ZDPU_FLOAT32 ||
	    scores->dtype != ZDPU_FLOAT32)
		return false;
	s->head =
		(struct zdpu_head){ 1, .classes = width - background, .bins = 1,
				    .size = { s->head.size[0], s->head.size[1] }, .iou = SSD_IOU };
	s->head.levels[0] = (struct zdpu_head_level){ 1, box->shape.dim[1], 1 };
	s->head.levels[0].fields[ZDPU_FIELD_BOX] = (struct zdpu_head_field){ boxes, 0, 4, 0, 1 };
	s->head.levels[0].fields[ZDPU_FIELD_SCORES] =
		(struct zdpu_head_field){ !boxes, background, width, 0, 1 };
	return true;
}

/* An SSD that decodes its priors itself, and leaves only the suppression. */
static int learn_from_priors(struct head_search *s)
{
	struct zdpu_head_probe *probe;
	int ret;

	if (!s->ending.map_count || s->ending.graph->outputs.count != 2 ||
	    !zdpu_tail_has(&s->ending, ZDPU_OP_EXP) || (!lay_out_rows(s, 0) && !lay_out_rows(s, 1)))
		return 0;
	probe = zdpu_probe_new(&s->ending, s->err);
	ret = probe ? zdpu_probe_priors(probe, &s->head, s->err) : s->err->code;
	zdpu_probe_del(probe);
	return ret;
}

static bool is_ssd(const struct zdpu_graph *graph)
{
	zdpu_vec_for_each(source, &graph->sources)
		if (strstr(source->op, SSD_OPERATOR))
			return true;
	return false;
}

static int refuse(const struct zdpu_graph *graph, struct zdpu_error *err)
{
	struct zdpu_buffer list = { 0 };
	int ret;

	for (size_t i = 0; i < graph->outputs.count && list.size < 1200; i++)
		zdpu_buffer_printf(&list, "\n  output '%.200s' is %s", graph->outputs.items[i].name,
				   zdpu_shape_text(&graph->outputs.items[i].tensor->shape).text);
	ret = zdpu_buffer_status(&list, err) ?:
					       zdpu_fail(
						       err, -ENOTSUP,
						       "it does not end in a known detection head%s\n"
										"  known are YOLOv3, v5, v8 and 11, v10 and 26, YOLOX, and SSDs that decode their own boxes\n"
										"  a head that ends at raw maps may need {anchors}, or {head} yolov3, yolov5, yolov8, yolov10 or yolox",
			       list.data ?: "");
	zdpu_buffer_fini(&list);
	return ret;
}

/* As the authors of each family prepare a picture. */
static int assume_preprocess(struct zdpu_network *network, const struct head_search *s)
{
	bool yolox = s->head.box_coding == ZDPU_BOX_YOLOX;
	const struct zdpu_preprocess usual = {
		.flags = yolox ? ZDPU_PREPROCESS_BGR : 0,
		.scale = yolox ? 1 : 1.0f / 255,
		.resize = yolox ? ZDPU_RESIZE_LETTERBOX_CORNER : ZDPU_RESIZE_LETTERBOX,
		.fill = LETTERBOX_GREY,
	};

	if (zdpu_metadata_preprocess(&network->metadata, 0))
		return 0;
	return zdpu_metadata_set_preprocess(&network->metadata, 0, &usual, s->err) ?:
										     zdpu_graph_note(
											     network->graph, s->err, "head-preprocess",
											     "The model does not say how to prepare pictures, so they are %s, as is usual for %s.",
				     yolox ? "BGR from 0 to 255, at the top left on grey" :
												     "RGB from 0 to 1, letterboxed on grey",
											     s->kind->name);
}

/* A compiled model keeps its code, if that already ends at the maps. */
static int end_at_maps(struct zdpu_network *network, struct head_search *s)
{
	char option[64];

	zdpu_spell_options(option, sizeof(option), "{head}");
	if (s->options.anchor_count && !s->options.head &&
	    zdpu_graph_note(
		    network->graph, s->err, "head-kind",
		    "With these anchors there are %u classes. The file does not say how they are decoded: its first layer suggests %s, and %s %s is the other way.",
		    s->head.classes, s->kind->name, option,
		    kinds[s->kind == &kinds[YOLOV5] ? YOLOV3 : YOLOV5].name))
		return s->err->code;
	if (network->compiled && zdpu_head_find_in_outputs(&s->head, &s->ending))
		return assume_preprocess(network, s);
	if (zdpu_head_cut(&s->head, &s->ending, s->err))
		return s->err->code;
	zdpu_network_forget_code(network);
	return assume_preprocess(network, s);
}

static int find_head(struct zdpu_network *network, struct head_search *s)
{
	int ret = 0;

	if (is_ssd(network->graph))
		return learn_from_ssd(s) ? 0 : refuse(network->graph, s->err);
	if (count_levels(s))
		ret = zdpu_tail_decodes(&s->ending) ? learn_from_tail(s) : learn_from_shapes(s);
	if (ret)
		return ret < 0 ? ret : end_at_maps(network, s);
	ret = learn_from_priors(s);
	return ret > 0 ? 0 : ret ?: refuse(network->graph, s->err);
}

static int read_options(struct head_search *s, const struct zdpu_head_options *options)
{
	if (zdpu_sized_copy(&s->options, sizeof(s->options), options, "zdpu_head_options", s->err))
		return s->err->code;
	if (s->options.flags)
		return zdpu_fail(s->err, -EINVAL, "unknown flags 0x%x", s->options.flags);
	for (size_t i = 0; s->options.head && i < ARRAY_SIZE(kinds); i++)
		if (!strcasecmp(s->options.head, kinds[i].name))
			s->kind = &kinds[i];
	if (s->options.head && !s->kind)
		return zdpu_fail(
			s->err, -EINVAL,
			"{head} is yolov3, yolov5, yolov8, yolov10, yolox or yolox-softmax, and not '%.100s'",
			s->options.head);
	return 0;
}

static int read_input(struct head_search *s, const struct zdpu_network *network)
{
	const struct zdpu_port_info *input = zdpu_network_input(network, 0);
	struct zdpu_frame_shape shape;

	if (!input || zdpu_frame_shape(&input->type, input->preprocess, &shape, NULL))
		return refuse(network->graph, s->err);
	if (shape.batch != 1)
		return zdpu_fail(
			s->err, -ENOTSUP,
			"a detector takes one picture at a time, and '%s' has a batch of %u; export it with 1",
			input->name, shape.batch);
	s->head.size[0] = shape.width;
	s->head.size[1] = shape.height;
	return 0;
}

int zdpu_network_end_at_boxes(struct zdpu_network *network, const struct zdpu_head_options *options,
			      struct zdpu_error *err)
{
	struct head_search s = { .err = zdpu_error_or_local(err) };
	bool failed;

	if (read_options(&s, options))
		return s.err->code;
	if (network->metadata.head.level_count && !s.kind && !s.options.anchor_count)
		return 0;
	failed = read_input(&s, network) || zdpu_ending_init(&s.ending, network->graph, s.err) ||
		 find_head(network, &s) ||
		 zdpu_metadata_set_head(&network->metadata, &s.head, network->graph, s.err) ||
		 zdpu_network_describe(network, s.err);
	zdpu_ending_fini(&s.ending);
	return failed ? zdpu_network_blame(network, s.err) : 0;
}
