/* SPDX-License-Identifier: MIT */
/* How the printer and the parser reach the members of struct zdpu_attrs by name. */
#ifndef ZDPU_IR_TEXT_ATTRS_H
#define ZDPU_IR_TEXT_ATTRS_H

#include "ir/graph.h"

enum zdpu_attr_kind {
	ZDPU_ATTR_INT,
	ZDPU_ATTR_INT64,
	ZDPU_ATTR_FLOAT,
	ZDPU_ATTR_BOOL,
	ZDPU_ATTR_ENUM,
	ZDPU_ATTR_DTYPE,
	ZDPU_ATTR_AXES, /* a mask, written as the list of its bits */
	ZDPU_ATTR_SHAPE,
	ZDPU_ATTR_STRING,
};

struct zdpu_attr_info {
	const char *name;
	enum zdpu_key key;
	enum zdpu_attr_kind kind;
	size_t offset;
	int length;		  /* of an array of numbers, or 0 */
	bool starts_at_one;	  /* 0 means 1, and neither is printed */
	const char *const *names; /* of an enumeration, ending in NULL */
};

/* Ends with an entry that has no name. */
extern const struct zdpu_attr_info zdpu_attr_table[];

/* The type of one number of an attribute of the first three kinds. */
enum zdpu_dtype zdpu_attr_dtype(const struct zdpu_attr_info *info);

#endif
