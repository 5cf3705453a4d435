// SPDX-License-Identifier: MIT
/* Everything about the runtime that involves threads. `make test-tsan` runs it too. */
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <time.h>

#include "executables.h"
#include "support.h"

#define THREADS 8
#define ROUNDS 24
/* Only a failing test waits this long. */
#define PATIENCE_S 120

/* The CPU part comes first in the list, but the DPU part does not need it. */
static const char branches[] = "input %x: fix8@4[1,24,24,16]\n"
			       "const %w: fix8@9[16,3,3,16] = random(1)\n"
			       "%a: fix8@4[1,24,24,16] = custom(%x) text=\"Gate\" part=0\n"
			       "%b: fix8@3 = conv(%x, %w) pad_before=[1,1] pad_after=[1,1] part=1\n"
			       "%c: fix8@4 = conv(%x, %w) pad_before=[1,1] pad_after=[1,1] part=2\n"
			       "%d: fix8@3 = add(%a, %b) part=3\n"
			       "%e: fix8@2 = add(%c, %d) part=3\n"
			       "%y = convert(%e)\n"
			       "output %y\n";
#define OUTPUT_BYTES (24 * 24 * 16 * sizeof(float))

struct fixture {
	struct zdpu_model *model;
	bool gated;
	sem_t entered, open;
	int result;
};

static bool wait_patiently(sem_t *semaphore)
{
	struct timespec deadline = { time(NULL) + PATIENCE_S };

	return !sem_timedwait(semaphore, &deadline);
}

/* Copies its input, once the test lets it. */
static int gate(void *context, const struct zdpu_custom_call *call, struct zdpu_error *err)
{
	struct fixture *f = context;

	if (f->gated) {
		sem_post(&f->entered);
		if (!wait_patiently(&f->open))
			return zdpu_fail(err, -ETIME, "nobody opened it");
	}
	memcpy(call->outputs[0].data, call->inputs[0].data, call->inputs[0].bytes);
	return f->result ? zdpu_fail(err, f->result, "as planned") : 0;
}

static void set_up(struct fixture *f, const char *name, unsigned int threads)
{
	struct zdpu_custom_op op = {
		.size = sizeof(op), .type = "Gate", .context = f, .run = gate
	};
	struct zdpu_device_options options = { .size = sizeof(options), .threads = threads };
	struct zdpu_blob *file = file_of(image_from_text(branches, "cdcd"));
	struct zdpu_error err;
	struct zdpu_device *device = zdpu_device_open(name, &options, &err);
	struct zdpu_registry *registry = zdpu_registry_new(&err);

	assert_made(device && registry, &err);
	assert_ok(zdpu_registry_add(registry, &op, &err), &err);
	*f = (struct fixture){ .model = load_file(device, file, registry) };
	sem_init(&f->entered, 0, 0);
	sem_init(&f->open, 0, 0);
	zdpu_registry_del(registry);
	zdpu_device_close(device);
	zdpu_blob_put(file);
}

static struct zdpu_request *new_request(const struct fixture *f)
{
	struct zdpu_error err;
	struct zdpu_request *request = zdpu_request_new(f->model, &err);

	assert_made(request, &err);
	return request;
}

static void open_after_dpu_part(void *context, unsigned int part, const char *name,
				const struct zdpu_array *array)
{
	struct fixture *f = context;

	if (part == 1 && wait_patiently(&f->entered))
		sem_post(&f->open);
}

/* The CPU part cannot end until the DPU part has, so running them in order would never finish. */
static void cpu_and_dpu_parts_overlap(void **state)
{
	const struct zdpu_part_stats *cpu, *dpu, *join;
	struct zdpu_request *request;
	struct zdpu_error err;
	struct fixture f;

	set_up(&f, "emu", 2);
	f.gated = true;
	request = new_request(&f);
	zdpu_request_observe(request, open_after_dpu_part, &f);
	assert_ok(zdpu_request_run(request, &err), &err);

	cpu = zdpu_request_part_stats(request, 0);
	dpu = zdpu_request_part_stats(request, 1);
	join = zdpu_request_part_stats(request, 3);
	assert_true(dpu->start_ns < dpu->end_ns && dpu->end_ns <= cpu->end_ns);
	assert_true(cpu->end_ns <= join->start_ns);
	zdpu_request_del(request);
	zdpu_model_del(f.model);
}

static bool readable(int fd, int timeout_ms)
{
	return poll(&(struct pollfd){ fd, POLLIN }, 1, timeout_ms) == 1;
}

static void the_descriptor_follows_a_submitted_run(void **state)
{
	struct zdpu_request *request;
	struct zdpu_error err;
	struct fixture f;
	int fd;

	set_up(&f, "emu", 1);
	request = new_request(&f);
	fd = zdpu_request_fd(request, &err);
	assert_made(fd >= 0, &err);
	assert_ok(zdpu_request_run(request, &err), &err);
	assert_false(readable(fd, 0));
	assert_int_equal(zdpu_request_wait(request, 0, &err), -EINVAL);

	f.gated = true;
	assert_ok(zdpu_request_submit(request, &err), &err);
	assert_true(wait_patiently(&f.entered));
	assert_false(readable(fd, 0));
	assert_int_equal(zdpu_request_wait(request, 0, &err), -EAGAIN);
	assert_int_equal(zdpu_request_wait(request, 5, &err), -EAGAIN);
	assert_int_equal(zdpu_request_submit(request, &err), -EBUSY);
	assert_int_equal(zdpu_request_run(request, &err), -EBUSY);
	assert_int_equal(zdpu_request_bind_input(request, 0, NULL, 0, &err), -EBUSY);
	assert_null(zdpu_request_input(request, 0));

	sem_post(&f.open);
	assert_true(readable(fd, PATIENCE_S * 1000));
	assert_ok(zdpu_request_wait(request, 0, &err), &err);
	assert_false(readable(fd, 0));
	zdpu_request_del(request);
	zdpu_model_del(f.model);
}

static void requests_are_pipelined(void **state)
{
	struct zdpu_request *requests[3];
	struct zdpu_error err;
	struct fixture f;

	set_up(&f, "emu", ARRAY_SIZE(requests));
	f.gated = true;
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
		requests[i] = new_request(&f);
		assert_ok(zdpu_request_submit(requests[i], &err), &err);
	}
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
		assert_true(wait_patiently(&f.entered));
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
		sem_post(&f.open);
	/* A descriptor that is asked for late works too, and deleting a request waits for it. */
	assert_true(readable(zdpu_request_fd(requests[0], &err), PATIENCE_S * 1000));
	zdpu_model_del(f.model);
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
		zdpu_request_del(requests[i]);
}

static void a_failure_ends_one_run_only(void **state)
{
	struct zdpu_request *request;
	struct zdpu_error err;
	struct fixture f;

	set_up(&f, "emu", 3);
	request = new_request(&f);
	f.result = -EDOM;
	for (int round = 0; round < ROUNDS; round++) {
		assert_int_equal(zdpu_request_run(request, &err), -EDOM);
		assert_ok(zdpu_request_submit(request, &err), &err);
		assert_int_equal(zdpu_request_wait(request, -1, &err), -EDOM);
	}
	assert_message(&err, "node 'a'");
	assert_message(&err, "as planned");
	assert_int_equal(zdpu_request_part_stats(request, 3)->start_ns, 0);
	f.result = 0;
	assert_ok(zdpu_request_run(request, &err), &err);
	zdpu_request_del(request);
	zdpu_model_del(f.model);
}

struct client {
	pthread_t thread;
	struct zdpu_model *model;
	int number, right;
	char expected[OUTPUT_BYTES];
};

/* Makes and deletes requests too, as that touches the device. */
static void *client_main(void *argument)
{
	struct client *client = argument;
	struct zdpu_request *request = NULL;
	struct zdpu_error err;

	for (int round = 0; round < ROUNDS; round++) {
		int ret;

		if (round % 8 == 0) {
			zdpu_request_del(request);
			request = zdpu_request_new(client->model, &err);
		}
		if (!request)
			break;
		fill_inputs(client->model, request, client->number);
		ret = round % 2				 ? zdpu_request_run(request, &err) :
		      zdpu_request_submit(request, &err) ?:
							   zdpu_request_wait(request, -1, &err);
		client->right += !ret && !memcmp(zdpu_request_output(request, 0), client->expected,
						 OUTPUT_BYTES);
	}
	zdpu_request_del(request);
	return NULL;
}

static void one_model_serves_eight_threads(void **state)
{
	static struct client clients[THREADS];
	struct fixture reference, f;
	struct zdpu_request *request;
	struct zdpu_error err;

	set_up(&reference, "ref", 1);
	set_up(&f, "emu", 3);
	request = new_request(&reference);
	for (int i = 0; i < THREADS; i++) {
		clients[i] = (struct client){ .model = f.model, .number = i };
		fill_inputs(reference.model, request, i);
		assert_ok(zdpu_request_run(request, &err), &err);
		memcpy(clients[i].expected, zdpu_request_output(request, 0), OUTPUT_BYTES);
	}
	assert_memory_not_equal(clients[0].expected, clients[1].expected, OUTPUT_BYTES);

	for (int i = 0; i < THREADS; i++)
		assert_int_equal(pthread_create(&clients[i].thread, NULL, client_main, &clients[i]),
				 0);
	for (int i = 0; i < THREADS; i++)
		pthread_join(clients[i].thread, NULL);
	for (int i = 0; i < THREADS; i++)
		assert_int_equal(clients[i].right, ROUNDS);
	zdpu_request_del(request);
	zdpu_model_del(reference.model);
	zdpu_model_del(f.model);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cpu_and_dpu_parts_overlap),
		cmocka_unit_test(the_descriptor_follows_a_submitted_run),
		cmocka_unit_test(requests_are_pipelined),
		cmocka_unit_test(a_failure_ends_one_run_only),
		cmocka_unit_test(one_model_serves_eight_threads),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
