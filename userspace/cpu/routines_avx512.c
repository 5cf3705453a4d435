// SPDX-License-Identifier: MIT
/* The routines for AVX-512, whose dot product takes four unsigned inputs and signed weights. */
#include "cpu/routines.h"

#ifdef __x86_64__
#include <immintrin.h>

#define TARGET ZDPU_AVX512
#define LANES 16
#define ZIP_LOW ZIP_LOW_16
#define ZIP_HIGH ZIP_HIGH_16
#define PANEL_VECTORS 4
#define UNIT_CHANNELS 4
#define CHANNEL_BYTES 1
#define INPUT_OFFSET 128
#define ROUTINES zdpu_routines_avx512

#include "cpu/lanes.h"

INLINE __mmask16 first_lanes(size_t count)
{
	return (__mmask16)((1U << count) - 1);
}

INLINE vf vf_load(const void *from, size_t count)
{
	return count >= LANES ? _mm512_loadu_ps(from) :
				_mm512_maskz_loadu_ps(first_lanes(count), from);
}

INLINE void vf_store(void *to, vf v, size_t count)
{
	if (count >= LANES)
		_mm512_storeu_ps(to, v);
	else
		_mm512_mask_storeu_ps(to, first_lanes(count), v);
}

INLINE vi vi_load_bytes(const void *from, bool is_signed, size_t count)
{
	__m128i bytes = count >= LANES ? _mm_loadu_si128(from) :
					 _mm_maskz_loadu_epi8(first_lanes(count), from);

	return (vi)(is_signed ? _mm512_cvtepi8_epi32(bytes) : _mm512_cvtepu8_epi32(bytes));
}

INLINE void vi_store_bytes(void *to, vi v, size_t count)
{
	__m128i bytes = _mm512_cvtepi32_epi8((__m512i)v);

	if (count >= LANES)
		_mm_storeu_si128(to, bytes);
	else
		_mm_mask_storeu_epi8(to, first_lanes(count), bytes);
}

INLINE vf vf_fma(vf a, vf b, vf sum)
{
	return _mm512_fmadd_ps(a, b, sum);
}

INLINE vf vf_max(vf a, vf b)
{
	return _mm512_max_ps(a, b);
}

INLINE vf vf_min(vf a, vf b)
{
	return _mm512_min_ps(a, b);
}

INLINE vf vf_floor(vf v)
{
	return _mm512_floor_ps(v);
}

INLINE vf vf_sqrt(vf v)
{
	return _mm512_sqrt_ps(v);
}

INLINE vi vi_clamp(vi v, vi low, vi high)
{
	return (vi)_mm512_min_epi32(_mm512_max_epi32((__m512i)v, (__m512i)low), (__m512i)high);
}

INLINE vi vi_splat_unit(const void *from)
{
	int32_t unit;

	memcpy(&unit, from, sizeof(unit));
	return vi_splat(unit);
}

INLINE vi vi_load_units(const void *from)
{
	return (vi)_mm512_loadu_si512(from);
}

INLINE vi vi_dot(vi inputs, vi weights, vi sum)
{
	return (vi)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)inputs, (__m512i)weights);
}

/* The table is 128 pairs of entries in four registers, since only words can be permuted. */
INLINE size_t look_up_vectors(const uint8_t *table, const uint8_t *in, uint8_t *out, size_t count)
{
	__m512i parts[4];
	size_t done = 0;

	memcpy(parts, table, sizeof(parts));
	for (; done + sizeof(__m256i) <= count; done += sizeof(__m256i)) {
		__m256i bytes = _mm256_loadu_si256((const void *)(in + done));
		__m512i index = _mm512_cvtepu8_epi16(bytes), pair = _mm512_srli_epi16(index, 1);
		__m512i found = _mm512_mask_blend_epi16(
			_mm256_movepi8_mask(bytes),
			_mm512_permutex2var_epi16(parts[0], pair, parts[1]),
			_mm512_permutex2var_epi16(parts[2], pair, parts[3]));
		__mmask32 odd = _mm512_test_epi16_mask(index, _mm512_set1_epi16(1));

		_mm256_storeu_si256(
			(void *)(out + done),
			_mm512_cvtepi16_epi8(_mm512_mask_srli_epi16(found, odd, found, 8)));
	}
	return done;
}

#include "cpu/lanes_routines.h"
#endif
