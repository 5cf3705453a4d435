/* SPDX-License-Identifier: MIT */
/* What the program read-hdf5 tells the compiler: a run of records, in the host's byte order. */
#ifndef ZDPU_FORMATS_KERAS_RECORD_H
#define ZDPU_FORMATS_KERAS_RECORD_H

#include <stdint.h>

/* Limits on one HDF5 file. */
#define ZDPU_HDF5_MAX_BYTES (INT64_C(1) << 31) /* of all its records */
#define ZDPU_HDF5_MAX_RECORDS 1000000
#define ZDPU_HDF5_MAX_RANK 8

enum zdpu_hdf5_kind {
	ZDPU_HDF5_END,
	ZDPU_HDF5_REFUSAL, /* the last record; its name is the reason */
	ZDPU_HDF5_GROUP,   /* named by its path and a '/' */
	ZDPU_HDF5_ARRAY,   /* a data set of numbers, as float32 */
	ZDPU_HDF5_OPAQUE,  /* a data set of anything else, without its data */
	ZDPU_HDF5_TEXTS,   /* an attribute, named GROUP/@NAME, with a zero after each string */
};

/* After it come a uint32_t for each dimension, the name with its zero, and the data. */
struct zdpu_hdf5_record {
	uint32_t kind, rank, name_size, data_size;
};

#endif
