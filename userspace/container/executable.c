// SPDX-License-Identifier: MIT
#include "container/executable.h"

struct zdpu_executable *zdpu_executable_new(struct zdpu_error *err)
{
	return zdpu_calloc(1, sizeof(struct zdpu_executable), err);
}

void zdpu_executable_del(struct zdpu_executable *exe)
{
	if (!exe)
		return;
	zdpu_vec_for_each(part, &exe->parts)
		zdpu_program_fini(&part->program);
	zdpu_vec_fini(&exe->parts);
	zdpu_graph_del(exe->source);
	zdpu_graph_del(exe->graph);
	zdpu_metadata_fini(&exe->metadata);
	free(exe);
}

bool zdpu_leaves_part(const struct zdpu_tensor *result)
{
	zdpu_for_each_use(use, result)
		if (use->node->part != result->producer->part)
			return true;
	return result->output_count;
}
