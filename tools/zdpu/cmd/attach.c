// SPDX-License-Identifier: MIT
/* From a loaded bitstream to a device node, and back. */
#include <inttypes.h>
#include <unistd.h>

#include <zdpu/system.h>

#include "board/fabric.h"
#include "board/overlay.h"
#include "cmd/commands.h"
#include "workflow.h"
#include "text.h"

/* The kernel binds drivers, and udev names nodes, in the background. */
#define WAIT_STEPS 100
#define WAIT_STEP_US 50000

static int advise_root(int ret, const char *command, struct zdpu_error *err)
{
	if ((ret == -EACCES || ret == -EPERM) && geteuid())
		return advise(err, "this needs root: run 'sudo zdpu %s'", command);
	return ret;
}

static void put_design(const struct design *design)
{
	put_text(stdout, design->file.text);
	printf(": %u core%s at", design->xclbin.core_count, plural(design->xclbin.core_count));
	for (unsigned int i = 0; i < design->xclbin.core_count; i++)
		printf("%s %#" PRIx64, i ? "," : "", design->xclbin.cores[i].address);
	putchar('\n');
}

static int make_overlay(struct overlay *overlay, struct design *design,
			const struct options *options, struct zdpu_error *err)
{
	const char *root = options->root ?: "";
	const char *file = options->operands.count ? options->operands.items[0] : NULL;

	return design_read(design, root, file, err) ?:
		       overlay_make(overlay, root, &design->xclbin, err);
}

static int save_overlay(const struct options *options, struct zdpu_error *err)
{
	struct overlay overlay;
	struct design design;

	return make_overlay(&overlay, &design, options, err) ?:
		       zdpu_write_file(options->output, overlay.blob, overlay.size, err);
}

/* As in a Vivado design, which has no xclbin. */
static bool tree_has_its_own_dpu(const char *root)
{
	char *node = overlay_is_present(root) ? NULL : devicetree_find(root, DPU_COMPATIBLE);
	bool found = node;

	free(node);
	return found;
}

static int check_module(const struct options *options, struct zdpu_error *err)
{
	if (options->root || module_state() != MODULE_MISSING)
		return 0;
	set_error(err, -ENOENT, "the module " MODULE " is not installed for this kernel");
	return advise(err,
		      "install zdpu-dkms, or run 'sudo make module-install' in the source tree");
}

/* Makes every check first, since udev may load the module as soon as there is a node. */
static int describe_cores(const struct options *options, struct zdpu_error *err)
{
	const char *root = options->root ?: "";
	struct overlay overlay;
	struct design design;

	if (tree_has_its_own_dpu(root)) {
		note("the device tree describes a DPU already, so no .xclbin file is read");
		return fabric_check_programmed(root, err) ?: check_module(options, err);
	}
	if (make_overlay(&overlay, &design, options, err) || fabric_check_programmed(root, err) ||
	    fabric_check_design(root, &design, err) || check_module(options, err))
		return err->code;

	/* If the board hangs after all, this is the last that its user sees. */
	put_design(&design);
	fflush(stdout);
	return overlay_apply(&overlay, root, err);
}

/* A module that stayed loaded through a detach does not look at its old devices again. */
static int bind_device(const char *device, struct zdpu_error *err)
{
	char *driver = driver_of("", device);
	int ret = 0;

	if (!driver)
		ret = write_attribute(path_of(PLATFORM "/drivers_probe"), device, strlen(device),
				      err);
	else if (strcmp(driver, MODULE) != 0)
		ret = fail(err, -EBUSY, "the driver %s holds %s; unload it first", driver, device);
	free(driver);
	return ret;
}

static int bind_devices(struct zdpu_error *err)
{
	struct names devices = dpu_devices("");
	int ret = 0;

	for (size_t i = 0; i < devices.count && !ret; i++)
		ret = bind_device(devices.items[i], err);
	names_fini(&devices);
	return ret;
}

static bool is_ready(const struct zdpu_dpu_info *dpu)
{
	const char *folder = "/dev/accel/";

	return dpu && !dpu->error &&
	       (!strncmp(dpu->path, folder, strlen(folder)) || access("/run/udev/control", F_OK));
}

static struct zdpu_dpu_list *wait_for_dpu(struct zdpu_error *err)
{
	struct zdpu_dpu_list *list = zdpu_dpu_list_new(err);

	for (int step = 0; list && !is_ready(zdpu_dpu_list_get(list, 0)) && step < WAIT_STEPS;
	     step++) {
		zdpu_dpu_list_del(list);
		usleep(WAIT_STEP_US);
		list = zdpu_dpu_list_new(err);
	}
	return list;
}

static int report_dpu(struct zdpu_error *err)
{
	struct zdpu_dpu_list *list = wait_for_dpu(err);
	const struct zdpu_dpu_info *dpu = list ? zdpu_dpu_list_get(list, 0) : NULL;
	int ret = 0;

	if (!list)
		return err->code;
	if (!dpu)
		ret = fail(err, -ENODEV,
			   "the driver refused the DPU; 'dmesg | grep zdpu' says why");
	else if (dpu->error)
		ret = fail(err, dpu->error->code, "%s", dpu->error->message);
	else
		printf("%s is a %s with %u core%s%s\n", dpu->path,
		       target_text(dpu->fingerprint).text, dpu->cores, plural(dpu->cores),
		       dpu->polling ? ", polled" : "");
	zdpu_dpu_list_del(list);
	return ret;
}

static void warn_of_zocl(void)
{
	char *zocl = zocl_device("");

	if (zocl)
		note("zocl is bound too: clients are not isolated from its users, and VART must "
		     "not use the DPU until 'zdpu detach'");
	free(zocl);
}

static int attach(const struct options *options, struct zdpu_error *err)
{
	bool was_attached = overlay_is_present(options->root ?: "");
	struct zdpu_error ignored;
	int ret = describe_cores(options, err);

	if (ret || options->root)
		return ret;

	ret = module_load(err) ?: bind_devices(err) ?: report_dpu(err);
	if (!ret)
		warn_of_zocl();
	else if (!was_attached)
		overlay_remove("", &ignored);
	return ret;
}

static int attach_main(const struct options *options, struct zdpu_error *err)
{
	if (options->operands.count > 1)
		return fail(err, WRONG_CALL, "attach takes one .xclbin file at most");
	if (options->output)
		return save_overlay(options, err);
	return advise_root(attach(options, err), "attach", err);
}

/* Waits for running jobs. Afterwards the driver never touches the cores, whoever has it open. */
static int unbind_devices(const char *root, size_t *count, struct zdpu_error *err)
{
	struct path unbind = path_of("%s" PLATFORM "/drivers/" MODULE "/unbind", root);
	struct names devices = dpu_devices(root);
	int ret = 0;

	for (size_t i = 0; i < devices.count && !ret; i++) {
		char *driver = driver_of(root, devices.items[i]);

		if (driver && !strcmp(driver, MODULE)) {
			ret = write_attribute(unbind, devices.items[i], strlen(devices.items[i]),
					      err);
			++*count;
		}
		free(driver);
	}
	names_fini(&devices);
	return ret;
}

/* The driver lets go of a closed file in the background, so a busy module gets a second. */
static int unload_module(struct zdpu_error *err)
{
	int ret = module_unload(err);

	for (int step = 0; ret == -EAGAIN && step < 1000000 / WAIT_STEP_US; step++) {
		usleep(WAIT_STEP_US);
		ret = module_unload(err);
	}
	if (ret != -EAGAIN)
		return ret;
	note("the module stays loaded, since a program still holds the device or its buffers");
	return 0;
}

static int detach_main(const struct options *options, struct zdpu_error *err)
{
	const char *root = options->root ?: "";
	size_t undone = overlay_is_present(root);
	int ret = unbind_devices(root, &undone, err);

	/* Before the overlay, whose nodes the kernel cannot free while a closed file holds them. */
	if (!ret && !options->root)
		ret = unload_module(err);
	if (!ret)
		ret = overlay_remove(root, err);
	if (!ret)
		puts(undone ? "The DPU is detached, and its bitstream can be unloaded." :
			      "No DPU was attached.");
	return advise_root(ret, "detach", err);
}

const struct command attach_command = {
	.name = "attach",
	.usage = "[FILE.xclbin] [-o FILE.dtbo]",
	.summary = "give the loaded bitstream's DPU to the driver",
	.details =
		"Reads where the cores are from the design's .xclbin file, by default the one that "
		"/etc/vart.conf names. It checks that the design is loaded, adds the cores to the "
		"device tree, and loads the module. It needs root. With -o it only writes the "
		"overlay. Run 'zdpu detach' before you unload or replace the bitstream, or the next "
		"job may hang the board.",
	.operands = ANY_OPERANDS,
	.accepted = OPT(OUTPUT) | OPT(ROOT),
	.run = attach_main,
};

const struct command detach_command = {
	.name = "detach",
	.usage = "",
	.summary = "take the DPU from the driver, so that the bitstream can go",
	.details = "Undoes 'zdpu attach'. Running jobs finish, and those that wait fail. It needs "
		   "root.",
	.operands = NO_OPERANDS,
	.accepted = OPT(ROOT),
	.run = detach_main,
};
