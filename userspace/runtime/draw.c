// SPDX-License-Identifier: MIT
/* Drawing boxes and their labels, in a frame's own format. */
#include <math.h>
#include <stdio.h>

#include <zdpu/detect.h>

#include "runtime/font.h"
#include "runtime/frame.h"

#define MAX_NAME 32
/* A dot of a letter grows by a pixel for each so many of the frame's shorter side. */
#define PIXELS_PER_DOT 250
/* Labels that later ones keep clear of. */
#define MAX_PLACED 64

struct rectangle {
	int64_t x1, y1, x2, y2;
};

struct canvas {
	struct zdpu_frame_view view;
	int64_t dot;
};

/* Hues a golden angle apart, so that any few classes differ. */
uint32_t zdpu_class_colour(uint32_t class_id)
{
	double hue = fmod(0.58 + class_id * 0.381966, 1) * 6;
	double value = class_id % 2 ? 0.85 : 1, saturation = class_id % 3 == 2 ? 0.65 : 0.9;
	uint32_t colour = 0;

	for (int phase = 5; phase > 0; phase -= 2) {
		double k = fmod(phase + hue, 6), dip = fmax(fmin(fmin(k, 4 - k), 1), 0);

		colour = colour << 8 | (uint32_t)lround(255 * value * (1 - saturation * dip));
	}
	return colour;
}

static uint32_t ink_on(uint32_t colour)
{
	uint32_t luma = 299 * (colour >> 16) + 587 * (colour >> 8 & 0xff) + 114 * (colour & 0xff);

	return luma > 140000 ? 0x000000 : 0xffffff;
}

/* The font is ASCII, so a name that is mostly in another script gives way to the class's number. */
static void write_label(char *label, size_t size, const struct zdpu_detection *d)
{
	int percent = (int)lroundf(fminf(fmaxf(d->score, 0), 1) * 100);
	char name[MAX_NAME + 1];
	size_t length = 0, unknown = 0;

	for (const unsigned char *c = (const unsigned char *)(d->name ?: "");
	     *c && length < MAX_NAME; c++) {
		bool known = *c >= ' ' && *c <= '~';

		if ((*c & 0xc0) == 0x80)
			continue;
		name[length++] = (char)(known ? *c : '?');
		unknown += !known;
	}
	name[length] = '\0';
	if (2 * unknown >= length)
		snprintf(name, sizeof(name), "class %u", d->class_id);
	snprintf(label, size, "%s %d%%", name, percent);
}

static void fill(const struct canvas *c, struct rectangle r, uint32_t colour)
{
	zdpu_frame_fill(&c->view, r.x1, r.y1, r.x2, r.y2, colour);
}

static int64_t pixel(float place, size_t limit)
{
	return lroundf(fminf(fmaxf(place, 0), (float)limit));
}

static struct rectangle box_of(const struct canvas *c, const struct zdpu_detection *d)
{
	return (struct rectangle){ pixel(d->x1, c->view.width), pixel(d->y1, c->view.height),
				   pixel(d->x2, c->view.width), pixel(d->y2, c->view.height) };
}

static void draw_box(const struct canvas *c, const struct zdpu_detection *d)
{
	uint32_t colour = zdpu_class_colour(d->class_id);
	struct rectangle r = box_of(c, d);
	int64_t line = zdpu_max(c->dot, 2);

	fill(c, (struct rectangle){ r.x1, r.y1, r.x2, r.y1 + line }, colour);
	fill(c, (struct rectangle){ r.x1, r.y2 - line, r.x2, r.y2 }, colour);
	fill(c, (struct rectangle){ r.x1, r.y1, r.x1 + line, r.y2 }, colour);
	fill(c, (struct rectangle){ r.x2 - line, r.y1, r.x2, r.y2 }, colour);
}

static bool is_free(struct rectangle r, const struct rectangle *placed, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (r.x1 < placed[i].x2 && placed[i].x1 < r.x2 && r.y1 < placed[i].y2 &&
		    placed[i].y1 < r.y2)
			return false;
	return true;
}

/* Above the box if there is room, else at the first free place on its left edge. */
static struct rectangle place_label(const struct canvas *c, const struct zdpu_detection *d,
				    const struct rectangle *placed, size_t count)
{
	struct rectangle box = box_of(c, d), r = { 0 };
	int64_t height = (ZDPU_GLYPH_HEIGHT + 2) * c->dot, width;
	const int64_t tops[] = { box.y1 - height, box.y1, box.y1 + height, box.y1 + 2 * height,
				 box.y2 - height, box.y2, box.y1 - height };
	char label[MAX_NAME + 8];

	write_label(label, sizeof(label), d);
	width = ((int64_t)strlen(label) * ZDPU_GLYPH_WIDTH + 3) * c->dot;
	for (size_t i = 0; i < ARRAY_SIZE(tops) && (!i || !is_free(r, placed, count)); i++) {
		r.x1 = zdpu_max(zdpu_min(box.x1, (int64_t)c->view.width - width), 0);
		r.y1 = zdpu_max(zdpu_min(tops[i], (int64_t)c->view.height - height), 0);
		r.x2 = r.x1 + width;
		r.y2 = r.y1 + height;
	}
	return r;
}

static void draw_label(const struct canvas *c, const struct zdpu_detection *d, struct rectangle r)
{
	uint32_t colour = zdpu_class_colour(d->class_id);
	char label[MAX_NAME + 8];

	write_label(label, sizeof(label), d);
	fill(c, r, colour);
	for (int x = 0; label[x / ZDPU_GLYPH_WIDTH]; x++) {
		for (int y = 0; y < ZDPU_GLYPH_HEIGHT; y++) {
			int64_t left = r.x1 + (2 + x) * c->dot, top = r.y1 + (1 + y) * c->dot;

			if (zdpu_glyph_dot(label[x / ZDPU_GLYPH_WIDTH], x % ZDPU_GLYPH_WIDTH, y))
				fill(c,
				     (struct rectangle){ left, top, left + c->dot, top + c->dot },
				     ink_on(colour));
		}
	}
}

int zdpu_draw_detections(const struct zdpu_frame *frame, const struct zdpu_detection *detections,
			 size_t count, struct zdpu_error *err)
{
	size_t known = zdpu_min((int64_t)count, MAX_PLACED);
	struct rectangle placed[MAX_PLACED];
	struct canvas c;

	err = zdpu_error_or_local(err);
	if (zdpu_frame_open(&c.view, frame, err))
		return err->code;
	if (c.view.flags & ZDPU_FRAME_DMABUF) {
		zdpu_frame_close(&c.view);
		return zdpu_fail(err, -EINVAL,
				 "a frame in a dma-buf must be mapped to be drawn in");
	}
	c.dot = zdpu_max(
		(zdpu_min(c.view.width, c.view.height) + PIXELS_PER_DOT / 2) / PIXELS_PER_DOT, 1);
	for (size_t i = 0; i < known; i++)
		placed[i] = place_label(&c, &detections[i], placed, i);
	/* The best come last, and so lie on top. */
	for (size_t i = count; i--;)
		draw_box(&c, &detections[i]);
	for (size_t i = count; i--;)
		draw_label(&c, &detections[i],
			   i < known ? placed[i] : place_label(&c, &detections[i], placed, 0));
	return 0;
}
