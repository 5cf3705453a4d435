// SPDX-License-Identifier: MIT
/* The command's reader of .xclbin files, whose addresses root hands to the kernel. */
#include "board/xclbin.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct zdpu_error err = { 0 };
	struct xclbin xclbin;
	uint64_t end = CORE_WINDOW;

	if (xclbin_parse(&xclbin, data, size, &err)) {
		expect_refusal(&err);
		return 0;
	}
	expect(xclbin.core_count >= 1 && xclbin.core_count <= MAX_CORES, "there are %u cores",
	       xclbin.core_count);
	expect(strlen(xclbin.uuid) == UUID_LENGTH, "the UUID is '%s'", xclbin.uuid);
	for (unsigned int i = 0; i < xclbin.core_count; i++) {
		expect(xclbin.cores[i].address >= end, "core %u is out of order, or overlaps", i);
		end = xclbin.cores[i].address + CORE_WINDOW;
		expect(end <= 1ull << 40, "core %u is off the bus", i);
	}
	return 0;
}
