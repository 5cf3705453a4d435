/* SPDX-License-Identifier: MIT */
/* Runs graphs of tasks: each starts when those it needs have ended, on whichever thread is free. */
#ifndef ZDPU_RUNTIME_SCHEDULER_H
#define ZDPU_RUNTIME_SCHEDULER_H

#include "base/memory.h"

struct zdpu_scheduler;
/* One graph of tasks, to be run again and again, by one thread at a time. */
struct zdpu_run;

struct zdpu_work_item {
	size_t needs; /* how often it is listed as a successor */
	ZDPU_VEC(size_t) successors;
};

typedef int zdpu_task_fn(void *context, size_t task, struct zdpu_error *err);

/* Without @share, the tasks of one run never overlap. No thread starts yet. */
struct zdpu_scheduler *zdpu_scheduler_new(unsigned int workers, bool share, struct zdpu_error *err);
void zdpu_scheduler_del(struct zdpu_scheduler *scheduler);

/* @tasks are in an order that can be run, and must outlive the run. */
struct zdpu_run *zdpu_run_new(struct zdpu_scheduler *scheduler, const struct zdpu_work_item *tasks,
			      size_t count, zdpu_task_fn *fn, void *context,
			      struct zdpu_error *err);
/* It must not be under way. */
void zdpu_run_del(struct zdpu_run *run);

/* Works on the calling thread until the run is over. The first task to fail ends it. */
int zdpu_run_execute(struct zdpu_run *run, struct zdpu_error *err);
/* Leaves the work to the scheduler's threads, and starts them if this is their first. */
int zdpu_run_submit(struct zdpu_run *run, struct zdpu_error *err);
/* Whether a submitted run ended in time. A negative timeout has no end. */
bool zdpu_run_wait(struct zdpu_run *run, int timeout_ms);
/* That of a run which has ended. */
int zdpu_run_result(const struct zdpu_run *run, struct zdpu_error *err);
/* An eventfd that is readable from the end of a submitted run until it is waited for. */
int zdpu_run_fd(struct zdpu_run *run, struct zdpu_error *err);

#endif
