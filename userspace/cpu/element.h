/* SPDX-License-Identifier: MIT */
/* Single elements of any type, and walks over the indices of a shape. */
#ifndef ZDPU_CPU_ELEMENT_H
#define ZDPU_CPU_ELEMENT_H

#include "cpu/rounding.h"
#include "ir/infer.h"

/* Element @i of @data, which has the type of @tensor. Fix8 gives its integer; uint64 wraps. */
int64_t zdpu_load_integer(const struct zdpu_tensor *tensor, const void *data, int64_t i);
/* Keeps the low bits. */
void zdpu_store_integer(const struct zdpu_tensor *tensor, void *data, int64_t i, int64_t value);

double zdpu_load_real(const struct zdpu_tensor *tensor, const void *data, int64_t i);
/* Fix8 rounds ties upwards and saturates. An integer is truncated, and keeps its low bits. */
void zdpu_store_real(const struct zdpu_tensor *tensor, void *data, int64_t i, double value);

/* Whether zdpu_load_integer() gives the value itself. */
static inline bool zdpu_is_integral(const struct zdpu_tensor *tensor)
{
	return !zdpu_dtype_is(tensor->dtype, ZDPU_TYPES_REAL);
}

static inline bool zdpu_integer_less(enum zdpu_dtype dtype, int64_t a, int64_t b)
{
	return dtype == ZDPU_UINT64 ? (uint64_t)a < (uint64_t)b : a < b;
}

/* Steps @index through the @axes of @shape in row-major order. False once it is back at 0. */
bool zdpu_index_next(const struct zdpu_shape *shape, unsigned int axes, int64_t *index);
/* The index of the element at @offset. */
void zdpu_index_at(const struct zdpu_shape *shape, int64_t offset, int64_t *index);
/* The place in @shape of an @index of @rank axes, to which @shape broadcasts. */
int64_t zdpu_index_offset(const struct zdpu_shape *shape, const int64_t *index, int rank);

#define ZDPU_ALL_AXES (~0U)

/* Declares @index, and @i, its place in row-major order. */
#define zdpu_for_each_index(index, i, shape)                                                    \
	for (int64_t index[ZDPU_MAX_RANK] = { 0 }, i = 0, i##_end = zdpu_shape_elements(shape); \
	     i < i##_end; i++, zdpu_index_next(shape, ZDPU_ALL_AXES, index))

/* A tensor seen as [outer, length, inner], where length is that of one axis. */
struct zdpu_lines {
	int64_t outer, length, inner;
};

struct zdpu_lines zdpu_lines_along(const struct zdpu_shape *shape, int axis);
/* The same for several @axes as one. False unless they are adjacent. */
bool zdpu_lines_over(const struct zdpu_shape *shape, unsigned int axes, struct zdpu_lines *lines);

/* Where element @i of one of the outer * inner lines lies. */
static inline int64_t zdpu_line_offset(const struct zdpu_lines *lines, int64_t line, int64_t i)
{
	return (line / lines->inner * lines->length + i) * lines->inner + line % lines->inner;
}

#endif
