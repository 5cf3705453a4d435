/* SPDX-License-Identifier: MIT */
/* The emulator as the core of a mock board, behind an interface that C++ can include. */
#ifndef ZDPU_TESTS_VART_CORE_H
#define ZDPU_TESTS_VART_CORE_H

#include <stddef.h>
#include <stdint.h>

#define CORE_REGIONS 8

struct core_memory {
	void *data;
	size_t size;
};

/* Ends the process if the program is illegal or leaves its regions. */
void core_run(uint64_t fingerprint, struct core_memory code, const struct core_memory *regions);

#endif
