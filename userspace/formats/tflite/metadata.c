// SPDX-License-Identifier: MIT
/*
 * TFLite metadata: a second FlatBuffer that describes the model's ends, and a zip file after the
 * model with the names of the classes. Neither is needed to run it, so damage to them is a warning.
 */
#include "formats/archive.h"
#include "formats/tflite/model.h"
#include "formats/ultralytics.h"

/* Fields of the schemas' tables. */
enum {
	MODEL_METADATA = 6
};
enum {
	ENTRY_NAME,
	ENTRY_BUFFER
};
enum {
	ROOT_SUBGRAPHS = 3
};
enum {
	SUBGRAPH_INPUTS = 2,
	SUBGRAPH_OUTPUTS
};
enum {
	TENSOR_PROCESS_UNITS = 4,
	TENSOR_FILES = 6
};
enum {
	UNIT_TYPE,
	UNIT_OPTIONS
};
enum {
	NORMALIZATION_MEAN,
	NORMALIZATION_STD
};
enum {
	FILE_NAME,
	FILE_TYPE = 2
};

#define UNIT_NORMALIZATION 1
#define FILE_AXIS_LABELS 2
#define FILE_VALUE_LABELS 3

#define TABLES(table, field) zdpu_fb_vector(table, field, sizeof(int32_t))

static struct zdpu_flatbuffer find_description(struct zdpu_tflite *t)
{
	struct zdpu_fb_vector entries = TABLES(zdpu_fb_root(&t->file), MODEL_METADATA);

	for (size_t i = 0; i < entries.count; i++) {
		struct zdpu_fb_table entry = zdpu_fb_table_at(entries, i);
		uint32_t buffer = zdpu_fb_int(entry, ENTRY_BUFFER);
		struct zdpu_fb_vector data;

		if (strcmp(zdpu_fb_string(entry, ENTRY_NAME), "TFLITE_METADATA") != 0)
			continue;
		data = zdpu_fb_vector(zdpu_fb_table_at(t->buffers, buffer), 0, 1);
		return (struct zdpu_flatbuffer){ t->file.data + data.at, data.count };
	}
	return (struct zdpu_flatbuffer){ 0 };
}

/* One value stands for every channel. */
static bool read_channels(struct zdpu_fb_vector values, float *channels)
{
	bool valid = values.count && values.count <= ZDPU_MAX_CHANNELS;

	for (size_t c = 0; valid && c < (values.count > 1 ? values.count : ZDPU_MAX_CHANNELS);
	     c++) {
		channels[c] = zdpu_fb_float_at(values, c % values.count);
		valid = isfinite(channels[c]);
	}
	return valid;
}

static bool read_normalization(struct zdpu_fb_table tensor, struct zdpu_preprocess *preprocess)
{
	struct zdpu_fb_vector units = TABLES(tensor, TENSOR_PROCESS_UNITS);

	for (size_t i = 0; i < units.count; i++) {
		struct zdpu_fb_table unit = zdpu_fb_table_at(units, i), options;

		if (zdpu_fb_byte(unit, UNIT_TYPE) != UNIT_NORMALIZATION)
			continue;
		options = zdpu_fb_table(unit, UNIT_OPTIONS);
		return read_channels(zdpu_fb_vector(options, NORMALIZATION_MEAN, sizeof(float)),
				     preprocess->mean) &&
		       read_channels(zdpu_fb_vector(options, NORMALIZATION_STD, sizeof(float)),
				     preprocess->std);
	}
	return false;
}

/* The descriptions are in the order of the subgraph's inputs, which may not be the signature's. */
static int read_inputs(struct zdpu_tflite *t, struct zdpu_fb_vector described,
		       struct zdpu_metadata *metadata)
{
	for (size_t i = 0; i < described.count && i < t->inputs.count; i++) {
		const struct zdpu_tensor *input = t->stored[zdpu_fb_integer_at(t->inputs, i)];
		struct zdpu_preprocess preprocess = { 0 };
		size_t port = 0;

		if (!read_normalization(zdpu_fb_table_at(described, i), &preprocess) ||
		    described.file->damaged)
			continue;
		while (t->b.graph->inputs.items[port].tensor != input)
			port++;
		if (zdpu_metadata_set_preprocess(metadata, port, &preprocess, t->b.err))
			return -ENOMEM;
	}
	return 0;
}

/* Of several, the first is in the default language. */
static const char *find_labels(struct zdpu_fb_vector outputs)
{
	size_t budget = outputs.file->size; /* lists may overlap */

	for (size_t i = 0; i < outputs.count; i++) {
		struct zdpu_fb_vector files = TABLES(zdpu_fb_table_at(outputs, i), TENSOR_FILES);

		for (size_t j = 0; j < files.count && budget; j++, budget--) {
			struct zdpu_fb_table file = zdpu_fb_table_at(files, j);
			int type = zdpu_fb_byte(file, FILE_TYPE);

			if (type == FILE_AXIS_LABELS || type == FILE_VALUE_LABELS)
				return zdpu_fb_string(file, FILE_NAME);
		}
	}
	return NULL;
}

static int split_lines(const struct zdpu_blob *file, zdpu_strings *lines, struct zdpu_error *err)
{
	const char *text = file->data, *end = text + file->size;

	text += zdpu_bom_size(text, file->size);
	while (end > text && (end[-1] == '\n' || end[-1] == '\r'))
		end--;
	while (text < end) {
		const char *stop = memchr(text, '\n', end - text) ?: end;

		if (zdpu_strings_add(lines, text, stop - text - (stop > text && stop[-1] == '\r'),
				     err))
			return -ENOMEM;
		text = stop + (stop < end);
	}
	return 0;
}

static int read_classes(struct zdpu_tflite *t, const char *name, zdpu_strings *classes)
{
	struct zdpu_error *err = t->b.err, cause;
	struct zdpu_blob *file =
		zdpu_archive_read(t->blob, name, ZDPU_MAX_METADATA_BYTES / 8, &cause);
	int ret;

	if (!file && cause.code == -ENOMEM)
		return zdpu_no_memory(err);
	if (!file)
		return zdpu_graph_warn(t->b.graph, err, "metadata",
				       "The model's class names cannot be read: %s.",
				       cause.message);
	ret = split_lines(file, classes, err);
	zdpu_blob_put(file);
	return ret;
}

static int read_description(struct zdpu_tflite *t, struct zdpu_metadata *metadata)
{
	struct zdpu_flatbuffer description = find_description(t);
	struct zdpu_fb_vector subgraphs;
	struct zdpu_fb_table subgraph;
	const char *labels;

	if (!description.size)
		return 0;
	subgraphs = TABLES(zdpu_fb_root(&description), ROOT_SUBGRAPHS);
	if (t->subgraph >= subgraphs.count)
		return 0;
	subgraph = zdpu_fb_table_at(subgraphs, t->subgraph);
	labels = find_labels(TABLES(subgraph, SUBGRAPH_OUTPUTS));
	if (read_inputs(t, TABLES(subgraph, SUBGRAPH_INPUTS), metadata))
		return -ENOMEM;
	if (description.damaged)
		return zdpu_graph_warn(t->b.graph, t->b.err, "metadata",
				       "The model's metadata is damaged, and was not all read.");
	return labels ? read_classes(t, labels, &metadata->classes) : 0;
}

static int read_ultralytics(struct zdpu_tflite *t, const char *name, struct zdpu_metadata *metadata)
{
	struct zdpu_error cause;
	struct zdpu_blob *file =
		zdpu_archive_read(t->blob, name, ZDPU_MAX_METADATA_BYTES / 8, &cause);
	int ret;

	if (!file)
		return cause.code == -ENOMEM ? zdpu_no_memory(t->b.err) : 0;
	ret = zdpu_ultralytics_parse(file->data, file->size, t->b.graph, metadata, t->b.err);
	zdpu_blob_put(file);
	return ret;
}

int zdpu_tflite_read_metadata(struct zdpu_tflite *t)
{
	/* The names that Ultralytics has given its dictionary. */
	static const char *const names[] = { "metadata.json", "temp_meta.txt", "meta.txt" };
	struct zdpu_metadata *metadata = t->options->metadata;

	if (!metadata)
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (read_ultralytics(t, names[i], metadata))
			return -ENOMEM;
	return metadata->classes.count ? 0 : read_description(t, metadata);
}
