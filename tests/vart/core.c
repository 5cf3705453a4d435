// SPDX-License-Identifier: MIT
#include "core.h"

#include <stdio.h>
#include <stdlib.h>

#include "emu/emu.h"
#include "isa/target.h"

void core_run(uint64_t fingerprint, struct core_memory code, const struct core_memory *regions)
{
	struct zdpu_emu_region memory[ZDPU_REGIONS];
	struct zdpu_emu *emu = NULL;
	struct zdpu_target target;
	struct zdpu_error err;

	for (int i = 0; i < ZDPU_REGIONS; i++)
		memory[i] = (struct zdpu_emu_region){ regions[i].data, regions[i].size, true };
	if (!zdpu_target_init(&target, fingerprint, &err))
		emu = zdpu_emu_new(&target, zdpu_simd_best(), NULL, &err);
	if (emu)
		zdpu_emu_fill_banks(emu, 1);
	if (!emu || zdpu_emu_run_stream(emu, code.data, code.size, memory, NULL, &err)) {
		fprintf(stderr, "core: %s\n", err.message);
		_Exit(EXIT_FAILURE);
	}
	zdpu_emu_del(emu);
}
