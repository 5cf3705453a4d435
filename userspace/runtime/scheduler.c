// SPDX-License-Identifier: MIT
/*
 * A thread that ends a task goes on with the next of the same run, while its data is in the cache.
 * It offers the run to the workers only if more tasks are ready than it can take. So a chain of
 * tasks wakes nobody, and older runs finish before newer ones begin.
 */
#include "runtime/scheduler.h"

#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <time.h>
#include <unistd.h>

#include "base/pool.h"

#define NS_PER_MS 1000000L
#define NS_PER_S 1000000000L

struct zdpu_run {
	struct zdpu_scheduler *scheduler;
	const struct zdpu_work_item *tasks;
	size_t count;
	zdpu_task_fn *fn;
	void *context;

	/* The scheduler's lock protects all below. */
	size_t *needs; /* by task: how many it still waits for */
	size_t *ready; /* a queue, which each task enters once */
	size_t taken, made_ready;
	unsigned int active; /* tasks being worked on */
	bool offered, submitted, over, failed;
	TAILQ_ENTRY(zdpu_run) offer;
	pthread_cond_t ended;
	int fd;
	struct zdpu_error error;
};

struct zdpu_scheduler {
	pthread_mutex_t lock; /* never held during a task */
	pthread_cond_t wake;
	TAILQ_HEAD(, zdpu_run) offers; /* runs with a ready task that no thread has taken */
	bool share, stopping;
	unsigned int workers, started;
	pthread_t threads[];
};

static bool has_ready(const struct zdpu_run *run)
{
	return !run->failed && run->taken < run->made_ready;
}

static void set_offered(struct zdpu_run *run, bool offered)
{
	struct zdpu_scheduler *scheduler = run->scheduler;

	/* A run that has begun goes ahead of those that have not. */
	if (offered && !run->offered && run->taken)
		TAILQ_INSERT_HEAD(&scheduler->offers, run, offer);
	else if (offered && !run->offered)
		TAILQ_INSERT_TAIL(&scheduler->offers, run, offer);
	else if (!offered && run->offered)
		TAILQ_REMOVE(&scheduler->offers, run, offer);
	run->offered = offered;
	if (offered)
		pthread_cond_signal(&scheduler->wake);
}

static void begin(struct zdpu_run *run, bool submitted)
{
	run->taken = run->made_ready = 0;
	run->over = run->failed = false;
	run->submitted = submitted;
	for (size_t task = 0; task < run->count; task++) {
		run->needs[task] = run->tasks[task].needs;
		if (!run->needs[task])
			run->ready[run->made_ready++] = task;
	}
}

static void work_on_task(struct zdpu_run *run)
{
	struct zdpu_scheduler *scheduler = run->scheduler;
	size_t task = run->ready[run->taken++];
	struct zdpu_error err;
	int ret;

	set_offered(run, scheduler->share && has_ready(run));
	run->active++;
	pthread_mutex_unlock(&scheduler->lock);
	ret = run->fn(run->context, task, &err);
	pthread_mutex_lock(&scheduler->lock);
	run->active--;

	if (ret && !run->failed) {
		run->failed = true;
		run->error = err;
	}
	zdpu_vec_for_each(successor, &run->tasks[task].successors)
		if (!--run->needs[*successor])
			run->ready[run->made_ready++] = *successor;
}

/* Called with the lock held. Once that is dropped, the run's owner may delete it. */
static void work(struct zdpu_run *run)
{
	while (has_ready(run))
		work_on_task(run);
	set_offered(run, false);
	if (run->active)
		return;
	run->over = true;
	if (run->submitted && run->fd >= 0)
		eventfd_write(run->fd, 1);
	pthread_cond_signal(&run->ended);
}

static void *worker_main(void *argument)
{
	struct zdpu_scheduler *scheduler = argument;

	pthread_mutex_lock(&scheduler->lock);
	while (!scheduler->stopping) {
		if (TAILQ_EMPTY(&scheduler->offers))
			pthread_cond_wait(&scheduler->wake, &scheduler->lock);
		else
			work(TAILQ_FIRST(&scheduler->offers));
	}
	pthread_mutex_unlock(&scheduler->lock);
	return NULL;
}

/* Called with the lock held. */
static int start_workers(struct zdpu_scheduler *scheduler, struct zdpu_error *err)
{
	for (; scheduler->started < scheduler->workers; scheduler->started++) {
		errno = zdpu_thread_start(&scheduler->threads[scheduler->started], worker_main,
					  scheduler);
		if (errno)
			return zdpu_fail_errno(err, "cannot start %u threads", scheduler->workers);
	}
	return 0;
}

struct zdpu_scheduler *zdpu_scheduler_new(unsigned int workers, bool share, struct zdpu_error *err)
{
	struct zdpu_scheduler *scheduler =
		zdpu_calloc(1, sizeof(*scheduler) + workers * sizeof(scheduler->threads[0]), err);

	if (!scheduler)
		return NULL;
	pthread_mutex_init(&scheduler->lock, NULL);
	pthread_cond_init(&scheduler->wake, NULL);
	TAILQ_INIT(&scheduler->offers);
	scheduler->workers = workers;
	scheduler->share = share;
	return scheduler;
}

void zdpu_scheduler_del(struct zdpu_scheduler *scheduler)
{
	if (!scheduler)
		return;
	pthread_mutex_lock(&scheduler->lock);
	scheduler->stopping = true;
	pthread_cond_broadcast(&scheduler->wake);
	pthread_mutex_unlock(&scheduler->lock);
	for (unsigned int i = 0; i < scheduler->started; i++)
		pthread_join(scheduler->threads[i], NULL);
	pthread_cond_destroy(&scheduler->wake);
	pthread_mutex_destroy(&scheduler->lock);
	free(scheduler);
}

static bool is_chain(const struct zdpu_work_item *tasks, size_t count)
{
	for (size_t task = 1; task < count; task++) {
		bool follows = false;

		zdpu_vec_for_each(successor, &tasks[task - 1].successors)
			follows |= *successor == task;
		if (!follows)
			return false;
	}
	return true;
}

struct zdpu_run *zdpu_run_new(struct zdpu_scheduler *scheduler, const struct zdpu_work_item *tasks,
			      size_t count, zdpu_task_fn *fn, void *context, struct zdpu_error *err)
{
	struct zdpu_run *run = zdpu_calloc(1, sizeof(*run) + 2 * count * sizeof(size_t), err);
	pthread_condattr_t monotonic;
	int ret = 0;

	if (!run)
		return NULL;
	*run = (struct zdpu_run){ scheduler, tasks, count, fn, context, .fd = -1 };
	run->needs = (size_t *)(run + 1);
	run->ready = run->needs + count;
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&run->ended, &monotonic);
	pthread_condattr_destroy(&monotonic);

	if (scheduler->share && !is_chain(tasks, count)) {
		pthread_mutex_lock(&scheduler->lock);
		ret = start_workers(scheduler, err);
		pthread_mutex_unlock(&scheduler->lock);
	}
	if (ret) {
		zdpu_run_del(run);
		return NULL;
	}
	return run;
}

void zdpu_run_del(struct zdpu_run *run)
{
	if (!run)
		return;
	if (run->fd >= 0)
		close(run->fd);
	pthread_cond_destroy(&run->ended);
	free(run);
}

int zdpu_run_result(const struct zdpu_run *run, struct zdpu_error *err)
{
	if (!run->failed)
		return 0;
	*err = run->error;
	return err->code;
}

int zdpu_run_execute(struct zdpu_run *run, struct zdpu_error *err)
{
	pthread_mutex_t *lock = &run->scheduler->lock;

	pthread_mutex_lock(lock);
	begin(run, false);
	work(run);
	while (!run->over)
		pthread_cond_wait(&run->ended, lock);
	pthread_mutex_unlock(lock);
	return zdpu_run_result(run, err);
}

int zdpu_run_submit(struct zdpu_run *run, struct zdpu_error *err)
{
	struct zdpu_scheduler *scheduler = run->scheduler;
	int ret;

	pthread_mutex_lock(&scheduler->lock);
	ret = start_workers(scheduler, err);
	if (!ret) {
		begin(run, true);
		set_offered(run, true);
	}
	pthread_mutex_unlock(&scheduler->lock);
	return ret;
}

static struct timespec deadline_after(int milliseconds)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	time.tv_nsec += milliseconds % 1000 * NS_PER_MS;
	time.tv_sec += milliseconds / 1000 + time.tv_nsec / NS_PER_S;
	time.tv_nsec %= NS_PER_S;
	return time;
}

bool zdpu_run_wait(struct zdpu_run *run, int timeout_ms)
{
	struct timespec deadline = deadline_after(timeout_ms > 0 ? timeout_ms : 0);
	pthread_mutex_t *lock = &run->scheduler->lock;
	bool late = false, over;
	eventfd_t count;

	pthread_mutex_lock(lock);
	while (!run->over && !late)
		late = timeout_ms < 0 ? pthread_cond_wait(&run->ended, lock) :
					pthread_cond_timedwait(&run->ended, lock, &deadline);
	over = run->over;
	run->submitted = !over;
	if (over && run->fd >= 0)
		eventfd_read(run->fd, &count);
	pthread_mutex_unlock(lock);
	return over;
}

int zdpu_run_fd(struct zdpu_run *run, struct zdpu_error *err)
{
	int ret;

	pthread_mutex_lock(&run->scheduler->lock);
	if (run->fd < 0)
		run->fd = eventfd(run->submitted && run->over, EFD_CLOEXEC | EFD_NONBLOCK);
	ret = run->fd < 0 ? zdpu_fail_errno(err, "cannot make the request's descriptor") : run->fd;
	pthread_mutex_unlock(&run->scheduler->lock);
	return ret;
}
