// SPDX-License-Identifier: GPL-2.0-only
/*
 * What a board has for its fabric and the rig's kernel lacks: the state of an FPGA manager, and
 * overlays through configfs. The overlays are really applied.
 */
#include <linux/configfs.h>
#include <linux/device.h>
#include <linux/module.h>
#include <linux/of.h>
#include <linux/sizes.h>
#include <linux/slab.h>

struct rig_overlay {
	struct config_item item;
	int id;
	void *blob;
	size_t size;
};

static struct rig_overlay *to_rig_overlay(struct config_item *item)
{
	return container_of(item, struct rig_overlay, item);
}

static ssize_t rig_overlay_dtbo_read(struct config_item *item, void *buffer, size_t room)
{
	struct rig_overlay *overlay = to_rig_overlay(item);

	if (buffer)
		memcpy(buffer, overlay->blob, min(overlay->size, room));
	return overlay->size;
}

/* configfs calls this when the file is closed, and drops the result. */
static ssize_t rig_overlay_dtbo_write(struct config_item *item, const void *blob, size_t size)
{
	struct rig_overlay *overlay = to_rig_overlay(item);

	if (overlay->blob)
		return -EPERM;
	overlay->blob = kmemdup(blob, size, GFP_KERNEL);
	if (!overlay->blob)
		return -ENOMEM;
	overlay->size = size;

#ifdef RIG_HAVE_TARGET_BASE
	return of_overlay_fdt_apply(overlay->blob, size, &overlay->id, NULL) ?: size;
#else
	return of_overlay_fdt_apply(overlay->blob, size, &overlay->id) ?: size;
#endif
}
CONFIGFS_BIN_ATTR(rig_overlay_, dtbo, NULL, SZ_1M);

static void rig_overlay_release(struct config_item *item)
{
	struct rig_overlay *overlay = to_rig_overlay(item);

	if (overlay->id > 0)
		of_overlay_remove(&overlay->id);
	kfree(overlay->blob);
	kfree(overlay);
}

static struct configfs_item_operations rig_overlay_ops = { .release = rig_overlay_release };
static struct configfs_bin_attribute *rig_overlay_files[] = { &rig_overlay_attr_dtbo, NULL };

static const struct config_item_type rig_overlay_type = {
	.ct_owner = THIS_MODULE,
	.ct_item_ops = &rig_overlay_ops,
	.ct_bin_attrs = rig_overlay_files,
};

static struct config_item *rig_overlay_make(struct config_group *group, const char *name)
{
	struct rig_overlay *overlay = kzalloc(sizeof(*overlay), GFP_KERNEL);

	if (!overlay)
		return ERR_PTR(-ENOMEM);
	config_item_init_type_name(&overlay->item, name, &rig_overlay_type);
	return &overlay->item;
}

static struct configfs_group_operations rig_overlays_ops = { .make_item = rig_overlay_make };

static const struct config_item_type rig_overlays_type = {
	.ct_owner = THIS_MODULE,
	.ct_group_ops = &rig_overlays_ops,
};

static const struct config_item_type rig_tree_type = { .ct_owner = THIS_MODULE };
static struct configfs_subsystem rig_tree;
static struct config_group rig_overlays;

static ssize_t state_show(struct device *dev, struct device_attribute *attribute, char *text)
{
	return sysfs_emit(text, "operating\n");
}
static DEVICE_ATTR_RO(state);

static struct attribute *rig_manager_attrs[] = { &dev_attr_state.attr, NULL };
ATTRIBUTE_GROUPS(rig_manager);

static struct class rig_manager_class = {
	.name = "fpga_manager",
	.dev_groups = rig_manager_groups,
};

/* There is no way out: the module stays until the guest is shut down. */
static int __init rig_fabric_init(void)
{
	int ret = class_register(&rig_manager_class);

	if (ret)
		return ret;
	device_create(&rig_manager_class, NULL, 0, NULL, "fpga0");

	mutex_init(&rig_tree.su_mutex);
	config_group_init_type_name(&rig_tree.su_group, "device-tree", &rig_tree_type);
	config_group_init_type_name(&rig_overlays, "overlays", &rig_overlays_type);
	configfs_add_default_group(&rig_overlays, &rig_tree.su_group);
	return configfs_register_subsystem(&rig_tree);
}
module_init(rig_fabric_init);

MODULE_DESCRIPTION("A stand-in for an FPGA manager, and overlays through configfs");
MODULE_LICENSE("GPL");
