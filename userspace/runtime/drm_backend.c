// SPDX-License-Identifier: MIT
/* The back end for the kernel driver. A run is one submit and one wait, and allocates nothing. */
#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xf86drm.h>

#include "runtime/backend.h"
#include "runtime/drm_device.h"

#define NS_PER_MS 1000000

struct drm_backend {
	struct zdpu_backend base;
	int fd;
	char *path;
	struct drm_zdpu_device_info info;

	/* Importing a dma-buf again gives the same handle, which must then be closed only once. */
	pthread_mutex_t imports_lock;
	struct drm_memory *imports;
};

struct drm_memory {
	struct zdpu_memory base;
	uint32_t handle;

	/* Of an import. */
	unsigned int users;
	struct drm_memory *next;
};

struct drm_program {
	struct zdpu_backend_program base;
	uint32_t handle;
};

struct drm_job {
	struct zdpu_job base;
	uint32_t syncobj;
};

static struct drm_backend *to_drm(struct zdpu_backend *backend)
{
	return container_of(backend, struct drm_backend, base);
}

static struct drm_memory *to_memory(struct zdpu_memory *memory)
{
	return container_of(memory, struct drm_memory, base);
}

static struct drm_program *to_program(struct zdpu_backend_program *program)
{
	return container_of(program, struct drm_program, base);
}

static struct drm_job *to_job(struct zdpu_job *job)
{
	return container_of(job, struct drm_job, base);
}

/* For the errors that any call can meet. */
/* libdrm has this only from 2.4.109, which came after the first releases of honister. */
static void close_handle(int fd, uint32_t handle)
{
	drmIoctl(fd, DRM_IOCTL_GEM_CLOSE, &(struct drm_gem_close){ .handle = handle });
}

static int fail_with(struct drm_backend *drm, int errnum, const char *action,
		     struct zdpu_error *err)
{
	const char *why = strerror(errnum);

	if (errnum == ENODEV)
		why = "the device has been removed";
	else if (errnum == EIO)
		why = "every core has hung and could not be reset; load the bitstream again";
	return zdpu_fail(err, -errnum, "%s: cannot %s: %s", drm->path, action, why);
}

static int create_buffer(struct drm_backend *drm, struct drm_memory *memory, struct zdpu_error *err)
{
	/* The CPU reads outputs, which through a write-combined mapping is very slow. */
	struct drm_zdpu_create_bo create = {
		.size = memory->base.size ?: 1,
		.flags = DRM_ZDPU_BO_CACHED,
	};

	if (!drmIoctl(drm->fd, DRM_IOCTL_ZDPU_CREATE_BO, &create)) {
		memory->handle = create.handle;
		return 0;
	}
	if (errno != ENOMEM && errno != E2BIG)
		return fail_with(drm, errno, "create a buffer", err);
	return zdpu_fail(
		err, -ENOMEM,
		"%s: cannot get %zu bytes of contiguous memory; 'zdpu doctor' shows how much there is, and the kernel's cma= option sets it",
		drm->path, memory->base.size);
}

static int map_buffer(struct drm_backend *drm, struct drm_memory *memory, struct zdpu_error *err)
{
	struct drm_zdpu_mmap_offset map = { .handle = memory->handle };

	if (drmIoctl(drm->fd, DRM_IOCTL_ZDPU_MMAP_OFFSET, &map))
		return fail_with(drm, errno, "map a buffer", err);
	memory->base.data = mmap64(NULL, memory->base.size ?: 1, PROT_READ | PROT_WRITE, MAP_SHARED,
				   drm->fd, map.offset);
	return memory->base.data == MAP_FAILED ? fail_with(drm, errno, "map a buffer", err) : 0;
}

static struct zdpu_memory *drm_memory_new(struct zdpu_backend *backend, size_t size,
					  struct zdpu_error *err)
{
	struct drm_memory *memory = zdpu_calloc(1, sizeof(*memory), err);
	struct drm_backend *drm = to_drm(backend);

	if (!memory)
		return NULL;
	memory->base.size = size;
	if (create_buffer(drm, memory, err))
		goto free_memory;
	if (map_buffer(drm, memory, err))
		goto close_handle;
	return &memory->base;

close_handle:
	close_handle(drm->fd, memory->handle);
free_memory:
	free(memory);
	return NULL;
}

static struct drm_memory *import_locked(struct drm_backend *drm, int fd, struct zdpu_error *err)
{
	off_t size = lseek(fd, 0, SEEK_END);
	struct drm_memory *memory;
	uint32_t handle;

	if (size < 0 || drmPrimeFDToHandle(drm->fd, fd, &handle)) {
		fail_with(drm, errno, "import the dma-buf", err);
		return NULL;
	}

	for (memory = drm->imports; memory; memory = memory->next) {
		if (memory->handle == handle) {
			memory->users++;
			return memory;
		}
	}

	memory = zdpu_calloc(1, sizeof(*memory), err);
	if (!memory) {
		close_handle(drm->fd, handle);
		return NULL;
	}
	*memory = (struct drm_memory){ { NULL, size }, handle, 1, drm->imports };
	drm->imports = memory;
	return memory;
}

static struct zdpu_memory *drm_memory_import(struct zdpu_backend *backend, int fd,
					     struct zdpu_error *err)
{
	struct drm_backend *drm = to_drm(backend);
	struct drm_memory *memory;

	/* A caller's tensor may lie anywhere in its dma-buf. */
	if (drm->info.offset_alignment > 1) {
		zdpu_error_set(err, -EOPNOTSUPP, "%s: regions must be aligned to %u bytes",
			       drm->path, drm->info.offset_alignment);
		return NULL;
	}

	pthread_mutex_lock(&drm->imports_lock);
	memory = import_locked(drm, fd, err);
	pthread_mutex_unlock(&drm->imports_lock);
	return memory ? &memory->base : NULL;
}

static void put_import(struct drm_backend *drm, struct drm_memory *memory)
{
	struct drm_memory **link = &drm->imports;

	pthread_mutex_lock(&drm->imports_lock);
	if (!--memory->users) {
		while (*link != memory)
			link = &(*link)->next;
		*link = memory->next;
		close_handle(drm->fd, memory->handle);
		free(memory);
	}
	pthread_mutex_unlock(&drm->imports_lock);
}

static void drm_memory_del(struct zdpu_backend *backend, struct zdpu_memory *memory)
{
	if (!memory->data) {
		put_import(to_drm(backend), to_memory(memory));
		return;
	}
	munmap(memory->data, memory->size ?: 1);
	close_handle(to_drm(backend)->fd, to_memory(memory)->handle);
	free(to_memory(memory));
}

static int drm_memory_sync(struct zdpu_backend *backend, struct zdpu_memory *memory, size_t offset,
			   size_t size, enum zdpu_sync direction, struct zdpu_error *err)
{
	struct drm_backend *drm = to_drm(backend);
	struct drm_zdpu_sync_bo sync = {
		.handle = to_memory(memory)->handle,
		.direction = direction == ZDPU_SYNC_FOR_DEVICE ? DRM_ZDPU_SYNC_FOR_DEVICE :
								 DRM_ZDPU_SYNC_FOR_CPU,
		.offset = offset,
		.size = size,
	};

	if (drmIoctl(drm->fd, DRM_IOCTL_ZDPU_SYNC_BO, &sync))
		return fail_with(drm, errno, "synchronise a buffer", err);
	return 0;
}

static const char *refusal_text(uint32_t refusal)
{
	static const char *const texts[] = {
		[DRM_ZDPU_REFUSAL_OPCODE] = "there is no such opcode",
		[DRM_ZDPU_REFUSAL_RESERVED] = "a reserved bit is set",
		[DRM_ZDPU_REFUSAL_ILLEGAL] = "it is not legal on this target",
		[DRM_ZDPU_REFUSAL_DEADLOCK] =
			"no earlier instruction sends the token that it takes",
		[DRM_ZDPU_REFUSAL_OVERFLOW] = "it leaves too many tokens pending",
		[DRM_ZDPU_REFUSAL_UNBALANCED] = "a token is left over at END",
		[DRM_ZDPU_REFUSAL_UNORDERED] = "no token orders it before END",
		[DRM_ZDPU_REFUSAL_UNTERMINATED] = "the stream has no END",
		[DRM_ZDPU_REFUSAL_TRAILING] = "it follows END",
	};

	return refusal < ARRAY_SIZE(texts) ? texts[refusal] : "it breaks a newer rule";
}

static int fail_program(struct drm_backend *drm, const struct drm_zdpu_create_program *create,
			struct zdpu_error *err)
{
	if (create->refusal)
		return zdpu_fail(err, -EINVAL, "%s refuses the instruction at byte %u: %s",
				 drm->path, create->refusal_offset, refusal_text(create->refusal));
	if (errno == E2BIG)
		return zdpu_fail(
			err, -E2BIG,
			"%s: the program has %llu bytes, and the limit is %llu; cut the model with {outputs}",
			drm->path, create->size, drm->info.max_program_size);
	if (errno == ENOSPC)
		return zdpu_fail(
			err, -ENOSPC,
			"%s: programs may take %llu bytes together; release a model, or open the device again",
			drm->path, drm->info.program_budget);
	return fail_with(drm, errno, "load the program", err);
}

static struct zdpu_backend_program *drm_program_new(struct zdpu_backend *backend,
						    const struct zdpu_target *target,
						    const void *code, size_t size,
						    struct zdpu_error *err)
{
	struct drm_zdpu_create_program create = { .code = (uintptr_t)code, .size = size };
	struct drm_program *program = zdpu_calloc(1, sizeof(*program), err);
	struct drm_backend *drm = to_drm(backend);

	if (!program)
		return NULL;
	if (drmIoctl(drm->fd, DRM_IOCTL_ZDPU_CREATE_PROGRAM, &create)) {
		fail_program(drm, &create, err);
		free(program);
		return NULL;
	}
	*program = (struct drm_program){ { backend }, create.handle };
	return &program->base;
}

static void drm_program_del(struct zdpu_backend_program *program)
{
	close_handle(to_drm(program->backend)->fd, to_program(program)->handle);
	free(to_program(program));
}

static struct zdpu_job *drm_job_new(struct zdpu_backend_program *program, struct zdpu_error *err)
{
	struct drm_job *job = zdpu_calloc(1, sizeof(*job), err);
	struct drm_backend *drm = to_drm(program->backend);

	if (!job)
		return NULL;
	if (drmSyncobjCreate(drm->fd, 0, &job->syncobj)) {
		fail_with(drm, errno, "create a syncobj", err);
		free(job);
		return NULL;
	}
	job->base.program = program;
	return &job->base;
}

static void drm_job_del(struct zdpu_job *job)
{
	drmSyncobjDestroy(to_drm(job->program->backend)->fd, to_job(job)->syncobj);
	free(to_job(job));
}

static int drm_submit(struct zdpu_job *job, struct zdpu_error *err)
{
	struct drm_zdpu_syncobj done = { to_job(job)->syncobj, DRM_ZDPU_SYNCOBJ_SIGNAL };
	struct drm_backend *drm = to_drm(job->program->backend);
	struct drm_zdpu_region regions[ZDPU_REGIONS] = {};
	struct drm_zdpu_submit submit = {
		.program = to_program(job->program)->handle,
		.regions = (uintptr_t)regions,
		.region_count = ARRAY_SIZE(regions),
		.region_size = sizeof(regions[0]),
		.syncobjs = (uintptr_t)&done,
		.syncobj_count = 1,
		.syncobj_size = sizeof(done),
	};

	for (int i = 0; i < ZDPU_REGIONS; i++) {
		if (job->regions[i].memory) {
			regions[i].handle = to_memory(job->regions[i].memory)->handle;
			regions[i].offset = job->regions[i].offset;
		}
	}

	if (!drmIoctl(drm->fd, DRM_IOCTL_ZDPU_SUBMIT, &submit))
		return 0;
	if (errno == ERANGE)
		return zdpu_fail(err, -EFAULT, "%s: the program reaches outside one of its buffers",
				 drm->path);
	return fail_with(drm, errno, "submit the job", err);
}

/* The driver bounds every job, so the wait needs no deadline of its own. */
static int drm_wait(struct zdpu_job *job, struct zdpu_part_stats *stats, struct zdpu_error *err)
{
	struct drm_zdpu_wait wait = { .syncobj = to_job(job)->syncobj, .deadline_ns = INT64_MAX };
	struct drm_backend *drm = to_drm(job->program->backend);

	if (drmIoctl(drm->fd, DRM_IOCTL_ZDPU_WAIT, &wait))
		return fail_with(drm, errno, "wait for the job", err);

	stats->cycles = wait.cycles;
	stats->core = wait.core;
	memcpy(stats->started, wait.started, sizeof(stats->started));
	memcpy(stats->finished, wait.finished, sizeof(stats->finished));

	if (wait.status == -ETIMEDOUT)
		return zdpu_fail(err, -ETIMEDOUT,
				 "%s: core %u hung, and was given up after %llu ms", drm->path,
				 wait.core, (wait.end_ns - wait.start_ns) / NS_PER_MS);
	return wait.status ? fail_with(drm, -wait.status, "run the job", err) : 0;
}

static void drm_close(struct zdpu_backend *backend)
{
	struct drm_backend *drm = to_drm(backend);

	if (drm->fd >= 0)
		close(drm->fd);
	pthread_mutex_destroy(&drm->imports_lock);
	free(drm->path);
	free(drm);
}

static const struct zdpu_backend_ops drm_ops = {
	.close = drm_close,
	.memory_new = drm_memory_new,
	.memory_import = drm_memory_import,
	.memory_del = drm_memory_del,
	.memory_sync = drm_memory_sync,
	.program_new = drm_program_new,
	.program_del = drm_program_del,
	.job_new = drm_job_new,
	.job_del = drm_job_del,
	.submit = drm_submit,
	.wait = drm_wait,
};

static struct zdpu_backend *open_path(const char *path, struct zdpu_error *err)
{
	struct drm_backend *drm = zdpu_calloc(1, sizeof(*drm), err);

	if (!drm)
		return NULL;
	pthread_mutex_init(&drm->imports_lock, NULL);
	drm->path = zdpu_strdup(path, err);
	drm->fd = drm->path ? zdpu_drm_open(path, &drm->info, err) : -ENOMEM;
	if (drm->fd < 0) {
		drm_close(&drm->base);
		return NULL;
	}

	drm->base = (struct zdpu_backend){
		.ops = &drm_ops,
		.name = drm->path,
		.fingerprint = drm->info.fingerprint,
		.cores = drm->info.core_count,
	};
	return &drm->base;
}

struct zdpu_backend *zdpu_drm_backend_open(const char *path, struct zdpu_error *err)
{
	struct zdpu_backend *backend = NULL;
	struct zdpu_drm_nodes nodes = {};

	if (path)
		return open_path(path, err);

	if (zdpu_drm_find(&nodes, err))
		return NULL;
	if (nodes.paths.count)
		backend = open_path(nodes.paths.items[0], err);
	else
		zdpu_error_set(err, -ENODEV, "there is no DPU; 'zdpu doctor' says why");
	zdpu_drm_nodes_fini(&nodes);
	return backend;
}
