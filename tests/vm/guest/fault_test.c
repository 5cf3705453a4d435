// SPDX-License-Identifier: GPL-2.0-only
/* Hangs, lost interrupts and cores that will not reset; and scheduling, with jobs held still. */
#include <linux/sync_file.h>

#include "fixture.h"

/* The path of the only coredump, for free(), or NULL. */
static char *find_coredump(void)
{
	glob_t dumps = {};
	char *path = NULL;

	if (!glob("/sys/class/devcoredump/devcd*/data", 0, NULL, &dumps))
		path = strdup(dumps.gl_pathv[0]);
	globfree(&dumps);
	return path;
}

static bool discard_coredump(void)
{
	char *path = find_coredump();

	if (path)
		write_file(path, "1");
	free(path);
	return !path;
}

RIG_TEST(one_client_uses_every_core)
{
	struct client *client = &self->clients[0];
	struct job jobs[CORES];
	int cores = 0;

	for (int i = 0; i < CORES; i++) {
		must(job_init(&jobs[i], client->fd, client->program, client->input.handle,
			      must(create_bo(client->fd, PAGE, 0))));
		submit_held(&jobs[i]);
	}
	EXPECT_EQ(CORES, rig_get("running"));
	EXPECT_EQ(-ETIME, job_wait_until(&jobs[0], 0));

	rig_set("release", CORES);
	for (int i = 0; i < CORES; i++) {
		ASSERT_EQ(0, job_wait(&jobs[i]));
		cores |= 1 << jobs[i].result.core;
	}
	EXPECT_EQ((1 << CORES) - 1, cores);
}

RIG_TEST(banks_are_wiped_only_for_a_new_client)
{
	for (int i = 0; i < 10; i++) {
		ASSERT_EQ(0, job_run(&self->clients[0].job));
		ASSERT_EQ(0, job_run(&self->clients[1].job));
	}
	EXPECT_EQ(20, rig_get("jobs"));
	EXPECT_GE(2, rig_get("wipes"));
}

RIG_TEST(shared_buffer_orders_clients)
{
	struct client *writer = &self->clients[0], *reader = &self->clients[1];
	struct pollfd dmabuf = { must(export_bo(writer->fd, writer->output.handle, 0)), POLLIN };

	reader->job.regions[0].handle = must(import_bo(reader->fd, dmabuf.fd));
	submit_held(&writer->job);
	ASSERT_EQ(0, job_submit(&reader->job));
	pause_for_effect();
	EXPECT_EQ(1, rig_get("jobs"));
	EXPECT_EQ(0, poll(&dmabuf, 1, 0));

	rig_set("release", 1);
	ASSERT_EQ(0, job_wait(&reader->job));
	EXPECT_TRUE(client_has_copied(reader));
	EXPECT_EQ(1, poll(&dmabuf, 1, 0));

	/* And a write waits for a read. */
	submit_held(&reader->job);
	ASSERT_EQ(0, job_submit(&writer->job));
	pause_for_effect();
	EXPECT_EQ(3, rig_get("jobs"));
	rig_set("release", 1);
	EXPECT_EQ(0, job_wait(&writer->job));
}

RIG_TEST(syncobj_orders_clients)
{
	struct client *first = &self->clients[0], *second = &self->clients[1];
	__u32 gate = must(create_syncobj(second->fd, 0));

	submit_held(&first->job);
	must(import_fence(second->fd, gate,
			  must(export_fence(first->fd, first->job.syncobjs[0].handle))));
	job_add_syncobj(&second->job, gate, DRM_ZDPU_SYNCOBJ_WAIT, 0);
	ASSERT_EQ(0, job_submit(&second->job));

	/* Others go past it meanwhile. */
	EXPECT_EQ(0, job_run(&self->clients[2].job));
	EXPECT_EQ(2, rig_get("jobs"));
	rig_set("release", 1);
	EXPECT_EQ(0, job_wait(&second->job));
}

/* Another job of the same client that shares nothing but the input, which is only read. */
static void init_sibling(struct job *job, struct client *client)
{
	must(job_init(job, client->fd, client->program, client->input.handle,
		      must(create_bo(client->fd, PAGE, 0))));
}

RIG_TEST(waiting_jobs_hold_up_no_other_of_their_client)
{
	struct client *client = &self->clients[0];
	struct job independent;

	submit_held(&client->job);
	for (int i = 0; i < 2 * CORES; i++)
		ASSERT_EQ(0, job_submit(&client->job));

	init_sibling(&independent, client);
	EXPECT_EQ(0, job_run(&independent));
	EXPECT_EQ(2, rig_get("jobs"));
	rig_set("release", 1);
	EXPECT_EQ(0, job_wait(&client->job));
}

RIG_TEST(clients_take_turns)
{
	struct job many[8], *modest = &self->clients[1].job;
	int earlier = 0;

	for (int i = 0; i < ARRAY_SIZE(many); i++) {
		init_sibling(&many[i], &self->clients[0]);
		if (i < CORES)
			submit_held(&many[i]);
		else
			ASSERT_EQ(0, job_submit(&many[i]));
	}
	ASSERT_EQ(0, job_submit(modest));

	/* One core serves the whole queue. */
	rig_set("release", 1);
	ASSERT_EQ(0, job_wait(modest));
	for (int i = CORES; i < ARRAY_SIZE(many); i++) {
		ASSERT_EQ(0, job_wait(&many[i]));
		earlier += many[i].result.start_ns < modest->result.start_ns;
	}
	EXPECT_EQ(1, earlier);
}

/* A merge keeps one fence of each timeline. */
static int count_timelines(int first, int second)
{
	struct sync_merge_data merge = { .fd2 = second };
	struct sync_file_info info = {};

	must(call(first, SYNC_IOC_MERGE, &merge));
	must(call(merge.fence, SYNC_IOC_FILE_INFO, &info));
	return info.num_fences;
}

RIG_TEST(only_ordered_jobs_share_a_timeline)
{
	struct client *client = &self->clients[0];
	struct job readers[2];
	int writer;

	submit_held(&client->job);
	writer = fence_of(&client->job);
	for (int i = 0; i < 2; i++) {
		init_sibling(&readers[i], client);
		readers[i].regions[0].handle = client->output.handle;
		ASSERT_EQ(0, job_submit(&readers[i]));
	}
	EXPECT_EQ(1, count_timelines(writer, fence_of(&readers[0])));
	EXPECT_EQ(2, count_timelines(fence_of(&readers[0]), fence_of(&readers[1])));

	rig_set("release", 1);
	EXPECT_EQ(0, job_wait(&readers[0]) ?: job_wait(&readers[1]));
}

RIG_TEST(unfinished_jobs_are_capped)
{
	struct client *client = &self->clients[0];
	__u32 limit = query(client->fd).max_jobs;

	submit_held(&client->job);
	for (__u32 i = 1; i < limit; i++)
		ASSERT_EQ(0, job_submit(&client->job));
	EXPECT_EQ(-EBUSY, job_submit(&client->job));
	EXPECT_EQ(0, job_run(&self->clients[1].job));

	rig_set("release", 1);
	ASSERT_EQ(0, job_wait(&client->job));
	EXPECT_EQ(0, job_run(&client->job));
}

RIG_TEST(stalled_job_fails_and_leaves_a_coredump)
{
	struct client *client = &self->clients[0];
	const struct drm_zdpu_wait *result = &client->job.result;
	char *dump = NULL;

	ASSERT_TRUE(eventually(discard_coredump()));
	submit_hanging(&client->job);
	ASSERT_EQ(-ETIMEDOUT, job_wait(&client->job));
	EXPECT_EQ(1, result->finished[ZDPU_ENGINE_LOAD]);
	EXPECT_EQ(1, result->started[ZDPU_ENGINE_SAVE]);
	EXPECT_EQ(0, result->finished[ZDPU_ENGINE_SAVE]);
	EXPECT_LE(1000000000, result->end_ns - result->start_ns);
	EXPECT_LT(0, result->cycles);

	ASSERT_TRUE(eventually(dump = dump ?: find_coredump()));
	EXPECT_EQ(1, count_lines(dump, "reason: stalled"));
	EXPECT_EQ(1, count_lines(dump, "save: started 1, finished 0, next SAVE at byte 20: 4"));
	EXPECT_EQ(1, count_lines(dump, "process: fault_test"));
	free(dump);

	/* The job was not replayed, and the reset was followed by a wipe. */
	EXPECT_EQ(1, rig_get("jobs"));
	EXPECT_TRUE(eventually(!cores_in_state("client") || !self->shared_layout));
	EXPECT_LE(1, cores_in_state("clean"));
	EXPECT_EQ(0, job_run(&client->job));
	EXPECT_TRUE(client_has_copied(client));
}

RIG_TEST(endless_job_fails)
{
	struct job *job = &self->clients[0].job;

	must(write_file(PARAMETERS "timeout_ms", "2500"));
	submit_held(job);
	ASSERT_EQ(-ETIMEDOUT, job_wait(job));
	EXPECT_LE(2500000000, job->result.end_ns - job->result.start_ns);
	EXPECT_EQ(0, job_run(job));
}

RIG_TEST(reset_spares_the_healthy_cores)
{
	struct client *healthy = &self->clients[0], *late = &self->clients[2];
	struct job *hung = &self->clients[1].job;

	submit_held(&healthy->job);
	submit_hanging(hung);
	if (self->shared_layout) {
		ASSERT_TRUE(eventually(cores_in_state("hung")));
		ASSERT_EQ(0, job_submit(&late->job));
		pause_for_effect();
		EXPECT_EQ(0, rig_get("resets"));
		EXPECT_EQ(2, rig_get("jobs"));
	} else {
		ASSERT_EQ(-ETIMEDOUT, job_wait(hung));
		ASSERT_EQ(0, job_run(&late->job));
		EXPECT_EQ(1, rig_get("resets"));
	}

	rig_set("release", 1);
	EXPECT_EQ(0, job_wait(&healthy->job));
	EXPECT_EQ(-ETIMEDOUT, job_wait(hung));
	EXPECT_EQ(0, job_wait(&late->job));
	EXPECT_TRUE(client_has_copied(healthy) && client_has_copied(late));
	EXPECT_EQ(0, rig_get("interrupted"));
	EXPECT_EQ(3, rig_get("jobs"));
}

/* Leaves no core clean, and none with the last client's data. */
static void dirty_every_core(struct __test_metadata *_metadata, struct client *clients)
{
	for (int i = 0; i < CORES; i++)
		submit_held(&clients[i].job);
	rig_set("release", CORES);
	for (int i = 0; i < CORES; i++)
		ASSERT_EQ(0, job_wait(&clients[i].job));
	rig_restore();
}

RIG_TEST(hung_wipe_costs_no_job)
{
	dirty_every_core(_metadata, self->clients);
	rig_set("hang-wipe", 1);
	EXPECT_EQ(0, job_run(&self->clients[CORES].job));
	EXPECT_TRUE(client_has_copied(&self->clients[CORES]));
	EXPECT_EQ(1, rig_get("hangs"));
	EXPECT_EQ(1, rig_get("jobs"));
	EXPECT_TRUE(eventually(cores_in_state("idle") == CORES));
}

RIG_TEST(lost_interrupt_costs_only_time)
{
	struct client *client = &self->clients[0];
	__u32 flags = query(client->fd).flags;

	rig_set("lose-irq", 1);
	EXPECT_EQ(0, job_run(&client->job));
	EXPECT_EQ(0, job_run(&client->job));
	EXPECT_TRUE(client_has_copied(client));
	EXPECT_EQ(0, rig_get("resets"));
	EXPECT_EQ(flags, query(client->fd).flags);
}

static void revive_cores(struct __test_metadata *_metadata)
{
	rig_set("refuse-reset", 0);
	ASSERT_EQ(0, write_file(debugfs_file("reset"), "1"));
	ASSERT_TRUE(eventually(cores_in_state("idle") == CORES));
}

RIG_TEST(stubborn_core_is_retired_with_its_buffers)
{
	struct client *victim = &self->clients[0], *other = &self->clients[1];
	int core, before = dma_allocations();

	rig_set("refuse-reset", (1 << CORES) - 1);
	submit_hanging(&victim->job);
	ASSERT_EQ(-ETIMEDOUT, job_wait(&victim->job));
	core = victim->job.result.core;
	EXPECT_EQ((1 << CORES) - 1 - (1 << core), query(other->fd).core_mask);

	client_fini(victim);
	for (int i = 0; i < 6; i++) {
		struct job *job = &self->clients[1 + i % CORES].job;

		ASSERT_EQ(0, job_run(job));
		EXPECT_NE(core, job->result.core);
	}
	EXPECT_EQ(before, dma_allocations());

	/* Its program and two buffers go once the core is known to have stopped. */
	revive_cores(_metadata);
	EXPECT_TRUE(eventually(dma_allocations_are(before - 3)));
}

RIG_TEST(retired_core_is_taken_back_when_its_job_ends)
{
	struct client *victim = &self->clients[0];
	int before = dma_allocations(), other = self->clients[1].fd;

	rig_set("refuse-reset", (1 << CORES) - 1);
	submit_held(&victim->job);
	must(write_file(PARAMETERS "timeout_ms", "1500"));
	ASSERT_EQ(-ETIMEDOUT, job_wait(&victim->job));
	must(write_file(PARAMETERS "timeout_ms", "100000"));
	client_fini(victim);
	pause_for_effect();
	EXPECT_EQ(1, cores_in_state("retired"));
	EXPECT_EQ(before, dma_allocations());

	rig_set("release", 1);
	ASSERT_TRUE(eventually(cores_in_state("idle") == CORES));
	EXPECT_EQ((1 << CORES) - 1, query(other).core_mask);
	EXPECT_EQ(0, cores_in_state("client"));
	EXPECT_TRUE(eventually(dma_allocations_are(before - 3)));
	dirty_every_core(_metadata, self->clients + 1);
}

RIG_TEST(wipes_resume_where_they_were_left_out)
{
	dirty_every_core(_metadata, self->clients);
	must(write_file(PARAMETERS "wipe", "0"));
	ASSERT_EQ(0, job_run(&self->clients[CORES].job));
	EXPECT_EQ(0, rig_get("wipes"));

	/* The core holds the data of two clients, and so is neither's. */
	must(write_file(PARAMETERS "wipe", "1"));
	ASSERT_EQ(0, job_run(&self->clients[CORES].job));
	EXPECT_EQ(1, rig_get("wipes"));
}

RIG_TEST(core_that_fails_its_wipe_after_reset_is_retired)
{
	struct client *client = &self->clients[0];

	submit_hanging(&client->job);
	rig_set("hang-wipe", 1);
	ASSERT_EQ(-ETIMEDOUT, job_wait(&client->job));
	EXPECT_TRUE(eventually(cores_in_state("retired") == 1));
	EXPECT_EQ(0, job_run(&client->job));
	revive_cores(_metadata);
}

RIG_TEST(with_no_core_left_jobs_fail)
{
	struct job *waiting = &self->clients[CORES].job;

	rig_set("refuse-reset", (1 << CORES) - 1);
	must(write_file(PARAMETERS "stall_ms", "100000"));
	for (int i = 0; i < CORES; i++)
		submit_hanging(&self->clients[i].job);
	ASSERT_EQ(0, job_submit(waiting));
	must(write_file(PARAMETERS "stall_ms", "1000"));

	for (int i = 0; i < CORES; i++)
		EXPECT_EQ(-ETIMEDOUT, job_wait(&self->clients[i].job));
	EXPECT_EQ(-EIO, job_wait(waiting));
	EXPECT_EQ(0, waiting->result.start_ns);
	EXPECT_EQ(-EIO, job_submit(waiting));
	EXPECT_EQ(0, query(waiting->fd).core_mask);

	revive_cores(_metadata);
	EXPECT_EQ(0, job_run(waiting));
}

TEST_HARNESS_MAIN
