/* SPDX-License-Identifier: MIT */
/* The memory and the state of one inference. */
#ifndef ZDPU_RUNTIME_REQUEST_H
#define ZDPU_RUNTIME_REQUEST_H

#include <zdpu/preprocess.h>

#include "cpu/boxes.h"
#include "runtime/dmabuf.h"
#include "runtime/model.h"

struct zdpu_request_step {
	void *instance;
	struct zdpu_part_stats stats;
	bool skipped; /* it converts an input, and zdpu_request_set_pixels() has done its work */
};

/* The picture that an input was made from. Its width is 0 if there was none. */
struct zdpu_origin {
	uint32_t width, height;
	struct zdpu_fit fit;
};

/* What the caller has bound to an input or output of the model. */
struct zdpu_request_port {
	struct zdpu_memory bound; /* no data if there is nothing */
	struct zdpu_dmabuf dmabuf;
	bool host_reads_dmabuf;
	struct zdpu_request_step
		*converter;	    /* the step that zdpu_request_set_pixels() can stand in for */
	struct zdpu_fitter *fitter; /* of the latest frame */
	struct zdpu_origin origin;
};

struct zdpu_request {
	struct zdpu_model *model;
	struct zdpu_arena arena;
	struct zdpu_value *values;
	struct zdpu_value *saved; /* those of a part's ports, while it runs alone */
	struct zdpu_request_step *steps;
	struct zdpu_request_port *inputs, *outputs;
	struct zdpu_run *run;
	bool submitted;

	/* The working memory of zdpu_request_detect(). */
	const void **output_data;
	struct zdpu_candidate *candidates;

	pthread_mutex_t observer_lock; /* makes the calls one at a time */
	zdpu_part_observer_fn *observer;
	void *observer_context;
};

/* Fails with -EBUSY between a submit and its wait, and with -ECHILD after fork(). */
int zdpu_request_expect_idle(const struct zdpu_request *request, struct zdpu_error *err);

/* These set up the ports once every value has a home, and give up what is bound to them. */
int zdpu_request_ports_init(struct zdpu_request *request, struct zdpu_error *err);
void zdpu_request_ports_fini(struct zdpu_request *request);
/* These surround every run. */
int zdpu_request_ports_begin(struct zdpu_request *request, struct zdpu_error *err);
void zdpu_request_ports_end(struct zdpu_request *request);

#endif
