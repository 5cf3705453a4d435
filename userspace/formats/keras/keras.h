/* SPDX-License-Identifier: MIT */
/* Reading the .h5 and .keras files of Keras 2 and 3. Nothing in them is ever executed. */
#ifndef ZDPU_FORMATS_KERAS_KERAS_H
#define ZDPU_FORMATS_KERAS_KERAS_H

#include "formats/import.h"
#include "formats/keras/store.h"

#define ZDPU_HDF5_MAGIC "\x89HDF\r\n"

struct zdpu_graph *zdpu_keras_import(struct zdpu_blob *file,
				     const struct zdpu_import_options *options,
				     struct zdpu_error *err);

/* What either kind of file holds. */
struct zdpu_keras_contents {
	const char *config; /* JSON */
	size_t config_size;
	int version;	 /* 2 or 3 */
	bool is_archive; /* the weights lie as in a .keras file */
	struct zdpu_hdf5 weights;
};

/* The second half of zdpu_keras_import(). */
struct zdpu_graph *zdpu_keras_translate(const struct zdpu_keras_contents *contents,
					const struct zdpu_import_options *options,
					struct zdpu_error *err);

#endif
