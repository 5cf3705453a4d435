/* SPDX-License-Identifier: MIT */
/* Compiled models for tests, with parts exactly where a test wants them. */
#ifndef ZDPU_TESTS_EXECUTABLES_H
#define ZDPU_TESTS_EXECUTABLES_H

#include <zdpu/zdpu.h>

#include "container/file.h"

/*
 * Compiles a graph in the text form, whose nodes say part=N, for B4096. @devices has a letter for
 * each part: 'c' for the CPU, 'd' for the DPU, or 'e' for a DPU part of any nodes with an empty
 * program, which only the reference can run.
 */
struct zdpu_executable *image_from_text(const char *text, const char *devices);
/* The .zdpu file of an image, which this deletes. */
struct zdpu_blob *file_of(struct zdpu_executable *exe);

struct zdpu_model *load_file(struct zdpu_device *device, const struct zdpu_blob *file,
			     struct zdpu_registry *registry);
/* Gives every input values that depend on @seed and its name. */
void fill_inputs(const struct zdpu_model *model, struct zdpu_request *request, uint64_t seed);
/* Runs both files on the same inputs, and compares the outputs by name. */
void assert_same_results(const struct zdpu_blob *a, const char *device_a, const struct zdpu_blob *b,
			 const char *device_b);

#endif
