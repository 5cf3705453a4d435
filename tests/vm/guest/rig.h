/* SPDX-License-Identifier: GPL-2.0-only */
/* The device model's controls, and the driver's state as root sees it. */
#ifndef ZDPU_GUEST_RIG_H
#define ZDPU_GUEST_RIG_H

#include <glob.h>
#include <poll.h>

#include <control.h>
#include <zdpu_helpers.h>

#define DRIVER "/sys/bus/platform/drivers/zdpu/"
#define LEADER "c000000.npu"
#define DMA_DEBUG "/sys/kernel/debug/dma-api/"
#define PARAMETERS "/sys/module/zdpu/parameters/"

/* The host may be very busy. */
#define PATIENCE_MS 60000
#define RETRY_MS 10
#define TEST_SECONDS 200

/* Waits for a condition, and yields whether it came true. */
#define eventually(condition)                       \
	({                                          \
		int tries = PATIENCE_MS / RETRY_MS; \
		while (!(condition) && --tries)     \
			usleep(RETRY_MS * 1000);    \
		tries > 0;                          \
	})

/* Sends NAME or NAME=VALUE to the model. Only one process at a time may. */
static inline int rig_command(const char *command, uint64_t *value)
{
	static volatile uint32_t *window;

	if (!window) {
		int fd = must(or_errno(open("/dev/mem", O_RDWR | O_SYNC)));

		window = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, RIG_CONTROL_BASE);
		must(window == MAP_FAILED ? -errno : 0);
		close(fd);
	}

	for (size_t i = 0; i <= strlen(command); i++)
		window[RIG_CONTROL_CHARACTER] = command[i];
	*value = (uint64_t)window[RIG_CONTROL_VALUE_HIGH] << 32 | window[RIG_CONTROL_VALUE_LOW];
	return window[RIG_CONTROL_FAILED] ? -EINVAL : 0;
}

static inline uint64_t rig_get(const char *name)
{
	uint64_t value;

	must(rig_command(name, &value));
	return value;
}

static inline void rig_set(const char *name, uint64_t value)
{
	char command[64];

	snprintf(command, sizeof(command), "%s=%llu", name, (unsigned long long)value);
	rig_get(command);
}

static inline int write_file(const char *path, const char *text)
{
	int fd = or_errno(open(path, O_WRONLY)), ret;

	if (fd < 0)
		return fd;
	ret = or_errno(write(fd, text, strlen(text)));
	close(fd);
	return ret < 0 ? ret : 0;
}

static inline long read_number(const char *path)
{
	int fd = must(or_errno(open(path, O_RDONLY)));
	char text[32] = "";

	must(or_errno(read(fd, text, sizeof(text) - 1)));
	close(fd);
	return strtol(text, NULL, 10);
}

/* How many lines of a file have @words in them. A missing file has none. */
static inline int count_lines(const char *path, const char *words)
{
	FILE *file = fopen(path, "r");
	char line[512];
	int count = 0;

	if (!file)
		return 0;
	while (fgets(line, sizeof(line), file))
		count += !!strstr(line, words);
	fclose(file);
	return count;
}

/* The path of one of the driver's files, until the next call. A render node's folder is its minor.
 */
static inline const char *debugfs_file(const char *name)
{
	static char path[128];
	glob_t found = {};

	snprintf(path, sizeof(path), "/sys/kernel/debug/*/[c1]??*/%s", name);
	if (!glob(path, 0, NULL, &found))
		snprintf(path, sizeof(path), "%s", found.gl_pathv[0]);
	globfree(&found);
	return path;
}

static inline int cores_in_state(const char *state)
{
	return count_lines(debugfs_file("cores"), state);
}

/* The buffers and programs that exist, as DMA debugging sees them. */
static inline int dma_allocations(void)
{
	if (access(DMA_DEBUG, F_OK))
		return 0;
	return read_number(DMA_DEBUG "nr_total_entries") -
	       read_number(DMA_DEBUG "num_free_entries");
}

/* Only a debug kernel can tell that it is not so. */
static inline bool dma_allocations_are(int count)
{
	return access(DMA_DEBUG, F_OK) || dma_allocations() == count;
}

/* Clients are released in the background. Each holds a reference to the module. */
static inline bool no_client_is_left(void)
{
	return !read_number("/sys/module/zdpu/refcnt");
}

/* Puts the model and the driver's limits back as a test finds them. */
static inline void rig_restore(void)
{
	static const char *const names[] = {
		"hang",		"hang-wipe", "hold",  "hold-ms", "release", "lose-irq",
		"refuse-reset", "jobs",	     "wipes", "hangs",	 "resets",  "interrupted",
	};

	for (size_t i = 0; i < sizeof(names) / sizeof(names[0]); i++)
		rig_set(names[i], 0);
	must(write_file(PARAMETERS "wipe", "1"));
	must(write_file(PARAMETERS "stall_ms", "1000"));
	must(write_file(PARAMETERS "timeout_ms", "100000"));
}

/* Submits a job, and returns once the model is holding it. */
static inline void submit_held(struct job *job)
{
	rig_set("hold", 1);
	must(job_submit(job));
	must(eventually(!rig_get("hold")) ? 0 : -ETIME);
}

/* Submits a job, and returns once the model has hung on it. */
static inline void submit_hanging(struct job *job)
{
	rig_set("hang", 1);
	must(job_submit(job));
	must(eventually(!rig_get("hang")) ? 0 : -ETIME);
}

static inline int fence_of(struct job *job)
{
	return must(export_fence(job->fd, job->syncobjs[0].handle));
}

static inline bool is_signalled(int sync_file)
{
	return must(or_errno(poll(&(struct pollfd){ sync_file, POLLIN }, 1, 0)));
}

/* Long enough for a job to start, if nothing keeps it from doing so. */
static inline void pause_for_effect(void)
{
	usleep(300 * 1000);
}

#endif
