/* SPDX-License-Identifier: MIT */
/* Choosing repairs for the layers that harm a quantized model most. */
#ifndef ZDPU_COMPILER_REPAIR_H
#define ZDPU_COMPILER_REPAIR_H

#include "analysis/errors.h"

/* An entry for a spec. */
struct zdpu_remedy {
	const char *name;  /* NULL stands for every node */
	unsigned int flag; /* one of ZDPU_SPEC_REPAIRS, or ZDPU_SPEC_FLOAT */
	double ns;	   /* what it is modelled to cost */
};

typedef ZDPU_VEC(struct zdpu_remedy) zdpu_remedies;

struct zdpu_repair_request {
	struct zdpu_graph *exact, *quantized; /* the graphs that @errors speaks of */
	const struct zdpu_errors *errors;
	const struct zdpu_spec *spec; /* that they were made with; or NULL */
	bool approximate;

	/* Losses, in the units of a layer's harm. */
	double wanted;	/* for cheap repairs to remove */
	double needed;	/* to remove even if nodes must go to the CPU */
	double budget;	/* the ns by which the modelled time may grow, or INFINITY */
	bool cpu_first; /* the cheap repairs have had their turn */
	bool any_share; /* the CPU may get most of the work */
};

/* Appends to @chosen, with names in @arena. It adds none if nothing would help. */
int zdpu_choose_repairs(zdpu_remedies *chosen, const struct zdpu_repair_request *request,
			struct zdpu_arena *arena, struct zdpu_error *err);

/* The time of a quantized graph, as far as it can be told without compiling it. */
double zdpu_rough_ns(const struct zdpu_graph *quantized);
/* Whether the CPU would finish all the layers of @graph before a DPU had been started. */
bool zdpu_is_trifling(const struct zdpu_graph *graph);
/* The name that the user knows the maker of @tensor by. */
const char *zdpu_maker_name(const struct zdpu_graph *graph, const struct zdpu_tensor *tensor);
/* Adds a note to @graph for each kind of repair. */
int zdpu_note_repairs(struct zdpu_graph *graph, const zdpu_remedies *remedies,
		      struct zdpu_error *err);

#endif
