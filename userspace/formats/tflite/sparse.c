// SPDX-License-Identifier: MIT
/*
 * TFLite's sparse constants. Their elements are stored in the order of a walk through levels: the
 * axes in any order, then axes within blocks. A level is dense, or lists the indices present.
 */
#include <string.h>

#include "formats/tflite/model.h"

/* Fields of the schema's tables. */
enum {
	SPARSITY_ORDER,
	SPARSITY_BLOCK_MAP,
	SPARSITY_LEVELS
};
enum {
	LEVEL_IS_SPARSE,
	LEVEL_SIZE,
	LEVEL_SEGMENTS,
	LEVEL_INDICES = 4
};
enum {
	LIST_INT32 = 1,
	LIST_UINT16,
	LIST_UINT8
};

#define MAX_LEVELS (2 * ZDPU_MAX_RANK)

struct level {
	bool sparse;
	int64_t size, step; /* the step is in elements of the dense result */
	struct zdpu_fb_vector segments, indices;
};

struct expansion {
	struct level levels[MAX_LEVELS];
	size_t level_count, element_size;
	const char *next, *end;
	char *dense;
	int64_t budget; /* visits left, which lists that overlap could otherwise multiply */
};

/* @field is the tag of a union, whose table holds the list. */
static struct zdpu_fb_vector read_list(struct zdpu_fb_table level, int field)
{
	int kind = zdpu_fb_byte(level, field);

	return zdpu_fb_vector(zdpu_fb_table(level, field + 1), 0,
			      kind == LIST_UINT8  ? 1 :
			      kind == LIST_UINT16 ? 2 :
						    4);
}

static int64_t list_at(struct zdpu_fb_vector list, int64_t i)
{
	return zdpu_fb_integer_at(list, i) & ((INT64_C(1) << 8 * list.width) - 1);
}

static bool read_levels(struct expansion *e, struct zdpu_fb_table sparsity,
			const struct zdpu_shape *shape)
{
	struct zdpu_fb_vector order = zdpu_fb_vector(sparsity, SPARSITY_ORDER, sizeof(int32_t));
	struct zdpu_fb_vector blocked =
		zdpu_fb_vector(sparsity, SPARSITY_BLOCK_MAP, sizeof(int32_t));
	struct zdpu_fb_vector levels = zdpu_fb_vector(sparsity, SPARSITY_LEVELS, sizeof(int32_t));
	int64_t covered[ZDPU_MAX_RANK];

	e->level_count = levels.count;
	if (levels.count > MAX_LEVELS)
		return false;
	for (int axis = 0; axis < shape->rank; axis++)
		covered[axis] = 1;
	for (size_t i = levels.count; i--;) {
		struct zdpu_fb_table table = zdpu_fb_table_at(levels, i);
		int64_t axis = zdpu_fb_integer_at(order, i);
		bool in_block = axis >= shape->rank;
		struct level *level = &e->levels[i];

		if (in_block)
			axis = zdpu_fb_integer_at(blocked, axis - shape->rank);
		if (axis < 0 || axis >= shape->rank)
			return false;
		*level = (struct level){
			.sparse = zdpu_fb_byte(table, LEVEL_IS_SPARSE),
			.size = in_block ? zdpu_fb_int(table, LEVEL_SIZE) :
					   shape->dim[axis] / covered[axis],
			.step = covered[axis] *
				zdpu_shape_product(shape, (int)axis + 1, shape->rank),
			.segments = read_list(table, LEVEL_SEGMENTS),
			.indices = read_list(table, LEVEL_INDICES),
		};
		covered[axis] *= level->size;
		if (level->size < 1 || covered[axis] > shape->dim[axis])
			return false;
	}
	return zdpu_shape_elements(shape) > 0;
}

/* @parent numbers the entries of the level above. The depth is at most MAX_LEVELS. */
static bool expand(struct expansion *e, size_t depth, int64_t parent, int64_t offset)
{
	const struct level *level = &e->levels[depth];
	int64_t first, end;

	if (e->budget-- < 0)
		return false;
	if (depth == e->level_count) {
		if (e->end - e->next < (ptrdiff_t)e->element_size)
			return false;
		memcpy(e->dense + offset * e->element_size, e->next, e->element_size);
		e->next += e->element_size;
		return true;
	}
	first = level->sparse ? list_at(level->segments, parent) : parent * level->size;
	end = level->sparse ? list_at(level->segments, parent + 1) : first + level->size;
	for (int64_t entry = first; entry < end; entry++) {
		int64_t index = level->sparse ? list_at(level->indices, entry) : entry - first;

		if (index >= level->size ||
		    !expand(e, depth + 1, entry, offset + index * level->step))
			return false;
	}
	return true;
}

struct zdpu_blob *zdpu_tflite_densify(struct zdpu_fb_table sparsity, const struct zdpu_type *type,
				      const struct zdpu_blob *values, struct zdpu_error *err)
{
	int64_t count = zdpu_shape_elements(&type->shape);
	struct expansion e = {
		.element_size = zdpu_dtype_size(type->dtype),
		.next = values->data,
		.end = (const char *)values->data + values->size,
		.budget = count * (MAX_LEVELS + 1),
	};
	struct zdpu_blob *dense = zdpu_blob_new(count * e.element_size, err);

	if (!dense)
		return NULL;
	e.dense = dense->data;
	if (read_levels(&e, sparsity, &type->shape) && expand(&e, 0, 0, 0) && e.next == e.end)
		return dense;
	zdpu_blob_put(dense);
	zdpu_error_set(err, -EINVAL, "its sparse form does not fit its shape and %zu bytes",
		       values->size);
	return NULL;
}
