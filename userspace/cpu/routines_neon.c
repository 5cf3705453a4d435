// SPDX-License-Identifier: MIT
/* The routines for NEON, without the dot product that a Cortex-A53 lacks. */
#include "cpu/routines.h"

#ifdef __aarch64__
#include <arm_neon.h>

#include "cpu/a53.h"

#pragma GCC target("tune=cortex-a53")

#define A53(loop, ...) zdpu_a53_##loop(__VA_ARGS__)
#define TARGET
#define LANES 4
#define ZIP_LOW 0, 4, 1, 5
#define ZIP_HIGH 2, 6, 3, 7
#define PANEL_VECTORS 4
#define UNIT_CHANNELS 2
#define CHANNEL_BYTES 1
#define INPUT_OFFSET 0
#define ROUTINES zdpu_routines_neon

#include "cpu/lanes.h"

INLINE vf vf_load(const void *from, size_t count)
{
	vf v = { 0 };

	if (count >= LANES)
		return (vf)vld1q_u8(from);
	copy_few(&v, from, count * sizeof(float), sizeof(v));
	return v;
}

INLINE void vf_store(void *to, vf v, size_t count)
{
	if (count >= LANES)
		vst1q_u8(to, (uint8x16_t)v);
	else
		copy_few(to, &v, count * sizeof(float), sizeof(v));
}

INLINE vi vi_load_bytes(const void *from, bool is_signed, size_t count)
{
	uint32_t bytes = 0;

	if (count >= LANES)
		memcpy(&bytes, from, LANES);
	else
		copy_few(&bytes, from, count, LANES);
	if (is_signed)
		return (vi)vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(bytes))));
	return (vi)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(bytes))));
}

INLINE void vi_store_bytes(void *to, vi v, size_t count)
{
	int16x4_t words = vmovn_s32(v);
	uint32_t bytes = vget_lane_u32((uint32x2_t)vmovn_s16(vcombine_s16(words, words)), 0);

	if (count >= LANES)
		memcpy(to, &bytes, LANES);
	else
		copy_few(to, &bytes, count, LANES);
}

INLINE vf vf_fma(vf a, vf b, vf sum)
{
	return vfmaq_f32(sum, a, b);
}

INLINE vf vf_max(vf a, vf b)
{
	return vf_select(a > b, a, b);
}

INLINE vf vf_min(vf a, vf b)
{
	return vf_select(a < b, a, b);
}

INLINE vf vf_floor(vf v)
{
	return vrndmq_f32(v);
}

INLINE vf vf_sqrt(vf v)
{
	return vsqrtq_f32(v);
}

INLINE vi vi_clamp(vi v, vi low, vi high)
{
	return vminq_s32(vmaxq_s32(v, low), high);
}

INLINE vi vi_splat_unit(const void *from)
{
	int16_t unit;

	memcpy(&unit, from, sizeof(unit));
	return (vi)vdupq_n_s16(unit);
}

/* Only the low half is used. */
INLINE vi vi_load_units(const void *from)
{
	return (vi)vcombine_s8(vld1_s8(from), vdup_n_s8(0));
}

INLINE vi vi_dot(vi inputs, vi weights, vi sum)
{
	return vpadalq_s16(
		sum, vmull_s8(vget_low_s8((int8x16_t)inputs), vget_low_s8((int8x16_t)weights)));
}

INLINE size_t look_up_vectors(const uint8_t *table, const uint8_t *in, uint8_t *out, size_t count)
{
	return A53(look_up, table, in, out, count);
}

#include "cpu/lanes_routines.h"
#endif
