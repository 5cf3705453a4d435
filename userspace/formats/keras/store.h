/* SPDX-License-Identifier: MIT */
/* The contents of an HDF5 file, as a list that is sorted by path. */
#ifndef ZDPU_FORMATS_KERAS_STORE_H
#define ZDPU_FORMATS_KERAS_STORE_H

#include "base/buffer.h"
#include "formats/keras/record.h"
#include "ir/graph.h"

struct zdpu_hdf5_entry {
	enum zdpu_hdf5_kind kind;
	const char *name;
	struct zdpu_shape shape;
	const char *data; /* not aligned */
	size_t size;
};

/* A zeroed one is empty and ready. */
struct zdpu_hdf5 {
	struct zdpu_buffer records;
	ZDPU_VEC(struct zdpu_hdf5_entry) entries;
};

/* Runs read-hdf5 on @file. The error is -ENOPKG if that is not installed. */
int zdpu_hdf5_read(struct zdpu_hdf5 *store, const struct zdpu_blob *file, struct zdpu_error *err);
/* The second half of that: makes the entries of store->records. */
int zdpu_hdf5_index(struct zdpu_hdf5 *store, struct zdpu_error *err);
void zdpu_hdf5_fini(struct zdpu_hdf5 *store);

/* The entry of that @kind whose name is @group and then @name, or NULL. */
const struct zdpu_hdf5_entry *zdpu_hdf5_find(const struct zdpu_hdf5 *store,
					     enum zdpu_hdf5_kind kind, const char *group,
					     const char *name);
/* The entry after @entry, if that too lies in @group, or NULL. */
const struct zdpu_hdf5_entry *zdpu_hdf5_next(const struct zdpu_hdf5 *store,
					     const struct zdpu_hdf5_entry *group,
					     const struct zdpu_hdf5_entry *entry);
/* The first string of an attribute, whose @name begins with '@', or NULL. */
const char *zdpu_hdf5_text(const struct zdpu_hdf5 *store, const char *group, const char *name);

#endif
