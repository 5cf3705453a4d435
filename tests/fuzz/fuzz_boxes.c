// SPDX-License-Identifier: MIT
/* The parsers of YOLO's labels and of COCO's. */
#include "eval/truth.h"
#include "fuzz.h"

static const char *const names[] = { "cat", "dog" };

static void parse(const uint8_t *data, size_t size, bool coco, const struct class_names *classes)
{
	struct truth truth = { xcalloc(2, sizeof(struct scene)), 2 };
	char *text = memcpy(xcalloc(size + 1, 1), data, size);
	size_t limit = classes->count ?: MAX_BOX_CLASSES;
	struct zdpu_error err = { 0 };

	truth.scenes[0].picture = "set/a.jpg";
	truth.scenes[1].picture = "b.png";
	if (coco ? truth_parse_coco(&truth, text, classes, &err) :
		   scene_parse_yolo(truth.scenes, text, limit, &err))
		expect_refusal(&err);
	for (const struct scene *scene = truth.scenes; scene < truth.scenes + truth.count; scene++)
		for (size_t i = 0; i < scene->count; i++)
			expect(scene->objects[i].class_id < limit, "a class is out of range");
	truth_fini(&truth);
	free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct class_names named = { names, ARRAY_SIZE(names) }, unknown = { 0 };

	parse(data, size, false, &named);
	parse(data, size, true, &named);
	parse(data, size, true, &unknown);
	return 0;
}
