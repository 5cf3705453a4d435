// SPDX-License-Identifier: MIT
/* The cases of tests/ir/corners.ir. */
#include "cases.h"
#include "ir_file.h"
#include "isa/target.h"

bool test_case_corner(struct test_case *c, size_t index)
{
	/* The smallest target, one whose lines are no power of two, and the largest */
	static const unsigned int targets[] = { 0, 3, 7 };
	struct ir_file file = ir_file_read("corners.ir");
	size_t corner = index / ARRAY_SIZE(targets);
	bool exists = corner < file.cases.count;

	if (exists) {
		*c = (struct test_case){ index, ir_case_graph(&file.cases.items[corner]),
					 .kind = "corner", .must_land = true };
		c->machine.target = zdpu_target_standard(targets[index % ARRAY_SIZE(targets)]);
	}
	ir_file_fini(&file);
	return exists;
}
