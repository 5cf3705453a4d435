/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Thin wrappers of the driver's ioctls. Those that return an int give a negative errno on failure.
 * The others are for steps that are not under test, and abort the test if they fail.
 */
#ifndef ZDPU_HELPERS_H
#define ZDPU_HELPERS_H

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <drm/zdpu_accel.h>
#include <zdpu_stream.h>

#define MAX_MINORS 64
#define FIRST_RENDER_MINOR 128
#define BAD_HANDLE 0x7fffffff
#define BAD_POINTER 8
#define PAGE ((size_t)sysconf(_SC_PAGESIZE))

/* The bytes that a copy job moves. */
#define COPY_SIZE 256

static inline int must_at(int ret, const char *call, const char *file, int line)
{
	if (ret < 0) {
		fprintf(stderr, "# %s:%d: %s: %s\n", file, line, call, strerror(-ret));
		abort();
	}
	return ret;
}

#define must(call) must_at(call, #call, __FILE__, __LINE__)

static inline int or_errno(int ret)
{
	return ret < 0 ? -errno : ret;
}

static inline int call(int fd, unsigned long request, void *argument)
{
	return or_errno(TEMP_FAILURE_RETRY(ioctl(fd, request, argument)));
}

/* Opens the first DPU, which is an accel node or a render node. Gives -ENODEV if there is none. */
static inline int open_dpu(void)
{
	int ret = -ENODEV;

	for (int i = 0; i < 2 * MAX_MINORS; i++) {
		char path[32], name[16] = "";
		struct drm_version version = { .name = name, .name_len = sizeof(name) - 1 };
		int fd;

		if (i % 2)
			snprintf(path, sizeof(path), "/dev/dri/renderD%d",
				 FIRST_RENDER_MINOR + i / 2);
		else
			snprintf(path, sizeof(path), "/dev/accel/accel%d", i / 2);
		fd = or_errno(open(path, O_RDWR | O_CLOEXEC));
		if (fd < 0) {
			ret = fd == -ENOENT ? ret : fd;
			continue;
		}
		if (!call(fd, DRM_IOCTL_VERSION, &version) && !strcmp(name, "zdpu"))
			return fd;
		close(fd);
	}
	return ret;
}

static inline struct drm_zdpu_device_info query(int fd)
{
	struct drm_zdpu_device_info info;
	struct drm_zdpu_query args = { .size = sizeof(info), .pointer = (uintptr_t)&info };

	must(call(fd, DRM_IOCTL_ZDPU_QUERY, &args));
	return info;
}

static inline int close_handle(int fd, __u32 handle)
{
	return call(fd, DRM_IOCTL_GEM_CLOSE, &(struct drm_gem_close){ .handle = handle });
}

/* Gives the handle. */
static inline int create_bo(int fd, __u64 size, __u32 flags)
{
	struct drm_zdpu_create_bo args = { .size = size, .flags = flags };

	return call(fd, DRM_IOCTL_ZDPU_CREATE_BO, &args) ?: args.handle;
}

static inline int mmap_offset(int fd, __u32 handle, __u64 *offset)
{
	struct drm_zdpu_mmap_offset args = { .handle = handle };
	int ret = call(fd, DRM_IOCTL_ZDPU_MMAP_OFFSET, &args);

	*offset = args.offset;
	return ret;
}

/* Only to see whether a mapping is allowed. */
static inline int try_mmap(int fd, __u64 offset, size_t size, int prot, int flags)
{
	void *data = mmap(NULL, size, prot, flags, fd, offset);

	return data == MAP_FAILED ? -errno : munmap(data, size);
}

static inline int sync_bo(int fd, __u32 handle, __u32 direction, __u64 offset, __u64 size)
{
	struct drm_zdpu_sync_bo args = { handle, direction, offset, size };

	return call(fd, DRM_IOCTL_ZDPU_SYNC_BO, &args);
}

/* Gives the dma-buf's descriptor. */
static inline int export_bo(int fd, __u32 handle, __u32 flags)
{
	struct drm_prime_handle args = { .handle = handle, .flags = flags | DRM_CLOEXEC };

	return call(fd, DRM_IOCTL_PRIME_HANDLE_TO_FD, &args) ?: args.fd;
}

/* Gives the handle. */
static inline int import_bo(int fd, int dmabuf)
{
	struct drm_prime_handle args = { .fd = dmabuf };

	return call(fd, DRM_IOCTL_PRIME_FD_TO_HANDLE, &args) ?: args.handle;
}

/* A buffer and its mapping. */
struct buffer {
	int fd;
	__u32 handle;
	size_t size;
	__u8 *data;
};

static inline struct buffer buffer_new(int fd, size_t size, __u32 flags)
{
	struct buffer buffer = { fd, must(create_bo(fd, size, flags)), size };
	__u64 offset;

	must(mmap_offset(fd, buffer.handle, &offset));
	buffer.data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
	must(buffer.data == MAP_FAILED ? -errno : 0);
	return buffer;
}

static inline void buffer_del(struct buffer *buffer)
{
	munmap(buffer->data, buffer->size);
	must(close_handle(buffer->fd, buffer->handle));
}

static inline void buffer_fill(struct buffer *buffer, int value)
{
	memset(buffer->data, value, buffer->size);
	must(sync_bo(buffer->fd, buffer->handle, DRM_ZDPU_SYNC_FOR_DEVICE, 0, buffer->size));
}

/* Whether every byte of a range has @value, once the CPU has taken the range back. */
static inline bool buffer_holds(struct buffer *buffer, size_t offset, size_t size, int value)
{
	const __u8 *data = buffer->data + offset;

	must(sync_bo(buffer->fd, buffer->handle, DRM_ZDPU_SYNC_FOR_CPU, offset, size));
	return data[0] == value && !memcmp(data, data + 1, size - 1);
}

/* Gives the handle. */
static inline int create_program(int fd, const void *code, __u64 size)
{
	struct drm_zdpu_create_program args = { .code = (uintptr_t)code, .size = size };

	return call(fd, DRM_IOCTL_ZDPU_CREATE_PROGRAM, &args) ?: args.handle;
}

/* Copies COPY_SIZE bytes from @from in region 0 to @to in region 1. */
static inline void write_copy(struct stream *s, int from, int to)
{
	stream_add(s, insn_load(0, from, COPY_SIZE), 0, ON_SAVE);
	stream_add(s, insn_save(1, to, COPY_SIZE), ON_LOAD, 0);
	stream_end(s);
}

static inline int create_copy(int fd, int from, int to)
{
	struct stream s = {};

	write_copy(&s, from, to);
	return create_program(fd, s.words, s.size);
}

/* Gives the handle. */
static inline int create_syncobj(int fd, __u32 flags)
{
	struct drm_syncobj_create args = { .flags = flags };

	return call(fd, DRM_IOCTL_SYNCOBJ_CREATE, &args) ?: args.handle;
}

/* Gives a sync file with the syncobj's fence. */
static inline int export_fence(int fd, __u32 syncobj)
{
	struct drm_syncobj_handle args = {
		.handle = syncobj,
		.flags = DRM_SYNCOBJ_HANDLE_TO_FD_FLAGS_EXPORT_SYNC_FILE,
	};

	return call(fd, DRM_IOCTL_SYNCOBJ_HANDLE_TO_FD, &args) ?: args.fd;
}

static inline int import_fence(int fd, __u32 syncobj, int sync_file)
{
	struct drm_syncobj_handle args = {
		.handle = syncobj,
		.flags = DRM_SYNCOBJ_FD_TO_HANDLE_FLAGS_IMPORT_SYNC_FILE,
		.fd = sync_file,
	};

	return call(fd, DRM_IOCTL_SYNCOBJ_FD_TO_HANDLE, &args);
}

/* A valid submission, for a test to spoil or extend. It points into itself. */
struct job {
	int fd;
	struct drm_zdpu_submit submit;
	struct drm_zdpu_region regions[DRM_ZDPU_MAX_REGIONS];
	struct drm_zdpu_syncobj syncobjs[2]; /* the first is signalled */
	struct drm_zdpu_wait result;
};

static inline int job_init(struct job *job, int fd, __u32 program, __u32 input, __u32 output)
{
	int done = create_syncobj(fd, 0);

	*job = (struct job){
		.fd = fd,
		.submit.program = program,
		.submit.regions = (uintptr_t)job->regions,
		.submit.region_count = 2,
		.submit.region_size = sizeof(job->regions[0]),
		.submit.syncobjs = (uintptr_t)job->syncobjs,
		.submit.syncobj_count = 1,
		.submit.syncobj_size = sizeof(job->syncobjs[0]),
		.regions = { { input }, { output } },
		.syncobjs = { { done, DRM_ZDPU_SYNCOBJ_SIGNAL } },
	};
	return done < 0 ? done : 0;
}

static inline void job_add_syncobj(struct job *job, __u32 handle, __u32 flags, __u64 point)
{
	job->syncobjs[1] = (struct drm_zdpu_syncobj){ handle, flags, point };
	job->submit.syncobj_count = 2;
}

static inline int job_submit(struct job *job)
{
	return call(job->fd, DRM_IOCTL_ZDPU_SUBMIT, &job->submit);
}

/* Gives the call's error, or else the job's status. */
static inline int job_wait_until(struct job *job, __s64 deadline_ns)
{
	job->result = (struct drm_zdpu_wait){ job->syncobjs[0].handle, 0, deadline_ns };
	return call(job->fd, DRM_IOCTL_ZDPU_WAIT, &job->result) ?: job->result.status;
}

static inline int job_wait(struct job *job)
{
	return job_wait_until(job, INT64_MAX);
}

static inline int job_run(struct job *job)
{
	return job_submit(job) ?: job_wait(job);
}

/* An open file, with a job that copies between two cached buffers of a page. */
struct client {
	int fd;
	__u32 program;
	struct buffer input, output;
	struct job job;
};

#define PATTERN 0x5a

/* Takes over @fd. The input is filled with PATTERN. */
static inline void client_init(struct client *client, int fd)
{
	client->fd = fd;
	client->program = must(create_copy(fd, 0, 0));
	client->input = buffer_new(fd, PAGE, DRM_ZDPU_BO_CACHED);
	client->output = buffer_new(fd, PAGE, DRM_ZDPU_BO_CACHED);
	buffer_fill(&client->input, PATTERN);
	must(job_init(&client->job, fd, client->program, client->input.handle,
		      client->output.handle));
}

static inline bool client_has_copied(struct client *client)
{
	return buffer_holds(&client->output, 0, COPY_SIZE, PATTERN);
}

/* Works on a device that has been unbound too. */
static inline void client_fini(struct client *client)
{
	munmap(client->input.data, client->input.size);
	munmap(client->output.data, client->output.size);
	close(client->fd);
}

#endif
