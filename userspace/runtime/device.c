// SPDX-License-Identifier: MIT
#include "runtime/device.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/sized.h"
#include "isa/target.h"

/* One thread waits for a core's job while another has the next one queued. */
#define WORKERS_PER_CORE 2

static int open_backend(struct zdpu_device *device, const char *name, uint64_t fingerprint,
			struct zdpu_error *err)
{
	bool automatic = !name || !strcmp(name, "auto");

	if (automatic || strchr(name, '/')) {
		device->backend = zdpu_drm_backend_open(automatic ? NULL : name, err);
		if (device->backend)
			return 0;
		/* A DPU that is there but cannot be opened must not be replaced in silence. */
		if (!automatic || err->code != -ENODEV)
			return err->code;
	} else if (!strcmp(name, "ref")) {
		return 0;
	} else if (strcmp(name, "emu")) {
		return zdpu_fail(
			err, -EINVAL,
			"there is no device '%s'; use auto, emu, ref or a path under /dev/accel",
			name);
	}
	device->backend = zdpu_emu_backend_open(fingerprint, device->pool, err);
	return device->backend ? 0 : err->code;
}

/* The environment chooses for a caller who leaves the choice open. */
static int choose_backend(struct zdpu_device *device, const char *name, uint64_t fingerprint,
			  struct zdpu_error *err)
{
	const char *chosen = secure_getenv("ZDPU_DEVICE");

	if (!chosen || !*chosen || (name && strcmp(name, "auto")))
		return open_backend(device, name, fingerprint, err);
	return open_backend(device, chosen, fingerprint, err) ? zdpu_wrap(err, "ZDPU_DEVICE") : 0;
}

static int init_device(struct zdpu_device *device, const char *name,
		       const struct zdpu_device_options *given, struct zdpu_error *err)
{
	struct zdpu_device_info *info = &device->info;
	struct zdpu_device_options options;
	struct zdpu_target target;
	unsigned int waiters;

	if (zdpu_sized_copy(&options, sizeof(options), given, "zdpu_device_options", err) ||
	    (options.fingerprint && zdpu_target_init(&target, options.fingerprint, err)))
		return err->code;
	device->pool = zdpu_pool_new(options.threads, err);
	if (!device->pool || choose_backend(device, name, options.fingerprint, err))
		return err->code;

	*info = (struct zdpu_device_info){ .name = "ref", .kind = ZDPU_DEVICE_REFERENCE };
	info->cores = info->threads = zdpu_pool_threads(device->pool);
	if (device->backend) {
		info->name = device->backend->name;
		info->kind = device->backend->on_host ? ZDPU_DEVICE_EMULATOR : ZDPU_DEVICE_DPU;
		info->cores = device->backend->cores;
		info->fingerprint = device->backend->fingerprint;
	}
	waiters = info->kind == ZDPU_DEVICE_DPU ? WORKERS_PER_CORE * info->cores : 0;
	device->scheduler =
		zdpu_scheduler_new(info->threads + waiters, info->threads + waiters > 1, err);
	return device->scheduler ? 0 : -ENOMEM;
}

struct zdpu_device *zdpu_device_open(const char *name, const struct zdpu_device_options *options,
				     struct zdpu_error *err)
{
	struct zdpu_device *device;

	err = zdpu_error_or_local(err);
	device = zdpu_calloc(1, sizeof(*device), err);
	if (!device)
		return NULL;
	atomic_init(&device->references, 1);
	device->owner = getpid();
	if (init_device(device, name, options, err)) {
		zdpu_device_close(device);
		return NULL;
	}
	return device;
}

struct zdpu_device *zdpu_device_get(struct zdpu_device *device)
{
	atomic_fetch_add(&device->references, 1);
	return device;
}

bool zdpu_device_is_inherited(const struct zdpu_device *device)
{
	return device->owner != getpid();
}

int zdpu_device_expect_own(const struct zdpu_device *device, struct zdpu_error *err)
{
	if (zdpu_device_is_inherited(device))
		return zdpu_fail(
			err, -ECHILD,
			"the device was opened before fork(), and belongs to the parent; open it and load the model again in this process");
	return 0;
}

void zdpu_device_close(struct zdpu_device *device)
{
	if (!device || zdpu_device_is_inherited(device) ||
	    atomic_fetch_sub(&device->references, 1) != 1)
		return;
	zdpu_scheduler_del(device->scheduler);
	if (device->backend)
		device->backend->ops->close(device->backend);
	zdpu_pool_del(device->pool);
	free(device);
}

const struct zdpu_device_info *zdpu_device_info(const struct zdpu_device *device)
{
	return &device->info;
}

int zdpu_device_target(const struct zdpu_device *device, uint64_t fingerprint, bool relaxed,
		       struct zdpu_target *target, struct zdpu_error *err)
{
	uint64_t core = device->info.fingerprint ?: fingerprint;
	char text[ZDPU_TARGET_TEXT_SIZE];

	if (core != fingerprint && !(relaxed && zdpu_fingerprint_compatible(fingerprint, core)))
		return zdpu_fail(err, ZDPU_ERROR_MISMATCH, "%s",
				 zdpu_fingerprint_mismatch(fingerprint, core, text));
	return zdpu_target_init(target, core, err);
}

void zdpu_memory_del(struct zdpu_backend *backend, struct zdpu_memory *memory)
{
	if (memory)
		backend->ops->memory_del(backend, memory);
}

int zdpu_memory_sync(struct zdpu_backend *backend, struct zdpu_memory *memory, size_t offset,
		     size_t size, enum zdpu_sync direction, struct zdpu_error *err)
{
	if (!backend->ops->memory_sync || !memory || !size)
		return 0;
	return backend->ops->memory_sync(backend, memory, offset, size, direction, err);
}

struct zdpu_memory *zdpu_memory_from(struct zdpu_backend *backend, size_t size, const void *data,
				     size_t data_size, struct zdpu_error *err)
{
	struct zdpu_memory *memory = backend->ops->memory_new(backend, size, err);

	if (!memory)
		return NULL;
	memcpy(memory->data, data, data_size);
	if (zdpu_memory_sync(backend, memory, 0, size, ZDPU_SYNC_FOR_DEVICE, err)) {
		zdpu_memory_del(backend, memory);
		return NULL;
	}
	return memory;
}
