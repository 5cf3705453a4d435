/* SPDX-License-Identifier: MIT */
/*
 * The IR as text, for dumps, tests and .zdpu files. Documentation/ir.md has the grammar:
 *
 *   input %x: fix8@4[1,8,8,3]
 *   const %w: fix8@7[16,3,3,3] = random(1)
 *   %y: fix8@2 = conv(%x, %w) pad_before=[1,1] pad_after=[1,1] act=relu
 *   output %y
 *
 * Printing and parsing lose nothing but dead tensors, and keep the order of nodes and ports.
 */
#ifndef ZDPU_IR_TEXT_H
#define ZDPU_IR_TEXT_H

#include "base/buffer.h"
#include "ir/graph.h"

/* Keeps the bytes of @constant elsewhere, and gives the number that the text knows them by. */
typedef int zdpu_text_store_fn(void *context, const struct zdpu_tensor *constant,
			       uint64_t *reference, struct zdpu_error *err);
/* Gives a new reference to those bytes. The parser checks that there are @size of them. */
typedef struct zdpu_blob *zdpu_text_load_fn(void *context, uint64_t reference, size_t size,
					    struct zdpu_error *err);

/* Appends @graph. @store is called once for each constant; if it is NULL, they are inline. */
int zdpu_graph_print(struct zdpu_buffer *text, const struct zdpu_graph *graph,
		     zdpu_text_store_fn *store, void *context, struct zdpu_error *err);
/* For people: large constants are left out as random(), so that the result still parses. */
int zdpu_graph_print_brief(struct zdpu_buffer *text, const struct zdpu_graph *graph,
			   struct zdpu_error *err);

/* Appends @string in quotes. The result is plain ASCII, so a dump cannot drive a terminal. */
void zdpu_print_string(struct zdpu_buffer *text, const char *string);

/*
 * Reads and verifies @size bytes, which need no terminator. With @load the text is taken to be a
 * file's, and may not make constants out of nothing with random() or fill().
 */
struct zdpu_graph *zdpu_graph_parse(const char *text, size_t size, zdpu_text_load_fn *load,
				    void *context, struct zdpu_error *err);
/* The same for a string that holds its own constants. */
struct zdpu_graph *zdpu_graph_from_text(const char *text, struct zdpu_error *err);

#endif
