// SPDX-License-Identifier: MIT
#include "board/machine.h"

#include <dirent.h>
#include <fcntl.h>
#include <libkmod.h>
#include <unistd.h>

#define MAX_ATTRIBUTE_SIZE 65536

struct path path_of(const char *format, ...)
{
	struct path path;
	va_list arguments;

	va_start(arguments, format);
	if (vsnprintf(path.text, sizeof(path.text), format, arguments) >= sizeof(path.text))
		path.text[0] = 0;
	va_end(arguments);
	return path;
}

bool exists(struct path path)
{
	return !access(path.text, F_OK);
}

char *read_attribute(struct path path, size_t *size)
{
	FILE *file = fopen(path.text, "re");
	char *data;
	size_t got;

	if (!file)
		return NULL;
	data = xcalloc(MAX_ATTRIBUTE_SIZE + 1, 1);
	got = fread(data, 1, MAX_ATTRIBUTE_SIZE, file);
	fclose(file);
	if (size)
		*size = got;
	return data;
}

int write_attribute(struct path path, const void *data, size_t size, struct zdpu_error *err)
{
	int fd = open(path.text, O_WRONLY | O_CLOEXEC), ret = 0;

	if (fd < 0)
		return fail_errno(err, path.text);
	errno = EIO; /* stands for a short write */
	if (write(fd, data, size) != size)
		ret = fail_errno(err, path.text);
	if (close(fd) && !ret)
		ret = fail_errno(err, path.text);
	return ret;
}

struct names list_names(struct path folder)
{
	struct names names = { 0 };
	struct dirent **entries = NULL;
	int count = scandir(folder.text, &entries, NULL, alphasort);

	if (count < 0 && errno == ENOMEM)
		out_of_memory();
	for (int i = 0; i < count; i++) {
		if (entries[i]->d_name[0] != '.')
			append(names.items, names.count, xprintf("%s", entries[i]->d_name));
		free(entries[i]);
	}
	free(entries);
	return names;
}

void names_fini(struct names *names)
{
	for (size_t i = 0; i < names->count; i++)
		free(names->items[i]);
	free(names->items);
	*names = (struct names){ 0 };
}

struct names dpu_devices(const char *root)
{
	struct names all = list_names(path_of("%s" PLATFORM "/devices", root)), dpus = { 0 };

	for (size_t i = 0; i < all.count; i++) {
		char *alias = read_attribute(
			path_of("%s" PLATFORM "/devices/%s/modalias", root, all.items[i]), NULL);

		if (alias && strstr(alias, DPU_COMPATIBLE))
			append(dpus.items, dpus.count, xprintf("%s", all.items[i]));
		free(alias);
	}
	names_fini(&all);
	return dpus;
}

char *driver_of(const char *root, const char *device)
{
	struct path link = path_of("%s" PLATFORM "/devices/%s/driver", root, device);
	char target[PATH_MAX] = "";

	if (readlink(link.text, target, sizeof(target) - 1) < 0)
		return NULL;
	return xprintf("%s", base_name(target));
}

char *zocl_device(const char *root)
{
	struct names all = list_names(path_of("%s" PLATFORM "/devices", root));
	char *found = NULL;

	for (size_t i = 0; i < all.count && !found; i++) {
		char *driver = driver_of(root, all.items[i]);

		if (driver && !strcmp(driver, "zocl-drm"))
			found = xprintf("%s", all.items[i]);
		free(driver);
	}
	names_fini(&all);
	return found;
}

bool wipes_are_off(void)
{
	char *wipe = read_attribute(path_of("/sys/module/" MODULE "/parameters/wipe"), NULL);
	bool off = wipe && *wipe == 'N';

	free(wipe);
	return off;
}

static struct kmod_module *module_open(void)
{
	struct kmod_ctx *context = need(kmod_new(NULL, NULL));
	struct kmod_module *module;

	kmod_set_log_priority(context, 0);
	if (kmod_module_new_from_name(context, MODULE, &module))
		out_of_memory();
	/* The module has a reference of its own. */
	kmod_unref(context);
	return module;
}

enum module_state module_state(void)
{
	struct kmod_module *module = module_open();
	int state = kmod_module_get_initstate(module);
	bool installed = kmod_module_get_path(module);

	kmod_module_unref(module);
	if (state == KMOD_MODULE_LIVE || state == KMOD_MODULE_BUILTIN)
		return MODULE_LOADED;
	return installed ? MODULE_INSTALLED : MODULE_MISSING;
}

int module_load(struct zdpu_error *err)
{
	struct kmod_module *module = module_open();
	int ret = kmod_module_probe_insert_module(module, 0, NULL, NULL, NULL, NULL);

	kmod_module_unref(module);
	if (ret < 0)
		return fail(err, ret, "cannot load the module " MODULE ": %s", strerror(-ret));
	return 0;
}

int module_unload(struct zdpu_error *err)
{
	struct kmod_module *module = module_open();
	int ret = 0;

	if (kmod_module_get_initstate(module) == KMOD_MODULE_LIVE)
		ret = kmod_module_remove_module(module, 0);
	kmod_module_unref(module);
	if (ret < 0)
		return fail(err, ret, "cannot unload the module " MODULE ": %s", strerror(-ret));
	return 0;
}
