// SPDX-License-Identifier: MIT
#include "formats/compiled.h"

#include <stdio.h>
#include <string.h>

#include "formats/cut.h"
#include "formats/xmodel/xmodel.h"

struct zdpu_executable *zdpu_executable_read(struct zdpu_blob *file, struct zdpu_error *err)
{
	enum zdpu_xmodel_kind kind;

	if (zdpu_is_container(file))
		return zdpu_container_read(file, err);
	kind = zdpu_xmodel_kind(file);
	if (kind == ZDPU_XMODEL_COMPILED)
		return zdpu_xmodel_read(file, err);
	zdpu_error_set(err, -ENOEXEC, "%s; 'zdpu compile' makes one",
		       kind ? "the .xmodel is quantized, but not a compiled model" :
			      "not a compiled model (.zdpu or .xmodel)");
	return NULL;
}

void zdpu_list_name(struct zdpu_name_list *list, const char *name)
{
	size_t length = strlen(list->text);
	char quoted[256];

	snprintf(quoted, sizeof(quoted), "'%.250s'", name);
	if (!strstr(list->text, quoted))
		snprintf(list->text + length, sizeof(list->text) - length, "%s%s",
			 length ? ", " : "", quoted);
}

static bool is_missing(const void *context, const struct zdpu_node *node)
{
	const struct zdpu_suppliers *suppliers = context;

	if (node->op != ZDPU_OP_CUSTOM || (suppliers->code && node->part != ZDPU_NO_PART &&
					   suppliers->code->parts.items[node->part].on_dpu))
		return false;
	return !suppliers->find(suppliers->registry, node->attrs.text);
}

int zdpu_check_supplied(const struct zdpu_graph *graph, const struct zdpu_suppliers *suppliers,
			struct zdpu_error *err)
{
	struct zdpu_name_list missing = { "" };
	struct zdpu_cut cut = { 0 };

	zdpu_for_each_node(node, graph)
		if (is_missing(suppliers, node))
			zdpu_list_name(&missing, node->attrs.text);
	if (!*missing.text)
		return 0;
	if (!zdpu_cut_graph(&cut, graph, is_missing, suppliers, err)) {
		zdpu_error_set(
			err, -ENOTSUP,
			"the model has custom operators that nothing supplies: %s; register them, or load a plugin ({plugins} FILE.so)",
			missing.text);
		zdpu_cut_advise(&cut, err);
	}
	zdpu_cut_fini(&cut);
	return err->code;
}
