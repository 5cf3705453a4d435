// SPDX-License-Identifier: GPL-2.0-only
/*
 * The dispatcher: gives ready jobs to cores, and recovers cores that hang.
 *
 * Every event takes the device's lock, notes what has happened, and calls zdpu_dispatch(), which
 * does whatever has become possible. Nothing waits while holding the lock, bar a reset.
 */

#include <drm/drm_print.h>
#include <linux/delay.h>
#include <linux/interrupt.h>
#include <linux/sizes.h>

#include "zdpu_client.h"
#include "zdpu_device.h"
#include "zdpu_dispatch.h"
#include "zdpu_drv.h"
#include "zdpu_job.h"
#include "zdpu_sched.h"
#include "zdpu_trace.h"

#define ZDPU_POLL_US 200

/* The watchdog can beat an interrupt to the end of a run by chance, but not this often in a row. */
#define ZDPU_MAX_MISSED_IRQS 3

/* Also tells lockdep that fences wait for whoever holds the lock. Returns a cookie. */
static bool zdpu_dispatch_lock(struct zdpu_device *zdev)
{
	bool cookie = dma_fence_begin_signalling();

	mutex_lock(&zdev->lock);
	return cookie;
}

static void zdpu_dispatch_unlock(struct zdpu_device *zdev, bool cookie)
{
	mutex_unlock(&zdev->lock);
	dma_fence_end_signalling(cookie);
}

static bool zdpu_block_is_working(struct zdpu_block *block)
{
	struct zdpu_core *core;

	list_for_each_entry(core, &block->zdev->cores, link) {
		if (core->block == block && zdpu_core_is_working(core))
			return true;
	}
	return false;
}

/* A reset would stop the healthy cores of the block too, so it waits until they have finished. */
static void zdpu_dispatch_recover(struct zdpu_block *block)
{
	struct zdpu_core *core;
	unsigned long stuck;

	if (!block->reset_wanted || zdpu_block_is_working(block))
		return;

	block->reset_wanted = false;
	stuck = block->layout->reset(block);

	list_for_each_entry(core, &block->zdev->cores, link) {
		if (core->block != block)
			continue;
		trace_zdpu_core_reset(core);
		/* New bases would send what is left of the old program into other buffers. */
		if (test_bit(core->slot, &stuck))
			zdpu_core_retire(core);
		else
			zdpu_core_prove(core);
	}
}

/* Avoids a wipe if it can, and otherwise takes the banks that have lain unused the longest. */
static struct zdpu_core *zdpu_dispatch_pick_core(struct zdpu_device *zdev, u64 client)
{
	struct zdpu_core *core, *clean = NULL, *oldest = NULL;

	list_for_each_entry(core, &zdev->cores, link) {
		if (core->state != ZDPU_CORE_IDLE || core->block->reset_wanted)
			continue;
		if (core->owner == client)
			return core;
		if (core->owner == ZDPU_OWNER_NONE)
			clean = core;
		if (!oldest || ktime_before(core->launched, oldest->launched))
			oldest = core;
	}
	return clean ?: oldest;
}

/* Returns why no job of @client can start any more, or 0. */
static int zdpu_dispatch_refusal(struct zdpu_client *client)
{
	if (client->closed)
		return -ESRCH;
	if (client->zdev->gone)
		return -ENODEV;
	return zdpu_device_core_mask(client->zdev) ? 0 : -EIO;
}

static void zdpu_dispatch_fail_jobs(struct zdpu_device *zdev)
{
	struct zdpu_client *client, *next;

	list_for_each_entry_safe(client, next, &zdev->turns, turn) {
		int error = zdpu_dispatch_refusal(client);

		if (error)
			zdpu_sched_fail_queue(client, error);
	}
}

static void zdpu_dispatch_start_jobs(struct zdpu_device *zdev)
{
	struct zdpu_client *client;

	while (!zdev->paused && (client = zdpu_sched_next_client(zdev))) {
		struct zdpu_core *core = zdpu_dispatch_pick_core(zdev, client->id);

		if (!core)
			return;
		zdpu_core_assign(core, zdpu_sched_dequeue(client));
	}
}

/* A retired core may still be running, so it stays clocked, and is watched for the end. */
static bool zdpu_dispatch_awaits_retired(struct zdpu_device *zdev)
{
	return !zdev->gone && hweight32(zdpu_device_core_mask(zdev)) < zdev->info.core_count;
}

/* Whoever made a core active has the clocks running: a job, or the caller of a reset. */
static void zdpu_dispatch_update_busy(struct zdpu_device *zdev)
{
	struct zdpu_core *core;
	bool busy = false, powered;

	list_for_each_entry(core, &zdev->cores, link)
		busy |= zdpu_core_is_active(core);
	powered = busy || zdpu_dispatch_awaits_retired(zdev);

	if (powered && !zdev->powered)
		pm_runtime_get_noresume(zdev->drm.dev);
	else if (!powered && zdev->powered)
		zdpu_device_power_put(zdev);
	zdev->powered = powered;
	WRITE_ONCE(zdev->busy, busy);

	if (busy && zdev->polling)
		mod_delayed_work(zdpu_signal_wq, &zdev->monitor, 0);
	else if (busy || (powered && !zdev->paused))
		queue_delayed_work(zdpu_signal_wq, &zdev->monitor,
				   msecs_to_jiffies(ZDPU_WATCHDOG_MS));
	if (!busy)
		wake_up_all(&zdev->idle);
}

static void zdpu_dispatch(struct zdpu_device *zdev)
{
	struct zdpu_core *core;

	lockdep_assert_held(&zdev->lock);

	list_for_each_entry(core, &zdev->cores, link)
		zdpu_dispatch_recover(core->block);
	zdpu_dispatch_fail_jobs(zdev);
	zdpu_dispatch_start_jobs(zdev);
	zdpu_dispatch_update_busy(zdev);
}

/**
 * zdpu_dispatch_job() - run a job as soon as a core is free and its client has the turn
 * @job: a job whose dependencies are met, on a device that may have been unbound.
 *	zdpu_job_finish() will be called for it.
 */
void zdpu_dispatch_job(struct zdpu_job *job)
{
	struct zdpu_device *zdev = job->fence->client->zdev;
	bool cookie = zdpu_dispatch_lock(zdev);
	int error = zdpu_dispatch_refusal(job->fence->client);

	if (error) {
		zdpu_job_finish(job, error);
	} else {
		zdpu_sched_enqueue(job);
		zdpu_dispatch(zdev);
	}
	zdpu_dispatch_unlock(zdev, cookie);
}

/**
 * zdpu_dispatch_close() - fail the jobs of a client that have not started
 * @client: the client, whose device may have been unbound
 *
 * Those that wait for a dependency or a wipe fail when that has ended.
 */
void zdpu_dispatch_close(struct zdpu_client *client)
{
	bool cookie = zdpu_dispatch_lock(client->zdev);

	client->closed = true;
	zdpu_dispatch_fail_jobs(client->zdev);
	zdpu_dispatch_unlock(client->zdev, cookie);
}

static irqreturn_t zdpu_dispatch_irq(int irq, void *data)
{
	struct zdpu_core *core = data;
	bool cookie, ended;

	cookie = zdpu_dispatch_lock(core->zdev);
	/* The registers of a core that is not active may be unclocked. */
	ended = zdpu_core_is_active(core) && zdpu_core_collect(core);
	if (ended) {
		core->missed_irqs = 0;
		zdpu_dispatch(core->zdev);
	}
	zdpu_dispatch_unlock(core->zdev, cookie);
	return IRQ_RETVAL(ended);
}

static void zdpu_dispatch_check_core(struct zdpu_core *core)
{
	struct zdpu_device *zdev = core->zdev;

	if (!zdpu_core_collect(core)) {
		zdpu_core_watch(core);
	} else if (!zdev->polling && ++core->missed_irqs == ZDPU_MAX_MISSED_IRQS) {
		drm_warn(&zdev->drm, "core %u's interrupt does not arrive: polling instead\n",
			 core->index);
		WRITE_ONCE(zdev->polling, true);
	}
}

static bool zdpu_dispatch_may_take_back(struct zdpu_core *core)
{
	return core->state == ZDPU_CORE_RETIRED && !core->block->reset_wanted &&
	       !core->zdev->paused && !core->zdev->gone;
}

static void zdpu_dispatch_monitor(struct work_struct *work)
{
	struct zdpu_device *zdev = container_of(work, struct zdpu_device, monitor.work);
	struct zdpu_core *core;
	bool cookie;

	/* Many jobs are shorter than a jiffy, which is the least that the work can be delayed. */
	if (READ_ONCE(zdev->polling))
		usleep_range(ZDPU_POLL_US, 2 * ZDPU_POLL_US);

	cookie = zdpu_dispatch_lock(zdev);
	if (zdev->powered) {
		list_for_each_entry(core, &zdev->cores, link) {
			if (zdpu_core_is_working(core))
				zdpu_dispatch_check_core(core);
			else if (zdpu_dispatch_may_take_back(core))
				zdpu_core_collect(core);
		}
		zdpu_dispatch(zdev);
	}
	zdpu_dispatch_unlock(zdev, cookie);
}

/* The watchdog bounds every run, so this ends as long as no new job starts. */
static void zdpu_dispatch_drain(struct zdpu_device *zdev)
{
	wait_event_idle(zdev->idle, !READ_ONCE(zdev->busy));
	cancel_delayed_work_sync(&zdev->monitor);
}

/**
 * zdpu_dispatch_pause() - let the running jobs end, and start no others
 * @zdev: the device
 */
void zdpu_dispatch_pause(struct zdpu_device *zdev)
{
	mutex_lock(&zdev->lock);
	zdev->paused = true;
	mutex_unlock(&zdev->lock);
	zdpu_dispatch_drain(zdev);
}

/**
 * zdpu_dispatch_resume() - undo zdpu_dispatch_pause()
 * @zdev: the device
 */
void zdpu_dispatch_resume(struct zdpu_device *zdev)
{
	bool cookie = zdpu_dispatch_lock(zdev);
	struct zdpu_core *core;

	/* Another kernel may have used the cores, as on the way back from hibernation. */
	list_for_each_entry(core, &zdev->cores, link)
		core->owner = ZDPU_OWNER_UNKNOWN;
	zdev->paused = false;
	zdpu_dispatch(zdev);
	zdpu_dispatch_unlock(zdev, cookie);
}

/**
 * zdpu_dispatch_reset() - reset every block once its jobs have ended
 * @zdev: a bound device
 *
 * Retired cores get another chance. The call does not wait.
 *
 * Return: 0 or a negative errno.
 */
int zdpu_dispatch_reset(struct zdpu_device *zdev)
{
	struct zdpu_core *core;
	bool cookie;
	int ret;

	ret = zdpu_device_power_get(zdev);
	if (ret)
		return ret;

	cookie = zdpu_dispatch_lock(zdev);
	list_for_each_entry(core, &zdev->cores, link)
		core->block->reset_wanted = true;
	zdpu_dispatch(zdev);
	zdpu_dispatch_unlock(zdev, cookie);

	zdpu_device_power_put(zdev);
	return 0;
}

/**
 * zdpu_dispatch_stop() - let the running jobs end, and fail all others from now on
 * @zdev: the device
 *
 * On return nothing touches a block any more, and only a retired core can be using memory.
 */
void zdpu_dispatch_stop(struct zdpu_device *zdev)
{
	bool powered = !zdpu_device_power_get(zdev);
	struct zdpu_core *core;
	bool cookie;

	cookie = zdpu_dispatch_lock(zdev);
	zdev->gone = true;
	/* A last attempt to get back the buffers that retired cores keep. */
	list_for_each_entry(core, &zdev->cores, link)
		core->block->reset_wanted |= powered && core->state == ZDPU_CORE_RETIRED;
	zdpu_dispatch(zdev);
	zdpu_dispatch_unlock(zdev, cookie);
	zdpu_dispatch_drain(zdev);

	list_for_each_entry(core, &zdev->cores, link) {
		if (core->irq)
			free_irq(core->irq, core);
	}
	if (powered)
		zdpu_device_power_put(zdev);
}

static int zdpu_dispatch_request_irq(struct zdpu_core *core)
{
	struct device *dev = core->block->dev;
	int irq = core->block->irqs[core->slot];
	unsigned long flags = IRQF_ONESHOT | IRQF_PROBE_SHARED;
	int ret;

	if (zdpu_poll || !irq) {
		core->zdev->polling = true;
		return 0;
	}

	if (core->state == ZDPU_CORE_RETIRED)
		flags |= IRQF_NO_AUTOEN;
	ret = request_threaded_irq(irq, NULL, zdpu_dispatch_irq, flags, dev_name(dev), core);
	if (ret == -EBUSY) {
		/* XRT's zocl takes the interrupts of every block in a bitstream. */
		dev_info(dev, "another driver holds interrupt %d: polling instead\n", irq);
		core->zdev->polling = true;
		return 0;
	}
	if (ret)
		return dev_err_probe(dev, ret, "cannot request interrupt %d\n", irq);

	core->irq = irq;
	return 0;
}

static void zdpu_dispatch_init_cores(struct zdpu_device *zdev)
{
	u32 *alignment = &zdev->info.offset_alignment;
	struct zdpu_core *core;
	unsigned long stuck = 0;

	mutex_lock(&zdev->lock);
	list_for_each_entry(core, &zdev->cores, link) {
		if (!core->slot)
			stuck = core->block->layout->init(core->block);

		if (test_bit(core->slot, &stuck))
			zdpu_core_retire(core);
		else
			*alignment = max(*alignment, zdpu_core_probe_alignment(core));
	}

	/* Nothing has been learnt, and a later reset may yet bring a core back. */
	if (!zdpu_device_core_mask(zdev))
		*alignment = SZ_4K;
	mutex_unlock(&zdev->lock);
}

/**
 * zdpu_dispatch_start() - take over the cores
 * @zdev: a device whose blocks are bound and clocked
 *
 * Return: 0 or a negative errno.
 */
int zdpu_dispatch_start(struct zdpu_device *zdev)
{
	struct zdpu_core *core;
	int ret;

	mutex_init(&zdev->lock);
	INIT_LIST_HEAD(&zdev->turns);
	INIT_DELAYED_WORK(&zdev->monitor, zdpu_dispatch_monitor);
	init_waitqueue_head(&zdev->idle);

	zdpu_dispatch_init_cores(zdev);

	list_for_each_entry(core, &zdev->cores, link) {
		ret = zdpu_dispatch_request_irq(core);
		if (ret) {
			zdpu_dispatch_stop(zdev);
			return ret;
		}
	}

	mutex_lock(&zdev->lock);
	zdpu_dispatch_update_busy(zdev);
	mutex_unlock(&zdev->lock);
	return 0;
}
