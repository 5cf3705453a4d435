// SPDX-License-Identifier: GPL-2.0-only
/* Programs: instruction streams that have been copied, validated and sealed. */

#include <drm/drm_drv.h>
#include <drm/drm_print.h>
#include <linux/slab.h>
#include <linux/string.h>

#include "zdpu_client.h"
#include "zdpu_device.h"
#include "zdpu_program.h"

/* How far a core fetches beyond END is not known. It finds at least this much more of the same. */
#define ZDPU_PROGRAM_PADDING SZ_4K
#define ZDPU_WORD_END 0x72200000

static size_t zdpu_program_footprint(u32 size)
{
	return PAGE_ALIGN(size + ZDPU_PROGRAM_PADDING);
}

static struct zdpu_bo *zdpu_program_alloc(struct zdpu_device *zdev, size_t size)
{
	struct zdpu_bo *first = zdpu_bo_create(zdev, size, ZDPU_BO_PROGRAM);
	struct zdpu_bo *second;

	if (IS_ERR(first) || first->dma_addr)
		return first;

	/* Instructions must not lie in the first page of the bus. */
	second = zdpu_bo_create(zdev, size, ZDPU_BO_PROGRAM);
	zdpu_bo_put(first);
	return second;
}

/**
 * zdpu_program_create() - put a valid stream where the cores can fetch it
 * @zdev: the device
 * @code: the very bytes that were validated, in memory that userspace cannot change
 * @size: their number
 * @verdict: what zdpu_validate() found
 *
 * Return: a reference to the program, or an error pointer.
 */
struct zdpu_bo *zdpu_program_create(struct zdpu_device *zdev, const void *code, u32 size,
				    const struct zdpu_verdict *verdict)
{
	struct zdpu_bo *program = zdpu_program_alloc(zdev, zdpu_program_footprint(size));
	__le32 *words;

	if (IS_ERR(program))
		return program;

	words = memcpy(program->vaddr, code, size);
	for (size_t i = size / sizeof(*words); i < program->base.size / sizeof(*words); i++)
		words[i] = cpu_to_le32(ZDPU_WORD_END);

	program->code_size = size;
	memcpy(program->extents, verdict->extents, sizeof(program->extents));
	return program;
}

static int zdpu_program_charge(struct zdpu_client *client, size_t size)
{
	if (atomic_long_add_return(size, &client->program_bytes) > ZDPU_PROGRAM_BUDGET) {
		atomic_long_sub(size, &client->program_bytes);
		return -ENOSPC;
	}
	zdpu_client_get(client);
	return 0;
}

/**
 * zdpu_program_refund() - return a program's memory to a client's budget
 * @client: the payer, whose reference is dropped
 * @size: what it was charged
 *
 * That happens when the memory is freed, and not when the handle is closed: jobs keep it alive.
 */
void zdpu_program_refund(struct zdpu_client *client, size_t size)
{
	atomic_long_sub(size, &client->program_bytes);
	zdpu_client_put(client);
}

static struct zdpu_bo *zdpu_program_from_user(struct zdpu_device *zdev,
					      struct drm_zdpu_create_program *args)
{
	struct zdpu_verdict verdict;
	struct zdpu_bo *program;
	void *code;
	int idx;

	/* Reading write-combined memory is slow, so the stream is examined on its way there. */
	code = vmemdup_user(u64_to_user_ptr(args->code), args->size);
	if (IS_ERR(code))
		return ERR_CAST(code);

	args->refusal = zdpu_validate(&zdev->target, code, args->size, &verdict);
	if (args->refusal) {
		drm_dbg(&zdev->drm, "instruction at byte %u: %s\n", verdict.offset, verdict.detail);
		args->refusal_offset = verdict.offset;
		program = ERR_PTR(-EINVAL);
	} else if (drm_dev_enter(&zdev->drm, &idx)) {
		program = zdpu_program_create(zdev, code, args->size, &verdict);
		drm_dev_exit(idx);
	} else {
		program = ERR_PTR(-ENODEV);
	}

	kvfree(code);
	return program;
}

int zdpu_ioctl_create_program(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct drm_zdpu_create_program *args = data;
	struct zdpu_client *client = file->driver_priv;
	struct zdpu_bo *program;
	int ret;

	args->refusal = DRM_ZDPU_REFUSAL_NONE;
	args->refusal_offset = 0;

	if (args->flags || !args->size || !IS_ALIGNED(args->size, sizeof(u32)))
		return -EINVAL;
	if (args->size > ZDPU_MAX_PROGRAM_SIZE)
		return -E2BIG;

	/* First, so that the budget also bounds the copies that are being validated. */
	ret = zdpu_program_charge(client, zdpu_program_footprint(args->size));
	if (ret)
		return ret;

	program = zdpu_program_from_user(client->zdev, args);
	if (IS_ERR(program)) {
		zdpu_program_refund(client, zdpu_program_footprint(args->size));
		return PTR_ERR(program);
	}
	program->payer = client;

	ret = drm_gem_handle_create(file, &program->base, &args->handle);
	zdpu_bo_put(program);
	return ret;
}
