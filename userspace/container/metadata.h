/* SPDX-License-Identifier: MIT */
/* What is known of a model besides its function. It follows the model through every file. */
#ifndef ZDPU_CONTAINER_METADATA_H
#define ZDPU_CONTAINER_METADATA_H

#include "base/buffer.h"
#include "ir/head.h"

/* The key under which the formats of others hold its JSON. */
#define ZDPU_METADATA_KEY "zdpu"
#define ZDPU_MAX_METADATA_BYTES (1 << 24)

/* It owns its items. */
typedef ZDPU_VEC(char *) zdpu_strings;

/* A zeroed one is empty and ready. */
struct zdpu_metadata {
	/* By input, as far as it goes; a size of 0 means none. */
	ZDPU_VEC(struct zdpu_preprocess) preprocess;
	zdpu_strings classes;
	/* The options that shaped a compiled model's code, in the words of compiler/options.c. */
	zdpu_strings options;
	/* Of a detector. Formats may reorder outputs, so its fields index @head_outputs. */
	struct zdpu_head head;
	zdpu_strings head_outputs;
};

/* Appends a copy of @length bytes of @text. */
int zdpu_strings_add(zdpu_strings *strings, const char *text, size_t length,
		     struct zdpu_error *err);
void zdpu_strings_fini(zdpu_strings *strings);

void zdpu_metadata_fini(struct zdpu_metadata *metadata);
/* Replaces the contents of @to. */
int zdpu_metadata_copy(struct zdpu_metadata *to, const struct zdpu_metadata *from,
		       struct zdpu_error *err);

/* NULL if nothing is stored for that input. */
const struct zdpu_preprocess *zdpu_metadata_preprocess(const struct zdpu_metadata *metadata,
						       size_t input);
/* A NULL @preprocess stores none. */
int zdpu_metadata_set_preprocess(struct zdpu_metadata *metadata, size_t input,
				 const struct zdpu_preprocess *preprocess, struct zdpu_error *err);

/* The fields of @head index the outputs of @graph, here and in the next. */
int zdpu_metadata_set_head(struct zdpu_metadata *metadata, const struct zdpu_head *head,
			   const struct zdpu_graph *graph, struct zdpu_error *err);
/* Gives a head that is verified, or one without levels if none is stored. */
int zdpu_metadata_head(const struct zdpu_metadata *metadata, const struct zdpu_graph *graph,
		       struct zdpu_head *head, struct zdpu_error *err);

/*
 * The JSON form, which Documentation/file-format.md describes. It knows inputs by their names in
 * @graph; without a graph, the preprocessing is left out. Empty metadata is an empty text.
 */
int zdpu_metadata_print(struct zdpu_buffer *text, const struct zdpu_metadata *metadata,
			const struct zdpu_graph *graph, struct zdpu_error *err);
int zdpu_metadata_parse(struct zdpu_metadata *metadata, const char *text, size_t size,
			const struct zdpu_graph *graph, struct zdpu_error *err);

#endif
