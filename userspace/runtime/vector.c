// SPDX-License-Identifier: MIT
/* Conformance vectors on a device, by the same way as any other job. */
#include "runtime/vector.h"

#include "base/blob.h"
#include "runtime/device.h"

static int fill_region(struct zdpu_job *job, const struct zdpu_vector *vector, int region,
		       struct zdpu_error *err)
{
	size_t size = vector->regions[region].size;

	job->regions[region].written = true;
	job->regions[region].memory = zdpu_memory_from(job->program->backend, size,
						       vector->regions[region].initial, size, err);
	return job->regions[region].memory ? 0 : err->code;
}

static int check_region(struct zdpu_job *job, const struct zdpu_vector *vector, int region,
			struct zdpu_error *err)
{
	struct zdpu_memory *memory = job->regions[region].memory;
	int ret = zdpu_memory_sync(job->program->backend, memory, 0, vector->regions[region].size,
				   ZDPU_SYNC_FOR_CPU, err);

	return ret ? ret : zdpu_vector_compare(vector, region, memory->data, err);
}

static int run_job(struct zdpu_job *job, const struct zdpu_vector *vector,
		   struct zdpu_part_stats *stats, struct zdpu_error *err)
{
	struct zdpu_backend *backend = job->program->backend;
	int ret = 0;

	for (int i = 0; i < ZDPU_REGIONS && !ret; i++)
		if (vector->regions[i].size)
			ret = fill_region(job, vector, i, err);
	if (!ret)
		ret = backend->ops->submit(job, err);
	if (!ret)
		ret = backend->ops->wait(job, stats, err);

	for (int i = 0; i < ZDPU_REGIONS; i++) {
		if (!ret && job->regions[i].memory && vector->regions[i].expected)
			ret = check_region(job, vector, i, err);
		zdpu_memory_del(backend, job->regions[i].memory);
		job->regions[i].memory = NULL;
	}
	return ret;
}

int zdpu_backend_run_vector(struct zdpu_backend *backend, const struct zdpu_vector *vector,
			    struct zdpu_part_stats *stats, struct zdpu_error *err)
{
	struct zdpu_backend_program *program;
	struct zdpu_job *job;
	int ret;

	program = backend->ops->program_new(backend, &vector->target, vector->code,
					    vector->code_size, err);
	if (!program)
		return err->code;
	job = backend->ops->job_new(program, err);
	ret = job ? run_job(job, vector, stats, err) : err->code;
	if (job)
		backend->ops->job_del(job);
	backend->ops->program_del(program);
	return ret;
}

static int run_file(struct zdpu_device *device, const struct zdpu_blob *file,
		    struct zdpu_error *err)
{
	struct zdpu_part_stats stats = { 0 };
	struct zdpu_target target;
	struct zdpu_vector vector;

	if (device->info.kind == ZDPU_DEVICE_REFERENCE)
		return zdpu_fail(err, -ENOTSUP, "the reference interpreter runs no instructions");
	if (zdpu_device_expect_own(device, err) ||
	    zdpu_vector_parse(&vector, file->data, file->size, err) ||
	    zdpu_device_target(device, vector.target.fingerprint, false, &target, err))
		return err->code;
	/* Directly, since junk in the banks makes a sharper test than a new job's zeroes. */
	if (device->info.kind == ZDPU_DEVICE_EMULATOR)
		return zdpu_vector_emulate(&vector, zdpu_simd_best(), device->pool, err);
	return zdpu_backend_run_vector(device->backend, &vector, &stats, err);
}

int zdpu_device_run_vector(struct zdpu_device *device, const char *path, struct zdpu_error *err)
{
	struct zdpu_blob *file;
	int ret;

	err = zdpu_error_or_local(err);
	file = zdpu_blob_map(path, err);
	if (!file)
		return err->code;
	ret = run_file(device, file, err);
	zdpu_blob_put(file);
	return ret ? zdpu_wrap(err, "%s", path) : 0;
}
