// SPDX-License-Identifier: GPL-2.0-only
/* Things that end while jobs are in flight: processes, the binding, and the power. */
#include <linux/sync_file.h>
#include <signal.h>

#include "fixture.h"

#define CLOCK_USERS "/sys/kernel/debug/clk/clock-dpu/clk_enable_count"

static int fence_status(int sync_file)
{
	struct sync_fence_info fence;
	struct sync_file_info info = { .num_fences = 1, .sync_fence_info = (uintptr_t)&fence };

	must(or_errno(poll(&(struct pollfd){ sync_file, POLLIN }, 1, -1)));
	/* This also reads the fence's names, which lie in the module. */
	must(call(sync_file, SYNC_IOC_FILE_INFO, &info));
	return info.status;
}

static int exit_status(pid_t child)
{
	int status;

	must(or_errno(waitpid(child, &status, 0)));
	return status;
}

static bool clocks_are_off(void)
{
	return !read_number(CLOCK_USERS);
}

/* Kills a process that is left with the only reference to the client's file. */
static void kill_client(struct __test_metadata *_metadata, struct client *client)
{
	pid_t child = must(or_errno(fork()));

	while (!child)
		pause();
	client_fini(client);
	kill(child, SIGKILL);
	EXPECT_EQ(SIGKILL, WTERMSIG(exit_status(child)));
}

RIG_TEST(killed_client_loses_only_its_queued_jobs)
{
	struct client *client = &self->clients[0];
	int running, queued, before = dma_allocations();

	submit_held(&client->job);
	running = fence_of(&client->job);
	ASSERT_EQ(0, job_submit(&client->job));
	queued = fence_of(&client->job);

	kill_client(_metadata, client);
	EXPECT_EQ(before, dma_allocations());
	/* On the output, the second job's fence stands for the first as well. */
	EXPECT_FALSE(is_signalled(queued));

	rig_set("release", 1);
	EXPECT_EQ(1, fence_status(running));
	EXPECT_EQ(-ESRCH, fence_status(queued));
	EXPECT_EQ(1, rig_get("jobs"));
	EXPECT_TRUE(eventually(dma_allocations_are(before - 3)));
}

RIG_TEST(fence_of_a_killed_client_outlives_the_device)
{
	struct client *victim = &self->clients[CORES];
	int queued;

	for (int i = 0; i < CORES; i++)
		submit_held(&self->clients[i].job);
	ASSERT_EQ(0, job_submit(&victim->job));
	queued = fence_of(&victim->job);
	kill_client(_metadata, victim);
	EXPECT_TRUE(is_signalled(queued));

	rig_set("release", CORES);
	for (int i = 0; i < CORES; i++)
		client_fini(&self->clients[i]);
	ASSERT_EQ(0, write_file(DRIVER "unbind", LEADER));
	pause_for_effect();
	EXPECT_EQ(-ESRCH, fence_status(queued));

	EXPECT_FALSE(no_client_is_left());
	close(queued);
	EXPECT_TRUE(eventually(no_client_is_left() && dma_allocations_are(0)));
	ASSERT_EQ(0, write_file(DRIVER "bind", LEADER));
}

/* Leaves the client with a chain of jobs, of which the first is held. Gives the last one's fence.
 */
static int submit_chain(struct client *client)
{
	submit_held(&client->job);
	for (int i = 0; i < 4; i++)
		must(job_submit(&client->job));
	return fence_of(&client->job);
}

/* The deaths, the unbinding and the ends of the jobs come in a different order in each round. */
RIG_TEST(kills_and_unbinding_together)
{
	for (int round = 0; round < 6; round++) {
		int fences[CORES], status;
		pid_t holder, unbinder;

		for (int i = 0; i < CORES; i++)
			fences[i] = submit_chain(&self->clients[i]);
		holder = must(or_errno(fork()));
		while (!holder)
			pause();
		for (int i = 0; i < CLIENTS; i++)
			client_fini(&self->clients[i]);

		unbinder = must(or_errno(fork()));
		if (!unbinder) {
			usleep(round % 3 * 700 * 1000);
			_exit(!!write_file(DRIVER "unbind", LEADER));
		}
		kill(holder, SIGKILL);
		usleep(round / 2 * 900 * 1000);
		rig_set("release", CORES);
		EXPECT_EQ(SIGKILL, WTERMSIG(exit_status(holder)));
		EXPECT_EQ(0, exit_status(unbinder));

		for (int i = 0; i < CORES; i++) {
			status = fence_status(fences[i]);
			EXPECT_TRUE(status == 1 || status == -ESRCH || status == -ENODEV);
			close(fences[i]);
		}
		ASSERT_TRUE(eventually(no_client_is_left() && dma_allocations_are(0)));

		ASSERT_EQ(0, write_file(DRIVER "bind", LEADER));
		for (int i = 0; i < CLIENTS; i++)
			client_init(&self->clients[i], must(open_dpu()));
	}
	EXPECT_EQ(0, rig_get("interrupted"));
}

/* sw_sync has no header for userspace. */
struct sw_sync_fence {
	__u32 value;
	char name[32];
	__s32 fd;
};

#define SW_SYNC_CREATE_FENCE _IOWR('W', 0, struct sw_sync_fence)
#define SW_SYNC_ADVANCE _IOW('W', 1, __u32)

static void make_job_wait(struct job *job, int timeline, __u32 point)
{
	struct sw_sync_fence fence = { point };
	__u32 gate = must(create_syncobj(job->fd, 0));

	must(call(timeline, SW_SYNC_CREATE_FENCE, &fence));
	must(import_fence(job->fd, gate, fence.fd));
	job_add_syncobj(job, gate, DRM_ZDPU_SYNCOBJ_WAIT, 0);
}

RIG_TEST(foreign_fence_signals_after_a_kill_and_an_unbind)
{
	int timeline = must(or_errno(open("/sys/kernel/debug/sync/sw_sync", O_RDWR))), doomed;
	struct job *job = &self->clients[0].job;

	make_job_wait(job, timeline, 1);
	ASSERT_EQ(0, job_submit(job));
	pause_for_effect();
	EXPECT_EQ(0, rig_get("jobs"));
	must(call(timeline, SW_SYNC_ADVANCE, &(__u32){ 1 }));
	EXPECT_EQ(0, job_wait(job));

	make_job_wait(job, timeline, 2);
	ASSERT_EQ(0, job_submit(job));
	doomed = fence_of(job);
	kill_client(_metadata, &self->clients[0]);
	for (int i = 1; i < CLIENTS; i++)
		client_fini(&self->clients[i]);
	ASSERT_EQ(0, write_file(DRIVER "unbind", LEADER));
	EXPECT_FALSE(is_signalled(doomed));

	/* Nothing but the job itself holds the device now. */
	close(doomed);
	must(call(timeline, SW_SYNC_ADVANCE, &(__u32){ 1 }));
	EXPECT_TRUE(eventually(no_client_is_left() && dma_allocations_are(0)));
	EXPECT_EQ(1, rig_get("jobs"));
	ASSERT_EQ(0, write_file(DRIVER "bind", LEADER));
}

RIG_TEST(mappings_outlive_the_device)
{
	struct client *client = &self->clients[0];
	struct buffer uncached = buffer_new(client->fd, PAGE, 0);
	int dmabuf = must(export_bo(client->fd, uncached.handle, DRM_RDWR));
	volatile __u8 *shared = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, dmabuf, 0);

	ASSERT_NE(MAP_FAILED, shared);
	ASSERT_EQ(0, job_run(&client->job));
	ASSERT_TRUE(client_has_copied(client));
	uncached.data[0] = PATTERN;
	ASSERT_EQ(0, write_file(DRIVER "unbind", LEADER));
	ASSERT_EQ(0, write_file(DRIVER "bind", LEADER));

	EXPECT_EQ(PATTERN, client->output.data[COPY_SIZE - 1]);
	EXPECT_EQ(PATTERN, shared[0]);
	shared[1] = PATTERN + 1;
	EXPECT_EQ(PATTERN + 1, uncached.data[1]);
}

/* In the per-core layout the last node is not the leader, and takes the device down too. */
static void unbind_under_load(struct __test_metadata *_metadata, FIXTURE_DATA(rig) * self,
			      const char *node)
{
	struct client *queuer = &self->clients[CORES];
	int fences[CLIENTS], dmabuf;
	pid_t child;

	for (int i = 0; i < CORES; i++)
		submit_held(&self->clients[i].job);
	for (int i = 0; i < 5; i++)
		ASSERT_EQ(0, job_submit(&queuer->job));
	for (int i = 0; i < CLIENTS; i++)
		fences[i] = fence_of(&self->clients[i].job);
	dmabuf = must(export_bo(queuer->fd, queuer->input.handle, DRM_RDWR));

	child = must(or_errno(fork()));
	if (!child)
		_exit(!!write_file(DRIVER "unbind", node));
	ASSERT_TRUE(eventually(create_syncobj(queuer->fd, 0) == -ENODEV));
	EXPECT_EQ(-ENODEV, job_submit(&queuer->job));
	pause_for_effect();
	EXPECT_EQ(0, waitpid(child, NULL, WNOHANG));

	rig_set("release", CORES);
	EXPECT_EQ(0, exit_status(child));
	EXPECT_EQ(0, rig_get("interrupted"));
	EXPECT_EQ(-ENODEV, open_dpu());
	EXPECT_TRUE(eventually(clocks_are_off()));

	/* The old device is still alive when the new one comes, and until its last fence goes. */
	ASSERT_EQ(0, write_file(DRIVER "bind", node));
	for (int i = 0; i < CLIENTS; i++)
		client_fini(&self->clients[i]);
	close(dmabuf);
	pause_for_effect();
	for (int i = 0; i < CLIENTS; i++) {
		EXPECT_EQ(i < CORES ? 1 : -ENODEV, fence_status(fences[i]));
		close(fences[i]);
	}
	EXPECT_TRUE(eventually(dma_allocations_are(self->own_allocations)));

	client_init(queuer, must(open_dpu()));
	EXPECT_EQ(0, job_run(&queuer->job));
	EXPECT_TRUE(client_has_copied(queuer));
}

RIG_TEST(unbind_the_leader)
{
	unbind_under_load(_metadata, self, LEADER);
}

RIG_TEST(unbind_another_core)
{
	unbind_under_load(_metadata, self, self->shared_layout ? LEADER : "c020000.npu");
}

RIG_TEST(unbind_during_a_hang)
{
	struct client *client = &self->clients[0];
	int fence;

	submit_hanging(&client->job);
	fence = fence_of(&client->job);
	ASSERT_EQ(0, write_file(DRIVER "unbind", LEADER));
	EXPECT_EQ(-ETIMEDOUT, fence_status(fence));
	EXPECT_EQ(0, rig_get("running"));
	ASSERT_EQ(0, write_file(DRIVER "bind", LEADER));
}

RIG_TEST(clocks_run_only_for_jobs)
{
	struct job *job = &self->clients[0].job;

	ASSERT_TRUE(eventually(clocks_are_off()));
	submit_held(job);
	sleep(1);
	EXPECT_EQ(self->shared_layout ? 3 : 2 * CORES, read_number(CLOCK_USERS));

	rig_set("release", 1);
	EXPECT_EQ(0, job_wait(job));
	EXPECT_TRUE(eventually(clocks_are_off()));
	EXPECT_EQ(0, job_run(job));
}

RIG_TEST(sleep_waits_for_running_jobs_and_keeps_queued_ones)
{
	struct client *client = &self->clients[0];

	must(write_file("/sys/power/pm_test", "devices"));
	must(write_file("/sys/module/suspend/parameters/pm_test_delay", "1"));

	/* Nobody can release it while processes are frozen. */
	rig_set("hold-ms", 3000);
	submit_held(&client->job);
	ASSERT_EQ(0, job_submit(&client->job));
	ASSERT_EQ(0, write_file("/sys/power/state", "freeze"));

	EXPECT_EQ(0, job_wait(&client->job));
	EXPECT_TRUE(client_has_copied(client));
	EXPECT_EQ(2, rig_get("jobs"));
	EXPECT_EQ(0, rig_get("interrupted"));
	EXPECT_TRUE(eventually(clocks_are_off()));

	/* And again from idle, after which the banks are not trusted. */
	ASSERT_EQ(0, write_file("/sys/power/state", "freeze"));
	EXPECT_EQ(CORES, cores_in_state("unknown"));
	EXPECT_EQ(0, job_run(&client->job));
}

TEST_HARNESS_MAIN
