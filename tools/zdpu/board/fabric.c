// SPDX-License-Identifier: MIT
#include "board/fabric.h"

#include <ctype.h>
#include <libgen.h>

#include "board/devicetree.h"

#define VART_CONF "/etc/vart.conf"
#define FIRMWARE_KEY "firmware:"
#define MANAGER_STATE "/sys/class/fpga_manager/fpga0/state"
#define NO_UUID "00000000-0000-0000-0000-000000000000"

static char *trim(char *text)
{
	size_t length = strlen(text);

	while (length && isspace((unsigned char)text[length - 1]))
		text[--length] = 0;
	return text + strspn(text, " \t");
}

/* Gives a part of @text, or NULL. */
static const char *firmware_of(char *text)
{
	const char *bom = "\xef\xbb\xbf";
	char *line;

	if (!strncmp(text, bom, strlen(bom)))
		text += strlen(bom);
	while ((line = strsep(&text, "\n"))) {
		line = trim(line);
		if (!strncmp(line, FIRMWARE_KEY, strlen(FIRMWARE_KEY)) &&
		    line[strlen(FIRMWARE_KEY)])
			return trim(line + strlen(FIRMWARE_KEY));
	}
	return NULL;
}

static int find_default(struct path *file, const char *root, struct zdpu_error *err)
{
	struct path conf = path_of("%s" VART_CONF, root);
	char *text = read_attribute(conf, NULL);
	const char *firmware;
	int ret = 0;

	if (!text)
		return fail_errno(err, conf.text);
	firmware = firmware_of(text);
	if (firmware)
		*file = path_of("%s%s", root, firmware);
	else
		ret = fail(err, -EINVAL, "%s has no line '" FIRMWARE_KEY " PATH'", conf.text);
	free(text);
	return ret;
}

static int read_xclbin(struct design *design, struct zdpu_error *err)
{
	struct file file;
	int ret = file_read(&file, design->file.text, err);

	if (ret)
		return ret;
	ret = xclbin_parse(&design->xclbin, file.data, file.size, err);
	file_fini(&file);
	return ret ? wrap(err, "%s", design->file.text) : 0;
}

int design_read(struct design *design, const char *root, const char *path, struct zdpu_error *err)
{
	*design = (struct design){ .is_default = !path };
	if (path) {
		design->file = path_of("%s", path);
		return read_xclbin(design, err);
	}
	if (find_default(&design->file, root, err) || read_xclbin(design, err))
		return advise(err, "load a design with a DPU, or name its .xclbin file in place of "
				   "the one in " VART_CONF);
	return 0;
}

int fabric_check_programmed(const char *root, struct zdpu_error *err)
{
	char *text = read_attribute(path_of("%s" MANAGER_STATE, root), NULL);
	const char *state = text ? trim(text) : NULL;
	int ret = 0;

	if (!state)
		ret = fail(err, -ENODEV, "found no FPGA: " MANAGER_STATE " cannot be read");
	else if (strcmp(state, "operating") != 0)
		ret = fail(
			err, -ENODEV,
			"the FPGA is not programmed: its state is '%s'; load the bitstream first",
			state);
	free(text);
	return ret;
}

/* zocl knows the UUID once a program has loaded an xclbin through XRT, as PYNQ does. */
static int check_uuid(const char *root, const struct design *design, struct zdpu_error *err)
{
	char *zocl = zocl_device(root), *loaded = NULL;
	int ret = 0;

	if (zocl)
		loaded = read_attribute(path_of("%s" PLATFORM "/devices/%s/xclbinid", root, zocl),
					NULL);
	if (loaded && strlen(loaded) >= UUID_LENGTH && !strstr(loaded, NO_UUID) &&
	    !strstr(loaded, design->xclbin.uuid))
		ret = fail(err, -ESTALE, "its UUID is %s, and zocl has loaded %s",
			   design->xclbin.uuid, trim(loaded));
	free(loaded);
	free(zocl);
	return ret;
}

/* A design for xmutil is a folder with a shell.json, whose overlay names the bitstream. */
static int check_bitstream(const char *root, const struct design *design, struct zdpu_error *err)
{
	char *region = devicetree_find(root, "fpga-region"), *loaded = NULL;
	struct path file = design->file;
	const char *folder = dirname(file.text);
	int ret = 0;

	if (region && exists(path_of("%s/shell.json", folder)))
		loaded = read_attribute(path_of("%s/firmware-name", region), NULL);
	if (loaded && !exists(path_of("%s/%s", folder, base_name(loaded))))
		ret = fail(err, -ESTALE, "the FPGA holds %s", loaded);
	free(loaded);
	free(region);
	return ret;
}

/* Unloading a design removes zocl's node, and leaves /etc/vart.conf and the FPGA's state. */
static int check_still_loaded(const char *root, const struct design *design, struct zdpu_error *err)
{
	char *zocl = design->is_default ? devicetree_find(root, ZOCL_COMPATIBLE) : NULL;

	if (design->is_default && !zocl)
		return fail(err, -ESTALE,
			    VART_CONF " names it, but the device tree has no node for zocl");
	free(zocl);
	return 0;
}

int fabric_check_design(const char *root, const struct design *design, struct zdpu_error *err)
{
	if (!check_bitstream(root, design, err) && !check_uuid(root, design, err) &&
	    !check_still_loaded(root, design, err))
		return 0;
	wrap(err, "%s is not the loaded design", design->file.text);
	return advise(err, "load it, or name the .xclbin file of the design that is loaded");
}
