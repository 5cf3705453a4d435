/* SPDX-License-Identifier: MIT */
/* libzdpu: the DPUs that this machine has, and probing them. The conventions are those of zdpu.h.
 */
#ifndef ZDPU_SYSTEM_H
#define ZDPU_SYSTEM_H

#include <zdpu/zdpu.h>

#ifdef __cplusplus
extern "C" {
#endif

struct zdpu_dpu_list;
struct zdpu_probes;

/**
 * struct zdpu_dpu_info - a DPU, as its driver describes it
 * @path: for zdpu_device_open()
 * @error: why it could not be opened, in which case the rest is zero; otherwise NULL
 * @layout: of its registers: "shared" or "per-core"
 * @fingerprint: its configuration
 * @cores: how many it has
 * @core_mask: bit n is set unless core n has hung and could not be reset
 * @ip_version: in BCD: 0x41 is 4.1
 * @clock_mhz: the core clock that the bitstream was built for
 * @address_bits: it reaches bus addresses of this width
 * @polling: 1 if the driver does without interrupts
 * @timeout_ms: a job fails if it runs for longer than this
 * @stall_ms: a job fails if it makes no progress for this long
 */
struct zdpu_dpu_info {
	const char *path;
	const struct zdpu_error *error;
	const char *layout;
	uint64_t fingerprint;
	uint32_t cores;
	uint32_t core_mask;
	uint32_t ip_version;
	uint32_t clock_mhz;
	uint32_t address_bits;
	uint32_t polling;
	uint32_t timeout_ms;
	uint32_t stall_ms;
};

/* Asks every DPU now. Having none, or one that cannot be opened, is no error. */
ZDPU_API struct zdpu_dpu_list *zdpu_dpu_list_new(struct zdpu_error *err);
ZDPU_API void zdpu_dpu_list_del(struct zdpu_dpu_list *list);
/* NULL for an index that is too large. The first is the one that "auto" opens. */
ZDPU_API const struct zdpu_dpu_info *zdpu_dpu_list_get(const struct zdpu_dpu_list *list,
						       unsigned int index);

enum zdpu_probe_kind {
	ZDPU_PROBE_AMD_FORM = 0, /* a form of instruction that AMD's compiler uses */
	ZDPU_PROBE_OWN_FORM = 1, /* one that it was never seen to use */
	ZDPU_PROBE_TIMING = 2,	 /* two programs that differ in one cost */
};

/**
 * struct zdpu_probe - a small experiment on a core, and what its latest run found
 * @name: such as "conv-relu6"
 * @about: the form that it tests, or the unit of work that it times
 * @kind: which of those it does
 * @units: how many more units the second of a timing probe's programs has than the first
 * @cycles: of each program: the least of several runs, or 0 on the emulator
 * @measured: their difference, for one unit
 * @modelled: the same by the timing model
 * @contended: the same by the model in which engines share the bus and the banks' ports
 * @stats: of the last job, without its times
 */
struct zdpu_probe {
	const char *name;
	const char *about;
	enum zdpu_probe_kind kind;
	uint32_t units;
	uint64_t cycles[2];
	double measured;
	double modelled;
	double contended;
	struct zdpu_part_stats stats;
};

/* The probes for the device's target, or for a B4096 if it takes any. For one thread at a time. */
ZDPU_API struct zdpu_probes *zdpu_probes_new(struct zdpu_device *device, struct zdpu_error *err);
ZDPU_API void zdpu_probes_del(struct zdpu_probes *probes);
/* NULL for an index that is too large. They come in the order in which they are best run. */
ZDPU_API const struct zdpu_probe *zdpu_probes_get(const struct zdpu_probes *probes,
						  unsigned int index);
/*
 * Fails with -EILSEQ if the core's bytes are not the emulator's, with -ETIMEDOUT if it hangs, and
 * with ZDPU_ERROR_MISMATCH if the target has no such form.
 */
ZDPU_API int zdpu_probes_run(struct zdpu_probes *probes, unsigned int index,
			     struct zdpu_error *err);

#ifdef __cplusplus
}
#endif

#endif
