// SPDX-License-Identifier: MIT
/*
 * Every compiler for the DPUCZDX8G leaves the weights in plain order. Those for the other DPUs
 * interleave and pad them in ways that depend on the core and the layer, and that AMD has not
 * published. Their files are of use only where the ops have kept a copy, as those of old releases
 * do.
 */
#include "formats/xmodel/foreign.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "isa/target.h"

/* The top 16 bits of a fingerprint. */
#define DPUCZDX8G_ISA0 0x0100
#define DPUCZDX8G_ISA1 0x0101

static uint64_t fingerprint_of(const struct zdpu_xsubgraph *subgraph)
{
	return zdpu_xattr(subgraph->attrs, "dpu_fingerprint")->u64;
}

/* The first DPU subgraph whose code we cannot run, or NULL. */
static const struct zdpu_xsubgraph *find_foreign(const struct zdpu_xfile *file)
{
	struct zdpu_target target;

	for (size_t i = 0; i < file->subgraph_count; i++)
		if (file->subgraphs[i].device == ZDPU_XDEVICE_DPU &&
		    zdpu_target_decode(&target, fingerprint_of(&file->subgraphs[i])))
			return &file->subgraphs[i];
	return NULL;
}

struct zdpu_xtarget_text zdpu_xfile_target(const struct zdpu_xfile *file)
{
	static const struct {
		const char *prefix, *home;
	} families[] = {
		{ "DPUCZDX8G_ISA0", ", of Vitis AI 2.0 and earlier" },
		{ "DPUCA", ", on Alveo cards" },
		{ "DPUCVDX8H", ", on the VCK5000 card" },
		{ "DPUCV", ", on Versal devices" },
	};
	const struct zdpu_xsubgraph *subgraph = find_foreign(file);
	const char *name = subgraph ? zdpu_xattr_text(subgraph->attrs, "dpu_name") : "";
	struct zdpu_xtarget_text result;
	const char *home = "";

	for (size_t i = 0; !*home && i < ARRAY_SIZE(families); i++)
		if (!strncmp(name, families[i].prefix, strlen(families[i].prefix)))
			home = families[i].home;
	snprintf(result.text, sizeof(result.text), "%.100s (0x%016" PRIx64 "%s)",
		 *name ? name : "an unnamed DPU", subgraph ? fingerprint_of(subgraph) : 0, home);
	return result;
}

static bool ops_have_their_data(const struct zdpu_xfile *file)
{
	bool any = false;

	for (const struct zdpu_xop *op = file->ops; op < file->ops + file->op_count; op++) {
		if (op->subgraph->device != ZDPU_XDEVICE_DPU || !zdpu_xop_is(op, "const"))
			continue;
		if (!zdpu_xattr_bytes(op->attrs, "data").len)
			return false;
		any = true;
	}
	return any;
}

int zdpu_xfile_storage(const struct zdpu_xfile *file, enum zdpu_xstorage *storage,
		       struct zdpu_error *err)
{
	const struct zdpu_xsubgraph *foreign = find_foreign(file);
	uint64_t family = foreign ? fingerprint_of(foreign) >> 48 : 0;

	if (!foreign)
		*storage = ZDPU_XSTORAGE_NATIVE;
	else if (family == DPUCZDX8G_ISA0 || family == DPUCZDX8G_ISA1)
		*storage = ZDPU_XSTORAGE_IN_PARAMETERS;
	else if (ops_have_their_data(file))
		*storage = ZDPU_XSTORAGE_IN_OPS;
	else
		return zdpu_fail(
			err, -ENOTSUP,
			"it is compiled for %s, which is not a DPUCZDX8G, and holds its weights only in that DPU's own order; compile the quantized model that it was made from",
			zdpu_xfile_target(file).text);
	return 0;
}

int zdpu_xfile_refuse_recurrent(const struct zdpu_xfile *file, struct zdpu_error *err)
{
	const Zdpu__Xmodel__Subgraph *root = file->message->root;

	if (!zdpu_xattr((struct zdpu_xattrs){ root->n_attrs, root->attrs }, "end_bin_instr")->bytes)
		return 0;
	return zdpu_fail(
		err, -ENOTSUP,
		"it is compiled for AMD's DPU for recurrent networks, on Alveo cards, and holds no graph; compile the model that it was made from");
}
