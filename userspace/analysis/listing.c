// SPDX-License-Identifier: MIT
/* A part's instructions as text, each with its layer. */
#include "analysis/build.h"
#include "base/json_write.h"
#include "analysis/profile.h"
#include "isa/disasm.h"

static int list(struct zdpu_buffer *text, const struct zdpu_blob *code,
		const struct zdpu_blob *layers, const char *const *names, struct zdpu_error *err)
{
	struct zdpu_reader reader;
	int ret;

	zdpu_reader_init(&reader, NULL, code->data, code->size);
	while ((ret = zdpu_reader_next(&reader, err)) > 0) {
		int layer = zdpu_layer_at(layers, reader.index);

		zdpu_buffer_printf(text, "%6zu  %06zx  ", reader.index, reader.offset);
		zdpu_disasm_insn(text, &reader.insn);
		if (layer >= 0) {
			zdpu_buffer_printf(text, "  ; ");
			zdpu_json_escape(text, names[layer]);
		}
		zdpu_buffer_printf(text, "\n");
	}
	return ret ?: zdpu_buffer_status(text, err);
}

char *zdpu_build_disassemble(const struct zdpu_build *build, unsigned int part,
			     struct zdpu_error *err)
{
	const struct zdpu_executable *exe = build->exe;
	struct zdpu_buffer text = { 0 };
	struct zdpu_blob *layers;
	const char **names;
	size_t place = 0;

	err = zdpu_error_or_local(err);
	if (part >= exe->parts.count || !exe->parts.items[part].on_dpu) {
		zdpu_error_set(err, -EINVAL, "part %u is not a DPU part", part);
		return NULL;
	}
	names = zdpu_calloc(exe->graph->node_count, sizeof(*names), err);
	if (!names)
		return NULL;
	zdpu_for_each_node(node, exe->graph)
		names[place++] = *node->name ? node->name : zdpu_op_info(node->op)->name;
	layers = zdpu_instruction_layers(exe, part, err);
	if (!layers || list(&text, exe->parts.items[part].program.code, layers, names, err))
		zdpu_buffer_fini(&text);
	zdpu_blob_put(layers);
	free(names);
	return text.data;
}
