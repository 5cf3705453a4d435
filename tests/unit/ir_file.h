/* SPDX-License-Identifier: MIT */
/*
 * The files of tests/ir/ that hold many cases. Each case is a graph in the text form, after a line
 * "## NAME". What the test expects of it is in comments of the form "# KEY: VALUE".
 */
#ifndef ZDPU_TESTS_IR_FILE_H
#define ZDPU_TESTS_IR_FILE_H

#include "ir/graph.h"
#include "support.h"

struct ir_case {
	const char *name, *text;
	ZDPU_VEC(const char *) comments;
};

struct ir_file {
	ZDPU_VEC(struct ir_case) cases;
	struct zdpu_arena arena;
};

/* @name is that of a file in tests/ir/. */
struct ir_file ir_file_read(const char *name);
void ir_file_fini(struct ir_file *file);
/* Runs @test once for each case, with that as its state. Returns the number of failures. */
int ir_file_run(const char *name, CMUnitTestFunction test);

struct zdpu_graph *ir_case_graph(const struct ir_case *c);
/* Fails the test if the case has no such @key, unless there is a @fallback. */
const char *ir_case_value(const struct ir_case *c, const char *key, const char *fallback);
long ir_case_number(const struct ir_case *c, const char *key);

#endif
