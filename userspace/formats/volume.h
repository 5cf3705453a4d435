/* SPDX-License-Identifier: MIT */
/*
 * Operators on volumes [N, D, H, W, C], for every importer. The IR has only images, as the DPU
 * does, so a volume is a batch of N * D planes or, along its depth, one image of D by H * W.
 *
 * As in ir/builder.h, these give NULL on failure and pass NULL on.
 */
#ifndef ZDPU_FORMATS_VOLUME_H
#define ZDPU_FORMATS_VOLUME_H

#include "cpu/fold.h"

/* Of a convolution's kernel and stride along the depth. */
#define ZDPU_MAX_DEPTH_TAPS 256

/* The shapes of the two images that @volume can be seen as. */
struct zdpu_shape zdpu_planes_of(const struct zdpu_shape *volume);
struct zdpu_shape zdpu_columns_of(const struct zdpu_shape *volume);

/*
 * A CONV or CONV_TRANSPOSE of @inputs, which are a volume, weights [Cout, KD, KH, KW, Cin / groups]
 * and a bias or NULL. @attrs are those of a plane, and the first side of @depth is the depth's.
 */
struct zdpu_tensor *zdpu_convolve_volume(struct zdpu_builder *b, enum zdpu_op op,
					 const struct zdpu_attrs *attrs,
					 const struct zdpu_window *depth,
					 struct zdpu_tensor *const inputs[3]);
/*
 * A pool or a resize, first with @plane's attributes and then with @depth's, whose second side
 * does nothing. A resize takes only the new sizes from their shapes.
 */
struct zdpu_tensor *zdpu_sweep_volume(struct zdpu_builder *b, enum zdpu_op op,
				      const struct zdpu_attrs *plane,
				      const struct zdpu_attrs *depth, struct zdpu_tensor *x);

#endif
