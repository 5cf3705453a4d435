/* SPDX-License-Identifier: MIT */
#ifndef ZDPU_CODEGEN_EMIT_REGIONS_H
#define ZDPU_CODEGEN_EMIT_REGIONS_H

#include "codegen/tiling/step.h"

/*
 * Gives an address to each store that @steps use, and fills in the regions and bindings of
 * @program. @graph has the ports that the network was built with.
 */
int zdpu_assign_regions(struct zdpu_machine_graph *mg, const struct zdpu_steps *steps,
			const struct zdpu_graph *graph, struct zdpu_program *program,
			struct zdpu_error *err);
/* Moves the inputs and outputs on to those of the next repeat. */
void zdpu_advance_ports(const struct zdpu_machine_graph *mg);

#endif
