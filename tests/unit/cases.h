/* SPDX-License-Identifier: MIT */
/* Random quantized graphs for the property tests. A seed gives the same case everywhere. */
#ifndef ZDPU_TESTS_CASES_H
#define ZDPU_TESTS_CASES_H

#include "lower/lower.h"
#include "support.h"

struct test_case {
	uint64_t seed;
	struct zdpu_graph *graph;
	struct zdpu_machine machine;
	const char *kind;
	bool must_land; /* it is within the limits of the instructions, or of a promised rewrite */
};

/* With @large, some maps are far larger than the banks and some pixels have 2,000 channels. */
struct test_case test_case_make(uint64_t seed, bool large);
/* One operator on an image with axes of one. Any 133 seeds in a row have every such pairing. */
struct test_case test_case_thin(uint64_t seed);
/* One of a fixed list, or false if @index is past its end. */
bool test_case_corner(struct test_case *c, size_t index);
/* Prints the seed, the target and the graph, and fails the test. */
void test_case_fail(const struct test_case *c, const char *what);

/* The seeds to try: ZDPU_SEED and ZDPU_CASES in the environment replace 1 and @usual. */
void test_case_range(uint64_t usual, uint64_t *first, uint64_t *end);

/* The value of every tensor of a graph for one random input, by the tensor's id. */
struct test_values {
	void **data;
	struct zdpu_arena arena;
};

void test_values_compute(struct test_values *values, const struct zdpu_graph *graph, uint64_t seed);
void test_values_fini(struct test_values *values);
/* Fails the case unless the two graphs give the same outputs. */
void test_case_expect_equal(const struct test_case *c, const struct zdpu_graph *a,
			    const struct zdpu_graph *b, const char *what);

#endif
