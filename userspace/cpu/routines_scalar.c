// SPDX-License-Identifier: MIT
/* The routines with one lane, for any processor. */
#include "cpu/routines.h"

#define TARGET
#define LANES 1
#define ZIP_LOW 0
#define ZIP_HIGH 1
#define PANEL_VECTORS 2
#define UNIT_CHANNELS 1
#define CHANNEL_BYTES 1
#define INPUT_OFFSET 0
#define ROUTINES zdpu_routines_scalar

#include "cpu/lanes.h"

INLINE vf vf_load(const void *from, size_t count)
{
	vf v;

	memcpy(&v, from, sizeof(v));
	return v;
}

INLINE void vf_store(void *to, vf v, size_t count)
{
	memcpy(to, &v, sizeof(v));
}

INLINE vi vi_load_bytes(const void *from, bool is_signed, size_t count)
{
	return vi_splat(is_signed ? *(const int8_t *)from : *(const uint8_t *)from);
}

INLINE void vi_store_bytes(void *to, vi v, size_t count)
{
	*(uint8_t *)to = (uint8_t)v[0];
}

INLINE vf vf_fma(vf a, vf b, vf sum)
{
	return vf_splat(fmaf(a[0], b[0], sum[0]));
}

INLINE vf vf_max(vf a, vf b)
{
	return vf_splat(a[0] > b[0] ? a[0] : b[0]);
}

INLINE vf vf_min(vf a, vf b)
{
	return vf_splat(a[0] < b[0] ? a[0] : b[0]);
}

INLINE vf vf_floor(vf v)
{
	return vf_splat(floorf(v[0]));
}

INLINE vf vf_sqrt(vf v)
{
	return vf_splat(sqrtf(v[0]));
}

INLINE vi vi_clamp(vi v, vi low, vi high)
{
	return vi_splat((int32_t)zdpu_clamp(v[0], low[0], high[0]));
}

INLINE vi vi_splat_unit(const void *from)
{
	return vi_load_bytes(from, true, 1);
}

INLINE vi vi_load_units(const void *from)
{
	return vi_load_bytes(from, true, 1);
}

INLINE vi vi_dot(vi inputs, vi weights, vi sum)
{
	return inputs * weights + sum;
}

INLINE size_t look_up_vectors(const uint8_t *table, const uint8_t *in, uint8_t *out, size_t count)
{
	return 0;
}

#include "cpu/lanes_routines.h"
