// SPDX-License-Identifier: MIT
/* Measures by the wall clock: first one request at a time, and then several in flight. */
#include <math.h>
#include <time.h>

#include <zdpu/detect.h>

#include "cmd/commands.h"
#include "runner.h"
#include "view/tree.h"

#define USUAL_SECONDS 2
/* One for each core to run, one to wait behind it, and two for the host to work on. */
#define USUAL_REQUESTS(cores) (2 * (cores) + 2)
#define MAX_REQUESTS 256
#define LEAST_RUNS 3

struct flight {
	struct zdpu_request *request;
	double start;
};

struct bench {
	struct runner runner;
	struct flight *slots;
	size_t slot_count;
	struct zdpu_frame frame; /* without data unless --frame is given */
	struct zdpu_detection boxes[ZDPU_USUAL_DETECTIONS];
};

struct bench_phase {
	size_t in_flight, runs;
	double *latencies, seconds;
};

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int begin(struct bench *bench, struct flight *slot, struct zdpu_error *err)
{
	slot->start = now();
	if (bench->frame.data && zdpu_request_set_frame(slot->request, 0, &bench->frame, NULL, err))
		return err->code;
	return zdpu_request_submit(slot->request, err);
}

static int end(struct bench *bench, struct flight *slot, struct zdpu_error *err)
{
	if (zdpu_request_wait(slot->request, -1, err))
		return err->code;
	if (zdpu_model_detector(bench->runner.flow.model) &&
	    zdpu_request_detect(slot->request, NULL, bench->boxes, ARRAY_SIZE(bench->boxes), err) <
		    0)
		return err->code;
	return 0;
}

static int compare_times(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

/* Filling and draining the pipeline are timed too, so the rate errs on the low side. */
static int measure(struct bench *bench, struct bench_phase *phase, struct zdpu_error *err)
{
	double seconds = bench->runner.flow.options->seconds ?: USUAL_SECONDS, start = now();
	size_t begun = 0;

	for (;;) {
		bool more = begun < MAX(phase->in_flight, LEAST_RUNS) || now() - start < seconds;
		struct flight *oldest = &bench->slots[phase->runs % phase->in_flight];

		if (more && begun - phase->runs < phase->in_flight) {
			if (begin(bench, &bench->slots[begun++ % phase->in_flight], err))
				return err->code;
			continue;
		}
		if (begun == phase->runs)
			break;
		if (end(bench, oldest, err))
			return err->code;
		append(phase->latencies, phase->runs, now() - oldest->start);
	}
	phase->seconds = now() - start;
	qsort(phase->latencies, phase->runs, sizeof(double), compare_times);
	return 0;
}

static double percentile(const struct bench_phase *phase, double percent)
{
	return phase->latencies[(size_t)ceil(percent / 100 * (double)phase->runs) - 1];
}

/* A ramp of luma, without colour. */
static void make_frame(struct zdpu_frame *frame, const struct options *options)
{
	size_t luma = (size_t)options->frame[0] * options->frame[1];
	uint8_t *data;

	*frame = (struct zdpu_frame){ sizeof(*frame),	 0,
				      ZDPU_PIXELS_NV12,	 options->frame[0],
				      options->frame[1], .bytes = luma * 3 / 2 };
	frame->data = data = xcalloc(frame->bytes, 1);
	for (size_t i = 0; i < frame->bytes; i++)
		data[i] = i < luma ? 16 + i % frame->width * 219 / frame->width : 128;
}

/* Each request runs once before any is timed, so that its memory is in place. */
static int open_slots(struct bench *bench, struct zdpu_error *err)
{
	const struct runner *runner = &bench->runner;
	const struct options *options = runner->flow.options;
	size_t count =
		options->requests ?: USUAL_REQUESTS(zdpu_device_info(runner->flow.device)->cores);

	if (count > MAX_REQUESTS)
		return fail(err, WRONG_CALL, "--requests is at most %d", MAX_REQUESTS);
	bench->slots = xcalloc(count, sizeof(*bench->slots));
	while (bench->slot_count < count) {
		struct flight *slot = &bench->slots[bench->slot_count++];

		slot->request = zdpu_request_new(runner->flow.model, err);
		if (!slot->request ||
		    (runner->samples &&
		     zdpu_samples_set_inputs(runner->samples,
					     (bench->slot_count - 1) % runner->info->runs,
					     slot->request, err)) ||
		    begin(bench, slot, err) || end(bench, slot, err))
			return err->code;
	}
	return 0;
}

static const char *kind_of(const struct workflow *flow)
{
	static const char *const kinds[] = { [ZDPU_DEVICE_DPU] = "dpu",
					     [ZDPU_DEVICE_EMULATOR] = "emulator",
					     [ZDPU_DEVICE_REFERENCE] = "cpu" };

	if (!zdpu_model_info(flow->model)->fingerprint)
		return "cpu";
	return kinds[zdpu_device_info(flow->device)->kind];
}

static struct json_object *phase_json(const struct bench_phase *phase)
{
	static const int percents[] = { 50, 90, 99 };
	struct json_object *object = need(json_object_new_object());

	set_member(object, "requests", json_object_new_uint64(phase->in_flight));
	set_member(object, "runs", json_object_new_uint64(phase->runs));
	set_member(object, "runs_per_second",
		   json_object_new_double((double)phase->runs / phase->seconds));
	for (size_t i = 0; i < ARRAY_SIZE(percents); i++)
		set_member(object, phrase("p%d_ms", percents[i]).text,
			   json_object_new_double(1000 * percentile(phase, percents[i])));
	set_member(object, "max_ms", json_object_new_double(1000 * percentile(phase, 100)));
	return object;
}

static void print_json(const struct workflow *flow, const struct bench_phase *phases)
{
	struct json_object *object = need(json_object_new_object());

	set_member(object, "device", json_object_new_string(zdpu_device_info(flow->device)->name));
	set_member(object, "kind", json_object_new_string(kind_of(flow)));
	set_member(object, "latency", phase_json(&phases[0]));
	set_member(object, "throughput", phase_json(&phases[1]));
	put_json(stdout, object);
	json_object_put(object);
}

static void print_text(const struct bench *bench, const struct bench_phase *phases)
{
	const struct workflow *flow = &bench->runner.flow;
	const struct zdpu_device_info *device = zdpu_device_info(flow->device);

	if (!strcmp(kind_of(flow), "dpu"))
		printf("Measured on the DPU %s, a %s with %u core%s.\n", device->name,
		       target_text(device->fingerprint).text, device->cores, plural(device->cores));
	else
		printf("Measured on %s. That says nothing of a DPU, whose time 'zdpu inspect' models.\n",
		       strcmp(kind_of(flow), "cpu") ? "the emulator" : "this machine's CPU alone");
	if (bench->frame.data)
		printf("Each run starts from a %ux%u NV12 frame.\n", bench->frame.width,
		       bench->frame.height);
	if (zdpu_model_detector(flow->model))
		puts("Each run ends at boxes.");
	printf("\nIn flight  Runs/s     Median     90%%        99%%        Longest    Runs\n");
	for (const struct bench_phase *p = phases; p < phases + 2; p++)
		printf("%-9zu  %-9.1f  %-9s  %-9s  %-9s  %-9s  %zu\n", p->in_flight,
		       (double)p->runs / p->seconds, time_text(percentile(p, 50)).text,
		       time_text(percentile(p, 90)).text, time_text(percentile(p, 99)).text,
		       time_text(percentile(p, 100)).text, p->runs);
}

static int run_phases(struct bench *bench, struct zdpu_error *err)
{
	struct bench_phase phases[2] = { { 1 }, { bench->slot_count } };
	int ret = measure(bench, &phases[0], err) ?: measure(bench, &phases[1], err);

	if (!ret && given(bench->runner.flow.options, OPT(JSON)))
		print_json(&bench->runner.flow, phases);
	else if (!ret)
		print_text(bench, phases);
	free(phases[0].latencies);
	free(phases[1].latencies);
	return ret;
}

static int bench_main(const struct options *given_options, struct zdpu_error *err)
{
	struct options options = *given_options;
	struct bench bench = { .runner.flow.options = &options };
	int ret;

	if (given(&options, OPT(FRAME)) && given(&options, OPT(INPUT)))
		return fail(err, WRONG_CALL, "give --frame or --input, not both");
	options.only_timing = true;
	if (given(&options, OPT(FRAME)))
		make_frame(&bench.frame, &options);
	ret = given(&options, OPT(INPUT)) ? runner_open(&bench.runner, &options, err) :
					    workflow_load(&bench.runner.flow, err);
	if (!ret)
		ret = open_slots(&bench, err) ?: run_phases(&bench, err);
	for (size_t i = 0; i < bench.slot_count; i++)
		zdpu_request_del(bench.slots[i].request);
	free(bench.slots);
	free(bench.frame.data);
	runner_fini(&bench.runner);
	return ret;
}

const struct command bench_command = {
	.name = "bench",
	.usage = "MODEL [--requests N] [--seconds X] [--frame WxH] [--json]",
	.summary = "measure latency and throughput",
	.details = "Measures a model by the wall clock, first one run at a time and then with "
		   "several in flight, and says whether a DPU or the emulator ran it. The inputs "
		   "are zeros, or those of -i; with --frame, converting a camera's frame is timed "
		   "too. A float model needs no --calib.",
	.operands = ONE_MODEL,
	.accepted = OPT(INPUT) | OPT(JSON) | OPT(REQUESTS) | OPT(SECONDS) | OPT(FRAME) | OPTS_MODEL,
	.run = bench_main,
};
