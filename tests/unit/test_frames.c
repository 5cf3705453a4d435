// SPDX-License-Identifier: MIT
/* From frames to inputs, on every instruction set, against the same steps in double precision. */
#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cpu/rounding.h"
#include "runtime/preprocess.h"
#include "support.h"

static uint64_t seed = 1;
static struct zdpu_error err;

static int between(int low, int high)
{
	return random_between(&seed, low, high);
}

/* Exactly as large as asked, so that the sanitizers see any access beyond it. */
static uint8_t *random_bytes(size_t count)
{
	uint8_t *bytes = malloc(count);

	assert_non_null(bytes);
	random_fill(&seed, bytes, count);
	return bytes;
}

static const struct zdpu_routines *random_routines(void)
{
	enum zdpu_simd simd = between(0, ZDPU_SIMD_COUNT - 1);

	return zdpu_routines_for(zdpu_simd_supported(simd) ? simd : zdpu_simd_best());
}

static struct zdpu_frame random_frame(int most)
{
	static const size_t pixel_bytes[] = { 3, 3, 1, 4, 1, 2 };
	struct zdpu_frame f = { sizeof(f), between(0, 3), between(0, ZDPU_PIXELS_YUYV),
				between(1, most), between(1, most) };
	size_t row = (f.format >= ZDPU_PIXELS_NV12 ? (f.width + 1) / 2 * 2 : f.width) *
		     pixel_bytes[f.format];

	f.offset = between(0, 5);
	f.stride = row + between(0, 7);
	f.bytes = f.offset + (f.height - 1) * f.stride + row;
	if (f.format == ZDPU_PIXELS_NV12) {
		f.chroma_offset = f.bytes + between(0, 9);
		f.chroma_stride = row + between(0, 7);
		f.bytes = f.chroma_offset + (f.height - 1) / 2 * f.chroma_stride + row;
	}
	f.data = random_bytes(f.bytes);
	return f;
}

/* With the factors as ITU-R BT.601 and BT.709 print them. */
static double from_yuv(uint32_t flags, int y, int u, int v, int channel)
{
	static const double factors[2][3][2] = {
		{ { 0, 1.402 }, { -0.344136, -0.714136 }, { 1.772, 0 } },
		{ { 0, 1.5748 }, { -0.187324, -0.468124 }, { 1.8556, 0 } },
	};
	const double *f = factors[flags & ZDPU_FRAME_BT709][channel];
	double chroma = f[0] * (u - 128) + f[1] * (v - 128);

	if (!(flags & ZDPU_FRAME_FULL_RANGE))
		return fmin(fmax((y - 16) * 255.0 / 219 + chroma * 255 / 224, 0), 255);
	return fmin(fmax(y + chroma, 0), 255);
}

static double colour_at(const struct zdpu_frame *f, size_t x, size_t y, int channel)
{
	const uint8_t *row = (uint8_t *)f->data + f->offset + y * f->stride;
	const uint8_t *pair = (uint8_t *)f->data + f->chroma_offset + y / 2 * f->chroma_stride;

	switch (f->format) {
	case ZDPU_PIXELS_RGB:
		return row[3 * x + channel];
	case ZDPU_PIXELS_BGR:
		return row[3 * x + 2 - channel];
	case ZDPU_PIXELS_GREY:
		return row[x];
	case ZDPU_PIXELS_RGBA:
		return row[4 * x + channel];
	case ZDPU_PIXELS_NV12:
		return from_yuv(f->flags, row[x], pair[x / 2 * 2], pair[x / 2 * 2 + 1], channel);
	default:
		return from_yuv(f->flags, row[2 * x], row[x / 2 * 4 + 1], row[x / 2 * 4 + 3],
				channel);
	}
}

/* A triangle that is a pixel of the frame or of the result wide, whichever is more. */
static double weight(size_t from, size_t to, double origin, double scale)
{
	return fmax(1 - fabs((double)from + 0.5 - ((double)to + 0.5 - origin) / scale) /
				    fmax(1 / scale, 1),
		    0);
}

static double fitted_at(const struct zdpu_frame *f, const struct zdpu_fit *fit, size_t x, size_t y,
			int channel)
{
	double sum = 0, total = 0;

	for (size_t row = 0; row < f->height; row++) {
		double down = weight(row, y, fit->y, fit->scale_y);

		for (size_t column = 0; down > 0 && column < f->width; column++) {
			double w = down * weight(column, x, fit->x, fit->scale_x);

			sum += w > 0 ? w * colour_at(f, column, row, channel) : 0;
			total += w;
		}
	}
	return sum / total;
}

struct result {
	struct zdpu_port_info port;
	struct zdpu_fit fit;
};

static struct result convert(const struct zdpu_frame *frame, size_t width, size_t height,
			     const struct zdpu_preprocess *how,
			     const struct zdpu_routines *routines, struct zdpu_pool *pool)
{
	struct result r = { .port.type = { ZDPU_UINT8,
					   0,
					   4,
					   { 1, height, width, 3 },
					   random_bytes(height * width * 3),
					   height * width * 3 } };
	struct zdpu_fitter *fitter = NULL;
	struct zdpu_converter converter;
	struct zdpu_frame_view view;

	assert_ok(zdpu_converter_init(&converter, &r.port, how, NULL, &err), &err);
	assert_ok(zdpu_frame_open(&view, frame, &err), &err);
	view.routines = converter.routines = routines;
	assert_ok(zdpu_converter_take_frame(&converter, &view, &fitter, pool, &err), &err);
	r.fit = zdpu_fitter_fit(fitter);
	zdpu_frame_close(&view);
	zdpu_fitter_del(fitter);
	return r;
}

static void check_fitted(const struct zdpu_frame *f, const struct result *r, double fill)
{
	const struct zdpu_array *a = &r->port.type;
	/* Half a level for each rounding: of the colours, across and down. */
	double slack = f->format >= ZDPU_PIXELS_NV12 ? 1.6 : 1.01;

	for (size_t i = 0; i < a->bytes; i += between(1, (int)a->bytes / 16 + 1)) {
		size_t x = i / 3 % a->shape[2], y = i / 3 / a->shape[2];
		double column = ((double)x + 0.5 - r->fit.x) / r->fit.scale_x;
		double row = ((double)y + 0.5 - r->fit.y) / r->fit.scale_y;
		bool inside = column > 0 && column < f->width && row > 0 && row < f->height;

		assert_true(fabs(((uint8_t *)a->data)[i] -
				 (inside ? fitted_at(f, &r->fit, x, y, i % 3) : fill)) <= slack);
	}
}

static void frames_are_fitted(void **state)
{
	struct zdpu_pool *pool = zdpu_pool_new(3, &err);

	assert_made(pool, &err);
	for (int round = 0; round < 300; round++) {
		int most = round % 10 ? 70 : 330;
		struct zdpu_frame f = random_frame(most);
		size_t width = between(0, 2) ? between(1, most) : f.width;
		size_t height = between(0, 2) ? between(1, most) : f.height + between(0, 9);
		struct zdpu_preprocess how = { sizeof(how), .layout = ZDPU_LAYOUT_NHWC,
					       .resize = between(0, 3), .fill = 114 };
		struct result plain = convert(&f, width, height, &how, &zdpu_routines_scalar, NULL);
		struct result fast = convert(&f, width, height, &how, random_routines(), pool);

		check_fitted(&f, &plain, how.fill);
		assert_memory_equal(plain.port.type.data, fast.port.type.data, width * height * 3);
		free(plain.port.type.data);
		free(fast.port.type.data);
		free(f.data);
	}
	zdpu_pool_del(pool);
}

static void a_dmabuf_gives_what_memory_does(void **state)
{
	const struct zdpu_preprocess how = { sizeof(how), .layout = ZDPU_LAYOUT_NHWC };
	struct zdpu_frame f = random_frame(50), shared = f;
	struct result first, second;

	shared.flags |= ZDPU_FRAME_DMABUF;
	shared.data = NULL;
	shared.fd = memfd_create("frame", 0);
	assert_int_equal(write(shared.fd, f.data, f.bytes), f.bytes);
	first = convert(&f, 20, 20, &how, random_routines(), NULL);
	second = convert(&shared, 20, 20, &how, random_routines(), NULL);
	assert_memory_equal(first.port.type.data, second.port.type.data, first.port.type.bytes);
	close(shared.fd);
	free(first.port.type.data);
	free(second.port.type.data);
	free(f.data);
}

static void bad_frames_are_refused(void **state)
{
	static uint8_t data[24];
	const struct zdpu_frame good = { sizeof(good), 0, ZDPU_PIXELS_NV12, 4, 4, 0, data, 24 };
	struct zdpu_frame bad[8];
	struct zdpu_frame_view view;

	assert_ok(zdpu_frame_open(&view, &good, &err), &err);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		bad[i] = good;
	bad[0].bytes--;
	bad[1].stride = 3;
	bad[2].stride = SIZE_MAX / 2;
	bad[3].offset = SIZE_MAX;
	bad[4].format = ZDPU_PIXELS_YUYV + 1;
	bad[5].flags = ZDPU_FRAME_DMABUF << 1;
	bad[6].height = 0;
	bad[7].data = NULL;
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(zdpu_frame_open(&view, &bad[i], &err), -EINVAL);
}

static void check_values(const struct zdpu_array *a, const struct zdpu_preprocess *how,
			 const uint8_t *pixels, size_t width, size_t channels)
{
	bool reversed = how->flags & ZDPU_PREPROCESS_BGR && channels >= 3;

	for (size_t i = 0; i < 2 * width * channels; i++) {
		size_t c = i % channels, x = i / channels;
		size_t at = how->layout == ZDPU_LAYOUT_NCHW ? c * 2 * width + x : i;
		float pixel = pixels[i - c + (reversed && c < 3 ? 2 - c : c)];
		float value = (pixel * how->scale - how->mean[c]) / (how->std[c] ?: 1);
		double steps = ldexp(value, a->position);

		if (!(how->flags & ZDPU_PREPROCESS_TRUNCATE))
			steps = floor(steps + 0.5);
		if (a->dtype == ZDPU_FIX8)
			assert_int_equal(((int8_t *)a->data)[at], zdpu_saturate((int64_t)steps));
		else
			assert_true(((float *)a->data)[at] == value);
	}
}

static void pixels_become_values(void **state)
{
	const struct zdpu_preprocess imagenet = { sizeof(imagenet),
						  .mean = { 0.485f, 0.456f, 0.406f },
						  .std = { 0.229f, 0.224f, 0.25f, 1 } };

	for (int round = 0; round < 1000; round++) {
		struct zdpu_preprocess how =
			between(0, 1) ? imagenet : (struct zdpu_preprocess){ sizeof(how) };
		size_t width = between(5, 90), channels = between(1, 4);
		size_t count = 2 * width * channels;
		bool planar = between(0, 1), fix = between(0, 1);
		struct zdpu_array a = {
			fix ? ZDPU_FIX8 : ZDPU_FLOAT32,
			fix * between(3, 7),
			4,
			{ 1, planar ? channels : 2, planar ? 2 : width, planar ? width : channels },
			random_bytes(count * (fix ? 1 : 4)),
			count * (fix ? 1 : 4),
		};
		uint8_t *pixels = random_bytes(count);

		how.flags = between(0, 3);
		how.scale = 1.0f / (float)between(255, 256);
		how.layout = planar ? ZDPU_LAYOUT_NCHW : ZDPU_LAYOUT_NHWC;
		assert_ok(zdpu_pixels_convert(&a, pixels, count, 0, &how, &err), &err);
		check_values(&a, &how, pixels, width, channels);
		free(a.data);
		free(pixels);
	}
}

static void the_first_large_score_is_found(void **state)
{
	for (int round = 0; round < 1000; round++) {
		size_t count = between(1, 700), first = between(0, (int)count);
		int8_t least = (int8_t)between(-127, 127), *scores = (int8_t *)random_bytes(count);

		for (size_t i = 0; i < first; i++)
			scores[i] = (int8_t)between(INT8_MIN, least - 1);
		if (first < count)
			scores[first] = (int8_t)(round % 2 ? least : between(least, INT8_MAX));
		assert_int_equal(random_routines()->find(scores, count, least), first);
		free(scores);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(frames_are_fitted),
		cmocka_unit_test(a_dmabuf_gives_what_memory_does),
		cmocka_unit_test(bad_frames_are_refused),
		cmocka_unit_test(pixels_become_values),
		cmocka_unit_test(the_first_large_score_is_found),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
