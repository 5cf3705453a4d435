// SPDX-License-Identifier: MIT
/*
 * The two kinds of file. An .h5 has the model's JSON in an attribute. A .keras is a zip file with
 * the JSON in one member and an HDF5 file of the weights in another.
 */
#include "formats/archive.h"
#include "formats/keras/model.h"

/* A model's own code can only be run by Keras, which knows how to trace it. */
static int advise_export(struct zdpu_error *err)
{
	const struct zdpu_error cause = *err;

	return zdpu_fail(
		err, cause.code,
		"%.1800s. Or export the float model to TFLite, in a program that has it loaded:\n  open('model.tflite', 'wb').write(tf.lite.TFLiteConverter.from_keras_model(model).convert())",
		cause.message);
}

static int read_version(const char *text, int *version, struct zdpu_error *err)
{
	*version = text && text[0] && text[1] == '.' ? text[0] - '0' : 0;
	if (*version != 2 && *version != 3)
		return zdpu_fail(
			err, -ENOTSUP,
			"the file is of Keras %.16s; only those of Keras 2 and 3 are known",
			text ?: "of no stated version");
	return 0;
}

static int refuse_without_model(const struct zdpu_hdf5 *store, struct zdpu_error *err)
{
	if (zdpu_hdf5_find(store, ZDPU_HDF5_TEXTS, "", "@layer_names") ||
	    zdpu_hdf5_find(store, ZDPU_HDF5_GROUP, "", "vars/"))
		return zdpu_fail(
			err, -ENOEXEC,
			"Keras weights without their model; load them into it, and save that with model.save()");
	return zdpu_fail(err, -ENOEXEC, "an HDF5 file, but not a Keras model");
}

static struct zdpu_graph *import_h5(struct zdpu_blob *file, struct zdpu_keras_contents *contents,
				    const struct zdpu_import_options *options,
				    struct zdpu_error *err)
{
	const struct zdpu_hdf5 *store = &contents->weights;

	if (zdpu_hdf5_read(&contents->weights, file, err))
		return NULL;
	contents->config = zdpu_hdf5_text(store, "", "@model_config");
	if (!contents->config) {
		refuse_without_model(store, err);
		return NULL;
	}
	contents->config_size = strlen(contents->config);
	if (read_version(zdpu_hdf5_text(store, "", "@keras_version"), &contents->version, err))
		return NULL;
	return zdpu_keras_translate(contents, options, err);
}

static int read_archive_version(const struct zdpu_blob *file, int *version, struct zdpu_error *err)
{
	struct zdpu_blob *text =
		zdpu_archive_read(file, "metadata.json", KERAS_MAX_CONFIG_BYTES, err);
	struct json_object *root = NULL;
	int ret;

	if (!text)
		return err->code;
	if (zdpu_json_parse(text->data, text->size, KERAS_MAX_JSON_DEPTH, false, &root, err))
		ret = zdpu_wrap(err, "metadata.json");
	else
		ret = read_version(zdpu_json_text(zdpu_json_member(root, "keras_version"), NULL),
				   version, err);
	json_object_put(root);
	zdpu_blob_put(text);
	return ret;
}

static int read_archive_weights(const struct zdpu_blob *file, struct zdpu_hdf5 *store,
				struct zdpu_error *err)
{
	struct zdpu_blob *weights =
		zdpu_archive_read(file, "model.weights.h5", ZDPU_MAX_MODEL_BYTES - 1, err);
	int ret = weights ? zdpu_hdf5_read(store, weights, err) : err->code;

	zdpu_blob_put(weights);
	return ret;
}

static struct zdpu_graph *import_archive(struct zdpu_blob *file,
					 struct zdpu_keras_contents *contents,
					 const struct zdpu_import_options *options,
					 struct zdpu_error *err)
{
	struct zdpu_graph *graph;
	struct zdpu_blob *config;

	if (read_archive_version(file, &contents->version, err) ||
	    read_archive_weights(file, &contents->weights, err))
		return NULL;
	config = zdpu_archive_read(file, "config.json", KERAS_MAX_CONFIG_BYTES, err);
	if (!config)
		return NULL;
	contents->config = config->data;
	contents->config_size = config->size;
	graph = zdpu_keras_translate(contents, options, err);
	zdpu_blob_put(config);
	return graph;
}

struct zdpu_graph *zdpu_keras_import(struct zdpu_blob *file,
				     const struct zdpu_import_options *options,
				     struct zdpu_error *err)
{
	struct zdpu_keras_contents contents = {
		.is_archive = *(const char *)file->data != ZDPU_HDF5_MAGIC[0],
	};
	struct zdpu_graph *graph = contents.is_archive ?
					   import_archive(file, &contents, options, err) :
					   import_h5(file, &contents, options, err);

	zdpu_hdf5_fini(&contents.weights);
	return graph;
}

static int read_model(struct keras_reader *r, struct json_object *root)
{
	struct zdpu_graph *graph = r->b.graph;
	bool cut;

	r->err->code = 0;
	if (keras_read_tree(r, root) || keras_plan_models(r, &cut) || keras_bind_weights(r) ||
	    keras_walk(r))
		return r->err->code == -ENOTSUP ? advise_export(r->err) : r->err->code;
	zdpu_graph_prune(graph);
	return cut ? 0 : zdpu_import_cut(graph, r->options, r->err);
}

static int parse_config(const struct zdpu_keras_contents *contents, struct json_object **root,
			struct zdpu_error *err)
{
	if (contents->config_size > KERAS_MAX_CONFIG_BYTES)
		return zdpu_fail(err, -E2BIG, "the model's description has %zu bytes, limit %d",
				 contents->config_size, KERAS_MAX_CONFIG_BYTES);
	if (zdpu_json_parse(contents->config, contents->config_size, KERAS_MAX_JSON_DEPTH, false,
			    root, err))
		return zdpu_wrap(err, "the model's description");
	return 0;
}

struct zdpu_graph *zdpu_keras_translate(const struct zdpu_keras_contents *contents,
					const struct zdpu_import_options *options,
					struct zdpu_error *err)
{
	struct keras_reader r = { .file = contents, .options = options, .err = err };
	struct zdpu_graph *graph = zdpu_graph_new(err);
	struct json_object *root = NULL;

	if (!graph)
		return NULL;
	r.b = zdpu_builder_append(graph, err);
	if (parse_config(contents, &root, err) || read_model(&r, root)) {
		zdpu_graph_del(graph);
		graph = NULL;
	}
	json_object_put(root);
	zdpu_arena_fini(&r.arena);
	return graph;
}
