// SPDX-License-Identifier: MIT
/* The readers of labels and of the names of classes. */
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz.h"
#include "runtime/samples/set.h"

#define SAMPLES 3

static const char *const class_names[] = { "cat", "n02 Ankle boot, boot", "3" };

/* Three numbers. With @paths, they pass for the contents of those files. */
static struct zdpu_samples *make_samples(const char *const *paths, struct zdpu_error *err)
{
	static const struct zdpu_port_info port = { "x", { ZDPU_UINT8, .bytes = 1 } };
	static uint8_t value;
	const struct zdpu_array array = { ZDPU_UINT8, .data = &value, .bytes = 1 };
	struct zdpu_samples *samples =
		zdpu_samples_new((const struct zdpu_port_info *[]){ &port }, 1, NULL, err);

	expect(samples, "%s", err->message);
	for (size_t i = 0; i < SAMPLES; i++) {
		expect(!zdpu_samples_add_array(samples, 0, &array, err), "%s", err->message);
		samples->feeds->sources.items[i].info.path = paths ? paths[i] : NULL;
	}
	expect(!zdpu_samples_finish(samples, err), "%s", err->message);
	return samples;
}

static void read_labels(const char *path, const char *const *files, const char *const *names)
{
	const struct zdpu_labels from = { sizeof(from), 0, path, NULL, ARRAY_SIZE(class_names),
					  names };
	struct zdpu_error err = { 0 };
	struct zdpu_samples *samples = make_samples(files, &err);
	size_t *labels = zdpu_samples_labels(samples, &from, &err);

	if (!labels)
		expect_refusal(&err);
	for (size_t i = 0; labels && i < SAMPLES; i++)
		expect(labels[i] < from.class_count, "the class is %zu", labels[i]);
	free(labels);
	zdpu_samples_del(samples);
}

static void read_names(const char *path)
{
	struct zdpu_error err = { 0 };
	char **names = zdpu_class_names_read(path, SAMPLES, &err);

	if (!names)
		expect_refusal(&err);
	else
		expect(names[SAMPLES - 1] && !names[SAMPLES], "the number of names is wrong");
	free(names);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const files[SAMPLES] = { "set/a/1.png", "set/b/1.png", "set/b/02.jpg" };
	int fd = memfd_create("labels", MFD_CLOEXEC);
	char path[32];

	expect(fd >= 0 && write(fd, data, size) == size, "cannot make the file");
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	read_labels(path, NULL, NULL);
	read_labels(path, files, class_names);
	read_names(path);
	close(fd);
	return 0;
}
