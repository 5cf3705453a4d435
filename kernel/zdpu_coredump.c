// SPDX-License-Identifier: GPL-2.0-only
/* The report of a hang, as text under /sys/class/devcoredump. It holds none of the job's data. */

#include <drm/drm_print.h>
#include <linux/devcoredump.h>
#include <linux/sizes.h>
#include <linux/vmalloc.h>

#include "zdpu_device.h"
#include "zdpu_drv.h"
#include "zdpu_gem.h"
#include "zdpu_job.h"

#define ZDPU_COREDUMP_SIZE SZ_4K

/* Shows the first instruction of @engine that has not finished. */
static void zdpu_coredump_print_insn(struct drm_printer *p, const struct zdpu_bo *program,
				     enum zdpu_engine engine, u32 finished)
{
	const __le32 *words = program->vaddr;
	u32 count = program->code_size / sizeof(*words);

	for (u32 i = 0, length; i < count; i += length) {
		int opcode = le32_to_cpu(words[i]) >> 28;

		/* Programs are valid, but a core that misbehaves may have written anywhere. */
		length = max(zdpu_opcode_words(opcode), 1);
		if (zdpu_opcode_engine(opcode) != engine || finished--)
			continue;

		drm_printf(p, ", next %s at byte %zu:", zdpu_opcode_name(opcode),
			   i * sizeof(*words));
		while (length--)
			drm_printf(p, " %08x", le32_to_cpu(words[i++]));
		return;
	}
}

static void zdpu_coredump_print_job(struct drm_printer *p, const struct zdpu_job *job)
{
	drm_printf(p, "process: %s[%d]\n", job->comm, job->pid);
	for (int region = 0; region < ZDPU_REGIONS; region++) {
		const struct zdpu_extent *extent = &job->program->extents[region];

		if (extent->end)
			drm_printf(p, "region %d: base %pad, bytes %u to %u, %s\n", region,
				   &job->launch.bases[region], extent->start, extent->end - 1,
				   extent->written ? "written" : "read");
	}
}

static void zdpu_coredump_print(struct drm_printer *p, const struct zdpu_coredump *dump)
{
	static const char *const engines[ZDPU_ENGINES] = { "load", "save", "conv", "misc" };
	const struct zdpu_core *core = &dump->core;
	const struct zdpu_bo *program = dump->job ? dump->job->program : core->zdev->wipe;

	drm_printf(p, "fingerprint: %#018llx\n", core->zdev->info.fingerprint);
	drm_printf(p, "core: %u, %s\n", core->index, zdpu_core_state_name(core));
	drm_printf(p, "reason: %s after %lld ms\n", dump->reason,
		   ktime_ms_delta(core->sampled, core->launched));
	drm_printf(p, "cycles: %llu\n", core->counters.cycles);
	drm_printf(p, "bus status: %#010x\n", core->counters.bus_status);
	drm_printf(p, "program: %u bytes at %pad\n", program->code_size, &program->dma_addr);

	for (int engine = 0; engine < ZDPU_ENGINES; engine++) {
		drm_printf(p, "%s: started %u, finished %u", engines[engine],
			   core->counters.started[engine], core->counters.finished[engine]);
		zdpu_coredump_print_insn(p, program, engine, core->counters.finished[engine]);
		drm_puts(p, "\n");
	}

	if (dump->job)
		zdpu_coredump_print_job(p, dump->job);
}

static void zdpu_coredump_work(struct work_struct *work)
{
	struct zdpu_device *zdev = container_of(work, struct zdpu_device, coredump.work);
	struct zdpu_coredump *dump = &zdev->coredump;
	struct drm_print_iterator iterator = {
		.data = vmalloc(ZDPU_COREDUMP_SIZE),
		.remain = ZDPU_COREDUMP_SIZE,
	};
	struct drm_printer p = drm_coredump_printer(&iterator);

	if (iterator.data) {
		zdpu_coredump_print(&p, dump);
		dev_coredumpv(zdev->drm.dev, iterator.data, ZDPU_COREDUMP_SIZE - iterator.remain,
			      GFP_KERNEL);
	}

	if (dump->job)
		zdpu_job_put(dump->job);
	mutex_lock(&zdev->lock);
	dump->reason = NULL;
	mutex_unlock(&zdev->lock);
}

void zdpu_coredump_init(struct zdpu_device *zdev)
{
	INIT_WORK(&zdev->coredump.work, zdpu_coredump_work);
}

/**
 * zdpu_coredump_capture() - record a hang, unless the previous one is still being reported
 * @core: the core, still in the state in which it hung
 * @reason: a string constant
 */
void zdpu_coredump_capture(struct zdpu_core *core, const char *reason)
{
	struct zdpu_coredump *dump = &core->zdev->coredump;

	lockdep_assert_held(&core->zdev->lock);

	if (dump->reason)
		return;
	dump->reason = reason;
	dump->core = *core;
	dump->job = core->state == ZDPU_CORE_RUNNING ? zdpu_job_get(core->job) : NULL;
	queue_work(zdpu_cleanup_wq, &dump->work);
}

void zdpu_coredump_flush(struct zdpu_device *zdev)
{
	flush_work(&zdev->coredump.work);
}
