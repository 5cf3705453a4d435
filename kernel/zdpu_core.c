// SPDX-License-Identifier: GPL-2.0-only
/*
 * The states of one core.
 *
 *   IDLE ---> RUNNING ---> IDLE            the banks are clean, or hold this client's data
 *   IDLE ---> WIPING ----> IDLE            they are not; the job goes back to the front
 *   RUNNING or WIPING ---> HUNG            no progress, or out of time
 *   any but a working one ---> PROVING     its block was reset
 *   PROVING ---> IDLE or RETIRED           the wipe ended, or did not
 *   RETIRED ---> PROVING                   its last run has ended after all
 *
 * The fence of a hung job is signalled on leaving PROVING, so that whoever waited for it may reuse
 * the buffers. Only for a retired core does that not hold: it keeps them from being freed instead.
 */

#include <drm/drm_print.h>
#include <linux/interrupt.h>
#include <linux/sizes.h>

#include "zdpu_client.h"
#include "zdpu_device.h"
#include "zdpu_drv.h"
#include "zdpu_gem.h"
#include "zdpu_job.h"
#include "zdpu_sched.h"
#include "zdpu_trace.h"
#include "zdpu_wipe.h"

const char *zdpu_core_state_name(const struct zdpu_core *core)
{
	static const char *const names[] = {
		[ZDPU_CORE_IDLE] = "idle",	 [ZDPU_CORE_WIPING] = "wiping",
		[ZDPU_CORE_RUNNING] = "running", [ZDPU_CORE_HUNG] = "hung",
		[ZDPU_CORE_PROVING] = "proving", [ZDPU_CORE_RETIRED] = "retired",
	};

	return names[core->state];
}

/**
 * zdpu_launch_init() - prepare a run whose bases all point to harmless memory
 * @launch: the run
 * @zdev: the device
 * @program: what to run
 */
void zdpu_launch_init(struct zdpu_launch *launch, struct zdpu_device *zdev, struct zdpu_bo *program)
{
	launch->code = program->dma_addr;
	for (int region = 0; region < ZDPU_REGIONS; region++)
		launch->bases[region] = zdev->scratch->dma_addr;
}

/**
 * zdpu_core_probe_alignment() - find which low bits of a base address the core keeps
 * @core: an idle core
 *
 * No source says. A core that dropped some would transfer below the bounds that were checked.
 *
 * Return: the alignment that bases need: at worst 4 KiB, which is what AMD's runtime gives them.
 */
u32 zdpu_core_probe_alignment(struct zdpu_core *core)
{
	void __iomem *base = core->block->layout->first_base(core->block, core->slot);

	writel(U32_MAX, base);
	return BIT(__ffs(readl(base) | SZ_4K));
}

static void zdpu_core_set_state(struct zdpu_core *core, enum zdpu_core_state state)
{
	bool was_retired = core->state == ZDPU_CORE_RETIRED;

	lockdep_assert_held(&core->zdev->lock);

	/* A retired core may raise its line at any time, even while its registers are unclocked. */
	if (core->irq && !was_retired && state == ZDPU_CORE_RETIRED)
		disable_irq_nosync(core->irq);
	else if (core->irq && was_retired && state != ZDPU_CORE_RETIRED)
		enable_irq(core->irq);

	WRITE_ONCE(core->state, state);
	trace_zdpu_core_state(core);
}

static void zdpu_core_launch(struct zdpu_core *core, enum zdpu_core_state state,
			     const struct zdpu_launch *launch)
{
	zdpu_core_set_state(core, state);
	core->counters = (struct zdpu_counters){};
	core->block->layout->start(core->block, core->slot, launch, !core->zdev->polling);
	core->launched = ktime_get();
	core->sampled = core->launched;
	core->progressed = core->launched;
}

static void zdpu_core_wipe(struct zdpu_core *core, enum zdpu_core_state state)
{
	struct zdpu_launch launch;

	zdpu_launch_init(&launch, core->zdev, core->zdev->wipe);
	launch.bases[ZDPU_WIPE_ZEROES_REGION] = core->zdev->zeroes->dma_addr;

	core->owner = ZDPU_OWNER_UNKNOWN;
	core->wipes++;
	zdpu_core_launch(core, state, &launch);
}

/* Root may turn wipes off, to get further on a board where they do not work. */
static bool zdpu_core_may_wipe(struct zdpu_core *core)
{
	if (READ_ONCE(zdpu_wipe))
		return true;

	dev_warn_once(core->block->dev, "wipes are off: clients can read each other's data\n");
	return false;
}

/**
 * zdpu_core_assign() - start a job, or the wipe that has to come before it
 * @core: an idle core
 * @job: a job that is on no list
 */
void zdpu_core_assign(struct zdpu_core *core, struct zdpu_job *job)
{
	u64 client = job->fence->client->id;
	bool dirty = core->owner != client && core->owner != ZDPU_OWNER_NONE;

	core->job = job;
	if (dirty && zdpu_core_may_wipe(core)) {
		zdpu_core_wipe(core, ZDPU_CORE_WIPING);
		return;
	}

	core->owner = dirty ? ZDPU_OWNER_UNKNOWN : client;
	core->jobs++;
	zdpu_core_launch(core, ZDPU_CORE_RUNNING, &job->launch);
	zdpu_job_start(job, core->index, core->launched);
}

/* Takes the job of a running core from it, with the counters as last read. */
static struct zdpu_job *zdpu_core_take_job(struct zdpu_core *core)
{
	struct zdpu_job *job = core->job;

	job->fence->end = ktime_get();
	job->fence->counters = core->counters;
	core->job = NULL;
	return job;
}

/* The job of a wiping core has not started, so any core may have it. */
static void zdpu_core_return_job(struct zdpu_core *core)
{
	zdpu_sched_requeue(core->job);
	core->job = NULL;
}

static void zdpu_core_report_failure(struct zdpu_core *core)
{
	if (core->failed && !dma_fence_is_signaled(&core->failed->fence->base))
		zdpu_job_finish(core->failed, -ETIMEDOUT);
}

/* The core is known to have stopped, so the job that it hung on may let its buffers go. */
static void zdpu_core_release_failure(struct zdpu_core *core)
{
	zdpu_core_report_failure(core);
	if (core->failed)
		zdpu_job_put(core->failed);
	core->failed = NULL;
}

/**
 * zdpu_core_collect() - see whether a run has ended, and act on it
 * @core: an active or retired core
 *
 * Return: true if it has.
 */
bool zdpu_core_collect(struct zdpu_core *core)
{
	const struct zdpu_layout *layout = core->block->layout;

	if (!layout->acknowledge(core->block, core->slot))
		return false;

	switch (core->state) {
	case ZDPU_CORE_RUNNING:
		layout->read_counters(core->block, core->slot, &core->counters);
		zdpu_job_finish(zdpu_core_take_job(core), 0);
		break;
	case ZDPU_CORE_WIPING:
		core->owner = ZDPU_OWNER_NONE;
		zdpu_core_return_job(core);
		break;
	case ZDPU_CORE_PROVING:
		core->owner = ZDPU_OWNER_NONE;
		zdpu_core_release_failure(core);
		break;
	case ZDPU_CORE_RETIRED:
		drm_info(&core->zdev->drm, "core %u has ended its run: taking it back\n",
			 core->index);
		zdpu_core_prove(core);
		return true;
	default:
		/* Too late: the job has been judged, and the reset goes ahead. */
		return true;
	}

	core->zdev->has_run = true;
	zdpu_core_set_state(core, ZDPU_CORE_IDLE);
	return true;
}

void zdpu_core_retire(struct zdpu_core *core)
{
	if (core->state != ZDPU_CORE_RETIRED)
		drm_err(&core->zdev->drm, "core %u did not come back from reset: retiring it\n",
			core->index);
	zdpu_core_set_state(core, ZDPU_CORE_RETIRED);
	zdpu_core_report_failure(core);
}

/**
 * zdpu_core_prove() - put a core to the test after a reset
 * @core: a core that seems to have stopped
 */
void zdpu_core_prove(struct zdpu_core *core)
{
	if (zdpu_core_may_wipe(core)) {
		zdpu_core_wipe(core, ZDPU_CORE_PROVING);
		return;
	}

	core->owner = ZDPU_OWNER_UNKNOWN;
	zdpu_core_release_failure(core);
	zdpu_core_set_state(core, ZDPU_CORE_IDLE);
}

static void zdpu_core_report_hung_wipe(struct zdpu_core *core, const char *reason)
{
	struct drm_device *drm = &core->zdev->drm;

	drm_err_ratelimited(drm, "core %u: the wipe of its banks %s\n", core->index, reason);
	if (!core->zdev->has_run)
		drm_err_ratelimited(drm, "no job can run before a wipe, unless zdpu.wipe=0\n");
}

static void zdpu_core_hang(struct zdpu_core *core, const char *reason)
{
	core->hangs++;
	zdpu_coredump_capture(core, reason);

	switch (core->state) {
	case ZDPU_CORE_RUNNING:
		drm_err_ratelimited(&core->zdev->drm, "core %u: job of %s[%d] %s\n", core->index,
				    core->job->comm, core->job->pid, reason);
		/* It may have done part of its work, in place, so it can never be run again. */
		core->failed = zdpu_job_get(zdpu_core_take_job(core));
		break;
	case ZDPU_CORE_WIPING:
		zdpu_core_report_hung_wipe(core, reason);
		zdpu_core_return_job(core);
		break;
	default:
		zdpu_core_report_hung_wipe(core, reason);
		zdpu_core_retire(core);
		return;
	}

	zdpu_core_set_state(core, ZDPU_CORE_HUNG);
	core->block->reset_wanted = true;
}

/**
 * zdpu_core_watch() - judge the progress of a run
 * @core: a working core whose run has not ended
 */
void zdpu_core_watch(struct zdpu_core *core)
{
	struct zdpu_counters before = core->counters;
	ktime_t now = ktime_get();

	if (ktime_ms_delta(now, core->sampled) < ZDPU_WATCHDOG_MS / 2)
		return;

	core->block->layout->read_counters(core->block, core->slot, &core->counters);
	core->sampled = now;
	if (memcmp(before.started, core->counters.started, sizeof(before.started)) ||
	    memcmp(before.finished, core->counters.finished, sizeof(before.finished)))
		core->progressed = now;

	if (ktime_ms_delta(now, core->progressed) > READ_ONCE(zdpu_stall_ms))
		zdpu_core_hang(core, "stalled");
	else if (ktime_ms_delta(now, core->launched) > READ_ONCE(zdpu_timeout_ms))
		zdpu_core_hang(core, "ran out of time");
}
