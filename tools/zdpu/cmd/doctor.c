// SPDX-License-Identifier: MIT
/* Follows the way from the kernel to a usable device, and says where it is broken. */
#include <grp.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <zlib.h>

#include <zdpu/system.h>
#include <zdpu/zdpu.h>

#include "board/machine.h"
#include "cmd/commands.h"
#include "text.h"

/* ResNet-50 takes about half of this. */
#define COMFORTABLE_CMA (64.0 * 1024 * 1024)
#define TEXT_COLUMN 22

enum verdict {
	FINE,
	CAUTION,
	PROBLEM,
};

struct doctor {
	struct utsname kernel;
	struct zdpu_dpu_list *dpus;
	bool module_loaded;
	unsigned int bound_nodes, problems;
};

static void put_formatted(const char *lead, const char *format, va_list arguments) PRINTF(2, 0);
static void say(struct doctor *doctor, enum verdict verdict, const char *topic, const char *format,
		...) PRINTF(4, 5);
static void remedy(const char *format, ...) PRINTF(1, 2);

static void put_formatted(const char *lead, const char *format, va_list arguments)
{
	char *text = xvprintf(format, arguments);

	put_paragraph(stdout, phrase("%-*s", TEXT_COLUMN, lead).text, text, TEXT_COLUMN);
	free(text);
}

static void say(struct doctor *doctor, enum verdict verdict, const char *topic, const char *format,
		...)
{
	static const char *const words[] = { "ok", "caution", "PROBLEM" };
	va_list arguments;

	doctor->problems += verdict == PROBLEM;
	va_start(arguments, format);
	put_formatted(phrase("%-9s%s", words[verdict], topic).text, format, arguments);
	va_end(arguments);
}

static void remedy(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	put_formatted("", format, arguments);
	va_end(arguments);
}

/* What follows @words in the first line that has them, for free(). The file may be compressed. */
static char *find_line(const char *path, const char *words)
{
	gzFile file = gzopen(path, "re");
	char line[512], *rest = NULL;

	if (!file)
		return NULL;
	while (!rest && gzgets(file, line, sizeof(line)))
		rest = strstr(line, words);
	gzclose(file);
	return rest ? xprintf("%s", rest + strlen(words)) : NULL;
}

static bool has_line(const char *path, const char *words)
{
	char *rest = find_line(path, words);

	free(rest);
	return !!rest;
}

/* Built in or as a module. */
static bool has_option(const struct doctor *doctor, const char *name)
{
	struct phrase option = phrase("CONFIG_%s=", name);

	return has_line("/proc/config.gz", option.text) ||
	       has_line(path_of("/boot/config-%s", doctor->kernel.release).text, option.text);
}

static void check_kernel(struct doctor *doctor)
{
	const char *release = doctor->kernel.release;

	/* DRM may be a module that nothing has loaded yet. */
	if (has_line("/proc/devices", " accel\n") || has_option(doctor, "DRM_ACCEL")) {
		say(doctor, FINE, "kernel", "Linux %s has the accel subsystem", release);
	} else if (has_line("/proc/devices", " drm\n") || has_option(doctor, "DRM")) {
		say(doctor, FINE, "kernel", "Linux %s has DRM, where a DPU is a render node",
		    release);
	} else {
		say(doctor, PROBLEM, "kernel", "Linux %s was built without CONFIG_DRM", release);
		remedy("Use a kernel from 5.15 on that has it, as the boards' own images do.");
	}
}

static void check_module(struct doctor *doctor)
{
	enum module_state state = module_state();

	doctor->module_loaded = state == MODULE_LOADED;
	if (state == MODULE_LOADED) {
		say(doctor, FINE, "module", MODULE " is loaded");
	} else if (state == MODULE_INSTALLED) {
		say(doctor, PROBLEM, "module", MODULE " is installed, but not loaded");
		remedy("Load the bitstream, and run 'sudo zdpu attach'.");
	} else {
		say(doctor, PROBLEM, "module", MODULE " is not installed for Linux %s",
		    doctor->kernel.release);
		remedy("Install that kernel's headers, and run 'sudo make module-install' in the "
		       "source tree.");
	}
}

static void check_node(struct doctor *doctor, const char *name)
{
	char *driver = driver_of("", name);

	if (driver && !strcmp(driver, MODULE)) {
		doctor->bound_nodes++;
		say(doctor, FINE, "device tree", "%s is bound to " MODULE, name);
	} else if (driver) {
		say(doctor, PROBLEM, "device tree", "%s is held by the driver %s", name, driver);
		remedy("Unload or unbind that driver, and run 'sudo zdpu attach'.");
	} else if (doctor->module_loaded) {
		say(doctor, PROBLEM, "device tree", "%s is not bound to any driver", name);
		remedy("Run 'sudo zdpu attach'. If the driver refuses, 'sudo dmesg | grep " MODULE
		       "' says why.");
	} else {
		say(doctor, FINE, "device tree", "%s is a DPU", name);
	}
	free(driver);
}

static void check_device_tree(struct doctor *doctor)
{
	struct names devices = dpu_devices("");
	size_t nodes = devices.count;

	for (size_t i = 0; i < devices.count; i++)
		check_node(doctor, devices.items[i]);
	names_fini(&devices);
	if (nodes)
		return;

	if (access("/sys/firmware/devicetree", F_OK)) {
		say(doctor, PROBLEM, "device tree", "this machine has none, so it has no DPU");
		remedy("A DPU needs a Zynq UltraScale+ or Kria board. Here models run on the "
		       "emulator.");
	} else {
		say(doctor, PROBLEM, "device tree",
		    "no node is compatible with " DPU_COMPATIBLE "-*");
		remedy("Load the bitstream, and run 'sudo zdpu attach', which adds the nodes.");
	}
}

/* zocl finds its cores in the xclbin and not in the device tree, so both drivers can bind. */
static void check_isolation(struct doctor *doctor)
{
	char *zocl = zocl_device("");

	if (zocl) {
		say(doctor, CAUTION, "isolation", "it is void while XRT's zocl is bound to %s",
		    zocl);
		remedy("Whoever can open zocl's node can start the same cores, and reach all "
		       "memory. The drivers can live together, as long as VART does not use the DPU "
		       "while it is attached.");
	}
	free(zocl);

	if (wipes_are_off()) {
		say(doctor, CAUTION, "isolation",
		    "wipes are off, so clients can read each other's data");
		remedy("Write 1 to /sys/module/" MODULE "/parameters/wipe once bring-up is over.");
	}
}

static double meminfo_bytes(const char *key)
{
	char *rest = find_line("/proc/meminfo", key);
	double bytes = rest ? strtod(rest, NULL) * 1024 : 0;

	free(rest);
	return bytes;
}

static void check_memory(struct doctor *doctor)
{
	double total = meminfo_bytes("CmaTotal:"), available = meminfo_bytes("CmaFree:");

	if (total >= COMFORTABLE_CMA) {
		say(doctor, FINE, "memory", "%s of %s contiguous memory (CMA) is free",
		    bytes_text(available).text, bytes_text(total).text);
		return;
	}
	say(doctor, CAUTION, "memory", "there is only %s of contiguous memory (CMA)",
	    bytes_text(total).text);
	remedy("Unless the DPU's node has a memory-region, boot with cma=256M. 'zdpu inspect' says "
	       "what a model needs.");
}

static void explain_permissions(struct doctor *doctor, const char *path)
{
	const struct group *group;
	struct stat node = { 0 };

	stat(path, &node);
	group = getgrgid(node.st_gid);
	say(doctor, PROBLEM, "permissions", "%s has mode %03o and group %s, which keeps you out",
	    path, node.st_mode & 0777, group ? group->gr_name : "unknown");
	if (group && node.st_gid && (node.st_mode & 060) == 060)
		remedy("Run 'sudo usermod -aG %s $USER', and log in again.", group->gr_name);
	else
		remedy("Install 70-zdpu.rules in /etc/udev/rules.d, run 'sudo udevadm trigger', and "
		       "join the group render.");
}

static void check_dpu(struct doctor *doctor, const struct zdpu_dpu_info *dpu)
{
	unsigned int working = __builtin_popcount(dpu->core_mask);
	char name[ZDPU_FINGERPRINT_TEXT_SIZE];

	if (!dpu->error) {
		say(doctor, working == dpu->cores ? FINE : (working ? CAUTION : PROBLEM), "device",
		    "%s is a %s with %u of %u core%s working", dpu->path,
		    zdpu_fingerprint_name(dpu->fingerprint, name, sizeof(name)), working,
		    dpu->cores, plural(dpu->cores));
		if (working < dpu->cores)
			remedy("A core has hung and could not be reset. Run 'sudo zdpu detach', and "
			       "load the bitstream again.");
	} else if (dpu->error->code == -EACCES) {
		explain_permissions(doctor, dpu->path);
	} else if (dpu->error->code == -ENOENT) {
		say(doctor, PROBLEM, "device", "the kernel has a DPU, but %s is missing",
		    dpu->path);
		remedy("Mount devtmpfs on /dev, or pass the device into this container.");
	} else {
		say(doctor, PROBLEM, "device", "cannot open %s: %s", dpu->path,
		    strerror(-dpu->error->code));
	}

	if (dpu->polling) {
		say(doctor, CAUTION, "interrupts", "%s is polled, which costs CPU time", dpu->path);
		remedy("That is normal where zocl holds the interrupt, or the device tree does not "
		       "describe it. 'sudo dmesg | grep " MODULE "' gives any other reason.");
	}
}

static void check_dpus(struct doctor *doctor)
{
	for (unsigned int i = 0; zdpu_dpu_list_get(doctor->dpus, i); i++)
		check_dpu(doctor, zdpu_dpu_list_get(doctor->dpus, i));

	if (!zdpu_dpu_list_get(doctor->dpus, 0) && (doctor->bound_nodes || !doctor->problems)) {
		say(doctor, PROBLEM, "device", "the driver has made no device");
		remedy("It needs every core's node bound, and one fingerprint for all.");
	}
}

static int doctor_main(const struct options *options, struct zdpu_error *err)
{
	struct doctor doctor = { .dpus = zdpu_dpu_list_new(err) };

	if (!doctor.dpus)
		return err->code;
	uname(&doctor.kernel);

	check_kernel(&doctor);
	check_module(&doctor);
	check_device_tree(&doctor);
	check_dpus(&doctor);
	check_isolation(&doctor);
	check_memory(&doctor);

	if (doctor.problems)
		printf("\n%u problem%s.\n", doctor.problems, plural(doctor.problems));
	else
		puts("\nThe DPU is ready. 'zdpu selftest' checks its results.");

	zdpu_dpu_list_del(doctor.dpus);
	return doctor.problems ? ALREADY_REPORTED : 0;
}

const struct command doctor_command = {
	.name = "doctor",
	.usage = "",
	.summary = "say why there is no working device",
	.details =
		"Checks the kernel, the module, the device tree, the device and its permissions, "
		"isolation and contiguous memory, and gives a remedy for each problem. It "
		"changes nothing. The status is 1 if there is a problem.",
	.operands = NO_OPERANDS,
	.run = doctor_main,
};
