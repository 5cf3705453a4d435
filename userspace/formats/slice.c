// SPDX-License-Identifier: MIT
#include "formats/slice.h"

struct slicer {
	struct zdpu_error *err;
	struct zdpu_attrs attrs;
	struct zdpu_shape result;
	int axis; /* the next of the input */
};

/* As Python has it. */
static int64_t slice_bound(int64_t bound, int64_t size, int64_t step)
{
	return zdpu_clamp(bound < 0 ? bound + size : bound, -(step < 0), size - (step < 0));
}

static int append_dim(struct slicer *s, int64_t size)
{
	if (s->result.rank == ZDPU_MAX_RANK)
		return zdpu_fail(s->err, -E2BIG, "rank %d, limit %d", ZDPU_MAX_RANK + 1,
				 ZDPU_MAX_RANK);
	s->result.dim[s->result.rank++] = size;
	return 0;
}

/* Passes the axes up to @end through whole. */
static int keep_axes(struct slicer *s, int end)
{
	for (; s->axis < end; s->axis++)
		if (append_dim(s, s->attrs.shape.dim[s->axis]))
			return s->err->code;
	return 0;
}

static int take_from_axis(struct slicer *s, const struct zdpu_slice_term *term)
{
	int64_t step = term->kind == ZDPU_SLICE_INDEX ? 1 : term->step, size, begin, end;
	int axis = s->axis++;

	if (axis == s->attrs.shape.rank)
		return zdpu_fail(s->err, -EINVAL, "it slices more than the input's %d axes", axis);
	if (!step)
		return zdpu_fail(s->err, -EINVAL, "the step of axis %d is 0", axis);
	size = s->attrs.shape.dim[axis];
	begin = slice_bound(term->begin, size, step);
	end = slice_bound(term->end, size, step);
	s->attrs.begin[axis] = begin;
	s->attrs.step[axis] = step;
	if (term->kind == ZDPU_SLICE_INDEX) {
		s->attrs.shape.dim[axis] = 1;
		return 0;
	}
	s->attrs.shape.dim[axis] = zdpu_max(
		step < 0 ? zdpu_ceil_div(begin - end, -step) : zdpu_ceil_div(end - begin, step), 0);
	return append_dim(s, s->attrs.shape.dim[axis]);
}

struct zdpu_tensor *zdpu_import_slice(struct zdpu_builder *b, struct zdpu_tensor *x,
				      const struct zdpu_slice_term *terms, int count)
{
	struct slicer s = { b->err, { .shape = x->shape } };
	int ret = 0;

	for (int i = 0; !ret && i < count; i++) {
		int end = x->shape.rank;

		for (int later = i + 1; later < count; later++)
			end -= terms[later].kind != ZDPU_SLICE_NEW_AXIS;
		if (terms[i].kind == ZDPU_SLICE_ELLIPSIS)
			ret = keep_axes(&s, end);
		else if (terms[i].kind == ZDPU_SLICE_NEW_AXIS)
			ret = append_dim(&s, 1);
		else
			ret = take_from_axis(&s, &terms[i]);
	}
	if (ret || keep_axes(&s, x->shape.rank))
		return NULL;
	return zdpu_fold_reshape(b, ZDPU_FOLD(b, ZDPU_OP_SLICE, &s.attrs, x), s.result);
}
