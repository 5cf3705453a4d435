/* SPDX-License-Identifier: MIT */
/*
 * An .xmodel being put together. Running out of memory is remembered rather than returned, as in a
 * struct zdpu_buffer: nothing here gives NULL but zdpu_xdraft_alloc(), and packing fails.
 */
#ifndef ZDPU_FORMATS_XMODEL_DRAFT_H
#define ZDPU_FORMATS_XMODEL_DRAFT_H

#include "base/buffer.h"
#include "container/program.h"
#include "formats/xmodel/file.h"
#include "ir/infer.h"

#define ZDPU_XDRAFT_ATTRS 16
#define ZDPU_XDRAFT_ROLES 5

struct zdpu_xdraft_attrs {
	struct zdpu_xdraft *draft;
	size_t count;
	Zdpu__Xmodel__Attribute *items[ZDPU_XDRAFT_ATTRS];
};

struct zdpu_xdraft_role {
	const char *name;
	size_t count;
	struct zdpu_xdraft_op **ops;
};

/* Names are wishes, and are made unique when the file is packed. */
struct zdpu_xdraft_op {
	const char *type, *name, *tensor_name;
	bool port;    /* its tensor must get exactly that name */
	bool located; /* its tensor has an address */
	struct zdpu_type result;
	int position;
	size_t readers;
	struct zdpu_xdraft_attrs attrs, tensor_attrs;

	size_t role_count;
	struct zdpu_xdraft_role roles[ZDPU_XDRAFT_ROLES];
};

/* It holds the ops that are added until the next one begins. */
struct zdpu_xdraft_subgraph {
	size_t first_op;
	struct zdpu_xdraft_attrs attrs;
};

/* A zeroed one with @err set is ready. What is passed to it must last until it is packed. */
struct zdpu_xdraft {
	struct zdpu_error *err;
	bool failed;
	struct zdpu_arena arena;
	struct zdpu_xdraft_attrs attrs; /* of the graph */
	ZDPU_VEC(struct zdpu_xdraft_op *) ops;
	ZDPU_VEC(struct zdpu_xdraft_subgraph *) subgraphs;

	/* Handed out once memory has run out. */
	struct zdpu_xdraft_op spare_op;
	struct zdpu_xdraft_subgraph spare_subgraph;
	Zdpu__Xmodel__Value spare_value;
};

void *zdpu_xdraft_alloc(struct zdpu_xdraft *draft, size_t count, size_t size);
struct zdpu_xdraft_attrs *zdpu_xdraft_begin_subgraph(struct zdpu_xdraft *draft, const char *device);
struct zdpu_xdraft_op *zdpu_xdraft_op(struct zdpu_xdraft *draft, const char *type, const char *name,
				      struct zdpu_type result, int position);
void zdpu_xdraft_role(struct zdpu_xdraft_op *op, const char *role, size_t count,
		      struct zdpu_xdraft_op *const *operands);
/* The "shape" and "data_type" that constants, inputs and custom ops need. */
void zdpu_xdraft_declare(struct zdpu_xdraft_op *op);
/* Says where the op's tensor lies in the DPU's memory. */
void zdpu_xdraft_locate(struct zdpu_xdraft_op *op, int region, size_t offset);

/* A new attribute, whose one member the caller sets. */
Zdpu__Xmodel__Value *zdpu_xdraft_value(struct zdpu_xdraft_attrs *attrs, const char *name);
void zdpu_xdraft_flag(struct zdpu_xdraft_attrs *attrs, const char *name, bool flag);
void zdpu_xdraft_int(struct zdpu_xdraft_attrs *attrs, const char *name, int number);
void zdpu_xdraft_float(struct zdpu_xdraft_attrs *attrs, const char *name, float number);
void zdpu_xdraft_text(struct zdpu_xdraft_attrs *attrs, const char *name, const char *text);
void zdpu_xdraft_bytes(struct zdpu_xdraft_attrs *attrs, const char *name, const void *data,
		       size_t size);
/* These three copy their values. */
void zdpu_xdraft_ints(struct zdpu_xdraft_attrs *attrs, const char *name, size_t count,
		      const int64_t *values);
void zdpu_xdraft_floats(struct zdpu_xdraft_attrs *attrs, const char *name, size_t count,
			const float *values);
/* @pairs holds a key and a value @count times. */
void zdpu_xdraft_text_map(struct zdpu_xdraft_attrs *attrs, const char *name, size_t count,
			  const char *const *pairs);
/* The four attributes that describe a fix point. */
void zdpu_xdraft_rounding(struct zdpu_xdraft_attrs *attrs, int position,
			  enum zdpu_rounding rounding);
/* The maps from each region of a DPU subgraph to its size, kind and contents. */
void zdpu_xdraft_regions(struct zdpu_xdraft_attrs *attrs, const struct zdpu_program *program);
/* Such as "XINT8". */
const char *zdpu_xdraft_type_name(struct zdpu_xdraft *draft, enum zdpu_dtype dtype);

/* Appends the file. */
int zdpu_xdraft_pack(struct zdpu_xdraft *draft, struct zdpu_buffer *file);
void zdpu_xdraft_fini(struct zdpu_xdraft *draft);

#endif
