/* SPDX-License-Identifier: MIT */
/* An .xmodel as it is written: ops, their attributes, and the subgraphs that they belong to. */
#ifndef ZDPU_FORMATS_XMODEL_FILE_H
#define ZDPU_FORMATS_XMODEL_FILE_H

#include "ir/graph.h"
#include "xmodel.pb-c.h"

/* The type field of a tensor. */
enum zdpu_xtype {
	ZDPU_XTYPE_INT,
	ZDPU_XTYPE_UINT,
	ZDPU_XTYPE_FIXED,
	ZDPU_XTYPE_UFIXED,
	ZDPU_XTYPE_FLOAT,
};

/* By enum zdpu_rounding. */
extern const char *const zdpu_xmodel_round_modes[ZDPU_ROUND_HALF_AWAY + 1];

struct zdpu_xattrs {
	size_t count;
	Zdpu__Xmodel__Attribute **items;
};

struct zdpu_xop {
	const Zdpu__Xmodel__Op *message;
	const char *name, *type, *tensor_name;
	struct zdpu_xattrs attrs, tensor_attrs;
	struct zdpu_xsubgraph *subgraph; /* NULL in a quantized file */
	struct zdpu_xop *next;		 /* in its subgraph */
	size_t readers;
	bool exported; /* another subgraph reads it */
	bool needed;   /* its value matters, unlike that of a reshape's "shape" */

	/* Set as it is translated. */
	struct zdpu_tensor *tensor;
	bool from_blob;
};

enum zdpu_xdevice {
	ZDPU_XDEVICE_USER,
	ZDPU_XDEVICE_CPU,
	ZDPU_XDEVICE_DPU,
};

/* A child of the root. */
struct zdpu_xsubgraph {
	Zdpu__Xmodel__Subgraph *message;
	struct zdpu_xattrs attrs;
	enum zdpu_xdevice device;
	struct zdpu_xop *first; /* its ops are linked in the file's order */
	bool dependent;		/* it reads more than the model's inputs */
};

struct zdpu_xfile {
	Zdpu__Xmodel__Graph *message;
	size_t op_count, subgraph_count;
	struct zdpu_xop *ops, **by_name;
	struct zdpu_xsubgraph *subgraphs;
};

/*
 * Fills a zeroed @file, which needs zdpu_xfile_fini() even if this fails. Every operand exists and
 * precedes its reader. With @compiled, every op belongs to one subgraph.
 */
int zdpu_xfile_parse(struct zdpu_xfile *file, const struct zdpu_blob *bytes, bool compiled,
		     struct zdpu_error *err);
void zdpu_xfile_fini(struct zdpu_xfile *file);

/* NULL if @op has no operand @index in this @role. */
struct zdpu_xop *zdpu_xop_operand(const struct zdpu_xfile *file, const struct zdpu_xop *op,
				  const char *role, size_t index);
struct zdpu_xop *zdpu_xfile_find(const struct zdpu_xfile *file, const char *name);
/* Whether its type is @type, with or without "-fix". */
bool zdpu_xop_is(const struct zdpu_xop *op, const char *type);
/* The declared type of its tensor. */
int zdpu_xop_dtype(const struct zdpu_xop *op, enum zdpu_dtype *dtype, struct zdpu_error *err);
int zdpu_xop_shape(const struct zdpu_xop *op, struct zdpu_shape *shape, struct zdpu_error *err);
/* The fields that stand for @dtype. False if there are none. */
bool zdpu_xtype_of(enum zdpu_dtype dtype, int32_t *type, int32_t *bits);

/* A missing attribute, or one of another type, gives an empty value or the @fallback. */
const Zdpu__Xmodel__Value *zdpu_xattr(struct zdpu_xattrs attrs, const char *name);
int zdpu_xattr_int(struct zdpu_xattrs attrs, const char *name, int fallback);
float zdpu_xattr_float(struct zdpu_xattrs attrs, const char *name, float fallback);
/* An item of a list of integers. */
int zdpu_xattr_item(struct zdpu_xattrs attrs, const char *name, size_t index, int fallback);
const char *zdpu_xattr_text(struct zdpu_xattrs attrs, const char *name);
ProtobufCBinaryData zdpu_xattr_bytes(struct zdpu_xattrs attrs, const char *name);

/* Of subgraphs. Real files have three levels: root, device and layer. */
#define ZDPU_XMODEL_MAX_DEPTH 8

/* A message for protobuf_c_message_free_unpacked(), with the default allocator. */
void *zdpu_xmodel_unpack(const ProtobufCMessageDescriptor *descriptor, const void *data,
			 size_t size, struct zdpu_error *err);

#endif
