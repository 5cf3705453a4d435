// SPDX-License-Identifier: MIT
#include "base/blob.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

struct heap_blob {
	struct zdpu_blob blob;
	max_align_t data[];
};

struct zdpu_blob *zdpu_blob_new(size_t size, struct zdpu_error *err)
{
	struct heap_blob *heap;
	size_t total;

	if (check_add_overflow(size, sizeof(*heap), &total))
		total = SIZE_MAX;
	heap = zdpu_calloc(1, total, err);
	if (!heap)
		return NULL;
	heap->blob.data = heap->data;
	heap->blob.size = size;
	atomic_init(&heap->blob.references, 1);
	return &heap->blob;
}

struct zdpu_blob *zdpu_blob_copy(const void *data, size_t size, struct zdpu_error *err)
{
	struct zdpu_blob *blob = zdpu_blob_new(size, err);

	if (blob && size)
		memcpy(blob->data, data, size);
	return blob;
}

struct zdpu_blob *zdpu_blob_slice(struct zdpu_blob *parent, size_t offset, size_t size,
				  struct zdpu_error *err)
{
	struct zdpu_blob *blob;

	if (offset > parent->size || size > parent->size - offset) {
		zdpu_error_set(err, -EINVAL, "%zu bytes at offset %zu lie past the end, at %zu",
			       size, offset, parent->size);
		return NULL;
	}
	blob = zdpu_blob_new(0, err);
	if (!blob)
		return NULL;
	blob->data = (char *)parent->data + offset;
	blob->size = size;
	blob->parent = zdpu_blob_get(parent->parent ? parent->parent : parent);
	return blob;
}

static int regular_size(int fd, const char *path, size_t *size, struct zdpu_error *err)
{
	struct stat status;

	if (fstat(fd, &status))
		return zdpu_fail_errno(err, "%s", path);
	if (S_ISDIR(status.st_mode))
		return zdpu_fail(err, -EISDIR, "%s: a folder, where a file is needed", path);
	if (!S_ISREG(status.st_mode))
		return zdpu_fail(err, -EINVAL, "%s: not a regular file", path);
	if (!status.st_size)
		return zdpu_fail(err, -EINVAL, "%s: the file is empty", path);
	*size = status.st_size;
	return 0;
}

static int map_descriptor(struct zdpu_blob *blob, int fd, const char *path, struct zdpu_error *err)
{
	blob->data = mmap(NULL, blob->size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (blob->data == MAP_FAILED)
		return zdpu_fail_errno(err, "%s: cannot map its %zu bytes", path, blob->size);
	blob->mapped = true;
	return 0;
}

static int read_descriptor(struct zdpu_blob *blob, int fd, const char *path, struct zdpu_error *err)
{
	for (size_t done = 0; done < blob->size;) {
		ssize_t count = read(fd, (char *)blob->data + done, blob->size - done);

		if (!count)
			return zdpu_fail(err, -EINVAL, "%s: the file shrank while it was read",
					 path);
		if (count < 0 && errno != EINTR)
			return zdpu_fail_errno(err, "%s", path);
		done += zdpu_max(count, 0);
	}
	return 0;
}

static struct zdpu_blob *open_file(const char *path, bool map, struct zdpu_error *err)
{
	/* Without O_NONBLOCK, opening a FIFO would wait for a writer before it can be refused. */
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct zdpu_blob *blob = NULL;
	size_t size = 0;

	if (fd < 0) {
		zdpu_fail_errno(err, "%s", path);
		return NULL;
	}
	if (!regular_size(fd, path, &size, err))
		blob = zdpu_blob_new(map ? 0 : size, err);
	if (blob)
		blob->size = size;
	if (blob && (map ? map_descriptor : read_descriptor)(blob, fd, path, err)) {
		zdpu_blob_put(blob);
		blob = NULL;
	}
	close(fd);
	return blob;
}

struct zdpu_blob *zdpu_blob_map(const char *path, struct zdpu_error *err)
{
	return open_file(path, true, err);
}

struct zdpu_blob *zdpu_blob_read(const char *path, struct zdpu_error *err)
{
	return open_file(path, false, err);
}

static void discard_pages(char *begin, char *end)
{
	uintptr_t page = sysconf(_SC_PAGESIZE);

	begin += -(uintptr_t)begin % page;
	/* If this fails, as it does for locked memory, the pages merely stay. */
	if (begin < end)
		madvise(begin, (end - begin) / page * page, MADV_DONTNEED);
}

static int compare_addresses(const void *left, const void *right)
{
	uintptr_t a = (uintptr_t)(*(struct zdpu_blob *const *)left)->data;
	uintptr_t b = (uintptr_t)(*(struct zdpu_blob *const *)right)->data;

	return (a > b) - (a < b);
}

void zdpu_blob_trim(struct zdpu_blob *blob, struct zdpu_blob **kept, size_t count)
{
	char *gap = blob->data;

	if (count)
		qsort(kept, count, sizeof(*kept), compare_addresses);
	for (size_t i = 0; i < count; i++) {
		char *begin = kept[i]->data;

		if (kept[i]->parent != blob)
			continue;
		discard_pages(gap, begin);
		if (gap < begin + kept[i]->size)
			gap = begin + kept[i]->size;
	}
	discard_pages(gap, (char *)blob->data + blob->size);
}

struct zdpu_blob *zdpu_blob_get(struct zdpu_blob *blob)
{
	if (blob)
		atomic_fetch_add(&blob->references, 1);
	return blob;
}

void zdpu_blob_put(struct zdpu_blob *blob)
{
	while (blob && atomic_fetch_sub(&blob->references, 1) == 1) {
		struct zdpu_blob *parent = blob->parent;

		if (blob->mapped)
			munmap(blob->data, blob->size);
		free(blob);
		blob = parent;
	}
}
