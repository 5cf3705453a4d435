// SPDX-License-Identifier: MIT
#include "view/dpu.h"

#include <inttypes.h>

struct phrase fingerprint_text(const struct zdpu_dpu_info *dpu)
{
	return phrase("0x%016" PRIx64, dpu->fingerprint);
}

struct phrase version_text(const struct zdpu_dpu_info *dpu)
{
	return phrase("%x.%x", dpu->ip_version >> 4, dpu->ip_version & 0xf);
}

bool is_retired(const struct zdpu_dpu_info *dpu, unsigned int core)
{
	return !(dpu->core_mask >> core & 1);
}

static void set_string(struct json_object *object, const char *key, const char *value)
{
	set_member(object, key, need(json_object_new_string(value)));
}

static void set_number(struct json_object *object, const char *key, uint32_t value)
{
	set_member(object, key, need(json_object_new_int64(value)));
}

struct json_object *dpu_as_json(const struct zdpu_dpu_info *dpu)
{
	struct json_object *object = need(json_object_new_object()), *retired;
	char text[ZDPU_FINGERPRINT_TEXT_SIZE];

	set_string(object, "path", dpu->path);
	if (dpu->error) {
		set_string(object, "error", dpu->error->message);
		return object;
	}

	retired = need(json_object_new_array());
	for (unsigned int core = 0; core < dpu->cores; core++)
		if (is_retired(dpu, core))
			add_item(retired, need(json_object_new_int(core)));

	set_string(object, "target", zdpu_fingerprint_name(dpu->fingerprint, text, sizeof(text)));
	set_string(object, "fingerprint", fingerprint_text(dpu).text);
	set_string(object, "description",
		   zdpu_fingerprint_explain(dpu->fingerprint, text, sizeof(text)));
	set_number(object, "cores", dpu->cores);
	set_member(object, "retired_cores", retired);
	set_number(object, "clock_mhz", dpu->clock_mhz);
	set_string(object, "layout", dpu->layout);
	set_string(object, "ip_version", version_text(dpu).text);
	set_number(object, "address_bits", dpu->address_bits);
	set_member(object, "polling", need(json_object_new_boolean(dpu->polling)));
	set_number(object, "timeout_ms", dpu->timeout_ms);
	set_number(object, "stall_ms", dpu->stall_ms);
	return object;
}
