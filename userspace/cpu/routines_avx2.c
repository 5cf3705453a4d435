// SPDX-License-Identifier: MIT
/* The routines for AVX2, whose exact integer product takes pairs of 16-bit operands. */
#include "cpu/routines.h"

#ifdef __x86_64__
#include <immintrin.h>

#define TARGET ZDPU_AVX2
#define LANES 8
#define ZIP_LOW 0, 8, 1, 9, 2, 10, 3, 11
#define ZIP_HIGH 4, 12, 5, 13, 6, 14, 7, 15
#define PANEL_VECTORS 2
#define UNIT_CHANNELS 2
#define CHANNEL_BYTES 2
#define INPUT_OFFSET 0
#define ROUTINES zdpu_routines_avx2

#include "cpu/lanes.h"

INLINE __m256i first_lanes(size_t count)
{
	return (__m256i)(vi_lane_numbers() < (int32_t)count);
}

INLINE vf vf_load(const void *from, size_t count)
{
	return count >= LANES ? _mm256_loadu_ps(from) :
				_mm256_maskload_ps(from, first_lanes(count));
}

INLINE void vf_store(void *to, vf v, size_t count)
{
	if (count >= LANES)
		_mm256_storeu_ps(to, v);
	else
		copy_few(to, &v, count * sizeof(float), sizeof(v));
}

INLINE vi vi_load_bytes(const void *from, bool is_signed, size_t count)
{
	int64_t bytes = 0;

	if (count >= LANES)
		memcpy(&bytes, from, LANES);
	else
		copy_few(&bytes, from, count, LANES);
	return (vi)(is_signed ? _mm256_cvtepi8_epi32(_mm_cvtsi64_si128(bytes)) :
				_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(bytes)));
}

INLINE void vi_store_bytes(void *to, vi v, size_t count)
{
	vi low = (vi)_mm256_shuffle_epi8((__m256i)v, _mm256_set1_epi32(0x0c080400));
	int64_t bytes = _mm_cvtsi128_si64(_mm_unpacklo_epi32(
		_mm256_castsi256_si128((__m256i)low), _mm256_extracti128_si256((__m256i)low, 1)));

	if (count >= LANES)
		memcpy(to, &bytes, LANES);
	else
		copy_few(to, &bytes, count, LANES);
}

INLINE vf vf_fma(vf a, vf b, vf sum)
{
	return _mm256_fmadd_ps(a, b, sum);
}

INLINE vf vf_max(vf a, vf b)
{
	return _mm256_max_ps(a, b);
}

INLINE vf vf_min(vf a, vf b)
{
	return _mm256_min_ps(a, b);
}

INLINE vf vf_floor(vf v)
{
	return _mm256_floor_ps(v);
}

INLINE vf vf_sqrt(vf v)
{
	return _mm256_sqrt_ps(v);
}

INLINE vi vi_clamp(vi v, vi low, vi high)
{
	return (vi)_mm256_min_epi32(_mm256_max_epi32((__m256i)v, (__m256i)low), (__m256i)high);
}

INLINE vi vi_splat_unit(const void *from)
{
	int32_t unit;

	memcpy(&unit, from, sizeof(unit));
	return vi_splat(unit);
}

INLINE vi vi_load_units(const void *from)
{
	return (vi)_mm256_loadu_si256(from);
}

INLINE vi vi_dot(vi inputs, vi weights, vi sum)
{
	return (vi)_mm256_add_epi32(_mm256_madd_epi16((__m256i)inputs, (__m256i)weights),
				    (__m256i)sum);
}

/* A shuffle serves 16 entries, and gives 0 wherever the index has its top bit set. */
INLINE size_t look_up_vectors(const uint8_t *table, const uint8_t *in, uint8_t *out, size_t count)
{
	size_t done = 0;

	for (; done + sizeof(vi) <= count; done += sizeof(vi)) {
		__m256i index = _mm256_loadu_si256((const void *)(in + done)), found = { 0 };

		unrolled_for(int first = 0; first < 256; first += 16) {
			__m256i entries = _mm256_broadcastsi128_si256(
				_mm_loadu_si128((const void *)(table + first)));

			found |= _mm256_shuffle_epi8(
				entries, _mm256_adds_epu8(index, _mm256_set1_epi8(0x70)));
			index = _mm256_sub_epi8(index, _mm256_set1_epi8(16));
		}
		_mm256_storeu_si256((void *)(out + done), found);
	}
	return done;
}

#include "cpu/lanes_routines.h"
#endif
