// SPDX-License-Identifier: MIT
#include "runtime/registry.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/sized.h"

struct zdpu_registry {
	atomic_uint references;
	struct zdpu_arena arena; /* the operators, which must not move, and their names */
	ZDPU_VEC(struct zdpu_custom_op *) ops;
	ZDPU_VEC(void *) plugins;
};

struct zdpu_registry *zdpu_registry_new(struct zdpu_error *err)
{
	struct zdpu_registry *registry;

	err = zdpu_error_or_local(err);
	registry = zdpu_calloc(1, sizeof(*registry), err);
	if (registry)
		atomic_init(&registry->references, 1);
	return registry;
}

struct zdpu_registry *zdpu_registry_get(struct zdpu_registry *registry)
{
	if (registry)
		atomic_fetch_add(&registry->references, 1);
	return registry;
}

void zdpu_registry_del(struct zdpu_registry *registry)
{
	if (!registry || atomic_fetch_sub(&registry->references, 1) != 1)
		return;
	zdpu_vec_for_each(plugin, &registry->plugins)
		dlclose(*plugin);
	zdpu_vec_fini(&registry->plugins);
	zdpu_vec_fini(&registry->ops);
	zdpu_arena_fini(&registry->arena);
	free(registry);
}

const struct zdpu_custom_op *zdpu_registry_find(const struct zdpu_registry *registry,
						const char *type)
{
	if (!registry)
		return NULL;
	zdpu_vec_for_each(op, &registry->ops)
		if (!strcmp((*op)->type, type))
			return *op;
	return NULL;
}

int zdpu_registry_add(struct zdpu_registry *registry, const struct zdpu_custom_op *op,
		      struct zdpu_error *err)
{
	struct zdpu_custom_op *copy;

	err = zdpu_error_or_local(err);
	copy = zdpu_arena_alloc(&registry->arena, 1, sizeof(*copy), err);
	if (!copy || zdpu_sized_copy(copy, sizeof(*copy), op, "zdpu_custom_op", err))
		return err->code;
	if (!copy->type || !*copy->type)
		return zdpu_fail(err, -EINVAL, "a custom operator has no type");
	if (!copy->run)
		return zdpu_fail(err, -EINVAL, "custom operator '%s' has no run function",
				 copy->type);
	if (copy->flags)
		return zdpu_fail(err, -EINVAL, "custom operator '%s' has unknown flags 0x%x",
				 copy->type, copy->flags);
	if (zdpu_registry_find(registry, copy->type))
		return zdpu_fail(err, -EEXIST, "custom operator '%s' is registered already",
				 copy->type);
	copy->type = zdpu_arena_printf(&registry->arena, err, "%s", copy->type);
	return copy->type ? zdpu_vec_push(&registry->ops, copy, err) : -ENOMEM;
}

static int add_plugin_ops(struct zdpu_registry *registry, void *plugin, struct zdpu_error *err)
{
	__typeof__(zdpu_plugin_op) *plugin_op = dlsym(plugin, "zdpu_plugin_op");
	const struct zdpu_custom_op *op;

	if (!plugin_op)
		return zdpu_fail(err, -ENOEXEC,
				 "not a plugin: it does not define zdpu_plugin_op()");
	for (unsigned int index = 0; (op = plugin_op(index)); index++)
		if (zdpu_registry_add(registry, op, err))
			return err->code;
	return zdpu_vec_push(&registry->plugins, plugin, err);
}

int zdpu_registry_load_plugin(struct zdpu_registry *registry, const char *path,
			      struct zdpu_error *err)
{
	size_t known = registry->ops.count;
	char file[PATH_MAX];
	void *plugin;

	err = zdpu_error_or_local(err);
	/* Given a bare name, dlopen() would search the system's folders instead of this one. */
	snprintf(file, sizeof(file), "%s%s", strchr(path, '/') ? "" : "./", path);
	plugin = dlopen(file, RTLD_NOW | RTLD_LOCAL);
	if (!plugin)
		return zdpu_fail(err, -ENOEXEC, "cannot load the plugin %s", dlerror());
	if (add_plugin_ops(registry, plugin, err)) {
		registry->ops.count = known;
		dlclose(plugin);
		return zdpu_wrap(err, "%s", path);
	}
	return 0;
}
