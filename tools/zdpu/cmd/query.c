// SPDX-License-Identifier: MIT
#include <zdpu/system.h>
#include <zdpu/zdpu.h>

#include "cmd/commands.h"
#include "text.h"
#include "view/dpu.h"

#define VALUE_COLUMN 15

static void put_as_json(const struct zdpu_dpu_list *list)
{
	struct json_object *root = need(json_object_new_object());
	struct json_object *devices = need(json_object_new_array());

	for (unsigned int i = 0; zdpu_dpu_list_get(list, i); i++)
		add_item(devices, dpu_as_json(zdpu_dpu_list_get(list, i)));
	set_member(root, "devices", devices);
	put_json(stdout, root);
	json_object_put(root);
}

static void put_field(const char *label, const char *value)
{
	put_paragraph(stdout, phrase("  %-*s", VALUE_COLUMN - 2, label).text, value, VALUE_COLUMN);
}

static void put_dpu(const struct zdpu_dpu_info *dpu)
{
	char text[ZDPU_FINGERPRINT_TEXT_SIZE];

	puts(dpu->path);
	if (dpu->error) {
		put_field("Error", dpu->error->message);
		return;
	}

	put_field("Target", zdpu_fingerprint_name(dpu->fingerprint, text, sizeof(text)));
	put_field("Fingerprint", fingerprint_text(dpu).text);
	put_field("", zdpu_fingerprint_explain(dpu->fingerprint, text, sizeof(text)));
	put_field("Cores", phrase("%u at %u MHz", dpu->cores, dpu->clock_mhz).text);
	for (unsigned int core = 0; core < dpu->cores; core++)
		if (is_retired(dpu, core))
			put_field("", phrase("core %u hung, and could not be reset", core).text);
	put_field("Hardware",
		  phrase("IP %s, %s registers, %u-bit addresses, %s", version_text(dpu).text,
			 dpu->layout, dpu->address_bits, dpu->polling ? "polled" : "interrupts")
			  .text);
	put_field("Job limits",
		  phrase("%u ms in all, %u ms with no progress", dpu->timeout_ms, dpu->stall_ms)
			  .text);
}

static int query_main(const struct options *options, struct zdpu_error *err)
{
	struct zdpu_dpu_list *list = zdpu_dpu_list_new(err);
	const struct zdpu_dpu_info *dpu;
	int ret = 0;

	if (!list)
		return err->code;

	if (given(options, OPT(JSON)))
		put_as_json(list);
	else if (!zdpu_dpu_list_get(list, 0))
		puts("There is no DPU, so models run on the emulator. 'zdpu doctor' says why.");

	for (unsigned int i = 0; (dpu = zdpu_dpu_list_get(list, i)); i++) {
		if (!given(options, OPT(JSON)))
			put_dpu(dpu);
		if (dpu->error)
			ret = ALREADY_REPORTED;
	}
	zdpu_dpu_list_del(list);
	return ret;
}

const struct command query_command = {
	.name = "query",
	.usage = "[--json]",
	.summary = "list the DPUs, their cores and their fingerprints",
	.details = "Lists each DPU under /dev/accel with its cores and its fingerprint in words. "
		   "Having none is no error; the status is 1 if one cannot be opened.",
	.operands = NO_OPERANDS,
	.accepted = OPT(JSON),
	.run = query_main,
};
