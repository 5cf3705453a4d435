/* SPDX-License-Identifier: MIT */
/* Reading TFLite models. */
#ifndef ZDPU_FORMATS_TFLITE_TFLITE_H
#define ZDPU_FORMATS_TFLITE_TFLITE_H

#include "formats/import.h"

struct zdpu_graph *zdpu_tflite_import(struct zdpu_blob *file,
				      const struct zdpu_import_options *options,
				      struct zdpu_error *err);

#endif
