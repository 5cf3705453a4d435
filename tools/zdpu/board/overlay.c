// SPDX-License-Identifier: MIT
/*
 * The overlay adds a node for each core to the root, and uses no labels, so the board's tree need
 * not have symbols. It names no clocks: the design's own overlay, or PYNQ, keeps those running.
 */
#include "board/overlay.h"

#include <inttypes.h>
#include <libfdt.h>
#include <sys/stat.h>
#include <unistd.h>

#include "text.h"

#define OVERLAYS "/sys/kernel/config/device-tree/overlays"
#define OUR_OVERLAY OVERLAYS "/" MODULE

struct bus {
	uint32_t address_cells, size_cells;
};

static fdt32_t *put_number(fdt32_t *cells, uint64_t value, uint32_t count)
{
	while (count--)
		*cells++ = cpu_to_fdt32(value >> 32 * count);
	return cells;
}

static int put_core(void *blob, struct bus bus, uint64_t address, struct interrupt interrupt)
{
	fdt32_t reg[4];

	put_number(put_number(reg, address, bus.address_cells), CORE_WINDOW, bus.size_cells);
	if (fdt_begin_node(blob, phrase("npu@%" PRIx64, address).text) ||
	    fdt_property_string(blob, "compatible", DPU_COMPATIBLE "-vitis") ||
	    fdt_property(blob, "reg", reg, (bus.address_cells + bus.size_cells) * sizeof(*reg)))
		return -1;
	if (interrupt.count && fdt_property(blob, "interrupts-extended", interrupt.cells,
					    interrupt.count * sizeof(*interrupt.cells)))
		return -1;
	return fdt_end_node(blob);
}

static int put_cores(void *blob, struct bus bus, const char *root, const struct xclbin *xclbin)
{
	char *zocl = devicetree_find(root, ZOCL_COMPATIBLE);
	int ret = 0;

	for (unsigned int i = 0; i < xclbin->core_count && !ret; i++) {
		const struct xclbin_core *core = &xclbin->cores[i];
		struct interrupt interrupt = { 0 };

		/* Only zocl's node says what an index means. Without it the driver polls. */
		if (zocl && core->interrupt != NO_INTERRUPT)
			interrupt = devicetree_interrupt(root, zocl, core->interrupt);
		ret = put_core(blob, bus, core->address, interrupt);
	}
	free(zocl);
	return ret;
}

int overlay_make(struct overlay *overlay, const char *root, const struct xclbin *xclbin,
		 struct zdpu_error *err)
{
	struct path tree = path_of("%s" DEVICE_TREE, root);
	struct bus bus = { devicetree_cell(tree.text, "#address-cells", 0),
			   devicetree_cell(tree.text, "#size-cells", 0) };
	void *blob = overlay->blob;

	if (bus.address_cells != 2 || !bus.size_cells || bus.size_cells > 2)
		return fail(err, -ENODEV, "%s is not the device tree of a Zynq UltraScale+",
			    tree.text);

	if (fdt_create(blob, sizeof(overlay->blob)) || fdt_finish_reservemap(blob) ||
	    fdt_begin_node(blob, "") || fdt_begin_node(blob, "fragment@0") ||
	    fdt_property_string(blob, "target-path", "/") || fdt_begin_node(blob, "__overlay__") ||
	    put_cores(blob, bus, root, xclbin) || fdt_end_node(blob) || fdt_end_node(blob) ||
	    fdt_end_node(blob) || fdt_finish(blob))
		return fail(err, -ENOSPC, "the overlay does not fit in %zu bytes",
			    sizeof(overlay->blob));
	overlay->size = fdt_totalsize(blob);
	return 0;
}

bool overlay_is_present(const char *root)
{
	return exists(path_of("%s" OUR_OVERLAY, root));
}

static int check_present_overlay(const struct overlay *overlay, const char *root,
				 struct zdpu_error *err)
{
	size_t size = 0;
	char *present = read_attribute(path_of("%s" OUR_OVERLAY "/dtbo", root), &size);
	bool same = present && size == overlay->size && !memcmp(present, overlay->blob, size);

	free(present);
	if (!same)
		return fail(err, -EBUSY, "another design is attached; run 'zdpu detach' first");
	return 0;
}

static int write_overlay(const struct overlay *overlay, const char *root, struct zdpu_error *err)
{
	char *node;

	if (write_attribute(path_of("%s" OUR_OVERLAY "/dtbo", root), overlay->blob, overlay->size,
			    err))
		return err->code;

	/* configfs applies it when the file is closed, and drops the result. */
	node = devicetree_find(root, DPU_COMPATIBLE);
	if (!node)
		return fail(err, -EINVAL, "the kernel refused the overlay; 'dmesg' says why");
	free(node);
	return 0;
}

int overlay_apply(const struct overlay *overlay, const char *root, struct zdpu_error *err)
{
	struct path folder = path_of("%s" OUR_OVERLAY, root);

	if (overlay_is_present(root))
		return check_present_overlay(overlay, root, err);
	if (!exists(path_of("%s" OVERLAYS, root))) {
		set_error(err, -ENOTSUP, "this kernel takes no overlays: " OVERLAYS " is missing");
		return advise(err, "mount configfs, or write the overlay with -o FILE.dtbo and "
				   "apply it in another way");
	}

	if (mkdir(folder.text, 0755))
		return fail_errno(err, folder.text);
	if (write_overlay(overlay, root, err)) {
		rmdir(folder.text);
		return err->code;
	}
	return 0;
}

int overlay_remove(const char *root, struct zdpu_error *err)
{
	struct path folder = path_of("%s" OUR_OVERLAY, root);

	return rmdir(folder.text) && errno != ENOENT ? fail_errno(err, folder.text) : 0;
}
