/* SPDX-License-Identifier: MIT */
/* A DPU, as query and the selftest's report describe it. */
#ifndef ZDPU_TOOL_DPU_H
#define ZDPU_TOOL_DPU_H

#include <zdpu/system.h>

#include "text.h"
#include "view/tree.h"

struct phrase fingerprint_text(const struct zdpu_dpu_info *dpu);
struct phrase version_text(const struct zdpu_dpu_info *dpu);
bool is_retired(const struct zdpu_dpu_info *dpu, unsigned int core);
struct json_object *dpu_as_json(const struct zdpu_dpu_info *dpu);

#endif
