// SPDX-License-Identifier: MIT
/* The parser of quantization specs, and the matching of what it accepts against a graph. */
#include "fuzz.h"
#include "ir/text.h"
#include "quant/spec.h"

static const char text[] = "input %x: float32[1,4,4,2]\n"
			   "const %w: float32[2,1,1,2] = random(1)\n"
			   "%conv = conv(%x, %w)\n"
			   "%sum = add(%conv, %x)\n"
			   "%both = concat(%sum, %conv) axis=3\n"
			   "output %both\n";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct zdpu_error err = { 0 };
	struct zdpu_spec *spec = zdpu_spec_parse((const char *)data, size, &err);
	struct zdpu_graph *graph;

	if (!spec) {
		expect_refusal(&err);
		return 0;
	}
	graph = zdpu_graph_parse(text, strlen(text), NULL, NULL, &err);
	expect(graph, "%s", err.message);
	if (zdpu_spec_check(spec, graph, &err))
		expect_refusal(&err);
	zdpu_for_each_node(node, graph)
		zdpu_spec_keeps(spec, graph, node);
	zdpu_spec_del(zdpu_spec_clone(spec, &err));
	zdpu_graph_del(graph);
	zdpu_spec_del(spec);
	return 0;
}
