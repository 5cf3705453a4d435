/* SPDX-License-Identifier: MIT */
/* The table of one instruction set. See lanes.h. */
#ifndef ZDPU_CPU_LANES_ROUTINES_H
#define ZDPU_CPU_LANES_ROUTINES_H

#include "cpu/lanes_elements.h"
#include "cpu/lanes_layers.h"
#include "cpu/lanes_math.h"
#include "cpu/lanes_pixels.h"

const struct zdpu_routines ROUTINES = {
	.lanes = LANES,
	.panel_columns = PANEL_VECTORS * LANES,
	.input_offset = INPUT_OFFSET,
	.float32 = { 1, sizeof(float), tile_float32, depthwise_float32, maximum_float32,
		     average_float32, pairs_float32, transpose_float32 },
	.fix8 = { UNIT_CHANNELS, CHANNEL_BYTES, tile_fix8, depthwise_fix8, maximum_fix8,
		  average_fix8, pairs_fix8, transpose_fix8 },
	.stage = stage,
	.look_up = look_up,
	.unary = unary,
	.dequantize = dequantize,
	.quantize = quantize,
	.fake_quantize = fake_quantize,
	.find = find,
	.nv12_to_rgb = nv12_to_rgb,
	.yuyv_to_rgb = yuyv_to_rgb,
	.filter_across = filter_across,
	.filter_down = filter_down,
	.recode = recode,
	.softmax_rows = softmax_rows,
	.softmax_columns = softmax_columns,
	.resample = resample,
	.blend = blend,
};

#endif
