/* SPDX-License-Identifier: MIT */
/* Running code on the emulator, with random inputs, before it is written. */
#ifndef ZDPU_COMPILER_TRIAL_H
#define ZDPU_COMPILER_TRIAL_H

#include "base/pool.h"
#include "container/executable.h"

/*
 * Fails unless each DPU part gives the bytes that its nodes do. The stream checker computes no
 * values, so it cannot see a wrong address. Parts that would take many seconds are left out.
 */
int zdpu_check_generated(const struct zdpu_executable *exe, struct zdpu_pool *pool,
			 struct zdpu_error *err);

/*
 * Runs the code of both images on random inputs, and fails unless the new computes what the old
 * does. A file's weights are recovered by rules that a new version of AMD's compiler could break.
 */
int zdpu_check_recompiled(const struct zdpu_executable *old, const struct zdpu_executable *new,
			  struct zdpu_pool *pool, struct zdpu_error *err);

#endif
