// SPDX-License-Identifier: MIT
#include "runtime/dmabuf.h"

#include <fcntl.h>
#include <linux/dma-buf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/device.h"

int zdpu_dmabuf_open(struct zdpu_dmabuf *dmabuf, int fd, struct zdpu_error *err)
{
	/* A dma-buf tells its size this way, and allows no other seek but back to the start. */
	off_t size = lseek(fd, 0, SEEK_END);

	if (size < 0 || lseek(fd, 0, SEEK_SET) < 0)
		return zdpu_fail_errno(err, "descriptor %d is not a dma-buf", fd);
	*dmabuf = (struct zdpu_dmabuf){ .fd = fcntl(fd, F_DUPFD_CLOEXEC, 0), .mapping.size = size };
	if (dmabuf->fd < 0)
		return zdpu_fail_errno(err, "cannot keep the dma-buf");
	dmabuf->open = true;
	return 0;
}

void zdpu_dmabuf_close(struct zdpu_dmabuf *dmabuf, struct zdpu_backend *backend)
{
	if (!dmabuf->open)
		return;
	zdpu_memory_del(backend, dmabuf->imported);
	if (dmabuf->mapping.data)
		munmap(dmabuf->mapping.data, dmabuf->mapping.size);
	close(dmabuf->fd);
	*dmabuf = (struct zdpu_dmabuf){ 0 };
}

int zdpu_dmabuf_map(struct zdpu_dmabuf *dmabuf, struct zdpu_error *err)
{
	void *data = mmap(NULL, dmabuf->mapping.size, PROT_READ, MAP_SHARED, dmabuf->fd, 0);

	if (data == MAP_FAILED)
		return zdpu_fail_errno(err, "cannot map the dma-buf");
	dmabuf->mapping.data = data;
	return 0;
}

static int sync_read(int fd, uint64_t edge)
{
	struct dma_buf_sync sync = { .flags = edge | DMA_BUF_SYNC_READ };
	int ret;

	do {
		ret = ioctl(fd, DMA_BUF_IOCTL_SYNC, &sync);
	} while (ret && (errno == EINTR || errno == EAGAIN));
	/* Plain shared memory does as well, and has nothing to synchronise. QEMU says ENOSYS. */
	return ret && errno != ENOTTY && errno != ENOSYS;
}

int zdpu_dmabuf_begin_read(const struct zdpu_dmabuf *dmabuf, struct zdpu_error *err)
{
	if (sync_read(dmabuf->fd, DMA_BUF_SYNC_START))
		return zdpu_fail_errno(err, "cannot read the dma-buf");
	return 0;
}

void zdpu_dmabuf_end_read(const struct zdpu_dmabuf *dmabuf)
{
	sync_read(dmabuf->fd, DMA_BUF_SYNC_END);
}
