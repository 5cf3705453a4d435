/* SPDX-License-Identifier: MIT */
/* Reading a compiled model of either format. */
#ifndef ZDPU_FORMATS_COMPILED_H
#define ZDPU_FORMATS_COMPILED_H

#include <zdpu/zdpu.h>

#include "container/file.h"

/*
 * Reads and verifies a .zdpu or a compiled .xmodel; anything else fails with -ENOEXEC.
 * Constants and code refer to @file.
 */
struct zdpu_executable *zdpu_executable_read(struct zdpu_blob *file, struct zdpu_error *err);

/* Quoted names for a message, without repeats, cut short when there is no more room. */
struct zdpu_name_list {
	char text[1024];
};

void zdpu_list_name(struct zdpu_name_list *list, const char *name);

/* Is zdpu_registry_find(), which the core does not link. */
typedef const struct zdpu_custom_op *zdpu_find_op_fn(const struct zdpu_registry *registry,
						     const char *type);

struct zdpu_suppliers {
	zdpu_find_op_fn *find;
	const struct zdpu_registry *registry;
	/* NULL, or the executable of the graph, whose instructions do all the work of their parts.
	 */
	const struct zdpu_executable *code;
};

/*
 * Fails with -ENOTSUP if @graph has custom operators that nothing supplies. The message names
 * them, and the outputs that avoid them.
 */
int zdpu_check_supplied(const struct zdpu_graph *graph, const struct zdpu_suppliers *suppliers,
			struct zdpu_error *err);

#endif
