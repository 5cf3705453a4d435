// SPDX-License-Identifier: MIT
/* The public calls that need no object: types, files and targets. */
#include <stdio.h>

#include <zdpu/xmodel.h>
#include <zdpu/zdpu.h>

#include "base/output.h"
#include "formats/xmodel/xmodel.h"
#include "ir/infer.h"
#include "isa/target.h"

const char *zdpu_version(void)
{
	return ZDPU_VERSION_STRING;
}

const char *zdpu_type_name(enum zdpu_dtype dtype)
{
	return zdpu_dtype_is(dtype, ZDPU_TYPES_ANY) ? zdpu_dtype_name(dtype) : NULL;
}

size_t zdpu_type_size(enum zdpu_dtype dtype)
{
	return zdpu_dtype_is(dtype, ZDPU_TYPES_ANY) ? zdpu_dtype_size(dtype) : 0;
}

int zdpu_write_file(const char *path, const void *data, size_t size, struct zdpu_error *err)
{
	err = zdpu_error_or_local(err);
	return zdpu_output_write(path, data, size, err);
}

char *zdpu_xmodel_describe(const void *data, size_t size, struct zdpu_error *err)
{
	err = zdpu_error_or_local(err);
	return zdpu_xmodel_to_json(data, size, err);
}

int zdpu_fingerprint_parse(const char *text, uint64_t *fingerprint, struct zdpu_error *err)
{
	struct zdpu_target target;
	int ret;

	err = zdpu_error_or_local(err);
	ret = zdpu_target_parse(&target, text, err);
	if (!ret)
		*fingerprint = target.fingerprint;
	return ret;
}

uint64_t zdpu_fingerprint_standard(unsigned int index)
{
	return index < ZDPU_STANDARD_TARGETS ? zdpu_target_standard(index).fingerprint : 0;
}

const char *zdpu_fingerprint_name(uint64_t fingerprint, char *text, size_t size)
{
	char name[ZDPU_TARGET_NAME_SIZE];
	struct zdpu_target target;
	struct zdpu_error err;

	if (zdpu_target_init(&target, fingerprint, &err))
		snprintf(text, size, "0x%016llx", (unsigned long long)fingerprint);
	else
		snprintf(text, size, "%s", zdpu_target_name(&target, name));
	return text;
}

const char *zdpu_fingerprint_explain(uint64_t fingerprint, char *text, size_t size)
{
	char line[ZDPU_TARGET_TEXT_SIZE];

	snprintf(text, size, "%s", zdpu_fingerprint_describe(fingerprint, line));
	return text;
}
