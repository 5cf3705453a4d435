// SPDX-License-Identifier: MIT
/* The preprocessing and classes that an ONNX file's properties tell. */
#include "formats/onnx/onnx.h"
#include "formats/ultralytics.h"

static const char *property(const Zdpu__Onnx__Model *model, const char *key)
{
	for (size_t i = 0; i < model->n_metadata_props; i++)
		if (model->metadata_props[i]->key && !strcmp(model->metadata_props[i]->key, key))
			return model->metadata_props[i]->value;
	return NULL;
}

int zdpu_onnx_read_metadata(const Zdpu__Onnx__Model *model, const struct zdpu_graph *graph,
			    struct zdpu_metadata *metadata, struct zdpu_error *err)
{
	const char *own = property(model, ZDPU_METADATA_KEY);
	const struct zdpu_ultralytics keys = {
		.author = property(model, "author"),
		.description = property(model, "description"),
		.task = property(model, "task"),
		.stride = property(model, "stride"),
		.names = property(model, "names"),
	};

	if (!metadata)
		return 0;
	return own ? zdpu_metadata_parse(metadata, own, strlen(own), graph, err) :
		     zdpu_ultralytics_read(&keys, graph, metadata, err);
}
