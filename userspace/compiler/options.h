/* SPDX-License-Identifier: MIT */
/* The options that shape a model's code, which its file records and compiling it again keeps. */
#ifndef ZDPU_COMPILER_OPTIONS_H
#define ZDPU_COMPILER_OPTIONS_H

#include <zdpu/compiler.h>

#include "container/metadata.h"

/* Replaces @words by those of @options. */
int zdpu_options_record(const struct zdpu_compile_options *options, zdpu_strings *words,
			struct zdpu_error *err);
/* Adds what @words stand for to @options. Returns whether that is all that @options asks for. */
bool zdpu_options_restore(struct zdpu_compile_options *options, const zdpu_strings *words);

/* Marks a QDQ file whose repairs left nothing quantized, so that it is not taken for its source. */
#define ZDPU_OPTION_FINAL "final"
bool zdpu_options_are_final(const zdpu_strings *words);

#endif
