// SPDX-License-Identifier: MIT
#include "options.h"

#include <math.h>

#include <zdpu/samples.h>

#include "text.h"

#define HELP_INDENT 26
#define MAX_THREADS 1024
#define MAX_FRAME_SIDE 16384

/* Stores @text in @field, a member of @options. Returns NULL, or what the value should be. */
typedef const char *parse_fn(struct options *options, void *field, const char *text);

static const char *parse_string(struct options *options, void *field, const char *text)
{
	*(const char **)field = text;
	return NULL;
}

static const char *parse_repeated(struct options *options, void *field, const char *text)
{
	struct strings *list = field;

	append(list->items, list->count, text);
	return NULL;
}

static const char *parse_names(struct options *options, void *field, const char *text)
{
	struct strings *list = field;

	do {
		size_t length = strcspn(text, ",");

		if (!length)
			return "names with commas between them";
		append(list->items, list->count, need(strndup(text, length)));
		text += length;
	} while (*text++);
	return NULL;
}

static bool read_whole(const char *text, unsigned int least, unsigned int most, unsigned int *value)
{
	char *end;
	long long number = strtoll(text, &end, 10);

	*value = number;
	return end != text && !*end && number >= least && number <= most;
}

static const char *parse_index(struct options *options, void *field, const char *text)
{
	return read_whole(text, 0, INT_MAX, field) ? NULL : "a whole number from 0 up";
}

static const char *parse_count(struct options *options, void *field, const char *text)
{
	return read_whole(text, 1, INT_MAX, field) ? NULL : "a whole number from 1 up";
}

static const char *parse_threads(struct options *options, void *field, const char *text)
{
	return read_whole(text, 0, MAX_THREADS, field) ? NULL : "a whole number up to 1024";
}

/* A decimal or a fraction that fits a float. Returns what follows it, or NULL. */
static const char *read_real(const char *text, double *value)
{
	char *end;

	*value = strtod(text, &end);
	if (end != text && *end == '/')
		*value /= strtod(end + 1, &end);
	return end != text && isfinite((float)*value) ? end : NULL;
}

static bool read_only_real(const char *text, double *value)
{
	text = read_real(text, value);
	return text && !*text;
}

static const char *parse_scale(struct options *options, void *field, const char *text)
{
	if (read_only_real(text, &options->scale) && (float)options->scale)
		return NULL;
	return "a number other than 0, such as 0.5 or 1/255";
}

static const char *parse_clock(struct options *options, void *field, const char *text)
{
	const char *unit = read_real(text, &options->clock);

	if (unit && (!*unit || !strcasecmp(unit, "MHz")) && options->clock >= 1 &&
	    options->clock <= 10000)
		return NULL;
	return "a frequency in MHz from 1 to 10000, such as 300";
}

static const char *parse_points(struct options *options, void *field, const char *text)
{
	double *points = field;

	if (read_only_real(text, points) && *points >= 0 && *points <= 100)
		return NULL;
	return "percentage points from 0 to 100, such as 0.5";
}

/* The library takes 0 for its default, and a negative number for no floor. */
static const char *parse_floor(struct options *options, void *field, const char *text)
{
	double *decibels = field;

	if (!read_only_real(text, decibels) || *decibels < 0 || *decibels > 90)
		return "decibels up to 90, such as 9, or 0 for no floor";
	*decibels = *decibels ?: -1;
	return NULL;
}

static const char *parse_channels(struct options *options, void *field, const char *text)
{
	struct channel_values *list = field;
	double value;

	list->count = 0;
	do {
		text = read_real(text, &value);
		if (!text || (*text && *text != ',') || list->count == ZDPU_MAX_CHANNELS)
			return "one number, or one for each channel as in 0.485,0.456,0.406";
		if (list == &options->std && !(float)value)
			return "numbers other than 0, with a point for decimals";
		list->values[list->count++] = value;
	} while (*text++);
	return NULL;
}

static const char *parse_preset(struct options *options, void *field, const char *text)
{
	struct zdpu_preprocess settings;

	options->preset = text;
	return zdpu_preprocess_preset(&settings, text, NULL) ? "imagenet, unit, signed or raw" :
							       NULL;
}

static const char *parse_device(struct options *options, void *field, const char *text)
{
	static const char *const names[] = { "auto", "emu", "ref", "float" };

	options->device = strchr(text, '/') ? text : NULL;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (!strcasecmp(text, names[i]))
			options->device = names[i];
	}
	return options->device ? NULL : "auto, emu, ref, float or a path under /dev/accel";
}

static const char *parse_layout(struct options *options, void *field, const char *text)
{
	options->layout = !strcasecmp(text, "nchw") ? ZDPU_LAYOUT_NCHW : ZDPU_LAYOUT_NHWC;
	return strcasecmp(text, "nchw") && strcasecmp(text, "nhwc") ? "nchw or nhwc" : NULL;
}

static const char *parse_resize(struct options *options, void *field, const char *text)
{
	static const char *const modes[] = {
		[ZDPU_RESIZE_STRETCH] = "stretch",
		[ZDPU_RESIZE_CROP] = "crop",
		[ZDPU_RESIZE_LETTERBOX] = "letterbox",
		[ZDPU_RESIZE_LETTERBOX_CORNER] = "corner",
	};
	size_t length = strcspn(text, ":");
	double share;

	for (size_t mode = 0; mode < ARRAY_SIZE(modes); mode++) {
		if (length != strlen(modes[mode]) || strncasecmp(text, modes[mode], length))
			continue;
		options->resize = mode;
		if (!text[length])
			return NULL;
		text += length + 1;
		if (mode == ZDPU_RESIZE_CROP && read_only_real(text, &share) && share > 0 &&
		    share <= 1) {
			options->crop = share;
			return NULL;
		}
		if (mode > ZDPU_RESIZE_CROP && read_whole(text, 0, UINT8_MAX, &options->fill))
			return NULL;
		break;
	}
	return "stretch, crop[:SHARE up to 1], letterbox[:FILL up to 255] or corner[:FILL]";
}

static const char *parse_shape(struct options *options, void *field, const char *text)
{
	const char *equals = strrchr(text, '='), *at = equals ? equals + 1 : text;
	struct shape_option shape = { 0 };
	char *end;

	do {
		int64_t size = strtoll(at, &end, 10);

		if (size < 1 || size > INT_MAX || !strchr("xX,", *end) ||
		    shape.rank == ZDPU_MAX_RANK)
			return "an input's name and up to 8 sizes, as in image=1x3x320x320";
		shape.shape[shape.rank++] = size;
		at = end + 1;
	} while (*end);
	shape.name = equals ? need(strndup(text, equals - text)) : NULL;
	append(options->shapes, options->shape_count, shape);
	return NULL;
}

static const char *parse_fraction(struct options *options, void *field, const char *text)
{
	double *value = field;

	return read_only_real(text, value) && *value >= 0 && *value <= 1 ? NULL :
									   "a number from 0 to 1";
}

static const char *parse_seconds(struct options *options, void *field, const char *text)
{
	return read_only_real(text, field) && options->seconds > 0 ? NULL : "a number above 0";
}

static const char *parse_frame(struct options *options, void *field, const char *text)
{
	char *end;
	long width = strtol(text, &end, 10);

	options->frame[0] = width;
	if (width >= 2 && width <= MAX_FRAME_SIDE && *end == 'x' &&
	    read_whole(end + 1, 2, MAX_FRAME_SIDE, &options->frame[1]) &&
	    !((options->frame[0] | options->frame[1]) & 1))
		return NULL;
	return "an even width and height up to 16384, as in 640x480";
}

static const char *parse_task(struct options *options, void *field, const char *text)
{
	options->task = !strcasecmp(text, "detect")  ? TASK_DETECT :
			!strcasecmp(text, "segment") ? TASK_SEGMENT :
						       TASK_NONE;
	return options->task ? NULL : "detect or segment";
}

/* They may be pasted from any list, so brackets, blanks and an x all separate them. */
static const char *parse_anchors(struct options *options, void *field, const char *text)
{
	static const char separators[] = ", ;x[]()\t\n";
	struct reals *list = field;
	double side = 1;

	list->count = 0;
	while (text && side > 0 && *(text += strspn(text, separators))) {
		text = read_real(text, &side);
		append(list->values, list->count, (float)side);
	}
	if (text && side > 0 && list->count && list->count % 2 == 0)
		return NULL;
	return "a width and a height in pixels for each, as in 10,13,16,30,33,23";
}

#define VALUE(text, function, member) \
	.value = (text), .parse = (function), .offset = offsetof(struct options, member)

static const struct option_spec {
	const char *name, *help;
	const char *value; /* NULL for a switch */
	parse_fn *parse;
	size_t offset;
	char letter;
	const char *heading; /* of the group that it opens */
} specs[OPTION_COUNT] = {
	[OPTION_INPUT] = { "input", "pictures, .npy or .npz arrays, or folders of them",
			   VALUE("[NAME=]FILE", parse_repeated, inputs), .letter = 'i',
			   .heading = "Options" },
	[OPTION_LABELS] = { "labels", "the right classes, boxes or masks",
			    VALUE("FILE", parse_string, labels) },
	[OPTION_OUTPUT] = { "output", "where to write the result",
			    VALUE("FILE", parse_string, output), .letter = 'o' },
	[OPTION_TOP] = { "top", "keep to the K best classes or boxes",
			 VALUE("K", parse_count, top) },
	[OPTION_CLASSES] = { "classes", "the names of the classes, one on each line",
			     VALUE("FILE", parse_string, classes) },
	[OPTION_SCORE] = { "score", "a box must score more; by default 0.25, or 0.001 in eval",
			   VALUE("X", parse_fraction, score) },
	[OPTION_IOU] = { "iou", "a box goes if it overlaps a better one by more",
			 VALUE("X", parse_fraction, iou) },
	[OPTION_AGNOSTIC] = { "agnostic", "a box suppresses those of other classes too" },
	[OPTION_DRAW] = { "draw", "draw the results into a .jpg, a .png or a folder",
			  VALUE("OUT", parse_string, draw) },
	[OPTION_REQUESTS] = { "requests", "keep N runs in flight; by default 4 for one core",
			      VALUE("N", parse_count, requests) },
	[OPTION_SECONDS] = { "seconds", "how long each measurement takes; by default 2",
			     VALUE("X", parse_seconds, seconds) },
	[OPTION_FRAME] = { "frame", "start each run from an NV12 frame of this size",
			   VALUE("WxH", parse_frame, frame) },
	[OPTION_PART] = { "part", "only DPU part N", VALUE("N", parse_index, part) },
	[OPTION_JSON] = { "json", "print JSON" },
	[OPTION_SVG] = { "svg", "draw the graph", VALUE("FILE", parse_string, svg) },
	[OPTION_HTML] = { "html", "write a page with the verdict, graph, layers and timeline",
			  VALUE("FILE", parse_string, html) },
	[OPTION_TRACE] = { "trace", "write a timeline for Perfetto",
			   VALUE("FILE", parse_string, trace) },
	[OPTION_RAW_DIR] = { "raw-dir", "write the instruction words to DIR/partN.bin",
			     VALUE("DIR", parse_string, raw_dir) },
	[OPTION_REPORT] = { "report", "also probe each form and time, and write a file to send",
			    VALUE("FILE", parse_string, report) },
	[OPTION_SKIP] = { "skip", "leave out these steps of the report",
			  VALUE("NAME,...", parse_names, skipped) },
	[OPTION_ROOT] = { "root", "take /etc and /sys from this folder, and leave the module alone",
			  VALUE("DIR", parse_string, root) },
	[OPTION_ALL] = { "all", "list every row, however long the table" },
	[OPTION_CLOCK] = { "clock", "the DPU clock for modelled times; by default 300",
			   VALUE("MHZ", parse_clock, clock) },
	[OPTION_MAX_DROP] = { "max-drop", "repair layers until top-1 is within X points",
			      VALUE("X", parse_points, max_drop) },
	[OPTION_TARGET] = { "target", "B512 to B4096, AMD's name, a fingerprint or an arch.json",
			    VALUE("TARGET", parse_string, target) },
	[OPTION_DEVICE] = { "device", "auto, emu, ref, float or a path under /dev/accel",
			    VALUE("DEVICE", parse_device, device) },
	[OPTION_THREADS] = { "threads", "use at most N threads",
			     VALUE("N", parse_threads, threads) },
	[OPTION_SHAPE] = { "shape", "fix symbolic sizes, as in image=1x3x320x320",
			   VALUE("NAME=SIZES", parse_shape, shapes),
			   .heading = "Reading the model" },
	[OPTION_OUTPUTS] = { "outputs", "end the model at these tensors",
			     VALUE("NAME,...", parse_names, outputs) },
	[OPTION_SIGNATURE] = { "signature", "of a TFLite model, in place of serving_default",
			       VALUE("KEY", parse_string, signature) },
	[OPTION_TASK] = { "task", "detect, to end at boxes, or segment, at each pixel's class",
			  VALUE("TASK", parse_task, task) },
	[OPTION_HEAD] = { "head",
			  "how to decode raw maps: yolov3, yolov5, yolov8, yolov10 or yolox",
			  VALUE("KIND", parse_string, head) },
	[OPTION_ANCHORS] = { "anchors", "of raw maps, in pixels, those of the finest grid first",
			     VALUE("W,H,...", parse_anchors, anchors) },
	[OPTION_PLUGIN] = { "plugin", "load custom operators",
			    VALUE("FILE.so", parse_repeated, plugins) },
	[OPTION_CALIB] = { "calib", "typical inputs, in any form that run takes",
			   VALUE("[NAME=]DATA", parse_repeated, calib), .heading = "Quantizing" },
	[OPTION_SPEC] = { "spec", "which layers to quantize", VALUE("FILE", parse_string, spec) },
	[OPTION_MIN_FIDELITY] = { "min-fidelity",
				  "repair or refuse a result below this; by default 12",
				  VALUE("DB", parse_floor, min_fidelity) },
	[OPTION_FINETUNE] = { "finetune", "refit the weights more thoroughly; slower" },
	[OPTION_NO_EQUALISE] = { "no-equalise", "leave the ranges of channels as they are" },
	[OPTION_NO_BIAS_CORRECTION] = { "no-bias-correction", "leave the biases as they are" },
	[OPTION_PREPROCESS] = { "preprocess", "imagenet, unit (0 to 1), signed (-1 to 1) or raw",
				VALUE("PRESET", parse_preset, preset),
				.heading = "Pixels become (pixel * scale - mean) / std" },
	[OPTION_SCALE] = { "scale", "by default 1; may be a fraction such as 1/255",
			   VALUE("X", parse_scale, scale) },
	[OPTION_MEAN] = { "mean", "one value or one for each channel; by default 0",
			  VALUE("X,...", parse_channels, mean) },
	[OPTION_STD] = { "std", "likewise; by default 1", VALUE("X,...", parse_channels, std) },
	[OPTION_BGR] = { "bgr", "the model takes blue first" },
	[OPTION_RESIZE] = { "resize", "stretch, crop[:SHARE], letterbox[:FILL] or corner[:FILL]",
			    VALUE("MODE", parse_resize, resize) },
	[OPTION_LAYOUT] = { "layout", "nchw or nhwc, if the input's shape leaves it open",
			    VALUE("LAYOUT", parse_layout, layout) },
	[OPTION_APPROXIMATE] = { "approximate", "take the cheapest curves that are accurate enough",
				 .heading = "Compiling" },
	[OPTION_CONSERVATIVE] = { "conservative",
				  "use only instruction forms that AMD's compiler uses" },
	[OPTION_REPARTITION] = { "repartition",
				 "place a compiled .xmodel afresh, without AMD's cuts" },
	[OPTION_REQUIRE_DPU] = { "require-dpu", "fail if any node is left to the CPU" },
	[OPTION_DISABLE] = { "disable", "do without these optimisations",
			     VALUE("NAME,...", parse_names, disabled) },
	[OPTION_DUMP] = { "dump", "print the result of this stage, or all, on standard error",
			  VALUE("STAGE", parse_string, dump) },
	[OPTION_HELP] = { "help", "print this help", .letter = 'h' },
};

const char *option_name(uint64_t set)
{
	return specs[__builtin_ctzll(set)].name;
}

void options_put_help(FILE *out, uint64_t set)
{
	const char *heading = NULL;

	for (int id = 0; id < OPTION_COUNT; id++) {
		const struct option_spec *spec = &specs[id];
		struct phrase letter =
			spec->letter ? phrase("-%c, ", spec->letter) : phrase("%s", "");

		heading = spec->heading ?: heading;
		if (!(set >> id & 1))
			continue;
		if (heading)
			fprintf(out, "\n%s:\n", heading);
		heading = NULL;
		fprintf(out, "  %-*s%s\n", HELP_INDENT,
			phrase("%s--%s %s", letter.text, spec->name, spec->value ?: "").text,
			spec->help);
	}
}

/* Sets @value if @word holds one too. Abbreviations are refused: new options would break them. */
static int find_option(const char *word, const char **value)
{
	bool is_long = word[1] == '-';
	size_t length = is_long ? strcspn(word, "=") : 2;

	*value = word[length] ? word + length + is_long : NULL;
	for (int id = 0; id < OPTION_COUNT; id++) {
		if (is_long ? strlen(specs[id].name) == length - 2 &&
				      !strncmp(word + 2, specs[id].name, length - 2) :
			      word[1] == specs[id].letter)
			return id;
	}
	return -1;
}

static int unknown_option(const struct command *command, const char *word, struct zdpu_error *err)
{
	for (int id = 0; id < OPTION_COUNT; id++) {
		if (command->accepted >> id & 1 &&
		    is_misspelling(word + strspn(word, "-"), specs[id].name))
			return fail(err, WRONG_CALL, "unknown option '%s'; did you mean --%s?",
				    word, specs[id].name);
	}
	return fail(err, WRONG_CALL, "unknown option '%s'", word);
}

/* Returns the option's id, with @cursor on its last word. */
static int parse_option(struct options *options, const struct command *command, char ***cursor,
			struct zdpu_error *err)
{
	const char *value, *wanted;
	int id = find_option(**cursor, &value);
	const struct option_spec *spec;

	if (id < 0)
		return unknown_option(command, **cursor, err);
	spec = &specs[id];
	if (!((command->accepted | OPT(HELP)) >> id & 1))
		return fail(err, WRONG_CALL, "%s does not take --%s", command->name, spec->name);
	options->given |= UINT64_C(1) << id;
	if (!spec->value)
		return value ? fail(err, WRONG_CALL, "--%s takes no value", spec->name) : id;

	if (!value && (*cursor)[1] && strncmp((*cursor)[1], "--", 2))
		value = *++*cursor;
	if (!value || !*value)
		return fail(err, WRONG_CALL, "--%s needs a value: %s", spec->name, spec->value);
	wanted = spec->parse(options, (char *)options + spec->offset, value);
	if (wanted)
		return fail(err, WRONG_CALL, "--%s takes %s, not '%s'", spec->name, wanted, value);
	return id;
}

static int check_call(const struct options *options, const struct command *command,
		      struct zdpu_error *err)
{
	uint64_t missing = command->required & ~options->given;
	size_t most = command->operands == ONE_MODEL;

	if (command->operands == ONE_MODEL && !options->model)
		return fail(err, WRONG_CALL, "%s needs a model", command->name);
	if (command->operands != ANY_OPERANDS && options->operands.count > most)
		return fail(err, WRONG_CALL, "unexpected argument '%s'",
			    options->operands.items[most]);
	if (missing)
		return fail(err, WRONG_CALL, "%s needs --%s", command->name, option_name(missing));
	return 0;
}

int options_parse(struct options *options, const struct command *command, char **arguments,
		  struct zdpu_error *err)
{
	bool only_operands = false;
	int last = OPTION_COUNT;

	*options = (struct options){ 0 };
	for (char **word = arguments; *word; word++) {
		struct strings *list = &options->operands;

		if (!only_operands && !strcmp(*word, "--")) {
			only_operands = true;
			continue;
		}
		if (!only_operands && (*word)[0] == '-' && (*word)[1]) {
			last = parse_option(options, command, &word, err);
			if (last < 0)
				return last;
			continue;
		}
		/* Once the model is known, data may run on, as from "-i photos/" and a wildcard. */
		if (options->model && (last == OPTION_INPUT || last == OPTION_CALIB))
			list = last == OPTION_INPUT ? &options->inputs : &options->calib;
		else
			last = OPTION_COUNT;
		append(list->items, list->count, *word);
		options->model = options->model ?: *word;
	}
	return given(options, OPT(HELP)) ? 0 : check_call(options, command, err);
}

static void free_names(struct strings *names)
{
	for (size_t i = 0; i < names->count; i++)
		free((char *)names->items[i]);
	free(names->items);
}

void options_fini(struct options *options)
{
	for (size_t i = 0; i < options->shape_count; i++)
		free(options->shapes[i].name);
	free(options->shapes);
	free(options->anchors.values);
	free_names(&options->outputs);
	free_names(&options->disabled);
	free_names(&options->skipped);
	free(options->operands.items);
	free(options->inputs.items);
	free(options->calib.items);
	free(options->plugins.items);
}

static void spread(float *to, const struct channel_values *from)
{
	for (int c = 0; from->count && c < ZDPU_MAX_CHANNELS; c++)
		to[c] = from->values[from->count == 1 ? 0 : c];
}

struct zdpu_preprocess options_preprocess(const struct options *options,
					  const struct zdpu_preprocess *stored)
{
	struct zdpu_preprocess result = stored ? *stored : (struct zdpu_preprocess){ 0 };

	result.size = sizeof(result);
	if (options->preset)
		zdpu_preprocess_preset(&result, options->preset, NULL);
	result.scale = options->scale ?: result.scale;
	spread(result.mean, &options->mean);
	spread(result.std, &options->std);
	result.layout = options->layout ?: result.layout;
	if (given(options, OPT(BGR)))
		result.flags |= ZDPU_PREPROCESS_BGR;
	if (given(options, OPT(RESIZE))) {
		result.resize = options->resize;
		result.fill = options->fill;
		result.crop = options->crop;
	}
	return result;
}

int options_channels(const struct options *options)
{
	int mean = options->mean.count ?: 1, std = options->std.count ?: 1;

	if (mean == 1 && std == 1)
		return 0;
	return mean == 1 ? std : std == 1 ? mean : MIN(mean, std);
}
