/* SPDX-License-Identifier: MIT */
/* A model at some stage on its way to being compiled. */
#ifndef ZDPU_COMPILER_NETWORK_H
#define ZDPU_COMPILER_NETWORK_H

#include <zdpu/compiler.h>

#include "container/executable.h"
#include "formats/import.h"

/* Builds may share it, so passes work on a clone of its graph. */
struct zdpu_network {
	struct zdpu_network_info info;
	enum zdpu_format format;
	char *path; /* for messages; or NULL */
	zdpu_strings external_files;
	struct zdpu_registry *registry;

	/* As imported, or else quantized. That of a compiled .xmodel has AMD's cuts as its parts.
	 */
	struct zdpu_graph *graph;
	bool quantized;
	/* The bytes of a compiled file whose code computes @graph; or NULL. */
	struct zdpu_blob *compiled;
	/* Those of the compiled .xmodel that @graph was read from, whatever its code; or NULL. */
	struct zdpu_blob *xmodel;
	size_t own_notes; /* how many of the graph's notes that file has */

	struct zdpu_port_info *ports; /* the inputs, then the outputs */
	struct zdpu_metadata metadata;
};

/* A network like @model whose graph is the quantized @graph, which it takes even if it fails. */
struct zdpu_network *zdpu_network_from_graph(const struct zdpu_network *model,
					     struct zdpu_graph *graph, struct zdpu_error *err);

/* Brings the info and the ports up to date with the graph and the metadata. */
int zdpu_network_describe(struct zdpu_network *network, struct zdpu_error *err);
/* Makes the network forget its code and placement, as its graph has changed. */
void zdpu_network_forget_code(struct zdpu_network *network);

/* Puts the network's path before the message of an error, and returns its code. */
int zdpu_network_blame(const struct zdpu_network *network, struct zdpu_error *err);

/* Forgets the parts of a graph, and why its nodes were on the CPU. */
void zdpu_forget_placement(struct zdpu_graph *graph);

#endif
