// SPDX-License-Identifier: MIT
/*
 * All that the compiler's own process does with a Keras file, and the simplifier on what it
 * accepts. An input is a byte for the kind of file, the model's JSON with a zero, and read-hdf5's
 * records.
 */
#include "formats/keras/keras.h"
#include "models.h"
#include "simplify/simplify.h"

#define OF_KERAS_3 1
#define IS_ARCHIVE 2

static int translate(const struct zdpu_keras_contents *contents, struct zdpu_error *err)
{
	struct zdpu_cut cut = { 0 };
	const struct zdpu_import_options options = { .cut = &cut };
	struct zdpu_graph *graph = zdpu_keras_translate(contents, &options, err);
	int ret = graph ? zdpu_graph_verify(graph, err) : err->code;

	expect(graph || ret, "a failure has no error");
	expect(!graph || !ret || ret == -ENOMEM, "the graph is not valid: %s", err->message);
	if (!ret)
		ret = zdpu_simplify(graph, &(struct zdpu_simplify_options){ 0 }, err);
	zdpu_graph_del(graph);
	zdpu_cut_fini(&cut);
	return ret;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const uint8_t *end = size ? memchr(data + 1, 0, size - 1) : NULL;
	struct zdpu_keras_contents contents = { 0 };
	struct zdpu_error err = { 0 };

	if (!end)
		return 0;
	contents.config = (const char *)data + 1;
	contents.config_size = end - data - 1;
	contents.version = *data & OF_KERAS_3 ? 3 : 2;
	contents.is_archive = *data & IS_ARCHIVE;
	zdpu_buffer_append(&contents.weights.records, end + 1, data + size - end - 1);
	if (zdpu_hdf5_index(&contents.weights, &err) || translate(&contents, &err))
		expect_refusal(&err);
	zdpu_hdf5_fini(&contents.weights);
	return 0;
}
