/* SPDX-License-Identifier: MIT */
/* What the running system says of itself. A @root is put before each path, and is usually "". */
#ifndef ZDPU_TOOL_MACHINE_H
#define ZDPU_TOOL_MACHINE_H

#include <limits.h>

#include "util.h"

#define MODULE "zdpu"
#define DPU_COMPATIBLE "xlnx,dpuczdx8g"
#define PLATFORM "/sys/bus/platform"

/* A path that is returned by value. One that would be too long is empty, and so names nothing. */
struct path {
	char text[PATH_MAX];
};

struct path path_of(const char *format, ...) PRINTF(1, 2);
bool exists(struct path path);

/*
 * The first 64 KiB of a file and a zero after them, for free(). Gives NULL, and sets errno, if it
 * cannot be read. @size may be NULL.
 */
char *read_attribute(struct path path, size_t *size);
/* Writes to a file that exists, in one call as sysfs wants. */
int write_attribute(struct path path, const void *data, size_t size, struct zdpu_error *err);

/* The names in a folder that do not begin with a dot, in order. A missing folder has none. */
struct names {
	char **items;
	size_t count;
};

struct names list_names(struct path folder);
void names_fini(struct names *names);

/* The platform devices that the device tree calls DPUs. */
struct names dpu_devices(const char *root);
/* The name of a platform device's driver for free(), or NULL. */
char *driver_of(const char *root, const char *device);
/* The platform device to which XRT's zocl is bound for free(), or NULL. */
char *zocl_device(const char *root);
/* Whether root has told the driver not to clear a core between clients. */
bool wipes_are_off(void);

enum module_state {
	MODULE_MISSING,
	MODULE_INSTALLED,
	MODULE_LOADED,
};

enum module_state module_state(void);
/* As modprobe does, with what the module needs and the options of /etc/modprobe.d. */
int module_load(struct zdpu_error *err);
/* Fails with -EAGAIN while something holds the module. */
int module_unload(struct zdpu_error *err);

#endif
